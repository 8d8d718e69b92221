"""Unchanged ``@hydra.main`` scripts. Hydra's own run of each is the oracle."""

import base64
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, edit, has_test_slurm, rows, start, status, stored, until, write

import decisionsim
from decisionsim.store.folder import Folder
from decisionsim.sweep import planned

pytestmark = pytest.mark.long

TRAIN = {
    "app/train.py": """
import json, logging, os, time
from pathlib import Path
import hydra
import numpy as np
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    time.sleep(float(os.environ.get("DECISIONSIM_PAUSE", 0)))
    logging.getLogger(__name__).info("rate %s", cfg.lr)
    folder = Path(HydraConfig.get().runtime.output_dir)
    assert Path(cfg.save).parent == folder
    (folder / "config.json").write_text(json.dumps([cfg.lr, cfg.steps, cfg.db.size, cfg.seed]))
    return {"lr": cfg.lr, "score": cfg.steps * cfg.lr, "noise": np.random.rand()}

if __name__ == "__main__":
    OmegaConf.register_new_resolver("mul", lambda a, b: a * b)
    main()
""",
    "app/conf/config.yaml": """
defaults: [db: small, _self_]
lr: 0.5
seed: 1
steps: ${mul:${db.size},2}
save: ${hydra:runtime.output_dir}/${now:%s}.pt
token: ${oc.env:APP_TOKEN,none}
""",
    "app/conf/db/small.yaml": "size: 10",
    "app/conf/db/large.yaml": "size: 100",
}
APP = "sweep -m --app app/train.py"


def test_an_app_gives_what_hydra_gives_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "hunter2hunter2")
    write(TRAIN)
    grid = ["db=small,large", "lr=0.1,0.2", "seed=7"]
    subprocess.run([sys.executable, "app/train.py", "-m", *grid, "hydra.sweep.dir=h"], check=True)
    cli(f"{APP} {' '.join(grid)} sweep.seed=3 replicates=2 out=out")
    found = rows("out")
    assert found[["db", "lr", "score"]][::2].to_numpy().tolist() == [
        [db, lr, 2 * size * lr] for db, size in (("small", 10), ("large", 100)) for lr in (0.1, 0.2)
    ]
    assert (set(found["seed"]), set(found["sweep.seed"])) == ({7}, {3})
    assert found["noise"].nunique() == 8 and found["result_lr"].equals(found["lr"])
    unpacked = [path for path in decisionsim.files("out", None, 0) if path.suffix == ".json"]
    assert [path.read_text() for path in unpacked] == [
        Path(f"h/{number}/config.json").read_text() for number in range(4)
    ]
    assert "rate 0.2" in cli("logs out db=large,lr=0.2 1")
    assert "score" in cli("aggregate out --by lr") and "score = 2.0" in cli(
        "debug out db=small,lr=0.1"
    )
    assert "nothing was missing" in cli(f"{APP} {' '.join(grid)} sweep.seed=3 replicates=2 out=out")
    assert planned("task=beads agent.gamma=${add:0.5,0.25}").plan  # though debug loaded the app
    plan = Folder("out").plans()[0]
    held = json.dumps(list(plan.parts)).encode() + b"".join(
        base64.b64decode(x) for x in plan.inputs.values() if isinstance(x, str)
    )
    assert b"hunter2" not in held and str(tmp_path).encode() not in held


def test_a_cell_is_its_resolved_config():
    write(TRAIN)
    cli(f"{APP} 'db=glob(*)' out=out")
    assert "nothing was missing" in cli(f"{APP} lr=0.5 out=out")
    edit("app/conf/db/large.yaml", "100", "200")
    assert "computed 1 " in cli(f"{APP} lr=0.5,1,2 'where=lr < 2' out=out")
    assert sorted(rows("out")["score"]) == [10, 20]  # the large one is superseded
    assert "Could not override 'rate'" in cli(f"{APP} rate=1 out=out", code=2)
    assert "add -m" in cli("sweep --app app/train.py lr=1,2", code=2)
    assert "backend=slurm" in cli(f"{APP} hydra/launcher=joblib", code=2)


STRUCTURED = """
from dataclasses import dataclass, field
from enum import Enum
from typing import Any
import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

Mode = Enum("Mode", "fast slow")

@dataclass
class Greedy:
    _target_: str = "agents.Agent"
    bonus: float = 1

@dataclass
class Config:
    defaults: list[Any] = field(default_factory=lambda: ["_self_", {"agent": "greedy"}])
    agent: Any = MISSING
    subject: str = MISSING
    mode: Mode = Mode.fast
    out: str = "result.txt"

ConfigStore.instance().store(name="config", node=Config)
ConfigStore.instance().store(group="agent", name="greedy", node=Greedy)
ConfigStore.instance().store(group="agent", name="keen", node=Greedy(bonus=5))

@hydra.main(version_base="1.1", config_path=None, config_name="config")
def main(cfg: Config) -> None:
    assert isinstance(OmegaConf.to_object(cfg), Config) and cfg.mode is Mode.slow
    open(cfg.out, "w").write(f"{cfg.subject} {hydra.utils.instantiate(cfg.agent).value}")

main()
"""
AGENTS = "class Agent:\n    def __init__(self, bonus): self.value = bonus + 1"


