"""The few kinds of plot that a report is built from."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from decisionsim.reporting import curves, legends, look, scales
from decisionsim.reporting.curves import UNBOUNDED, Curve, limits
from decisionsim.reporting.estimate import Estimate
from decisionsim.reporting.legends import legend as legend
from decisionsim.reporting.palette import GREY as GREY
from decisionsim.reporting.palette import INK as INK
from decisionsim.reporting.palette import MARKERS as MARKERS
from decisionsim.reporting.palette import Mark
from decisionsim.reporting.scales import log_scale as log_scale
from decisionsim.reporting.scales import log_y as log_y
from decisionsim.results.formatting import entry

DASHES = ("-", "--", ":", "-.")
MOST_MARKERS = 20


def label(key: str) -> str:
    """The name of a config key, an output or a column, as a figure shows it."""
    return look.current().names.label(key)


def _plain(value: Any) -> Hashable:
    return "null" if pd.isna(value) is True else value.item() if hasattr(value, "item") else value


def _marks(quantity: str, values: Iterable[object]) -> list[Mark]:
    return look.current().palette.marks(label(quantity), list(map(_plain, values)))


def colours(quantity: str, values: Iterable[Any]) -> dict[Any, str]:
    """The colour that each of these values has throughout the report."""
    listed = list(values)
    return {v: mark.colour for v, mark in zip(listed, _marks(quantity, listed), strict=True)}


def colour(quantity: str, value: object) -> str:
    """The colour that one value has throughout the report."""
    return _marks(quantity, [value])[0].colour


def panels(
    count: int = 1, columns: int = 3, size: tuple[float, float] = (3.4, 2.7), **shared: Any
) -> tuple[Figure, list[Any]]:
    """A figure and its panels, which shrink to half of ``size`` to fit the width, and then wrap."""
    wanted, font = look.current().width, matplotlib.rcParams["font.size"] / look.FONT_SIZE
    fitting = int((wanted or look.WIDEST) / (0.5 * size[0] * min(font, 1.5)))
    columns = max(1, min(count, columns, fitting))
    rows = -(-count // columns)
    width = wanted or min(size[0] * columns + 0.1, look.WIDEST)
    scale = width / columns / size[0]
    height = size[1] * scale + 0.5 * max(font - scale, 0)  # labels do not shrink
    figure = Figure((width, min(height, max(size[1], 3.6)) * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for at, spare in enumerate(axes[count:], count):
        spare.remove()
        axes[at - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def estimates(
    frame: pd.DataFrame,
    by: Sequence[str],
    column: Hashable,
    scale: float = 1,
    *,
    within: tuple[float, float] = UNBOUNDED,
) -> pd.DataFrame:
    """``mean``, ``low``, ``high`` and ``n`` of a column, across the rows of each group.

    ``within`` is the range of the scaled column, to which the intervals are cut.
    """
    rows = [
        (*key, *Estimate.mean(scale * group[column]).within(*within), group[column].count())
        for key, group in frame.groupby(list(by), dropna=False, observed=True)
    ]
    return pd.DataFrame(rows, columns=[*by, "mean", "low", "high", "n"])


def _parts(
    frame: pd.DataFrame, key: str, values: Sequence[object]
) -> Iterator[tuple[int, str, pd.DataFrame]]:
    for at, value in enumerate(map(_plain, values)):
        chosen = frame[key].isin([value]) | (frame[key].isna() & (value == "null"))
        if (rows := frame[chosen])["mean"].notna().any():
            yield at, entry(value), rows


def _levels(column: pd.Series, order: Sequence[object] = ()) -> list[object]:
    """Numbers by size, and anything else as it comes."""
    is_number = pd.api.types.is_numeric_dtype(column)
    return list(order) or list((column.sort_values() if is_number else column).unique())


def _series(
    frame: pd.DataFrame, key: str | None, order: Sequence[object], quantity: str | None
) -> list[tuple[Mark, str, pd.DataFrame]]:
    if key is None:
        return [(Mark(INK, "o"), "", frame)] if frame["mean"].notna().any() else []
    values = _levels(frame[key], order)
    marks = _marks(quantity or key, values)
    return [(marks[at], name, rows) for at, name, rows in _parts(frame, key, values)]


def _note(axis: Axes, key: str | None, name: str, line: Mapping[str, Any] | None = None) -> None:
    if key and isinstance(figure := axis.get_figure(), Figure):
        legends.note(figure, "" if key.strip("_") == "series" else label(key), name, line)


def lines(
    axis: Axes,
    frame: pd.DataFrame,
    x: str,
    series: str | None = None,
    order: Sequence[object] = (),
    *,
    quantity: str | None = None,
    dashes: str | None = None,
    within: tuple[float, float] | None = None,
) -> None:
    """``mean`` against ``x``, with intervals. A series that has no ``x`` is a level line.

    The values of ``series`` get the colours of ``quantity``, which is that column unless named,
    and those of ``dashes`` get line styles.
    """
    values = np.sort(np.asarray(frame[x].dropna().unique(), float))
    drawn, within = [], within or UNBOUNDED
    for mark, name, rows in _series(frame, series, order, quantity):
        is_level = rows[x].isna().all()
        marker = mark.marker if rows[x].nunique() <= MOST_MARKERS and not is_level else None
        line = {"color": mark.colour, "marker": marker, "ls": "--" if is_level else "-"}
        _note(axis, series and (quantity or series), name, line)
        if dashes is None:
            drawn.append(Curve.of(rows, x, line | {"label": name}, within))
            continue
        for at, style, part in _parts(rows, dashes, _dash_levels(axis, frame[dashes])):
            dash = {"ls": DASHES[at % len(DASHES)], "fillstyle": "none" if at else "full"}
            drawn.append(Curve.of(part, x, line | dash | {"label": name}, within))
            _note(axis, dashes, style, dash | {"color": INK, "marker": marker and "o"})
    if drawn:
        curves.draw(axis, drawn)
        scales.scale_x(axis, values)
    axis.set_xlabel(axis.get_xlabel() or label(x))


def _dash_levels(axis: Axes, column: pd.Series) -> list[object]:
    """Those of earlier panels go first, so that a style means one thing in a figure."""
    seen = legends.dashed.setdefault(axis.figure, {})
    seen |= dict.fromkeys(map(_plain, _levels(column)))
    return list(seen)


def bars(
    axis: Axes,
    frame: pd.DataFrame,
    x: str,
    series: str | None = None,
    order: Sequence[object] = (),
    *,
    quantity: str | None = None,
    categories: Sequence[object] = (),
    dots: bool = False,
) -> None:
    """``mean`` for each category of ``x``, in order of appearance, with intervals.

    Without ``series``, the bars are grey, or have the colours of ``x`` as that ``quantity``.
    ``dots`` draws points in their place, as an axis that does not start at 0 needs.
    """
    names = [entry(_plain(value)) for value in list(categories) or frame[x].unique()]
    groups = _series(frame, series, order, quantity)
    places = [[names.index(entry(_plain(value))) for value in rows[x]] for _, _, rows in groups]
    slots = [entry(_plain(value)) for value in _levels(frame[series], order)] if series else [""]
    is_alone = len(groups) > 1 and len(set().union(*places)) == sum(map(len, places))
    width = 0.8 / (1 if is_alone else max(len(slots), 1))
    for (mark, name, rows), place in zip(groups, places, strict=True):
        at = np.array(place) + (0.5 if is_alone else slots.index(name) + 0.5) * width - 0.4
        fill: Any = mark.colour if series else GREY
        if quantity and not series:
            fill = [each.colour for each in _marks(quantity, rows[x])]
        mean, low, high = limits(rows)
        if dots:
            axis.plot(at, mean, mark.marker, color=mark.colour, label=name, zorder=3)
        else:
            axis.bar(at, mean, width, color=fill, label=name)
        if (shown := high > low).any():
            errors = np.array([mean - low, high - mean])[:, shown]
            axis.errorbar(
                at[shown], mean[shown], errors, fmt="none", color=INK, lw=0.8, capsize=1.5
            )
        _note(axis, series and (quantity or series), name)
    scales.name_ticks(axis, list(map(look.current().names.value, names)))
    axis.set_xlim(-0.6, len(names) - 0.4)
    if not dots:
        axis.axhline(0, color="black", lw=0.6)


def heat_map(
    axis: Axes, frame: pd.DataFrame, x: str, y: str, value: str, **colours: Any
) -> AxesImage:
    """A tile for each pair of levels, however they are spaced. Pairs without a value are grey."""
    grid = frame.pivot_table(index=y, columns=x, values=value, dropna=False)
    image = axis.imshow(
        grid.to_numpy(float, na_value=np.nan),
        **{"origin": "lower", "aspect": "auto", "interpolation": "none", **colours},
    )
    across, up = scales.letters_along(axis)
    columns, rows = scales.level_names(grid.columns), scales.level_names(grid.index)
    across = int(0.8 * across) - max(map(len, rows)) + 3  # beside a colour bar, and the rows' names
    for ticks, names, room in (
        (axis.set_xticks, columns, across // (max(map(len, columns)) + 1)),
        (axis.set_yticks, rows, up // 4),
    ):
        every = -(-len(names) // max(room, 2))
        ticks(range(0, len(names), every), names[::every])
    axis.set(xlabel=label(x), ylabel=label(y), facecolor="#d9d9d9")
    return image


def diverging(values: ArrayLike, *, compress: bool = False) -> Mapping[str, Any]:
    """Colours for a difference: red above 0, blue below. ``compress`` brings out small ones."""
    reach = float(np.nanmax(np.abs(values))) or 1.0
    knee = 10.0 ** np.floor(np.log10(reach / 10))
    scale = SymLogNorm(knee, vmin=-reach, vmax=reach) if compress else Normalize(-reach, reach)
    return {"cmap": colormaps["RdBu_r"], "norm": scale}


def against_truth(
    axis: Axes, true: pd.Series, found: pd.Series, title: str, colour: str = INK
) -> float:
    """A scatter with the line of equality. Returns Pearson's r, which the title shows."""
    r = float(true.corr(found)) if min(true.nunique(), found.nunique()) > 1 else np.nan
    axis.plot(true, found, "o", color=colour, ms=3, alpha=0.6)
    axis.axline((true.mean(), true.mean()), slope=1, color="black", lw=0.7)
    axis.set_title(f"{title}, r = {r:.2f}" if np.isfinite(r) else title)
    return r
