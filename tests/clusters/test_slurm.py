"""Against a real Slurm: `.ci/slurm-sandbox` starts one, with two nodes of one CPU."""

import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from slurm_support import ONE, SLURM, logged, run, tasks
from support import (
    FAULTY,
    ROOT,
    TOY,
    TOY_CONF,
    calls,
    cli,
    failed,
    has_test_slurm,
    status,
    stored,
    until,
)

import decisionsim

GRID = f"sweep {TOY} agent=walker,echo env.site=range(4) replicates=25"
MANY = f"sweep {FAULTY} task=many"
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    if not has_test_slurm():
        pytest.skip('no test Slurm: run .ci/slurm-sandbox start; eval "$(.ci/slurm-sandbox env)"')
    out = tmp_path_factory.mktemp("whole")
    cli(f"{GRID} out={out}")
    return decisionsim.load(out)


@pytest.fixture
def cluster(whole, slurm):
    pass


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
        f"{grid} backend=site backend.partition=main backend.throttle=1 backend.memory=1G out=out",
        env=logged(),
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


@pytest.mark.full
def test_the_time_limit_requeues(cluster, whole):
    submit_slow(1.3, "backend.time=1m")  # the first stage needs 65 s of each task
    until(lambda: "Restarts=1" in run("scontrol", "show", "jobs"), 200)
    until(lambda: status("out")["done"] >= 102, 400)
    cli("cancel out")
    until(lambda: not status("out")["running"])
    cli("resume out backend=local", env=logged())
    assert_whole(whole)
    first_stage = "".join(path.read_text() for path in Path("out/logs").glob("*/*_log.out"))
    assert first_stage.count("Starting with") > 4
    assert calls("log")["count"].sum() <= 200 + 4  # each stop may cost the replicate under way


@pytest.mark.full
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


@pytest.mark.full
def test_scancel_leaves_the_work_to_resume(cluster, whole):
    submit_slow(0.15)
    run("scancel", *tasks("PD"))
    run("scancel", *tasks("R"))
    assert "Nothing is running" in cli("status out --wait", code=1)
    kept = stored("out")
    Path("log").unlink()
    cli(f"resume out {SLURM}", env=logged())
    assert_whole(whole)
    assert calls("log")["count"].sum() == 200 - kept


@pytest.mark.full
def test_a_submission_queues_behind_live_jobs(cluster, whole):
    cli(f"{GRID} replicates=3 out=out", env=logged())  # begun locally
    Path("log").unlink()
    submit_slow(0.1)
    assert "behind job" in cli(f"{GRID} {SLURM} out=out", env=logged())
    assert_whole(whole)
    assert calls("log")["count"].sum() == 200 - 24


@pytest.mark.full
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
    assert not [*Path("out/logs").glob("decisionsim-*"), *Path("out/jobs").iterdir()]
    cli("resume out")
    assert_whole(whole)


@pytest.mark.full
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


def job_logs(folder="out"):
    return [path.read_text() for path in sorted(Path(folder, "logs").glob("*/*_log.out"))]


@pytest.mark.parametrize("partition", ["threads", "whole"])
def test_a_task_starts_once_however_many_threads_it_is_given(cluster, partition):
    cli(f"sweep {TOY} {SLURM} backend.partition={partition} out=out", env=logged())
    cli("status out --wait")
    assert {text.count("Starting with") for text in job_logs()} == {1}
    assert calls("log")["count"].sum() == 10


@pytest.mark.parametrize("own", ["", "\"backend.sbatch=['--export=NONE']\""])
def test_the_users_settings_win_over_the_shells(cluster, own):
    shell = {"EXPORT": "NONE", "ACCOUNT": "other", "PARTITION": "urgent", "JOB_NAME": "jupyter"}
    shell |= {"TIMELIMIT": "5", "NO_REQUEUE": "1", "OUTPUT": os.devnull, "WAIT": "1"}
    own += f" \"backend.setup=['PATH={Path(shutil.which('srun')).parent}:$PATH']\""  # of this Slurm
    printed = cli(
        f"sweep {TOY} {ONE} backend.account=mine backend.partition=main {own} out=out",
        env={f"SBATCH_{key}": value for key, value in shell.items()},
    )
    job = run("scontrol", "show", "job", re.search(r"job (\d+)", printed)[1]).split()
    assert {"Account=mine", "Partition=main", "TimeLimit=01:00:00", "Requeue=1"} <= set(job)
    cli("status out --wait")


@pytest.mark.parametrize("name", ["10%noise 5%accuracy 1%j", "back\\slash's $HOME 5%a"])
def test_any_name_will_do_for_the_folder(cluster, name):
    decisionsim.run(f"task=toy {SLURM}", name, config_dir=TOY_CONF)
    assert decisionsim.status(name, wait=True)["done"] == 10
    assert job_logs(name) and [path.name for path in Path().iterdir()] == [name]


