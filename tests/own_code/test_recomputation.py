"""Stored rows are computed again before they are reused, with no false alarm and no loss."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, rows, status, write

from decisionsim.engine import check_sample
from decisionsim.engine.row_comparison import differing
from decisionsim.grid import versions
from decisionsim.store import shards
from decisionsim.store.folder import Folder

pytestmark = pytest.mark.long

HIDDEN = """
import os

def gain():
    return float(os.readlink("gain"))  # which no observer sees

def f(rng, level=0):
    open("calls", "a").write(f"{level}\\n")
    print("at work")
    return {"value": gain() * rng.random(), "same": 1}
"""


def set_gain(gain):
    Path("gain").unlink(missing_ok=True)
    Path("gain").symlink_to(repr(gain))


def sweep(keys="", code=0):
    return cli(f"sweep -m task=m.f replicates=4 backend.workers=1 out=out {keys}", code)


def calls():
    """The levels that were computed since this was last asked."""
    found = Path("calls").read_text().split()
    Path("calls").write_text("")
    return found


def stored_files():
    return {x for x in Path("out").rglob("*") if x.is_file() and x.parent.name != "plans"}


def as_if_from(folder, *, seconds=None, **origin):
    """Rewrite the shards, as if another machine had computed them or they had taken longer."""
    for shard in Folder(folder).shards():
        usage = shards.usage_of([shard])
        if seconds:
            usage["seconds"] = seconds * usage["replicates"]
            origin["seconds"] = usage["seconds"].sum()
        origins = [each | origin for each in shard.origins]
        shards.write(shard.path.parent, shard.task, shards.read(shard.path), origins, usage)
        shard.path.unlink()


@pytest.fixture
def first():
    write({"m.py": HIDDEN})
    set_gain(1)
    sweep()
    calls()
    return rows("out")


@pytest.fixture
def long_sweep(first, monkeypatch):
    monkeypatch.setattr(versions, "QUICK_SECONDS", 0)
    return first


def test_a_check_that_agrees_stores_nothing(first):
    before = stored_files()
    said = sweep()
    assert "Checked: 4 stored replicates came out the same" in said and "printed" not in said
    assert len(calls()) == 4 and stored_files() == before and rows("out").equals(first)


def test_a_first_run_computes_two_replicates_twice_and_check_none_computes_none():
    write({"m.py": HIDDEN})
    set_gain(1)
    sweep()
    assert len(calls()) == 4 + 2
    assert "Checked" not in sweep("task.level=0,1 check=none") + cli("resume out")
    assert calls() == ["1"] * 4


def test_quick_rows_that_differ_are_superseded(first):
    set_gain(2)
    said = sweep("replicates=6")
    assert "Stored rows of m.f do not come out again: value was" in said and "same" not in said
    assert list(rows("out")["value"][:4]) == list(2 * first["value"]) and len(rows("out")) == 6
    assert "nothing was missing" in sweep()


def test_a_long_sweep_stops_until_the_user_decides(long_sweep):
    set_gain(2)
    for keys in ("replicates=6", "replicates=6 check=none"):
        assert "old_rows=recompute" in sweep(keys, code=1)
    assert "do not come out again" in cli("resume out", code=1)
    for command in ("status out", "aggregate out"):
        assert "do not come out again: value was" in cli(command)
    assert rows("out").equals(long_sweep)
    sweep("old_rows=recompute")
    assert list(rows("out")["value"]) == list(2 * long_sweep["value"])
    assert "come out" not in cli("status out")


def test_undoing_the_cause_lifts_the_verdict(long_sweep):
    set_gain(2), sweep(code=1), set_gain(1)
    assert "nothing was missing" in sweep() and "come out" not in cli("status out")


def test_rows_that_the_user_keeps_count_until_something_else_changes(long_sweep):
    set_gain(2), sweep(code=1)
    assert "computed 2 " in sweep("replicates=6 old_rows=keep")
    assert rows("out")[:4].equals(long_sweep) and "kept" in cli("status out")
    assert "nothing was missing" in sweep("replicates=6")
    set_gain(3), sweep(code=1)


def test_rows_that_were_superseded_by_mistake_can_be_had_back(first):
    set_gain(2), sweep(), cli("drop out latest")
    assert "nothing was missing" in sweep("old_rows=keep") and rows("out").equals(first)


def test_another_cpus_rounding_is_no_difference_and_never_costs_rows(first):
    as_if_from("out", cpu="another", host="far")
    set_gain(1 + 2e-6)
    assert "nothing was missing" in sweep()
    set_gain(1.5)  # as in a chaotic model, where rounding grows
    assert "another machine computed the rows" in sweep(code=1) and rows("out").equals(first)


CLOCKS = {
    "timing": "time.perf_counter() - began",
    "rounded timing": "round(perf_counter() - began)",
    "date": "str(datetime.date.today())",
    "process": "os.getpid()",
    "count of calls": "next(COUNT)",
}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("was_tried", [True, False], ids=["new", "older"])
@pytest.mark.parametrize("output", CLOCKS)
def test_an_output_that_does_not_repeat_raises_no_alarm(output, was_tried, workers):
    source = f"""
import datetime, itertools, os, time
from time import perf_counter
COUNT = itertools.count()
def f(rng):
    began = perf_counter()
    return {{"value": rng.random() * float(os.readlink("gain")), "odd": {CLOCKS[output]}}}
