import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import compute, sweep

import decisionsim
from decisionsim.reporting import Claim, Estimate, Sweep
from decisionsim.studies import impulsivity
from decisionsim.studies.impulsivity import bandit_anova, effects, power


def findings():
    return [found for section in impulsivity.findings(Sweep("out")) for found in section]


def claims():
    return {found.text: found for found in findings() if isinstance(found, Claim)}


def test_the_margin_of_a_paired_d_covers_the_truth_on_shared_trials():
    """I waits only where NI does, so a trial's difference is a Bernoulli variable."""
    setting = "task=discounting agent.delta=0.99 env.delta=0.55"
    first, second = (compute(f"{setting} agent.gamma={g}", 20_000) for g in (0.6, 0.99))
    gaps = (first["p_delayed"] - second["p_delayed"]).reshape(-1, 10)
    share = 0.997089 - 0.272713
    truth = -share / math.sqrt(share * (1 - share) / 100)
    found = gaps.mean(1) / gaps.std(1, ddof=1)
    covered = np.mean([abs(d - truth) <= effects.d_margin(d, 10, paired=True) for d in found])
    assert covered == pytest.approx(0.95, abs=0.025)


def shared_trials(rng, shape, shared):
    """``[..., replicate, rate, agent]`` with variance 1, of which a part is ``shared``."""
    means = np.outer(np.linspace(-1, 1, 10), [0.3, 0.5]) + np.array([0, 0.15])
    common, own = rng.normal(size=(*shape, 10, 1)), rng.normal(size=(*shape, 10, 2))
    return means + math.sqrt(shared) * common + math.sqrt(1 - shared) * own


def naive_f(values):
    """Of each experiment of 50 replicates, from the textbook's sums of squares."""
    cells = values.mean(1)
    cells -= cells.mean((1, 2), keepdims=True)
    rate, agent = cells.mean(2, keepdims=True), cells.mean(1, keepdims=True)
    parts = (rate, 100 / 9), (agent, 500), (cells - rate - agent, 50 / 9)
    error = values.var(1, ddof=1).mean((1, 2))
    return np.array([(part**2).sum((1, 2)) * weight / error for part, weight in parts]).T


@pytest.mark.parametrize("shared", [0, 0.9])
def test_an_f_is_judged_at_the_papers_size_whatever_ours(shared):
    experiments = shared_trials(np.random.default_rng(1), (600, 50), shared)
    each = naive_f(experiments)
    np.testing.assert_allclose(bandit_anova.f_at_published_size(experiments[0]), each[0])
    pooled = bandit_anova.f_at_published_size(experiments.reshape(-1, 10, 2))
    np.testing.assert_allclose(pooled, each.mean(0), rtol=0.04)
    for effect, found in zip(bandit_anova.DF, each.T, strict=True):
        margins = [bandit_anova.f_margin(f, effect) for f in found]
        assert np.mean(abs(found - found.mean()) <= margins) > 0.9


def test_group_sizes_match_cohens_table_and_keep_the_sign():
    assert tuple(power.group_size(Estimate(0.5, 0.2, 0.8, 100), 1)) == (64, 25.5, 394.5)
    assert power.group_size(Estimate(-0.5, -0.8, -0.2, 100), -1).value == 64
    assert power.group_size(Estimate(-0.5, -0.8, -0.2, 100), 1).high < 0
    assert power.group_size(Estimate(0.5, -0.1, 1.1, 100), 1).high == math.inf


@pytest.mark.long
def test_each_reading_of_the_beads_is_scored_from_its_own_cells():
    rows = sweep("+experiment=burk_4a_ties env.q=0.54")
    card, headline = claims(), "Beads (ties {}), uncertain: I earns more (pooled d)"
    assert card[headline.format("by a coin")].verdict == "not reproduced"
    assert card[headline.format("as errors")].verdict == "reproduced"
    rows = rows[~rows["task.exact"] & (rows["env.last_tie"] == "error")]
    sides = rows[rows["agent.last_draw_value"] == 0].groupby("agent.gamma")["mean_reward"]
    t = stats.ttest_ind(sides.get_group(0.55), sides.get_group(0.99)).statistic
    assert card[headline.format("as errors")].ours.value == pytest.approx(t / math.sqrt(1000))
    assert all(claim.source for claim in card.values())


@pytest.mark.full
def test_the_discounting_report():
    sweep("+experiment=burk_2c,burk_2d,burk_s1,burk_power")
    folder = decisionsim.report("out", formats="png", dpi=60).parent
    verdicts = pd.read_csv(folder / "scorecard_impulsivity.csv", index_col="claim")["verdict"]
    assert list(verdicts.filter(like="(paired d)")) == ["reproduced"] * 4
    assert list(verdicts.filter(like="about 30 %")) == ["not reproduced"]
    assert "too little data" not in set(verdicts)
    for name in ("conditions", "differences", "power"):
        assert (folder / f"discounting_{name}.png").is_file()


@pytest.mark.full
def test_a_small_run_draws_every_figure_and_settles_no_sampled_claim():
    sweep("+experiment=burk_3c,burk_4b,burk_4a_ties replicates=3")
    sweep("+experiment=burk_5d,burk_5e,burk_5f agent.solver=tabular replicates=3")
    for solver in ("agent.cap=4,6", "agent.solver=bspline agent.spline.mean_bases=4,5"):
        sweep(f"task=bandit {solver} agent.gamma=0.65,0.99 env.p=0.02,0.04,0.2 replicates=3")
    found = findings()
    names = {each.name for each in found if hasattr(each, "figure")}
    beads = ("traces", "conditions", "last_bead", "differences_-12", "power")
    bandit = ("conditions", "rates_5000", "rates_250000", "discounts", "beliefs", "caps", "bases")
    assert names == {f"beads_{x}" for x in beads} | {f"bandit_{x}" for x in (*bandit, "power")}
    card = [each for each in found if isinstance(each, Claim)]
    assert len({claim.text for claim in card}) == len(card)
    assert {claim.verdict for claim in card if claim.ours.n != math.inf} == {"too little data"}


@pytest.mark.full
def test_short_bandit_sessions_match_the_anova_only_with_its_labels_swapped():
    sweep("+experiment=burk_5d_short agent.solver=tabular")
    card, start = claims(), "Bandit (tabular): ANOVA of reward in 5,000 trials,"
    assert card[f"{start} rate (F)"].verdict == "not reproduced"
    assert card[f"{start} labels swapped, rate (F)"].verdict == "reproduced"
    assert stats.f.sf(1.11, 1, 980) == pytest.approx(0.2919, abs=0.001)
    assert stats.f.sf(1.11, 9, 980) > 0.35
