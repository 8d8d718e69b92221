"""Write the replicate table as Parquet, and a summary as Parquet and CSV; print the summary.

Groups are all axes that vary, except those that sample a population (maps, spawns, participants):
intervals are taken across these.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from decisionsim.common import cli
from decisionsim.common.no_pandas import forget_pandas
from decisionsim.results import best_cells, output_files
from decisionsim.results.events import event_notes
from decisionsim.results.formatting import Printout
from decisionsim.results.group_fits import group_lines
from decisionsim.results.lost_beliefs import lost_beliefs
from decisionsim.results.narrow_ranges import narrow_ranges
from decisionsim.results.output_files import PLACES, OutputFiles
from decisionsim.results.reader import Folders, Plans, Results
from decisionsim.results.searches import search_lines
from decisionsim.results.summary import NameList, Summaries, Tally, check_keys, listed, summarised


def aggregate(
    out: Folders,
    by: NameList = None,
    *,
    show: NameList = None,
    summary_only: bool = False,
    plan: Plans = None,
    to: str | Path | None = None,
    best: str | None = None,
) -> Path:
    """Do what ``decisionsim aggregate`` does, and return the folder that holds the files."""
    results, by, show = Results(out, plan), listed(by), listed(show)
    check_keys(results, by)
    printout = Printout(show, summarised(results, show))
    directions = best_cells.directions_for(results, best) if best else []
    target = cli.output_folder(results.catalog.folders[0].path, to, PLACES["aggregate"])
    derived = OutputFiles(
        target, "aggregate", results, partial(output_files.unlisted_files, results)
    )
    tables = {output_files.rows_file(table): table for table in (None, *results.tables)}
    written = [*([] if summary_only else tables), *output_files.SUMMARY_FILES]
    derived.check_free(written)

    with derived.replacing(keep=tables if summary_only else ()) as drafts:
        if summary_only:
            tallies = [Tally.of(results, task) for task in results.tasks]
        else:
            tallies = [Tally(results, task) for task in results.tasks]
            for name, table in tables.items():
                output_files.write_rows(results, table, drafts / name, [] if table else tallies)
        summaries = Summaries(results, tallies, by)

        def pieces() -> Iterator[pa.Table]:
            for piece in summaries:
                printout.add(piece)
                yield piece.table(summaries.schema)

        output_files.write_summary(pieces(), summaries.schema, drafts)

    print(results.catalog.completeness)
    if best:
        for direction in directions:
            best_cells.print_best(tallies, best, direction, by)
        if any(x.moments[best].squares.any() for x in tallies if best in x.moments):
            print(best_cells.LUCK)
    else:
        printout.print()
    for search in results.catalog.searches[-1:]:
        print(*search_lines(search, results.catalog.shards), sep="\n")
    for task in (tally.task for tally in tallies if tally.repeats_itself):
        print(f"A cell's replicates are all equal: if {task} is random, it may fix its own seed.")
    for notes in (group_lines, narrow_ranges, lost_beliefs, event_notes):
        for line in notes(results):
            print(line)
    print(f"\nWrote {', '.join(written)} to {target}")
    if derived.removed:
        print(f"Removed {', '.join(derived.removed)}, which held other rows.")
    for line in derived.outdated():
        print(line)
    return target


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("aggregate", __doc__)
    parser.add_folders()
    parser.add_argument("--by", metavar="KEY,KEY", help="group by these, and average over the rest")
    parser.add_argument("--show", metavar="OUTPUT,OUTPUT", help="print these; files have them all")
    parser.add_argument("--best", metavar="OUTPUT", help="print the groups that are best in this")
    parser.add_argument("--summary-only", action="store_true", help="write no replicate table")
    options = vars(parser.parse_args(arguments))
    forget_pandas()
    aggregate(options.pop("folders"), **options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
