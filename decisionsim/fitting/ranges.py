"""A model as it is fitted: its fitted parameters give way to a ``box`` of ranges.

Searches move in the unit cube, with one axis for each parameter that is free. A parameter's scale
maps a position u on its axis to the share of its range that lies below its value:

    linear  u
    log     (r^u - 1) / (r - 1), with r = high / low, so that the value is low * r^u
    logit   the logistic curve from odds of 1 : r to odds of r : 1, stretched to reach both ends
    asinh   even in asinh(value): linear between about -1 and 1, and logarithmic beyond

Where the range gives no ratio r, as when a log scale starts at 0, r is ``RATIO``.
"""

import math
from collections.abc import Mapping
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field, Scale, show
from decisionsim.contract.theta import column_of, theta_of
from decisionsim.contract.views import View, Viewed
from decisionsim.fitting.model import CognitiveModel
from decisionsim.kernels.records import record

RATIO = 1e4
MAX_DIMENSIONS = 20
"""The most free parameters that Newton's method has room for."""
LINEAR, LOG, LOGIT, ASINH = range(4)
Along = Any
"""A number, or an array of them."""
ScaledRange = Any
"""One record of the type ``AXIS``."""
AXIS = record(
    [
        ("low", np.float64),
        ("high", np.float64),
        ("scale", np.int64),
        ("bend", np.float64),  # the logarithm of r, or the range's width in asinh(value)
        ("whole", np.float64),  # what the curve rises by from u = 0 to u = 1
    ]
)


def axis_of(low: float, high: float, scale: Scale) -> tuple[float, float, int, float, float]:
    """The fields of an ``AXIS``."""
    if scale == "log":
        bend = math.log(high / low if low > 0 else RATIO)
        return low, high, LOG, bend, math.expm1(bend)
    if scale == "logit":
        bend = math.log(RATIO)
        return low, high, LOGIT, bend, 2 * math.tanh(bend / 2)
    if scale == "asinh":
        return low, high, ASINH, math.asinh(high) - math.asinh(low), high - low
    return low, high, LINEAR, 0.0, 1.0


def value_at(axis: ScaledRange, position: Along) -> Along:
    """The value at a position, or at an array of them. A kernel calls ``helper(value_at)``."""
    if axis.scale == LOG:
        share = np.expm1(axis.bend * position) / axis.whole
    elif axis.scale == LOGIT:
        share = 0.5 + np.tanh(axis.bend * (position - 0.5)) / axis.whole
    elif axis.scale == ASINH:
        share = (np.sinh(np.arcsinh(axis.low) + axis.bend * position) - axis.low) / axis.whole
    else:
        share = position
    return np.minimum(np.maximum(axis.low + share * (axis.high - axis.low), axis.low), axis.high)


def position_of(axis: ScaledRange, value: Along) -> Along:
    """The inverse of ``value_at``."""
    share = (value - axis.low) / (axis.high - axis.low)
    if axis.scale == LOG:
        return np.log1p(share * axis.whole) / axis.bend
    if axis.scale == LOGIT:
        return 0.5 + np.arctanh((share - 0.5) * axis.whole) / axis.bend
    if axis.scale == ASINH:
        return (np.arcsinh(value) - np.arcsinh(axis.low)) / axis.bend
    return share


