"""An app's jobs see what they see under Hydra's own multirun, which is the oracle."""

import ast
import random
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from support import cli, rows, write

from decisionsim.common.errors import InputError
from decisionsim.contract.code.frozen import borrowed_imports
from decisionsim.contract.hydra_adapter import HydraState
from decisionsim.engine.batches import Batcher
from decisionsim.engine.code_loading import build_cell, load_model
from decisionsim.store.plan import Plan
from decisionsim.sweep import planned

pytestmark = pytest.mark.long

SCRIPT = """
import os
from dataclasses import dataclass, field
from typing import Optional
import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

@dataclass
class Typed:
    text: str = "a"
    rate: float = 1
    count: Optional[int] = None
    table: dict[int, float] = field(default_factory=lambda: {1: 2.0})

ConfigStore.instance().store(group="typed", name="base", node=Typed)

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    node = HydraConfig.get()
    config = OmegaConf.to_container(cfg, resolve=True), os.environ.get("APP_FLAG")
    own = node.job.override_dirname, node.job.name, node.job.config_name, node.mode.name
    lists = node.overrides, node.runtime.choices
    lists = [OmegaConf.to_container(each, resolve=True) for each in lists]
    seen = repr([repr(config), repr((own, lists))])
    if "SEEN" in os.environ:
        print(seen, file=open(os.environ["SEEN"], "a"), flush=True)
    return {"seen": seen}

main()
"""
UNDER_HYDRA = """
import os, runpy, sys
from pathlib import Path

for folder in sorted(Path.cwd().glob("case*")):
    os.chdir(folder)
    os.environ["SEEN"] = str(folder / "seen.txt")
    sys.argv = ["app.py", "-m", *Path("words.txt").read_text().splitlines()]
    try:
        runpy.run_path(str(folder / "app.py"), run_name="__main__")
    except SystemExit:
        Path("refused").touch()
"""
GROUPS = {
    "optimizer/sgd": {"momentum": 0.5, "nesterov": True},
    "optimizer/adam": {"momentum": 0.1, "nesterov": False, "betas": [0.9, 0.99]},
    "sched/step": {"every": 3, "twice": "${size}"},
    "sched/cosine": {"tmax": 9},
    "extra/one": {"a": 1},
    "extra/two": {"b": 2},
}
CONFIG = {
    "defaults": [{"optimizer": "sgd"}, {"sched": "step"}, {"typed": "base"}, "_self_"],
    "lr": 0.5,
    "size": 10,
    "name": "plain",
    "weights": {1: 1.0, 2: 2.0},
    "net": {"width": 4, "layers": [1, 2], "act": {"kind": "relu"}},
    "label": "${name}-${lr}",
}
EXCLUDING = {"job": {"config": {"override_dirname": {"exclude_keys": ["size"], "kv_sep": "-"}}}}
SWEEPING = {"mode": "MULTIRUN", "sweeper": {"params": {"lr": "0.1,0.2", "+trial": "${size}"}}}


def project(config=CONFIG, experiment=None):
    files = {f"conf/{name}.yaml": yaml.dump(tree) for name, tree in GROUPS.items()}
    grid = yaml.dump(experiment or {"seed": 1, "hydra": SWEEPING})
    files["conf/experiment/grid.yaml"] = f"# @package _global_\n{grid}"
    files["more/optimizer/own.yaml"] = "momentum: 7"
    return files | {"app.py": SCRIPT, "conf/config.yaml": yaml.dump(config)}


