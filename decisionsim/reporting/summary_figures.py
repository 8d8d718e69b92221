"""Laying out any summary as a figure: lines, bars or heat maps, by the axes that vary."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from decisionsim.contract.task import Output
from decisionsim.reporting import legends, look, plots, scales
from decisionsim.reporting.look import labels
from decisionsim.reporting.significance_tests import is_agent_key
from decisionsim.results.cell_parameters import group_numbers
from decisionsim.results.formatting import entry

MOST_PANELS = 12
MOST_TITLE_LINES = 3
MOST_SERIES = 6
MOST_DASHES = 3
MOST_BARS = 24
MOST_RANKED = 60
MOST_MARGINALS = 9
MOST_DOTS = 20_000
MANY_GROUPS = 100_000
HEAT_MAP_LEVELS = 7
MARGINAL_BINS = 12


class Roles(NamedTuple):
    """The keys that each means of telling groups apart stands for."""

    colours: list[str]
    dashes: list[str]
    panels: list[str]


def axis_label(name: str, output: Output) -> str:
    """An output's label, with its unit."""
    label = plots.label(name)
    says_share = re.search("share|chance|probab|proportion|fraction", label.lower())
    unit = output.unit or ("share" if output.is_share and not says_share else "")
    return f"{label.removesuffix(' (%)')} ({unit})" if unit and _lacks(label, unit) else label


def _lacks(label: str, unit: str) -> bool:
    """A study may name a share in per cent, which a summary never is."""
    if label.endswith(")"):
        return label.endswith(" (%)") and unit != "%"
    return unit not in label.lower().split()


def panel_grid(
    count: int, label: str, *, sharey: bool = True, columns: int = 3
) -> tuple[Figure, list[Axes]]:
    """Panels in rows, or two by two, with ``label`` beside the first of each row."""
    size = (3.4, 2.6) if count == 1 else (3.0, 2.3)
    figure, axes = plots.panels(count, 2 if count == 4 else columns, size, sharey=sharey)
    for axis in axes:
        if axis.get_subplotspec().is_first_col():
            axis.set_ylabel(label)
    return figure, axes


def caption_of(output: Output, frame: pd.DataFrame, shown: str = "") -> str:
    """A figure's caption. ``shown`` says what is drawn, if not means with their intervals."""
    sentences = [f"{output.doc[0].upper()}{output.doc[1:]}."] if output.doc else []
    across = " or ".join(frame["across"].unique())
    with_intervals = f"Means, with 95 % intervals across {across}."
    sentences.append(shown or (with_intervals if (frame["high"] > frame["low"]).any() else ""))
    if frame["failed"].any():
        sentences.append("Failed replicates are not in the means; the CSV file counts them.")
    if frame["uneven"].any():
        sentences.append(
            "Not all means cover the same settings; the CSV file marks them as uneven."
        )
    return " ".join(filter(None, sentences))


def combinations(frame: pd.DataFrame, keys: Sequence[str]) -> int:
    """How many combinations of ``keys`` a frame has."""
    if len(keys) == 1:
        return max(int(frame[keys[0]].nunique(dropna=False)), 1)
    return int(group_numbers(frame, keys).max(initial=0)) + 1


def is_numeric(column: pd.Series) -> bool:
    """Whether its values have places on an axis, which an infinite one has not."""
    is_number = pd.api.types.is_numeric_dtype(column) and column.dtype != "boolean"
    return bool(is_number and column.name != "seed" and not column.isin([-np.inf, np.inf]).any())


def _has_places(frame: pd.DataFrame, x: str, others: Sequence[str]) -> bool:
    """A line has no place for an ``x`` that is not set, such as a range without a limit."""
    kinds = frame[x].isna().groupby(group_numbers(frame, others)).nunique()
    return is_numeric(frame[x]) and bool((kinds == 1).all())


def roles(frame: pd.DataFrame, keys: Sequence[str], *, dashed: bool = True) -> Roles:
    """Assign keys to colour, dashes and panels. Colour stands for one key, or for the agents."""
    colours = list[str]()
    for key in sorted(keys, key=lambda key: (not is_agent_key(key), key == "seed")):
        belongs = not colours or (key.startswith(f"{colours[0]}.") and frame[key].isna().any())
        if belongs and combinations(frame, [*colours, key]) <= MOST_SERIES:
            colours.append(key)
    panels = [key for key in keys if key not in colours]
    if dashed and combinations(frame, panels) > MOST_PANELS:
        few = [key for key in panels if combinations(frame, [key]) <= MOST_DASHES][:1]
        return Roles(colours, few, [key for key in panels if key not in few])
    return Roles(colours, [], panels)


def needed_keys(frame: pd.DataFrame, by: list[str]) -> list[str]:
    """``by`` without the keys that another one decides, as an agent decides its defaults."""
    kept, few = list(by), [key for key in by if combinations(frame, [key]) <= MOST_SERIES]
    for key in reversed([key for key in few if key not in ("agent", "env")]):
        others = (other for other in few if other in kept and other != key)
        if any(combinations(frame, [x, key]) == combinations(frame, [x]) for x in others):
            kept.remove(key)
    return kept


