"""Single settings in detail: time courses, histograms, and a picture of the world."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from decisionsim.reporting import Figure, Finding, Sweep, at_setting, plots
from decisionsim.studies.food.sweeps import DEFAULTS

HALVES = {True: "top", False: "bottom"}
MENUS = {"two high": plots.COLOURS[1], "two that differ": "#F0E6C8", "two low": plots.COLOURS[0]}


def _one_per_world(cells: pd.DataFrame, most: int = 3) -> pd.DataFrame:
    """The default setting where it was run, sampled rather than exact."""
    preferred = pd.concat(
        [at_setting(cells, DEFAULTS).sort_values("task.exact", kind="stable"), cells]
    )
    return preferred.drop_duplicates("env")[:most]


def over_time(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    cells = _one_per_world(cells[cells["task.steps"]])
    if cells.empty:
        return
    columns = ["env", "top", "alpha", "beta", "step", "v_high", "v_low"]
    rows = sweep.frame(columns, "steps", cells.index.to_numpy())
    table = rows.groupby(columns[:5])[columns[5:]].mean().reset_index()
    figure, axes = plots.panels(
        2 * len(cells), len(cells), size=(3.2, 2.3), sharex=True, sharey=True
    )
    for axis, (top, world) in zip(
        axes, ((top, world) for top in HALVES for world in cells["env"]), strict=True
    ):
        part = table[(table["top"] == top) & (table["env"] == world)]
        for number, ((alpha, beta), group) in enumerate(part.groupby(["alpha", "beta"])):
            colour = plots.COLOURS[number]
            axis.plot(
                group["step"],
                group["v_high"],
                color=colour,
                label=f"alpha {alpha:g}, beta {beta:g}",
            )
            axis.plot(group["step"], group["v_low"], color=colour, ls=":")
        axis.set(title=f"{world}, {HALVES[top]} half", xlabel="Step", ylabel="Mean value")
        axis.label_outer()
    plots.legend(figure)
    caption = "Solid lines are the best food and dotted lines the worst, for each group of agents."
    yield Figure("food_courses", "Learning over time", caption, figure, table)


def histograms(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    cells = _one_per_world(cells)
    if cells.empty:
        return
    columns = ["env", "top", "v_high_from", "share"]
    rows = sweep.frame(columns, "histogram", cells.index.to_numpy())
    table = rows.groupby(columns[:3])["share"].mean().reset_index()
    figure, axes = plots.panels(len(cells), sharey=True)
    for axis, world in zip(axes, cells["env"], strict=True):
        for number, (top, half) in enumerate(HALVES.items()):
            part = table[(table["top"] == top) & (table["env"] == world)]
            at = part["v_high_from"] + 0.028 + 0.044 * number
            axis.bar(
                at, 100 * part["share"], 0.044, color=plots.COLOURS[number], label=f"{half} half"
            )
        axis.set(title=world, xlabel="Final value of the best food", ylabel="Agents (%)")
        axis.label_outer()
    plots.legend(figure)
    yield Figure(
        "food_histograms", "Final values", "In bins of 0.1, over all replicates.", figure, table
    )


def worlds(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    cells = _one_per_world(cells[cells["task.steps"] & ~cells["task.exact"]])
    if cells.empty:
        return
    pictures = sweep.frame(["world"], cells=cells.index.to_numpy()).groupby("cell")["world"].first()
    figure, axes = plots.panels(len(cells), size=(2.8, 2.8))
    tables = []
    for axis, (cell, world) in zip(axes, cells["env"].items(), strict=True):
        foods = np.array([list(map(int, line)) for line in pictures[cell].split()[::-1]])
        worse, better = foods[:, ::2], foods[:, 1::2]
        kind, size = np.where(worse != better, 1, np.where(worse == 0, 2, 0)), len(foods)
        colours = ListedColormap(list(MENUS.values()))
        axis.imshow(
            kind,
            cmap=colours,
            vmin=0,
            vmax=2,
            origin="lower",
            extent=(0.5, size - 0.5, -0.5, size - 0.5),
            interpolation="nearest",
        )
        axis.set(title=world, xlabel="Column (step)", ylabel="Row (agent)")
        y, x = np.indices(kind.shape)
        tables.append(
            pd.DataFrame(
                {
                    "env": world,
                    "x": x.ravel() + 1,
                    "y": y.ravel(),
                    "worse": worse.ravel(),
                    "better": better.ravel(),
                }
            )
        )
    handles = [Patch(color=colour, label=name) for name, colour in MENUS.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=3, title="Foods on the menu")
    caption = "One replicate's menus. Each agent walks its row from left to right."
    yield Figure("food_worlds", "The worlds", caption, figure, pd.concat(tables))
