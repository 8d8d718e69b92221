"""How long agents take to learn what a food is worth, and how many never do."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Figure, Finding, Sweep, plots
from decisionsim.studies.food.data import (
    FOODS,
    HALVES,
    MIXED,
    MOST_WORLDS,
    basis,
    by_world,
    examples,
    named_groups,
    pooled,
    varied,
)

MEASURES = {
    "time": "Time to learn (steps)",
    "learned": "Learned it (%)",
    "value": "Final value",
}
RATES = ["agent.alpha_1", "agent.alpha_2"]
LEARNERS_ONLY = "The time is a mean over the agents that did learn, where at least 1 % did."


def by_group(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """The time to learn each food, and the share that does, by group of agents."""
    cells = examples(cells, exact=True)
    if cells.empty:
        return
    table = named_groups(pooled(sweep, cells, ["env", "top", "alpha", "beta"]))
    for food, (_, end) in FOODS.items():
        own = table[table["food"] == f"{food} food"]
        if own["time"].isna().all():
            continue
        figure, panels = by_world(list(cells["env"]), 2)
        for (row, world), axis in panels.items():
            part, measure = own[own["env"] == world], list(MEASURES)[row]
            ticks = part["group"].str.replace(", ", "\n").str.replace(" = ", " ")
            part = part.assign(mean=part[measure], group=ticks)
            plots.bars(axis, part, "group", "half", list(HALVES.values()))
            axis.set(xlabel="Group of agents", ylabel=MEASURES[measure])
            axis.set_ylim(0, 100 if row else 1.05 * own["time"].max())
        plots.legend(figure)
        caption = f"Agents by learning rate α and responsivity β. {LEARNERS_ONLY} "
        title = f"Time to learn the {food} food"
        yield Figure(f"food_time_to_learn{end}", title, caption + basis(sweep, cells), figure, own)


def by_rate(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """Learning against its rate, where all agents have one rate and responsivity 1."""
    cells = varied(cells, [*RATES, MIXED])
    cells = cells[(cells[RATES[0]] == cells[RATES[1]]) & ~cells[MIXED]]
    worlds = [name for name, n in cells["env"].value_counts().sort_index().items() if n > 1]
    cells = cells[cells["env"].isin(worlds := worlds[:MOST_WORLDS])]
    if cells.empty:
        return
    table = pooled(sweep, cells, ["env", "top", "alpha"])
    table["half"] = table.pop("top").map(HALVES)
    figure, panels = by_world(list(map(str, worlds)), len(MEASURES))
    for (row, world), axis in panels.items():
        part, measure = table[table["env"] == world], list(MEASURES)[row]
        part = part.assign(mean=part[measure])
        plots.lines(axis, part, "alpha", "half", list(HALVES.values()), dashes="food")
        axis.set(xlabel="Learning rate α", ylabel=MEASURES[measure], xlim=(-0.05, 1.05))
    plots.legend(figure)
    caption = (
        f"All agents have one learning rate, and responsivity is off. {LEARNERS_ONLY} Where the "
        f"halves are alike, one line hides the other. {basis(sweep, cells, [*RATES, MIXED])}"
    )
    yield Figure("food_learning_rate", "Learning, by its rate", caption, figure, table)
