"""``decisionsim.summarise``: one long table of means for all tasks, outputs and series."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Bools, Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.task import PEOPLE, Output
from decisionsim.results.cell_parameters import column_of
from decisionsim.results.events import event_lists
from decisionsim.results.group_means import (
    STATISTICS,
    Grouping,
    SummaryPiece,
    ValueChunk,
    add_to,
    columns_for,
    empty_moments,
    estimate_groups,
    rows_of,
)
from decisionsim.results.loading import open_results
from decisionsim.results.reader import Folders, Plans, Results
from decisionsim.results.series import series_of, shown_name

if TYPE_CHECKING:
    import pandas as pd

MOST_GROUPS = 25_000  # in one piece of a summary


def numeric_outputs(results: Results, task: str) -> list[str]:
    """The outputs of a task that a summary shows, other than series."""
    outputs = results.outputs(task).items()
    return [name for name, each in outputs if each.summary and each.is_number and "." not in name]


def check_numeric(results: Results, task: str, name: str) -> None:
    """Refuse a name that is not a numeric output of the task."""
    known = [
        key for key, each in results.outputs(task).items() if each.is_number and "." not in key
    ]
    if name not in known:
        hint = suggest(name, known) if known else "it has none"
        raise InputError(f"{name} is not a numeric output of task={task}: {hint}")


class Tally:
    """Each cell's moments of a task's numeric outputs, indexed as the cell table is."""

    def __init__(self, results: Results, task: str, outputs: Sequence[str] | None = None) -> None:
        self.results, self.task = results, task
        self.rows: Ints = results.cells.of_task(task)
        names = numeric_outputs(results, task) if outputs is None else outputs
        declared, cells = results.outputs(task), len(results.cells.ids)
        self.outputs: dict[str, Output] = {name: declared[name] for name in names}
        self.moments = {k: empty_moments(v, cells) for k, v in self.outputs.items()}

    @classmethod
    def of(
        cls,
        results: Results,
        task: str,
        outputs: Sequence[str] | None = None,
        cells: Ints | None = None,
    ) -> "Tally":
        """Read the stored rows of a task, or of some of its ``cells``, into a tally."""
        tally = cls(results, task, outputs)
        if columns := columns_for(tally.outputs):
            for cell, chunk in results.stream(
                task, tally.rows if cells is None else cells, columns
            ):
                tally.add(cell, chunk)
        return tally

    def add(self, cell: Ints, chunk: pa.Table) -> None:
        """Add a chunk of stored rows. ``cell`` gives each one's row of the cell table."""
        for name, output in self.outputs.items():
            if chunk[name].null_count < len(chunk):
                rows = rows_of(cell, chunk, {name: output})
                add_to(self.moments[name], rows, name, output)

    def read(self, cells: Ints, names: Sequence[str]) -> Iterator[ValueChunk]:
        """Stream the values of some outputs in some cells."""
        outputs = {name: self.outputs[name] for name in names}
        for cell, chunk in self.results.stream(self.task, cells, columns_for(outputs)):
            yield rows_of(cell, chunk, outputs)

    @property
    def repeats_itself(self) -> bool:
        """Whether cells have several replicates, and yet no output ever differs among them."""
        several = [each.squares[each.n > 2] for each in self.moments.values()]
        return any(map(len, several)) and not any(squares.any() for squares in several)

    def means(self) -> "pd.DataFrame":
        """A row per cell, indexed as the cell table: its parameters, and its outputs' means."""
        keys = self.results.cells.schema.names
        means = {k: np.where(m.n > 0, m.mean, np.nan)[self.rows] for k, m in self.moments.items()}
        return self.results.cells.frame(self.rows, keys).assign(**means)

    def grouping(self, by: Sequence[str] | None = None, rows: Ints | None = None) -> Grouping:
        """Group the cells ``rows``, or all. ``by`` defaults to all but the sampling axes."""
        return Grouping(self.results, self.task, self.rows if rows is None else rows, by)

    def frame(self, grouping: Grouping, outputs: Sequence[str] | None = None) -> "pd.DataFrame":
        """The whole summary in pandas: the grouping's keys, and then the statistics."""
        return next(self.pieces(grouping, outputs, most=len(grouping) + 1)).frame()

    def pieces(
        self, grouping: Grouping, outputs: Sequence[str] | None = None, most: int | None = None
    ) -> Iterator[SummaryPiece]:
        """The summary of ``most`` groups at a time."""
        most = most or MOST_GROUPS
        uneven = {
            name: grouping.uneven(moments.n[grouping.rows] > 0)
            for name, moments in self.moments.items()
            if outputs is None or name in outputs
        }
        for first in range(0, max(len(grouping), 1), most):
            yield self._piece(grouping, np.arange(first, min(first + most, len(grouping))), uneven)

    def _piece(self, grouping: Grouping, groups: Ints, uneven: dict[str, Bools]) -> SummaryPiece:
        """A group with no value of an output has no row for it, unless all its work failed."""
        first = groups[0] if len(groups) else 0
        own = np.arange(*np.searchsorted(grouping.layout.group, [first, first + len(groups)]))
        cells, layout = grouping.rows[own], grouping.layout.take(own)
        layout = layout._replace(group=layout.group - first)
        outputs = {name: self.outputs[name] for name in uneven}
        moments = {name: self.moments[name].take(cells) for name in outputs}

        def read(places: Ints) -> Iterator[ValueChunk]:
            place = np.zeros(len(self.results.cells.ids), int)
            place[cells] = np.arange(len(cells))
            for rows in self.read(cells[places], list(outputs)):
                yield rows._replace(cell=place[rows.cell])

        all_failed, found = grouping.is_empty[groups] & (grouping.failed[groups] > 0), {}
        estimated = estimate_groups(outputs, moments, layout, len(groups), read)
        for name, each in estimated.items():
            shown = np.flatnonzero((each.cells > 0) | all_failed)
            columns = {"group": groups, **each.columns(), "uneven": uneven[name][groups]}
            found[name] = {key: x[shown] for key, x in columns.items()}
        return SummaryPiece(grouping, found)