class SearchSpace(Viewed):
    """A model's fixed values, and the range that is searched for each of the others.

    ``ranges`` has every parameter that can be fitted; one that is fixed has a range of one value.
    ``free`` names the others, in the order of the unit cube's axes. A parameter that may be null is
    so unless it is given a range or a value.
    """

    def __init__(self, view: View, flat: dict[str, Any]) -> None:
        super().__init__(view, flat)
        model: Any = view.of
        self.model = model
        self.ranges: dict[str, tuple[float, float]] = {}
        for key in self.model.fitted():
            box, fixed = flat[f"box.{key}"] or self.model.fields()[key].fit, flat[f"fix.{key}"]
            if box is None and fixed is None:
                continue
            low, high = box or (fixed, fixed)
            if low > high:
                raise InputError(
                    f"agent.box.{key}=[{low},{high}] is not allowed: put the lower end first"
                )
            self.ranges[key] = (low, high) if fixed is None else (fixed, fixed)
        self.free = [key for key, (low, high) in self.ranges.items() if low < high]
        self.scales: list[Scale] = [self.model.fields()[key].scale for key in self.free]

    @cached_property
    def label(self) -> str:
        """The name, with any departures from the defaults, as in ``td(update=printed)``."""
        fields = self.fields()
        changed = [f"{key}={show(x)}" for key, x in self.flat.items() if x != fields[key].default]
        return f"{self.name}({' '.join(changed)})" if changed else self.name

    @cached_property
    def axes(self) -> Records:
        """An ``AXIS`` for each free parameter."""
        pairs = zip(self.free, self.scales, strict=True)
        return np.array([axis_of(*self.ranges[key], scale) for key, scale in pairs], AXIS)

    @cached_property
    def _plain_axes(self) -> list[SimpleNamespace]:
        """Outside a kernel, reading a record's fields takes longer than the arithmetic."""
        names = AXIS.names or ()
        return [SimpleNamespace(**dict(zip(names, x, strict=True))) for x in self.axes.tolist()]

    def values(self, positions: Floats) -> dict[str, Floats]:
        """Every parameter in ``ranges``, at ``positions[..., axis]`` of the unit cube."""
        values = {key: np.full(positions.shape[:-1], low) for key, (low, _) in self.ranges.items()}
        for at, key in enumerate(self.free):
            values[key] = value_at(self._plain_axes[at], positions[..., at])
        return values

    def positions(self, values: Mapping[str, Any]) -> Floats:
        """``[..., axis]``: the inverse of ``values``."""
        along = [position_of(self.axes[at], values[key]) for at, key in enumerate(self.free)]
        return np.moveaxis(np.array(along), 0, -1)

    def wider(self, key: str, estimate: float) -> tuple[float, float] | None:
        """The range to try for an estimate at an end of its own; ``None`` if that is a limit."""
        field, (low, high) = self.model.fields()[key], self.ranges[key]
        least, most = _limits(field, low, high)
        if estimate - low < high - estimate:
            further = low / 100 if field.scale == "log" and low > 0 else low - (high - low)
            return (max(further, least), high) if low > least else None
        further = high * 10 if field.scale == "log" and high > 0 else high + (high - low)
        return (low, min(further, most)) if high < most else None

    def thetas(self, values: Mapping[str, Floats]) -> Records:
        """A record of the model's parameters for each of some ``values`` of the fitted ones."""
        thetas = self.theta.repeat(max(map(len, values.values()), default=1))
        for key, column in values.items():
            column_of(thetas, key)[:] = column
        return thetas

    @cached_property
    def theta(self) -> Records:
        """That of ``example``."""
        return theta_of(self.example)

    @cached_property
    def slots(self) -> Ints:
        """``[axis]``: where each free parameter lies in ``theta``, counted in floats."""
        places = [column_of(self.theta, key).ctypes.data for key in self.free]
        return (np.array(places, np.int64) - self.theta.ctypes.data) // 8

    def at(self, free: Mapping[str, float]) -> Any:
        """An instance of the model, given the values of the free parameters."""
        values = {key: free.get(key, low) for key, (low, _) in self.ranges.items()}
        return self.original(**dict.fromkeys(self.model.fitted()) | values)

    @cached_property
    def example(self) -> Any:
        """An instance of the model in the middle of the box, to ask for its ``memory``."""
        middle = self.values(np.full(len(self.free), 0.5))
        return self.at({key: float(middle[key]) for key in self.free})


def _limits(field: Field, low: float, high: float) -> tuple[float, float]:
    """The values between which a parameter has a meaning, when the range searched is as given.

    If it declares no limit, one that is never negative has 0, and a range from 0 to 1 is a share's.
    """
    allowed = _range_field(field)
    least, most = allowed.min, allowed.max
    if least is None and most is None and field.fit and min(field.fit[0], low) >= 0:
        least, most = 0, 1 if field.fit[1] == 1 and high <= 1 else None
    return -math.inf if least is None else least, math.inf if most is None else most


def _range_field(field: Field) -> Field:
    """A search stays inside its box, so the box may touch an open limit."""
    scale = "" if field.scale == "linear" else f", on the {field.scale} scale"
    return Field(
        tuple[float, float],
        optional=field.optional,
        default=field.fit,
        doc=f"range searched{scale}: {field.doc}",
        min=field.min if field.above is None else field.above,
        max=field.max if field.below is None else field.below,
    )


def _fixing_field(field: Field, default: float | None) -> Field:
    limits = {name: getattr(field, name) for name in ("min", "max", "above", "below")}
    doc = f"a value to keep, in place of a search: {field.doc}"
    return Field(float, optional=True, default=default, doc=doc, neutral=None, **limits)


@cache
def searchable(model: type[CognitiveModel], *, may_be_empty: bool = False) -> View:
    """The view of a model that has ``box.NAME`` and ``fix.NAME`` for each fitted parameter."""
    given, box, fix, fitted = {}, {}, {}, model.fitted()
    for key, field in model.fields().items():
        if key not in fitted:
            given[key] = field
        elif field.type is float:
            box[f"box.{key}"] = _range_field(field)
            fix[f"fix.{key}"] = _fixing_field(field, model.fix.get(key))
        else:
            raise InputError(f"{model.__name__}.{key} must be a float to be fitted")
    if not (box or may_be_empty):
        raise InputError(f"agent={model.name} has nothing to fit: give a parameter fit=(low, high)")
    return View(model, given | box | fix, SearchSpace)
