"""Laying out any summary as a figure: lines, bars or heat maps, by the axes that vary."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from decisionsim.contract.task import Output
from decisionsim.reporting import plots
from decisionsim.reporting.pairs import is_agent_key
from decisionsim.results.cell_frames import group_numbers
from decisionsim.results.text import entry, labels

MOST_PANELS = 12
MOST_SERIES = 6
MOST_BARS = 24
MOST_MARGINALS = 9
MOST_DOTS = 20_000
HEAT_MAP_LEVELS = 7
MARGINAL_BINS = 12


def axis_label(name: str, output: Output) -> str:
    return f"{name} ({output.unit})" if output.unit else name


def panel_title(text: str) -> str:
    return text.replace(", ", ",\n", 1) if len(text) > 45 else text


def panel_grid(
    count: int, label: str, *, titled: bool, sharey: bool = True
) -> tuple[Figure, list[Axes]]:
    """Panels in rows of three, or two by two, with ``label`` beside the first of each row."""
    columns = 2 if count == 4 else 3
    figure, axes = plots.panels(count, columns, (3.4, 2.7) if titled else (4.6, 3), sharey=sharey)
    for axis in axes[::columns]:
        axis.set_ylabel(label)
    return figure, axes


def caption_of(output: Output, frame: pd.DataFrame, shown: str = "") -> str:
    """``shown`` says what is drawn, if that is not means with their intervals."""
    sentences = [f"{output.doc[0].upper()}{output.doc[1:]}."] if output.doc else []
    across = " or ".join(frame["across"].unique())
    sentences.append(shown or f"Means, with 95 % intervals across {across}.")
    if frame["failed"].any():
        sentences.append("Failed replicates are not in the means; the CSV file counts them.")
    if frame["uneven"].any():
        sentences.append(
            "Not all means cover the same settings; the CSV file marks them as uneven."
        )
    return " ".join(sentences)


def combinations(frame: pd.DataFrame, keys: list[str]) -> int:
    return int(group_numbers(frame, keys).max(initial=0)) + 1


def is_numeric(column: pd.Series) -> bool:
    is_number = pd.api.types.is_numeric_dtype(column) and column.dtype != "boolean"
    return bool(is_number and column.name != "seed")


def grid_plot(frame: pd.DataFrame, by: list[str], label: str) -> Figure | None:
    """Lines, bars or heat maps that show every group; ``None`` if they would not be legible."""
    x, *rest = sorted(by, key=lambda key: (not is_numeric(frame[key]), -frame[key].nunique()))
    heat = bool(rest) and is_numeric(frame[rest[0]]) and frame[rest[0]].nunique() >= HEAT_MAP_LEVELS
    series = [rest[0]] if heat else []
    for key in () if heat else sorted(rest, key=lambda key: not is_agent_key(key)):
        if combinations(frame, [*series, key]) <= MOST_SERIES:
            series.append(key)
    series, facets = (
        [k for k in by if k in series],
        [k for k in by if k in rest and k not in series],
    )
    sparse = heat and len(frame) < 0.3 * frame[x].nunique() * frame[rest[0]].nunique()
    crowded = not is_numeric(frame[x]) and frame[x].nunique() > MOST_BARS
    if combinations(frame, facets) > MOST_PANELS or sparse or crowded:
        return None

    frame = frame.assign(
        _series=labels(frame, [] if heat else series), _facet=labels(frame, facets)
    )
    parts = list(frame.groupby("_facet", sort=False))
    figure, axes = panel_grid(len(parts), label, titled=bool(facets), sharey=not heat)
    for axis, (title, part) in zip(axes, parts, strict=True):
        if heat:
            limits = {"vmin": frame["mean"].min(), "vmax": frame["mean"].max()}
            image = plots.heat_map(axis, part, x, series[0], "mean", **limits)
            axis.set_ylabel(series[0])
        else:
            draw = plots.lines if is_numeric(frame[x]) else plots.bars
            draw(axis, part, x, "_series" if series else None, frame["_series"].unique())
        axis.set(xlabel=x, title=panel_title(title) if facets else "")
    if heat:
        figure.colorbar(image, ax=axes, label=label)
    plots.legend(figure)
    return figure


def marginal_plot(frame: pd.DataFrame, by: list[str], label: str) -> Figure:
    """One panel per axis: a dot per group, and the dots' mean at each value or in bins."""
    keys = sorted(by, key=lambda key: -frame[key].nunique())[:MOST_MARGINALS]
    figure, axes = panel_grid(len(keys), label, titled=True)
    shown = frame.sample(min(len(frame), MOST_DOTS), random_state=0)
    for axis, key in zip(axes, keys, strict=True):
        part = shown.dropna(subset=key)
        at = part[key].to_numpy(float) if is_numeric(part[key]) else [entry(v) for v in part[key]]
        axis.plot(at, part["mean"], ".", color="#777777", alpha=0.4, ms=3, rasterized=True)
        if is_numeric(part[key]):
            dots = frame[[key, "mean"]].dropna().astype(float)
            level = dots[key].rank(method="dense") - 1
            if 20 * (level.max() + 1) > len(dots):  # too few dots at a value for a steady line
                level = level * MARGINAL_BINS // (level.max() + 1)
            plots.lines(axis, dots.groupby(level.to_numpy()).mean(), key)
        axis.set_xlabel(key)
    return figure