def test_a_task_that_dies_shows_its_last_lines_and_its_secrets_stay_in_logs(cluster, tmp_path):
    setup = "backend.setup=['export TOKEN=hunter2','echo no such module; exit 1']"
    cli(f'sweep {TOY} {SLURM} "{setup}" out={tmp_path}/out')
    shown = cli("status out --wait", code=1)
    assert re.search(r"2 Slurm tasks ended early.* out/logs/.*_log.out:\n  no such module", shown)
    assert "hunter2" in shown  # in the line to resume with, which comes from logs/
    shutil.rmtree("out/logs")
    assert f"resume out {SLURM}" in cli("status out")
    record = next(Path("out/jobs").iterdir()).read_text()
    plan = zipfile.ZipFile(next(Path("out/plans").iterdir())).read("plan.json").decode()
    assert not any(word in record + plan for word in ("hunter2", str(tmp_path), str(ROOT)))


def test_the_memory_request_follows_what_was_measured(cluster):
    def requested(line):
        printed = cli(f"{line} {ONE} \"backend.sbatch=['--hold']\" out=out")
        job = run("scontrol", "show", "job", re.search(r"job (\d+)", printed)[1])
        decisionsim.cancel("out")
        return re.search(r"MinMemoryNode=(\w+)", job)[1]

    grid = f"{MANY} task.how=heavy seed={secrets.randbelow(10**9)}"  # no dry run has seen it
    assert requested(grid) == "0"
    cli(f"{grid} dry_run=true")  # a worker fills 320 MB beside its own 50 to 200
    assert 1200 <= int(requested(grid).removesuffix("M")) <= 1600
    cli(f"{grid} replicates=1 out=out")
    assert 1100 <= int(requested(grid).removesuffix("M")) <= 1300
    assert requested(f"{grid} backend.memory=2G") == "2G"


def test_failures_and_timeouts_belong_to_their_replicates(cluster):
    grid = f"{MANY} task.how=raise,freeze task.at=[1,7] task.reads=0,1,2 timeout=2s"
    cli(f"{grid} {SLURM} out=out")
    cli("status out --wait", code=1)
    assert failed("out") == [[1, 7]] * 2 + [list(range(10))] * 2
    assert status("out")["done"] == 2 * (8 + 10)


@pytest.mark.full
def test_only_the_cell_that_hangs_fails_at_the_time_limit(cluster):
    grid = f"{MANY} task.site=range(10) task.how=hang task.sites=[3] replicates=6"
    cli(f"{grid} {SLURM} backend.time=1m out=out")
    until(lambda: status("out")["busy"])
    assert "(task.site=3)" in cli("status out")
    assert "did not finish within the time limit" in cli("status out --wait", code=1)
    assert failed("out") == [list(range(6))] and status("out")["done"] == 54


CHECKPOINTING = {
    "task=model.count": """
import os, time

def count(own_folder):
    with open(own_folder / "steps", "a", buffering=1) as steps:
        while len((own_folder / "steps").read_text().split()) < 4:
            print(os.environ.get("SLURM_RESTART_COUNT", 0), file=steps)
            if os.environ.get("SLURM_RESTART_COUNT") != "3":
                time.sleep(1000)
""",
    "--command 'sh count.sh {own_folder}'": """
echo "${SLURM_RESTART_COUNT:-0}" >> "$1/steps"
test "$(wc -l < "$1/steps")" = 4 || sleep 1000
""",
}


@pytest.mark.full
def test_a_replicate_with_checkpoints_outlasts_three_time_limits(cluster):
    for name, text in zip(("model.py", "count.sh"), CHECKPOINTING.values(), strict=True):
        Path(name).write_text(text)
    for out, task in enumerate(CHECKPOINTING):
        cli(f"sweep {task} replicates=1 check=none {ONE} backend.time=1m out={out}")
    for out in map(str, range(len(CHECKPOINTING))):
        cli(f"status {out} --wait")
        (steps,) = decisionsim.files(out, to="got")
        assert steps.read_text().split() == ["0", "1", "2", "3"]
        assert not os.listdir(f"{out}/unfinished")


def test_without_slurm():
    assert "scontrol is not on PATH" in cli(
        f"{GRID} backend=slurm out=out", code=1, env={"PATH": os.devnull}
    )
    cli("resume out")
    assert status("out")["done"] == 200


def test_a_frame_outlives_the_script_that_submitted_it(cluster):
    Path("m.py").write_text("import pandas as pd\ndef f(data: pd.DataFrame): return data.x.sum()")
    script = (
        "import decisionsim, pandas as pd\n"
        "keys = {'task': 'm.f', 'task.data': pd.DataFrame({'x': [1, 2]}), 'backend': 'slurm'}\n"
        "decisionsim.run(keys | {'backend.array_size': 1, 'backend.sbatch': ['--hold']}, out='out')"
    )
    run(sys.executable, "-c", script)
    run("scontrol", "release", *tasks("PD"))
    cli("status out --wait")
    shutil.rmtree("out/shards")
    cli(f"resume out {ONE}")
    cli("status out --wait")
    assert set(decisionsim.load("out").to_pandas().iloc[:, -1]) == {3}
