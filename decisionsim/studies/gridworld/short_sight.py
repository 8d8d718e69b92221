"""Short sight on the mid-clutter maps with the most varied paths (Supplementary Fig. 6)."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Figure, Finding, plots
from decisionsim.studies.gridworld import curves, routes
from decisionsim.studies.gridworld.data import (
    MAP,
    MID_LEVELS,
    PERCENT,
    RANGE,
    SURVIVAL,
    GridworldData,
    mean_gap,
    per_map,
)
from decisionsim.studies.gridworld.published import SHORT_SIGHT

UNLIMITED = "unlimited"
MEASURES = {"planner": "planner", "habit": "habit", "occupancy": "planner"}
"""Columns, and the agents that they describe."""


def _on(maps: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    return cells[pd.MultiIndex.from_frame(cells[MAP]).isin(pd.MultiIndex.from_frame(maps[MAP]))]


def findings(data: GridworldData) -> Iterator[Finding]:
    """The figures and claims of Supplementary Fig. 6."""
    ranges = sorted(data.cells(agent="planner", env="terrestrial")["range"].dropna().unique())
    if not data.budgets or not ranges:
        return
    mid, top = data.routes[data.routes["clutter"] == "mid"], data.budgets[-1]
    chosen = mid.nlargest(len(mid) // 2, "occupancy")
    planners, rows = {}, []
    for reach in [*ranges, None]:
        sight = UNLIMITED if reach is None else f"{reach:.0f}"
        cells = _on(chosen, data.land("planner", range=reach, budget=top))
        if len(cells):
            planners[sight] = cells
            maps = per_map(cells).to_frame("planner")
            maps["occupancy"] = [data.occupancy(each) for _, each in cells.groupby(MAP)]
            rows.append(maps.assign(habit=per_map(data.land("habit", range=reach)), sight=sight))
    if len(rows) < 2:
        return
    maps = pd.concat(rows)
    table = pd.concat(
        plots.estimates(maps, ["sight"], column, within=PERCENT).assign(measure=column, agent=agent)
        for column, agent in MEASURES.items()
    )
    figure, axes = plots.panels(2)
    for axis, is_paths in zip(axes, (False, True), strict=True):
        part = table[(table["measure"] == "occupancy") == is_paths]
        plots.bars(axis, part, "sight", "agent", categories=list(planners))
        axis.set(xlabel=RANGE, ylabel=routes.OCCUPANCY if is_paths else SURVIVAL)
    plots.legend(figure)
    caption = (
        f"Supplementary Fig. 6a and c, on the {len(chosen)} mid-clutter maps with the most varied "
        f"paths, at {curves.simulations(top)}. Means with 95 % intervals across maps."
    )
    yield Figure("short_sight", "Short sight in clutter", caption, figure, table)

    example = {
        sight if sight == UNLIMITED else f"range {sight}": _on(chosen[:1], cells)
        for sight, cells in planners.items()
    }
    source = "Supplementary Fig. 6b, on the map with the most varied paths"
    worlds = routes.of_planners(data, {k: cells for k, cells in example.items() if len(cells)})
    yield routes.heat_maps("short_sight_paths", "Paths with short sight", source, worlds)

    far, near = (maps[maps["sight"] == sight] for sight in (UNLIMITED, "5"))
    at_five = _on(chosen, data.all_spawns("planner", range=5))
    at_five = at_five.assign(chosen=at_five.groupby(MAP).ngroup())
    design: dict[str, int | list[int]] = {"budget": [5000], "chosen": len(chosen), "spawn": 5}
    lacks = data.planner_lacks(5000, levels=MID_LEVELS)
    lacks = lacks or data.sweep.lacks(at_five, design, 50)
    yield SHORT_SIGHT.claim(
        "Short sight: planning with unlimited sight beats planning at range 5 (points)",
        mean_gap(far["planner"] - near["planner"]),
        lacks,
    )
    yield SHORT_SIGHT.claim(
        "Short sight: path occupancy is higher with unlimited sight than at range 5 (points)",
        mean_gap(far["occupancy"] - near["occupancy"]),
        lacks,
    )
    yield SHORT_SIGHT.claim(
        "Short sight: planning at range 5 is level with habit (planner minus habit, points)",
        mean_gap(near["planner"] - far["habit"]),
        lacks or data.habit_lacks(MID_LEVELS),
        direction=0,
        tolerance=5,
    )
