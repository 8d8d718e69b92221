"""Each group's mean and 95 % interval, for plain outputs and for each step of a series alike."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.contract.task import Output
from decisionsim.results.sweep import slices
from decisionsim.stats import intervals
from decisionsim.stats.moments import AnyMoments, Moments, WeightedMoments, floats
from decisionsim.stats.pooling import AcrossTrials, Layout, across_units

MOST_TRIALS = 10_000_000  # held at once, over all outputs; more take further passes


class Rows(NamedTuple):
    """A chunk of numbers: for each, its cell, its replicate and its value in each column."""

    cell: Ints
    replicate: Ints
    columns: Mapping[str, Floats]

    def weights(self, output: Output) -> Floats | float:
        return self.columns[output.weight] if output.weight else 1.0

    def present(self, name: str, output: Output) -> tuple[Ints, Ints, Floats, Floats | float]:
        """The cell, replicate, value and weight of the rows that count towards a mean."""
        values, weights = self.columns[name], self.weights(output)
        at = np.flatnonzero(~np.isnan(values) & (weights > 0))
        weights = weights if isinstance(weights, float) else weights[at]
        return self.cell[at], self.replicate[at], values[at], weights


def columns_for(outputs: Mapping[str, Output]) -> list[str]:
    """The stored columns that the outputs' means need."""
    weights = (output.weight for output in outputs.values() if output.weight)
    return list(dict.fromkeys([*outputs, *weights]))


def rows_of(cell: Ints, chunk: pa.Table, outputs: Mapping[str, Output]) -> Rows:
    columns = {name: floats(chunk[name]) for name in columns_for(outputs)}
    return Rows(cell, chunk["replicate"].to_numpy(), columns)


def empty_moments(output: Output, cells: int) -> AnyMoments:
    return WeightedMoments(cells) if output.weight else Moments(cells)


def add_to(moments: AnyMoments, rows: Rows, name: str, output: Output) -> None:
    if isinstance(moments, WeightedMoments):
        moments.add(rows.cell, rows.columns[name], rows.columns[output.weight])
    else:
        moments.add(rows.cell, rows.columns[name])


class Estimates:
    """Of one output, with an entry per group. ``cells`` counts those that have a value."""

    def __init__(self, output: Output, layout: Layout, moments: AnyMoments, groups: int) -> None:
        self.output, self.filled = output, np.flatnonzero(moments.n > 0)
        layout, moments = layout.take(self.filled), moments.take(self.filled)
        group = layout.group
        self.cells = np.bincount(group, minlength=groups)
        self.replicates = np.bincount(group, moments.n, groups).astype(int)
        sampled = np.bincount(group, layout.unit >= 0, groups) > 0
        units = across_units(layout, moments.mean, groups)
        self.mean = np.where(self.cells > 0, units.mean, np.nan)
        self.n = np.where(sampled, units.n, self.replicates).astype(int)
        squares = np.where(sampled, units.squares, np.bincount(group, moments.squares, groups))
        self.sem, self._df = intervals.standard_error(self.n, squares), self.n - 1.0
        self.pools: Bools = ~sampled & (self.cells > 1)  # these await ``take_from``
        self._unseen = np.zeros(groups)
        self._binary = output.is_share & ~sampled
        self._binary &= np.bincount(group, ~moments.binary, groups) == 0

    def take_from(self, trials: AcrossTrials) -> None:
        at = trials.groups
        self.n[at], self.sem[at], self._df[at] = trials.n, trials.sem, trials.df
        self._unseen[at] = trials.unseen

    def columns(self) -> dict[str, Floats | Ints]:
        low, high = np.full((2, len(self.mean)), np.nan)
        if (known := ~np.isnan(self.sem)).any():  # exact cells have none, and need no scipy
            low, high = intervals.student(self.mean, self.sem, self._df)
        if (binary := self._binary & known).any():
            size, at = self.n.astype(float), binary & self.pools & (self.sem > 0)
            # As many independent zeros and ones as would give Student's width (Korn and Graubard).
            reach = intervals.critical_t(self._df[at]) * np.sqrt(self.sem**2 + self._unseen)[at]
            size[at] = self.mean[at] * (1 - self.mean[at]) * (intervals.Z_95 / reach) ** 2
            low[binary], high[binary] = intervals.wilson(self.mean[binary], size[binary])
        low, high = np.clip([low, high], *self.output.limits)
        numbers = {"n": self.n, "mean": self.mean, "sem": self.sem, "low": low, "high": high}
        return numbers | {"replicates": self.replicates}


def estimate_groups(
    outputs: Mapping[str, Output],
    moments: Mapping[str, AnyMoments],
    layout: Layout,
    groups: int,
    read: Callable[[Ints], Iterator[Rows]],
) -> dict[str, Estimates]:
    """``read(cells)`` streams the rows of some places in the layout, numbered as it numbers them.

    It is called only for groups that pool the replicates of several cells.
    """
    found = {name: Estimates(outputs[name], layout, moments[name], groups) for name in outputs}
    cost = np.zeros(groups, int)
    cost[layout.group] = layout.trials
    cost *= np.sum([each.pools for each in found.values()], axis=0, dtype=int)
    for start, stop in slices(cost, MOST_TRIALS) if cost.any() else ():
        places, trials = {}, {}
        for name, each in found.items():
            group = layout.group[each.filled]
            cells = each.filled[each.pools[group] & (start <= group) & (group < stop)]
            if len(cells):
                places[name] = np.full(len(layout.group), -1)
                places[name][cells] = np.arange(len(cells))
                trials[name] = AcrossTrials(layout.take(cells), moments[name].take(cells))
        wanted = np.flatnonzero(np.any([place >= 0 for place in places.values()], axis=0))
        for rows in read(wanted):
            for name, place in places.items():
                cell = place[rows.cell]
                columns = {**rows.columns, name: np.where(cell >= 0, rows.columns[name], np.nan)}
                trials[name].add(*Rows(cell, rows.replicate, columns).present(name, outputs[name]))
        for name, each_trials in trials.items():
            found[name].take_from(each_trials)
    return found
