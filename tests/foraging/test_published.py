"""The 116 participants of Harhen and Bornstein (2023), through the command line."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import cli, plan, sweep

import decisionsim
from decisionsim.fitting.sobol import sobol_points
from decisionsim.tasks.foraging import jspsych

MODELS = ["adaptive", "mvt_learn", "td"]
BOXES = {
    "adaptive": {"alpha": (0, 10), "gamma_base": (-2, 10), "gamma_coef": (-1, 3)},
    "mvt_learn": {"alpha": (0, 1), "beta": (0, 20), "c": (-3, 3)},
    "td": {"alpha": (0, 1), "beta": (0, 20), "gamma": (0, 1), "c": (-3, 3)},
}


def numbered(frame):
    return frame.assign(sub_num=frame["env.participant"].astype(int), model=frame["agent"])


@pytest.mark.long
def test_the_benchmark_and_the_model_free_tests(foraging_data):
    sweep(f"task=foraging agent=mvt env=participants env.data={foraging_data}/digs.csv")
    both = numbered(decisionsim.load("out", "planets").to_pandas()).merge(
        pd.read_csv(foraging_data / "planets.csv"), on=["sub_num", "true_planet"]
    )
    assert len(both) == 7043 and (both["mvt_prt_x"] == both["mvt_prt_y"]).all()
    cli("report out")
    tests = pd.read_csv("out/report/foraging_tests.csv")
    np.testing.assert_allclose(
        tests["t"][:10], [19.77, 12.57, 3.88, 3.27, 6.92, 9.00, 1.38, 1.86, 4.67, 2.65], atol=0.01
    )
    assert tests["t_without_block_ends"][6] == pytest.approx(3.17, abs=0.01)
    assert list(pd.read_csv("out/report/scorecard_patch.csv")["verdict"]) == ["reproduced"] * 12


def test_the_raw_samples(foraging_data):
    raw = plan(f"task=foraging agent=mvt env=participants env.data={foraging_data}/raw_samples")
    tidy = plan(
        "task=foraging agent=mvt env=participants "
        f"env.data={foraging_data}/digs.csv env.participant=40"
    )
    assert len(raw.cells) == 1 and raw.input_sets[0]["visits"] == tidy.input_sets[0]["visits"]
    assert raw.notes["Excluded:"] == [
        "S_sample_b: passed 1 attention checks; needed 3 attempts at the quiz",
        "S_sample_c: unfinished",
    ]
    stays = jspsych.read_log(foraging_data / "raw_samples/S_sample_b.csv").stays
    assert (len(stays), sum(len(stay.rewards) for stay in stays)) == (38, 281)


def test_the_published_parameters_are_candidates(foraging_data):
    for model, rows in pd.read_csv(foraging_data / "published_params.csv").groupby("model"):
        low, high = np.array(list(BOXES[model].values())).T
        points = low + sobol_points(len(low), 1000) * (high - low)
        assert (
            abs(rows[list(BOXES[model])].to_numpy()[:, None] - points).max(axis=2).min(axis=1).max()
            < 1e-9
        )


@pytest.mark.full
def test_overharvest_at_the_published_parameters(foraging_data):
    table = pd.read_csv(foraging_data / "published_params.csv")
    names = {"sub_num": "env.participant", "model": "agent"}
    table.rename(columns=lambda name: names.get(name, f"agent.{name}")).to_csv(
        "cells.csv", index=False
    )
    rows = sweep(
        f"task=foraging env=participants env.data={foraging_data}/digs.csv "
        "env.visits=clock cells=cells.csv replicates=50"
    )
    ours = numbered(rows).groupby(["model", "sub_num"]).mean(numeric_only=True)
    theirs = pd.read_csv(foraging_data / "published_overharvest.csv").pivot_table(
        "overharvest", ["model", "sub_num"], "galaxy"
    )
    expected = {
        "adaptive": ([0.38, 1.14, 0.90], 0.10, 7.4),
        "mvt_learn": ([-0.03, 0.43, -1.80], 0.10, -6.6),
        "td": ([0.23, 0.62, -0.39], 0.15, 0.2),
    }
    for model, (means, tolerance, t) in expected.items():
        for galaxy, name in enumerate(("poor", "neutral", "rich")):
            found = ours.loc[model, f"overharvest_{name}"]
            assert found.mean() == pytest.approx(means[galaxy], abs=tolerance)
            assert found.corr(theirs.loc[model][galaxy]) >= 0.88
        assert stats.ttest_1samp(ours.loc[model, "overharvest"], 0).statistic == pytest.approx(
            t, abs=0.5
        )
    assert "warning" not in cli("report out")
    assert set(pd.read_csv("out/report/foraging_predictions.csv")["model"]) >= set(MODELS)


def fit(folder, visits):
    overrides = f"env.data={folder}/digs.csv env.folds={folder}/planets.csv env.visits={visits}"
    return numbered(
        sweep(f"task=foraging_fit task.search=published agent={','.join(MODELS)} {overrides}")
    )


@pytest.mark.full
def test_refitting_against_the_clock(foraging_data):
    fits = fit(foraging_data, "clock")
    cv = fits.pivot_table("cv", "sub_num", "model")[MODELS].drop([2, 77, 101, 106, 168, 197])
    np.testing.assert_allclose(cv.sum() / 114, [16.55, 32.31, 22.47], rtol=0.05)
    np.testing.assert_allclose(
        100 * cv.idxmin(axis=1).value_counts(normalize=True)[MODELS], [64, 22, 14], atol=7
    )
    theirs = pd.read_csv(foraging_data / "published_cv.csv").pivot_table("cv", "sub_num", "model")
    cv, theirs = cv.align(theirs, join="inner")
    assert len(cv) == 84 and cv.corrwith(theirs).min() >= 0.94
    np.testing.assert_allclose(cv.mean(), [16.90, 30.60, 22.22], rtol=0.05)
    adaptive = fits[fits["model"] == "adaptive"]
    np.testing.assert_allclose(
        [(adaptive["alpha"] > 0.8).mean(), (adaptive["gamma_coef"] > 0).mean()],
        [0.76, 0.93],
        atol=0.07,
    )
    assert "warning" not in cli("report out")
    card = pd.read_csv("out/report/scorecard_patch.csv").set_index("claim")
    lead = card.loc["Paper's method: adaptive predicts better than mvt_learn (CV score)"]
    cv = fits.pivot_table("cv", "sub_num", "model").drop([2, 77, 101, 106, 168, 197])
    assert lead["ours"] == pytest.approx((cv["mvt_learn"] - cv["adaptive"]).mean())
    assert lead["verdict"] == "reproduced"


@pytest.mark.full
def test_refitting_on_the_participants_own_planets(foraging_data):
    means = fit(foraging_data, "participant").groupby("model")["cv"].mean()
    np.testing.assert_allclose(means[MODELS], [17.6, 37.3, 20.8], rtol=0.08)
