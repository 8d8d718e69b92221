"""Open water: survival by visual range and budget (Fig. 2)."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, plots
from decisionsim.stats.inference import rank_tests
from decisionsim.studies.gridworld.data import (
    PERCENT,
    POINTS,
    RANGE,
    SURVIVAL,
    Data,
    benefit,
    mean_gap,
    per_unit,
)

UNIT = ["range", "seed", "spawn"]
BUDGETS = [1, 10, 100, 1000, 5000]
# By the highest budget: the published value and its margin.
RANGE_GAIN = {1000: (5.7, 1.3), 5000: (8.7, 1.1)}
BUDGET_GAIN = {100: (0.46, 0.21), 1000: (4.45, 0.47), 5000: (5.59, 0.48)}


def survival(data: Data) -> Iterator[Finding]:
    planner, habit = (
        data.cells(agent=agent, env="aquatic").dropna(subset="range")
        for agent in ("planner", "habit")
    )
    if planner.empty:
        return
    table = per_unit(planner, UNIT)
    budgets, top = list(table), table.columns[-1]
    table = table.assign(benefit=benefit(table), habit=100 * habit.groupby(UNIT)["survived"].mean())
    table = table.reset_index()

    curves = pd.concat(
        plots.estimates(
            table, ["range"], column, within=POINTS if column == "benefit" else PERCENT
        ).assign(series=str(column))
        for column in [*budgets, "habit", "benefit"]
    ).dropna(subset="mean")
    shown = {
        "Planner, by simulations per move": list(map(str, budgets)),
        "Planning benefit": ["benefit"],
        "Habit against planning": [str(top), "habit"],
    }
    shown = {title: names for title, names in shown.items() if names[-1] in set(curves["series"])}
    figure, axes = plots.panels(len(shown))
    for axis, (title, names) in zip(axes, shown.items(), strict=True):
        part, is_benefit = curves[curves["series"].isin(names)], names == ["benefit"]
        plots.lines(
            axis, part, "range", None if is_benefit else "series", [*map(str, budgets), "habit"]
        )
        label = "Gain per step in budget (points)" if is_benefit else SURVIVAL
        axis.set(title=title, xlabel=RANGE, ylabel=label)
    plots.legend(figure)
    caption = "Fig. 2a, b and d. Means with 95 % intervals across spawns."
    yield Figure("aquatic_survival", "Survival in open water", caption, figure, curves)

    tests = rank_tests({f"range {r}": part["benefit"] for r, part in table.groupby("range")})
    if len(tests):
        caption = "Across spawns; pairs are corrected by Bonferroni's method."
        yield Table("aquatic_tests", "Planning benefit by visual range", caption, tests)

    by_range = table.set_index(["seed", "spawn"]).groupby("range")
    far, near = (by_range.get_group(r) if r in by_range.groups else table[:0] for r in (5, 1))
    whole = set(table["range"]) == {1, 2, 3, 4, 5}
    by_spawn = table.groupby(["seed", "spawn"]).mean(numeric_only=True)
    yield Claim(
        f"Water: survival at range 5 exceeds that at range 1, budget {top} (points)",
        mean_gap(far[top] - near[top]),
        *RANGE_GAIN.get(top, (None, 0)),
    )
    yield Claim(
        f"Water: survival at budget {top} exceeds that at budget {budgets[0]} (points)",
        mean_gap(by_spawn[top] - by_spawn[budgets[0]]) if len(budgets) > 1 else Estimate(),
        *(BUDGET_GAIN.get(top, (None, 0)) if whole and budgets[0] == 1 else (None, 0)),
    )
    yield Claim(
        "Water: planning benefit is greater at range 5 than at range 1 (points)",
        mean_gap(far["benefit"] - near["benefit"]),
        *((2.91, 0.49) if budgets == BUDGETS else (None, 0)),
    )
    comparable = whole and top == 5000 and (habit["library"] == 5000).all()
    yield Claim(
        "Water: habit does as well as planning at budget 5000 (planner minus habit, points)",
        mean_gap(by_spawn[top] - by_spawn["habit"]) if comparable else Estimate(),
        0.56,
        0.85,
        direction=0,
        resolution=3,
    )
