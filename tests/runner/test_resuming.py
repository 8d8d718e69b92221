"""The promises about interruption, failure and staleness, through the command line."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import TOY, TOY_CONF, calls, cli, finish, start, status, stored, until

import decisionsim

GRID = f"sweep {TOY} agent=walker,echo env.site=range(4) replicates=25"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    cli(f"{GRID} out={out} backend.workers=1")
    return decisionsim.load(out)


@pytest.mark.full
def test_twenty_kills_lose_and_repeat_nothing():
    grid = "sweep -m agent=planner,habit env.entropy=0.2,0.6 env.map=0,1,2 agent.simulations=30"
    grid += " agent.library.simulations=30"
    cli(f"{grid} replicates=1 out=warm")
    began = time.monotonic()
    cli(f"{grid} replicates=1 out=start")
    start_up, chance = time.monotonic() - began, random.Random(0)
    grid += " replicates=9000"
    interrupted = 0
    for _ in range(20):
        process = start(
            f"{grid} out=out backend.workers={chance.randint(1, 3)}", start_new_session=True
        )
        time.sleep(chance.uniform(0.3, 1.7) * start_up)
        if process.poll() is None:  # the whole group, or the driver alone
            chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
            interrupted += 1
        process.communicate()
    assert interrupted >= 5
    cli("resume out backend.workers=2")
    cli(f"{grid} out=whole")
    assert decisionsim.load("out").equals(decisionsim.load("whole"))


def test_only_new_work_is_computed(monkeypatch):
    monkeypatch.setenv("TOY_LOG", "log")

    def computed(overrides):
        Path("log").unlink(missing_ok=True)
        cli(f"sweep {TOY} {overrides} backend.workers=1")
        return calls("log")["count"].sum()

    assert computed("env.site=0,1 replicates=10") == 20
    first = decisionsim.load("runs/toy")
    assert computed("env.site=0,1 replicates=10") == 0
    assert computed("env.site=1,0 replicates=15") == 10
    assert computed("env.site=0,1,2 replicates=15") == 15
    assert computed("agent=echo env.site=0,3 replicates=2") == 2 + 2 + 3
    rows = decisionsim.load(
        "runs/toy", filter={"agent": "walker", "replicate": range(10), "env.site": [0, 1]}
    )
    assert rows.select(first.column_names).equals(first)
    assert (
        decisionsim.load("runs/toy").num_rows == 45 + 4
    )  # without the walker that only site 3 read


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.long)]
)
def test_a_signal_flushes_first(number, whole):
    process = start(
        f"{GRID} out=out", env={"TOY_SECONDS": "0.2", "TOY_LOG": "log"}, start_new_session=True
    )
    until(lambda: calls("log")["count"].sum() > 8)
    os.killpg(process.pid, number)
    assert "Interrupted" in finish(process, 130)
    assert stored("out") == calls("log")["count"].sum()
    assert "Nothing is running, but work remains" in cli("status out")
    cli("resume out")
    assert decisionsim.load("out").equals(whole)


def test_an_unfinished_sweep_is_balanced():
    process = start(
        f"sweep {TOY} env.site=range(10) replicates=500 out=out", env={"TOY_SECONDS": "0.02"}
    )
    until(lambda: stored("out") > 80)
    assert status("out")["running"]
    process.terminate()
    finish(process, 130)
    with pytest.warns(UserWarning, match="Unfinished"):
        counts = decisionsim.load("out").to_pandas().groupby("env.site").size()
    assert len(counts) == 10
    assert counts.max() <= 4 * counts.min()


@pytest.mark.parametrize("damage", ["truncated", "emptied", "flipped"])
def test_a_damaged_shard_is_named_set_aside_and_recomputed(damage, whole):
    cli(f"{GRID} out=out")
    shard = max(Path("out/shards").iterdir(), key=lambda path: path.stat().st_size)
    data = bytearray(shard.read_bytes())
    data[len(data) // 2] ^= 0xFF
    shard.write_bytes({"truncated": data[:-20], "emptied": b"", "flipped": data}[damage])
    printed = cli("aggregate out")
    assert shard.name in printed and "Unfinished" in printed
    assert shard.name in cli("resume out")
    assert Path("out/damaged", shard.name).exists()
    assert decisionsim.load("out").equals(whole)


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(whole, monkeypatch):
    cli(f"{GRID} replicates=5 out=out")
    before = stored("out")

    def sync(handle):  # the plan fits; no shard does
        if os.fstat(handle).st_ino in {path.stat().st_ino for path in Path("out/shards").iterdir()}:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(decisionsim.RunError, match="No space left"):
        patch.setattr(os, "fsync", sync)
        decisionsim.run(
            "task=toy agent=walker,echo env.site=range(4) replicates=25", "out", config_dir=TOY_CONF
        )
    assert stored("out") == before
    assert not list(Path("out/shards").glob(".*"))
    cli("resume out")
    assert decisionsim.load("out").equals(whole)


@pytest.mark.long
def test_a_really_full_disk():
    Path("small").mkdir()
    mount = "mount -t tmpfs -o size=40k none small"
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-m", "sh", "-c", mount]).returncode
    ):
        pytest.skip("mounting a small file system needs root on Linux")
    prefix = ["unshare", "-m", "sh", "-c", f'{mount} && exec "$@"', "-"]
    printed = cli(f"sweep {TOY} replicates=20000 out=small/out", code=1, prefix=prefix)
    assert "No space left on device" in printed and "Traceback" not in printed


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raise", "ZeroDivisionError: the toy broke"),
        pytest.param("die", "it kills its worker (signal Killed)", marks=pytest.mark.long),
        ("nan", "the output value is missing, None or NaN"),
        ("short", "the output value needs one value for each"),
    ],
)
def test_one_bad_cell_does_not_sink_the_sweep(trouble, message):
    grid = (
        f"sweep {TOY} agent=walker,echo env.trouble=none,{trouble} "
        "env.at=1 env.site=0,1 replicates=6 out=out"
    )
    assert "in 4 of 8 cells failed" in cli(grid, code=1)
    shown = cli("status out")
    assert message in shown and "a cell that it reads failed" in shown
    assert ("toy.py" in shown) == (trouble == "raise")
    state = status("out")
    assert (state["done"], state["failed"], state["planned"]) == (34, 14, 48)
    cli("resume out", env={"TOY_MENDED": "1"})
    assert (status("out")["done"], status("out")["failed"]) == (48, 0)


def test_a_worker_that_dies_once_is_replaced():
    cli(
        f"sweep {TOY} env.trouble=die_once env.at=3 env.site=range(5) out=out",
        env={"TOY_MARK": "died"},
    )
    assert Path("died").exists()
    assert decisionsim.load("out").num_rows == 50


def test_a_bad_start_of_the_grid_does_not_stop_the_rest():
    cli(f"sweep {TOY} env.trouble=raise,none env.site=range(100) replicates=1 out=out", code=1)
    assert status("out")["done"] == 100


@pytest.mark.long
def test_two_commands_on_one_folder(whole):
    both = [start(f"{GRID} out=out", env={"TOY_SECONDS": "0.01"}) for _ in range(2)]
    for process in both:
        finish(process)
    assert decisionsim.load("out").equals(whole)
    assert status("out")["done"] == 200


def test_an_edited_input_supersedes_its_rows_and_reverting_brings_them_back():
    def mean(offset):
        Path("offset.txt").write_text(offset)
        printed = cli(f"sweep {TOY} agent.noise=0 env.offset=offset.txt out=out")
        return decisionsim.load("out", plan=None)[
            "value"
        ].to_pylist(), "nothing was missing" in printed

    assert mean("1") == ([1] * 10, False)
    assert mean("1.0\n") == ([1] * 10, True)
    with pytest.warns(UserWarning, match="1 cell of older code or input"):
        assert mean("2") == ([2] * 10, False)
        assert mean("1") == ([1] * 10, True)


@pytest.mark.long
def test_another_model_version_is_refused_and_never_pooled(monkeypatch):
    from decisionsim.tasks.impulsivity.task import Beads

    with (
        monkeypatch.context() as patch,
        pytest.raises(decisionsim.RunError, match="model version 0"),
    ):
        patch.setattr(Beads, "version", 0)  # the workers have the real one
        decisionsim.run("task=beads", "out")
    assert "model version 0 of beads" in cli("resume out", code=1)
    cli("sweep task=beads out=out")
    assert (status("out")["planned"], status("out")["superseded"]) == (10, 1)
    cli("resume out --all")


@pytest.mark.long
def test_the_laptop_needs_only_the_folder(tmp_path):
    Path("elsewhere").mkdir()
    Path("work").mkdir()
    Path("elsewhere/map.txt").write_text("..G..\n.#...\n.....\n..S..")
    layout = f"env.layout={tmp_path}/elsewhere/map.txt env.spawn_exclusion=0"
    cli(f"sweep -m {layout} agent.simulations=5,10 out={tmp_path}/first", cwd="work")
    rows = decisionsim.load("first")
    shutil.rmtree("elsewhere")
    os.rename("first", "moved")
    files = {path: path.stat().st_mtime_ns for path in Path("moved").rglob("*")}
    assert str(tmp_path) not in str(rows.to_pydict()) + cli("status moved")
    for path in [*files, Path("moved")]:
        path.chmod(0o555)
    script = (
        "import importlib, sys, decisionsim\n"
        "for verb in ('status', 'aggregate', 'report'):\n"
        "    assert importlib.import_module(f'decisionsim.{verb}').main(['moved']) == 0\n"
        "assert decisionsim.load('moved').num_rows == 20\n"
        "assert not {'numba', 'ray', 'hydra', 'submitit'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert {path: path.stat().st_mtime_ns for path in Path("moved").rglob("*")} == files
    assert Path("moved-results/summary.csv").exists() and Path("moved-report/index.html").exists()
    assert decisionsim.load("moved").equals(rows)


@pytest.mark.long
def test_the_laptop_runs_no_code_from_the_folder():
    shutil.copytree(TOY_CONF.parent, "mine")
    with open("mine/toy.py", "a") as source:
        source.write("\nopen(os.environ['TOY_MARK'], 'w')\n")
    cli("sweep --config-dir mine/conf task=toy out=out", env={"TOY_MARK": "planned"})
    for line, code in (
        ("status out", 0),
        ("aggregate out", 0),
        ("report out", 0),
        ("replay out seed=0 0", 2),
    ):
        cli(line, code, env={"TOY_MARK": "executed"})
    assert Path("planned").exists() and not Path("executed").exists()


@pytest.mark.long
def test_a_local_run_opens_no_port():
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    cli(
        "sweep task=beads out=out",
        prefix=["strace", "-f", "-o", "trace", "-e", "trace=bind,listen,connect"],
    )
    assert "exited with 0" in Path("trace").read_text()
    assert "AF_INET" not in Path("trace").read_text()


@pytest.mark.long
def test_files_follow_time_not_cells():
    cli("sweep -m task=beads task.exact=true env.q=range(0.5,1,0.0001) out=out")
    assert status("out")["done"] == 5000
    assert len(list(Path("out").rglob("*"))) < 20


def test_a_later_format_is_refused():
    Path("out").mkdir()
    Path("out/decisionsim.json").write_text('{"format": 99}')
    assert "upgrade decisionsim" in cli("status out", code=2)
