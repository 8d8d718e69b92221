"""The two kinds of figure that the tasks share: bars by condition, and maps of a difference."""

from collections.abc import Mapping, Sequence

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.patches import Rectangle
from matplotlib.ticker import Formatter, MaxNLocator

from decisionsim.reporting import plots
from decisionsim.studies.impulsivity.data import AGENTS, ImpulsivityData, Setting
from decisionsim.studies.impulsivity.effects import row_of

GAP = "Impulsive minus non-impulsive"
REWARD_GAP = f"{GAP}\n(reward per trial)"
INTERVALS = "Means with 95 % intervals across replicates."
MAP_COLOURS = (
    "The impulsive agent, whose discount factor is γ, earns more in blue cells, and the "
    "non-impulsive one in red cells. In white cells they earn the same."
)
OUTPUTS = {
    "mean_reward": "Reward per trial",
    "p_delayed": "Share of trials waited",
    "mean_draws": "Beads drawn",
    "pct_max": "Reward (% of the best arm's)",
    "p_novel": "Share of new arms tried",
}
MOST_MAPS = 12
SYMBOLS = {"agent.gamma": "γ", "agent.q": "belief"}

Conditions = Mapping[str, Mapping[str, Setting]]
"""For each variant of a model, the setting of each named world."""


def _three_digits(value: float) -> str:
    return Formatter.fix_minus(f"{value:#.3g}".rstrip("."))


def condition_bars(
    data: ImpulsivityData, gamma: float, conditions: Conditions, outputs: Sequence[str]
) -> tuple[matplotlib.figure.Figure, pd.DataFrame] | None:
    """Both agents' outputs in each world, with a row of panels for each variant."""
    rows = [
        (variant, output, world, agent, *data.mean(values, output), values.sem())
        for variant, worlds in conditions.items()
        for output in outputs
        for world, setting in worlds.items()
        for agent, values in zip(AGENTS, data.pair(setting, gamma, output), strict=True)
        if len(values) > 1
    ]
    if not rows:
        return None
    columns = ["variant", "output", "world", "agent", "mean", "low", "high", "sem"]
    table = pd.DataFrame(rows, columns=columns)
    parts = table.groupby(["variant", "output"], sort=False)
    figure, axes = plots.panels(len(parts), len(outputs), size=(3.2, 2.3), sharey="col")
    for axis, ((variant, output), part) in zip(axes, parts, strict=True):
        plots.bars(axis, part, "world", "agent", AGENTS)
        for bars in axis.containers:
            if hasattr(bars, "datavalues"):
                axis.bar_label(bars, fmt=_three_digits, padding=2)
        axis.margins(y=0.12)
        axis.set(title=variant, xlabel="World", ylabel=OUTPUTS[str(output)])
    plots.legend(figure)
    return figure, table


def condition_tests(
    data: ImpulsivityData,
    gamma: float,
    conditions: Conditions,
    outputs: Sequence[str],
    published_n: int,
) -> pd.DataFrame:
    """A row for each test of I against NI, by variant, output and world."""
    rows = [
        {"variant": variant, "output": output, "world": world, **row_of(test, published_n)}
        for variant, worlds in conditions.items()
        for output in outputs
        for world, setting in worlds.items()
        if (test := data.compare(setting, gamma, output))
    ]
    return pd.DataFrame(rows)


def _round_ticks(axis: Axis, values: pd.Series) -> None:
    """On a fine grid, label the tiles at round values, so that 0 is among them."""
    levels = np.unique(values)
    wanted = np.round(MaxNLocator(5, steps=[1, 5, 10]).tick_values(levels[0], levels[-1]), 9)
    at = np.flatnonzero(np.isin(levels, wanted))
    if len(levels) > 12 and len(at) > 2:
        axis.set_ticks(at, [Formatter.fix_minus(f"{level:g}") for level in levels[at]])


def difference_maps(
    table: pd.DataFrame, facets: list[str], x: str, y: str, columns: int, *, compress: bool
) -> matplotlib.figure.Figure | None:
    """A heat map of ``difference`` for each combination of ``facets``; ``None`` without a grid.

    Rows that are ``boxed`` get an outline.
    """
    parts = [
        (key, part)
        for key, part in table.groupby(facets)
        if min(part[x].nunique(), part[y].nunique()) > 2
    ][:MOST_MAPS]
    if not parts:
        return None
    figure, axes = plots.panels(len(parts), columns, size=(3.1, 2.7))
    differences = np.concatenate([part["difference"] for _, part in parts])
    colours = {**plots.diverging(differences, compress=compress), "cmap": "RdBu"}  # as the bars
    for number, (axis, (key, part)) in enumerate(zip(axes, parts, strict=True)):
        image = plots.heat_map(axis, part, x, y, "difference", **colours)
        _round_ticks(axis.xaxis, part[x])
        _round_ticks(axis.yaxis, part[y])
        corners = part[[x, y]].rank(method="dense") - 1.5
        for left, bottom in corners[part["boxed"]].to_numpy():
            axis.add_patch(Rectangle((left, bottom), 1, 1, fill=False, clip_on=False, zorder=3))
        names = (f"{SYMBOLS[name]} {value:g}" for name, value in zip(facets, key, strict=True))
        axis.set(
            title=", ".join(names),
            xlabel=plots.label(x) if number >= len(parts) - columns else "",
            ylabel="" if number % columns else plots.label(y),
        )
    figure.colorbar(
        image,
        ax=axes,
        label=f"{GAP} (reward per trial)",
        format=lambda value, _: Formatter.fix_minus(f"{value:g}"),
        aspect=35,
    )
    return figure
