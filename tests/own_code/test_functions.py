"""Plain functions, by name and from Python."""

import base64
import functools
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli, edit, planned, rows, status, write

import decisionsim
from decisionsim import sweep, tasks
from decisionsim.contract.returned import ColumnLearner, row_of
from decisionsim.contract.theta import theta_of
from decisionsim.grid.composer import Composer
from decisionsim.store.folder import Folder
from decisionsim.tasks.foraging.agents import Td

MODEL = """
from dataclasses import dataclass
import numpy as np
import pandas as pd
from omegaconf import DictConfig

@dataclass
class Body:
    mass: float = 2.0

def simulate(rng, rate=0.1, agents=3, name="x", sizes: list[int] = [1, 2], body: Body = Body,
             options: dict = {"lr": 1}, cfg: DictConfig = None, env: str = "land", hook=print):
    sizes.append(agents)
    return {
        "total": sum(sizes) * body.mass * options["lr"] + (cfg.extra if cfg else 0),
        "seed": 1,
        "loss": rate * np.arange(3) + rng.normal(size=3) * 0,
        "trials": pd.DataFrame({"choice": ["a", "b"], "rt": [0.5, None]}),
    }
""".replace("body: Body = Body,", "body: Body = None,").replace(
    "body.mass", "(body or Body()).mass"
)


def test_a_function_needs_no_yaml_and_may_return_series_and_frames():
    write({"model.py": MODEL, "conf/config.yaml": "defaults: [missing]\nlr: 3"})
    grid = "task=model.simulate task.rate=0.1,0.2 task.agents=4 task.options.lr=1,10"
    cli(f"sweep -m -cd conf {grid} '+task.cfg.extra=0.5' replicates=3")
    out = "runs/model.simulate"
    found = rows(out)
    assert found.groupby("task.options.lr")["total"].agg(set).to_dict() == {1: {14.5}, 10: {140.5}}
    assert set(found["result_seed"]) == {1} and set(found["task.env"]) == {"land"}
    loss = decisionsim.load(out, "loss", filter={"task.rate": 0.2}).to_pandas()
    assert loss.groupby("step")["loss"].mean().tolist() == pytest.approx([0, 0.2, 0.4])
    trials = decisionsim.load(out, "trials").to_pandas()
    assert trials[["step", "choice"]][:2].to_numpy().tolist() == [[0, "a"], [1, "b"]]
    assert trials["rt"].isna().sum() == 12
    assert "total" in cli(f"aggregate {out}")


def test_a_replicate_that_disagrees_with_the_first_fails_alone():
    def odd(rng):
        draw = rng.random()
        return {"b": 1} if 0.2 < draw < 0.3 else {"a": 0 if draw > 0.5 else draw, "rare": None}

    with pytest.raises(
        decisionsim.RunError, match="it returned b, but the first result had a, rare"
    ):
        decisionsim.run(odd, {"backend.workers": 2}, replicates=60, out="out")
    world = decisionsim.Cell(None, None, None, 0).world_stream()
    draws = np.array([decisionsim.generator(world, number).random() for number in range(60)])
    assert status("out")["failed"] == ((draws > 0.2) & (draws < 0.3)).sum() > 0
    assert list(rows("out")["a"]) == [0 if x > 0.5 else x for x in draws if not 0.2 < x < 0.3]


@dataclass
class Score:
    hits: int
    fine: np.bool_


@pytest.mark.parametrize(
    ("result", "columns"),
    [
        (0.5, {"value": "float"}),
        (np.array(3), {"value": "int"}),
        (None, {}),
        (Score(1, np.True_), {"hits": "int", "fine": "bool"}),
        ({"a": {"b": "x"}, "c.d": np.nan}, {"a_b": "str", "c_d": "unknown"}),
        (pd.Series({"x": 1.0, "y": 2.0}), {"x": "float", "y": "float"}),
        (pd.Series([0.5, 1.5]), {"value.step": "int", "value.value": "float"}),
        ([{"x": 1}, {"x": None}], {"table.step": "int", "table.x": "int"}),
        (pd.DataFrame({"Step": [5], "n": [1]}), {"table.step": "int", "table.n": "int"}),
    ],
)
def test_columns_are_learnt(result, columns):
    assert row_of(result)[1] == columns


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"a": "text"}, "its a is of type str, but was int at first"),
        ({"a": np.nan}, "nothing but NaN"),
        ({"a": [[1, 2], [3]]}, "unequal sizes"),
        ([pd.DataFrame({"x": [1]}), pd.DataFrame({"x": [1, 2]})], "tables of unequal sizes"),
        ({"a": object()}, "a is a object"),
    ],
)
def test_a_bad_result_is_named(result, message):
    learner = ColumnLearner()
    learner.row({"a": 1})
    with pytest.raises((ValueError, TypeError), match=message):
        learner.row(result)


def test_a_frame_is_an_argument_and_a_partial_is_a_task():
    def mean(data: pd.DataFrame, scale=1.0):
        return data["x"].mean() * scale

    frame = pd.DataFrame({"x": [1, 3]})
    decisionsim.run(
        functools.partial(mean, scale=2.0), {"task.data": frame}, replicates=1, out="out"
    )
    assert rows("out")[["task", "task.scale", "value"]].to_numpy().tolist() == [["mean", 2, 4]]


