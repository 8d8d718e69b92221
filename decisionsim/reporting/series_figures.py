"""The figures of a series: its mean and interval by step."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.reporting import plots
from decisionsim.reporting.findings import Figure
from decisionsim.reporting.significance_tests import is_agent_key
from decisionsim.reporting.summary_figures import (
    MOST_PANELS,
    MOST_SERIES,
    Roles,
    axis_label,
    caption_of,
    combinations,
    is_numeric,
    roles,
    series_plot,
)
from decisionsim.results.cell_parameters import column_of, group_numbers
from decisionsim.results.group_means import Grouping
from decisionsim.results.series import Series, shown_name

MOST_STEPS = 2_000  # drawn in one line


def _arranged(series: Series, whole: Grouping) -> tuple[Grouping, Roles, str]:
    """The groups to draw, what tells them apart, and what was left out."""
    cells, note = series.results.cells.frame(whole.rows, whole.by), ""
    many = [key for key in whole.by if is_numeric(cells[key]) and cells[key].notna().all()]
    if not roles(cells, whole.by).colours and many:
        key = max(many, key=lambda key: (is_agent_key(key), cells[key].nunique()))
        values = np.sort(cells[key].unique())
        shown = values[np.linspace(0, len(values) - 1, MOST_SERIES).round().astype(int)]
        cells = cells[cells[key].isin(shown)]
        note = f" Of the {len(values):,} values of {key}, {len(set(shown))} are shown."
    role, panels = roles(cells, whole.by, dashed=False), list[str]()
    for key in role.panels:
        if combinations(cells, [*panels, key]) <= MOST_PANELS:
            panels.append(key)
    by = [key for key in whole.by if key in role.colours + panels]
    grouping = Grouping(series.results, series.task, cells.index.to_numpy(), by)
    if averaged := [key for key in grouping.averaged_over if key in whole.by]:
        note += f" Averaged over {', '.join(averaged)}."
    return grouping, Roles([*map(column_of, role.colours)], [], [*map(column_of, panels)]), note


def _thinned(frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """At most about MOST_STEPS evenly spaced steps of each line, and its last."""
    lines = frame.groupby([*by, "output"], dropna=False)["step"]
    size, place = lines.transform("size"), lines.cumcount()
    return frame[(place % -(-size // MOST_STEPS) == 0) | (place == size - 1)]


def figures(series: Series, whole: Grouping, stem: str) -> Iterator[Figure]:
    """A figure for each output of the series. ``whole`` groups its cells by every axis."""
    grouping, role, note = _arranged(series, whole)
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
        steps_label = axis_label(series.index.partition(".")[2], index)
        figure = series_plot(frame, "step", role, axis_label(name, output), steps_label)
        caption = caption_of(output, frame) + note
        if (
            frame.groupby(group_numbers(frame, role.colours + role.panels))["replicates"].nunique()
            > 1
        ).any():
            caption += (
                " Each step is the mean of the replicates that have it, and their number varies."
            )
        yield Figure(
            f"{stem}_{name}_by_step", f"{plots.label(name)} by step", caption, figure, frame
        )
