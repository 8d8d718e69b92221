"""Findings that fit any sweep: each output against the axes that vary, and agents compared."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from decisionsim.common.errors import InputError
from decisionsim.reporting import plots
from decisionsim.reporting.findings import Figure, Finding, Table
from decisionsim.results.cell_frames import cell_frame, group_numbers
from decisionsim.results.comparing import compare_cells, is_agent_key
from decisionsim.results.sensitivity import sobol_table
from decisionsim.results.summary import Summary, Tally
from decisionsim.results.text import entry, labels
from decisionsim.stats import anova

MOST_PANELS = 12
MOST_SERIES = 6
MOST_BARS = 24
MOST_MARGINALS = 9
MOST_COMPARED = 200, 2_000_000  # groups, and replicates
HEAT_MAP_LEVELS = 7
BRIEF_FIGURES = 2


def _label(tally: Tally, output: str) -> str:
    unit = tally.results.outputs(tally.task)[output].unit
    return f"{output} ({unit})" if unit else output


def _combinations(frame: Any, keys: list[str]) -> int:
    return int(group_numbers(frame, keys).max(initial=0)) + 1


def _is_numeric(column: Any) -> bool:
    return bool(
        pd.api.types.is_numeric_dtype(column)
        and column.dtype != "boolean"
        and column.name != "seed"
    )


def _grid_plot(frame: Any, by: list[str], label: str) -> Any:
    """Lines, bars or heat maps that show every group; ``None`` if they would not be legible."""
    ranked = sorted(by, key=lambda key: (not _is_numeric(frame[key]), -frame[key].nunique()))
    x, rest = ranked[0], ranked[1:]
    heat = (
        bool(rest) and _is_numeric(frame[rest[0]]) and frame[rest[0]].nunique() >= HEAT_MAP_LEVELS
    )
    series = [rest[0]] if heat else []
    for key in () if heat else sorted(rest, key=lambda key: not is_agent_key(key)):
        if _combinations(frame, [*series, key]) <= MOST_SERIES:
            series.append(key)
    facets = [key for key in rest if key not in series]
    sparse = heat and len(frame) < 0.3 * frame[x].nunique() * frame[rest[0]].nunique()
    crowded = not _is_numeric(frame[x]) and frame[x].nunique() > MOST_BARS
    if _combinations(frame, facets) > MOST_PANELS or sparse or crowded:
        return None

    frame = frame.assign(
        _series=labels(frame, [] if heat else series), _facet=labels(frame, facets)
    )
    parts = list(frame.groupby("_facet", sort=False))
    figure, axes = plots.panels(
        len(parts), sharey=not heat, size=(3.4, 2.7) if facets else (4.6, 3)
    )
    for number, (axis, (title, part)) in enumerate(zip(axes, parts, strict=True)):
        if heat:
            limits = {"vmin": frame["mean"].min(), "vmax": frame["mean"].max()}
            image = plots.heat_map(axis, part, x, series[0], "mean", **limits)
        else:
            draw = plots.lines if _is_numeric(frame[x]) else plots.bars
            draw(axis, part, x, "_series" if series else None, frame["_series"].unique())
        axis.set(xlabel=x, title=title.replace(", ", ",\n", len(title) > 45) if facets else "")
        axis.set_ylabel(series[0] if heat else "" if number % 3 else label)
    if heat:
        figure.colorbar(image, ax=axes, label=label)
    plots.legend(figure)
    return figure


def _marginal_plot(tally: Tally, rows: Any, frame: Any, by: list[str], output: str) -> Any:
    """One panel per axis: a dot per group, and the mean at each value if values repeat."""
    keys = sorted(by, key=lambda key: -frame[key].nunique())[:MOST_MARGINALS]
    figure, axes = plots.panels(len(keys), sharey=True)
    shown = frame.sample(min(len(frame), 20_000), random_state=0)
    for number, (axis, key) in enumerate(zip(axes, keys, strict=True)):
        part = shown.dropna(subset=key)
        at = part[key].to_numpy(float) if _is_numeric(part[key]) else [entry(v) for v in part[key]]
        axis.plot(at, part["mean"], ".", color="#777777", alpha=0.4, ms=3, rasterized=True)
        if _is_numeric(part[key]) and 2 * frame[key].nunique() <= len(frame):
            plots.lines(axis, tally.summary([key], rows, [output]).frame.dropna(subset=key), key)
        axis.set(xlabel=key, ylabel="" if number % 3 else _label(tally, output))
    return figure


def _output_figures(tally: Tally, rows: Any, summary: Summary, stem: str) -> Iterator[Finding]:
    for output, frame in summary.frame.groupby("output", sort=False):
        by = [key for key in summary.by if frame[key].nunique(dropna=False) > 1]
        if not by or frame["mean"].nunique() == 1:
            continue
        doc = tally.results.outputs(tally.task)[output].doc
        caption = f"{doc[:1].upper()}{doc[1:]}. " * bool(doc)
        figure = _grid_plot(frame, by, _label(tally, output))
        if figure:
            caption += f"Means, with 95 % intervals across {' or '.join(frame['across'].unique())}."
        else:
            figure = _marginal_plot(tally, rows, frame, by, output)
            caption += "A dot is a group's mean; a line averages over the other axes."
        yield Figure(f"{stem}_{output}", output, caption, figure, frame)


def _comparisons(tally: Tally, rows: Any, summary: Summary, stem: str) -> Iterator[Finding]:
    """Each agent setting against the last one, in the first output."""
    output, keys = next(iter(tally.moments)), [key for key in summary.by if is_agent_key(key)]
    frame = summary.frame[summary.frame["output"] == output]
    if not keys or len(frame) > MOST_COMPARED[0] or frame["replicates"].sum() > MOST_COMPARED[1]:
        return
    cells = cell_frame(tally.results, rows, keys)
    sides = dict(list(cells.groupby(np.array(labels(cells, keys)), sort=False)))
    *others, reference = sides
    tables = [
        compare_cells(tally.results, output, sides[name].index, sides[reference].index).assign(
            agent=name
        )
        for name in others
    ]
    if tables := [table for table in tables if len(table)]:
        table = pd.concat(tables, ignore_index=True)
        caption = (
            f"Each agent minus {reference}. Paired where both met the same trials, maps or "
            "participants, else Welch's test; p is not corrected for the number of rows. "
            "n_for_power gives 80 % power at the observed effect."
        )
        table = table[["agent", *table.columns.drop("agent")]]
        yield Table(f"{stem}_comparison", f"Agents compared in {output}", caption, table)


def _anova(tally: Tally, rows: Any, summary: Summary, stem: str) -> Iterator[Finding]:
    if len(summary.by) != 2 or summary.averaged_over:
        return
    cells, tables = cell_frame(tally.results, rows, summary.by), []
    for output, moments in tally.moments.items():
        index = pd.MultiIndex.from_frame(cells)
        columns = (pd.Series(x[rows], index) for x in (moments.n, moments.mean, moments.squares))
        n, mean, squares = (each.unstack().fillna(0).to_numpy(float) for each in columns)
        try:
            tables.append(anova.independent(n, mean, squares, *summary.by).assign(output=output))
        except InputError:
            continue  # unbalanced, or deterministic
    if tables:
        table = pd.concat(tables, ignore_index=True)
        caption = "Fixed effects with interaction, treating replicates as independent."
        yield Table(
            f"{stem}_anova", "Two-way ANOVA", caption, table[["output", *table.columns[:-1]]]
        )


def _sensitivity(tally: Tally, rows: Any, design: Any, stem: str) -> Iterator[Finding]:
    for output in tally.moments:
        table = sobol_table(tally, rows, design, output)
        if table.empty:
            continue
        facets = list(table.columns[: table.columns.get_loc("parameter")])
        parts = list(table.groupby(np.array(labels(table, facets)), sort=False))[:MOST_PANELS]
        figure, axes = plots.panels(len(parts), sharey=True, size=(4.2, 3))
        for axis, (title, part) in zip(axes, parts, strict=True):
            plots.bars(axis, part, "parameter", "order")
            axis.set(ylabel=f"Share of the variance of {output}", title=title * bool(facets))
        plots.legend(figure, "Order")
        caption = "First-order and total indices of the cell means, with 95 % bootstrap intervals."
        yield Figure(f"{stem}_{output}_sobol", f"Sobol indices of {output}", caption, figure, table)


def findings(tally: Tally, rows: Any, design: Any, stem: str, *, brief: bool) -> Iterator[Finding]:
    """For the cells ``rows`` of one task. ``stem`` starts the files' names.

    A ``brief`` account plots only the first outputs.
    """
    if not tally.moments:
        return
    summary = tally.summary(rows=rows)
    if not summary.by and summary.averaged_over:  # only maps or participants vary: show them
        yield Table(f"{stem}_overall", "Overall", "Means with 95 % intervals.", summary.frame)
        summary = tally.summary(summary.averaged_over[:1], rows)
    if design and design["method"] == "saltelli":
        yield from _sensitivity(tally, rows, design, stem)
    yield from islice(_output_figures(tally, rows, summary, stem), BRIEF_FIGURES if brief else None)
    yield Table(f"{stem}_summary", "Summary", "Means with 95 % intervals.", summary.frame)
    yield from _comparisons(tally, rows, summary, stem)
    yield from _anova(tally, rows, summary, stem)
