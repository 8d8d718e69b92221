"""An app's callbacks are called as by Hydra's own multirun, which is the oracle."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import cli, edit, has_test_slurm, rows, write

import decisionsim
from decisionsim.sweep import planned

FILES = {
    "app.py": """
import os, hydra, hooks

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(cfg):
    hooks.note("run", 1 / cfg.x)
    scale = float(os.environ.get("SCALE", 1)) * int(os.environ.get("UNIT", 1))
    return {"y": cfg.x * scale * hooks.SETTINGS["gain"] * hooks.Scale.extra}

main()
""",
    "hooks.py": """
import os
from hydra.experimental.callback import Callback

SETTINGS = {"gain": 1}

def note(*words):
    with open("calls.txt", "a") as file:
        print(*words, file=file)

class Scale(Callback):
    extra = 1

    def __init__(self, factor, token):
        self.factor, self.token = factor, token

    def on_multirun_start(self, config, config_name):
        note("multirun start", config_name, config.x, config.hydra.overrides.task)
        self.offset, self.secret = 0.5, self.token * 2
        SETTINGS["gain"], Scale.extra, os.environ["UNIT"] = 2, 3, "5"

    def on_job_start(self, config, task_function):
        note("job start", config.x, config.hydra.job.override_dirname, task_function.__name__)
        os.environ["SCALE"] = str(self.factor)

    def on_job_end(self, config, job_return):
        job = job_return
        note("job end", job.status.name, job.cfg, job.overrides, job.task_name, len(self.secret))
        if job.status.name == "COMPLETED":
            job.return_value = {"y": job.return_value["y"] + self.offset}
            note(job.return_value, job.hydra_cfg.hydra.job.name, job.working_dir == os.getcwd())

    def on_multirun_end(self, config, config_name):
        note("multirun end", self.offset, os.path.isdir(config.hydra.sweep.dir))
""",
    "config.yaml": """
x: 1
factor: 100
hydra:
  callbacks:
    scale: {_target_: hooks.Scale, factor: '${factor}', token: '${oc.env:APP_TOKEN,none}'}
""",
}
SWEEP = "sweep -m --app app.py backend.workers=1 out=out"


def calls():
    lines = Path("calls.txt").read_text().splitlines()
    os.remove("calls.txt")
    return lines


def ys():
    return sorted(rows("out")["y"])


@pytest.mark.parametrize(("grid", "code"), [("x=1,2", 0), ("x=0", 1)])
def test_callbacks_get_the_calls_that_hydra_makes(grid, code, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "hunter2")
    write(FILES)
    assert subprocess.run([sys.executable, "app.py", "-m", grid]).returncode == code
    theirs = calls()
    cli(f"{SWEEP} {grid}", code=code)
    ours = calls()
    assert "UNIT" not in os.environ
    assert set(ours) == set(theirs)  # a job may be repeated, as a check
    assert (ours[0], ours[-1]) == (theirs[0], theirs[-1])
    assert sum("multirun" in line for line in ours) == 2 - code
    assert code or ys() == [3000.5, 6000.5]
    with zipfile.ZipFile(next(Path("out/plans").iterdir())) as plan:
        assert b"hunter2" not in plan.read("plan.json")


@pytest.mark.long
def test_a_cell_depends_on_the_config_and_the_code_of_its_callbacks():
    files = FILES | {"other.py": "from hooks import Scale\nclass Other(Scale): pass"}
    write(files | {"config.yaml": FILES["config.yaml"].replace("hooks.Scale", "other.Other")})
    cli(f"{SWEEP} x=1,2")
    assert "nothing was missing" in cli(f"{SWEEP} x=1") and not Path("multirun").exists()
    edit("config.yaml", "'${factor}'", "10")
    cli(f"{SWEEP} x=1")
    assert ys() == [300.5]
    edit("other.py", "pass", "on_job_end = lambda *_, **__: None")
    cli(f"{SWEEP} x=1")
    assert ys() == [300]


def test_a_callback_sees_the_value_that_the_whole_command_gives():
    def cell_with_factor_two(grid):
        return planned(grid, app="app.py").plan.cells["id"][0]

    write(FILES)
    assert cell_with_factor_two("factor=2") != cell_with_factor_two("factor=2,3")
    assert cell_with_factor_two("factor=2") == cell_with_factor_two("factor=2 x=1,2")


@pytest.mark.long
def test_a_process_that_is_not_given_the_callbacks_state_starts_them_itself():
    write(FILES)
    edit("hooks.py", "self.token * 2", "self.token * 2\n        self.rule = lambda: 1")
    cli(f"{SWEEP} x=1")
    assert ys() == [3000.5]
    assert "y = 3000.5" in cli("debug out x=1", env={})


@pytest.mark.long
def test_a_callback_that_cannot_be_made_stops_the_command():
    write(FILES)
    failure = cli(f"{SWEEP} +hydra.callbacks.scale.unknown=1", code=1, env={})
    assert "unexpected keyword argument 'unknown'" in failure and not Path("calls.txt").exists()


@pytest.mark.long
@pytest.mark.cluster
@pytest.mark.parametrize("backend", ["ray", "slurm"])
def test_callbacks_reach_the_workers_of_a_cluster(backend):
    if backend == "slurm" and not has_test_slurm():
        pytest.skip('no test Slurm: run .ci/slurm-sandbox start; eval "$(.ci/slurm-sandbox env)"')
    write(FILES)
    cli(f"{SWEEP} x=1,2 backend={backend}", env={})
    cli("status out --wait")
    assert ys() == [3000.5, 6000.5]
    hooks = [line.split()[1] for line in calls() if line.startswith("multirun")]
    assert hooks == (["start"] if backend == "slurm" else ["start", "end"])
    decisionsim.resume("out")
    assert calls()[-1].startswith("multirun end")
