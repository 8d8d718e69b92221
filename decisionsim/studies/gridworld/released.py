"""The rules of the authors' released code, and what each adds to the lead of planning."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.studies.gridworld import aquatic, curves, published, settings
from decisionsim.studies.gridworld.data import (
    HABIT_SIZE,
    MAP,
    MID_LEVELS,
    SPAWN,
    GridworldData,
    largest,
    mean_gap,
    per_map,
    per_unit,
    with_clutter,
    without_timeouts,
)
from decisionsim.studies.gridworld.settings import RELEASED_HABIT, RELEASED_PLANNER

MID_EPISODES, OTHER_EPISODES, WATER_RUNS = 20, 10, 3
"""The sizes of ``mugan_as_released``."""
Steps = dict[str, tuple[pd.DataFrame, pd.DataFrame]]
"""For each step, the planner's cells and the habit's."""


def _planner(data: GridworldData) -> pd.DataFrame:
    """On land. At 5,000 simulations the authors' script counts a prey that was caught on the goal
    as a survivor, and so does ``survived``. ``unharmed`` does not."""
    cells = data.all_spawns("planner", RELEASED_PLANNER)
    cells, top = cells.assign(unharmed=cells["survived"]), cells.index[cells["budget"] == 5000]
    if len(top):
        paths = data.sweep.frame(["prey_path"], cells=top.to_numpy()).set_index("cell")["prey_path"]
        north, east, south, west = map(paths.str.count, "NESW")  # it never walks into a wall
        arrived = ((north - south == 14) & (east == west)).groupby("cell").mean()
        cells.loc[top, "survived"] = without_timeouts(arrived, cells.loc[top, "timed_out"])
    return cells


def _habit(data: GridworldData, **wanted: int) -> pd.DataFrame:
    """On land, with a second step that always chases only above 15 blocked cells."""
    sparse = data.all_spawns(
        "habit", RELEASED_HABIT | {"env.predator.second_step": "same"}, **wanted
    )
    dense = data.all_spawns("habit", RELEASED_HABIT, **wanted)
    return pd.concat([sparse[sparse["entropy"] < 0.35], dense[dense["entropy"] > 0.35]])


def _in_water(data: GridworldData, agent: str) -> pd.DataFrame:
    cells = pd.concat(
        data.cells(changes=settings.released_in_water(agent, reach), agent=agent, env="aquatic")
        for reach in published.RANGES
    )
    if agent == "habit" and len(cells):  # the authors report the best of three runs
        runs = data.sweep.frame(["replicate", "survived"], cells=cells.index.to_numpy())
        best = runs[runs["replicate"] < WATER_RUNS].groupby("cell")["survived"].max()
        return cells.assign(survived=best)
    return cells


def in_water(data: GridworldData) -> Iterator[Finding]:
    """Fig. 2d and its claims, under the released rules."""
    planner, habit = (_in_water(data, agent) for agent in ("planner", "habit"))
    if planner.empty:
        return
    figure = curves.figure(table := aquatic.against_habit(planner, habit), "range")
    caption = (
        f"Fig. 2d, at {curves.simulations(planner['budget'].max())}, under the rules of the "
        "released code, which takes the best of the habit's three runs. "
        "Means with 95 % intervals across spawns."
    )
    yield Figure("released_water", "The released rules in water", caption, figure, table)
    yield from aquatic.claims(data, "Water, as released", planner, habit, WATER_RUNS)


def on_land(data: GridworldData) -> Iterator[Finding]:
    """Fig. 3j and its claims, under the released rules."""
    planner = _planner(data)
    if planner.empty:
        return
    kept, budgets = data.untrapped(planner), sorted(planner["budget"].unique())[-2:]
    figure, axes = plots.panels(len(budgets), sharey=True)
    tables = []
    for axis, budget in zip(axes, budgets, strict=True):
        series = {
            "planner": kept[kept["budget"] == budget],
            "habit": data.untrapped(_habit(data, library=budget)),
        }
        ours = curves.survival_curves(series, "entropy")
        tables.append(curves.with_published(ours, "entropy", budget))
        plots.lines(axis, tables[-1], "entropy", "agent", dashes="values")
        axis.set_title(curves.simulations(budget))
    axes[0].set(ylabel="Survival, timeouts left out (%)", ylim=(0, None))
    plots.legend(figure)
    caption = (
        "Fig. 3j under the rules of the released code. Our habit replays the planner beside it, "
        "and the published one that of 5,000 simulations. Means with 95 % intervals across maps."
    )
    shown = pd.concat(t.assign(budget=b) for t, b in zip(tables, budgets, strict=True))
    yield Figure("released_land", "The released rules on land", caption, figure, shown)

    maps = with_clutter(per_unit(kept, MAP).reset_index())
    what = "Land, as released: survival at budget 1,000 (points)"
    lacks = data.lacks(planner, {"budget": [1000]}, OTHER_EPISODES)
    yield from curves.peak_claims(maps, 1000, what, lacks)

    habit, mid = _habit(data, library=5000), planner[planner["entropy"].isin(MID_LEVELS)]
    size = HABIT_SIZE | {"library_episodes": [MID_EPISODES]}
    lead = per_map(data.untrapped(mid[mid["budget"] == 5000])) - per_map(data.untrapped(habit))
    yield published.LEAD["mid"].claim(
        "Land, as released: planning beats habit at mid clutter (points)",
        mean_gap(lead),
        data.lacks(mid, {"budget": [5000]}, MID_EPISODES, MID_LEVELS)
        or data.lacks(habit, size, 10, MID_LEVELS),
    )


def _steps(data: GridworldData) -> Steps:
    """Empty unless the sweep has every rule's step."""
    last = data.all_spawns("habit", RELEASED_HABIT | {"agent.library.predator.second_step": None})
    if last.empty:
        return {}
    size = {key: last[key].iloc[0] for key in HABIT_SIZE}

    def pair(shared: settings.Setting, own: settings.Setting) -> tuple[pd.DataFrame, pd.DataFrame]:
        planner = data.all_spawns("planner", shared, budget=size["library"])
        return planner, data.all_spawns("habit", shared | own, **size)

    shared: settings.Setting = {}
    own: settings.Setting = {}
    planner, habit = pair(shared, own)
    of_all = planner.assign(survived=planner["of_all"])
    steps = {
        f"Our rules, at {size['library']:,.0f} simulations": (of_all, habit),
        "Timeouts are left out": (planner, habit),
    }
    for so_far, rules in ((shared, settings.SHARED_RULES), (own, settings.HABIT_RULES)):
        for name, rule in rules.items():
            so_far |= rule
            steps[name] = pair(shared, own)
    if any(cells.empty for both in steps.values() for cells in both):
        return {}
    planner, habit = largest(_planner(data)), _habit(data, library=5000)
    if size["library"] < 5000 == planner["budget"].max() and len(habit):
        steps["5,000 simulations"] = planner.assign(survived=planner["unharmed"]), habit
        steps["Caught on the goal counts as survived"] = planner, habit
    return steps


