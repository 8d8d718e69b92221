"""Write a self-contained HTML page about a sweep, with each figure as PNG, PDF and CSV."""

import sys
from collections.abc import Sequence
from pathlib import Path

from decisionsim import studies
from decisionsim.common import cli
from decisionsim.reporting.files import PAGE, Report, unlisted_files
from decisionsim.reporting.page import write_report
from decisionsim.reporting.pairs import check_compared
from decisionsim.reporting.study import StudyName, Sweep, load_study
from decisionsim.results.derived import PLACES, Derived
from decisionsim.results.summaries import Names, listed
from decisionsim.results.sweep import Folders, Plans


def report(
    out: Folders,
    *,
    study: StudyName | Sequence[StudyName] = (),
    compare: Names = None,
    plan: Plans = None,
    to: str | Path | None = None,
) -> Report:
    """Do what ``decisionsim report`` does, and return the page's path, which a notebook shows.

    ``study`` is a module, its name or file, a ``findings`` function, or a list of these.
    """
    sweep, compared = Sweep(out, plan), listed(compare)
    check_compared(sweep, compared)
    own = study if isinstance(study, list | tuple) else [study]
    chosen = [load_study(each) for each in (*own, *studies.packaged(sweep))]
    print(sweep.catalog.completeness)
    target = cli.output_folder(sweep.catalog.folders[0].path, to, PLACES["report"])
    derived = Derived(target, "report", sweep, unlisted_files)
    derived.check_free([PAGE])
    with derived.replacing() as drafts:
        write_report(sweep, drafts, derived.is_free, chosen, compared)
    print(f"Wrote {target / PAGE}")
    for line in derived.outdated():
        print(line)
    return Report(target / PAGE)


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("report", __doc__)
    parser.add_folders()
    help = "a module or file of yours that adds figures and claims; may be repeated"
    parser.add_argument("--study", action="append", default=[], metavar="MODULE", help=help)
    help = "compare all pairs of agents in these; by default in the first output"
    parser.add_argument("--compare", metavar="OUTPUT,OUTPUT", help=help)
    options = vars(parser.parse_args(arguments))
    report(options.pop("folders"), **options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
