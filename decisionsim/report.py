"""Write a self-contained HTML page about a sweep, with each figure and its numbers as files."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from decisionsim import studies
from decisionsim.common import cli
from decisionsim.common.errors import InputError, suggest
from decisionsim.reporting.look import FORMATS, Look
from decisionsim.reporting.page import write_report
from decisionsim.reporting.saving import PAGE, Report, unlisted_files
from decisionsim.reporting.significance_tests import check_compared
from decisionsim.reporting.study import StudyName, Sweep, load_study
from decisionsim.results.output_files import PLACES, OutputFiles
from decisionsim.results.reader import Folders, Plans
from decisionsim.results.summary import NameList, listed


def report(
    out: Folders,
    *,
    study: StudyName | Sequence[StudyName] = (),
    compare: NameList = None,
    plan: Plans = None,
    to: str | Path | None = None,
    width: str | None = None,
    font_size: float | None = None,
    formats: NameList = None,
    dpi: float | None = None,
    style: str | Path | None = None,
    labels: Mapping[str, str] = {},
) -> Report:
    """Do what ``decisionsim report`` does, and return the page's path, which a notebook shows.

    ``study`` is a module, its name or file, a ``findings`` function, or a list of these. ``width``
    is ``"single"``, ``"double"`` or a length such as ``"120mm"``, and ``style`` a Matplotlib style
    or its file. ``labels`` names config keys, outputs and values in the figures.
    """
    look = Look.of(width, font_size, listed(formats), dpi, style)
    sweep, compared = Sweep(out, plan), listed(compare)
    check_compared(sweep, compared)
    own = study if isinstance(study, list | tuple) else [study]
    chosen = [load_study(each) for each in (*own, *studies.packaged(sweep))]
    known = {*sweep.names, *(key for each in chosen for key in each.labels)}
    if unknown := sorted(key for key in labels.keys() - known if not sweep.has_value(key)):
        raise InputError(f"this sweep has no {unknown[0]} to label: {suggest(unknown[0], known)}")
    print(sweep.catalog.completeness)
    target = cli.output_folder(sweep.catalog.folders[0].path, to, PLACES["report"])
    derived = OutputFiles(target, "report", sweep, unlisted_files)
    derived.check_free([PAGE])
    with derived.replacing() as drafts:
        write_report(sweep, drafts, derived.is_free, chosen, compared, look, labels)
    print(f"Wrote {target / PAGE}")
    for line in derived.outdated():
        print(line)
    return Report(target / PAGE)


@cli.command
def main(arguments: list[str]) -> int:
    """Run ``decisionsim report``."""
    parser = cli.Parser("report", __doc__)
    parser.add_folders()
    help = "a module or file of yours that adds figures and claims; may be repeated"
    parser.add_argument("--study", action="append", default=[], metavar="MODULE", help=help)
    help = "compare all pairs of agents in these; by default in the first output"
    parser.add_argument("--compare", metavar="OUTPUT,OUTPUT", help=help)
    help = "of every figure: single or double (a journal's columns), or a length such as 120mm"
    parser.add_argument("--width", help=help)
    parser.add_argument("--font-size", type=float, metavar="POINTS", help="8 by default")
    help = f"of the figures' files, from {', '.join(FORMATS)}; png,pdf by default"
    parser.add_argument("--formats", metavar="FORMAT,FORMAT", help=help)
    parser.add_argument("--dpi", type=float, help="of PNG and TIFF files; 300 by default")
    parser.add_argument("--style", help="the name of a Matplotlib style, or a .mplstyle file")
    help = "what figures call a config key, an output or a value; may be repeated"
    parser.add_argument("--label", action="append", default=[], metavar="KEY=TEXT", help=help)
    options = vars(parser.parse_args(arguments))
    given = [each.split("=", 1) for each in options.pop("label")]
    if any(len(each) < 2 for each in given):
        parser.error("a label is written KEY=TEXT, as in --label 'agent.gamma=Discount'")
    report(options.pop("folders"), labels=dict(given), **options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
