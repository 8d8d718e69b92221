"""The summary of a whole sweep: one long table for all tasks, outputs and series."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from decisionsim.common.errors import InputError, suggest
from decisionsim.results.levels import column_of, key_type
from decisionsim.results.loading import open_results
from decisionsim.results.long import STATISTICS, Long
from decisionsim.results.series import series_of, shown_name
from decisionsim.results.summary import Tally, numeric_outputs
from decisionsim.results.sweep import Folders, Plans, Results

Names = str | Sequence[str] | None


def listed(names: Names) -> list[str] | None:
    """From a list, or from text with commas."""
    if isinstance(names, str):
        names = [name.strip() for name in names.split(",") if name.strip()]
    return None if names is None else list(dict.fromkeys(names))


def check_keys(results: Results, by: Sequence[str] | None) -> None:
    names = results.cells.schema.names
    for key in by or ():
        if key not in names:
            raise InputError(f"cannot group by {key}: {suggest(key, names)}")


def summarised(results: Results, wanted: Sequence[str] | None = None) -> list[str]:
    """The names of all outputs in the summary. ``wanted`` is refused unless it is among them."""
    known = []
    for task in results.tasks:
        known += numeric_outputs(results, task)
        known += [shown_name(name) for each in series_of(results, task) for name in each.outputs]
    for name in wanted or ():
        if name not in known:
            raise InputError(f"{name} is not a numeric output: {suggest(name, set(known))}")
    return list(dict.fromkeys(known))


class Summaries:
    """Iterating gives the pieces: each task's plain outputs, and then its series."""

    def __init__(
        self,
        results: Results,
        tallies: Sequence[Tally],
        by: Sequence[str] | None,
        outputs: Sequence[str] | None = None,
    ) -> None:
        self._outputs = outputs
        self._tasks = [
            (tally, tally.grouping(by), series_of(results, tally.task, outputs))
            for tally in tallies
        ]
        keys = ["task", *(key for _, grouping, _ in self._tasks for key in grouping.by)]
        types = {column_of(key): key_type(results, key) for key in keys}
        if any(series for _, _, series in self._tasks):
            types["step"] = pa.int64()
        self.schema = pa.schema([*pa.schema(types), *STATISTICS])

    def __iter__(self) -> Iterator[Long]:
        for tally, grouping, series in self._tasks:
            yield from tally.pieces(grouping, self._outputs)
            for each in series:
                yield from each.pieces(grouping)


def summarise(
    out: Folders, by: Names = None, *, outputs: Names = None, plan: Plans = None
) -> pa.Table:
    """The summary that ``aggregate`` writes: a row per group, output and, in a series, step."""
    results, by, outputs = open_results(out, plan), listed(by), listed(outputs)
    check_keys(results, by)
    summarised(results, outputs)
    summaries = Summaries(results, [Tally.of(results, task) for task in results.tasks], by, outputs)
    return pa.concat_tables(piece.table(summaries.schema) for piece in summaries)
