"""Summaries and tests on untidy folders: unequal replicates, holes, failures and shared trials."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from made_up import make_up, own_noise, trial_noise
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import AnovaRM
from support import cli

import decisionsim
from decisionsim import InputError
from decisionsim.reporting import Estimate, Sweep
from decisionsim.results import group_means
from decisionsim.store.folder import Folder
from decisionsim.store.parts import BARE

pytestmark = pytest.mark.filterwarnings("ignore:Unfinished", "error::RuntimeWarning")
A, B = {"agent": "a"}, {"agent": "b"}


def level_and_noise(rows):
    effects = rows["env.level"] + 3 * rows["env.spawn"]
    return rows.assign(value=effects + own_noise(rows, len(rows) + rows["agent"].eq("a").sum()))


def summary(by=None, output="value", out="out"):
    return decisionsim.summarise(out, by, outputs=[output]).to_pandas()


def test_only_settings_that_both_sides_have_are_compared():
    a = make_up("agent=a env.level=0,5 replicates=50", level_and_noise)
    b = make_up("agent=b replicates=50", level_and_noise)
    with pytest.warns(UserWarning, match=r"1 of the 2 cells of the first side \(env.level=5\)"):
        (row,) = decisionsim.compare("out", "value", A, B).to_pylist()
    expected = stats.ttest_rel(a["value"][:50], b["value"])
    assert (row["env.level"], row["t"]) == (0, pytest.approx(expected.statistic))
    with pytest.raises(InputError, match="no setting has"):
        decisionsim.compare("out", "value", A | {"env.level": 5}, B)
    asked = decisionsim.compare("out", "value", A | {"env.level": 5}, B | {"env.level": 0})
    assert asked["paired"].to_pylist() == [False]


@pytest.mark.parametrize(("sites", "across"), [("0", "replicates"), ("range(6)", "env.site")])
def test_a_further_spawn_of_one_agent_is_left_out(sites, across):
    a = make_up(f"agent=a env.site={sites} env.spawn=0,1 replicates=9", level_and_noise)
    b = make_up(f"agent=b env.site={sites} replicates=9", level_and_noise)
    with pytest.warns(UserWarning, match="env.spawn=1"):
        (row,) = decisionsim.compare("out", "value", A, B).to_pylist()
    assert row["across"] == across
    assert row["difference"] == pytest.approx(
        a.query("`env.spawn` == 0")["value"].mean() - b["value"].mean()
    )


def test_an_agent_without_an_axis_stands_against_each_of_its_values():
    make_up("agent=a,deep agent.depth=1,2 env.level=0,1 replicates=4", level_and_noise)
    found = decisionsim.compare("out", "value", {"agent": "deep"}, A).to_pandas()
    assert found[["agent.depth", "env.level"]].to_numpy().tolist() == [
        [1, 0],
        [1, 1],
        [2, 0],
        [2, 1],
    ]
    assert decisionsim.compare("out", "value", {"agent.depth": 2}, A).num_rows == 2


def test_agents_keep_their_own_values_only_where_they_have_none_in_common():
    make_up("agent=a agent.alpha=0.1,0.5 replicates=4", level_and_noise)
    make_up("agent=b agent.alpha=0.3 replicates=4", level_and_noise)
    assert decisionsim.compare("out", "value", A, B)["agent.alpha"].to_pylist() == [0.1, 0.5]
    make_up("agent=b agent.alpha=0.5 replicates=4", level_and_noise)
    with pytest.warns(UserWarning, match="Left out"):
        assert decisionsim.compare("out", "value", A, B)["agent.alpha"].to_pylist() == [0.5]


def test_samples_from_two_worlds_are_independent_and_stay_whole():
    first = make_up("env.level=0 env.site=range(4) replicates=3", level_and_noise)
    second = make_up("env.level=1 env.site=range(7) replicates=3", level_and_noise)
    (row,) = decisionsim.compare("out", "value", {"env.level": 0}, {"env.level": 1}).to_pylist()
    means = (each.groupby("env.site")["value"].mean() for each in (first, second))
    assert row["p"] == pytest.approx(stats.ttest_ind(*means, equal_var=False).pvalue)


def test_cells_weigh_equally_and_uneven_groups_are_flagged():
    def fill(rows):
        return rows.assign(value=np.where(rows["env.level"], 10.0, 0.3))

    make_up("agent=a,b env.level=0 replicates=20", fill)
    make_up("agent=a env.level=5 replicates=1000", fill)
    found = summary("agent")
    assert list(found["mean"]) == pytest.approx([5.15, 0.3])
    assert list(found["uneven"]) == [False, True]
    assert "0.3 *" in (printed := cli("aggregate out --by agent")) and "fewer settings" in printed


def test_an_agents_own_axis_does_not_make_groups_uneven():
    make_up("agent=a,deep agent.depth=1,2 env.level=0,1 replicates=3", level_and_noise)
    make_up("agent=b agent.alpha=0.7 env.level=0,1 replicates=3", level_and_noise)
    assert not summary("agent")["uneven"].any()


@pytest.mark.parametrize("shared", [1, 0.5, 0])
@pytest.mark.parametrize(
    "counts",
    [[10] * 10, *(pytest.param(x, marks=pytest.mark.long) for x in ([5, 10, 20, 40, 80], [8, 64]))],
)
def test_intervals_cover_whether_or_not_agents_share_their_trials(shared, counts):
    def fill(rows):
        agent = rows["agent.alpha"].to_numpy(int)
        noise = np.sqrt(shared) * trial_noise(rows) + np.sqrt(1 - shared) * own_noise(rows)
        rows = rows.assign(value=agent + noise, hit=noise > 0.5)
        return rows[rows["replicate"] < np.array(counts)[agent]]

    agents = len(counts)
    make_up(f"agent.alpha=range({agents}) env.level=range(1200) replicates={max(counts)}", fill)
    found = decisionsim.summarise("out", ["env.level"]).to_pandas()
    for output, truth in {"value": (agents - 1) / 2, "hit": stats.norm.sf(0.5)}.items():
        rows = found[found["output"] == output]
        covered = ((rows["low"] <= truth) & (truth <= rows["high"])).mean()
        errs_wide = output == "hit" and len(set(counts)) > 1  # small cells of only zeros or ones
        assert 0.93 <= covered <= (0.99 if errs_wide else 0.97)


def test_equal_replicates_give_students_interval_on_each_trials_mean(monkeypatch):
    monkeypatch.setattr(group_means, "MOST_TRIALS", 10)  # so that each group takes its own pass
    monkeypatch.setattr("decisionsim.results.summary.MOST_GROUPS", 2)
    rows = make_up("agent.alpha=range(4) env.level=0,1,2 replicates=12", level_and_noise)
    trials = rows.pivot_table("value", "replicate", "env.level")
    expected = stats.ttest_1samp(trials, 0).confidence_interval()
    found = summary("env.level")
    np.testing.assert_allclose(found[["low", "high"]].T, expected)
    assert (set(found["n"]), set(found["replicates"])) == ({12}, {48})


def test_seeds_are_further_replicates():
    rows = make_up("agent=a,b seed=range(9) replicates=1", level_and_noise)
    expected = stats.ttest_1samp(rows.pivot_table("value", "seed", "agent"), 0)
    np.testing.assert_allclose(summary("agent")[["low", "high"]].T, expected.confidence_interval())


def test_one_trial_gives_no_interval():
    make_up("agent.alpha=range(5) replicates=1", level_and_noise)
    assert summary([])[["sem", "low", "high"]].isna().all(axis=None)


def test_each_output_has_its_own_n():
    def fill(rows):
        return level_and_noise(rows).assign(rare=np.where(rows["replicate"] < 15, 1.5, np.nan))

    make_up("replicates=200", fill)
    assert list(summary(output="rare")["n"]) == [15]
    assert "1.5 n=15" in (printed := cli("aggregate out")) and "n=200" in printed


def test_the_failed_count_stands_beside_the_mean():
    def fill(rows):
        return level_and_noise(rows)[rows["replicate"] >= 5 * rows["env.level"]]

    make_up("env.level=0,1,2 replicates=10", fill, failing=lambda rows: rows["env.level"] > 0)
    assert summary()[["n", "failed"]].to_numpy().tolist() == [[10, 0], [5, 5], [0, 10]]
    assert list(summary([])["failed"]) == [15]
    assert "n    failed" in cli("aggregate out")
    found = decisionsim.compare("out", "value", {"env.level": 0}, {"env.level": 1})
    assert found["failed"].to_pylist() == [5]


def test_intervals_stay_within_the_quantitys_range():
    def fill(rows):
        odd = rows["env.site"] == rows["agent"].eq("a")
        return rows.assign(hit=odd, r=np.where(odd, -0.9, 0.4))

    make_up("agent=a,b env.site=0,1 replicates=2", fill)
    assert summary(output="hit")[["low", "high"]].to_numpy().tolist() == [[0, 1]] * 2
    assert summary(output="r")[["low", "high"]].to_numpy().tolist() == [[-1, 1]] * 2
    (row,) = decisionsim.compare("out", "hit", A, B).to_pylist()
    assert (row["low"], row["high"]) == (-1, 1)
    share = Estimate.mean([10, 90]).within(0, 100)
    assert (share.value, share.low, share.high) == (50, 0, 100)


def test_a_weight_need_not_be_summarised():
    def fill(rows):
        counts = np.where(rows["replicate"] == 3, np.nan, rows["replicate"] % 3)
        return rows.assign(time=1e9 + own_noise(rows), count=counts)

    rows = make_up("agent=a,b replicates=20", fill).dropna(subset="count").query("count > 0")
    fits = [sm.WLS(x["time"] - 1e9, np.ones(len(x)), x["count"]) for _, x in rows.groupby("agent")]
    fits = [each.fit(cov_type="HC1") for each in fits]
    found = summary(output="time")
    assert list(found["mean"] - 1e9) == pytest.approx([x.params.iloc[0] for x in fits], abs=1e-6)
    assert list(found["sem"]) == pytest.approx([each.bse.iloc[0] for each in fits])
    (row,) = decisionsim.compare("out", "time", A, B).to_pylist()
    assert [row["first"], row["second"]] == pytest.approx(list(found["mean"]), abs=1e-6)
    assert "time" in cli("aggregate out --summary-only")


def test_a_large_optional_integer_loads_exactly():
    big = pd.array([2**60 + 1, None], "Int64")
    make_up("replicates=2", lambda rows: rows.assign(count=big))
    assert decisionsim.load("out")["count"].to_pylist() == [2**60 + 1, None]
    assert Sweep("out").frame(["count"])["count"][0] == 2**60 + 1
    cli("aggregate out")
    stored = pd.read_parquet("out/results/replicates.parquet", dtype_backend="pyarrow")
    assert stored["count"][0] == 2**60 + 1


def test_several_plans_can_be_picked():
    for level in range(3):
        make_up(f"env.level={level} replicates=2", level_and_noise)
    first, _, last = (plan.id for plan in Sweep("out").catalog.plans)
    cli(f"aggregate out --plan {last} --plan {first}")
    assert list(pd.read_csv("out/results/summary.csv")["env.level"]) == [0, 2]


def anova_frame(rows):
    names = {"value": "y", "agent.alpha": "a", "env.level": "b", "replicate": "trial"}
    return rows.rename(columns=names)[list(names.values())]


def test_an_anova_of_unequal_cells_weighs_them_equally():
    def fill(rows):
        return level_and_noise(rows)[
            rows["replicate"] < 3 + rows["agent.alpha"] * rows["env.level"]
        ]

    frame = anova_frame(make_up("agent.alpha=1,2 env.level=0,1,4 replicates=12", fill))
    expected = sm.stats.anova_lm(ols("y ~ C(a, Sum) * C(b, Sum)", frame).fit(), typ=3)[1:]
    found = decisionsim.anova("out", "value", "agent.alpha", "env.level", paired=False).to_pandas()
    np.testing.assert_allclose(
        found[["df", "sum_of_squares", "F", "p"]], expected[["df", "sum_sq", "F", "PR(>F)"]]
    )


def test_an_anova_treats_shared_trials_as_repeated_measures():
    def fill(rows):
        return rows.assign(value=trial_noise(rows) + own_noise(rows) / 3)[1:]

    frame = anova_frame(make_up("agent.alpha=1,2,3 env.level=0,1 replicates=12", fill))
    frame = frame.query("trial > 0")
    expected = AnovaRM(frame, "y", "trial", ["a", "b"]).fit().anova_table
    with pytest.warns(UserWarning, match="5 replicates"):
        found = decisionsim.anova("out", "value", "agent.alpha", "env.level").to_pandas()
    np.testing.assert_allclose(found[["F", "df", "error_df"]], expected.iloc[:, :3])
    assert found["p"][1] == pytest.approx(expected["Pr > F"]["b"])  # two levels are spherical
    centring = np.eye(3) - 1 / 3
    centred = centring @ frame.pivot_table("y", "trial", "a").cov().to_numpy() @ centring
    assert found["epsilon"][0] == pytest.approx(centred.trace() ** 2 / (2 * (centred**2).sum()))


def test_an_anova_names_a_missing_combination():
    make_up("agent.alpha=1,2 replicates=3", level_and_noise)
    make_up("agent.alpha=1 env.level=1 replicates=3", level_and_noise)
    with pytest.raises(InputError, match="every combination"):
        decisionsim.anova("out", "value", "agent.alpha", "env.level")


SALTELLI = "task.x=interval(0,1) task.y=interval(0,1) task.z=interval(0,1) design=saltelli"


@pytest.mark.parametrize("noise", [own_noise, trial_noise])
def test_sobol_indices_are_free_of_sampling_noise(noise):
    def fill(rows):
        return rows.assign(value=2 * rows["task.x"] + rows["task.y"] + noise(rows))

    make_up(f"{SALTELLI} samples=1024 replicates=8", fill)
    found = decisionsim.sobol_indices("out", "value").to_pandas()
    known = np.array([0.8, 0.2, 0] * 2)  # uncorrected, z's total would be 0.23
    np.testing.assert_allclose(found["mean"], known, atol=0.05)
    assert ((found["low"] <= known + 1e-9) & (known <= found["high"])).all()


def test_sobol_indices_name_why_they_are_missing():
    def fill(rows):
        gaps = rows["task.x"].where((rows["task.x"] < 0.9) | (rows["env.level"] == 0))
        return rows.assign(value=gaps, rare=rows["task.x"].where(rows["task.y"] < 0.5), r=0.5)

    make_up(f"{SALTELLI} samples=16 env.level=range(34) replicates=1", fill)
    with pytest.warns(UserWarning, match=r"of 80 cells have no value of value \(env.level="):
        assert set(decisionsim.sobol_indices("out", "value")["env.level"].to_pylist()) == {0}
    with pytest.raises(InputError, match="40 of 80 cells have no value of rare"):
        decisionsim.sobol_indices("out", "rare")
    with pytest.raises(InputError, match="r varies no more than its sampling noise"):
        decisionsim.sobol_indices("out", "r")


def test_cells_from_before_a_parameter_was_added_have_its_neutral_value():
    make_up("env.level=0,1 replicates=2", level_and_noise)
    (old,) = (folder := Folder("out")).plans()
    for block in old.parts.blocks:
        block.columns.pop("added", None)
    old.neutral = {}
    folder.add_plan(old)
    make_up("env.added=5 replicates=2", level_and_noise)
    found = summary()
    assert found[["env.level", "env.added"]].to_numpy().tolist() == [[0, 0], [0, 5], [1, 0]]


def test_an_apps_key_may_have_the_name_of_a_statistic():
    def fill(rows):
        steps = {"loss.step": [[0, 1]] * len(rows), "loss.loss": [[2.0, 1.0]] * len(rows)}
        return rows.assign(value=rows["task.x"] + own_noise(rows), **steps)

    make_up("agent=a,b task.x=1,2 replicates=3", fill)
    (plan,) = (folder := Folder("out")).plans()
    for values in (block.columns for block in plan.parts.blocks if "x" in block.columns):
        values[f"{BARE}n"] = values.pop("x")
    folder.add_plan(plan)
    assert summary("n")[["task.n", "n"]].to_numpy().tolist() == [[1, 3], [2, 3]]
    assert decisionsim.compare("out", "value", A, B)["task.n"].to_pylist() == [1, 2]
    assert decisionsim.compare("out", "value", A | {"n": 1}, B | {"n": 1}).num_rows == 1
    assert "warning" not in cli("aggregate out") + cli("report out")