"""
    write({"m.py": source})
    set_gain(1)
    keys = f"replicates=8 backend.workers={workers}"
    said = sweep(keys if was_tried else f"{keys} check=none")
    if output in ("rounded timing", "date"):  # it was a slower day
        for shard in Folder("out").shards():
            table = shards.read(shard.path)
            table = table.set_column(3, "odd", [["1999" if output == "date" else 7] * len(table)])
            shards.write(shard.path.parent, shard.task, table, shard.origins)
            shard.path.unlink()
    before = rows("out")
    said += sweep(keys) + sweep(keys)
    assert said.count("Not repeatable, and so left out of later checks: odd of m.f") == 1
    assert said.count("nothing was missing") == 2 and rows("out").equals(before)
    assert status("out")["unrepeatable"] == {"m.f": ["odd"]}
    set_gain(2)
    assert "value was" in sweep(keys)


def test_slow_replicates_are_checked_only_if_the_user_allows_the_time(first):
    as_if_from("out", seconds=20)
    set_gain(2)
    assert "No stored replicate of m.f was checked: none is quick enough" in sweep()
    assert not calls()
    assert "do not come out again" in sweep("check=30s", code=1)


def test_a_replicate_that_can_no_longer_run_is_named_and_costs_no_rows(first):
    Path("gain").unlink()
    assert "was checked: it now fails with FileNotFoundError" in sweep()
    assert rows("out").equals(first) and not status("out")["failed"]


def test_other_columns_are_a_difference():
    write({"m.py": "import os\ndef f(): return {os.readlink('gain'): 1}"})
    set_gain(1), sweep(), set_gain(2)
    assert "1 was 1 and is now null" in sweep() and "2" in rows("out")


def test_a_change_to_a_corner_of_the_grid_is_found():
    write({"m.py": HIDDEN.replace("gain() *", "(gain() if level == 77 else 1) *")})
    set_gain(1), sweep("'task.level=range(100)'"), set_gain(2)
    assert "(task.level=77)" in sweep("'task.level=range(100)'")


def test_the_sample_keeps_to_its_time_which_grows_with_the_new_work():
    write({"m.py": HIDDEN})
    set_gain(1), sweep("'task.level=range(500)'"), as_if_from("out", seconds=0.1)
    folder = Folder("out")
    plan = folder.plans()[-1]

    def drawn():
        probes = check_sample.draw(folder, plan).probes
        assert len({(x.cell, x.replicate) for x in probes}) == len(probes)
        return [probe.cell for probe in probes]

    assert len(drawn()) in (2, 3)
    plan.cells["replicates"] = 24  # 1,000 s more
    assert len(set(drawn())) in (149, 150) and np.ptp(drawn()) > 450
    plan.check = 1000
    assert len(drawn()) == 2000


def test_cells_that_read_other_cells_are_checked():
    shutil.copy(Path(__file__).parents[1] / "toy/toy.py", ".")
    command = "sweep task=toy.Toy agent=echo replicates=3 out=out"
    cli(command)
    assert "Checked: 6 stored" in cli(command)


@pytest.mark.parametrize("keys", ["check=some", "check=5", "old_rows=yes"])
def test_bad_settings_are_refused(keys):
    assert f"{keys} is not allowed" in cli(f"sweep task=beads {keys}", code=2)


def test_no_verdict_holds_a_path(long_sweep):
    set_gain(2), sweep(code=1)
    records = [json.loads(path.read_text()) for path in Path("out/learnt").iterdir()]
    assert "differ" in str(records) and str(Path.cwd()) not in str(records)


@given(st.lists(st.floats(1e-30, 1e30), min_size=1, max_size=5), st.integers(-20, 20))
def test_rounding_is_told_from_a_change_at_any_scale(series, ulps):
    rounded = [x * (1 + ulps * 2**-52) for x in series]
    assert not differing({"x": series, "n": 3}, {"x": rounded, "n": 3.0})
    for changed in ([x * 1.001 for x in series], [*series, None], [None, *series[1:]], "text"):
        assert differing({"x": series}, {"x": changed}) == {"x"}


@pytest.mark.parametrize("is_long", [False, True])
def test_new_cells_are_not_put_beside_earlier_ones_that_no_longer_hold(first, is_long, monkeypatch):
    assert "Checked: 4 stored" in sweep("task.level=1")
    monkeypatch.setattr(versions, "QUICK_SECONDS", 0 if is_long else 60)
    set_gain(2)
    assert "do not come out again" in sweep("task.level=2", code=int(is_long))
    assert set(rows("out")["task.level"]) == ({0, 1} if is_long else {2})
    if is_long:
        sweep("task.level=3 check=none", code=1)


def test_folders_whose_rows_disagree_are_not_pooled(first):
    set_gain(2), sweep("replicates=8 out=later")
    for command in ("merge out later --to both", "aggregate out later --to summary"):
        assert "is stored twice, with different values of value" in cli(command, code=2)
    shutil.copytree("later", "mixed"), shutil.copytree("out", "mixed", dirs_exist_ok=True)
    assert "stored twice" in cli("status mixed")
    assert "do not come out again" in sweep("replicates=8 out=mixed")
    assert rows("mixed")["value"].equals(rows("later")["value"])
