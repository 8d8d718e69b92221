"""The hybrid of habit and planning (Fig. 4f and g), under each reading of its rule."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from decisionsim.reporting import Estimate, Figure, Finding, Table, plots
from decisionsim.studies.gridworld import published
from decisionsim.studies.gridworld.data import (
    HABIT_SIZE,
    MAP,
    PERCENT,
    POINTS,
    SURVIVAL,
    GridworldData,
    largest,
    mean_gap,
    per_map,
)

NAMES = {"next_cell": "hybrid", "paper": "Hybrid, printed rule"}
QUARTERS = ("lowest", "highest")
READINGS = list(product(("max", "length", "sd"), ("zero", "one_sided")))


def _quarters(data: GridworldData) -> pd.DataFrame:
    """The quarters of the maps with the lowest and the highest Moran's I."""
    maps = data.maps.dropna(subset="morans_i").set_index(MAP).sort_values("morans_i", kind="stable")
    count = len(maps) // 4
    ends = maps[:count], maps[len(maps) - count :]
    return pd.concat(end.assign(quarter=name) for end, name in zip(ends, QUARTERS, strict=True))


def _more_planned(maps: pd.DataFrame, planned: pd.Series) -> tuple[float, float, Estimate]:
    low, high = (planned.reindex(maps.index[maps["quarter"] == name]) for name in QUARTERS)
    return low.mean(), high.mean(), Estimate.difference(high, low).within(*POINTS)


def _figure(maps: pd.DataFrame, rules: dict[str, pd.DataFrame]) -> Figure:
    values = {
        ("planned", "planned", NAMES[rule]): per_map(cells, "planned")
        for rule, cells in rules.items()
    }
    values["survived", "planner", "planner"] = maps["planner"]
    values["survived", "habit", "habit"] = maps["habit"]
    values |= {("survived", "hybrid", NAMES[rule]): per_map(x) for rule, x in rules.items()}
    table = pd.concat(
        plots.estimates(maps.assign(value=each), ["quarter"], "value", within=PERCENT)[::-1].assign(
            measure=measure, agent=name, published=published.HYBRID[key]
        )
        for (measure, key, name), each in values.items()
    ).dropna(subset="mean")
    figure, axes = plots.panels(2)
    labels = {"planned": "Moves planned (%)", "survived": SURVIVAL}
    for axis, (measure, label) in zip(axes, labels.items(), strict=True):
        rows = table[table["measure"] == measure]
        plots.bars(axis, rows, "quarter", "agent")
        middles = [bar.get_center()[0] for bar in axis.patches]
        style = {"mfc": "white", "mec": "black", "label": "published", "zorder": 4}
        axis.plot(middles, rows["published"], "D", **style)
        axis.set(xlabel="Quarter of the maps by Moran's I", ylabel=label)
    plots.legend(figure)
    caption = (
        "Fig. 4f and g. The hybrid returns to habit when its cell is more open than the next one "
        "or, by the printed rule, than all its neighbours. Means with 95 % intervals across maps."
    )
    return Figure("hybrid", "Hybrid control", caption, figure, table)


def control(data: GridworldData) -> Iterator[Finding]:
    """Fig. 4f and g, with their claims."""
    every_spawn = largest(data.all_spawns("hybrid"))
    rules = dict(list(data.untrapped(every_spawn).groupby("switch_back")))
    if not rules or (maps := _quarters(data)).empty:
        return
    yield _figure(maps, rules)
    high = maps[maps["quarter"] == "highest"]
    for rule, cells in rules.items():
        name = NAMES[rule].capitalize()
        design = HABIT_SIZE | {"budget": [5000]}
        lacks = data.lacks(every_spawn[every_spawn["switch_back"] == rule], design, 1)
        lacks = lacks or data.terrain_lacks or data.planner_lacks(5000)
        yield published.MORE_PLANNED.claim(
            f"{name}: plans more of its moves where eigencentrality is clustered (points)",
            _more_planned(maps, per_map(cells, "planned"))[2],
            lacks,
        )
        top = high.reindex(columns=[5000])[5000]
        yield published.HYBRID_MINUS_PLANNER.claim(
            f"{name}: comes near the planner there (hybrid minus planner, points)",
            mean_gap(per_map(cells) - top),
            lacks,
        )
        yield published.HYBRID_MINUS_HABIT.claim(
            f"{name}: beats habit there (points)",
            mean_gap(per_map(cells) - high["habit"]),
            lacks or data.habit_lacks(),
        )


def readings(data: GridworldData) -> Iterator[Finding]:
    """A table of the readings of the rule, at the size of the first that is not the default."""
    changes = [{"agent.scale": scale, "agent.border": border} for scale, border in READINGS]
    others = pd.concat(data.land("hybrid", each) for each in changes[1:])
    if others.empty or (maps := _quarters(data)).empty:
        return
    size = {key: others[key].iloc[0] for key in ("budget", *HABIT_SIZE)}
    rows = []
    for reading, each in zip(READINGS, changes, strict=True):
        for rule, cells in data.land("hybrid", each, **size).groupby("switch_back"):
            low, high, gap = _more_planned(maps, per_map(cells, "planned"))
            rows.append((*reading, rule, low, high, *gap))
    columns = ["scale", "border", "switch_back", *QUARTERS, "difference", "low", "high"]
    theirs = " and ".join(map(str, published.HYBRID["planned"]))
    caption = (
        "Per cent of moves planned in the lowest and the highest quarter of the maps by Moran's I "
        f"(published: {theirs}), at {size['budget']:,.0f} simulations, and their difference with "
        "its 95 % interval."
    )
    table = pd.DataFrame(rows, columns=columns)
    yield Table("hybrid_readings", "Readings of the hybrid's rule", caption, table)