def random_case(seed):
    rng = random.Random(seed)
    pick = rng.choice

    def scalar():
        numbers = ["3", "-1", "0.10", "1e-3", "1_000", "007", "inf", "true", "False", "null"]
        return pick([*numbers, "abc", "'5'", '"a, b"', r"a\,b", "a/b.c", "str(2)", "float(2)"])

    def value(depth=0):
        kind = rng.randrange(6) if depth < 2 else 5
        if kind == 0:
            return f"[{','.join(value(depth + 1) for _ in range(rng.randrange(3)))}]"
        if kind == 1:
            keys = rng.sample(["a", "b", "1", "2.5", "true"], rng.randrange(3))
            return "{" + ",".join(f"{key}:{value(depth + 1)}" for key in keys) + "}"
        return pick([scalar(), scalar(), "${size}"])

    def sweep(make):
        functions = ["range(2)", "range(0.5,1.5,0.5)", "choice(2,1.0)", "sort(3,1)", "int(1.5,2)"]
        return pick([make(), make(), make(), f"{make()},{make()}", pick(functions)])

    makers = [
        lambda: f"{pick(['lr', 'name', '++lr', 'net.width', 'net.layers.0'])}={sweep(scalar)}",
        lambda: f"size={pick(['1', '1,2'])}",
        lambda: f"{pick(['+new', '++new', '+net.more.deep', '++net.act.kind'])}={sweep(value)}",
        lambda: f"optimizer={pick(['adam', 'sgd,adam', 'glob(*)', 'glob(*,exclude=s*)'])}",
        lambda: f"optimizer={{momentum:{scalar()},nesterov:{scalar()}}}",
        lambda: f"optimizer.momentum={sweep(scalar)}",
        lambda: pick(["~sched", "~sched=step", "sched=cosine", "~sched +sched={tmax:5}"]),
        lambda: pick(["~net.act", "~net.width=4", "~weights +weights={3:1}", "~label"]),
        lambda: f"{pick(['', '+', '++'])}weights={{{pick('123')}:{scalar()}}}",
        lambda: f"net={{width:{scalar()},layers:[{value(1)}]}}",
        lambda: f"typed.{pick(['text', 'text', 'rate', 'count'])}={sweep(scalar)}",
        lambda: f"++typed.table={{{pick('13')}:{pick(['1', '0.5'])}}}",
        lambda: pick(["+extra=one", "+extra=[one,two]", "+extra@net.x=two", "+extra=one,two"]),
        lambda: pick(["+experiment=grid", "+experiment=grid seed=4,5"]),
        lambda: pick(["hydra.job.name=other", "+hydra.job.env_set.APP_FLAG=1"]),
        lambda: "hydra.job.config.override_dirname.item_sep=_",
    ]
    words = [make() for make in rng.sample(makers, rng.randint(1, 4))]
    words = [part for word in words for part in ([word] if '"' in word else word.split())]
    config = CONFIG | pick([{}, {"hydra": EXCLUDING}, {"hydra": EXCLUDING | SWEEPING}])
    config |= pick([{}, {"run": "${hydra:job.override_dirname}"}])
    config |= pick([{}, {"defaults": ["_self_", *CONFIG["defaults"][:-1]], "sched": {"tmax": 1}}])
    experiment = {"seed": 1, "size": 3, "hydra": pick([SWEEPING, EXCLUDING])}
    experiment |= pick([{}, {"defaults": [{"override /optimizer": "adam"}]}])
    return project(config, experiment), words


def ours(words):
    """What each cell's job sees, from a plan that has been stored."""
    Path("plan.zip").write_bytes(planned(words, app="app.py").plan.to_bytes(with_places=True))
    plan, main = Plan.read(Path("plan.zip")), sys.modules["__main__"]
    with HydraState.present().copied(), borrowed_imports():
        classes = {name: load_model(name, code) for name, code in plan.code.items()}
        specs = Batcher(plan, {}).specs(range(len(plan.cells)))
        cells = [build_cell(spec, classes, {}) for spec in specs]
        seen = [cell.task.run(cell, range(1), ())["seen"][0] for cell in cells]
    assert sys.modules["__main__"] is main
    return dict(map(ast.literal_eval, seen))


def compare(cases):
    """Returns how many Hydra ran. Of its jobs with equal configs, the first is the cell."""
    for number, (files, words) in enumerate(cases):
        files = files | {"words.txt": "\n".join(words)}
        write({f"case{number}/{name}": text for name, text in files.items()})
    subprocess.run([sys.executable, "-c", UNDER_HYDRA], check=True, capture_output=True)
    for number, (_, words) in enumerate(cases):
        with chdir(f"case{number}"):
            if Path("refused").exists():
                with pytest.raises(InputError):
                    print(words, ours(words))
                continue
            theirs = {}
            for config, node in map(ast.literal_eval, Path("seen.txt").read_text().splitlines()):
                theirs.setdefault(config, node)
            assert list(ours(words).items()) == list(theirs.items()), words
    return len(cases) - len(list(Path().glob("case*/refused")))