NameList = str | Sequence[str] | None


def listed(names: NameList) -> list[str] | None:
    """Distinct names, from a list or from text with commas."""
    if isinstance(names, str):
        names = [name.strip() for name in names.split(",") if name.strip()]
    return None if names is None else list(dict.fromkeys(names))


def check_keys(results: Results, by: Sequence[str] | None) -> None:
    """Refuse to group by a key that no cell has."""
    names = results.cells.schema.names
    for key in by or ():
        if key not in names and key.startswith(PEOPLE):
            raise InputError(
                f"cannot group by {key}: repeat the sweep with env.people and "
                f"'env.covariates=[{key.removeprefix(PEOPLE)}]', which computes nothing anew"
            )
        if key not in names:
            raise InputError(f"cannot group by {key}: {suggest(key, names)}")


def summarised(results: Results, wanted: Sequence[str] | None = None) -> list[str]:
    """The names of all outputs in the summary. ``wanted`` is refused unless it is among them."""
    known = []
    for task in results.tasks:
        known += numeric_outputs(results, task)
        known += [shown_name(name) for each in series_of(results, task) for name in each.outputs]
    for name in wanted or ():
        if name not in known and any(name in event_lists(results, x) for x in results.tasks):
            raise InputError(f"{name} is a list of events, which has no mean: read it with load")
        if name not in known:
            raise InputError(f"{name} is not a numeric output: {suggest(name, set(known))}")
    return list(dict.fromkeys(known))


class Summaries:
    """A whole sweep's summary in pieces: each task's plain outputs, and then its series."""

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
        types = {column_of(key): results.cells.key_type(key) for key in keys}
        if any(series for _, _, series in self._tasks):
            types["step"] = pa.int64()
        self.schema = pa.schema([*pa.schema(types), *STATISTICS])

    def __iter__(self) -> Iterator[SummaryPiece]:
        for tally, grouping, series in self._tasks:
            yield from tally.pieces(grouping, self._outputs)
            for each in series:
                yield from each.pieces(grouping)


def summarise(
    out: Folders, by: NameList = None, *, outputs: NameList = None, plan: Plans = None
) -> pa.Table:
    """The summary that ``aggregate`` writes: a row per group, output and, in a series, step."""
    results, by, outputs = open_results(out, plan), listed(by), listed(outputs)
    check_keys(results, by)
    summarised(results, outputs)
    summaries = Summaries(results, [Tally.of(results, task) for task in results.tasks], by, outputs)
    return pa.concat_tables(piece.table(summaries.schema) for piece in summaries)
