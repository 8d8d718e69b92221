"""Sites that differ from the plain one: the sandbox, reconfigured or behind wrappers."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from slurm_support import ONE, SLURM, logged, reconfigured, run, tasks, wrap
from support import ROOT, TOY, calls, cli, status, until

import decisionsim

HELD = "\"backend.sbatch=['--hold']\""
pytestmark = [pytest.mark.long, pytest.mark.usefixtures("slurm")]


def test_banners_and_a_users_filters(monkeypatch):
    banner = "echo 'Note: a job 48 hours long needs a reason'; echo 2 days"
    wrap(monkeypatch, dict.fromkeys(["sbatch", "squeue", "scontrol"], banner))
    printed = cli(f"sweep {TOY} {SLURM} {HELD} out=out")
    with monkeypatch.context() as shell:
        for key, value in {"STATES": "all", "PARTITION": "urgent", "USERS": "nobody"}.items():
            shell.setenv(f"SQUEUE_{key}", value)
        shell.setenv("SCANCEL_STATE", "RUNNING")
        assert status("out")["jobs"] == {"pending": 2}
        assert decisionsim.cancel("out") == [re.search(r"job (\d+)", printed)[1]]
        assert not status("out")["running"]


@pytest.mark.full
def test_another_cluster(monkeypatch):
    """Two real clusters need an accounting database. Here, only --clusters reaches the sandbox."""
    reach = """[[ " $* " == *" --clusters=sandbox "* ]] || { echo another cluster >&2; exit 1; }
