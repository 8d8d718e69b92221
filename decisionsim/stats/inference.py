"""Comparing agents: t-tests, effect sizes, power and two-way analysis of variance."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from decisionsim.common.errors import InputError

ALPHA = 0.05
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


def _ratio(value: float, scale: float) -> float:
    return float(value / scale) if scale > 0 else math.nan


def _spread(values: Any) -> float:
    return float(np.std(values, ddof=1)) if np.ptp(values) else 0.0


def compare_samples(first: Any, second: Any, *, paired: bool) -> Comparison:
    """A paired t-test, or Welch's for independent samples, with both forms of Cohen's d."""
    x, y = np.asarray(first, float), np.asarray(second, float)
    if min(len(x), len(y)) < 2 or (paired and len(x) != len(y)):
        raise InputError("a comparison needs two or more values a side, equally many if paired")
    gap, spreads = x.mean() - y.mean(), np.array([_spread(x), _spread(y)])
    if paired:
        d_paired, error, df = (
            _ratio(gap, _spread(x - y)),
            _spread(x - y) / math.sqrt(len(x)),
            len(x) - 1.0,
        )
    else:
        parts, sizes = spreads**2 / [len(x), len(y)], np.array([len(x), len(y)])
        d_paired, error = math.nan, math.sqrt(parts.sum())
        df = _ratio(parts.sum() ** 2, (parts**2 / (sizes - 1)).sum())
    t, reach = _ratio(gap, error), error and float(stats.t.ppf(1 - ALPHA / 2, df)) * error
    return Comparison(
        min(len(x), len(y)),
        float(x.mean()),
        float(y.mean()),
        float(gap),
        float(gap - reach),
        float(gap + reach),
        paired,
        t,
        df,
        float(2 * stats.t.sf(abs(t), df)),
        d_paired,
        _ratio(gap, math.sqrt((spreads**2).mean())),
    )


def power(d: float, n: int, *, paired: bool, alpha: float = ALPHA) -> float:
    """Of a two-sided t-test, for ``n`` pairs or ``n`` in each of two groups."""
    shift, df = (abs(d) * math.sqrt(n), n - 1) if paired else (abs(d) * math.sqrt(n / 2), 2 * n - 2)
    critical = stats.t.ppf(1 - alpha / 2, df)
    return float(
        stats.nct.sf(critical, df, shift) + np.nan_to_num(stats.nct.sf(critical, df, -shift))
    )


def required_n(d: float, *, paired: bool, wanted: float = 0.8, alpha: float = ALPHA) -> int | None:
    """The least n, from 2, that reaches the ``wanted`` power; ``None`` if no n does."""
    if not (0 < wanted < 1 and 0 < alpha < 1):
        raise InputError("the wanted power and alpha must lie between 0 and 1")
    low, high = 1, 2
    while not power(d, high, paired=paired, alpha=alpha) >= wanted:
        if not math.isfinite(d) or high > MOST_NEEDED:
            return None
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        enough = power(d, middle, paired=paired, alpha=alpha) >= wanted
        low, high = (low, middle) if enough else (middle, high)
    return high


def anova_of_cells(cells: Any, first: str, second: str) -> Any:
    """Balanced fixed-effects ANOVA with interaction, from each cell's n, mean and squares."""
    means = cells.pivot_table(index=first, columns=second, values="mean").to_numpy(float)
    n = cells["n"].iloc[0]
    if means.size != len(cells) or min(means.shape) < 2 or (cells["n"] != n).any() or n < 2:
        raise InputError(
            f"an ANOVA needs each combination of {first} and {second} exactly once, with two or "
            "more levels each and equally many replicates: filter, or finish the sweep"
        )
    rows, columns = means.mean(1, keepdims=True), means.mean(0, keepdims=True)
    effects = [rows - means.mean(), columns - means.mean(), means - rows - columns + means.mean()]
    squares = [n * (np.broadcast_to(effect, means.shape) ** 2).sum() for effect in effects]
    a, b = np.array(means.shape) - 1
    table = pd.DataFrame(
        {
            "effect": [first, second, "interaction", "error"],
            "df": [a, b, a * b, int(means.size * (n - 1))],
            "sum_of_squares": [*squares, cells["squares"].sum()],
        }
    )
    mean_squares = table["sum_of_squares"] / table["df"]
    table["F"] = [*(_ratio(value, mean_squares[3]) for value in mean_squares[:3]), math.nan]
    table["p"] = stats.f.sf(table["F"], table["df"], table["df"][3])
    return table


def anova_of(frame: Any, output: str, first: str, second: str) -> Any:
    """The same, from a row per replicate."""
    values = frame[output].astype(float).groupby([frame[first], frame[second]])
    cells = values.agg(n="count", mean="mean", squares=lambda x: ((x - x.mean()) ** 2).sum())
    return anova_of_cells(cells.reset_index(), first, second)


def rank_tests(groups: Mapping[str, Any]) -> Any:
    """Kruskal-Wallis over all groups, then Mann-Whitney for each pair, after Bonferroni."""
    groups = {name: values.dropna() for name, values in groups.items() if values.count() > 1}
    rows = []
    if len(groups) > 1 and np.ptp(np.concatenate(list(groups.values()))):
        rows.append(("Kruskal-Wallis", "all", *stats.kruskal(*groups.values())))
        pairs = [(a, b) for at, a in enumerate(groups) for b in list(groups)[at + 1 :]]
        for a, b in pairs:
            u, p = stats.mannwhitneyu(groups[a], groups[b])
            rows.append(("Mann-Whitney", f"{a} against {b}", u, min(1.0, p * len(pairs))))
    return pd.DataFrame(rows, columns=["test", "groups", "statistic", "p"])
