"""Our own agents beside the paper's planner, and what a strong planner does to its peak."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Claim, Figure, Finding, Note, Table, plots
from decisionsim.studies.gridworld.clutter import peak_claims
from decisionsim.studies.gridworld.data import (
    CLUTTER,
    ENTROPY,
    MAP,
    PERCENT,
    POINTS,
    SURVIVAL,
    Data,
    with_clutter,
)
from decisionsim.studies.gridworld.variants import survival_curves
from decisionsim.tasks.gridworld.agents import Pomcp

POMCP = {
    f"agent.{key}": value for key, value in Pomcp.build({}).flat.items() if key != "simulations"
}


def _at_top_budget(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["budget"] == cells["budget"].max()]


def baselines(data: Data) -> Iterator[Finding]:
    series = {agent: data.land(agent) for agent in ("direct", "optimal")}
    guided = data.land("planner", {"agent.rollout": "goal"})
    if len(strong := _at_top_budget(data.land("pomcp", POMCP))):
        series[f"pomcp, {strong['budget'].max()}"] = strong
    if guided.empty and all(cells.empty for cells in series.values()):
        return
    budget = guided["budget"].max() if len(guided) else max(data.budgets, default=0)
    for rollout, cells in (("goal", guided), ("random", data.land("planner"))):
        series[f"planner, {budget}, {rollout} rollouts"] = cells[cells["budget"] == budget]
    table = survival_curves(series, "entropy", ["seed", "map"])
    figure, (axis,) = plots.panels(size=(5.2, 3))
    plots.lines(axis, table, "entropy", "series", list(series))
    axis.set(xlabel=ENTROPY, ylabel=SURVIVAL, ylim=(0, None))
    plots.legend(figure)
    caption = "direct walks a shortest path blind; optimal is the best possible on an empty map."
    yield Figure("baselines", "Yardsticks", caption, figure, table)


def strong_planner(data: Data) -> Iterator[Finding]:
    """What planning pays is taken to be the lead of ``pomcp`` over ``direct``."""
    agents = {"pomcp": _at_top_budget(data.land("pomcp", POMCP)), "direct": data.land("direct")}
    by_spawn = {name: x.groupby([*MAP, "spawn"])["survived"].mean() for name, x in agents.items()}
    if any(each.empty for each in by_spawn.values()):
        return
    both = 100 * pd.DataFrame(by_spawn).dropna().groupby(MAP).mean()
    if both.empty:
        return
    maps = with_clutter(both.assign(lead=both["pomcp"] - both["direct"]).reset_index())
    limits = {"pomcp": PERCENT, "direct": PERCENT, "lead": POINTS}

    curve = plots.estimates(maps, ["entropy"], "lead", within=POINTS)
    figure, (axis,) = plots.panels(size=(4.6, 3))
    plots.lines(axis, curve, "entropy")
    axis.axhline(0, color="black", lw=0.6)
    axis.set(xlabel=ENTROPY, ylabel="Survival, pomcp minus direct (points)")
    caption = "The lead of our planner over blind walking, with 95 % intervals across maps."
    yield Figure("strong_planner", "What a strong planner gains", caption, figure, curve)

    table = pd.concat(
        plots.estimates(maps, ["clutter"], name, within=within).assign(measure=name)
        for name, within in limits.items()
    )
    caption = "Survival in per cent, and the lead in points, on the spawns that both agents met."
    yield Table("strong_planner_by_clutter", "A strong planner, by clutter", caption, table)

    peak = list(peak_claims(maps, "lead", "a strong planner's lead over blind walking (points)"))
    yield Note(f"Does planning still pay most at mid clutter? {_answer(peak)}")
    yield from peak
    yield from peak_claims(maps, "pomcp", "a strong planner's survival (points)")


def _answer(peak: list[Claim]) -> str:
    gaps = dict(zip((CLUTTER[0], CLUTTER[2]), (claim.ours for claim in peak), strict=True))
    if higher := [level for level, gap in gaps.items() if gap.high < 0]:
        return f"No: pomcp gains more over direct at {' and '.join(higher)} clutter."
    unsure = [level for level, gap in gaps.items() if not gap.low > 0]
    if not unsure:
        return "Yes: pomcp gains more over direct there than at low or high clutter."
    return (
        "These data do not show it: what pomcp gains over direct at mid clutter cannot be told "
        f"from what it gains at {' or '.join(unsure)} clutter."
    )
