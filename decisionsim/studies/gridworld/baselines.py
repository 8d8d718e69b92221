"""Figures of our own agents beside the paper's planner: blind, optimal and strong ones.

Here a timeout is a failure: leaving it out would flatter an agent that hides.
"""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.studies.gridworld import curves
from decisionsim.studies.gridworld.data import (
    MAP,
    PERCENT,
    POINTS,
    SPAWN,
    GridworldData,
    by_clutter,
    largest,
    with_clutter,
)
from decisionsim.tasks.gridworld.agents import Pomcp

POMCP = {
    f"agent.{key}": value for key, value in Pomcp.build({}).flat.items() if key != "simulations"
}
OF_ALL = "Survival, of all episodes (%)"


def survival(data: GridworldData) -> Iterator[Finding]:
    """Survival by clutter of the blind walk, the best possible policy and each planner."""
    series = {agent: data.land(agent) for agent in ("direct", "optimal")}
    guided = largest(data.land("planner", {"agent.rollout": "goal"}))
    series["pomcp"] = largest(data.land("pomcp", POMCP))
    if guided.empty and all(cells.empty for cells in series.values()):
        return
    budget = guided["budget"].max() if len(guided) else max(data.budgets, default=0)
    series["planner"] = data.land("planner", budget=budget)
    series["Planner, goal rollouts"] = guided
    table = curves.survival_curves(series, "entropy", "of_all")
    figure = curves.figure(table, "entropy", OF_ALL)
    caption = (
        "The strong planner is agent=pomcp, and the blind walk along a shortest path agent=direct. "
        "The best possible, agent=optimal, is known only for the empty map. "
        "Means with 95 % intervals across maps."
    )
    for agent in ("pomcp", "planner"):
        if len(cells := series[agent]):
            caption += f" agent={agent} has {curves.simulations(cells['budget'].max())}."
    yield Figure("baselines", "Baselines", caption, figure, table)


def against_blind_walk(data: GridworldData) -> Iterator[Finding]:
    """The paper's planner at each budget, less ``direct``, on the spawns that both met."""
    blind, rows = data.land("direct").groupby(SPAWN)["of_all"].mean(), []
    for budget, cells in data.land("planner").groupby("budget"):
        both = pd.DataFrame({"planner": cells.groupby(SPAWN)["of_all"].mean(), "direct": blind})
        if len(both := both.dropna()):
            maps = with_clutter((100 * both.groupby(MAP).mean()).reset_index())
            for level, own in maps.groupby("clutter", observed=True):
                lead = Estimate.mean(own["planner"] - own["direct"]).within(*POINTS)
                rows.append((int(budget), level, *own[["planner", "direct"]].mean(), *lead))
    columns = ["budget", "clutter", "planner", "direct", "lead", "lead_low", "lead_high"]
    if rows:
        title = "The paper's planner against a blind walk"
        caption = "Survival in per cent of all episodes, and the planner's lead in points."
        yield Table("planner_by_clutter", title, caption, pd.DataFrame(rows, columns=columns))


def strong_planner(data: GridworldData) -> Iterator[Finding]:
    """Whether planning, as the lead of ``pomcp`` over ``direct``, pays most at mid clutter."""
    agents = {"pomcp": largest(data.land("pomcp", POMCP)), "direct": data.land("direct")}
    by_spawn = {name: cells.groupby(SPAWN)["of_all"].mean() for name, cells in agents.items()}
    if any(each.empty for each in by_spawn.values()):
        return
    both = 100 * pd.DataFrame(by_spawn).dropna().groupby(MAP).mean()
    if both.empty:
        return
    maps = with_clutter(both.assign(lead=both["pomcp"] - both["direct"]).reset_index())

    curve = plots.estimates(maps, ["entropy"], "lead", within=POINTS)
    figure, (axis,) = plots.panels(size=(4.6, 3))
    plots.lines(axis, curve, "entropy")
    axis.axhline(0, color="black", lw=0.6)
    axis.set(ylabel="Strong planner minus blind walk (points)")
    caption = "The lead in survival of our planner, with 95 % intervals across maps."
    yield Figure("strong_planner", "What a strong planner gains", caption, figure, curve)

    rows = []
    for name, within in {"pomcp": PERCENT, "direct": PERCENT, "lead": POINTS}.items():
        found = {k: Estimate.mean(x).within(*within) for k, x in by_clutter(maps, name).items()}
        found |= {f"mid minus {level}": gap for level, gap in curves.peak(maps, name).items()}
        rows += [(name, level, *estimate) for level, estimate in found.items()]
    table = pd.DataFrame(rows, columns=["measure", "clutter", "mean", "low", "high"])
    caption = "Survival in per cent, and the lead in points, on the spawns that both agents met."
    yield Table("strong_planner_by_clutter", "A strong planner, by clutter", caption, table)
    yield Note(f"Does planning still pay most at mid clutter? {_answer(curves.peak(maps, 'lead'))}")


def _answer(gaps: dict[str, Estimate]) -> str:
    if higher := [level for level, gap in gaps.items() if gap.high < 0]:
        return f"No: pomcp gains more over direct at {' and '.join(higher)} clutter."
    unsure = [level for level, gap in gaps.items() if not gap.low > 0]
    if not unsure:
        return "Yes: pomcp gains more over direct there than at low or high clutter."
    return (
        "These data do not show it: what pomcp gains over direct at mid clutter cannot be told "
        f"from what it gains at {' or '.join(unsure)} clutter."
    )