@pytest.mark.parametrize(
    "seeds",
    [range(8), pytest.param(range(8, 300), marks=pytest.mark.full)],
    ids=["few", "many"],
)
def test_random_configs_and_overrides_give_what_hydra_gives(seeds):
    assert compare(list(map(random_case, seeds))) > len(seeds) / 2


def test_options_and_the_scripts_own_arguments_give_what_hydra_gives():
    adding = project() | {"app.py": "import sys\nsys.argv.append('size=7')\n" + SCRIPT}
    cases = [(adding, ["lr=1"]), (project(), ["optimizer=own", "--config-dir=more"])]
    cases += [(project(), ["optimizer=own", "hydra.searchpath=[more]"])]
    assert compare(cases) == 3


def config_of(overrides, **tree):
    write(project(CONFIG | tree))
    (config,) = ours(shlex.split(overrides))
    return ast.literal_eval(config)[0]


def test_mappings_keep_their_types():
    config = config_of(
        "optimizer={momentum:0.9,nesterov:false} ~sched +sched={tmax:5} ++weights={1:5.0}"
    )
    assert repr(config["optimizer"]) == "{'momentum': 0.9, 'nesterov': False}"
    assert (config["sched"], config["weights"]) == ({"tmax": 5}, {1: 5.0, 2: 2.0})


def test_the_name_of_the_overrides_leaves_excluded_keys_out():
    tree = {"hydra": EXCLUDING, "run": "${hydra:job.override_dirname}"}
    assert config_of("size=3 name=é lr=1e-3", **tree)["run"] == "lr-0.001,name-'é'"


def test_a_chosen_experiment_brings_its_sweep_its_mode_and_its_keys():
    write(project())
    cli("sweep --app app.py +experiment=grid seed=4 out=out")
    assert rows("out")[["lr", "trial", "seed", "sweep.seed"]].to_numpy().tolist() == [
        [0.1, 10, 4, 0],
        [0.2, 10, 4, 0],
    ]
    write({"conf/experiment/other.yaml": "a: 1"})
    (note,) = planned("+experiment=grid,other", app="app.py").plan.notes
    assert "own sweep and callbacks are not used" in note


def test_cells_that_differ_have_columns_that_differ():
    write(project())
    plan = planned("optimizer={momentum:1},{momentum:2} +extra=[one],[one,two]", app="app.py").plan
    values = [dict(plan.values(at)) for at in range(4)]
    assert [(x["optimizer"], x["optimizer.momentum"], x["extra"]) for x in values] == [
        ("sgd", momentum, extra) for momentum in (1, 2) for extra in (["one"], ["one", "two"])
    ]


def test_a_range_ends_before_its_end_and_a_key_may_belong_to_a_swept_group_alone():
    write(project())
    words = ["lr=range(0.5,0.8,0.1)", "optimizer=glob(ad*)", "optimizer.betas=[]"]
    configs = [ast.literal_eval(config)[0] for config in ours(words)]
    assert [(x["lr"], x["optimizer"]["betas"]) for x in configs] == [
        (0.5, []),
        (0.6, []),
        (0.7, []),
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lr=interval(0,1)", "is an interval"),
        ("lr=range(1e12)", "a plan holds at most"),
        ("lr=range(0)", "has no values"),
        ("lr=shuffle([1,2])", "could not be resumed"),
        ("lr=(1", "cannot read lr=(1"),
        ("lr", "cannot read lr"),
        ("hydra.job.name=a,b", "Sweeping over Hydra's configuration is not supported"),
        ("hydra.job.env_copy=[NOT_SET_ANYWHERE]", "NOT_SET_ANYWHERE"),
        ("hydra/sweeper=tuner", "sweeper hydra_plugins.tuner.Tuner would not be used"),
        ("+hydra.callbacks.a._target_=nowhere.A", "the callback a cannot be imported"),
    ],
)
def test_bad_overrides_are_refused_in_one_line(words, message):
    write(project() | {"conf/hydra/sweeper/tuner.yaml": "_target_: hydra_plugins.tuner.Tuner"})
    (line,) = cli(f"sweep -m --app app.py '{words}' out=out", code=2).splitlines()
    assert message in line and not Path("out").exists()
