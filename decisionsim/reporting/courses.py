"""A series in the report: its mean and interval by step."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.reporting import plots
from decisionsim.reporting.findings import Figure
from decisionsim.reporting.layouts import (
    MOST_PANELS,
    MOST_SERIES,
    axis_label,
    caption_of,
    combinations,
    is_numeric,
    panel_grid,
    panel_title,
)
from decisionsim.reporting.pairs import is_agent_key
from decisionsim.results.cell_frames import cell_frame, column_of
from decisionsim.results.grouping import Grouping
from decisionsim.results.series import Series, shown_name
from decisionsim.results.text import labels

MOST_STEPS = 2_000  # drawn in one line


def _arranged(series: Series, whole: Grouping) -> tuple[Grouping, list[str], list[str], str]:
    """The groups to draw, the keys of their colours and of their panels, and what was left out."""
    cells, note = cell_frame(series.results, whole.rows, whole.by), ""
    colours, panels = list[str](), list[str]()
    for key in sorted(whole.by, key=lambda key: not is_agent_key(key)):
        if combinations(cells, [*colours, key]) <= MOST_SERIES:
            colours.append(key)
        elif combinations(cells, [*panels, key]) <= MOST_PANELS:
            panels.append(key)
        elif not colours and is_numeric(cells[key]):
            values = np.sort(cells[key].dropna().unique())
            shown = values[np.linspace(0, len(values) - 1, MOST_SERIES).round().astype(int)]
            cells, colours = cells[cells[key].isin(shown)], [key]
            note = f" Of the {len(values):,} values of {key}, {len(set(shown))} are shown."
    by = [key for key in whole.by if key in colours + panels]
    grouping = Grouping(series.results, series.task, cells.index.to_numpy(), by)
    if averaged := [key for key in grouping.averaged_over if key in whole.by]:
        note += f" Averaged over {', '.join(averaged)}."
    return grouping, list(map(column_of, colours)), list(map(column_of, panels)), note


def _thinned(frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """At most about MOST_STEPS evenly spaced steps of each line, and its last."""
    lines = frame.groupby([*by, "output"], dropna=False)["step"]
    size, place = lines.transform("size"), lines.cumcount()
    return frame[(place % -(-size // MOST_STEPS) == 0) | (place == size - 1)]


def figures(series: Series, whole: Grouping, stem: str) -> Iterator[Figure]:
    grouping, colours, panels, note = _arranged(series, whole)
    pieces, steps = [], 0
    for frame in series.frames(grouping):
        pieces.append(_thinned(frame, list(grouping.labels)))
        steps += len(frame)
    if not pieces:
        return
    table = pd.concat(pieces, ignore_index=True)
    if steps > len(table):
        note += " Steps are thinned here; aggregate writes them all."
    index = series.results.outputs(series.task)[series.index]
    for stored, output in series.outputs.items():
        name = shown_name(stored)
        if (frame := table[table["output"] == name]).empty:
            continue
        drawn = frame.assign(_series=labels(frame, colours), _panel=labels(frame, panels))
        parts = list(drawn.groupby("_panel", sort=False))
        figure, axes = panel_grid(len(parts), axis_label(name, output), titled=bool(panels))
        order = drawn["_series"].unique()
        for axis, (title, part) in zip(axes, parts, strict=True):
            plots.lines(axis, part, "step", "_series" if colours else None, order)
            axis.set_xlabel(axis_label(series.index.partition(".")[2], index))
            axis.set_title(panel_title(title) if panels else "")
        plots.legend(figure)
        caption = caption_of(output, frame) + note
        if (drawn.groupby(["_series", "_panel"])["replicates"].nunique() > 1).any():
            caption += (
                " Each step is the mean of the replicates that have it, and their number varies."
            )
        yield Figure(f"{stem}_{name}_by_step", f"{name} by step", caption, figure, frame)