def _by_step(data: GridworldData, steps: Steps) -> pd.DataFrame:
    """Means and intervals across the mid-clutter maps, on the spawns that every step has."""
    columns = {
        (agent, name): data.untrapped(cells).groupby(SPAWN)["survived"].mean()
        for name, both in steps.items()
        for agent, cells in zip(("planner", "habit"), both, strict=True)
    }
    maps = 100 * pd.DataFrame(columns).dropna().groupby(MAP).mean()
    maps = maps[maps.index.get_level_values("entropy").isin(MID_LEVELS)]
    lead = maps["planner"] - maps["habit"]
    change = lead.diff(axis="columns")
    rows = [
        (
            *(name, maps["planner", name].mean(), maps["habit", name].mean()),
            *(*mean_gap(lead[name]), *mean_gap(change[name]), len(maps)),
        )
        for name in steps
    ]
    limits = [f"{name}{end}" for name in ("lead", "change") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["step", "planner", "habit", *limits, "maps"])


def rule_by_rule(data: GridworldData) -> Iterator[Finding]:
    """What each released rule adds to the lead of planning over habit."""
    if not (steps := _steps(data)) or not (table := _by_step(data, steps))["maps"][0]:
        return
    theirs, margin = published.LEAD["mid"].value or 0, published.LEAD["mid"].margin
    figure, axes = plots.panels(2, size=(3.4, 3.2), sharey=True)
    places = np.arange(len(table))
    labels = {"lead": "Planner minus habit (points)", "change": "Change at this step (points)"}
    for axis, (name, label) in zip(axes, labels.items(), strict=True):
        axis.axvline(0, color="black", lw=0.6)
        axis.hlines(places, table[f"{name}_low"], table[f"{name}_high"], color=plots.INK, lw=0.8)
        axis.plot(table[name], places, "o", color=plots.INK, label="ours")
        axis.set(xlabel=label, ylim=(len(table) - 0.5, -0.5))
        axis.grid(axis="y", color="0.92")
    axes[0].axvspan(theirs - margin, theirs + margin, color="0.88", lw=0, zorder=0)
    axes[0].axvline(theirs, color="black", ls=":", label="published, with its interval")
    axes[0].set_yticks(places, table["step"])
    plots.legend(figure)
    caption = (
        "The lead of planning over habit at mid clutter. Each step adds one rule of the authors' "
        "code to all those above it, on the same maps and spawns. So the changes add up, but "
        "each depends on the order. Means with 95 % intervals across maps."
    )
    yield Figure("rule_by_rule", "Where the lead of planning comes from", caption, figure, table)
    table = table.assign(percent_of_published=100 * table["change"].fillna(table["lead"]) / theirs)
    caption = "Survival in per cent; the lead, and its change from the row above, in points."
    yield Table("rule_by_rule_steps", "The lead of planning, rule by rule", caption, table)
    yield Note(_summary(table))


def _summary(table: pd.DataFrame) -> str:
    def interval(row: pd.Series, name: str) -> str:
        value, low, high = Estimate(*row[[name, f"{name}_low", f"{name}_high"]])
        return f"{value:.1f} points" + (f" ({low:.1f} to {high:.1f})" if np.isfinite(low) else "")

    first, last, most = table.iloc[0], table.iloc[-1], table.iloc[table["change"].argmax()]
    return (
        f"At mid clutter, planning leads habit by {interval(first, 'lead')} under our rules and by "
        f"{interval(last, 'lead')} after all steps; {published.LEAD['mid'].value} were published. "
        f'The largest step, "{most["step"]}", adds {interval(most, "change")}.'
    )
