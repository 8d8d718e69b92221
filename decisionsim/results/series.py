"""Series: nested tables with an index, summarised by step.

Each step of each cell is treated as a cell of its own, so the rules are those of any summary.
Memory follows cells times steps, and never the number of replicates.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.contract.task import Output
from decisionsim.results.events import event_lists
from decisionsim.results.group_means import (
    Grouping,
    SummaryPiece,
    ValueChunk,
    add_to,
    columns_for,
    empty_moments,
    estimate_groups,
)
from decisionsim.results.reader import Results, slices
from decisionsim.stats.moments import AnyMoments, floats, run_starts
from decisionsim.store.coverage import Index, distinct, ranges

if TYPE_CHECKING:
    import pandas as pd

STEP_BITS = 38  # a key holds the cell's row above them, and the step, made positive, in them
ZERO = 2 ** (STEP_BITS - 1)
MOST_STEPS = 300_000  # of all cells, in one piece


def shown_name(output: str) -> str:
    """An output's name for users. A series ``loss`` is stored as ``loss.loss``."""
    table, _, column = output.partition(".")
    return table if table == column else output


def series_of(results: Results, task: str, names: Collection[str] | None = None) -> list["Series"]:
    """A task's series, or those with one of the outputs ``names``."""
    outputs, found = results.outputs(task), []
    for index in (name for name, output in outputs.items() if output.index):
        table = index.partition(".")[0]
        chosen = {
            name: output
            for name, output in outputs.items()
            if name.startswith(f"{table}.") and name != index
            if output.summary and output.is_number
            if names is None or shown_name(name) in names
        }
        if chosen and table not in event_lists(results, task):
            found.append(Series(results, task, index, chosen))
    return found


class Series:
    """The numeric ``outputs`` of one nested table, whose column ``index`` counts the steps."""

    def __init__(
        self, results: Results, task: str, index: str, outputs: Mapping[str, Output]
    ) -> None:
        self.results, self.task, self.index, self.outputs = results, task, index, outputs

    def _read(self, cells: Ints) -> Iterator[ValueChunk]:
        """Rows sorted by key, which stands in their place for the cell."""
        names = columns_for(self.outputs)
        for cell, chunk in self.results.stream_table(self.task, cells, [self.index, *names]):
            step = floats(chunk[self.index])
            if (abs(step) >= ZERO).any():
                raise InputError(f"{self.index} passes {ZERO:,}: a series needs smaller steps")
            at = np.flatnonzero(~np.isnan(step))
            key = (cell[at] << STEP_BITS) + step[at].astype(int) + ZERO
            order = np.argsort(key, kind="stable")
            columns = {name: floats(chunk[name])[at[order]] for name in names}
            yield self._once_each(
                ValueChunk(key[order], chunk["replicate"].to_numpy()[at[order]], columns)
            )

    def _once_each(self, rows: ValueChunk) -> ValueChunk:
        """A replicate with several rows at one step counts once there, as their mean."""
        repeats = (np.diff(rows.cell) == 0) & (np.diff(rows.replicate) == 0)
        if not repeats.any():
            return rows
        first, run = np.flatnonzero(np.r_[True, ~repeats]), np.cumsum(np.r_[False, ~repeats])
        columns = {}
        for name in rows.columns:
            output = self.outputs.get(name, Output("float"))
            moments = empty_moments(output, len(first))
            add_to(moments, rows._replace(cell=run), name, output)
            columns[name] = np.where(moments.n > 0, moments.mean, np.nan)
        return ValueChunk(rows.cell[first], rows.replicate[first], columns)

    def _tally(self, cells: Ints) -> tuple[Ints, dict[str, AnyMoments]]:
        """The sorted keys of all steps that occur, and each output's moments at them."""
        keys: Ints = np.empty(0, int)
        moments = {name: empty_moments(each, 0) for name, each in self.outputs.items()}
        for rows in self._read(cells):
            first = run_starts(rows.cell)
            seen = rows.cell[first]
            at = np.searchsorted(keys, seen)
            if (is_new := np.r_[keys, -1][at] != seen).any():
                keys = np.insert(keys, at[is_new], seen[is_new])
                moments = {name: each.with_empty(at[is_new]) for name, each in moments.items()}
                at = np.searchsorted(keys, seen)
            rows = rows._replace(cell=np.repeat(at, np.diff(np.r_[first, len(rows.cell)])))
            for name, output in self.outputs.items():
                add_to(moments[name], rows, name, output)
        return keys, moments

    def frames(self, grouping: Grouping) -> Iterator["pd.DataFrame"]:
        """The ``pieces`` in pandas."""
        return map(SummaryPiece.frame, self.pieces(grouping))

    def pieces(self, grouping: Grouping) -> Iterator[SummaryPiece]:
        """The summary in pieces: a row per group, output and ``step``."""
        keys, moments = self._tally(grouping.rows)
        start, stop = (np.searchsorted(keys, (grouping.rows + end) << STEP_BITS) for end in (0, 1))
        full = {}
        for name, each in moments.items():
            values = np.r_[0, np.cumsum(each.n > 0)]
            filled = values[stop] > values[start]
            cells = np.bincount(grouping.layout.group, filled)
            full[name] = np.where(grouping.uneven(filled), np.inf, cells)
        steps = np.bincount(grouping.layout.group, stop - start).astype(int)
        for low, high in slices(steps, MOST_STEPS):
            cells = np.arange(*np.searchsorted(grouping.layout.group, [low, high]))
            counts = (stop - start)[cells]
            at = ranges(start[cells], counts)
            if len(at):
                part = {name: each.take(at) for name, each in moments.items()}
                yield self._piece(grouping, cells.repeat(counts), keys[at], part, full)

    def _piece(
        self,
        grouping: Grouping,
        cell: Ints,
        keys: Ints,
        moments: Mapping[str, AnyMoments],
        full: Mapping[str, Floats],
    ) -> SummaryPiece:
        """``cell`` is each key's place in the grouping. ``full`` cells make a group's step even."""
        group_steps = (grouping.layout.group[cell] << STEP_BITS) + keys % 2**STEP_BITS
        order = np.argsort(group_steps, kind="stable")
        steps = distinct(group_steps)
        group = np.searchsorted(steps, group_steps[order])
        layout, keys = grouping.layout.take(cell[order])._replace(group=group), keys[order]

        def read(places: Ints) -> Iterator[ValueChunk]:
            index = Index(keys)
            for rows in self._read(distinct(keys[places] >> STEP_BITS)):
                yield rows._replace(cell=index.find(rows.cell))

        moments = {name: each.take(order) for name, each in moments.items()}
        groups = estimate_groups(self.outputs, moments, layout, len(steps), read)
        labels = {"group": steps >> STEP_BITS, "step": steps % 2**STEP_BITS - ZERO}
        found = {}
        for name, each in groups.items():
            uneven = each.cells < full[name][labels["group"]]
            columns = {**labels, **each.columns(), "uneven": uneven}
            found[shown_name(name)] = {key: x[each.cells > 0] for key, x in columns.items()}
        return SummaryPiece(grouping, found)
