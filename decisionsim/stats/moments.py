"""Running means and variances of many groups at once, and their 95 % intervals."""

from typing import Any

import numpy as np

Z_95 = 1.959963984540054


class Moments:
    """Per group: count, mean, sum of squared deviations, and whether all values are 0 or 1."""

    def __init__(self, groups: int) -> None:
        self.n, self.mean, self.squares = np.zeros((3, groups))
        self.binary = np.ones(groups, bool)

    def add(self, group: Any, values: Any) -> None:
        """Add ``values``, skipping NaN. ``group`` must be sorted."""
        if np.isnan(values).any():
            group, values = group[~np.isnan(values)], values[~np.isnan(values)]
        if not len(values):
            return
        first = np.flatnonzero(np.r_[True, group[1:] != group[:-1]])
        n = np.diff(np.r_[first, len(values)])
        # Measured from a group's first value, equal values have exactly no variance.
        shifted = values - np.repeat(values[first], n)
        offset = np.add.reduceat(shifted, first) / n
        squares = np.add.reduceat((shifted - np.repeat(offset, n)) ** 2, first)
        binary = np.logical_and.reduceat((values == 0) | (values == 1), first)
        self.merge(group[first], n, values[first] + offset, squares, binary)

    def merge(self, at: Any, n: Any, mean: Any, squares: Any, binary: Any) -> None:
        """Chan's pairwise update of the groups ``at``."""
        gap, share = mean - self.mean[at], n / np.maximum(self.n[at] + n, 1)
        self.squares[at] += squares + gap**2 * self.n[at] * share
        self.mean[at] += gap * share
        self.n[at] += n
        self.binary[at] &= binary


class WeightedMoments:
    """A ratio estimate, sum(w x) / sum(w), with ``squares`` scaled to give its standard error."""

    def __init__(self, groups: int) -> None:
        self._sums = np.zeros((6, groups))
        self.binary = np.zeros(groups, bool)

    def add(self, group: Any, values: Any, weights: Any) -> None:
        x, w = np.nan_to_num(values), np.where(np.isnan(values), 0, weights)
        for sums, term in zip(
            self._sums, (w > 0, w, w * x, w * w, w * w * x, (w * x) ** 2), strict=True
        ):
            np.add.at(sums, group, term)

    @property
    def n(self) -> Any:
        return self._sums[0]

    @property
    def mean(self) -> Any:
        return self._sums[2] / np.where(self.n, self._sums[1], 1)

    @property
    def squares(self) -> Any:
        n, weight, _, w2, w2x, w2x2 = self._sums
        residuals = np.maximum(w2x2 - 2 * self.mean * w2x + self.mean**2 * w2, 0)
        return residuals * (n / np.where(n, weight, 1)) ** 2


def interval(n: Any, mean: Any, squares: Any, wilson: Any) -> tuple[Any, Any, Any]:
    """The standard error and the 95 % limits: Student's, or Wilson's where ``wilson`` is true."""
    from scipy.special import stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        sem = np.where(n > 1, np.sqrt(squares / (n - 1) / n), np.nan)
        sizes, which = np.unique(n, return_inverse=True)
        reach = stdtrit(sizes - 1, 0.975)[which] * sem
        pull = Z_95**2 / n
        centre = (mean + pull / 2) / (1 + pull)
        half = np.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    low = np.where(wilson, np.where(mean == 0, 0.0, centre - half), mean - reach)
    high = np.where(wilson, np.where(mean == 1, 1.0, centre + half), mean + reach)
    return sem, low, high


def floats(column: Any) -> Any:
    """An Arrow column as floats, with NaN for null."""
    return column.cast("float64", safe=False).to_numpy()
