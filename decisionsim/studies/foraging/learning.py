"""What the adaptive forager learns, and how uncertainty moves it (Fig. 1)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from decisionsim.reporting import Claim, Estimate, Figure, Finding, plots
from decisionsim.studies.foraging.data import OVERHARVEST, Data
from decisionsim.tasks.foraging.params import TYPES


def beliefs(data: Data) -> Iterator[Finding]:
    cells = data.cells("foraging", "galaxies").query("agent == 'adaptive'")
    if cells.empty:
        return
    cells = cells.sort_values("agent.alpha", ascending=False).drop_duplicates("agent.alpha")
    cells = cells.iloc[sorted({0, len(cells) - 1})]
    columns = ["agent.alpha", "replicate", "galaxy", "expected_decay", "expected_sd"]
    planets = data.sweep.frame(columns, "planets", cells.index.to_numpy()).query("replicate == 0")
    figure, (*axes, last) = plots.panels(len(cells) + 1)
    for axis, cell in zip(axes, cells.index, strict=True):
        own = planets[planets["cell"] == cell].reset_index()
        for galaxy, part in own.groupby("galaxy"):
            style = {
                "fmt": plots.MARKERS[galaxy],
                "color": plots.COLOURS[galaxy],
                "ms": 3,
                "lw": 0.7,
            }
            axis.errorbar(
                part.index + 1,
                part["expected_decay"],
                part["expected_sd"],
                label=TYPES[galaxy],
                **style,
            )
        title = f"alpha {cells.at[cell, 'agent.alpha']:g}"
        axis.set(
            title=title,
            xlabel="Planets visited",
            ylabel="Expected decay (mean, SD)",
            ylim=(-0.1, 1.1),
        )
    plots.legend(figure, "Planet type")
    uncertainty, base = np.linspace(0, 6, 61), cells["agent.gamma_base"].iloc[0]
    for coefficient, dashes in ((0, ":"), (1, "--"), (3, "-")):
        last.plot(
            uncertainty,
            expit(base - coefficient * uncertainty),
            dashes,
            color="black",
            label=str(coefficient),
        )
    last.set(
        title=f"gamma_base {base:g}",
        xlabel="Uncertainty (nats)",
        ylabel="Effective discount factor",
    )
    last.legend(title="gamma_coef")
    caption = (
        "Fig. 1A to C: the belief on leaving each planet of one session, and the discounting rule."
    )
    yield Figure(
        "foraging_beliefs",
        "Learning the planets' structure",
        caption,
        figure,
        planets.drop(columns="cell"),
    )


def single_patch(data: Data) -> Iterator[Finding]:
    cells = data.cells("foraging", "single_patch").query("agent == 'adaptive'")
    keys = ["env.galaxy", "agent.alpha", "agent.gamma_coef"]
    if cells.empty or min(cells[key].nunique() for key in keys[1:]) < 2:
        return
    table = data.sweep.summary(keys, ["overharvest"], cells=cells.index, task="foraging")
    worlds = list(table.groupby("env.galaxy"))
    figure, axes = plots.panels(len(worlds), size=(3.1, 2.6))
    for axis, (galaxy, part) in zip(axes, worlds, strict=True):
        image = plots.heat_map(
            axis, part, keys[2], keys[1], "mean", **plots.diverging(table["mean"])
        )
        axis.set(title=TYPES[galaxy], xlabel="gamma_coef", ylabel="alpha")
    figure.colorbar(image, ax=axes, label=OVERHARVEST)
    caption = "Fig. 1E: worlds of one planet type."
    yield Figure(
        "foraging_single_patch", "Overharvesting in a uniform world", caption, figure, table
    )

    rows = data.sweep.frame([*keys, "replicate", "overharvest"], cells=cells.index.to_numpy())
    for galaxy, part in rows[rows["agent.gamma_coef"] >= 10].groupby("env.galaxy"):
        means = pd.pivot_table(part, "overharvest", "replicate", "agent.alpha")
        text = (
            f"Single patch, {TYPES[galaxy]}: at gamma_coef of 10 or more, overharvest rises with "
            "alpha (digs)"
        )
        yield Claim(text, Estimate.mean(means.iloc[:, -1] - means.iloc[:, 0]))
