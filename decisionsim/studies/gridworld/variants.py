"""Other priors than the authors', and the rules as the paper's text gives them."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Figure, Finding, Table, plots
from decisionsim.studies.gridworld import curves
from decisionsim.studies.gridworld.data import SURVIVAL, GridworldData
from decisionsim.studies.gridworld.settings import AS_WRITTEN, PRIOR_VISITS


def priors(data: GridworldData) -> Iterator[Finding]:
    """A table of the planners' prior visits, if they are not the authors'."""
    rows = [(env, ours, PRIOR_VISITS[env][0]) for env, ours in data.prior_visits.items()]
    if any(ours != theirs for _, ours, theirs in rows):
        caption = "The planners of this section started with other priors than the authors' did."
        table = pd.DataFrame(rows, columns=["env", "agent.prior_visits", "in the authors' code"])
        yield Table("prior_visits", "Prior visits", caption, table)


def as_written(data: GridworldData) -> Iterator[Finding]:
    """Survival under the rules of the paper's text, beside ours."""
    water = AS_WRITTEN | {"env.predator.pounce": True, "env.spawn_exclusion": 1}
    worlds = {
        "range": [data.cells("gridworld", c, agent="planner", env="aquatic") for c in (water, {})],
        "entropy": [  # its spawns are others than those found trapped
            data.all_spawns("planner", c) for c in (AS_WRITTEN | {"env.spawn_exclusion": 0}, {})
        ],
    }
    worlds = {x: pair for x, pair in worlds.items() if len(pair[0])}
    if not worlds:
        return
    figure, axes = plots.panels(len(worlds))
    tables = []
    for axis, (x, pair) in zip(axes, worlds.items(), strict=True):
        budgets = sorted(pair[0]["budget"].unique())[-2:]
        table = pd.concat(
            curves.survival_curves({"Planner": part}, x).assign(budget=int(budget), rules=rules)
            for rules, cells in zip(("our rules", "the text's rules"), pair[::-1], strict=True)
            for budget in budgets
            if len(part := cells[cells["budget"] == budget])
        )
        plots.lines(axis, table, x, "budget", dashes="rules")
        axis.set(title="Water" if x == "range" else "Land", ylabel=SURVIVAL, ylim=(0, None))
        tables.append(table.drop(columns=["agent", "values"]))
    plots.legend(figure)
    caption = (
        "The planner under the rules of the paper's text, beside those of the other figures. "
        "Trapped predators are not left out. Means with 95 % intervals."
    )
    yield Figure("as_written", "The rules as written", caption, figure, pd.concat(tables))
