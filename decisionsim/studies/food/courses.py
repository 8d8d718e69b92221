"""Single settings in detail: a picture of the world, time courses, and final values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap

from decisionsim.common.arrays import Ints
from decisionsim.reporting import Figure, Finding, Sweep, plots
from decisionsim.studies.food.data import (
    FOODS,
    HALVES,
    MIXED,
    basis,
    by_world,
    examples,
    named_groups,
    varied,
)

MENUS = {"two of the best": "#4d3319", "two that differ": "#b9a27e", "two of the worst": "#f6f0e1"}
BIN = 0.1


def worlds(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """A picture of one replicate's menus in each world."""
    cells = examples(cells[cells["task.steps"] & ~cells["task.exact"]], exact=False)
    if cells.empty:
        return
    pictures = sweep.frame(["world"], cells=cells.index.to_numpy()).groupby("cell")["world"].first()
    figure, axes = plots.panels(len(cells), size=(2.5, 2.5))
    colours, tables = ListedColormap(list(MENUS.values())), []
    for axis, (cell, world) in zip(axes, cells["env"].items(), strict=True):
        foods = np.array([list(map(int, line)) for line in pictures[cell].split()[::-1]])
        worse, better = foods[:, ::2], foods[:, 1::2]
        kind, size = np.where(worse != better, 1, np.where(worse == 0, 2, 0)), len(foods)
        extent = (0.5, size - 0.5, -0.5, size - 0.5)
        axis.imshow(kind, colours, vmin=0, vmax=2, origin="lower", extent=extent, resample=False)
        axis.set(title=world, xlabel="Column (step)", ylabel="Row (agent)")
        y, x = np.meshgrid(range(size), range(size - 1), indexing="ij")
        columns: dict[str, Ints] = {"x": x + 1, "y": y, "worse": worse, "better": better}
        tables.append(pd.DataFrame({"env": world} | {k: np.ravel(v) for k, v in columns.items()}))
    tile = {"ls": "", "marker": "s", "ms": 8, "mec": plots.GREY, "mew": 0.5}
    plots.legend(figure, "Foods on the menu", {k: tile | {"mfc": v} for k, v in MENUS.items()})
    caption = "One replicate's menus. Each agent walks its row from left to right."
    yield Figure("food_worlds", "The worlds", caption, figure, pd.concat(tables))


def over_time(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """The learned values by step, for each half and group of agents."""
    cells = examples(cells[cells["task.steps"]], exact=False)
    if cells.empty:
        return
    keys, values = ["env", "top", "alpha", "beta", "step"], ["v_high", "v_low"]
    rows = sweep.frame([*keys, *values], "steps", cells.index.to_numpy())
    table = rows.groupby(keys)[values].mean().reset_index()
    named = named_groups(table)
    curves = pd.concat(named.assign(food=f"{k} food", mean=named[v]) for k, (v, _) in FOODS.items())
    figure, panels = by_world(list(cells["env"]), 2)
    for (row, world), axis in panels.items():
        half = list(HALVES.values())[row]
        part = curves[(curves["half"] == half) & (curves["env"] == world)]
        plots.lines(axis, part, "step", "group", dashes="food")
        axis.set(title=f"{world}, {half} half", ylabel="Mean learned value")
        axis.set_ylim(np.array([-0.03, 1.05]) * (curves["mean"].max() or 1))
    plots.legend(figure)
    caption = f"Agents by learning rate α and responsivity β. {basis(sweep, cells)}"
    yield Figure("food_courses", "Learning over time", caption, figure, table)


def _bins(sweep: Sweep, cells: pd.DataFrame) -> pd.DataFrame:
    """No value exceeds β p. If a bin starts there, it joins the one below, where the rest lie."""
    keys = ["env", MIXED, "top", "v_high_from"]
    rows = sweep.frame([*keys, "env.p_high", "share"], "histogram", cells.index.to_numpy())
    ceiling = rows["env.p_high"] * np.where(rows[MIXED], 2, 1)
    last = (np.ceil(ceiling / BIN - 1e-6) - 1).clip(0) * BIN
    rows["v_high_from"] = np.minimum(rows["v_high_from"], last).round(9)
    table = rows.groupby(keys)[["share"]].sum()
    return (table / table.groupby(keys[:3]).transform("sum")).reset_index()


def histograms(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """The spread of the best food's final value, in each half."""
    shown = examples(cells, exact=True)
    if shown.empty:
        return
    names, both = list(shown["env"]), varied(cells, [MIXED])
    if len(both := both[both["env"].isin(names)]) == 2 * len(names):
        shown = both
    table, rows = _bins(sweep, shown), 2 if shown is both else 1
    figure, panels = by_world(names, rows)
    colours = plots.colours("half", HALVES.values())
    for (row, world), axis in panels.items():
        part = table[(table["env"] == world) & ((table[MIXED] == (row == 0)) | (rows == 1))]
        for slot, (top, half) in enumerate(HALVES.items()):
            own = part[part["top"] == top]
            at = own["v_high_from"] + BIN * (0.28 + 0.44 * slot)
            axis.bar(at, 100 * own["share"], 0.44 * BIN, color=colours[half], label=half)
        axis.set(
            title=f"{world}, {'β = 0.5 or 2' if part[MIXED].any() else 'β = 1'}",
            xlabel="Final value of the best food",
            ylabel="Agents (%)",
            ylim=(0, 100),
        )
    plots.legend(figure, "Half")
    caption = f"In bins of {BIN}; the last includes its upper edge. {basis(sweep, shown, [MIXED])}"
    yield Figure("food_histograms", "The spread of final values", caption, figure, table)
