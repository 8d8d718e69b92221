"""Space-filling samples over ``interval(a,b)`` axes."""

import math
import warnings
from functools import cache, partial

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field
from decisionsim.grid.axes import Axis, Interval, LazyValues


class DesignValue:
    """A design's value, which is rounded only once the parameter's type is known."""

    def __init__(self, span: Interval, position: float) -> None:
        self._span, self._position = span, position  # from 0 to 1

    def value(self, key: str, field: Field | None) -> float:
        """The sampled number: a whole one if ``field`` is an ``int``."""
        low, high = self._span.low, self._span.high
        if not (self._span.is_whole or (field and field.type is int)):
            return min(max(float(f"{self._between(low, high):.12g}"), low), high)
        first, last = math.ceil(low), math.floor(high)
        if first > last:
            raise InputError(f"{key}=interval({low},{high}) holds no whole number")
        return min(max(math.floor(self._between(first, last + 1)), first), last)

    def _between(self, low: float, high: float) -> float:
        share = self._position
        return low * math.pow(high / low, share) if self._span.log else low + (high - low) * share


def apply_design(axes: list[Axis], method: str, size: int) -> list[Axis]:
    """``axes`` with all their intervals replaced by one axis of sampled points, unless searched."""
    sampled = [
        axis for axis in axes if any(isinstance(x[0], Interval) for x in axis.columns.values())
    ]
    spans = {key: values[0] for axis in sampled for key, values in axis.columns.items()}
    if method == "grid":
        if spans:
            raise InputError(
                f"{next(iter(spans))} is an interval: add design=sobol, lhs or saltelli to sample "
                "it, design=search to find its best value, or list its values"
            )
        return axes
    if not spans and method != "search":
        raise InputError(f"design={method} needs an axis such as 'agent.gamma=interval(0.5,1)'")
    for key, span in spans.items():
        if not isinstance(span, Interval):
            raise InputError(f"{key} cannot be zipped with an interval")
        if not 0 < span.high - span.low < math.inf or (span.log and span.low <= 0):
            raise InputError(
                f"{key}=interval({span.low},{span.high}) is not allowed: the ends must be finite, "
                "the first below the second, and above 0 for a logarithmic axis"
            )
    if method == "search":
        return axes
    count = size * (len(spans) + 2) if method == "saltelli" else size
    if method == "saltelli" and size & (size - 1):
        raise InputError(f"samples={size} is not allowed with design=saltelli: use a power of 2")
    points = cache(partial(_points, method, len(spans), size))

    def column(at: int, span: Interval) -> LazyValues:
        return LazyValues(count, lambda row: DesignValue(span, float(points()[row, at])))

    # Sorted, so that the order of the overrides does not matter.
    columns = {key: column(at, spans[key]) for at, key in enumerate(sorted(spans))}
    design = Axis({**columns}, any(axis.typed for axis in sampled), is_design=True)
    return [axis for axis in axes if not axis.columns.keys() & spans.keys()] + [design]


def _points(method: str, dimensions: int, size: int) -> Floats:
    from scipy.stats import qmc

    if method == "lhs":
        return np.asarray(qmc.LatinHypercube(dimensions, rng=0).random(size))
    with warnings.catch_warnings(action="ignore"):  # scipy would rather have a power of 2
        width = 2 * dimensions if method == "saltelli" else dimensions
        points: Floats = qmc.Sobol(width, rng=0).random(size)
    if method == "sobol":
        return points
    first, second = points[:, :dimensions], points[:, dimensions:]
    mixed = [np.where(np.arange(dimensions) == i, second, first) for i in range(dimensions)]
    return np.concatenate([first, second, *mixed])
