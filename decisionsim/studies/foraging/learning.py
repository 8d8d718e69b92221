"""What the adaptive forager learns, and how uncertainty moves it (Fig. 1A to D)."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, at_setting, plots
from decisionsim.studies.foraging import paper
from decisionsim.studies.foraging.data import OVERHARVEST, PLANET_TYPE, ForagingCells
from decisionsim.tasks.foraging.params import TYPES

MEAN_DECAY = np.array([0.2, 0.5, 0.8])
COEFFICIENTS = [0.1, 0.2, 0.5, 1.0]
"""The values of ``gamma_coef`` in Fig. 1D, which has ``alpha`` and ``gamma_base`` at 2."""


def beliefs(data: ForagingCells) -> Iterator[Finding]:
    """Fig. 1A and B: the decays that the forager expects."""
    cells = data.cells("foraging", "galaxies").query("agent == 'adaptive'")
    if cells.empty:
        return
    shown = cells.sort_values("agent.alpha", ascending=False).drop_duplicates("agent.alpha")
    shown = shown.iloc[sorted({0, len(shown) - 1})]
    columns = ["agent.alpha", "replicate", "galaxy", "expected_decay", "expected_sd"]
    planets = data.sweep.frame(columns, "planets", shown.index.to_numpy())
    planets = planets[planets["replicate"] == planets["replicate"].min()]
    figure, axes = plots.panels(len(shown), size=(3.6, 2.5), sharey=True)
    colours = plots.colours(PLANET_TYPE, TYPES)
    for axis, cell in zip(axes, shown.index, strict=True):
        own = planets[planets["cell"] == cell].reset_index()
        for galaxy, part in own.groupby("galaxy"):
            name, marker = TYPES[galaxy], plots.MARKERS[galaxy]
            belief = part.index + 1, part["expected_decay"], part["expected_sd"]
            axis.errorbar(*belief, fmt=marker, color=colours[name], ms=2.5, lw=0.6, label=name)
            shapes = shown.at[cell, f"env.decay.{name}"].strip("[]").split(",")
            axis.axhline(float(shapes[0]) / sum(map(float, shapes)), color=colours[name], ls=":")
        alpha = shown.at[cell, "agent.alpha"]
        title = f"{'With' if alpha else 'Without'} structure learning (α = {alpha:g})"
        axis.set(title=title, xlabel="Planets visited", ylim=(0, 1))
    axes[0].set_ylabel("Expected decay")
    plots.legend(figure, PLANET_TYPE, {"true mean": {"ls": ":"}})
    caption = (
        "Fig. 1A and B. The share of the last reward that the forager expects from one more dig, "
        "as it leaves each planet of one session. Bars are its belief's standard deviation."
    )
    table = planets.drop(columns="cell")
    yield Figure("foraging_beliefs", "Learning the planets' structure", caption, figure, table)
    yield from _learning_claims(data, cells)


def _learning_claims(data: ForagingCells, cells: pd.DataFrame) -> Iterator[Claim]:
    cells = at_setting(paper.as_published(cells), {"agent.gamma_base": 5, "agent.gamma_coef": 1})
    cells = cells[cells["agent.alpha"].isin([0, 5])].drop_duplicates("agent.alpha")
    if len(cells) < 2:
        return
    lacks = data.sweep.lacks(cells, replicates=paper.SESSIONS)
    columns = ["agent.alpha", "replicate", "galaxy", "expected_decay", "overharvest"]
    planets = data.sweep.frame(columns, "planets", cells.index.to_numpy())
    planets["error"] = (planets["expected_decay"] - MEAN_DECAY[planets["galaxy"]]).abs()
    error, over = (
        planets.pivot_table(name, "replicate", "agent.alpha") for name in ("error", "overharvest")
    )
    text = "Mixed world: the expected decay is further from the truth at α = 0 than at 5"
    yield Claim(text, Estimate.mean(error[0] - error[5]), source="Fig. 1A and B", lacks=lacks)
    text, source = "Mixed world: the forager {} at α = {} (digs)", "Introduction"
    under, above = text.format("underharvests", 0), text.format("overharvests", 5)
    yield Claim(under, Estimate.mean(over[0]), direction=-1, source=source, lacks=lacks)
    yield Claim(above, Estimate.mean(over[5]), direction=1, source=source, lacks=lacks)


def discounting(data: ForagingCells) -> Iterator[Finding]:
    """Fig. 1C and D: uncertainty, discounting and overharvest."""
    cells = data.sweep_of(data.with_beliefs(), "agent.gamma_coef")
    if cells.empty:
        return
    columns = ["agent.gamma_coef", "replicate", "uncertainty", "discount", "overharvest"]
    planets = data.sweep.frame([*columns, "block_end"], "planets", cells.index.to_numpy())
    planets = planets[~planets["block_end"].astype(bool)].dropna(subset="discount")
    figure, (rule, effect) = plots.panels(2, size=(3.6, 2.6))
    colours = plots.colours("agent.gamma_coef", sorted(set(planets["agent.gamma_coef"])))
    for (coefficient, part), marker in zip(
        planets.groupby("agent.gamma_coef"), cycle(plots.MARKERS)
    ):
        curve = part.groupby(part["uncertainty"].round(1))[["uncertainty", "discount"]].mean()
        style = {"color": colours[coefficient], "marker": marker, "markevery": 0.12}
        rule.plot(*curve.T.to_numpy(), label=f"{coefficient:g}", **style)
    rule.set(xlabel="Uncertainty (nats)", ylabel="Effective discount factor", ylim=(-0.02, 1))
    plots.legend(figure, "agent.gamma_coef")

    adapting = planets[planets["agent.gamma_coef"] != 0]
    adapting = adapting.assign(tenth=(10 * adapting["discount"]).astype(int).clip(upper=9))
    sessions = adapting.groupby(["tenth", "cell", "replicate"])[["discount", "overharvest"]].mean()
    table = plots.estimates(sessions.reset_index(), ["tenth"], "overharvest")
    table["discount"] = sessions.groupby("tenth")["discount"].mean().to_numpy()
    plots.lines(effect, table, "discount")
    effect.axhline(0, color="black", lw=0.6)
    effect.set(xscale="linear", xticks=np.linspace(0, 1, 6), xlim=(0, 1), ylabel=OVERHARVEST)
    effect.set_xlabel("Effective discount factor")
    alpha, base = cells.iloc[0][["agent.alpha", "agent.gamma_base"]]
    caption = (
        f"Fig. 1C and D, at α = {alpha:g} and γ base = {base:g}, at the choices to leave. In a, "
        "the less sure the forager is of a planet's type, the less it values moving on. In b, the "
        "more it then overharvests, as means over sessions with 95 % intervals, without γ coef = 0 "
        "and the last stay of each block."
    )
    title = "Uncertainty, discounting and overharvest"
    yield Figure("foraging_discounting", title, caption, figure, table.drop(columns="tenth"))

    cells = at_setting(paper.as_published(cells), {"agent.alpha": 2, "agent.gamma_base": 2})
    if paper.are_the_participants(data.sweep, cells):
        cells = cells[cells["agent.gamma_coef"].isin(COEFFICIENTS)]
        design: paper.Design = {"agent.gamma_coef": COEFFICIENTS, "who": paper.PARTICIPANTS}
        yield Claim(
            "Overharvest falls as the effective discount factor rises (digs from 0 to 1)",
            Estimate.mean(_slopes(planets.join(cells["who"], on="cell", how="inner"))),
            -2.61,
            0.40,
            source="Fig. 1D, source data without each block's last stay",
            lacks=data.sweep.lacks(cells, design, replicates=10),
        )


def _slopes(planets: pd.DataFrame) -> pd.Series:
    """The figure's regression line, on each participant's planets."""
    return planets.groupby("who")[["discount", "overharvest"]].apply(
        lambda own: own["discount"].cov(own["overharvest"]) / own["discount"].var()
    )
