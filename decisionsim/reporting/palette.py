"""A report's colours: each value of a quantity keeps one, and nothing else gets it."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from numbers import Real
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgba_array

from decisionsim.common.arrays import Floats

INK, GREY = "#333333", "#8c8c8c"
"""For data of no series. No series is black or grey."""
PREFERRED = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),  # Okabe and Ito
    *("#332288", "#999933", "#882255", "#44aa99", "#cc6677", "#117733", "#aa4499"),  # Paul Tol
)
RAMPS = (
    *(("viridis", 0.82, 0.0), ("inferno", 0.82, 0.15), ("PuBu", 0.4, 1.0), ("YlOrBr", 0.35, 1.0)),
    *(("RdPu", 0.3, 1.0), ("YlGn", 0.35, 1.0), ("BuPu", 0.3, 1.0), ("Reds", 0.3, 1.0)),
)
"""For ordered levels, from light to dark: an order that every kind of colour vision sees."""
RAMP_LEVELS = 4
MARKERS = "osD^vPX*"
APART_IN_A_FIGURE, APART_IN_A_REPORT = 0.075, 0.05  # in Oklab, where black to white is 1

# On linear RGB: full colour vision, and no L, M or S cones (Machado, Oliveira and Fernandes 2009).
_VISIONS = np.array(
    [
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ]
)
# From linear RGB to cone responses, and from their cube roots to Oklab (Ottosson 2020).
_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def _seen(colours: Sequence[str]) -> Floats:
    """``[vision, colour, 3]``: how each kind of vision sees the colours, in Oklab."""
    linear = to_rgba_array(list(colours))[:, :3] ** 2.2
    seen = np.clip(linear @ _VISIONS.transpose(0, 2, 1), 0, 1)
    return np.asarray(np.cbrt(seen @ _CONES.T) @ _OKLAB.T)


def _nearest(candidates: Floats, others: Floats) -> Floats:
    gaps = np.linalg.norm(candidates[:, :, None] - others[:, None], axis=-1)
    return np.asarray(gaps.min(axis=(0, 2), initial=np.inf))


@cache
def _candidates() -> tuple[list[str], Floats]:
    """The preferred colours, and then a lattice of those that are neither pale, grey nor loud."""
    lattice = [to_hex(tuple(rgb / 11)) for rgb in np.indices((12, 12, 12)).reshape(3, -1).T]
    lightness, *hue = _seen(lattice)[0].T
    fits = (abs(lightness - 0.58) < 0.2) & (abs(np.hypot(*hue) - 0.125) < 0.045)
    order = np.argsort(abs(lightness - 0.65), kind="stable")  # error bars vanish on the dark ones
    colours = [*PREFERRED, *np.array(lattice)[order[fits[order]]].tolist()]
    return colours, _seen(colours)


class Mark(NamedTuple):
    """How one value of a quantity is drawn."""

    colour: str
    marker: str


class Palette:
    """Hands out colours, ``own`` ones first. ``levels`` gives a quantity's numbers in the sweep."""

    def __init__(
        self, levels: Callable[[str], Sequence[float]] = lambda _: (), own: Sequence[str] = ()
    ) -> None:
        self._levels, self._own = levels, [to_hex(colour) for colour in own]
        self._marks: dict[str, dict[Hashable, Mark]] = {}
        self._ramps: dict[str, Floats] = {}

    def marks(self, quantity: str, values: Sequence[Hashable]) -> list[Mark]:
        """The colour and marker of each of some values that are shown together."""
        numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
        if quantity not in self._marks and numbers and not self._own:
            levels = np.union1d(self._levels(quantity), numbers)
            if len(levels) >= RAMP_LEVELS and len(self._ramps) < len(RAMPS):
                self._ramps[quantity] = levels
        marks = self._marks.setdefault(quantity, {})
        for value in values:
            if value not in marks:
                beside = marks if len(marks) < len(MARKERS) else set(values) & set(marks)
                colour = self._on_ramp(quantity, value) or self._free(
                    [marks[each].colour for each in beside]
                )
                marks[value] = Mark(colour, MARKERS[len(marks) % len(MARKERS)])
        return [marks[value] for value in values]

    @property
    def _used(self) -> list[str]:
        return [mark.colour for marks in self._marks.values() for mark in marks.values()]

    def _on_ramp(self, quantity: str, value: Hashable) -> str | None:
        levels = self._ramps.get(quantity)
        if levels is None or not isinstance(value, Real) or not levels[0] <= value <= levels[-1]:
            return None
        name, first, last = RAMPS[list(self._ramps).index(quantity)]
        place = np.interp(float(value), levels, np.linspace(first, last, len(levels)))
        colour = to_hex(colormaps[name](float(place)))
        return None if colour in self._used else colour

    def _free(self, beside: list[str]) -> str:
        """The first colour that is far enough from the others, or else the furthest."""
        used = self._used
        if unused := [colour for colour in self._own if colour not in used]:
            return unused[0]
        colours, seen = _candidates()
        from_all = _nearest(seen[:1], _seen(used)[:1]) / APART_IN_A_REPORT
        from_neighbours = np.minimum(  # with full colour vision, twice as far
            _nearest(seen, _seen(beside)), _nearest(seen[:1], _seen(beside)[:1]) / 2
        )
        from_neighbours /= APART_IN_A_FIGURE
        fit = np.minimum(from_all, from_neighbours).clip(max=1)
        if fit.argmax() >= len(PREFERRED):  # the lattice has many that fit: take a distinct one
            fit = np.where(fit == fit.max(), from_neighbours.clip(max=2), -1)
        return colours[int(fit.argmax())]
