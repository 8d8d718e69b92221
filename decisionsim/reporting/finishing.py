"""The last touches to every figure: its width, empty panels, wrapped labels and letters."""

import string

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    LogFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
)

from decisionsim.reporting import legends, look
from decisionsim.reporting.scales import is_colour_bar, letters_along, line_height, plain, wrapped


def finish(figure: Figure, *, letters: bool = True) -> bool:
    """Fit a figure to the report's width and tidy it. Returns whether it shows anything."""
    _fit_width(figure)
    _drop_empty(figure)
    panels = _panels(figure)
    _add_missing_legend(figure, panels)
    for axis in figure.axes:
        _tidy_text(axis)
        _plain_log_ticks(axis)
    _make_room(figure, panels)
    if letters and 1 < len(panels) <= len(string.ascii_lowercase):
        for axis, letter in zip(panels, string.ascii_lowercase, strict=False):
            axis.annotate(
                letter,
                (0, 1),
                (-7, 6),
                "axes fraction",
                "offset points",
                ha="right",
                size="large",
                weight="bold",
                annotation_clip=False,
            )
    return bool(panels or figure.images or figure.texts)


def _panels(figure: Figure) -> list[Axes]:
    """Without colour bars, axes that are hidden and empty, and the second of two twins."""
    places: dict[tuple[float, ...], Axes] = {}
    for axis in figure.axes:
        if axis.get_visible() and not is_colour_bar(axis) and (axis.axison or axis.has_data()):
            places.setdefault(axis.get_position(original=True).bounds, axis)
    return list(places.values())


def _fit_width(figure: Figure) -> None:
    """A figure from ``plots.panels`` has the width already."""
    (drawn, height), wanted = figure.get_size_inches(), look.current().width
    width = wanted or min(drawn, look.WIDEST)
    if abs(width - drawn) > 1e-6:
        figure.set_size_inches(width, height * (width / drawn) ** 0.75)  # text keeps its size
    if figure.get_layout_engine() is None and all(x.get_subplotspec() for x in figure.axes):
        figure.set_layout_engine("tight")


def _is_empty(axis: Axes) -> bool:
    others = (axis.collections, axis.images, axis.patches, axis.texts, axis.tables, axis.artists)
    if any(others) or not axis.axison or is_colour_bar(axis):
        return False
    lines = (line for line in axis.lines if line.get_transform() != axis.get_yaxis_transform())
    has_level = any(not str(line.get_label()).startswith("_") for line in axis.lines)
    return not has_level and not any(np.isfinite(x.get_xydata()).all(axis=1).any() for x in lines)


def _drop_empty(figure: Figure) -> None:
    """A single row of panels closes ranks."""
    shown = {axis.get_position(original=True).bounds for axis in figure.axes if not _is_empty(axis)}
    empty = [axis for axis in figure.axes if axis.get_position(original=True).bounds not in shown]
    for axis in empty:
        after = figure.axes[figure.axes.index(axis) + 1 :]
        if after and not after[0].get_ylabel() and after[0] in axis.get_shared_y_axes():
            after[0].set_ylabel(axis.get_ylabel())
            after[0].tick_params(labelleft=True)
        axis.remove()
    places = [axis.get_subplotspec() for axis in figure.axes]
    is_row = all(place and place.get_gridspec().nrows == 1 for place in places)
    if empty and places and is_row and len(places) == len(_panels(figure)):
        row = figure.add_gridspec(1, len(places))
        for at, axis in enumerate(figure.axes):
            axis.set_subplotspec(row[at])


def _add_missing_legend(figure: Figure, panels: list[Axes]) -> None:
    if figure.legends or any(axis.get_legend() for axis in figure.axes):
        return
    named = {axis: axis.get_legend_handles_labels()[1] for axis in panels}
    if len({name for names in named.values() for name in names}) < 2:
        return
    if isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine):
        legends.legend(figure)
    else:
        for axis in filter(named.get, panels):
            axis.legend()


def _tidy_text(axis: Axes) -> None:
    readable, (across, up) = look.current().names.readable, letters_along(axis)
    if is_colour_bar(axis):
        across, up = 80, max(up, 24)
    for text, room in ((axis.title, across), (axis.xaxis.label, across), (axis.yaxis.label, up)):
        if "$" not in text.get_text() or not text.get_parse_math():
            larger = float(text.get_fontsize()) / matplotlib.rcParams["font.size"]
            text.set_text(wrapped(readable(text.get_text()), int(room / larger)))
    if legend := axis.get_legend():
        legend.get_title().set_text(readable(legend.get_title().get_text()))


def _make_room(figure: Figure, panels: list[Axes]) -> None:
    """Titles of several lines and long names of categories add to the height."""
    extra: dict[float, float] = {}
    for axis in panels:
        lines: float = axis.get_title().count("\n") + axis.get_xlabel().count("\n")
        if isinstance(axis.xaxis.get_major_locator(), FixedLocator):
            lines += max(map(_further_lines, axis.get_xticklabels()), default=0)
        row = axis.get_position(original=True).y0
        extra[row] = max(extra.get(row, 0), lines)
    figure.set_figheight(figure.get_figheight() + line_height() * sum(extra.values()))


def _further_lines(label: Text) -> float:
    slant = abs(np.sin(np.radians(label.get_rotation())))
    return float(label.get_text().count("\n") + 0.35 * slant * len(label.get_text()))


def _plain_log_ticks(axis: Axes) -> None:
    """Matplotlib's own are mathematical text, which a report shows as it is typed."""
    for side in (axis.xaxis, axis.yaxis):
        if isinstance(side.get_minor_formatter(), LogFormatter):
            side.set_minor_formatter(NullFormatter())
        if isinstance(side.get_major_formatter(), LogFormatter):
            side.set_major_formatter(FuncFormatter(plain))
            low, high = sorted(side.get_view_interval())
            if 0 < high < 3 * low:
                side.set_major_locator(MaxNLocator(4))
            elif 0 < high < 50 * low:  # too few powers of ten to read it by
                side.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=9))
