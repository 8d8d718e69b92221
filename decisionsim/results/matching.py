"""Which cells of one side of a comparison stand against which of the other.

Cells must agree in every parameter that both have, except in those that tell the sides apart: the
contrast, and the parameters of two different agents or environments. Even these must agree
wherever the sides have a value in common.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Ints
from decisionsim.results.cell_frames import cell_frame, group_numbers
from decisionsim.results.loading import options
from decisionsim.results.sweep import Results

NAMES = ("agent", "env")
Cells = list[int]


class Side(NamedTuple):
    cells: Cells  # rows of the cell table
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
        if set(map(repr, options(first[key]))) != set(map(repr, options(second[key])))
    }
    # As in {"agent.simulations": 100} against {"agent": "habit"}.
    groups = [{key.partition(".")[0] for key in side} for side in (first, second)]
    one_sided = first.keys() ^ second.keys()
    return differing | {name for name in NAMES if name in groups[0] & groups[1] & one_sided}


class Matcher:
    """For comparisons among the cells ``rows`` of one task."""

    def __init__(self, results: Results, task: str, rows: Ints) -> None:
        self.keys = results.cells.varying(rows)
        self.sampling = [key for key in results.sampling_axes(task) if key in self.keys]
        self.frame = cell_frame(results, rows, list(dict.fromkeys([*self.keys, *NAMES])))
        self._level, self._has = {}, {}
        for key in self.frame:
            self._level[key] = np.zeros(len(results.cells.ids), int)
            self._has[key] = np.zeros(len(results.cells.ids), bool)
            self._level[key][rows] = group_numbers(self.frame, [key])
            self._has[key][rows] = results.cells.have(key, rows)

    def _levels(self, cells: Cells, key: str) -> set[int]:
        return set(self._level[key][cells].tolist())

    def _split(self, cells: Cells, keys: Sequence[str]) -> dict[tuple[int, ...], Cells]:
        parts: dict[tuple[int, ...], Cells] = defaultdict(list)
        for cell, *levels in zip(
            cells, *(self._level[k][cells].tolist() for k in keys), strict=True
        ):
            parts[tuple(levels)].append(cell)
        return dict(sorted(parts.items()))

    def _can_differ(self, first: Cells, second: Cells, key: str) -> bool:
        """With no value in common, one side's single value stands against each of the other's."""
        ours, theirs = self._levels(first, key), self._levels(second, key)
        return not ours & theirs and (key in self.sampling or min(len(ours), len(theirs)) == 1)

    def matches(
        self, first: Cells, second: Cells, contrast: Collection[str], filled: Bools
    ) -> Iterator[Match]:
        """Among the cells that are ``filled`` with values."""
        free = [n for n in NAMES if n in contrast and self._can_differ(first, second, n)]
        kinds = (self._split(side, NAMES).values() for side in (first, second))
        for ours, theirs in product(*kinds):
            differing = {n for n in NAMES if self._level[n][ours[0]] != self._level[n][theirs[0]]}
            if differing <= set(free):
                apart = self._apart(ours, theirs, contrast, differing)
                ours, theirs = ([cell for cell in side if filled[cell]] for side in (ours, theirs))
                yield from self._by_setting(ours, theirs, apart)

    def _apart(
        self, first: Cells, second: Cells, contrast: Collection[str], differing: set[str]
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

    def _by_setting(self, first: Cells, second: Cells, apart: list[str]) -> Iterator[Match]:
        shared = [key for key in self.keys if key not in apart and key not in self.sampling]
        own = [key for key in apart if key not in self.sampling]
        seconds = self._split(second, shared)
        for setting, cells in self._split(first, shared).items():
            sides = (self._split(side, own).values() for side in (cells, seconds.get(setting, [])))
            for ours, theirs in product(*sides):
                if match := self._by_unit(ours, theirs, apart):
                    yield match

    def _by_unit(self, first: Cells, second: Cells, apart: list[str]) -> Match | None:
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

    def _side(self, cells: Cells) -> Side:
        for key in self.sampling:
            if len(self._levels(cells, key)) > 1:
                return Side(cells, key, self._level[key][cells].tolist())
        return Side(cells, None, [0] * len(cells))
