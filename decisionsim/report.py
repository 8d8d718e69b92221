"""Write a self-contained HTML page about a sweep, with each figure as PNG, PDF and CSV."""

import sys

from decisionsim import studies
from decisionsim.common import cli
from decisionsim.reporting.page import write_report
from decisionsim.reporting.study import Sweep, load_study


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("report", __doc__)
    parser.add_folders()
    help = "a module or file of yours that adds figures and claims; may be repeated"
    parser.add_argument("--study", action="append", default=[], metavar="MODULE", help=help)
    options = parser.parse_args(arguments)
    sweep = Sweep(options.folders, options.plan)
    chosen = [load_study(each) for each in (*options.study, *studies.packaged(sweep))]
    print(sweep.catalog.completeness)
    target = cli.output_folder(sweep.catalog.folders[0].path, options.to, "report")
    print(f"Wrote {write_report(sweep, target, chosen)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
