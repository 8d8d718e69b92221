"""Write a self-contained HTML page about a sweep, with each figure as PNG, PDF and CSV."""

import sys

from decisionsim import studies
from decisionsim.common import cli
from decisionsim.reporting.page import write_report
from decisionsim.results.sweep import Results


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("report", __doc__)
    parser.add_folders()
    options = parser.parse_args(arguments)
    results = Results(options.folders, options.plan)
    print(results.catalog.completeness)
    target = cli.output_folder(results.catalog.folders[0].path, options.to, "report")
    print(f"Wrote {write_report(results, target, studies.packaged(results))}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
