"""Two samples: t-tests, effect sizes and power, and corrections for many tests."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from decisionsim.common.arrays import Floats
from decisionsim.common.errors import InputError
from decisionsim.stats.intervals import ALPHA, critical_t, student

MOST_NEEDED = 10**9


class Comparison(NamedTuple):
    """First minus second. Without variance t and d are NaN, as is ``d_paired`` if unpaired."""

    n: int
    first: float
    second: float
    difference: float
    low: float
    high: float
    paired: bool
    t: float
    df: float
    p: float
    d_paired: float
    d_pooled: float


def ratio(value: float, scale: float) -> float:
    """``value / scale``, or NaN unless the scale is positive."""
    return float(value / scale) if scale > 0 else math.nan


def spread(values: Floats, size: float = 0.0) -> float:
    """The standard deviation, or 0 if the values differ only as numbers of ``size`` round."""
    return float(np.std(values, ddof=1)) if np.ptp(values) > 4 * np.spacing(size) else 0.0


def compare_samples(first: ArrayLike, second: ArrayLike, *, paired: bool) -> Comparison:
    """A paired t-test, or Welch's for independent samples, with both forms of Cohen's d.

    NaN is skipped, and so is its partner in a pair.
    """
    x, y = np.asarray(first, float), np.asarray(second, float)
    if paired and len(x) != len(y):
        raise InputError(f"paired samples need equally many values, not {len(x)} and {len(y)}")
    x, y = (each[~np.isnan(x - y if paired else each)] for each in (x, y))
    if min(len(x), len(y)) < 2:
        raise InputError("a comparison needs two or more values a side")
    gap, spreads = x.mean() - y.mean(), np.array([spread(x), spread(y)])
    if paired:
        of_gaps = spread(x - y, max(abs(x).max(), abs(y).max()))
        d_paired, error, df = ratio(gap, of_gaps), of_gaps / math.sqrt(len(x)), len(x) - 1.0
    else:
        sizes = np.array([len(x), len(y)])
        parts = spreads**2 / sizes
        d_paired, error = math.nan, math.sqrt(parts.sum())
        df = ratio(parts.sum() ** 2, (parts**2 / (sizes - 1)).sum())
    t, (low, high) = ratio(gap, error), student(gap, error, df)
    return Comparison(
        n=min(len(x), len(y)),
        first=float(x.mean()),
        second=float(y.mean()),
        difference=float(gap),
        low=float(low),
        high=float(high),
        paired=paired,
        t=t,
        df=df,
        p=float(2 * special.stdtr(df, -abs(t))),
        d_paired=d_paired,
        d_pooled=ratio(gap, math.sqrt((spreads**2).mean())),
    )


def power(d: float, n: int, *, paired: bool, alpha: float = ALPHA) -> float:
    """The power of a two-sided t-test, for ``n`` pairs or ``n`` in each of two groups."""
    shift, df = (abs(d) * math.sqrt(n), n - 1) if paired else (abs(d) * math.sqrt(n / 2), 2 * n - 2)
    near, far = special.nctdtr(df, [-shift, shift], -critical_t(df, alpha))
    return float(near if math.isnan(far) else near + far)


def required_n(d: float, *, paired: bool, wanted: float = 0.8, alpha: float = ALPHA) -> int | None:
    """The least n, from 2, that reaches the ``wanted`` power; ``None`` if no n does."""
    if not (0 < wanted < 1 and 0 < alpha < 1):
        raise InputError("the wanted power and alpha must lie between 0 and 1")

    def is_enough(n: int) -> bool:
        return power(d, n, paired=paired, alpha=alpha) >= wanted

    high = 2
    while not is_enough(high):
        if not math.isfinite(d) or high > MOST_NEEDED:
            return None
        high *= 2
    return bisect_left(range(high), True, high // 2 + 1, key=is_enough)


def holm(p: ArrayLike) -> Floats:
    """p-values corrected for their number, by Holm's (1979) method. NaN is no test."""
    values = np.array(p, float)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1))
    return values.clip(max=1.0)


def rank_tests(groups: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Kruskal-Wallis over all groups, then Mann-Whitney for each pair, after Bonferroni."""
    from scipy import stats  # slow to import, and only here needed

    groups = {name: values.dropna() for name, values in groups.items() if values.count() > 1}
    rows = []
    if len(groups) > 1 and np.ptp(np.concatenate(list(groups.values()))):
        rows.append(("Kruskal-Wallis", "all", *stats.kruskal(*groups.values())))
        pairs = list(combinations(groups, 2))
        for a, b in pairs:
            u, p = stats.mannwhitneyu(groups[a], groups[b])
            rows.append(("Mann-Whitney", f"{a} against {b}", u, min(1.0, p * len(pairs))))
    return pd.DataFrame(rows, columns=["test", "groups", "statistic", "p"])
