"""The figures and claims of Mugan and MacIver (2020)."""

from decisionsim.reporting import Findings, Sweep
from decisionsim.studies.gridworld import aquatic, clutter, routes, terrain, variants, yardsticks
from decisionsim.studies.gridworld.data import Data

TITLE = "Predator and prey (Mugan and MacIver 2020)"
CREDIT = (
    "After Ugurcan Mugan and Malcolm A. MacIver, Nature Communications 11, 3057. Published values "
    "are group means of the authors' figure data, with their 95 % margins. Only cells at the "
    "paper's settings enter its figures. Low, mid and high clutter are entropy 0 to 0.3, 0.4 to "
    "0.6 and 0.7 to 0.9. Intervals are across maps on land, and across spawns in water."
)


def findings(sweep: Sweep) -> Findings:
    data = Data(sweep)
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
        variants.hybrid,
        variants.short_sight,
        variants.as_written,
        yardsticks.baselines,
        yardsticks.strong_planner,
        routes.by_agent,
    ]
    return [section(data) for section in sections]
