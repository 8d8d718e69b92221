"""What a report is made of: figures, tables, and claims with computed verdicts."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import stats

REPRODUCED, DIRECTION_ONLY = "reproduced", "direction only"
NOT_REPRODUCED, TOO_LITTLE_DATA = "not reproduced", "too little data"


class Figure(NamedTuple):
    name: str  # of its files
    title: str
    caption: str
    figure: Any
    data: Any  # a pandas frame of the numbers shown


class Table(NamedTuple):
    name: str
    title: str
    caption: str
    data: Any


class Estimate(NamedTuple):
    """A value with its 95 % interval. NaN limits mean that there are too few data for one."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, value, value)

    @classmethod
    def mean(cls, values: Any) -> "Estimate":
        """Student's interval, skipping NaN."""
        values = _present(values)
        if len(values) < 2:
            return cls(values.mean()) if len(values) else cls()
        reach = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
        return cls(values.mean(), values.mean() - reach, values.mean() + reach)

    @classmethod
    def difference(cls, first: Any, second: Any) -> "Estimate":
        """Of the means of independent samples, with Welch's interval."""
        first, second = _present(first), _present(second)
        if min(len(first), len(second)) < 2:
            return cls()
        gap = first.mean() - second.mean()
        if not (np.ptp(first) or np.ptp(second)):
            return cls(gap)
        parts = np.array([stats.sem(first), stats.sem(second)]) ** 2
        freedom = parts.sum() ** 2 / (parts**2 / [len(first) - 1, len(second) - 1]).sum()
        reach = stats.t.ppf(0.975, freedom) * np.sqrt(parts.sum())
        return cls(gap, gap - reach, gap + reach)

    @classmethod
    def share(cls, flags: Any) -> "Estimate":
        """Wilson's interval."""
        if not len(flags):
            return cls()
        limits = stats.binomtest(int(np.sum(flags)), len(flags)).proportion_ci(method="wilson")
        return cls(float(np.mean(flags)), limits.low, limits.high)

    def times(self, factor: float) -> "Estimate":
        return Estimate(factor * self.value, *sorted((factor * self.low, factor * self.high)))


def _present(values: Any) -> Any:
    values = np.asarray(values, float)
    return values[~np.isnan(values)]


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


Finding = Figure | Table | Claim