def _settings(rows: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """Of the first row, for the keys that it has."""
    first = rows[:1].dropna(axis=1)
    return [scales.shortened(labels(first, [key])[0], 60) for key in keys if key in first]


def _facets(
    frame: pd.DataFrame, keys: list[str], label: str, *, sharey: bool = True
) -> tuple[Figure, dict[Axes, pd.DataFrame]]:
    parts = [part for _, part in frame.groupby(group_numbers(frame, keys))] if keys else [frame]
    across = combinations(frame, keys[-1:])  # a column for each value of the last key
    fits = across in (2, 3, 4) and 1 < len(parts) / across <= 4 and len(parts) % across == 0
    figure, axes = panel_grid(len(parts), label, sharey=sharey, columns=across if fits else 3)
    titles = [_settings(part, keys) for part in parts]
    if len(keys) > MOST_TITLE_LINES:
        counts = Counter(name for names in titles for name in names)
        usual = [name for name, count in counts.items() if 2 * count > len(parts)]
        titles = [[x for x in names if x not in usual] or ["Usual settings"] for names in titles]
        if usual:
            legends.remark(axes[0], f"Usual settings, which titles omit: {', '.join(usual)}.")
    fits = max(len(", ".join(names)) for names in titles) <= scales.letters_along(axes[0])[0]
    for axis, names in zip(axes, titles, strict=True):
        axis.set_title((", " if fits else "\n").join(names))
    return figure, dict(zip(axes, parts, strict=True))


def _over_decades(frame: pd.DataFrame) -> bool:
    """A least mean that cannot be told from 0 spans nothing."""
    least = frame.iloc[int(np.nanargmin(frame["mean"]))]
    is_positive = np.fmin(least["mean"], least["low"]) > 1e-14 * frame["mean"].max()
    return bool(is_positive) and scales.spans_decades(frame["mean"], scales.DECADES)


def series_plot(
    frame: pd.DataFrame, x: str, role: Roles, label: str, x_label: str, *, is_placed: bool = True
) -> Figure:
    """Lines against an ``x`` whose values have places on an axis, and bars against any other."""
    series = quantity = role.colours[0] if role.colours else None
    if len(role.colours) > 1:  # an agent that has none of the parameters keeps its own colour
        is_bare = frame[role.colours[1:]].isna().all(axis=1)
        named = np.where(is_bare, frame[quantity].astype(object), labels(frame, role.colours))
        frame, series = frame.assign(_series=named), "_series"
    order = list(frame.sort_values(role.colours)[series].unique()) if series else []
    figure, parts = _facets(frame, role.panels, label)
    over_decades = _over_decades(frame)
    for axis, part in parts.items():
        if is_placed:
            dashes = next(iter(role.dashes), None)
            plots.lines(axis, part, x, series, order, quantity=quantity, dashes=dashes)
        else:
            names = list(frame[x].unique())
            style: Any = {"categories": names, "dots": over_decades}
            is_named = not series and x in ("agent", "env") and len(names) <= MOST_SERIES
            plots.bars(axis, part, x, series, order, quantity=x if is_named else quantity, **style)
        axis.set_xlabel(x_label)
    if over_decades:
        plots.log_y(list(parts))
    plots.legend(figure)
    return figure


def _heat_colours(means: pd.Series) -> Mapping[str, Any]:
    low, high = means.min(), means.max()
    if low > 1e-14 * high and scales.spans_decades(means, scales.DECADES):
        return {"norm": LogNorm(low, high)}
    if min(-low, high) > 0.1 * (high - low):
        return plots.diverging(means.to_numpy(float))
    return {"norm": Normalize(low, high)}


def _heat_plot(frame: pd.DataFrame, x: str, y: str, panels: list[str], label: str) -> Figure:
    figure, parts = _facets(frame, panels, "", sharey=False)
    colours = _heat_colours(frame["mean"])
    images = [plots.heat_map(axis, part, x, y, "mean", **colours) for axis, part in parts.items()]
    for axis, part in parts.items():
        if np.ptp(part["mean"]) <= 1e-9 * np.ptp(frame["mean"]):  # one colour says too little
            text = f"{scales.plain(round(part['mean'].iloc[0], 12), digits=3)} throughout"
            box = {"color": "white", "pad": 2}
            axis.text(0.5, 0.5, text, transform=axis.transAxes, ha="center", bbox=box)
    figure.colorbar(images[0], ax=list(parts), label=label, aspect=15 + 2 * len(parts))
    return figure


def _ranked_plot(frame: pd.DataFrame, keys: list[str], label: str) -> Figure:
    """A row for each group, from the highest mean to the lowest."""
    frame = frame.sort_values("mean")
    figure, (axis,) = plots.panels(size=(3.4 if len(keys) == 1 else 7, 2))
    room = int(0.6 * scales.letters_along(axis)[0])
    if len(keys) == 1:
        names = [scales.shortened(entry(value), room) for value in frame[keys[0]]]
        axis.set_ylabel(plots.label(keys[0]))
    else:
        settings = (", ".join(_settings(frame[at:], keys)) for at in range(len(frame)))
        names = [scales.wrapped(each, room) for each in settings]
    lines = max(name.count("\n") * 1.2 + 1 for name in names)
    figure.set_figheight(0.8 + len(frame) * lines * scales.line_height())
    places = np.arange(len(frame))
    axis.hlines(places, frame["low"], frame["high"], color=plots.INK, lw=0.8)
    axis.plot(frame["mean"], places, "o", color=plots.INK)
    axis.set_yticks(places, names)
    axis.set(xlabel=label, ylim=(-0.7, len(frame) - 0.3))
    if _over_decades(frame):
        plots.log_scale(axis, frame["mean"].to_numpy(float))
    return figure


def _by_levels(frame: pd.DataFrame, by: list[str]) -> list[str]:
    """The first goes along the x axis."""
    return sorted(by, key=lambda key: (not is_numeric(frame[key]), -frame[key].nunique()))


def varying(frame: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """The keys that have several values in a frame."""
    return [key for key in keys if frame[key].nunique(dropna=False) > 1]


def grids(frame: pd.DataFrame, keys: Sequence[str]) -> list[pd.DataFrame]:
    """Split a union of grids: panels in which x does not vary are better drawn another way."""
    if len(by := needed_keys(frame, varying(frame, keys))) < 2:
        return [frame]
    x = _by_levels(frame, by)[0]
    panel = group_numbers(frame, roles(frame, [key for key in by if key != x]).panels)
    if panel.max() >= MOST_PANELS:
        return [frame]
    is_flat = (frame[x].groupby(panel).transform("nunique") < 2).to_numpy()
    if is_flat.all() or len(set(panel[is_flat])) < 2:
        return [frame]
    return [frame[~is_flat], *grids(frame[is_flat], keys)]


def grid_plot(frame: pd.DataFrame, by: list[str], label: str) -> Figure | None:
    """Lines, bars or heat maps that show every group; ``None`` if they would not be legible."""
    x, *rest = _by_levels(frame, by)
    if not is_numeric(frame[x]) and frame[x].nunique() > MOST_BARS:
        return None if rest or len(frame) > MOST_RANKED else _ranked_plot(frame, by, label)
    if rest and is_numeric(frame[rest[0]]) and frame[rest[0]].nunique() >= HEAT_MAP_LEVELS:
        y, panels = rest[0], [key for key in by if key in rest[1:]]
        is_sparse = len(frame) < 0.3 * frame[x].nunique() * frame[y].nunique()
        if not is_sparse and frame[[x, y]].notna().all(axis=None):
            fits = combinations(frame, panels) <= MOST_PANELS
            return _heat_plot(frame, x, y, panels, label) if fits else None
    is_placed = _has_places(frame, x, rest)
    role = roles(frame, [key for key in by if key != x], dashed=is_placed)
    if role.panels and len(frame) < min(MOST_BARS, 1.6 * combinations(frame, rest)):
        return _ranked_plot(frame, by, label)  # no grid: most lines would have one point
    if combinations(frame, role.panels) > MOST_PANELS:
        return None
    return series_plot(frame, x, role, label, plots.label(x), is_placed=is_placed)


def marginal_plot(frame: pd.DataFrame, by: list[str], label: str) -> Figure:
    """One panel per axis: a dot per group, and the dots' mean at each value or in bins."""
    keys = sorted(by, key=lambda key: -frame[key].nunique())[:MOST_MARGINALS]
    figure, axes = panel_grid(len(keys), label)
    shown = frame.sample(min(len(frame), MOST_DOTS), random_state=0)
    for axis, key in zip(axes, keys, strict=True):
        part, dots = shown.dropna(subset=key), frame[[key, "mean"]].dropna()
        axis.set_xlabel(plots.label(key))
        if is_numeric(frame[key]):
            at, dots = part[key].to_numpy(float), dots.astype(float)
            level = dots[key].rank(method="dense") - 1
            if 20 * (level.max() + 1) > len(dots):  # too few dots at a value for a steady line
                level = level * MARGINAL_BINS // (level.max() + 1)
            plots.lines(axis, dots.groupby(level.to_numpy()).mean(), key)
        else:
            means = dots.groupby(key, sort=False)["mean"].mean()
            if len(means) > MOST_BARS:
                means = means.sort_values()
                axis.set_xlabel(f"{plots.label(key)}, ranked by mean")
            else:
                scales.name_ticks(axis, [look.current().names.value(entry(x)) for x in means.index])
            first = int(len(means) > MOST_BARS)
            at = means.index.get_indexer(pd.Index(part[key])).astype(float) + first
            axis.plot(np.arange(len(means)) + first, means, "o", color=plots.INK)
            axis.margins(x=0.5 / len(means))
        faint: dict[str, Any] = {"color": plots.GREY, "alpha": 0.4, "ms": 3, "zorder": 1}
        axis.plot(at, part["mean"], ".", rasterized=True, **faint)
    plots.log_y(axes)
    return figure
