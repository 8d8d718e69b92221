"""What Mugan and MacIver report. Figure data are in MacIver-Lab/gridworld-decisionmaking."""

from typing import Any, NamedTuple

from decisionsim.reporting import Claim, Estimate

LEVELS = [level / 10 for level in range(10)]
ON_LAND = {  # survival in per cent at each of LEVELS, by budget; Fig. 3a and j
    1000: (9.3, 12.4, 13.5, 14.8, 28.5, 30.5, 27.7, 15.9, 14.2, 22.8),
    5000: (9.3, 13.0, 16.2, 18.7, 37.6, 39.5, 32.6, 17.0, 15.7, 23.1),
    "habit": (11.2, 10.5, 10.4, 13.2, 8.8, 6.5, 11.6, 18.2, 12.1, 23.3),
}
RANGES = [1, 2, 3, 4, 5]
IN_WATER = {5000: (1.6, 4.0, 5.2, 6.9, 10.3), "habit": (1.3, 3.5, 4.5, 7.0, 9.1)}  # Fig. 2d
HYBRID = {  # in the lowest and the highest quarter by Moran's I; Fig. 4f and g
    "planned": (1.5, 18.9),
    "planner": (17.6, 34.8),
    "habit": (17.6, 13.3),
    "hybrid": (18.7, 28.4),
}
TRAPPED_SPAWNS = 19


class Published(NamedTuple):
    """A published value, and where it comes from."""

    value: float | None  # None where only a sign is known
    margin: float  # half of its 95 % interval
    source: str

    def claim(self, text: str, ours: Estimate, lacks: str, **options: Any) -> Claim:
        """The claim that our estimate agrees with this value."""
        return Claim(
            text, ours, self.value, self.margin, source=self.source, lacks=lacks, **options
        )


def _data(figure: str, value: float, margin: float) -> Published:
    return Published(value, margin, f"Fig. {figure}, from the authors' figure data")


def _peak(figure: str, *gaps: tuple[float, float]) -> dict[str, Published]:
    """Mid clutter minus low, and minus high."""
    return {level: _data(figure, *gap) for level, gap in zip(("low", "high"), gaps, strict=True)}


RANGE_GAIN = _data("2a", 8.7, 1.2)
WATER_BUDGET_GAIN = _data("2a", 5.59, 0.48)
RANGE_BENEFIT = _data("2b", 2.91, 0.53)
WATER_LEAD = _data("2d", 0.56, 0.85)

BUDGET_GAIN = _data("3a", 8.4, 1.7)
PEAKS: dict[str | int, dict[str, Published]] = {
    1000: _peak("3a", (16.4, 4.1), (11.3, 5.2)),
    5000: _peak("3a", (22.2, 5.0), (17.9, 5.9)),
    "benefit": _peak("3b", (8.1, 2.3), (9.6, 3.2)),
    "complexity": _peak("3c", (0.379, 0.079), (0.246, 0.039)),
    "occupancy": _peak("3h", (12.8, 5.6), (34.8, 7.4)),
    "morans_i": _peak("4e", (0.099, 0.025), (0.107, 0.031)),
    # The authors approximate a graph edit distance, in other units than our count of edges.
    "distance": dict.fromkeys(("low", "high"), Published(None, 0, "Fig. 3i")),
}
LEAD = {
    "low": _data("3j", 3.0, 1.9),
    "mid": _data("3j", 27.6, 4.2),
    "high": _data("3j", 0.75, 3.6),
}

CLUSTERING = Published(0.614, 0.09, "the figure data; the text calls its 0.61 Pearson's")
PREY_CENTRALITY = Published(-0.55, 0, "Results, on Fig. 4b")
PREDATOR_CENTRALITY = Published(None, 0, "Results, on Fig. 4b")
MORE_PLANNED = _data("4f", 17.4, 4.4)
HYBRID_MINUS_PLANNER = _data("4g", -6.5, 2.9)
HYBRID_MINUS_HABIT = _data("4g", 15.1, 5.4)

HABITAT_GAPS = {  # terrestrial minus the other
    ("complexity", "coastal"): _data("5b", 0.301, 0.087),
    ("complexity", "structured"): _data("5b", 0.181, 0.048),
    ("benefit", "coastal"): _data("5c", 3.5, 2.0),
    ("benefit", "structured"): _data("5c", 4.7, 2.9),
}
HABITAT_LEAD = _data("5d", 13.4, 3.3)  # in terrestrial maps
SHORT_SIGHT = Published(None, 0, "Results, on Supplementary Fig. 6")
