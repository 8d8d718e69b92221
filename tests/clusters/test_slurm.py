"""Against a real Slurm: `.ci/slurm-sandbox` starts one, with two nodes of one CPU."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, TOY, TOY_CONF, calls, cli, has_test_slurm, status, stored, until

import decisionsim

GRID = f"sweep {TOY} agent=walker,echo env.site=range(4) replicates=25"
SLURM = "backend=slurm backend.array_size=2"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def tasks(state):
    return run("squeue", "-h", "-r", "-t", state, "-o", "%i").split()


def logged():
    return {"TOY_LOG": str(Path("log").absolute())}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    if not has_test_slurm():
        pytest.skip('no test Slurm: run .ci/slurm-sandbox start; eval "$(.ci/slurm-sandbox env)"')
    out = tmp_path_factory.mktemp("whole")
    cli(f"{GRID} out={out}")
    return decisionsim.load(out)


@pytest.fixture
def cluster(whole):
    yield
    for folder in Path().glob("*/jobs"):
        cli(f"cancel {folder.parent}")
    until(lambda: not tasks("PD,R,CG"))


def submit_slow(seconds, extra=""):
    cli(f"{GRID} {SLURM} {extra} out=out", env={"TOY_SECONDS": str(seconds), **logged()})
    until(lambda: calls("log")["pid"].nunique() == 2 and stored("out") > 4)


def assert_whole(whole):
    cli("status out --wait")
    assert decisionsim.load("out").equals(whole)


def test_stages_run_in_order_from_the_frozen_plan(cluster, whole):
    shutil.copytree(TOY_CONF.parent, "mine")
    Path("mine/conf/backend").mkdir()
    profile = (
        (ROOT / "slurm/site.yaml")
        .read_text()
        .replace("setup: []", "setup: [export TOY_NODE=set_up]")
    )
    Path("mine/conf/backend/site.yaml").write_text(
        profile.replace("sbatch: []", "sbatch: [--begin=now+3]")
    )
    grid = GRID.replace(str(TOY_CONF), "mine/conf")
    printed = cli(
        f"{grid} backend=site backend.partition=main backend.throttle=1 out=out", env=logged()
    )
    shutil.rmtree("mine")
    assert re.search(r"Submitted job \d+ \(\d+ tasks\), then job \d+", printed)
    assert "decisionsim status out" in printed
    assert status("out")["jobs"]["pending"] >= 2
    script = next(Path("out/logs").glob("*/*_submission.sh")).read_text()
    assert all(part in script for part in ("--partition=main", "--mem=1G", "%1\n", "--time=60"))
    assert_whole(whole)
    assert calls("log")["count"].sum() == 200
    assert set(calls("log")["node"]) == {"set_up"}


def test_the_time_limit_requeues(cluster, whole):
    submit_slow(1.3, "backend.time=1m")  # the first stage needs 65 s of each task
    until(lambda: "Restarts=1" in run("scontrol", "show", "jobs"), 200)
    until(lambda: status("out")["done"] >= 102, 400)
    cli("cancel out")
    until(lambda: not status("out")["running"])
    cli("resume out", env=logged())
    assert_whole(whole)
    first_stage = "".join(path.read_text() for path in Path("out/logs").glob("*/*_log.out"))
    assert first_stage.count("Starting with") > 4
    assert calls("log")["count"].sum() <= 200 + 4  # each stop may cost the replicate under way


def test_preemption(cluster, whole):
    submit_slow(0.15)
    urgent = run(
        "sbatch", "--parsable", "-p", "urgent", "-N2", "-o", os.devnull, "--wrap", "sleep 2"
    ).strip()
    until(lambda: urgent in tasks("R,CD"))
    assert_whole(whole)
    assert calls("log")["pid"].nunique() > 4
    assert calls("log")["count"].sum() == 200


def test_cancel_keeps_finished_work_and_another_back_end_finishes(cluster, whole):
    submit_slow(0.3)
    other = run("sbatch", "--parsable", "--hold", "-o", os.devnull, "--wrap", "true").strip()
    assert "Cancelled job" in cli("cancel out")
    until(lambda: not status("out")["running"])
    assert tasks("PD") == [other]
    run("scancel", other)
    assert stored("out") == calls("log")["count"].sum() < 200
    shown = cli("status out")
    assert "Nothing is running, but work remains" in shown and f"resume out {SLURM}" in shown
    cli("resume out backend=ray")
    assert_whole(whole)


def test_scancel_and_a_killed_task_leave_their_shares_to_resume(cluster, whole):
    submit_slow(0.15)
    worker = int(calls("log")["pid"][0])
    driver = int(Path(f"/proc/{worker}/stat").read_text().rpartition(")")[2].split()[1])
    assert "submitit" in Path(f"/proc/{driver}/cmdline").read_text()
    os.kill(driver, signal.SIGKILL)
    until(lambda: len(tasks("R")) == 1)
    run("scancel", *tasks("R"))
    assert "Nothing is running" in cli("status out --wait", code=1)
    kept = stored("out")
    Path("log").unlink()
    cli(f"resume out {SLURM}", env=logged())
    assert_whole(whole)
    assert calls("log")["count"].sum() == 200 - kept


def test_a_submission_queues_behind_live_jobs(cluster, whole):
    cli(f"{GRID} replicates=3 out=out", env=logged())  # begun locally
    Path("log").unlink()
    submit_slow(0.1)
    assert "behind job" in cli(f"{GRID} {SLURM} out=out", env=logged())
    assert_whole(whole)
    assert calls("log")["count"].sum() == 200 - 24


def test_100000_cells_fit_a_small_array(cluster):
    limit = int(re.search(r"MaxArraySize\s*= (\d+)", run("scontrol", "show", "config"))[1])
    grid = "task=beads task.exact=true env.q=range(0.5,1,0.0005) env.c_draw=range(0,1,0.01)"
    assert f"({min(limit, 8)} tasks)" in cli(
        f"sweep -m {grid} backend=slurm backend.array_size=8 out=out"
    )
    cli("status out --wait")
    assert status("out")["done"] == 100_000
    assert len(list(Path("out").rglob("*"))) < 100


def test_running_to_a_precision(cluster):
    grid = f"sweep {TOY} agent.noise=0.1,1,3 precision.output=value precision.width=0.5"
    cli(f"{grid} out=local")
    cli(f"{grid} {SLURM} out=out")
    assert_whole(decisionsim.load("local"))


def test_jobs_refuse_changed_model_code(cluster):
    for name in ("decisionsim", "conf"):
        shutil.copytree(ROOT / name, name)
    printed = cli(
        "sweep task=beads backend=slurm backend.array_size=1 \"backend.sbatch=['--hold']\" out=out"
    )
    with open("decisionsim/tasks/impulsivity/beads.py", "a") as source:
        source.write("BLUE = 1\n")
    run("scontrol", "release", re.search(r"job (\d+)", printed)[1])
    assert "has changed since the command was given" in cli("status out --wait", code=1)
    assert stored("out") == 0


def test_a_refused_submission_quotes_the_cause_and_leaves_nothing(cluster, whole):
    assert "invalid partition" in cli(f"{GRID} {SLURM} backend.partition=nowhere out=out", code=1)
    assert not [*Path("out/logs").iterdir(), *Path("out/jobs").iterdir()]
    cli("resume out")
    assert_whole(whole)


def test_ray_across_an_allocation(cluster, whole, namespaces):
    python = Path("python").absolute()  # it puts node n1 on the first host, and n2 on the second
    host = f"{namespaces[0][:-1]}$((${{SLURMD_NODENAME#n}} - 1))"
    python.write_text(
        f'#!/bin/sh\nTOY_NODE=$SLURMD_NODENAME exec ip netns exec {host} {sys.executable} "$@"'
    )
    python.chmod(0o755)
    variables = f"ALL,PYTHON={python},TOY_SECONDS=0.15,TOY_LOG={Path('log').absolute()}"
    job = ["--wait", "-o", "job.log", ROOT / "slurm/ray_sweep.sbatch"]
    job += [*shlex.split(GRID)[2:], "out=out"]

    assert subprocess.run(["sbatch", f"--export={variables}", *job]).returncode
    assert "set RAY_HEAD_IP" in Path("job.log").read_text()
    run("sbatch", f"--export={variables},RAY_HEAD_IP=10.77.0.1", *job)
    assert set(calls("log")["node"]) == {"n1", "n2"}, Path("job.log").read_text()
    assert_whole(whole)


def test_without_slurm():
    assert "scontrol is not on PATH" in cli(
        f"{GRID} backend=slurm out=out", code=1, env={"PATH": os.devnull}
    )
    cli("resume out")
    assert status("out")["done"] == 200