def test_a_default_of_text_does_not_turn_numbers_into_text():
    write({"m.py": "def f(gamma='scale', who: str = 'a'): return repr((gamma, who))"})
    cli("""sweep -m task=m.f "task.gamma=scale,0.1,'0.2'" task.who=1.10 replicates=1 out=out""")
    assert list(rows("out")["value"]) == [repr((x, "1.10")) for x in ("scale", 0.1, "0.2")]
    assert list(map(str, rows("out")["task.gamma"])) == ["scale", "0.1", "0.2"]


def test_a_tuple_of_frames_is_stored_as_tables():
    def both():
        return pd.DataFrame({"rt": [0.5, 0.7]}), pd.DataFrame({"n": [1]}), 3

    decisionsim.run(both, replicates=1, out="out")
    assert decisionsim.load("out", "value_0")["rt"].to_pylist() == [0.5, 0.7]
    assert decisionsim.load("out", "value_1")["n"].to_pylist() == [1]
    assert list(rows("out")["value_2"]) == [3]


def test_an_array_of_booleans_for_compiled_methods_is_refused_by_name():
    class Maze(decisionsim.Params):
        open: bool = True

    assert theta_of(Maze())[0].open
    with pytest.raises(decisionsim.InputError, match="Maze's walls is an array of booleans"):
        theta_of(Maze(), {"walls": np.eye(2, dtype=bool)})


SCRIPT = """
from __future__ import annotations
import functools
from pathlib import Path
import decisionsim, helper
from decisionsim import Params, param

SCALE = 2

class Coin(Params):
    bias: float = param("of heads", default=0.5)

class Bent(Coin):
    bend: float = param("a further bias")

@functools.cache
def scaled(x):
    return SCALE * x + helper.OFFSET + int((Path(__file__).parent / "n.txt").read_text())

def simulate(env: Coin, rate=0.1):
    "Doc."
    return scaled(rate) + getattr(env, "bend", 0) if rate < 9 else 1 / 0

def unused():
    return 1

decisionsim.run(simulate, {"task.rate": [1, 2], "env": [Coin, Bent], "env.bend": 0.5},
                replicates=1, out="out")
"""


def test_a_script_is_swept_and_only_an_edit_that_matters_recomputes(tmp_path):
    def run():
        done = subprocess.run([sys.executable, "lab/s.py"], capture_output=True, text=True)
        return done.stdout + done.stderr

    write({"lab/s.py": SCRIPT, "lab/helper.py": "OFFSET = 10", "lab/n.txt": "100"})
    assert "computed 4" in run()
    assert sorted(rows("out")["value"]) == [112, 112.5, 114, 114.5]
    for old, new in (("Doc.", "More."), ("return 1\n", "return 2\n"), ("SCALE = 2", "\nSCALE = 2")):
        edit("lab/s.py", old, new)
    assert "nothing was missing" in run()
    edit("lab/s.py", "SCALE = 2", "SCALE = 3")
    edit("lab/s.py", "[1, 2]", "[1, 2, 9]")
    assert "computed 4" in run()
    assert sorted(rows("out")["value"]) == [113, 113.5, 116, 116.5]
    trace = status("out")["failures"][0]["traceback"]
    assert 'File "s.py", line 23, in simulate' in trace and "else 1 / 0" in trace
    stored = Folder("out").plans()[-1].code["simulate"]
    assert str(tmp_path).encode() not in base64.b64decode(stored.pickled)


def test_provenance_names_versions_and_the_commit():
    write({"m.py": "def f(): return 1"})
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@t"]
    for words in (["init", "-q"], ["add", "m.py"], ["commit", "-qm", "model"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    cli("sweep task=m.f replicates=1 out=out")
    write({"m.py": "def f(): return 1  # edited"})
    cli("sweep task=m.f replicates=2 out=out")
    assert [plan["git"] for plan in status("out")["plans"]] == [
        {"commit": commit, "clean": True},
        {"commit": commit, "clean": False},
    ]
    cli("report out")
    page = Path("out/report/index.html").read_text()
    assert commit[:10] in page and f"numpy {np.__version__}" in page and "--all --to" in page


def test_rows_of_different_library_versions_say_so(monkeypatch):
    write({"m.py": "import lib\ndef f(): return 1"})
    monkeypatch.syspath_prepend("site-packages")
    for count in (1, 2):
        write({"site-packages/lib.py": f"__version__ = '{count}.0'" + " " * count})
        cli(f"sweep task=m.f replicates={count} out=out")
    monkeypatch.delitem(sys.modules, "lib")
    with pytest.warns(UserWarning, match=r"different versions of lib \(1.0 and 2.0\)"):
        decisionsim.load("out")


def test_a_packaged_task_is_one_folder(monkeypatch, tmp_path):
    task = (
        "from decisionsim import Output, Task\n"
        "class CoinToss(Task):\n    outputs = {'heads': Output('int')}\n    tosses: int = 3"
    )
    write({"more/coin_toss/task.py": task})
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(tmp_path / "more")])
    (cell,) = planned("task=coin_toss task.tosses=5", Composer())
    assert (cell["task"], cell["task.tosses"]) == ("cointoss", 5)
    assert "coin_toss" in cli("list")


def test_a_packaged_class_is_the_cell_of_its_name():
    by_class, by_name = (
        sweep.planned({"task": "foraging", "agent": agent}).plan for agent in (Td, "td")
    )
    assert by_class.id == by_name.id


@pytest.mark.parametrize("key", [0, 2**32 - 1, 2**32, 2**63 - 1])
@pytest.mark.parametrize("number", [0, 7, 2**32])
def test_a_stream_is_numpys_for_its_key_and_number(key, number):
    assert (
        decisionsim.generator(key, number).random() == np.random.default_rng([key, number]).random()
    )