for word; do shift; [[ $word == --clusters=* ]] || set -- "$@" "$word"; done"""
    strip = '\n[[ -f ${!#} ]] && sed -i /--clusters/d "${!#}"'
    commands = dict.fromkeys(["squeue", "scancel", "scontrol"], reach)
    with monkeypatch.context() as login:
        wrap(login, commands | {"sbatch": reach + strip})
        line = f"sweep {TOY} {SLURM} \"backend.sbatch=['--hold','--clusters=sandbox']\" out=out"
        cli(line)
        assert status("out")["jobs"] == {"pending": 2}
        assert "behind job" in cli("resume out")
        assert len(decisionsim.cancel("out")) == 2 and not status("out")["running"]
    shutil.rmtree("out")


@pytest.mark.full
def test_the_sites_limits(monkeypatch):
    line = f"sweep {TOY} backend=slurm backend.array_size=9 {HELD}"
    with reconfigured("SchedulerParameters=", "SchedulerParameters=max_array_tasks=3,"):
        assert "(3 tasks) to sandbox." in cli(f"{line} out=first")
    limit = "[[ $* != *--array=0-[2-9]* ]] || { echo QOSMaxSubmitJobPerUserLimit >&2; exit 1; }"
    wrap(monkeypatch, {"sbatch": limit})
    assert "(2 tasks) to sandbox (Slurm refused a larger" in cli(f"{line} out=second")
    assert len(list(Path("second/jobs").iterdir())) == 1


def test_the_array_follows_a_dry_run():
    grid = f"sweep {TOY} task.seconds=0.1 replicates=7000 seed={secrets.randbelow(10**9)}"
    limit = int(re.search(r"MaxArraySize\s*= (\d+)", run("scontrol", "show", "config"))[1])
    assert f"({min(limit, 32)} tasks)" in cli(f"{grid} backend=slurm {HELD} out=first")
    cli(f"{grid} dry_run=true")  # 12 minutes, and a task is given 10
    printed = cli(f"{grid} backend=slurm {HELD} out=second")
    assert 2 <= int(re.search(r"(\d+) tasks", printed)[1]) <= 3


def test_a_bare_resume_goes_back_to_the_cluster(monkeypatch):
    cli(f"sweep {TOY} {SLURM} backend.time=7m {HELD} out=out")
    decisionsim.cancel("out")
    printed = cli("resume out")
    assert "Going back to Slurm cluster sandbox" in printed
    assert "TimeLimit=00:07:00" in run("scontrol", "show", "job", tasks("PD")[0])
    decisionsim.cancel("out")
    shutil.copytree("out", "home")
    with monkeypatch.context() as laptop:
        laptop.setenv("PATH", os.devnull)
        assert "computed 10 replicates" in cli("resume home")
    assert "Going back" not in cli("resume home")
    shutil.rmtree("out/logs")
    assert "backend.time=7m. To compute" in cli("resume out")


@pytest.mark.full
def test_jobs_enter_the_image_that_submitted_them(monkeypatch):
    Path("bin").mkdir()
    Path("bin/apptainer").write_text('#!/bin/sh\nexport TOY_NODE=$4; shift 4; exec "$@"')
    Path("bin/apptainer").chmod(0o755)
    variables = {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}", **logged()}
    variables["APPTAINER_CONTAINER"] = "lab.sif"
    cli(f"sweep {TOY} {ONE} out=first", env=variables)
    python = f"\"backend.python='env TOY_NODE=own {sys.executable}'\""
    cli(f"sweep {TOY} {ONE} {python} out=second", env=variables)
    cli("status first --wait")
    cli("status second --wait")
    assert set(calls("log")["node"]) == {"lab.sif", "own"}


@pytest.mark.full
def test_ray_stops_if_the_other_nodes_cannot_start(monkeypatch, namespaces):
    wrap(monkeypatch, {"srun": "echo no step for you >&2; exit 1"})
    python = Path("python").absolute()
    python.write_text(f'#!/bin/sh\nexec ip netns exec {namespaces[0]} {sys.executable} "$@"')
    python.chmod(0o755)
    job = ["--wait", "-o", "job.log", f"--export=ALL,PYTHON={python},RAY_HEAD_IP=10.77.0.1"]
    job += [ROOT / "slurm/ray_sweep.sbatch", "task=beads", "out=out"]
    assert subprocess.run(["sbatch", *job]).returncode
    assert "error: Ray has ended" in Path("job.log").read_text()


@pytest.mark.full
def test_doctor(monkeypatch):
    shown = cli("doctor backend=slurm")
    assert "ok: jobs can requeue" in shown and "ok: the nodes can write" in shown
    assert "remedy: check backend.partition" in cli("doctor backend=slurm backend.partition=x", 1)
    shown = cli("doctor backend=slurm backend.python=/no/python", code=1)
    assert "/no/python" in shown and "remedy: install where" in shown
    until(lambda: not tasks("PD,R,CG"))
    assert not list(Path().iterdir())
    shown = cli("doctor backend=slurm backend.partition=whole backend.sbatch=[--no-requeue]", 1)
    assert "cpus_per_task=4" in shown and "could not requeue" in shown


@pytest.mark.parametrize(
    "options, variables, expected",
    [
        ("", {}, {"--gres=gpu:1"}),
        ("'--gpus-per-node=a100:1'", {}, {"--gpus-per-node=a100:1"}),
        ("'--gpus=1'", {"SBATCH_GRES": "gpu:v100:1"}, {"--gpus=1"}),
        ("'--gres=gpu:a100:2'", {"SBATCH_GPUS_PER_NODE": "1"}, {"--gres=gpu:a100:2"}),
        ("'--gres=scratch:9'", {}, {"--gres=gpu:1,scratch:9"}),
        ("", {"SBATCH_GRES": "gpu:v100:1"}, {"SBATCH_GRES=gpu:v100:1"}),
        ("", {"SBATCH_GPUS_PER_NODE": "1"}, {"SBATCH_GPUS_PER_NODE=1"}),
        ("", {"SBATCH_GRES": "scratch:9"}, {"--gres=gpu:1,scratch:9", "SBATCH_GRES=scratch:9"}),
    ],
)
def test_one_gpu_is_asked_for_in_one_way(monkeypatch, options, variables, expected):
    """The sandbox has no GPUs, so sbatch only notes what it is given."""
    note = f'{{ printf "%s\\n" "$@"; env | grep ^SBATCH_; }} >{Path.cwd()}/asked'
    wrap(monkeypatch, {"sbatch": f"{note}; echo Submitted batch job 99999; exit"})
    for key, value in variables.items():
        monkeypatch.setenv(key, value)
    grid = "task=pomdp device=cuda replicates=1000"
    assert "(1 tasks)" in cli(f'sweep {grid} backend=slurm "backend.sbatch=[{options}]" out=out')
    asked = Path("asked").read_text().split()
    assert {word for word in asked if re.match("--g|SBATCH_G", word)} == expected


def test_pack_leaves_one_file_for_each_submission_that_has_ended(monkeypatch):
    cli(f"sweep {TOY} {SLURM} \"backend.setup=['echo no such module; exit 1']\" out=out")
    before = cli("status out --wait", code=1)
    with monkeypatch.context() as elsewhere:  # for all that it can tell, the jobs are queued
        elsewhere.setenv("PATH", os.devnull)
        cli("pack out")
    assert not list(Path("out/logs").glob("*.zip"))
    cli("pack out")
    assert cli("status out").replace(".zip", "") == before
    job = re.search(r"job (\d+)", cli(f"resume out {SLURM} {HELD}"))[1]
    cli("pack out")
    run("scontrol", "release", job)
    cli("status out --wait")
    shutil.copytree("out", "home")
    cli("pack out")
    monkeypatch.setenv("PATH", os.devnull)
    cli("pack home")
    for folder in ("out", "home"):
        assert [path.suffix for path in Path(folder, "logs").glob("decisionsim-*")] == [".zip"] * 2
