"""A failure or a hang belongs to one replicate, and the rest finish."""

import shlex
import signal
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FAULTY, cli, failed, finish, start, status, stored, until

import decisionsim
from decisionsim.backends import estimate
from decisionsim.engine import failure_policy, progress, stalls
from decisionsim.store.coverage import SPAN, Coverage
from decisionsim.store.failures import Failed, Failure, from_record, standing, to_record

MANY = f"sweep {FAULTY} task=many"
FIVE = [0, 13, 14, 57, 99]
AT_FIVE = shlex.quote(f"task.at={FIVE}")
pytestmark = pytest.mark.filterwarnings("ignore:Unfinished")


def rows(out):
    with warnings.catch_warnings(action="ignore"):
        return decisionsim.load(out).to_pandas()


def draws(site, numbers):
    return [decisionsim.generator(site, number).normal() for number in numbers]


def assert_all_but(out, bad, count=100):
    good = [number for number in range(count) if number not in bad]
    assert failed(out) == [bad]
    assert rows(out)[["replicate", "value"]].to_dict("list") == {
        "replicate": good,
        "value": draws(0, good),
    }
    assert (status(out)["done"], status(out)["failed"]) == (len(good), len(bad))


@pytest.mark.parametrize(
    ("how", "workers", "message"),
    [
        ("raise", 1, "ZeroDivisionError: it broke"),
        ("raise", 3, "ZeroDivisionError: it broke"),
        ("quote", 1, "5 failed: ValueError: bad draw -3.0"),
        ("exit", 1, "SystemExit: 3"),
        ("nan", 2, "the output value is missing, None or NaN"),
        pytest.param("die", 2, "it kills its worker (signal Killed)", marks=pytest.mark.long),
        pytest.param("crash", 1, "(signal Segmentation fault)", marks=pytest.mark.full),
        pytest.param("freeze", 2, "it ran past the timeout of 2.0 s", marks=pytest.mark.long),
    ],
)
def test_exactly_the_five_bad_replicates_of_a_hundred_fail(how, workers, message):
    grid = f"{MANY} task.how={how} {AT_FIVE} replicates=100 backend.workers={workers} out=out"
    assert "5 replicates in 1 of 1 cell failed" in cli(
        f"{grid} timeout=2s" if how == "freeze" else grid, code=1
    )
    assert_all_but("out", FIVE)
    shown = cli("status out")
    assert message in shown and "Replicates 0, 13-14, 57, 99 of cell" in shown
    assert ('faulty.py", line' in shown) == (how not in ("nan", "die"))
    Path("mended").touch()
    assert "computed 5 replicates" in cli("resume out")
    assert rows("out")["value"].tolist() == draws(0, range(100)) and not failed("out")


def test_a_function_fails_by_replicate_too():
    cli(f"sweep {FAULTY} task=single replicates=200 out=whole")
    whole = rows("whole")
    bad = whole["replicate"][whole["value"] < 0.05].tolist()
    cli(f"sweep {FAULTY} task=single task.how=raise,nan replicates=200 out=out", code=1)
    assert len(bad) > 3 and failed("out") == [bad, bad]
    assert rows("out")["value"].tolist() == 2 * whole["value"].drop(bad).tolist()


def test_a_bad_first_replicate_of_every_cell_does_not_stop_the_sweep():
    cli(f"{MANY} task.site=range(300) task.how=raise task.at=[0,1] replicates=4 out=out", code=1)
    assert failed("out") == [[0, 1]] * 300 and stored("out") == 600


def test_a_sweep_in_which_everything_fails_stops_early():
    assert "stopped early" in cli(f"{MANY} task.site=range(5000) task.how=raise out=out", code=1)
    assert 32 <= status("out")["failed"] < 10_000


def test_a_cell_that_only_fails_is_given_up():
    grid = f"{MANY} task.site=0,1 task.how=raise task.sites=[1] replicates=30000 out=out"
    cli(grid, code=1)
    state = status("out")
    assert (state["done"], state["failed"]) == (30_000, 30_000)
    tried, untried = state["failures"]
    assert tried["replicates"] >= 1000 and "not tried" in untried["message"]


def test_a_cell_that_only_kills_its_workers_is_given_up(monkeypatch):
    monkeypatch.setitem(failure_policy.STRIKES, "death", 2)
    cli(f"{MANY} task.how=die replicates=500 backend.workers=1 out=out", code=1)
    assert [group["replicates"] for group in status("out")["failures"]] == [2, 498]


def test_only_cells_that_read_a_failed_replicate_fail_with_it():
    cli(f"{MANY} task.how=raise task.at=[4] task.reads=0,4,5 out=out", code=1)
    assert rows("out").groupby("task.reads").size().to_dict() == {0: 9, 4: 10}
    assert failed("out") == [[4], list(range(10))]
    assert "It reads replicate 4 of cell" in cli("status out")


def test_a_precision_run_goes_on_past_failed_replicates():
    grid = f"{MANY} task.at=[3,17] precision.output=value precision.width=0.35"
    cli(f"{grid} out=whole")
    count = len(rows("whole"))
    for workers in (1, 2):
        cli(f"{grid} task.how=raise backend.workers={workers} out=out{workers}", code=1)
        assert count > 20
        assert_all_but(f"out{workers}", [3, 17], count)
    cli(f"{grid} task.how=raise task.at=null out=none", code=1)
    assert status("none")["planned"] == 10


