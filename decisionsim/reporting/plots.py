"""The report's look, and the few kinds of plot that it is built from."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from decisionsim.common.arrays import Floats
from decisionsim.reporting.findings import Estimate
from decisionsim.results.text import entry

# Okabe and Ito's palette, which stays distinct under every common colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
ABOVE: Any = "outside upper center"
MARKERS = "osD^vPX*"
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "savefig.dpi": 160,
    "text.parse_math": False,  # a user's text stays text, dollar signs included
}


def panels(
    count: int = 1, columns: int = 3, size: tuple[float, float] = (3.4, 2.7), **shared: Any
) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns + 0.6, size[1] * rows + 0.4), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def estimates(
    frame: pd.DataFrame,
    by: Sequence[str],
    column: Hashable,
    scale: float = 1,
    *,
    within: tuple[float, float] = (-np.inf, np.inf),
) -> pd.DataFrame:
    """``mean``, ``low``, ``high`` and ``n`` of a column, across the rows of each group.

    ``within`` is the range of the scaled column, to which the intervals are cut.
    """
    rows = [
        (*key, *Estimate.mean(scale * group[column]).within(*within), group[column].count())
        for key, group in frame.groupby(list(by), dropna=False, observed=True)
    ]
    return pd.DataFrame(rows, columns=[*by, "mean", "low", "high", "n"])


def _errors(rows: pd.DataFrame) -> Floats:
    """The reach of each interval below and above its mean; 0 where there is none."""
    mean, low, high = rows.reindex(columns=["mean", "low", "high"]).to_numpy(float).T
    return np.asarray(np.nan_to_num([mean - low, high - mean]).clip(0))


def _series(
    frame: pd.DataFrame, key: str | None, order: Sequence[object]
) -> list[tuple[int, str, pd.DataFrame]]:
    if key is None:
        return [(0, "", frame)] if len(frame) else []
    names = list(order) or list(frame[key].unique())
    found = ((number, name, frame[frame[key] == name]) for number, name in enumerate(names))
    return [(n % len(COLOURS), entry(name), rows) for n, name, rows in found if len(rows)]


def lines(
    axis: Axes, frame: pd.DataFrame, x: str, series: str | None = None, order: Sequence[object] = ()
) -> None:
    """``mean`` against ``x``, with intervals. A series that has no ``x`` is a level line."""
    values = np.sort(np.asarray(frame[x].dropna().unique(), float))
    for number, name, rows in _series(frame, series, order):
        colour = COLOURS[number]
        if rows[x].isna().all():
            level, (below, above) = rows["mean"].iloc[0], _errors(rows)[:, 0]
            axis.axhline(level, color=colour, linestyle="--", label=name)
            axis.axhspan(level - below, level + above, color=colour, alpha=0.12, lw=0)
            continue
        rows = rows.dropna(subset=x).sort_values(x)
        at, mean = rows[x].to_numpy(float), rows["mean"].to_numpy(float)
        marker = MARKERS[number] if len(at) <= 20 else None
        axis.plot(at, mean, color=colour, marker=marker, label=name)
        below, above = _errors(rows)
        if len(at) == 1:
            axis.errorbar(at, mean, [below, above], color=colour)
        axis.fill_between(at, mean - below, mean + above, color=colour, alpha=0.15, lw=0)
    if (
        len(values) > 1
        and values[0] > 0
        and values[-1] >= 30 * values[0]
        and np.median(values) < values[-1] / 4
    ):
        log_scale(axis, values)
    else:
        whole = bool((values == values.round()).all())
        axis.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))


def log_scale(axis: Axes, values: Sequence[float] | Floats) -> None:
    axis.set_xscale("log")
    if len(values) <= 8:
        axis.set_xticks(values)
    axis.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.xaxis.set_minor_locator(NullLocator())


def bars(
    axis: Axes, frame: pd.DataFrame, x: str, series: str | None = None, order: Sequence[object] = ()
) -> None:
    """``mean`` for each category of ``x``, in order of appearance, with intervals."""
    names = [entry(value) for value in frame[x].unique()]
    groups = _series(frame, series, order)
    width = 0.8 / max(len(groups), 1)
    for slot, (number, name, rows) in enumerate(groups):
        at = np.array([names.index(entry(value)) for value in rows[x]]) + (slot + 0.5) * width - 0.4
        style: dict[str, Any] = {"color": COLOURS[number], "error_kw": {"lw": 1, "capsize": 2}}
        axis.bar(at, rows["mean"].to_numpy(float), width, yerr=_errors(rows), label=name, **style)
    slanted = sum(max(map(len, name.split("\n"))) for name in names) > 36
    tilt: Any = {"rotation": 30, "ha": "right"} if slanted else {}
    axis.set_xticks(range(len(names)), [name[:40] for name in names], **tilt)
    axis.axhline(0, color="black", lw=0.6)


def heat_map(
    axis: Axes, frame: pd.DataFrame, x: str, y: str, value: str, **colours: Any
) -> AxesImage:
    grid = frame.pivot_table(index=y, columns=x, values=value, dropna=False)
    image = axis.imshow(
        grid.to_numpy(float, na_value=np.nan), origin="lower", aspect="auto", **colours
    )
    for ticks, labels in ((axis.set_xticks, grid.columns), (axis.set_yticks, grid.index)):
        every = 1 if len(labels) <= 7 else -(-len(labels) // 6)
        ticks(range(0, len(labels), every), [f"{label:.4g}" for label in labels[::every]])
    return image


def diverging(values: ArrayLike, *, compress: bool = False) -> Mapping[str, Any]:
    """Colours for a difference: red above 0, blue below. ``compress`` brings out small ones."""
    reach = float(np.nanmax(np.abs(values))) or 1.0
    knee = 10.0 ** np.floor(np.log10(reach / 10))
    scale = SymLogNorm(knee, vmin=-reach, vmax=reach) if compress else Normalize(-reach, reach)
    return {"cmap": colormaps["RdBu_r"], "norm": scale}


def against_truth(axis: Axes, true: pd.Series, found: pd.Series, title: str, colour: int) -> float:
    """A scatter with the line of equality. Returns Pearson's r, which the title shows."""
    r = float(true.corr(found)) if min(true.nunique(), found.nunique()) > 1 else np.nan
    axis.plot(true, found, "o", color=COLOURS[colour % len(COLOURS)], ms=3, alpha=0.6)
    axis.axline((true.mean(), true.mean()), slope=1, color="black", lw=0.7)
    axis.set_title(f"{title}, r = {r:.2f}" if np.isfinite(r) else title)
    return r


def legend(figure: Figure, title: str = "") -> None:
    """One legend for all panels, above them."""
    entries: dict[str, Any] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        longest = max(map(len, entries))
        columns = max(1, min(len(entries), int(figure.get_figwidth() * 15 / (longest + 8))))
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(entries) // columns))
        figure.legend(list(entries.values()), list(entries), loc=ABOVE, ncols=columns, title=title)
