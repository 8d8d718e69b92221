"""The study's numbers against plain recomputations: of the authors' data, and of our rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import planned, sweep

from decisionsim.reporting import Claim, Sweep
from decisionsim.studies.gridworld import clutter, published, released, settings
from decisionsim.studies.gridworld.data import GridworldData


def assert_published(theirs, first, second=None):
    """``theirs`` is the mean of ``first``, less that of ``second``, with half its interval."""
    if second is None:
        low, high = stats.ttest_1samp(first.dropna(), 0).confidence_interval()
    else:
        test = stats.ttest_ind(first.dropna(), second.dropna(), equal_var=False)
        low, high = test.confidence_interval()
    assert theirs[:2] == pytest.approx(((low + high) / 2, (high - low) / 2), rel=0.02)


def test_published_values_on_land(gridworld_data):
    maps = pd.read_csv(gridworld_data / "published_terrestrial.csv")
    for budget in (100, 1000, 5000):
        maps[budget] = 100 * maps[f"planner_{budget}"]
    maps["habit"], maps["occupancy"] = 100 * maps["habit"], 100 * maps["path_occupancy"]
    maps["benefit"] = (maps[1000] - maps[100] + 2 * (maps[5000] - maps[1000])) / 2
    maps["lead"] = maps[5000] - maps["habit"]
    levels = pd.cut(maps["entropy"], [-1, 0.35, 0.65, 1], labels=["low", "mid", "high"])
    for column, curve in published.ON_LAND.items():
        np.testing.assert_allclose(curve, maps.groupby("entropy")[column].mean(), atol=0.051)
    for column in published.PEAKS.keys() - {"distance"}:
        for level, theirs in published.PEAKS[column].items():
            assert_published(theirs, maps[column][levels == "mid"], maps[column][levels == level])
    for level, theirs in published.LEAD.items():
        assert_published(theirs, maps["lead"][levels == level])
    assert_published(published.BUDGET_GAIN, maps[5000] - maps[100])
    rho = stats.spearmanr(maps["complexity"], maps["morans_i"]).statistic
    assert published.CLUSTERING.value == pytest.approx(rho, abs=0.001)

    gaps = maps["ln_lacunarity"].fillna(np.inf)
    land = maps[gaps.between(0.23, 1.35)]
    water = {"coastal": maps[gaps >= 1.16], "structured": maps[gaps.between(0.12, 0.49)]}
    for (column, habitat), theirs in published.HABITAT_GAPS.items():
        assert_published(theirs, land[column], water[habitat][column])
    assert_published(published.HABITAT_LEAD, land["lead"])


def test_published_values_in_water_and_of_the_hybrid(gridworld_data):
    rows = pd.read_csv(gridworld_data / "published_aquatic.csv")
    rows["who"] = rows["simulations"].where(rows["agent"] == "planner", 0)
    table = 100 * rows.pivot_table("survival", ["visual_range", "spawn"], "who")
    table["habit"], table["benefit"] = table[0], (2 * table[5000] - table[1000] - table[1]) / 4
    for column, curve in published.IN_WATER.items():
        np.testing.assert_allclose(curve, table[column].groupby(level=0).mean(), atol=0.051)
    assert_published(published.RANGE_GAIN, table[5000][5] - table[5000][1])
    assert_published(published.RANGE_BENEFIT, table["benefit"][5] - table["benefit"][1])
    for theirs, other in ((published.WATER_BUDGET_GAIN, 1), (published.WATER_LEAD, "habit")):
        assert_published(theirs, (table[5000] - table[other]).groupby("spawn").mean())

    rows = pd.read_csv(gridworld_data / "published_hybrid.csv")
    rows.loc[rows["measure"] == "moves_planned", "agent"] = "planned"
    means = rows.pivot_table("mean_percent", "clustering", "agent")
    for column, pair in published.HYBRID.items():
        np.testing.assert_allclose(pair, means.loc[["low", "high"], column], atol=0.051)
    high = means.loc["high"]
    assert [
        published.MORE_PLANNED.value,
        published.HYBRID_MINUS_PLANNER.value,
        published.HYBRID_MINUS_HABIT.value,
    ] == pytest.approx(
        [
            high["planned"] - means.loc["low", "planned"],
            *high["hybrid"] - high[["planner", "habit"]],
        ],
        abs=0.051,
    )


def test_the_experiment_in_water_has_the_settings_that_the_report_asks_for():
    cells = planned("+experiment=mugan_as_released env.spawn=0 env.map=0")
    cells = [cell for cell in cells if cell["env"] == "aquatic"]
    assert len(cells) == 30
    for cell in cells:
        setting = settings.released_in_water(cell["agent"], cell["env.visual_range"])
        assert all(
            cell.get(key, value) == value for key, value in (settings.PAPER | setting).items()
        )


@pytest.mark.long
def test_survival_leaves_out_timeouts_and_trapped_predators():
    rows = sweep(
        "env.entropy=0.9 env.map=range(6) env.spawn=range(5) agent.prior_visits=1 "
        "agent.simulations=15 replicates=10 backend.workers=1"
    )
    spawns = rows.groupby(["env.map", "env.spawn"])[["survived", "caught"]].sum()
    kept = spawns.drop([(0, 2), (1, 2), (2, 2)])
    assert rows["timed_out"].any()

    class WithTraps(Sweep):
        def means(self, task=None):
            cells = super().means(task)
            is_trapped = (cells["env.spawn"] == 2) & (cells["env.map"] < 3)
            return cells.assign(predator_trapped=np.where(is_trapped, 0.6, 0.5))

    ended = (kept["survived"] / (kept["survived"] + kept["caught"])).fillna(0)
    figure, note, *others = clutter.survival(GridworldData(WithTraps("out")))
    found = figure.data.set_index("measure")["mean"]
    assert found["survived"] == pytest.approx(100 * ended.groupby("env.map").mean().mean())
    assert found["of_all"] == pytest.approx(10 * kept["survived"].groupby("env.map").mean().mean())
    assert "3 of 30" in note.text
    assert {each.verdict for each in others if isinstance(each, Claim)} == {"too little data"}


@pytest.mark.full
def test_the_steps_lead_from_our_rules_to_the_released_ones():
    small = "env.map=0,1 env.spawn=0 replicates=4 agent.library.episodes=4 backend.workers=1"
    sweep(f"+experiment=mugan_rule_by_rule_quick {small}")
    top = "agent.simulations=5000 agent.library.simulations=5000"
    mid = "'where=env == \"terrestrial\" and env.entropy > 0.35 and env.entropy < 0.65'"
    rows = sweep(f"+experiment=mugan_as_released {small} {top} {mid}")
    data = GridworldData(Sweep("out"))
    table = next(released.rule_by_rule(data)).data.set_index("step")
    assert len(table) == 14 and not len(data.trapped)
    assert table["lead"].iloc[0] + table["change"].sum() == pytest.approx(table["lead"].iloc[-1])

    last = rows[rows["agent.simulations"].eq(5000) & ~rows["timed_out"].eq(1)]
    arrived = [
        grid.walk(grid.start, path)[-1] == grid.goal
        for grid, path in zip(map(data.grid, _places(data, last)), last["prey_path"], strict=True)
    ]
    means = 100 * last.assign(arrived=arrived).groupby("cell_id")[["survived", "arrived"]].mean()
    np.testing.assert_allclose(table["planner"][-2:], means.mean())
    omniscient = rows[rows["agent.library.simulations"].eq(5000)]
    assert table["habit"].iloc[-1] == pytest.approx(100 * omniscient["survived"].mean())


def _places(data, rows):
    return pd.Index(data.sweep.cells.table["cell_id"].to_pylist()).get_indexer(rows["cell_id"])
