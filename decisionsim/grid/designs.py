"""Space-filling samples over ``interval(a,b)`` axes."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field
from decisionsim.grid.axes import Axis, Interval


class Sampled(NamedTuple):
    """A design's value, which is rounded only once the parameter's type is known."""

    span: Interval
    position: float  # from 0 to 1

    def value(self, field: Field | None) -> float:
        whole = field is not None and field.type is int
        low, high = self.span.low, self.span.high + whole  # both ends of a whole range occur
        share = self.position
        value = low * (high / low) ** share if self.span.log else low + (high - low) * share
        return int(np.floor(value)) if whole else float(f"{value:.12g}")


def apply_design(axes: list[Axis], method: str, size: int) -> list[Axis]:
    """``axes`` with all their intervals replaced by one axis of sampled points."""
    spans = {a.keys[0]: a.rows[0][0] for a in axes if isinstance(a.rows[0][0], Interval)}
    if method == "grid":
        if spans:
            raise InputError(
                f"{next(iter(spans))} is an interval: add design=sobol, lhs or saltelli to sample "
                "it, or list its values"
            )
        return axes
    if not spans:
        raise InputError(f"design={method} needs an axis such as 'agent.gamma=interval(0.5,1)'")
    for key, span in spans.items():
        if not span.low < span.high or (span.log and span.low <= 0):
            raise InputError(
                f"{key}=interval({span.low},{span.high}) is not allowed: the first end must be "
                "below the second, and above 0 for a logarithmic axis"
            )
    keys = tuple(sorted(spans))  # so that the order of the overrides does not matter
    rows = [
        tuple(Sampled(spans[key], position) for key, position in zip(keys, point, strict=True))
        for point in _points(method, len(keys), size).tolist()
    ]
    typed = any(axis.typed for axis in axes if axis.keys[0] in spans)
    return [axis for axis in axes if axis.keys[0] not in spans] + [Axis(keys, rows, typed)]


def _points(method: str, dimensions: int, size: int) -> Any:
    from scipy.stats import qmc

    if method == "lhs":
        return qmc.LatinHypercube(dimensions, rng=0).random(size)
    if method == "saltelli" and size & (size - 1):
        raise InputError(f"samples={size} is not allowed with design=saltelli: use a power of 2")
    with warnings.catch_warnings(action="ignore"):  # scipy would rather have a power of 2
        points = qmc.Sobol(dimensions * (1 + (method == "saltelli")), rng=0).random(size)
    if method == "sobol":
        return points
    first, second = points[:, :dimensions], points[:, dimensions:]
    mixed = [np.where(np.arange(dimensions) == i, second, first) for i in range(dimensions)]
    return np.concatenate([first, second, *mixed])
