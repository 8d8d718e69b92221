"""Lines with their intervals: bands while those stay legible, and else error bars."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.transforms import ScaledTranslation

from decisionsim.common.arrays import Floats
from decisionsim.reporting import legends

UNBOUNDED = (-np.inf, np.inf)
MOST_BANDS = 2  # in a panel; more would blend into one colour
FEWEST_POINTS = 7  # of a band
ERROR_BARS = 8  # on a line that has no markers
HIDDEN = 0.05  # the part of the panel's height by which error bars may overlap, on average


class Curve(NamedTuple):
    """One line, with its interval and its Matplotlib style."""

    at: Floats  # empty for a level line
    mean: Floats
    low: Floats
    high: Floats
    style: Mapping[str, Any]

    @classmethod
    def of(
        cls, rows: pd.DataFrame, x: str, style: Mapping[str, Any], within: tuple[float, float]
    ) -> "Curve":
        """The line of some rows' ``mean`` against their column ``x``."""
        placed = rows.dropna(subset=x).sort_values(x)
        mean, low, high = limits(placed if len(placed) else rows[:1], within)
        return cls(placed[x].to_numpy(float), mean, low, high, style)


def limits(rows: pd.DataFrame, within: tuple[float, float] = UNBOUNDED) -> Floats:
    """Means, and the ends of their intervals, which are at the mean where there is none."""
    mean, low, high = rows.reindex(columns=["mean", "low", "high"]).to_numpy(float).T
    low, high = np.clip([low, high], *within)
    return np.array([mean, np.fmin(low, mean), np.fmax(high, mean)])


def _overlap(first: Curve, second: Curve) -> float:
    _, a, b = np.intersect1d(first.at, second.at, return_indices=True)
    shared = np.minimum(first.high[a], second.high[b]) - np.maximum(first.low[a], second.low[b])
    return float(np.nan_to_num(shared).clip(0).sum() / max(len(shared), 1))


def _coincide(first: Curve, second: Curve) -> bool:
    return np.array_equal(first.at, second.at) and np.allclose(first.mean, second.mean, 1e-6, 0)


def draw(axis: Axes, curves: Sequence[Curve]) -> None:
    """Draw the curves of one panel, with bands or with error bars."""
    count, pairs = len(curves), list(combinations(curves, 2))
    height = max(np.nanmax(x.high) for x in curves) - min(np.nanmin(x.low) for x in curves)
    as_bands = count <= MOST_BANDS and max(len(x.at) for x in curves) >= FEWEST_POINTS
    staggered = not as_bands and any(_overlap(*pair) > HIDDEN * height for pair in pairs)
    if not staggered and any(_coincide(*pair) for pair in pairs):
        legends.remark(axis, "Where series are equal, one hides the other.")
    for number, (at, mean, low, high, style) in enumerate(curves):
        if not len(at):
            axis.axhline(mean[0], **style)
            axis.axhspan(low[0], high[0], color=style["color"], alpha=0.1, lw=0)
            continue
        (line,) = axis.plot(at, mean, **style)
        if not (high > low).any():
            continue
        if as_bands and len(at) > 1:
            # Where two bands overlap, their edges tell whose is whose.
            fill, edge = (to_rgba(style["color"], alpha) for alpha in (0.13, 0.5))
            axis.fill_between(at, low, high, facecolor=fill, edgecolor=edge, lw=0.3 * (count > 1))
            continue
        every = 1 if style["marker"] else -(-len(at) // ERROR_BARS)
        some = slice(number * every // count, None, every)
        error_bars = axis.vlines(at[some], low[some], high[some], color=style["color"], lw=0.8)
        if every > 1:
            legends.remark(axis, "Intervals are drawn at some points only.")
        elif staggered:
            inches = (number - (count - 1) / 2) * min(1.6, 8 / count) / 72
            aside = axis.transData + ScaledTranslation(inches, 0, axis.figure.dpi_scale_trans)
            line.set_transform(aside)
            error_bars.set_transform(aside)
            legends.remark(
                axis, "Series are moved sideways a little where their intervals overlap."
            )
