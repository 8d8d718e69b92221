"""The figures and claims of Mugan and MacIver (2020)."""

from decisionsim.reporting import Findings, Sweep, plots
from decisionsim.studies.gridworld import (
    aquatic,
    baselines,
    clutter,
    hybrid,
    released,
    routes,
    short_sight,
    terrain,
    variants,
)
from decisionsim.studies.gridworld.data import BUDGET, ENTROPY, RANGE, GridworldData

TITLE = "Predator and prey (Mugan and MacIver 2020)"
CREDIT = (
    "A prey must cross a grid past a faster predator. It can plan each move, or follow a habit. "
    "The paper finds that planning pays most among moderately many obstacles, and little in water. "
    "After Ugurcan Mugan and Malcolm A. MacIver, Nature Communications 11, 3057. Published values "
    "are group means of the authors' figure data, with their 95 % margins. Only cells at the "
    "paper's settings enter its figures. Low, mid and high clutter are entropy 0 to 0.3, 0.4 to "
    "0.6 and 0.7 to 0.9. Intervals are across maps on land, and across spawns in water. Rows "
    "marked 'as released' take the rules of the released code; the others take ours."
)
LABELS = {
    **dict.fromkeys(("agent.simulations", "budget"), BUDGET),
    **dict.fromkeys(("env.entropy", "entropy"), ENTROPY),
    **dict.fromkeys(("env.visual_range", "range"), RANGE),
    "survived": "Survival",
    "morans_i": "Moran's I",
    "timed_out": "Timeouts",
    **{agent: agent.capitalize() for agent in ("planner", "habit", "hybrid")},
    "pomcp": "Strong planner",
    "direct": "Blind walk",
    "optimal": "Best possible",
}


def findings(sweep: Sweep) -> Findings:
    """The study's figures, tables and claims, in the report's order."""
    data = GridworldData(sweep)
    if len(data.land("hybrid")):  # the agents of that figure get the clearest colours
        plots.colours("agent", ["planner", "habit", *hybrid.NAMES.values()])
    sections = [
        variants.priors,
        aquatic.survival,
        routes.in_water,
        clutter.survival,
        clutter.habit_against_planning,
        routes.on_land,
        terrain.measures,
        terrain.centrality,
        terrain.habitats,
        hybrid.control,
        hybrid.readings,
        short_sight.findings,
        released.in_water,
        released.on_land,
        released.rule_by_rule,
        variants.as_written,
        baselines.survival,
        baselines.against_blind_walk,
        baselines.strong_planner,
        routes.by_agent,
    ]
    return [section(data) for section in sections]