@pytest.mark.filterwarnings("ignore:(?s).*Hydra 1.1 compatibility")
def test_a_structured_app_that_returns_nothing_keeps_its_files():
    def texts(to):
        cli("sweep -m --app s.py agent=greedy,keen subject=1.10 mode=slow out=a.txt sweep.out=out")
        return [
            path.read_text() for path in decisionsim.files("out", to=to) if path.name == "a.txt"
        ]

    write({"s.py": STRUCTURED, "agents.py": AGENTS})
    assert texts("first") == ["1.1 2.0", "1.1 6.0"]  # Hydra reads a number first
    assert list(rows("out")["agent"]) == ["greedy", "keen"]
    edit("agents.py", "+ 1", "+ 10")
    assert texts("second") == ["1.1 11.0", "1.1 15.0"]
    assert "Complete" in cli("aggregate out") and "Complete" in cli("report out")
    assert "could not be converted" in cli("sweep --app s.py agent.bonus=x", code=2)
    assert decisionsim.run("task=beads", dry_run=True, cells=None) == Path("runs/beads")


@pytest.mark.cluster
@pytest.mark.parametrize("backend", ["ray", "slurm"])
def test_an_app_is_killed_and_resumed(backend):
    if backend == "slurm" and not has_test_slurm():
        pytest.skip('no test Slurm: run .ci/slurm-sandbox start; eval "$(.ci/slurm-sandbox env)"')
    write(TRAIN)
    grid = f"{APP} db=small,large lr=0.1,0.2 replicates=10"
    cli(f"{grid} out=whole")
    placed = f"backend={backend} backend.workers=1"
    driver = start(
        f"{grid} {placed} out=out", env={"DECISIONSIM_PAUSE": "0.3"}, start_new_session=True
    )
    until(lambda: Path("out/shards").exists() and stored("out"))
    if backend == "slurm":
        cli("cancel out")
        cli("status out --wait", code=1)
    else:
        os.killpg(driver.pid, signal.SIGKILL)
    driver.communicate()
    assert 0 < status("out")["done"] < 40
    Path("app/conf").rename("gone")
    cli(f"resume out {placed}", env={})
    cli("status out --wait")
    assert decisionsim.load("out").equals(decisionsim.load("whole"))


def test_a_sweep_folder_among_the_configs_is_no_config_group():
    write({"train.py": TRAIN["app/train.py"].replace('"conf"', '"."'), "config.yaml": "lr: 0.5"})
    Path("out").mkdir()
    assert "1 cell," in cli("sweep --app train.py out=out dry_run=true")


def test_a_value_from_the_environment_is_stored_nowhere(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "hunter2hunter2")
    write(TRAIN)
    with open("app/conf/config.yaml", "a") as config:
        config.write("hydra: {sweeper: {params: {+key: '${oc.env:APP_TOKEN}'}}}")
    words = ["+copy=${token}", "+both={a:${token}}"]
    plan = planned(words, app="app/train.py").plan
    values = dict(plan.values(0))
    assert (values["key"], values["copy"]) == ("${oc.env:APP_TOKEN}", "${token}")
    assert "hunter2" not in repr([values, plan.inputs])
    assert not any(
        b"hunter2" in base64.b64decode(x) for x in plan.inputs.values() if isinstance(x, str)
    )


@pytest.mark.parametrize(
    "start",
    ["", "import hydra  # but no @hydra.main", "from train import json", "def main(): pass"],
)
def test_a_script_that_is_no_app_is_refused_before_it_runs(start):
    plain = f"{start}\nopen('results.txt', 'w').write('new')"
    write({"plain.py": plain, "results.txt": "mine", "train.py": TRAIN["app/train.py"]})
    assert "@hydra.main, so it was not run" in cli("sweep --app plain.py dry_run=true", code=2)
    assert Path("results.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "script",
    [
        "from hydra import main as app\napp(None, None, '1.3')(lambda cfg: 1)()",
        "import hydra as h\nh.main(version_base=None)(lambda cfg: 1)()",
        "from lab import experiment\n@experiment\ndef go(cfg): pass\ngo()",
        "import own.entry\nown.entry.go()",
    ],
)
def test_an_app_may_reach_hydra_main_by_another_name(script):
    lab = "import hydra\ndef experiment(f): return hydra.main(version_base=None)(f)"
    entry = "from lab import experiment\n@experiment\ndef go(cfg): pass"
    write({"app.py": script, "lab.py": lab, "own/entry.py": entry, "own/__init__.py": ""})
    assert len(planned("+a=1,2", app="app.py").plan.cells) == 2


HANGS = """
import os, pathlib, time, hydra
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base=None)
def main(cfg):
    pathlib.Path(HydraConfig.get().runtime.output_dir, "weights.txt").write_text("large")
    os.kill(os.getpid(), 9) if cfg.dies else time.sleep(600)

main()
"""


def test_a_killed_app_leaves_no_temporary_folder(tmp_path):
    write({"app.py": HANGS})
    (scratch := tmp_path / "scratch").mkdir()
    env = {"TMPDIR": str(scratch)}
    assert "Killed" in cli("sweep --app app.py +dies=true out=a", code=1, env=env)
    assert not os.listdir(scratch)
    command = start("sweep --app app.py +dies=false out=b", env=env)
    until(lambda: list(scratch.rglob("weights.txt")))
    command.kill()
    command.communicate()
    until(lambda: not os.listdir(scratch), 30)
