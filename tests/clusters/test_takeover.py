"""A Slurm sweep finishes by itself, and a task's file operations follow its own work."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from slurm_support import ONE, SLURM, logged, reconfigured, run, tasks, wrap
from support import TOY, calls, cli, status, stored, until

import decisionsim

GRID = f"sweep {TOY} agent=walker,echo env.site=range(4) replicates=25"
pytestmark = [pytest.mark.long, pytest.mark.usefixtures("slurm")]


def script(name, text):
    Path(name).write_text(f"#!/bin/bash\n{text}\n")
    Path(name).chmod(0o755)
    return Path(name).absolute()


def python_after(lines, launcher=""):
    text = "export TOY_NODE=${SLURM_ARRAY_TASK_ID:-0}\n"
    text += f'{lines}\nexec {launcher} {sys.executable} "$@"'
    return f"backend.python={script('python', text)}"


def driver_of(task):
    workers = until(lambda: [pid for _, pid, node in calls("log").values if node == task])
    return psutil.Process(int(workers[-1])).parent()


def slowly(seconds):
    return {"TOY_SECONDS": str(seconds), **logged()}


def assert_as_local(grid=GRID):
    cli("status out --wait")
    cli(f"{grid} out=local")
    assert decisionsim.load("out").equals(decisionsim.load("local"))


def logs():
    return "".join(path.read_text() for path in Path("out/logs").glob("*/*.out"))


@pytest.mark.full
def test_one_task_is_killed_and_one_is_ten_times_slower():
    grid = f"sweep {TOY} env.site=range(4) replicates=400"
    python = python_after(
        "((TOY_NODE == 1)) && export TOY_SECONDS=0.5\n((SLURM_RESTART_COUNT)) && exit 1"
    )
    four = "backend=slurm backend.array_size=4 \"backend.sbatch=['--partition=main,threads']\""
    cli(f"{grid} {four} {python} out=out", env=slowly(0.05))
    until(lambda: calls("log")["node"].nunique() == 4)
    driver_of("0").kill()
    assert_as_local(grid)
    done = calls("log").groupby("node")["count"].sum()
    assert done.sum() < 1.1 * 1600 and done["1"] < 400
    assert len(list(Path("out/shards").iterdir())) < 20
    # The dead task's chunk may have needed a second submission. The last one removes its claims.
    assert len(list(Path("out/logs").glob("*/*.claims"))) == len(os.listdir("out/jobs")) - 1


def test_a_users_function_on_tasks_of_two_workers():
    Path("offset.txt").write_text("5")
    Path("m.py").write_text(
        "import time\n"
        "def f(rng, rate=1.0):\n"
        "    time.sleep(0.02)\n"
        "    return {'x': rate * rng.random() + float(open('offset.txt').read())}\n"
    )
    grid = "sweep -m task=m.f task.rate=1,2,3 replicates=100"
    cli(f"{grid} {SLURM} backend.partition=threads backend.cpus_per_task=2 out=out", env={})
    assert_as_local(grid)
    assert sum(map(int, re.findall(r"computed (\d+)", logs()))) == 300


@pytest.mark.full
def test_the_only_task_is_killed():
    cli(f"{GRID} {ONE} {python_after('')} out=out", env=slowly(0.05))
    until(lambda: stored("out") > 10)
    driver_of("0").kill()
    assert_as_local()
    assert calls("log")["count"].sum() < 250


@pytest.mark.full
def test_the_last_one_out_submits_what_is_left():
    """Task 0 dies in a chunk too small to wait for, and does not come back."""
    grid = f"sweep {TOY} replicates=12"
    python = python_after("((SLURM_RESTART_COUNT)) && exit 1")
    cli(f"{grid} {SLURM} {python} out=out", env=slowly(1.5))
    until(lambda: calls("log")["node"].nunique() == 2)
    driver = driver_of("0")
    driver.suspend()
    run("scancel", next(task for task in tasks("R") if task.endswith("_0")))
    driver.kill()
    assert_as_local(grid)
    assert "Submitted what is left" in logs()


@pytest.mark.parametrize("sign", [signal.SIGUSR2, pytest.param(9, marks=pytest.mark.full)])
def test_a_task_is_requeued_although_srun_reports_only_a_killed_worker(monkeypatch, sign):
    """Under cgroup limits, srun exits with 1 if any process of its step ran out of memory."""
    wrap(monkeypatch, {"srun": f'{shutil.which("srun")} "$@"; exit 1'})
    grid = f"sweep {TOY} replicates=60"
    cli(f"{grid} {ONE} {python_after('')} out=out", env=slowly(0.1))
    driver_of("0").send_signal(sign)
    assert_as_local(grid)
    assert logs().count("Starting with") == 2 and len(os.listdir("out/jobs")) == 1


@pytest.mark.full
def test_a_site_that_does_not_requeue():
    cli(f"{GRID} {ONE} backend.sbatch=[--no-requeue] out=out", env=slowly(0.05))
    until(lambda: stored("out") > 10)
    run("scancel", "--signal=USR2", *tasks("R"))
    assert_as_local()
    assert "Submitted what is left" in logs() and calls("log")["count"].sum() == 200


@pytest.mark.full
def test_preemption_with_a_grace_time():
    with reconfigured("PriorityTier=1", "PriorityTier=1 GraceTime=20 PreemptMode=CANCEL"):
        cli(f"{GRID} {SLURM} out=out", env=slowly(0.15))
        until(lambda: calls("log")["pid"].nunique() == 2)
        run("sbatch", "-p", "urgent", "-N2", "-o", os.devnull, "--wrap", "sleep 2")
        assert_as_local()
    assert "Stopped" in logs() and calls("log")["count"].sum() == 200


@pytest.fixture
def stale_views():
    """A stand-in for NFS: each node sees the folder through a mount with its own 30 s caches."""
    if not shutil.which("bindfs") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("this needs bindfs and FUSE")
    here, mounts = Path.cwd(), []
    Path("out").mkdir()
    try:
        for node in ("n1", "n2"):
            Path(node).mkdir()
            caches = "attr_timeout=30,entry_timeout=30,negative_timeout=30"
            subprocess.run(["bindfs", "-o", caches, "out", node], check=True)
            mounts.append(node)
        enter = script("enter", f'mount --bind {here}/$SLURMD_NODENAME {here}/out && exec "$@"')
        yield python_after("", f"unshare -m {enter}")
    finally:
        for node in mounts:
            subprocess.run(["umount", "-l", here / node], check=True)


@pytest.mark.full
def test_kills_and_resuming_through_stale_caches(stale_views):
    cli(f"{GRID} {SLURM} {stale_views} out=out", env=slowly(0.3))
    until(lambda: calls("log")["node"].nunique() == 2 and stored("out") > 10)
    driver_of("0").kill()
    driver_of("1").send_signal(signal.SIGUSR2)
    until(lambda: calls("log")["pid"].nunique() > 2 and stored("out") > 50)
    cli("cancel out")
    until(lambda: not status("out")["running"])
    kept = stored("out")
    Path("log").unlink()
    cli("resume out", env=slowly(0.02))
    assert_as_local()
    assert calls("log")["count"].sum() == 200 - kept


@pytest.mark.full
def test_a_task_opens_few_files_among_100000_shards():
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    cli(f"sweep {TOY} seed=1 replicates=1 out=out")
    shard = next(Path("out/shards").iterdir())
    data, (stamp, _, end) = shard.read_bytes(), shard.name.split("-")
    for number in range(100_000):  # mostly as links, which are quicker to make and remove
        copy = shard.with_name(f"{stamp}-{number:08x}-{end}")
        if number % 1000:
            copy.hardlink_to(shard)
        else:
            copy.write_bytes(data)
            shard = copy
    for number in range(300):
        for kind in ("learnt", "failures"):
            Path("out", kind).mkdir(exist_ok=True)
            Path("out", kind, f"{number}.json").write_text("[]")
    trace = "strace -DD -f --seccomp-bpf -e trace=open,openat"
    trace += f" -o {Path.cwd()}/trace$SLURM_RESTART_COUNT"
    cli(f"sweep {TOY} replicates=999 {ONE} {python_after('', trace)} out=out", env=slowly(0.1))
    for life in (1, 2):
        until(lambda life=life: calls("log")["pid"].nunique() == life, 300)
        driver_of("0").send_signal(signal.SIGUSR2)
        until(lambda life=life: logs().count("Stopped") == life)
    decisionsim.cancel("out")
    for name in ("trace", "trace1"):
        opens = re.findall(rf'"(?:{Path.cwd()}/out|/proc/self/fd/\d+)/', Path(name).read_text())
        print(name, len(opens), "opens")
        assert 5 < len(opens) < 200
    shutil.rmtree("out/shards")
