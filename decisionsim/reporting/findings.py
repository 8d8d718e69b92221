"""What a report is made of: figures, tables, and claims with computed verdicts."""

import math
from typing import Literal, NamedTuple

import matplotlib.figure
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decisionsim.common.arrays import Floats
from decisionsim.stats import intervals
from decisionsim.stats.inference import compare_samples, spread

REPRODUCED, DIRECTION_ONLY = "reproduced", "direction only"
NOT_REPRODUCED, TOO_LITTLE_DATA = "not reproduced", "too little data"


class Figure(NamedTuple):
    name: str  # of its files
    title: str
    caption: str
    figure: matplotlib.figure.Figure
    data: pd.DataFrame | None = None  # the numbers shown


class Table(NamedTuple):
    name: str
    title: str
    caption: str
    data: pd.DataFrame


class Note(NamedTuple):
    """A paragraph, such as the reason why a figure is missing."""

    text: str


class Estimate(NamedTuple):
    """A value with its 95 % interval. NaN limits mean that there are too few data for one."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, value, value)

    @classmethod
    def mean(cls, values: ArrayLike) -> "Estimate":
        """Student's interval, skipping NaN."""
        present = _present(values)
        n, mean = len(present), float(present.mean()) if len(present) else math.nan
        if n < 2:
            return cls(mean)
        return cls(
            mean, *map(float, intervals.student(mean, spread(present) / math.sqrt(n), n - 1))
        )

    @classmethod
    def difference(cls, first: ArrayLike, second: ArrayLike) -> "Estimate":
        """Of the means of independent samples, with Welch's interval."""
        x, y = _present(first), _present(second)
        if min(len(x), len(y)) < 2:
            return cls()
        test = compare_samples(x, y, paired=False)
        if math.isnan(test.t):
            return cls(test.difference)
        return cls(test.difference, test.low, test.high)

    @classmethod
    def share(cls, flags: ArrayLike) -> "Estimate":
        """Wilson's interval, skipping NaN."""
        present = _present(flags)
        if not len(present):
            return cls()
        share = float(present.mean())
        return cls(share, *map(float, intervals.wilson(share, len(present))))

    @classmethod
    def correlation(
        cls,
        first: ArrayLike,
        second: ArrayLike,
        method: Literal["pearson", "spearman", "kendall"] = "pearson",
    ) -> "Estimate":
        """With Fisher's interval; for ranks, as in Fieller, Hartley and Pearson (1957)."""
        pairs = pd.DataFrame(np.column_stack([first, second]).astype(float)).dropna()
        scale, lost = {"pearson": (1, 3), "spearman": (1.06, 3), "kendall": (0.437, 4)}[method]
        if len(pairs) <= lost or pairs.nunique().min() < 2:
            return cls()
        r = float(pairs[0].corr(pairs[1], method=method))
        inside = np.clip(r, -0.999, 0.999)  # a few points in line do not prove a perfect one
        low, high = map(float, intervals.fisher(inside, scale / (len(pairs) - lost)))
        return cls(r, min(low, r), max(high, r))

    def times(self, factor: float) -> "Estimate":
        return Estimate(factor * self.value, *sorted((factor * self.low, factor * self.high)))

    def within(self, least: float, most: float) -> "Estimate":
        """With the interval cut to the quantity's range, such as 0 to 100 for a percentage."""
        return Estimate(self.value, *map(float, np.clip([self.low, self.high], least, most)))


def _present(values: ArrayLike) -> Floats:
    numbers = np.asarray(values, float)
    return np.compress(~np.isnan(numbers), numbers)


class Claim(NamedTuple):
    """A statement of a paper, as one quantity.

    ``direction`` says on which side of ``null`` the paper puts it. ``margin`` is the half-width
    of the published value's own 95 % interval, or its rounding. A claim without a direction is
    about a value, and is judged only if our interval's half-width is within ``resolution``.
    If that value is as good as ``null``, our interval must include ``null`` too.
    """

    text: str
    ours: Estimate
    published: float | None = None
    margin: float = 0.0
    direction: Literal[-1, 0, 1] = 1
    null: float = 0.0
    resolution: float = math.inf

    @property
    def verdict(self) -> str:
        value, low, high = self.ours
        if not math.isfinite(high - low):
            return TOO_LITTLE_DATA
        agrees = True
        if self.published is not None:
            reach = high - value if self.published > value else value - low
            agrees = abs(self.published - value) <= math.hypot(reach, self.margin)
        if not self.direction:
            found_none = abs((self.published or 0) - self.null) <= self.margin
            if not agrees or (found_none and not low <= self.null <= high):
                return NOT_REPRODUCED
            return REPRODUCED if (high - low) / 2 <= self.resolution else TOO_LITTLE_DATA
        nearest, furthest = sorted(self.direction * (limit - self.null) for limit in (low, high))
        if nearest > 0:
            return REPRODUCED if agrees else DIRECTION_ONLY
        return NOT_REPRODUCED if furthest <= 0 or not agrees else TOO_LITTLE_DATA


Finding = Figure | Table | Note | Claim
