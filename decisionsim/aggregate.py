"""Write the replicate table as Parquet, and a summary as Parquet and CSV; print the summary.

Groups are all axes that vary, except those that sample a population (maps, spawns, participants):
intervals are taken across these.
"""

import sys
from typing import Any

import pyarrow.parquet as pq

from decisionsim.common import cli
from decisionsim.common.atomic import publishing
from decisionsim.common.errors import InputError, suggest
from decisionsim.results.export import write_csv, write_rows
from decisionsim.results.summary import Summary, Tally, check_keys, combine, numeric_outputs
from decisionsim.results.sweep import Results
from decisionsim.results.text import entry, estimate

SHOWN_GROUPS = 60
SHOWN_OUTPUTS = 3


def _print(summary: Summary, outputs: list[str]) -> None:
    frame = summary.frame[summary.frame["output"].isin(outputs)]
    if frame.empty:
        return
    outputs = [name for name in outputs if (frame["output"] == name).any()]
    first = ~frame[["output"]].assign(output=0).join(frame[summary.by]).duplicated()
    shown: dict[int, list[Any]] = {}
    numbers = first.cumsum()
    for number, (_, row) in zip(numbers, frame[numbers <= SHOWN_GROUPS].iterrows(), strict=False):
        labels = [*(entry(row[key]) for key in summary.by), f"{row['n']:,}"]
        cells = shown.setdefault(number, labels + [""] * len(outputs))
        cells[len(labels) + outputs.index(row["output"])] = estimate(*row[["mean", "low", "high"]])
    title = f"{summary.task}: mean [95 % interval across {' or '.join(frame['across'].unique())}]"
    if summary.averaged_over:
        title += f", averaged over {', '.join(summary.averaged_over)}"
    cli.print_table([*summary.by, "n", *outputs], shown.values(), title)
    if first.sum() > SHOWN_GROUPS:
        print(f"... and {first.sum() - SHOWN_GROUPS:,} more groups, in summary.csv.")


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("aggregate", __doc__)
    parser.add_folders()
    parser.add_argument("--by", metavar="KEY,KEY", help="group by these, and average over the rest")
    parser.add_argument("--show", metavar="OUTPUT,OUTPUT", help="print these; files have them all")
    parser.add_argument("--summary-only", action="store_true", help="write no replicate table")
    options = parser.parse_args(arguments)
    results = Results(options.folders, options.plan)
    by = None if options.by is None else list(dict.fromkeys(filter(None, options.by.split(","))))
    check_keys(results, by)
    known = {name for task in results.tasks for name in numeric_outputs(results, task)}
    show = options.show.split(",") if options.show else []
    for name in set(show) - known:
        raise InputError(f"--show {name} is not a numeric output: {suggest(name, known)}")

    target = cli.output_folder(results.catalog.folders[0].path, options.to, "results")
    written = []
    if options.summary_only:
        tallies = [Tally.of(results, task) for task in results.tasks]
    else:
        tallies = [Tally(results, task) for task in results.tasks]
        for table in (None, *results.tables):
            written.append(f"{table or 'replicates'}.parquet")
            write_rows(results, table, target / written[-1], [] if table else tallies)
    summaries = [tally.summary(by) for tally in tallies]
    combined = combine(summaries)
    with publishing(target / "summary.parquet") as draft:
        pq.write_table(combined, draft)
    write_csv(combined, target / "summary.csv")

    print(results.catalog.completeness)
    for summary in summaries:
        present = set(summary.frame["output"].unique())
        outputs = [name for name in numeric_outputs(results, summary.task) if name in present]
        _print(summary, show or outputs[:SHOWN_OUTPUTS])
    print(f"\nWrote {', '.join([*written, 'summary.parquet', 'summary.csv'])} to {target}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
