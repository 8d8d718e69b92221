"""The verdict rule, and that less data cannot improve on what it says."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import make_up, own_noise
from statsmodels.stats.weightstats import DescrStatsW

import decisionsim
from decisionsim.common.errors import InputError
from decisionsim.reporting import Claim, Estimate, Sweep
from decisionsim.reporting.findings import REJECTED, UPHELD

NONE = {"direction": 0, "tolerance": 2}


@pytest.mark.parametrize(
    ("ours", "paper", "verdict"),
    [
        ((5, 4, 6), {"published": 5.5, "margin": 1}, "reproduced"),
        ((-5, -6, -4), {"published": -5.5, "margin": 1}, "reproduced"),
        ((5, 4.9, 5.1), {"published": 5.2}, "reproduced"),
        ((5, 1, 9), {"published": 5, "margin": 1}, "size unsettled"),
        ((2, 1, 3), {"published": 9, "margin": 1}, "direction only"),
        ((0.5, 0.2, 0.8), {"published": 5.4, "margin": 4.1}, "direction only"),
        ((-2, -3, -1), {"published": 9}, "not reproduced"),
        ((0, -1, 1), {"published": 9}, "not reproduced"),
        ((3, -9, 15), {"published": 9}, "too little data"),
        ((-0.1, -0.2, -0.05), {"published": 0.1, "tolerance": 1}, "not reproduced"),
        ((-0.1, -0.2, -0.05), {"published": 1, **NONE}, "not reproduced"),
        ((0.1, -0.1, 0.3), {"published": 0.1, "tolerance": 1}, "too little data"),
        ((5, 4, 6), {}, "same sign"),
        ((45, 42, 48), {"null": 50}, "not reproduced"),
        ((45, 42, 48), {"null": 50, "direction": -1}, "same sign"),
        ((0.5, 0.1, 1), NONE, "also no effect"),
        ((0, -1, 1), {"published": 0.5, "margin": 1, **NONE}, "also no effect"),
        ((2.3, 2.2, 2.4), {"published": 0.5, "margin": 1, **NONE}, "not reproduced"),
        ((0, -9, 9), NONE, "too little data"),
        ((3, -1, 7), {}, "too little data"),
        ((3.8, -2.6, 10.2), {"published": 17.4, "margin": 4.4}, "excludes published"),
        (
            (0.6, 0.58, 0.63),
            {"published": 0.8, "direction": 0, "tolerance": 0.2},
            "excludes published",
        ),
        ((-7.8, -12.1, -3.5), {"direction": 0, "tolerance": 5}, "excludes published"),
        ((-7.8, -12.1, -3.5), {"direction": 0, "tolerance": 5, "lacks": "maps"}, "too little data"),
        ((4, 3, 5), {"published": 3, "margin": 1, **NONE}, "reproduced"),
        ((5, 5, 5), {"published": 5}, "too little data"),
        ((5,), {"published": 5}, "too little data"),
        ((5, 4, 6, 9), {}, "too little data"),
        ((5, 4, 6), {"lacks": "half the maps"}, "too little data"),
        ((0, 0, 0, math.inf), {}, "not reproduced"),
        ((0.1 + 0.2,) * 3 + (math.inf,), {"published": 0.3, "direction": 0}, "reproduced"),
        ((0.99, 0.99, 0.99, math.inf), {"published": 1, "direction": 0}, "not reproduced"),
    ],
)
def test_verdicts(ours, paper, verdict):
    assert Claim("", Estimate(*ours), **paper).verdict == verdict


@pytest.mark.parametrize(
    "paper",
    [{"published": -1, "direction": 1}, {"published": math.nan}, {"margin": -1}, {"direction": 2}],
)
def test_a_claim_that_makes_no_sense_is_refused(paper):
    with pytest.raises(InputError, match="the claim 'mine'"):
        Claim("mine", Estimate(), **paper)


def test_values_that_never_vary_settle_nothing():
    for ours in (Estimate.mean([0.0] * 50), Estimate.mean([0.3, 0.1 + 0.2] * 25)):
        assert "do not vary" in Claim("", ours, **NONE).withheld
    assert Claim("", Estimate.share([1] * 50), null=0.5).verdict == "same sign"


def test_reproduced_is_two_one_sided_tests():
    samples, found = np.random.default_rng(0).normal(5, 1.5, (200, 20)), set()
    for values in samples:
        verdict = Claim("", Estimate.mean(values), 5, tolerance=1).verdict
        assert (verdict == "reproduced") == (DescrStatsW(values).ttost_mean(4, 6)[0] < 0.025)
        found.add(verdict)
    assert found == {"reproduced", "size unsettled"}


def any_claim(rng, ours):
    published = rng.choice([None, 0, rng.normal(), rng.normal()])
    tolerance = rng.choice([None, rng.exponential()])
    margin = rng.choice([0, rng.exponential(0.4)])
    return Claim("", ours, published, margin, rng.choice([None, 0]), tolerance=tolerance)


def test_a_wider_interval_can_only_unsettle_a_verdict():
    rng, seen = np.random.default_rng(1), set()
    for _ in range(4000):
        value, (below, above, *further) = rng.normal(), rng.exponential(0.2, 4)
        claim = any_claim(rng, Estimate(value, value - below, value + above))
        low, high = claim.ours.low - further[0], claim.ours.high + further[1]
        wider = replace(claim, ours=Estimate(rng.uniform(low, high), low, high))
        seen.add(claim.verdict)
        assert wider.verdict not in UPHELD or wider.verdict == claim.verdict
        assert wider.verdict not in REJECTED or claim.verdict in REJECTED
        assert wider.verdict != "excludes published" or claim.verdict != "too little data"
        assert claim.verdict != "reproduced" or claim.published * value > 0
    assert len(seen) == 8


@pytest.mark.parametrize("kind", ["normal", "skewed", "mostly zero", "share"])
def test_a_cut_that_no_design_reveals_seldom_upholds_what_the_whole_rejects(kind):
    """Each target lies just clear of the whole sample's interval, where a cut is likeliest to win.

    A cut can be any sample at all, so an interval can only bound that chance, by about 2.5 %.
    """
    rng, upheld = np.random.default_rng(2), []
    estimate = Estimate.share if kind == "share" else Estimate.mean
    for _ in range(100):
        values = {
            "normal": rng.normal(3, 1, 400),
            "skewed": rng.lognormal(0, 0.8, 400),
            "mostly zero": rng.binomial(5, 0.04, 400) * 20.0,
            "share": rng.random(400) < 0.3,
        }[kind]
        whole = estimate(values)
        reach = rng.uniform(0.05, 0.3) * whole.value
        centre = rng.choice([whole.low - 1.01 * reach, whole.high + 1.01 * reach])
        claim = Claim("", whole, centre, tolerance=reach)
        assert claim.verdict in REJECTED
        for size in (2, 3, 5, 10, 20, 50, 100, 200, 399):
            upheld.append(replace(claim, ours=estimate(values[:size])).verdict in UPHELD)
    assert np.mean(upheld) < 0.01


def positive(sweep):
    yield Claim("Positive", Estimate.mean(sweep.frame(["value"])["value"]))


def test_an_unfinished_sweep_settles_nothing():
    make_up("replicates=40", lambda rows: rows.assign(value=5 + own_noise(rows))[:39])
    decisionsim.report("out", study=positive)
    (card,) = pd.read_csv("out/report/scorecard_positive.csv").itertuples()
    assert (card.verdict, card.low > 4) == ("too little data", True)
    assert "the sweep is unfinished" in Path("out/report/index.html").read_text()


def test_what_a_run_lacks_of_a_design():
    for grid in ("env.level=0,1 env.site=0,1,2", "env.level=2 env.site=0,1"):
        make_up(f"{grid} replicates=3", lambda rows: rows.assign(value=1.0))
    sweep = Sweep("out")
    cells = sweep.means()
    assert sweep.lacks(cells, {"env.level": [0, 1.0], "env.site": 3}, replicates=3) == ""
    assert "2 of the design's 3 values of env.site" in sweep.lacks(
        cells, {"env.level": 3, "env.site": 3}
    )
    assert "1 of the design's 2 values" in sweep.lacks(cells, {"env.level": [1, 7]})
    assert "0 of the design's 1 values" in sweep.lacks(cells, {"absent": 1})
    assert "3 of the design's 4 replicates" in sweep.lacks(cells, replicates=4)
    assert sweep.lacks(cells[:0])
