"""Comparing agents, or any two sets of cells, within a stored sweep."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.results.cell_frames import column_of
from decisionsim.results.grouping import REPLICATES
from decisionsim.results.loading import one_task, open_results, rows_where
from decisionsim.results.matching import Match, Matcher, Side, contrast_of
from decisionsim.results.summary import Tally, check_numeric
from decisionsim.results.sweep import Folders, Plans
from decisionsim.results.text import settings
from decisionsim.stats.inference import Comparison, compare_samples, required_n

COLUMNS = ["across", *Comparison._fields, "n_for_power", "failed"]


class Replicates:
    """One output's values in some cells, read when first asked for."""

    def __init__(self, tally: Tally, rows: Ints, output: str) -> None:
        self._tally, self._rows, self._output = tally, rows, output

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints, Floats, Floats]:
        declared, parts = self._tally.outputs[self._output], []
        for rows in self._tally.read(self._rows, [self._output]):
            parts.append(np.broadcast_arrays(*rows.present(self._output, declared)))
        cell, replicate, values, weights = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((replicate, cell))
        return cell[order], replicate[order], values[order], weights[order]

    def numbers(self, cell: int) -> Ints:
        """The replicates that have a value."""
        return self._sorted[1][slice(*np.searchsorted(self._sorted[0], [cell, cell + 1]))]

    def values(self, cell: int, numbers: Ints) -> Floats:
        """Weighted values are linearised: their plain mean and error are the weighted ones."""
        at = np.searchsorted(self._sorted[0], cell) + np.searchsorted(self.numbers(cell), numbers)
        values, weights = self._sorted[2][at], self._sorted[3][at]
        if not self._tally.outputs[self._output].weight or not len(at):
            return np.asarray(values)
        mean = np.average(values, weights=weights)
        return np.asarray(mean + weights / weights.mean() * (values - mean))


class Compared(NamedTuple):
    frame: pd.DataFrame  # the axes that vary within a side, then COLUMNS
    left_out: list[str]  # in words


class Comparer:
    """Tests of one output among the cells ``rows`` of a task."""

    def __init__(self, tally: Tally, rows: Ints, output: str) -> None:
        self._results, self._output = tally.results, tally.outputs[output]
        self._matcher = Matcher(tally.results, tally.task, rows)
        self._replicates = Replicates(tally, rows, output)
        self._filled, self._means = tally.moments[output].n > 0, tally.moments[output].mean
        self._same_trials = tally.results.same_trials(tally.task)

    def compare(self, sides: Sequence[tuple[str, Ints]], contrast: Collection[str]) -> Compared:
        """The first of two named sides minus the second, at each setting of the other axes."""
        (_, first), (_, second) = sides
        matcher, reach = self._matcher, self._output.limits[1] - self._output.limits[0]
        within = [self._results.cells.varying(side) for side in (first, second)]
        by = [k for k in matcher.keys if k in within[0] + within[1] and k not in matcher.sampling]
        table, used, unpaired = [], set(), 0
        examples: tuple[list[int], list[int]] = [], []
        for match in matcher.matches(first.tolist(), second.tolist(), contrast, self._filled):
            x, y, paired, spare = self._samples(match)
            if min(len(x), len(y)) < 2:
                continue
            test = compare_samples(x, y, paired=paired)
            test = test._replace(low=max(test.low, -reach), high=min(test.high, reach))
            needed = required_n(test.d_paired if paired else test.d_pooled, paired=paired)
            across = dict.fromkeys(side.across or REPLICATES for side in match[:2])
            cells = match.first.cells + match.second.cells
            failed = int(self._results.catalog.failed[cells].sum())
            table.append([" and ".join(across), *test, needed, failed])
            examples[0].append(match.first.cells[0])
            examples[1].append(match.second.cells[0])
            used.update(cells)
            unpaired += spare

        frame = pd.DataFrame(table, columns=COLUMNS).astype({"n_for_power": "Int64"})
        for key in reversed(by):
            ours, theirs = (matcher.frame[key].loc[x].reset_index(drop=True) for x in examples)
            if key in within[0] and key in within[1]:
                ours = ours.fillna(theirs)
            frame.insert(0, column_of(key), ours if key in within[0] else theirs)
        left_out = []
        for name, side in sides:
            if len(spare_cells := side[~np.isin(side, list(used))]):
                keys = [k for k in matcher.keys if k in within[0] + within[1] or k not in contrast]
                listed = settings(matcher.frame.loc[spare_cells, keys])
                left_out.append(
                    f"{len(spare_cells):,} of the {len(side):,} cells of {name}{listed}"
                )
        if unpaired:
            left_out.append(f"{unpaired:,} replicates that only one side has")
        return Compared(frame.sort_values(list(map(column_of, by)), ignore_index=True), left_out)

    def _samples(self, match: Match) -> tuple[Floats, Floats, bool, int]:
        """Each side's sample, whether they are paired, and how many replicates lack a partner."""
        first, second, aligned = match
        if first.across or not (aligned and self._same_trials):
            return self._sample(first), self._sample(second), aligned and bool(first.across), 0
        cells = first.cells[0], second.cells[0]
        ours, theirs = map(self._replicates.numbers, cells)
        common = np.intersect1d(ours, theirs, assume_unique=True)
        x, y = (self._replicates.values(cell, common) for cell in cells)
        return x, y, True, len(ours) + len(theirs) - 2 * len(common)

    def _sample(self, side: Side) -> Floats:
        if not side.across:
            return self._replicates.values(side.cells[0], self._replicates.numbers(side.cells[0]))
        unit = np.unique(side.units, return_inverse=True)[1]
        return np.asarray(np.bincount(unit, self._means[side.cells]) / np.bincount(unit))


def left_out_line(parts: list[str]) -> str:
    return f"Left out, for want of values or of a counterpart: {'; '.join(parts)}."


def compare(
    out: Folders,
    output: str,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    *,
    plan: Plans = None,
) -> pa.Table:
    """``output`` in the cells that match ``first``, minus that in those that match ``second``.

    There is a row for each setting of the other axes that both sides have; a warning says what
    was left out. The test is paired across maps or participants if these vary, paired across
    replicates if both sides met the same trials, and Welch's otherwise. ``n_for_power`` is the
    sample size that gives 80 % power at this effect.
    """
    results = open_results(out, plan)
    sides = [rows_where(results, wanted) for wanted in (first, second)]
    for rows, wanted in zip(sides, (first, second), strict=True):
        if not len(rows):
            raise InputError(f"no cell matches {dict(wanted)}")
    if len(np.intersect1d(sides[0], sides[1])):
        raise InputError("some cells match both sides of the comparison")
    rows = np.union1d(*sides)
    task = one_task(results, rows)
    check_numeric(results, task, output)
    comparer = Comparer(Tally.of(results, task, [output], rows), rows, output)
    named = [("the first side", sides[0]), ("the second side", sides[1])]
    frame, left_out = comparer.compare(named, contrast_of(first, second))
    if frame.empty:
        raise InputError(
            f"no setting has two or more values of {output} on both sides. "
            f"{left_out_line(left_out)} To compare across a parameter, name it in both filters"
        )
    if left_out:
        warnings.warn(left_out_line(left_out), stacklevel=2)
    return pa.Table.from_pandas(frame, preserve_index=False)
