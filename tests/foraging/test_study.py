"""The report's own analyses, and to which data it gives the paper's verdicts."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import cli, sweep

import decisionsim
from decisionsim.reporting import Claim, Note, Sweep, Table, look
from decisionsim.studies.foraging import behaviour, fit_claims, learning, single_patch, threshold
from decisionsim.studies.foraging.data import ForagingCells
from decisionsim.studies.foraging.parameters import curvature


def found(section, kind, folder="out"):
    with look.Look().applied():
        return [each for each in section(ForagingCells(Sweep(folder))) if isinstance(each, kind)]


def test_the_threshold_is_where_the_share_first_reaches_ninety():
    alphas = pd.Series([0, 0.4, 0.8, 1.2, 1.6])
    assert threshold.crossing(alphas, pd.Series([0, 80, 100, 85, 100])) == pytest.approx(0.6)
    for outside in ([0, 10, 20, 30, 89], [95, 96, 97, 98, 99]):
        assert np.isnan(threshold.crossing(alphas, pd.Series(outside)))


def test_curvature_is_the_slope_on_the_square_once_the_line_is_taken_out():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 40)
    y = 0.1 * (x - 6) ** 2 + rng.normal(size=40)

    def without_line(values):
        line = stats.linregress(x, values)
        return values - line.intercept - line.slope * x

    expected = stats.linregress(without_line(x**2), without_line(y))
    reach = stats.t.ppf(0.975, 37) * expected.stderr * np.sqrt(38 / 37)
    np.testing.assert_allclose(
        list(curvature(pd.Series(x), pd.Series(y))), expected.slope + np.array([0, -reach, reach])
    )
    assert np.isnan(curvature(pd.Series([1.0, 2.0] * 5), pd.Series(y[:10])).value)


@pytest.mark.long
def test_uniform_worlds_are_scored_only_with_the_papers_task_and_sizes():
    grid = "task=foraging env=single_patch env.galaxy=0,1,2 agent.alpha=0,10 backend.workers=1"
    sweep(f"{grid} agent.gamma_coef=1 replicates=20")
    claims = found(single_patch.overharvest, Claim)
    assert [claim.verdict for claim in claims] == ["too little data"] * 3
    rows = decisionsim.load("out", filter={"env.galaxy": 0}).to_pandas()
    by_hand = rows.groupby("agent.alpha")["overharvest"].mean().diff().iloc[1]
    assert claims[0].ours.value == pytest.approx(by_hand)
    sweep(f"{grid} agent.gamma_coef=1 env.travel_time=5 replicates=2", out="other")
    assert not found(single_patch.overharvest, Claim, "other")


@pytest.mark.long
def test_other_participants_get_the_papers_measures_but_no_verdicts():
    data = "env.data=example backend.workers=1"
    sweep(f"task=foraging agent=mvt env=participants {data}")
    sweep(f"task=foraging_fit agent=adaptive {data} task.candidates=4 task.simulations=2")
    structure = "task=foraging env=participants task.beliefs=true replicates=2"
    sweep(f"{structure} {data} agent.alpha=0,2 agent.gamma_coef=0.5,1")
    for section in (behaviour.model_free, learning.discounting, threshold.clusters):
        assert found(section, object) and not found(section, Claim)
    note, table = found(fit_claims.scored, object)
    assert isinstance(note, Note) and "no verdict" in note.text
    fits = decisionsim.load("out", filter={"task": "foraging_fit"}).to_pandas()
    values = table.data.set_index("finding")["value"]
    assert values["most have α above 0.8 (%)"] == pytest.approx(100 * (fits["alpha"] > 0.8).mean())
    tau = stats.kendalltau(fits["alpha"], fits["gamma_coef"]).statistic
    assert values["α falls with γ coef (Kendall's τ)"] == pytest.approx(tau)


@pytest.mark.long
def test_the_papers_participants_are_known_by_their_stays_alone(foraging_data):
    def verdicts(digs, out):
        digs.to_csv(f"{out}.csv", index=False)
        sweep(f"task=foraging agent=mvt env=participants env.data={out}.csv", out=out)
        return [claim.verdict for claim in found(behaviour.model_free, Claim, out)]

    digs = pd.read_csv(foraging_data / "digs.csv")
    renamed = verdicts(digs.assign(sub_num="p" + digs["sub_num"].astype(str)), "renamed")
    # Without the authors' benchmark decays, only stays and decision times are like for like.
    assert sorted(renamed) == ["reproduced"] * 3 + ["too little data"] * 9
    assert not verdicts(digs[digs["sub_num"] != 0], "fewer")


@pytest.mark.full
def test_figure_1_against_the_authors_source_data(foraging_data):
    cli("sweep -m +experiment=harhen_single_patch out=out")
    cli(f"sweep -m +experiment=harhen_structure env.data={foraging_data}/digs.csv out=out")
    claims = [
        claim
        for section in (learning.beliefs, learning.discounting, single_patch.overharvest)
        for claim in found(section, Claim)
    ]
    assert len(claims) == 19
    assert {claim.verdict for claim in claims} == {"reproduced", "same sign", "also no effect"}
    (table,) = found(threshold.clusters, Table)
    two, three = table.data["alpha"]
    assert two < 0.8 < three
