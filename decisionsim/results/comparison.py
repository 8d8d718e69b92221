"""``decisionsim.compare``: tests between two agents, or any two sets of cells, of a stored sweep.

Cells must agree in every parameter that both have, except in those that tell the sides apart: the
contrast, and the parameters of two different agents or environments. Even these must agree
wherever the sides have a value in common.
"""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.contract.task import PEOPLE
from decisionsim.results.cell_parameters import column_of, group_numbers
from decisionsim.results.formatting import settings
from decisionsim.results.group_means import REPLICATES
from decisionsim.results.loading import allowed_values, one_task, open_results, rows_where
from decisionsim.results.reader import Folders, Plans, Results
from decisionsim.results.summary import Tally, check_numeric
from decisionsim.stats.inference import Comparison, compare_samples, required_n

NAMES = ("agent", "env")
COLUMNS = ["across", *Comparison._fields, "n_for_power", "failed"]

CellRows = list[int]


class Side(NamedTuple):
    """The cells on one side of a comparison, at one setting."""

    cells: CellRows  # rows of the cell table
    across: str | None  # the outermost sampling axis that varies among them
    units: list[int]  # each cell's place on it


class Match(NamedTuple):
    """Two sides at one setting. If ``aligned``, they have the same units in the same world."""

    first: Side
    second: Side
    aligned: bool


def contrast_of(first: Mapping[str, Any], second: Mapping[str, Any]) -> set[str]:
    """The keys in which two filters ask for a difference."""
    differing = {
        key
        for key in first.keys() & second.keys()
        if set(map(repr, allowed_values(first[key]))) != set(map(repr, allowed_values(second[key])))
    }
    if any(key.startswith(PEOPLE) for key in differing):
        differing.add("env.participant")
    # As in {"agent.simulations": 100} against {"agent": "habit"}.
    groups = [{key.partition(".")[0] for key in side} for side in (first, second)]
    one_sided = first.keys() ^ second.keys()
    return differing | {name for name in NAMES if name in groups[0] & groups[1] & one_sided}


class Matcher:
    """Pairs the cells of two sides, among the cells ``rows`` of one task."""

    def __init__(self, results: Results, task: str, rows: Ints) -> None:
        self.keys = results.cells.varying(rows)
        self.sampling = [key for key in results.sampling_axes(task) if key in self.keys]
        self.frame = results.cells.frame(rows, list(dict.fromkeys([*self.keys, *NAMES])))
        self._level, self._has = {}, {}
        for key in self.frame:
            self._level[key] = np.zeros(len(results.cells.ids), int)
            self._has[key] = np.zeros(len(results.cells.ids), bool)
            self._level[key][rows] = group_numbers(self.frame, [key])
            self._has[key][rows] = results.cells.have(key, rows)

    def _levels(self, cells: CellRows, key: str) -> set[int]:
        return set(self._level[key][cells].tolist())

    def _split(self, cells: CellRows, keys: Sequence[str]) -> dict[tuple[int, ...], CellRows]:
        parts: dict[tuple[int, ...], CellRows] = defaultdict(list)
        for cell, *levels in zip(
            cells, *(self._level[k][cells].tolist() for k in keys), strict=True
        ):
            parts[tuple(levels)].append(cell)
        return dict(sorted(parts.items()))

    def _can_differ(self, first: CellRows, second: CellRows, key: str) -> bool:
        """With no value in common, one side's single value stands against each of the other's."""
        ours, theirs = self._levels(first, key), self._levels(second, key)
        return not ours & theirs and (key in self.sampling or min(len(ours), len(theirs)) == 1)

    def matches(
        self, first: CellRows, second: CellRows, contrast: Collection[str], filled: Bools
    ) -> Iterator[Match]:
        """Pair the two sides setting by setting, among the cells ``filled`` with values."""
        free = [n for n in NAMES if n in contrast and self._can_differ(first, second, n)]
        kinds = (self._split(side, NAMES).values() for side in (first, second))
        for ours, theirs in product(*kinds):
            differing = {n for n in NAMES if self._level[n][ours[0]] != self._level[n][theirs[0]]}
            if differing <= set(free):
                apart = self._apart(ours, theirs, contrast, differing)
                ours, theirs = ([cell for cell in side if filled[cell]] for side in (ours, theirs))
                yield from self._by_setting(ours, theirs, apart)

    def _apart(
        self, first: CellRows, second: CellRows, contrast: Collection[str], differing: set[str]
    ) -> list[str]:
        """The keys that need not agree, between kinds of cell with these ``differing`` names."""
        apart = []
        for key in self.keys:
            is_own = key.partition(".")[0] in differing
            is_one_sided = is_own and not all(self._has[key][x].any() for x in (first, second))
            if is_one_sided or (
                (is_own or key in contrast) and self._can_differ(first, second, key)
            ):
                apart.append(key)
        return apart

    def _by_setting(self, first: CellRows, second: CellRows, apart: list[str]) -> Iterator[Match]:
        shared = [key for key in self.keys if key not in apart and key not in self.sampling]
        own = [key for key in apart if key not in self.sampling]
        seconds = self._split(second, shared)
        for setting, cells in self._split(first, shared).items():
            sides = (self._split(side, own).values() for side in (cells, seconds.get(setting, [])))
            for ours, theirs in product(*sides):
                if match := self._by_unit(ours, theirs, apart):
                    yield match

    def _by_unit(self, first: CellRows, second: CellRows, apart: list[str]) -> Match | None:
        same_world = not any(key.partition(".")[0] in ("env", "seed") for key in apart)
        shared = [key for key in self.sampling if key not in apart]
        across = {self._side(cells).across for cells in (first, second)}
        if not same_world and len(across) == 1:  # two independent samples of maps or of people
            shared = [key for key in shared if key not in across]
        ours, theirs = (self._split(cells, shared) for cells in (first, second))
        if not (common := [unit for unit in ours if unit in theirs]):
            return None
        sides = [self._side([c for unit in common for c in side[unit]]) for side in (ours, theirs)]
        same_units = sides[0].across == sides[1].across and sides[0].across not in apart
        return Match(sides[0], sides[1], same_world and same_units)

    def _side(self, cells: CellRows) -> Side:
        for key in self.sampling:
            if len(self._levels(cells, key)) > 1:
                return Side(cells, key, self._level[key][cells].tolist())
        return Side(cells, None, [0] * len(cells))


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
        """The numbers of a cell's replicates that have a value."""
        return self._sorted[1][slice(*np.searchsorted(self._sorted[0], [cell, cell + 1]))]

    def values(self, cell: int, numbers: Ints) -> Floats:
        """A cell's values in some replicates.

        Weighted values are linearised: their plain mean and error are the weighted ones.
        """
        at = np.searchsorted(self._sorted[0], cell) + np.searchsorted(self.numbers(cell), numbers)
        values, weights = self._sorted[2][at], self._sorted[3][at]
        if not self._tally.outputs[self._output].weight or not len(at):
            return np.asarray(values)
        mean = np.average(values, weights=weights)
        return np.asarray(mean + weights / weights.mean() * (values - mean))


class Compared(NamedTuple):
    """A table of tests, and what had no place in it."""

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
    """A sentence that lists what a comparison left out."""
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
