"""Running means and variances of many groups at once."""

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Bools, Floats, Ints

_BLOCK = 30_000
"""Values taken at once. Longer temporary arrays miss the cache, and cost a fresh page of memory."""


def run_starts(keys: Ints) -> Ints:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])


def _deviations(values: Floats, n: Ints) -> tuple[Floats, Floats]:
    """Of runs of ``n`` values: the mean less the first value, and the squared deviations' sum."""
    first = n.cumsum() - n
    # Measured from a group's first value, equal values have exactly no variance.
    shifted = values[: first[-1] + n[-1]] - values[first].repeat(n)
    offset = np.add.reduceat(shifted, first) / n
    shifted -= offset.repeat(n)
    return offset, np.add.reduceat(np.square(shifted, out=shifted), first)


class _PerGroup(ABC):
    """Every attribute is an array whose last axis runs over the groups."""

    @abstractmethod
    def __init__(self, groups: int) -> None: ...

    def take(self, groups: Ints) -> Self:
        """A copy that has only some of the groups."""
        chosen = copy.copy(self)
        vars(chosen).update({name: array[..., groups] for name, array in vars(self).items()})
        return chosen

    def with_empty(self, before: Ints) -> Self:
        """A copy with a new, empty group before each of these."""
        grown = type(self)(1)
        for name, array in vars(self).items():
            setattr(grown, name, np.insert(array, before, getattr(grown, name), axis=-1))
        return grown


class Moments(_PerGroup):
    """Per group: count, mean, sum of squared deviations, and whether all values are 0 or 1."""

    def __init__(self, groups: int) -> None:
        self.n, self.mean, self.squares = np.zeros((3, groups))
        self.binary = np.ones(groups, bool)

    @property
    def weight(self) -> Floats:
        """Each group's total weight, which is its count."""
        return np.asarray(self.n)

    def add(self, group: Ints, values: Floats) -> None:
        """Add ``values``, skipping NaN. ``group`` must be sorted."""
        if np.isnan(values).any():
            group, values = group[~np.isnan(values)], values[~np.isnan(values)]
        if not len(values):
            return
        first = run_starts(group)
        if len(first) == len(values):  # one value each
            self.merge(group, np.ones(1), values, np.zeros(1), (values == 0) | (values == 1))
            return
        n = np.diff(first, append=len(values))
        offset, squares = np.empty((2, len(first)))
        blocks = [*run_starts(first // _BLOCK).tolist(), len(first)]
        for at in map(slice, blocks, blocks[1:]):
            offset[at], squares[at] = _deviations(values[first[at][0] :], n[at])
        if (binary := self.binary[group[first]]).any():
            binary = np.logical_and.reduceat((values == 0) | (values == 1), first)
        self.merge(group[first], n, values[first] + offset, squares, binary)

    def merge(self, at: Ints, n: Floats, mean: Floats, squares: Floats, binary: Bools) -> None:
        """Chan's pairwise update of the groups ``at``."""
        had, centre = self.n[at], self.mean[at]
        gap, share = mean - centre, n / np.maximum(had + n, 1)
        self.squares[at] += squares + gap**2 * had * share
        self.mean[at], self.n[at] = centre + gap * share, had + n
        self.binary[at] &= binary


class WeightedMoments(_PerGroup):
    """A ratio estimate, sum(w x) / sum(w), with ``squares`` scaled to give its standard error."""

    def __init__(self, groups: int) -> None:
        self._sums = np.zeros((6, groups))
        self._origin = np.zeros(groups)  # one of the group's values, from which all are measured
        self.binary = np.zeros(groups, bool)

    def add(self, group: Ints, values: Floats, weights: Floats) -> None:
        """Add ``values``, skipping NaN and those that have no positive weight."""
        counts = ~np.isnan(values) & (weights > 0)
        group, values, w = group[counts], values[counts], weights[counts]
        is_first = self.n[group] == 0
        self._origin[group[is_first]] = values[is_first]
        x = values - self._origin[group]
        terms = np.ones(len(w)), w, w * x, w * w, w * w * x, (w * x) ** 2
        for sums, term in zip(self._sums, terms, strict=True):
            np.add.at(sums, group, term)

    @property
    def n(self) -> Floats:
        """Each group's count."""
        return np.asarray(self._sums[0])

    @property
    def weight(self) -> Floats:
        """Each group's total weight."""
        return np.asarray(self._sums[1])

    @property
    def _offset(self) -> Floats:
        return np.asarray(self._sums[2] / np.where(self.n, self.weight, 1))

    @property
    def mean(self) -> Floats:
        """Each group's weighted mean."""
        return self._origin + self._offset

    @property
    def squares(self) -> Floats:
        """The sum of squares that gives each group's standard error, as in ``Moments``."""
        n, weight, _, w2, w2x, w2x2 = self._sums
        residuals = np.maximum(w2x2 - 2 * self._offset * w2x + self._offset**2 * w2, 0)
        return np.asarray(residuals * (n / np.where(n, weight, 1)) ** 2)


AnyMoments = Moments | WeightedMoments


def floats(column: pa.ChunkedArray) -> Floats:
    """An Arrow column as floats, with NaN for null."""
    return np.asarray(column.cast("float64", safe=False).to_numpy())
