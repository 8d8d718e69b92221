"""Picking the cells that each figure is about, and their groups of agents."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from decisionsim.reporting import Sweep, at_setting, labels, plots

DEFAULTS = {
    "agent.alpha_1": 0.3,
    "agent.alpha_2": 0.8,
    "agent.heterogeneous_responsivity": True,
    "agent.p_switch": 0.05,
    "agent.learn_fraction": 0.95,
    "env.grid_size": 40,
    "env.p_low": 0.25,
    "env.p_high": 0.75,
    "env.palatability": None,
}
MIXED = "agent.heterogeneous_responsivity"
HALVES = {True: "top", False: "bottom"}
FOODS = {"best": ("v_high", ""), "worst": ("v_low", "_low")}
MOST_WORLDS = 3
FEWEST_LEARNERS = 0.01  # the share below which their time is not shown


def varied(cells: pd.DataFrame, keys: Sequence[str] = (), *, exact: bool = True) -> pd.DataFrame:
    """One cell for each world and setting of ``keys``, with the rest at their defaults."""
    cells = at_setting(cells, {key: value for key, value in DEFAULTS.items() if key not in keys})
    preferred = cells.sort_values("task.exact", ascending=not exact, kind="stable")
    return preferred.drop_duplicates(["env", *keys])


def examples(cells: pd.DataFrame, *, exact: bool) -> pd.DataFrame:
    """A cell for each of the first worlds: at the defaults, if those were run."""
    first = list(cells["env"].unique()[:MOST_WORLDS])
    chosen = pd.concat([varied(cells, exact=exact), cells]).drop_duplicates("env")
    return chosen[chosen["env"].isin(first)].sort_values("env", key=lambda x: x.map(first.index))


def basis(sweep: Sweep, cells: pd.DataFrame, shown: Sequence[str] = ()) -> str:
    """A caption's sentence: how the numbers were got, and at which settings but those ``shown``."""
    counts = sweep.catalog.coverage.done[cells.index[~cells["task.exact"]]]
    text = (
        f"Means over {counts.min():,} or more replicates" if len(counts) else "Exact expectations"
    )
    if len(counts) and counts.min() == counts.max():
        text = text.replace(" or more", "")
    if 0 < len(counts) < len(cells):
        text += ", or exact expectations"
    changed = [
        key
        for key, value in DEFAULTS.items()
        if key not in shown and len(at_setting(cells, {key: value})) < len(cells)
    ]
    if not changed:
        return f"{text}, with other parameters at their defaults."
    return f"{text}, at: {'; '.join(dict.fromkeys(labels(cells, ['env', *changed])))}."


def named_groups(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with their ``half`` and ``group`` in words."""
    names = [f"α = {a:g}, β = {b:g}" for a, b in zip(rows["alpha"], rows["beta"], strict=True)]
    return rows.assign(half=rows["top"].map(HALVES), group=names)


def pooled(sweep: Sweep, cells: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Per food: its final ``value``, the per cent that ``learned`` it, and their mean ``time``."""
    measures = [x for value, end in FOODS.values() for x in (value, f"share_learned{end}")]
    times = [f"time_to_learn{end}" for _, end in FOODS.values()]
    columns = ["env", "top", "alpha", "beta", "agents", *measures, *times]
    rows, parts = sweep.frame(columns, "groups", cells.index.to_numpy()), []
    for food, (value, end) in FOODS.items():
        learners = rows["agents"] * rows[f"share_learned{end}"]
        sums = rows.assign(
            value=rows["agents"] * rows[value],
            learners=learners,
            time=learners * rows[f"time_to_learn{end}"].astype(float),
        )
        sums = sums.groupby(by)[["agents", "value", "learners", "time"]].sum()
        means = {
            "value": sums["value"] / sums["agents"],
            "learned": 100 * sums["learners"] / sums["agents"],
            "time": (sums["time"] / sums["learners"]).where(
                sums["learners"] >= FEWEST_LEARNERS * sums["agents"]
            ),
        }
        parts.append(pd.DataFrame(means).reset_index().assign(food=f"{food} food"))
    return pd.concat(parts, ignore_index=True)


def by_world(worlds: Sequence[str], rows: int) -> tuple[Figure, dict[tuple[int, str], Axes]]:
    """Panels with a column for each world. Those of a row share their y axis."""
    figure, axes = plots.panels(rows * len(worlds), len(worlds), size=(2.7, 2.0))
    panels = dict(zip(((row, x) for row in range(rows) for x in worlds), axes, strict=True))
    for (row, world), axis in panels.items():
        axis.sharey(panels[row, worlds[0]])
        axis.set_title(world)
    return figure, panels
