"""The hybrid agent, short sight, and other rules than ours."""

from collections.abc import Iterator, Mapping

import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, plots
from decisionsim.studies.gridworld.data import (
    ENTROPY,
    MAP,
    PERCENT,
    POINTS,
    PRIOR_VISITS,
    RANGE,
    SURVIVAL,
    Data,
    mean_gap,
    per_map,
)

AS_WRITTEN = {
    "agent.prior_visits": 0,
    "agent.temperature": 1,
    "agent.reuse_tree": True,
    "agent.tree_observation": "cell",
}


def priors(data: Data) -> Iterator[Finding]:
    rows = [(env, ours, PRIOR_VISITS[env][0]) for env, ours in data.prior_visits.items()]
    if any(ours != theirs for _, ours, theirs in rows):
        caption = "The planners of this section started with other priors than the authors' did."
        table = pd.DataFrame(rows, columns=["env", "agent.prior_visits", "in the authors' code"])
        yield Table("prior_visits", "Prior visits", caption, table)


def hybrid(data: Data) -> Iterator[Finding]:
    rules = dict(list(data.land("hybrid").groupby("switch_back")))
    maps = data.maps.dropna(subset="morans_i").set_index(MAP).sort_values("morans_i", kind="stable")
    if not rules or len(maps) < 4:
        return
    quarter = len(maps) // 4
    maps = pd.concat(
        [maps[:quarter].assign(quarter="lowest"), maps[-quarter:].assign(quarter="highest")]
    )
    for rule, cells in rules.items():
        maps[f"hybrid, {rule}"], maps[f"planned {rule}"] = (
            per_map(cells),
            per_map(cells, "planned"),
        )
    names = ["planner", "habit", *(f"hybrid, {rule}" for rule in rules)]
    columns = {"planned": [f"planned {rule}" for rule in rules], "survived": names}
    table = pd.concat(
        plots.estimates(maps, ["quarter"], column, within=PERCENT)[::-1].assign(
            measure=measure, agent=column.replace("planned ", "hybrid, ")
        )
        for measure in columns
        for column in columns[measure]
    ).dropna(subset="mean")
    figure, axes = plots.panels(2)
    for axis, measure, label in zip(axes, columns, ("Moves planned (%)", SURVIVAL), strict=True):
        plots.bars(axis, table[table["measure"] == measure], "quarter", "agent", names)
        axis.set(xlabel="Quarter of the maps by Moran's I", ylabel=label)
    plots.legend(figure)
    caption = "Fig. 4f and g. next_cell and paper are the two rules for switching back to habit."
    yield Figure("hybrid", "Hybrid control", caption, figure, table)

    low, high = (maps[maps["quarter"] == name] for name in ("lowest", "highest"))
    for rule in rules:
        agent, planned = f"hybrid, {rule}", f"planned {rule}"
        yield Claim(
            f"Hybrid ({rule}): plans more where eigencentrality is clustered (points)",
            Estimate.difference(high[planned], low[planned]).within(*POINTS),
        )
        yield Claim(
            f"Hybrid ({rule}): matches the planner there (hybrid minus planner, points)",
            mean_gap(high[agent] - high["planner"]),
            published=0,
            direction=0,
            resolution=5,
        )


def short_sight(data: Data) -> Iterator[Finding]:
    cells = {agent: data.cells(agent=agent, env="terrestrial") for agent in ("planner", "habit")}
    if not data.budgets or cells["planner"]["range"].isna().all():
        return
    cells["planner"] = cells["planner"][cells["planner"]["budget"] == data.budgets[-1]]
    mid = data.routes[data.routes["clutter"] == "mid"]
    chosen = mid.nlargest(len(mid) // 2, "occupancy")[MAP]
    maps = pd.concat(
        part.merge(chosen)
        .groupby([*MAP, "range"], dropna=False)["survived"]
        .mean()
        .reset_index()
        .assign(agent=agent)
        for agent, part in cells.items()
    )
    if maps["range"].isna().all():
        return
    maps = maps.assign(sight=maps["range"].astype("string").fillna("unlimited")).sort_values(
        "range"
    )
    table = plots.estimates(maps, ["sight", "agent"], "survived", 100, within=PERCENT)
    figure, (axis,) = plots.panels(size=(4.6, 3))
    plots.bars(axis, table, "sight", "agent", list(cells))
    axis.set(xlabel=RANGE, ylabel=SURVIVAL)
    plots.legend(figure)
    caption = f"Supplementary Fig. 6: the {len(chosen)} mid-clutter maps of most varied paths."
    yield Figure("short_sight", "Short sight in clutter", caption, figure, table)

    wide = 100 * maps.pivot_table(index=MAP, columns=["agent", "sight"], values="survived")
    wide = wide.reindex(columns=pd.MultiIndex.from_product([list(cells), ["5", "unlimited"]]))
    yield Claim(
        "Short sight: planning with unlimited sight beats planning at range 5 (points)",
        mean_gap(wide["planner", "unlimited"] - wide["planner", "5"]),
    )
    yield Claim(
        "Short sight: planning at range 5 is level with habit (planner minus habit, points)",
        mean_gap(wide["planner", "5"] - wide["habit", "unlimited"]),
        published=0,
        direction=0,
        resolution=5,
    )


def survival_curves(series: Mapping[str, pd.DataFrame], x: str, unit: list[str]) -> pd.DataFrame:
    parts = (
        cells.groupby([*unit, x])["survived"].mean().reset_index() for cells in series.values()
    )
    return pd.concat(
        plots.estimates(part, [x], "survived", 100, within=PERCENT).assign(series=name)
        for name, part in zip(series, parts, strict=True)
        if len(part)
    )


def as_written(data: Data) -> Iterator[Finding]:
    water = AS_WRITTEN | {"env.predator.pounce": True, "env.spawn_exclusion": 1}
    worlds = {
        ("range", "spawn", RANGE): [
            data.cells("gridworld", c, agent="planner", env="aquatic") for c in (water, {})
        ],
        ("entropy", "map", ENTROPY): [
            data.land("planner", c) for c in (AS_WRITTEN | {"env.spawn_exclusion": 0}, {})
        ],
    }
    worlds = {key: pair for key, pair in worlds.items() if len(pair[0])}
    if not worlds:
        return
    figure, axes = plots.panels(len(worlds))
    tables = []
    for axis, ((x, unit, label), (text, default)) in zip(axes, worlds.items(), strict=True):
        series = {
            f"{rules}, {budget}": cells[cells["budget"] == budget]
            for budget in sorted(text["budget"].unique())[-2:]
            for rules, cells in (("as written", text), ("our rules", default))
        }
        tables.append(survival_curves(series, x, ["seed", unit]))
        plots.lines(axis, tables[-1], x, "series", list(series))
        axis.set(xlabel=label, ylabel=SURVIVAL, ylim=(0, None))
    plots.legend(figure, "Rules, simulations per move")
    caption = "The planner under the rules of the paper's text, beside those of the other figures."
    yield Figure("as_written", "The rules as written", caption, figure, pd.concat(tables))
