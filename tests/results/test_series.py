"""Series in summaries: a mean and an interval at each step."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import make_up
from scipy import stats
from support import cli

import decisionsim
from decisionsim.results import group_means, series
from decisionsim.store import rows as stored_rows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def curves(rows, steps=lambda replicate: [-5, 0, 10, 20]):
    rng, counted = np.random.default_rng(0), list(map(steps, rows["replicate"]))
    losses = [list(rng.normal(each)) for each in counted]
    return rows.assign(**{"loss.step": counted, "loss.loss": losses, "value": 1.0})


def by_step(rows):
    long = rows.explode(["loss.step", "loss.loss"]).dropna(subset="loss.step")
    return long.assign(step=long["loss.step"].astype(int), loss=long["loss.loss"].astype(float))


def assert_students(found, units, keys):
    """``units`` holds a value per unit, indexed by ``keys`` and the unit."""
    groups = units.groupby(keys)
    reach = groups.sem() * stats.t.ppf(0.975, groups.count() - 1)
    expected = np.column_stack([groups.count(), groups.mean(), groups.mean() + reach])
    found = found.set_index(keys).sort_index()
    assert list(found.index) == list(reach.index)
    np.testing.assert_allclose(found[["n", "mean", "high"]], expected)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("axes", "by", "unit"),
    [
        ("env.level=0,1", ["agent", "env.level"], "replicate"),
        ("env.level=0,1", ["env.level"], "replicate"),
        ("env.site=range(3)", ["agent"], "env.site"),
    ],
)
def test_each_step_is_summarised_as_an_output_is(axes, by, unit, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(stored_rows, "CHUNK_ROWS", 9)
        monkeypatch.setattr(series, "MOST_STEPS", 5)
        monkeypatch.setattr(group_means, "MOST_TRIALS", 15)
    rows = make_up(
        f"agent=a,b {axes} replicates=8",
        lambda rows: curves(rows, lambda replicate: [-5, 0, 10, 20][: 1 + replicate % 4]),
    )
    found = decisionsim.summarise("out", by, outputs="loss").to_pandas()
    assert_students(found, by_step(rows).groupby([*by, "step", unit])["loss"].mean(), [*by, "step"])


def test_a_replicate_counts_once_at_a_step_that_it_repeats():
    rows = make_up("replicates=5", lambda rows: curves(rows, lambda r: [1, 0, 1, 1][:r]))
    found = decisionsim.summarise("out", outputs="loss").to_pandas()
    assert_students(found, by_step(rows).groupby(["step", "replicate"])["loss"].mean(), ["step"])


def test_a_step_that_only_some_cells_reach_is_uneven():
    make_up("agent=a replicates=3", curves)
    make_up("agent=b replicates=3", lambda rows: curves(rows, lambda _: [-5, 0]))
    found = decisionsim.summarise("out", [], outputs="loss").to_pandas()
    assert list(found["uneven"]) == [False, False, True, True]


def test_aggregate_and_the_report_show_a_series():
    make_up("agent=a,b replicates=4", curves)
    assert "step" in cli("aggregate out") and "warning" not in cli("report out")
    summary = pd.read_csv("out/results/summary.csv")
    assert list(summary["step"].fillna(-1)) == [-1, -1, *[-5, 0, 10, 20] * 2]
    assert len(pd.read_parquet("out/results/loss.parquet")) == 32
    assert Path("out/report/lab_loss_by_step.pdf").exists()
    drawn = pd.read_csv("out/report/lab_loss_by_step.csv")
    assert list(drawn["high"]) == list(summary["high"][2:])
