"""A number with its interval, from the usual kinds of sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decisionsim.common.arrays import Floats
from decisionsim.stats import intervals
from decisionsim.stats.inference import compare_samples, spread


@dataclass(frozen=True)
class Estimate:
    """A value with its 95 % interval, which unpacks as those three numbers.

    NaN limits mean that there are too few data for an interval. ``n`` counts the independent units
    behind it, where that is known; an exact value has infinitely many.
    """

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    n: float | None = None

    def __iter__(self) -> Iterator[float]:
        return iter((self.value, self.low, self.high))

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        """A value without sampling error."""
        return cls(value, value, value, math.inf)

    @classmethod
    def mean(cls, values: ArrayLike) -> "Estimate":
        """A mean with Student's interval, skipping NaN."""
        present = _present(values)
        n, mean = len(present), float(present.mean()) if len(present) else math.nan
        if n < 2:
            return cls(mean, n=n)
        error = spread(present, abs(present).max()) / math.sqrt(n)
        low, high = map(float, intervals.student(mean, error, n - 1))
        return cls(mean, low, high, n)

    @classmethod
    def difference(cls, first: ArrayLike, second: ArrayLike) -> "Estimate":
        """The difference between the means of independent samples, with Welch's interval."""
        x, y = _present(first), _present(second)
        if (n := min(len(x), len(y))) < 2:
            return cls()
        test = compare_samples(x, y, paired=False)
        if math.isnan(test.t):
            return cls(test.difference, n=n)
        return cls(test.difference, test.low, test.high, n)

    @classmethod
    def share(cls, flags: ArrayLike) -> "Estimate":
        """The share of true flags with Wilson's interval, skipping NaN."""
        present = _present(flags)
        if not len(present):
            return cls()
        share = float(present.mean())
        low, high = map(float, intervals.wilson(share, len(present)))
        return cls(share, low, high, len(present))

    @classmethod
    def correlation(
        cls,
        first: ArrayLike,
        second: ArrayLike,
        method: Literal["pearson", "spearman", "kendall"] = "pearson",
    ) -> "Estimate":
        """A correlation with Fisher's interval; for ranks, as in Fieller et al. (1957)."""
        pairs = pd.DataFrame(np.column_stack([first, second]).astype(float)).dropna()
        scale, lost = {"pearson": (1, 3), "spearman": (1.06, 3), "kendall": (0.437, 4)}[method]
        if len(pairs) <= lost or pairs.nunique().min() < 2:
            return cls()
        r = float(pairs[0].corr(pairs[1], method=method))
        inside = np.clip(r, -0.999, 0.999)  # a few points in line do not prove a perfect one
        low, high = map(float, intervals.fisher(inside, scale / (len(pairs) - lost)))
        return cls(r, min(low, r), max(high, r), len(pairs))

    def times(self, factor: float) -> "Estimate":
        """The estimate multiplied by ``factor``."""
        low, high = sorted((factor * self.low, factor * self.high))
        return Estimate(factor * self.value, low, high, self.n)

    def within(self, least: float, most: float) -> "Estimate":
        """The estimate with its interval cut to the quantity's range, such as 0 to 100."""
        low, high = map(float, np.clip([self.low, self.high], least, most))
        return Estimate(self.value, low, high, self.n)


def _present(values: ArrayLike) -> Floats:
    numbers = np.asarray(values, float)
    return np.compress(~np.isnan(numbers), numbers)
