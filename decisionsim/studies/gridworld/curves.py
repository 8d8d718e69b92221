"""Curves of survival, as several figures draw them."""

from collections.abc import Iterator, Mapping

import pandas as pd
from matplotlib.figure import Figure

from decisionsim.reporting import Claim, Estimate, plots
from decisionsim.studies.gridworld.data import PERCENT, POINTS, SURVIVAL, by_clutter
from decisionsim.studies.gridworld.published import IN_WATER, LEVELS, ON_LAND, PEAKS, RANGES

OURS, THEIRS = "ours", "published"
UNITS = {"entropy": ["seed", "map"], "range": ["seed", "spawn"]}


def simulations(budget: float) -> str:
    """A budget in words."""
    return f"{budget:,.0f} simulations per move"


def survival_curves(
    series: Mapping[str, pd.DataFrame], x: str, column: str = "survived"
) -> pd.DataFrame:
    """A curve for each agent, from its cells, with intervals across maps or spawns."""
    parts = {k: cells.groupby([*UNITS[x], x])[column].mean() for k, cells in series.items()}
    return pd.concat(
        plots.estimates(part.reset_index(), [x], column, 100, within=PERCENT).assign(
            agent=name, values=OURS
        )
        for name, part in parts.items()
        if len(part)
    )


def with_published(curves: pd.DataFrame, x: str, budget: int) -> pd.DataFrame:
    """``curves``, and the published ones of its habit and of its planner at that budget."""
    at, known = (RANGES, IN_WATER) if x == "range" else (LEVELS, ON_LAND)
    published = {"planner": known.get(budget), "habit": known["habit"]}
    theirs = [
        pd.DataFrame({x: at, "mean": means, "agent": name, "values": THEIRS})
        for name, means in published.items()
        if means and name in set(curves["agent"])
    ]
    return pd.concat([curves, *theirs], ignore_index=True)


def figure(curves: pd.DataFrame, x: str, label: str = SURVIVAL) -> Figure:
    """Draw a table of survival curves. Published ones are dashed."""
    drawn, (axis,) = plots.panels(size=(4.6 if x == "range" else 5.2, 3))
    dashes = "values" if curves["values"].nunique() > 1 else None
    plots.lines(axis, curves, x, "agent", dashes=dashes)
    axis.set(ylabel=label, ylim=(0, None))
    plots.legend(drawn)
    return drawn


def peak(
    frame: pd.DataFrame, column: str | int, within: tuple[float, float] = POINTS
) -> dict[str, Estimate]:
    """A column's mean at mid clutter minus that at low, and minus that at high."""
    groups = by_clutter(frame, column)
    return {
        level: Estimate.difference(groups["mid"], groups[level]).within(*within)
        for level in ("low", "high")
    }


def peak_claims(
    frame: pd.DataFrame,
    column: str | int,
    what: str,
    lacks: str,
    within: tuple[float, float] = POINTS,
) -> Iterator[Claim]:
    """The two claims that a column is highest at mid clutter."""
    for level, ours in peak(frame, column, within).items():
        text = f"{what} is higher at mid than at {level} clutter"
        yield PEAKS[column][level].claim(text, ours, lacks)
