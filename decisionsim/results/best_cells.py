"""The groups of a summary with the lowest or the highest mean of an output."""

import math
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from decisionsim.common import cli
from decisionsim.common.errors import InputError, suggest
from decisionsim.results.formatting import estimate, shown
from decisionsim.results.group_means import STATISTICS
from decisionsim.results.loading import open_results
from decisionsim.results.reader import Folders, Plans, Results
from decisionsim.results.summary import (
    NameList,
    Summaries,
    Tally,
    check_keys,
    listed,
    numeric_outputs,
)

COUNT = 10
LUCK = "The best of many noisy means is partly lucky: for its value, run it with another seed."


def best(
    out: Folders,
    by: NameList = None,
    *,
    minimise: str | None = None,
    maximise: str | None = None,
    count: int = COUNT,
    plan: Plans = None,
) -> pa.Table:
    """The ``count`` rows of the summary with the lowest or highest mean of an output, best first.

    Name the output as ``minimise`` or as ``maximise``. Groups with failed replicates come last.
    """
    if (minimise is None) == (maximise is None):
        raise InputError("name one output, as minimise= or as maximise=")
    results, by, output = open_results(out, plan), listed(by), str(minimise or maximise)
    check_keys(results, by)
    tallies = [Tally.of(results, task, [output]) for task in _tasks_with(results, output)]
    return _ranked(tallies, output, "minimise" if minimise else "maximise", by)[:count]


def _tasks_with(results: Results, output: str) -> list[str]:
    outputs = {task: numeric_outputs(results, task) for task in results.tasks}
    if not (tasks := [task for task, names in outputs.items() if output in names]):
        known = {name for names in outputs.values() for name in names}
        raise InputError(f"{output} is not a numeric output: {suggest(output, known)}")
    return tasks


def directions_for(results: Results, output: str) -> list[str]:
    """That of the latest search for ``output``. Without one, either end may be the good one."""
    _tasks_with(results, output)
    searches = [plan.search for plan in results.catalog.searches if plan.search]
    own = [search.direction for search in searches if search.objective == output]
    return own[-1:] or ["maximise", "minimise"]


def _ranked(
    tallies: Sequence[Tally], output: str, direction: str, by: Sequence[str] | None
) -> pa.Table:
    tallies = [tally for tally in tallies if output in tally.outputs]
    summaries = Summaries(tallies[0].results, tallies, by, [output])
    table = pa.concat_tables(piece.table(summaries.schema) for piece in summaries)
    table = table.filter(pc.invert(pc.is_null(table["mean"], nan_is_null=True)))
    keys = pa.table({"failed": pc.greater(table["failed"], 0), "mean": table["mean"]})
    order = "ascending" if direction == "minimise" else "descending"
    return table.take(pc.sort_indices(keys, [("failed", "ascending"), ("mean", order)]))


def print_best(
    tallies: Sequence[Tally], output: str, direction: str, by: Sequence[str] | None
) -> None:
    """Print the best groups, with their intervals."""
    ranked = _ranked(tallies, output, direction, by)
    rows = ranked[:COUNT].to_pylist()
    keys = [name for name in ranked.column_names if name not in STATISTICS.names]
    keys = [key for key in keys if key != "task" or len(pc.unique(ranked["task"])) > 1]
    counts = ["n", *(["failed"] if any(row["failed"] for row in rows) else [])]
    lines = [
        [
            *(shown(row[key]) for key in keys),
            *(f"{row[name]:,}" for name in counts),
            estimate(*(math.nan if row[k] is None else row[k] for k in ("mean", "low", "high"))),
        ]
        for row in rows
    ]
    end = "Lowest" if direction == "minimise" else "Highest"
    title = f"{end} {output} of {cli.counted(len(ranked), 'group')}: mean [95 % interval]"
    cli.print_table([*keys, *counts, output], lines, title)
