import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.power import TTestIndPower, TTestPower
from support import TOY, sweep

import decisionsim
from decisionsim import compare_samples, power, required_n
from decisionsim.reporting import Estimate

X, Y = np.random.default_rng(0).normal([[0.5], [0]], [[1], [2]], (2, 30))


def test_t_tests_against_scipy():
    for paired, expected in (
        (True, stats.ttest_rel(X, Y)),
        (False, stats.ttest_ind(X, Y, equal_var=False)),
    ):
        found = compare_samples(X, Y, paired=paired)
        assert (found.t, found.p, found.df, found.low, found.high) == pytest.approx(
            (*expected, expected.df, *expected.confidence_interval())
        )
        assert found.d_pooled == pytest.approx(stats.ttest_ind(X, Y).statistic * math.sqrt(2 / 30))
    assert compare_samples(X, Y, paired=True).d_paired == pytest.approx(
        stats.ttest_rel(X, Y).statistic / math.sqrt(30)
    )
    assert (*Estimate.difference(X, Y),)[1:] == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize("paired", [True, False])
def test_no_variance_gives_nan(paired):
    found = compare_samples([0.1] * 7, [0.3] * 7, paired=paired)
    assert np.isnan([found.t, found.p, found.d_paired, found.d_pooled]).all()


@pytest.mark.parametrize(
    ("d", "pairs", "each"),
    [(0.59, 25, 47), (1.94, 5, 6), (-3.66, 3, 3), (14.82, 2, 2), (0, None, None)],
)
def test_required_sample_sizes(d, pairs, each):
    assert (required_n(d, paired=True), required_n(d, paired=False)) == (pairs, each)


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_a_correlations_interval_covers_and_stays_in_range(method):
    samples = np.random.default_rng(0).normal(size=(400, 2, 25))
    found = np.array([[*Estimate.correlation(x, x + y, method)] for x, y in samples])
    r = math.sqrt(0.5)
    truth = {"spearman": 6 / math.pi * math.asin(r / 2), "kendall": 2 / math.pi * math.asin(r)}
    covered = (found[:, 1] <= truth.get(method, r)) & (truth.get(method, r) <= found[:, 2])
    assert 0.92 <= covered.mean() <= 0.98 and abs(found).max() <= 1


def test_a_constant_gap_is_not_significant_by_rounding():
    assert math.isnan(compare_samples(X + 0.1, X, paired=True).t)


def test_a_missing_value_takes_its_partner_with_it():
    gappy = compare_samples(np.r_[np.nan, X], np.r_[9, Y], paired=True)
    assert gappy == compare_samples(X, Y, paired=True)


def test_power_against_statsmodels():
    assert power(0.4, 20, paired=True) == pytest.approx(TTestPower().power(0.4, 20, 0.05))
    assert power(0.4, 20, paired=False) == pytest.approx(TTestIndPower().power(0.4, 20, 0.05))


def test_anova_against_statsmodels():
    rows = sweep("task=beads agent.gamma=0.6,0.9 env.q=0.6,0.7,0.8 replicates=12")
    frame = pd.DataFrame({"y": rows["mean_reward"], "a": rows["env.q"], "b": rows["agent.gamma"]})
    expected = sm.stats.anova_lm(ols("y ~ C(a) * C(b)", frame).fit())
    found = decisionsim.anova("out", "mean_reward", "env.q", "agent.gamma").to_pandas()
    np.testing.assert_allclose(
        found[["df", "sum_of_squares", "F", "p"]], expected[["df", "sum_sq", "F", "PR(>F)"]]
    )


def test_compare_pairs_by_the_sampling_axis_and_only_in_one_world():
    rows = sweep(f"{TOY} agent.noise=1,2 agent.drift=0,1 env.site=range(5) seed=0,1")
    found = decisionsim.compare(
        "out", "value", {"agent.noise": 2, "seed": 0}, {"agent.noise": 1, "seed": 0}
    ).to_pandas()
    sites = rows.query("seed == 0 and `agent.drift` == 1").pivot_table(
        "value", "env.site", "agent.noise"
    )
    assert list(found["agent.drift"]) == [0, 1] and set(found["across"]) == {"env.site"}
    assert found["t"][1] == pytest.approx(stats.ttest_rel(sites[2], sites[1]).statistic)
    assert not any(
        decisionsim.compare("out", "value", {"seed": 0}, {"seed": 1})["paired"].to_pylist()
    )
