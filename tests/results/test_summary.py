import shutil
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import TOY, cli, finish, start

import decisionsim
from decisionsim.stats.moments import Moments, WeightedMoments
from decisionsim.store import rows as stored_rows

GRID = f"sweep {TOY} agent.drift=0,1 agent.noise=1,2 env.site=range(4) replicates=30"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    cli(f"{GRID} replicates=7 out={out}")
    cli(f"{GRID} out={out}")
    return out


def test_intervals_are_across_the_sampling_axis(folder):
    rows = decisionsim.load(folder).to_pandas()
    summary = decisionsim.summarise(folder).to_pandas().query("output == 'value'")
    assert set(summary["across"]) == {"env.site"} and len(summary) == 4
    for (_, group), (_, found) in zip(
        rows.groupby(["agent.drift", "agent.noise"]), summary.iterrows(), strict=True
    ):
        sites = group.groupby("env.site")["value"].mean()
        expected = (
            4,
            120,
            sites.mean(),
            sites.sem(),
            *stats.ttest_1samp(sites, 0).confidence_interval(),
        )
        assert tuple(found[["n", "replicates", "mean", "sem", "low", "high"]]) == pytest.approx(
            expected
        )


def test_a_proportion_within_one_cell_has_wilsons_interval(folder):
    by = ["agent.drift", "agent.noise", "env.site"]
    summary = decisionsim.summarise(folder, by).to_pandas().query("output == 'positive'")
    counts = decisionsim.load(folder).to_pandas().groupby(by)["positive"].sum()
    expected = [stats.binomtest(int(k), 30).proportion_ci(method="wilson") for k in counts]
    np.testing.assert_allclose(summary[["low", "high"]], expected)


def test_aggregate_writes_files_that_other_programs_open(folder):
    printed = cli(f"aggregate {folder} --by agent.drift --to here")
    assert (
        "averaged over agent.noise, env.site" in printed and "Complete: 480 replicates" in printed
    )
    rows = decisionsim.load(folder).to_pandas()
    pd.testing.assert_frame_equal(pd.read_parquet("here/replicates.parquet"), rows)
    assert polars.read_parquet("here/replicates.parquet")["value"].sum() == pytest.approx(
        rows["value"].sum()
    )
    assert duckdb.sql(
        "select count(*) from 'here/steps.parquet' where agent = 'walker'"
    ).fetchall()[0] == (480,)
    pd.testing.assert_frame_equal(
        pd.read_csv("here/summary.csv"), pd.read_parquet("here/summary.parquet"), check_dtype=False
    )
    assert "did you mean agent.drift" in cli(f"aggregate {folder} --by agent.drif", code=2)


def test_load_picks_tables_columns_rows_and_plans(folder):
    steps = decisionsim.load(
        folder, "steps", columns=["replicate", "size"], filter={"replicate": 2, "env.site": 0}
    )
    assert steps.to_pydict() == {"replicate": [2] * 8, "size": [0, 1] * 4}
    mixed = (pc.field("value") > 1) & (pc.field("agent.drift") == 0)
    assert (
        decisionsim.load(folder, columns=["seed"], filter=mixed).num_rows
        == decisionsim.load(folder).filter(mixed).num_rows
    )
    first = min(folder.glob("plans/*")).stem.rpartition("-")[2]
    assert decisionsim.load(folder, plan=first).num_rows == 16 * 7
    with pytest.raises(decisionsim.InputError, match="did you mean value"):
        decisionsim.load(folder, columns=["valeu"])


def test_streaming_in_small_chunks_changes_nothing(folder, monkeypatch):
    rows, summary = decisionsim.load(folder), decisionsim.summarise(folder).to_pandas()
    monkeypatch.setattr(stored_rows, "CHUNK_ROWS", 10)
    monkeypatch.setattr("decisionsim.results.summary.MOST_GROUPS", 2)
    assert decisionsim.load(folder).equals(rows)
    pd.testing.assert_frame_equal(decisionsim.summarise(folder).to_pandas(), summary)


@pytest.mark.long
def test_overlapping_folders_count_each_replicate_once(folder):
    cli(f"{GRID} agent.drift=0 out=a")
    cli(f"{GRID} env.site=0,1,2,3 agent.drift=1,0 replicates=30 out=b")
    assert decisionsim.load(["a", "b"]).equals(decisionsim.load(folder))
    assert "Complete: 480" in cli("aggregate a b")
    assert "Complete: 480" in cli("merge a b --to both")
    cli("pack both")
    assert len(list(Path("both/shards").iterdir())) == 1
    assert decisionsim.load("both").equals(decisionsim.load(folder))


@pytest.mark.long
def test_packing_is_safe_under_a_kill():
    cli(f"{GRID} replicates=1 out=whole")
    shard = min(Path("whole/shards").iterdir())
    for number in range(300):  # duplicates, so that packing has many files to remove
        shutil.copy(shard, shard.with_name(f"{number}-{shard.name}"))
    cli(f"{GRID} out=whole")
    rows = decisionsim.load("whole")
    for delay in (0, 0.001, 0.004):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("whole", "out")
        before, process = set(Path("out/shards").iterdir()), start("pack out")
        while set(Path("out/shards").iterdir()) == before:
            pass
        time.sleep(delay)
        process.kill()
        process.communicate()
        assert decisionsim.load("out").equals(rows)
    finish(start("pack out"))
    assert (
        decisionsim.load("out").equals(rows) and len(list(Path("out/shards").glob("*.arrow"))) == 1
    )


def test_users_text_stays_text():
    cli(f"""sweep {TOY} "env.trouble='=1+1','[red]<script>alert(1)</script>$x^$'" out=out""")
    assert "[red]<script>" in cli("aggregate out")
    assert "'=1+1" in Path("out/results/summary.csv").read_text()
    assert "warning" not in cli("report out")
    assert "<script>" not in Path("out/report/index.html").read_text()


@given(st.lists(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=9), min_size=1, max_size=5))
def test_running_moments(chunks):
    moments, values = Moments(1), 1e9 + np.concatenate(chunks)
    for chunk in chunks:
        moments.add(np.zeros(len(chunk), int), 1e9 + np.array(chunk))
    assert moments.mean[0] == pytest.approx(values.mean(), abs=1e-5)
    assert moments.squares[0] == pytest.approx(values.var() * len(values), rel=1e-6, abs=1e-2)


def test_a_weighted_mean_has_the_ratio_estimators_error():
    rng, moments = np.random.default_rng(0), WeightedMoments(2000)
    weights = rng.random(2000 * 50)
    moments.add(np.arange(2000).repeat(50), weights + rng.normal(size=len(weights)), weights)
    assert moments.mean.mean() == pytest.approx(2 / 3, abs=0.015)
    assert np.sqrt(moments.squares / 49 / 50).mean() == pytest.approx(moments.mean.std(), rel=0.06)
