"""Land: survival by clutter and budget, and habit against planning (Fig. 3a, b and j)."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Figure, Finding, Note, Table, plots
from decisionsim.stats.inference import rank_tests
from decisionsim.studies.gridworld import curves, published
from decisionsim.studies.gridworld.data import (
    HABIT_SIZE,
    MAP,
    PERCENT,
    POINTS,
    SPAWN,
    GridworldData,
    by_clutter,
    largest,
    mean_gap,
    per_map,
    per_unit,
)

MEASURES = {
    "survived": "Survival, timeouts left out (%)",
    "of_all": "Survival, of all episodes (%)",
    "timed_out": "Timeouts (%)",
}
OMNISCIENT = {"env.predator.omniscient": True}


def survival(data: GridworldData) -> Iterator[Finding]:
    """Fig. 3a and b, with their tests and claims."""
    if not data.budgets:
        return
    maps, cells = data.maps, data.land("planner")
    table = pd.concat(
        plots.estimates(
            per_unit(cells, MAP, measure).reset_index(), ["entropy"], budget, within=PERCENT
        ).assign(budget=budget, measure=measure)
        for measure in MEASURES
        for budget in data.budgets
    )
    gain = plots.estimates(maps, ["entropy"], "benefit", within=POINTS).dropna(subset="mean")
    figure, axes = plots.panels(4 if len(gain) else 3, 2 if len(gain) else 3, size=(3.6, 2.3))
    for axis, (measure, label) in zip(axes, MEASURES.items(), strict=False):
        plots.lines(axis, table[table["measure"] == measure], "entropy", "budget")
        axis.set(ylabel=label)
    if (top := data.budgets[-1]) in published.ON_LAND:
        style = {"color": "black", "ls": ":", "label": f"{top}, published"}
        axes[0].plot(published.LEVELS, published.ON_LAND[top], **style)
    for axis in axes[:3]:
        axis.set_ylim(0, axes[0].get_ylim()[1] if axis is axes[1] else None)
    if len(gain):
        plots.lines(axes[3], gain, "entropy")
        axes[3].axhline(0, color="black", lw=0.6)
        axes[3].set(ylabel="Planning benefit (points)")
    plots.legend(figure)
    caption = (
        "Fig. 3a and b. The authors leave timeouts out of survival (a), and the claims use that "
        "measure. Planning benefit is its mean gain from one budget to the next. Means with 95 % "
        "intervals across maps."
    )
    shown = pd.concat([table, gain.assign(measure="benefit")])
    yield Figure("clutter_survival", "Survival by clutter", caption, figure, shown)

    spawns = len(data.all_spawns("planner").drop_duplicates(SPAWN))
    yield Note(
        f"On land, {len(data.trapped):,} of {spawns:,} spawns are left out for every agent, "
        "because the predator stayed within 2 cells of them in most of the best planner's "
        f"episodes. The authors left out {published.TRAPPED_SPAWNS} of 1,000 as trapped."
    )
    measured = {"survival": "planner", "planning benefit": "benefit"}
    tests = pd.concat(
        rank_tests(by_clutter(maps, c)).assign(measure=m) for m, c in measured.items()
    )
    if len(tests):
        caption = "Across maps; pairs are corrected by Bonferroni's method."
        yield Table("clutter_tests", "Tests between levels of clutter", caption, tests)

    ends, lacks = maps.reindex(columns=[100, 5000]), data.planner_lacks(100, 1000, 5000)
    yield published.BUDGET_GAIN.claim(
        "Land: survival at budget 5,000 exceeds that at budget 100 (points)",
        mean_gap(ends[5000] - ends[100]),
        lacks,
    )
    what = "Land: survival at budget 5,000 (points)"
    yield from curves.peak_claims(maps, 5000, what, data.planner_lacks(5000))
    yield from curves.peak_claims(maps, "benefit", "Land: planning benefit (points)", lacks)


def habit_against_planning(data: GridworldData) -> Iterator[Finding]:
    """Fig. 3j, with its claims."""
    habit, omniscient = data.land("habit"), data.all_spawns("habit", OMNISCIENT)
    if not data.budgets or habit.empty:
        return
    series = {
        "planner": largest(data.land("planner")),
        "habit": habit,
        "Habit, omniscient predator": data.untrapped(omniscient),
    }
    table = curves.survival_curves(series, "entropy")
    table = curves.with_published(table, "entropy", data.budgets[-1])
    figure = curves.figure(table, "entropy", MEASURES["survived"])
    caption = (
        f"Fig. 3j, at {curves.simulations(data.budgets[-1])}. In the released code the habit "
        "faces an omniscient predator and the planner does not. Here both face the same one, "
        "unless the legend says otherwise. Means with 95 % intervals across maps."
    )
    yield Figure("clutter_habit", "Habit against planning", caption, figure, table)

    maps = data.maps.reindex(columns=[*MAP, "clutter", 5000, "habit"]).set_index(MAP)
    lead = by_clutter(maps.assign(lead=maps[5000] - maps["habit"]), "lead")
    lacks = data.planner_lacks(5000) or data.habit_lacks()
    text = "Land: planning beats habit at mid clutter"
    yield published.LEAD["mid"].claim(f"{text} (points)", mean_gap(lead["mid"]), lacks)
    if len(omniscient):
        unfair = maps.assign(lead=maps[5000] - per_map(data.untrapped(omniscient)))
        yield published.LEAD["mid"].claim(
            f"{text}, if only the habit's predator is omniscient (points)",
            mean_gap(by_clutter(unfair, "lead")["mid"]),
            lacks or data.lacks(omniscient, HABIT_SIZE, 10),
        )
    for level in ("low", "high"):
        yield published.LEAD[level].claim(
            f"Land: habit is about as good at {level} clutter (planner minus habit, points)",
            mean_gap(lead[level]),
            lacks,
            direction=0,
            tolerance=5,
        )