def test_the_timeout_is_no_part_of_a_cell_and_resume_keeps_or_replaces_it():
    grid = f"{MANY} task.how=hang task.at=[0] replicates=3 backend.workers=1 out=out"
    assert "timeout of 0.5 s" in cli(f"{grid} timeout=500ms", code=1)
    assert "timeout of 0.5 s" in cli("resume out", code=1)
    assert "timeout of 0.2 s" in cli("resume out timeout=0.2s", code=1)
    Path("mended").touch()
    assert "computed 1 replicate in" in cli(grid)
    assert len(status("out")["plans"]) == 1
    for bad in ("30", "4:00:00", "0s", "-1s", "1x"):
        assert "with a unit" in cli(f"{grid} timeout={bad}", code=2)


@pytest.mark.long
def test_compiling_does_not_count_toward_the_timeout():
    cli(
        "sweep task=beads timeout=300ms backend.workers=1 out=out",
        env={"DECISIONSIM_CACHE_DIR": "empty"},
    )


def past_a_hang(line, done):
    """Wait until ``done`` replicates are stored, take the status, and then let the hang end."""
    process = start(f"{line} out=out")
    try:
        until(lambda: stored("out") >= done and status("out")["busy"])
        state, shown = status("out"), cli("status out")
    finally:
        Path("mended").touch()
    printed = finish(process)
    assert not failed("out") and state["done"] == done
    cli(f"{line} out=whole")
    assert decisionsim.load("out").equals(decisionsim.load("whole"))
    return state, shown, printed


@pytest.mark.long
@pytest.mark.parametrize("workers", [4, 1])
def test_nine_cells_finish_beside_one_that_hangs(workers):
    grid = f"{MANY} task.site=range(10) task.how=hang task.sites=[3] backend.workers={workers}"
    state, shown, _ = past_a_hang(grid, 90)
    assert all(
        each["parameters"] == "task.site=3" and each["seconds"] > 2 for each in state["busy"]
    )
    assert "running for" in shown and "(task.site=3)" in shown


@pytest.mark.long
def test_the_rest_of_a_call_finishes_beside_a_replicate_that_hangs():
    state, _, printed = past_a_hang(
        f"{MANY} task.how=hang task.at=[57] replicates=100 backend.workers=2", 99
    )
    assert [(each["start"], each["stop"]) for each in state["busy"]] == [(57, 58)]
    assert "running for" in printed and "left" not in printed


def test_a_log_names_a_hang_that_was_being_interrupted_when_its_line_fell_due(monkeypatch, capsys):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: second))
    second = 0
    log = progress.Progress()
    for second in range(100):
        log.update(second, 100, 1, "" if second < 2 or 6 < second < 10 else "it hangs")
    lines = capsys.readouterr().err.splitlines()
    assert lines == [f"Replicates: {done} of 100; it hangs" for done in (10, 71)]


@pytest.mark.long
def test_a_hang_holds_up_no_later_stage_or_round_of_other_cells():
    grid = f"{MANY} task.site=range(3) task.how=hang task.sites=[1] task.reads=0,2"
    grid += " precision.output=value precision.width=0.01 precision.max=160 backend.workers=2"
    past_a_hang(grid, 4 * 160)


@pytest.mark.full
def test_slow_replicates_are_stored_once(monkeypatch):
    """Whatever is given out again or interrupted."""
    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.0)
    monkeypatch.setattr(stalls, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr("decisionsim.backends.local.REPORT_SECONDS", 0.0)
    monkeypatch.setattr("decisionsim.engine.driver.BATCH_SECONDS", (0.05, 0.05))
    grid = f"{MANY} task.site=range(6) task.how=heavy task.sites=[2,4] task.at=[5,20] replicates=30"
    for workers in (1, 2):
        assert "computed 180 replicates" in cli(
            f"{grid} backend.workers={workers} out=out{workers}"
        )
    assert len(rows("out1")) == 180 and rows("out1").equals(rows("out2"))


def test_the_dry_run_abandons_a_hang(monkeypatch):
    monkeypatch.setattr(estimate, "LONGEST_SECONDS", 1.0)
    printed = cli(f"{MANY} task.site=range(10) task.how=freeze task.sites=[3] dry_run=true")
    assert "(task.site=3) had not finished after 1.0 s" in printed and "at least" in printed
    assert not Path("runs").exists()


def test_a_task_can_use_a_process_pool():
    cli(f"{MANY} task.how=pool replicates=5 timeout=60s out=out")
    assert rows("out")["value"].tolist() == [value + 14 for value in draws(0, range(5))]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_frozen_worker_and_its_subprocesses_end_with_the_sweep(number):
    strays = {"STRAY": "1"} if number == signal.SIGTERM else {}
    process = start(f"{MANY} task.how=spawn backend.workers=1 out=out", env=strays)
    until(lambda: len(list(Path().glob("pid*"))) == 2 + len(strays))
    process.send_signal(number)
    finish(process, 130 if number == signal.SIGTERM else -number)
    until(lambda: not any(is_alive(int(path.name[3:])) for path in Path().glob("pid*")))
    assert not failed("out")


spans = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 25), st.integers(1, 9)), max_size=12)


@given(st.lists(st.integers(0, 20), min_size=1, max_size=4), spans, spans)
def test_the_latest_failure_of_each_missing_replicate_stands(counts, done, bad):
    ids = np.arange(len(counts), dtype=np.uint64)
    have = np.array([(cell, at, at + size) for cell, at, size in done], SPAN)
    records = [Failed(c, at, at + size, Failure(str(i))) for i, (c, at, size) in enumerate(bad)]
    expected = {(c, r): why for c, a, b, why in records for r in range(a, b)}
    expected = {
        (cell, r): why
        for (cell, r), why in expected.items()
        if cell < len(counts)
        and r < counts[cell]
        and not any(c == cell and at <= r < at + size for c, at, size in done)
    }
    found = standing(from_record(to_record(records)), ids, Coverage(ids, np.array(counts), have))
    assert [((c, r), why) for c, a, b, why in found for r in range(a, b)] == sorted(
        expected.items()
    )
