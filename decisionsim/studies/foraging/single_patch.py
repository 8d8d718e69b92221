"""Overharvesting in worlds of one planet type (Fig. 1E)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, at_setting, plots
from decisionsim.studies.foraging import paper
from decisionsim.studies.foraging.data import ALPHA, OVERHARVEST, PLANET_TYPE, ForagingCells
from decisionsim.tasks.foraging.params import TYPES

KEYS = ["env.galaxy", "agent.alpha", "agent.gamma_base", "agent.gamma_coef"]
SOURCE = "Fig. 1E, source data"
COEFFICIENTS = [-20.0, -10.0, -1.0, 0.0, 1.0, 10.0, 20.0]
MEDIAN_FIT = {"agent.gamma_base": 1.12, "agent.gamma_coef": 0.17}
"""Over the authors' released fits."""

# Means over the authors' 100 sessions in each type of world, with half their 95 % intervals.
EFFECT_OF_ALPHA = {
    "γ coef 10 and 20": ([10, 20], [(1.954, 0.039), (1.289, 0.030), (0.324, 0.022)]),
    "γ coef 1": ([1], [(0.677, 0.064), (0.528, 0.026), (0.122, 0.023)]),
}
ADDS = "{}: α of 10 adds overharvest to α of 0, at {}"
CLOSE = 0.1
"""Digs. Fig. 1E spans more than two, so it shows no smaller difference."""


def overharvest(data: ForagingCells) -> Iterator[Finding]:
    """Fig. 1E and its claims: worlds with one type of planet."""
    cells = data.cells("foraging", "single_patch").query("agent == 'adaptive'")
    if cells.empty:
        return
    grid = data.sweep_of(cells, "agent.gamma_coef", beside="agent.alpha")
    if len(grid) and grid["agent.alpha"].nunique() > 1:
        yield _figure(data, grid)
    cells = paper.as_published(cells).drop_duplicates(KEYS)
    if len(grid := at_setting(cells, {"agent.gamma_base": 5})):
        yield from _scored(data, grid, COEFFICIENTS, _claims(_sessions(data, grid)))
    if len(grid := at_setting(cells, MEDIAN_FIT)):
        yield _at_the_median(data, grid)
        median = [MEDIAN_FIT["agent.gamma_coef"]]
        yield from _scored(data, grid, median, _median_claims(_sessions(data, grid)))


def _table(data: ForagingCells, cells: pd.DataFrame) -> pd.DataFrame:
    table = data.sweep.summary(KEYS, ["overharvest"], cells=cells.index, task="foraging")
    return table.assign(world=[TYPES[galaxy] for galaxy in table["env.galaxy"]])


