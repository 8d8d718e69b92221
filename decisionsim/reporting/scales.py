"""Logarithmic axes, and ticks that can be read."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from decisionsim.common.arrays import Floats

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
DECADES = 300  # the ratio of results from which their axis is logarithmic
LETTER_WIDTH = 0.56 / 72  # in inches for each point of the font's size
BESIDE_A_PANEL = 5.0  # the room that ticks and a label take, in font sizes


def plain(value: float, _: object = None, *, digits: int = 5) -> str:
    """A tick's label, without Matplotlib's mathematical text."""
    if value == 0 or not math.isfinite(value) or 1e-3 <= abs(value) < 1e5:
        return f"{float(f'{value:z.{digits}g}'):.15g}".replace("-", "−")
    factor, power = f"{abs(value):.{digits - 1}e}".split("e")
    factor = "" if float(factor) == 1 else f"{float(factor):.15g}×"
    return f"{'−' if value < 0 else ''}{factor}10{str(int(power)).translate(_RAISED)}"


def level_names(levels: Iterable[float | str]) -> list[str]:
    """Levels as ticks' labels, with three digits or as many as tell them apart."""
    for digits in range(3, 17):
        names = [x if isinstance(x, str) else plain(x, digits=digits) for x in levels]
        if len(set(names)) == len(names):
            break
    return names


def line_height() -> float:
    """The height of a line of text, in inches."""
    return float(1.4 * matplotlib.rcParams["font.size"] / 72)


def letters_along(axis: Axes) -> tuple[int, int]:
    """About how many letters fit across a panel and up it, once the figure is laid out."""
    figure, font = axis.get_figure(), matplotlib.rcParams["font.size"]
    assert figure is not None
    size, place = np.array(figure.bbox.size) / figure.dpi, axis.get_subplotspec()
    if place is None:
        inches = size * axis.get_position().size
    else:
        rows, columns = place.get_gridspec().get_geometry()
        bars = sum(map(is_colour_bar, figure.axes))
        size = size - np.array([8 * bars, 3 * len(figure.legends)]) * font / 72
        share = np.array([len(place.colspan) / columns, len(place.rowspan) / rows])
        inches = size * share - np.array([BESIDE_A_PANEL, 2.5]) * font / 72
    across, up = np.maximum(inches / (LETTER_WIDTH * font), 10)
    return int(across), int(up)


def is_colour_bar(axis: Axes) -> bool:
    """Whether Matplotlib made these axes for a colour bar."""
    return axis.get_label() == "<colorbar>"


def wrapped(text: str, letters: int) -> str:
    """Text in lines of about equal length. Words stay whole unless one is far too long."""
    lines = []
    for line in text.split("\n"):
        line = re.sub(r"(?<= \S) = |(?<=^\S) = ", "\0=\0", line)  # a symbol stays with its value
        longest = min(max(map(len, line.split()), default=1), letters + 4)
        even = min(letters, -(-len(line) // max(1, -(-len(line) // letters))) + 6)
        lines += textwrap.wrap(line, max(even, longest)) or [""]
    return "\n".join(lines).replace("\0", " ")


def shortened(text: str, letters: int = 40) -> str:
    """Text without its middle, if it is too long: similar names often differ at one end."""
    return text if len(text) <= letters else f"{text[: letters // 2]}…{text[1 - letters // 2 :]}"


def spans_decades(values: ArrayLike, ratio: float = 30) -> bool:
    """Whether a linear axis would crowd most values near 0. None may be negative."""
    numbers = np.asarray(values, float)
    numbers = np.unique(numbers[np.isfinite(numbers)])
    positive = numbers[numbers > 0]
    if len(positive) < 2 or numbers[0] < 0:
        return False
    return bool(positive[-1] >= ratio * positive[0] and np.median(numbers) < positive[-1] / 4)


def scale_x(axis: Axes, values: Floats) -> None:
    """An axis that suits the sorted, distinct ``values``."""
    if spans_decades(values):
        log_scale(axis, values)
        return
    whole = bool((values == values.round()).all())
    longest = max([3, *(len(plain(x, digits=2)) for x in (*values[:1], *values[-1:]))])
    most = int(np.clip(letters_along(axis)[0] // (longest + 2), 2, 6))
    axis.xaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole))
    if len(values) in (1, 2):
        axis.set_xticks(values, [plain(value) for value in values])


def log_scale(axis: Axes, values: Sequence[float] | Floats) -> None:
    """A logarithmic x axis, which may start at 0, with a tick at each value if those fit."""
    levels = np.unique(np.asarray(values, float))
    positive = levels[levels > 0]
    places, has_zero = np.log10(positive), len(positive) < len(levels)
    if has_zero:
        axis.set_xscale("symlog", linthresh=positive[0], linscale=max(0.5, np.ptp(places) / 5))
    else:
        axis.set_xscale("log")
    letters = letters_along(axis)[0] * (0.8 if has_zero else 0.95) / (np.ptp(places) or 1)
    sizes = np.array([len(plain(value)) for value in positive])
    if (np.diff(places) * letters < (sizes[1:] + sizes[:-1]) / 2 + 1).any():
        decades = np.arange(math.ceil(places[0] - 0.01), math.floor(places[-1] + 0.01) + 1)
        halves = np.outer(10.0 ** np.arange(places[0] // 1, places[-1] + 1), (1, 3)).ravel()
        halves = halves[(positive[0] <= halves) & (halves <= positive[-1])]
        if len(decades) > 1:
            positive = 10.0 ** decades[:: math.ceil(6 / letters)]
        elif len(halves) > 1:
            positive = halves
    axis.set_xticks([0] * has_zero + list(positive))
    axis.xaxis.set_major_formatter(FuncFormatter(plain))
    axis.xaxis.set_minor_locator(NullLocator())


def log_y(axes: Sequence[Axes]) -> None:
    """Logarithmic y axes for all these panels, if their lines are positive and span decades."""
    lines = [line for axis in axes for line in axis.lines if line.get_marker() != "_"]  # no caps
    drawn = [np.asarray(line.get_ydata(), float) for line in lines]
    values = np.concatenate([[], *drawn])
    if spans_decades(values, DECADES) and not (values == 0).any():
        for axis in axes:
            axis.set_yscale("log")
            axis.set_ylim(np.nanmin(values) / 2, np.nanmax(values) * 2)


def name_ticks(axis: Axes, names: Sequence[str]) -> None:
    """Categories along the x axis: level if they fit, wrapped if that helps, else slanted."""
    room = letters_along(axis)[0] // max(len(names), 1)
    texts = [shortened(name) if "\n" not in name else name for name in names]
    words = max((len(word) for text in texts for word in text.split()), default=0)
    if words <= room and max(map(len, texts), default=0) <= 3 * room:
        texts = ["\n".join(textwrap.fill(x, max(room, 1)) for x in t.split("\n")) for t in texts]
        axis.set_xticks(range(len(names)), texts)
    else:
        angle = 40 if room > 3 else 90
        side = "right" if angle < 90 else "center"
        texts = [shortened(text.replace("\n", " "), 28) for text in texts]
        axis.set_xticks(range(len(names)), texts, rotation=angle, ha=side)
        for label in axis.get_xticklabels() if angle < 90 else ():
            label.set_rotation_mode("anchor")
