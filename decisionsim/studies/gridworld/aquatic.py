"""Open water: survival by visual range and budget (Fig. 2)."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Claim, Figure, Finding, Table, plots
from decisionsim.stats.inference import rank_tests
from decisionsim.studies.gridworld import curves, published
from decisionsim.studies.gridworld.data import (
    PERCENT,
    POINTS,
    SURVIVAL,
    GridworldData,
    benefit,
    largest,
    mean_gap,
    per_unit,
)

UNIT = ["range", "seed", "spawn"]
BUDGETS = [1, 10, 100, 1000, 5000]
WORLDS: dict[str, int | list[int]] = {"range": published.RANGES, "spawn": 20}
LIBRARY = {"library": [5000], "library_episodes": [100], "library_spawns": [20]}


def _by_spawn(planner: pd.DataFrame, habit: pd.DataFrame) -> pd.DataFrame:
    table = per_unit(planner, UNIT)
    habits = 100 * habit.groupby(UNIT)["survived"].mean()
    return table.assign(benefit=benefit(table, BUDGETS), habit=habits)


def against_habit(planner: pd.DataFrame, habit: pd.DataFrame) -> pd.DataFrame:
    """The curves of Fig. 2d."""
    ours = curves.survival_curves({"planner": largest(planner), "habit": habit}, "range")
    return curves.with_published(ours, "range", planner["budget"].max())


def survival(data: GridworldData) -> Iterator[Finding]:
    """Fig. 2a, b and d under our rules, with their tests and claims."""
    planner, habit = (
        data.cells(agent=agent, env="aquatic").dropna(subset="range")
        for agent in ("planner", "habit")
    )
    if planner.empty:
        return
    table = _by_spawn(planner, habit).reset_index()
    by_budget = plots.estimates(planner, ["range", "budget"], "survived", 100, within=PERCENT)
    gain = plots.estimates(table, ["range"], "benefit", within=POINTS).dropna(subset="mean")
    figure, axes = plots.panels(2 if len(gain) else 1)
    plots.lines(axes[0], by_budget, "budget", "range")
    axes[0].set(ylabel=SURVIVAL, ylim=(0, None))
    if len(gain):
        plots.lines(axes[1], gain, "range")
        axes[1].axhline(0, color="black", lw=0.6)
        axes[1].set(ylabel="Planning benefit (points)")
    plots.legend(figure)
    caption = (
        "Fig. 2a and b. Planning benefit is the mean gain in survival from one budget to the next. "
        "Means with 95 % intervals across spawns."
    )
    shown = pd.concat([by_budget.assign(measure="survival"), gain.assign(measure="benefit")])
    yield Figure("aquatic_survival", "Survival in open water", caption, figure, shown)

    if len(habit):
        figure = curves.figure(both := against_habit(planner, habit), "range")
        budget = curves.simulations(planner["budget"].max())
        caption = f"Fig. 2d, at {budget}. Means with 95 % intervals across spawns."
        yield Figure("aquatic_habit", "Habit against planning in water", caption, figure, both)

    tests = rank_tests({f"range {r}": part["benefit"] for r, part in table.groupby("range")})
    if len(tests):
        caption = "Across spawns; pairs are corrected by Bonferroni's method."
        yield Table("aquatic_tests", "Planning benefit by visual range", caption, tests)
    yield from claims(data, "Water", planner, habit, runs=10)


def claims(
    data: GridworldData, rules: str, planner: pd.DataFrame, habit: pd.DataFrame, runs: int
) -> Iterator[Claim]:
    """The claims of Fig. 2. ``runs`` is the design's number of the habit's replicates."""
    table = _by_spawn(planner, habit).reindex(columns=[1, 5000, "benefit", "habit"])
    ranges = table.index.get_level_values("range")
    far, near = (table[ranges == reach].droplevel("range") for reach in (5, 1))
    lacks = data.sweep.lacks(planner, {"budget": BUDGETS, **WORLDS}, 100)
    if data.prior_visits.get("aquatic", 10) != 10:
        lacks = "the planner had other priors than the authors'"

    def over_ranges(gaps: pd.Series) -> pd.Series:
        return gaps.groupby(["seed", "spawn"]).mean()

    yield published.RANGE_GAIN.claim(
        f"{rules}: survival at range 5 exceeds that at range 1, budget 5,000 (points)",
        mean_gap(far[5000] - near[5000]),
        lacks,
    )
    yield published.WATER_BUDGET_GAIN.claim(
        f"{rules}: survival at budget 5,000 exceeds that at budget 1 (points)",
        mean_gap(over_ranges(table[5000] - table[1])),
        lacks,
    )
    yield published.RANGE_BENEFIT.claim(
        f"{rules}: planning benefit is greater at range 5 than at range 1 (points)",
        mean_gap(far["benefit"] - near["benefit"]),
        lacks,
    )
    yield published.WATER_LEAD.claim(
        f"{rules}: habit does as well as planning (planner minus habit, points)",
        mean_gap(over_ranges(table[5000] - table["habit"])),
        lacks or data.sweep.lacks(habit, {**LIBRARY, **WORLDS}, runs),
        direction=0,
        tolerance=3,
    )