def _figure(data: ForagingCells, cells: pd.DataFrame) -> Figure:
    table = _table(data, cells)
    levels = sorted(set(table["agent.gamma_coef"]))
    table["place"] = table["agent.gamma_coef"].map(levels.index)
    worlds = list(table.groupby("env.galaxy"))
    figure, axes = plots.panels(len(worlds), size=(2.6, 2.4), sharey=True)
    for axis, (galaxy, part) in zip(axes, worlds, strict=True):
        plots.lines(axis, part, "place", "agent.alpha")
        axis.axhline(0, color="black", lw=0.6)
        axis.set(xscale="linear", title=f"{TYPES[galaxy].capitalize()} planets")
        every = -(-len(levels) // 8)
        names = [f"{level:g}".replace("-", "−") for level in levels[::every]]
        axis.set_xticks(range(0, len(levels), every), names)
        axis.set_xlabel("Adaptation, γ coef")
    axes[0].set_ylabel(OVERHARVEST)
    plots.legend(figure, ALPHA)
    caption = (
        f"Fig. 1E, at γ base = {cells['agent.gamma_base'].iloc[0]:g}: means over sessions, with "
        "95 % intervals. The values of γ coef are evenly spaced, as in the paper. Its fits allow "
        "only −1 to 3."
    )
    title = "Overharvesting in a uniform world"
    return Figure("foraging_single_patch", title, caption, figure, table.drop(columns="place"))


def _at_the_median(data: ForagingCells, cells: pd.DataFrame) -> Figure:
    table = _table(data, cells)
    figure, (axis,) = plots.panels()
    plots.lines(axis, table, "agent.alpha", "world", TYPES, quantity=PLANET_TYPE)
    axis.axhline(0, color="black", lw=0.6)
    axis.set(xlabel=ALPHA, ylabel=OVERHARVEST)
    plots.legend(figure)
    base, coefficient = MEDIAN_FIT.values()
    caption = (
        f"The same worlds at the medians of the published fits, γ base = {base} and γ coef = "
        f"{coefficient}: means over sessions, with 95 % intervals."
    )
    title = "A uniform world, for a typical participant"
    return Figure("foraging_single_patch_fitted", title, caption, figure, table)


def _sessions(data: ForagingCells, cells: pd.DataFrame) -> Callable[..., pd.Series]:
    """Overharvest by session. Those of one number meet the same rewards, so they are paired."""
    rows = data.sweep.frame([*KEYS, "replicate", "overharvest"], cells=cells.index.to_numpy())

    def at(galaxy: int, alpha: float, coefficients: Sequence[float]) -> pd.Series:
        own = at_setting(rows, {"env.galaxy": galaxy, "agent.alpha": alpha})
        own = own[own["agent.gamma_coef"].isin(coefficients)]
        return own.groupby("replicate")["overharvest"].mean()

    return at


def _claim(text: str, values: pd.Series, *published: Any, source: str = SOURCE) -> Claim:
    text = f"Uniform world, {text} (digs)"
    return Claim(text, Estimate.mean(values), *published, tolerance=CLOSE, source=source)


def _scored(
    data: ForagingCells, cells: pd.DataFrame, coefficients: list[float], claims: Iterable[Claim]
) -> Iterator[Claim]:
    design: paper.Design = {
        "env.galaxy": len(TYPES),
        "agent.alpha": [0.0, 10.0],
        "agent.gamma_coef": coefficients,
    }
    lacks = data.sweep.lacks(cells, design, paper.SESSIONS)
    return (replace(claim, lacks=lacks) for claim in claims if not np.isnan(claim.ours.value))


def _median_claims(at: Callable[..., pd.Series]) -> Iterator[Claim]:
    median = [MEDIAN_FIT["agent.gamma_coef"]]
    for galaxy, name in enumerate(TYPES):
        text, values = (
            ADDS.format(name, "the median fit"),
            at(galaxy, 10, median) - at(galaxy, 0, median),
        )
        yield _claim(text, values, source="Results, on Fig. 1E, which has no such parameters")


def _claims(at: Callable[..., pd.Series]) -> Iterator[Claim]:
    def effect_of_alpha(galaxy: int, coefficients: Sequence[float]) -> pd.Series:
        return at(galaxy, 10, coefficients) - at(galaxy, 0, coefficients)

    def effect_of_coefficient(alpha: float) -> pd.Series:
        gaps = [at(galaxy, alpha, [10]) - at(galaxy, alpha, [0]) for galaxy in range(len(TYPES))]
        return pd.concat(gaps, axis=1).mean(axis=1, skipna=False)

    for where, (coefficients, published) in EFFECT_OF_ALPHA.items():
        for galaxy, name in enumerate(TYPES):
            values = effect_of_alpha(galaxy, coefficients)
            yield _claim(ADDS.format(name, where), values, *published[galaxy])
    values = effect_of_alpha(0, [10, 20]) - effect_of_alpha(2, [10, 20])
    yield _claim("poor against rich: α adds more, at γ coef 10 and 20", values, 1.630, 0.045)
    text = "all types: γ coef of 10 adds overharvest to γ coef of 0, at α = 10"
    yield _claim(text, effect_of_coefficient(10), 1.191, 0.025)
    text = "all types: γ coef makes no difference at α = 0"
    yield _claim(text, effect_of_coefficient(0), -0.001, 0.013, 0)
    poor, neutral, rich = (at(galaxy, 0, [-20, -10, -1, 0]) for galaxy in range(len(TYPES)))
    yield _claim("poor: the forager overharvests at α = 0", poor, 0.126, 0.009)
    yield _claim("neutral: the forager is optimal at α = 0", neutral, None, 0, 0)
    yield _claim("rich: the forager underharvests at α = 0", rich, -0.167, 0.006)
