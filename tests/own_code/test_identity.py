"""A cell is everything that its result depends on, and unrelated work supersedes nothing."""

import shutil
import sys
import time
from pathlib import Path

import pytest
from support import cli, edit, rows, status, write

import decisionsim
from decisionsim.contract.code.source_digest import reachable, source_digest
from decisionsim.store import history

pytestmark = pytest.mark.long

SCORE = """
from pathlib import Path

def score(data: Path):
    files = sorted(data.iterdir()) if data.is_dir() else [data]
    return sum(float(file.read_text()) for file in files)
"""


def values(command, by=None, out="out"):
    """Sweep, and give each cell's value."""
    cli(f"sweep -m {command} replicates=1 out={out}")
    found = rows(out)
    return dict(zip(found[by], found["value"], strict=True)) if by else list(found["value"])


def test_a_path_is_known_by_its_content_wherever_it_lies(tmp_path, monkeypatch):
    write({"far/c.txt": "30", "lab/m.py": SCORE, "lab/a.txt": "1", "lab/b.txt": "2"})
    write({"lab/twin.txt": "2", "lab/all/x.txt": "5", "lab/all/y.txt": "6"})
    monkeypatch.chdir("lab")
    command = f"task=m.score task.data=a.txt,b.txt,twin.txt,all,{tmp_path}/far/c.txt"
    first = values(command, "task.data")
    assert list(first.values()) == [1, 2, 2, 11, 30] and list(first)[:2] == ["a.txt", "b.txt"]
    write({"a.txt": "7", "all/z.txt": "100", "../far/c.txt": "31"})
    assert "computed 3 " in cli(f"sweep -m {command} replicates=1 out=out")
    assert sorted(rows("out")["value"]) == [2, 2, 7, 31, 111]
    assert str(tmp_path).encode() not in b"".join(
        path.read_bytes() for path in Path("out").rglob("*.json") if "logs" not in path.parts
    )
    assert "does not exist" in cli("sweep task=m.score task.data=none.txt", code=2)


def test_a_path_that_changed_since_the_plan_is_never_read():
    write({"m.py": SCORE, "a.txt": "1"})
    cli("sweep task=m.score task.data=a.txt backend=slurm out=out", code=1, env={"PATH": ""})
    write({"a.txt": "2"})
    assert "a.txt has changed" in cli("resume out", code=1)
    assert status("out")["done"] == 0


ROUTES = {
    "sys.path": "import sys\nsys.path.insert(0, 'lib')\nimport far\ndef f(): return far.VALUE",
    "the import path": "import far\ndef f(): return far.VALUE",
    "a late import": "def f():\n import far\n return far.VALUE",
    "importlib": "import importlib\ndef f(): return importlib.import_module('fa' + 'r').VALUE",
    "a file's location": (
        "import importlib.util as u\ns = u.spec_from_file_location('x', 'lib/far.py')\n"
        "x = u.module_from_spec(s)\ns.loader.exec_module(x)\ndef f(): return x.VALUE"
    ),
    "open": "def f(name='far'): return int(open(f'lib/{name}.txt').read()[8:])",
    "open at import": "V = int(open('lib/far' + '.txt').read()[8:])\ndef f(): return V",
    "a file beside it": (
        "from pathlib import Path\nDATA = Path(__file__).parent / 'lib'\n"
        "def f(): return sum(int(p.read_text()[8:]) for p in DATA.glob('*.txt'))"
    ),
    "a compiled reader": (
        "from pyarrow import csv\n"
        "def f(): return int(csv.read_csv('lib/far.txt').column_names[0][8:])"
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_an_edit_is_seen_by_every_route_and_undoing_it_brings_the_rows_back(route, monkeypatch):
    def set_value(value):
        write(dict.fromkeys(("lib/far.py", "lib/far.txt"), f"VALUE = {value}\n"))

    write({"m.py": ROUTES[route]})
    set_value(1)
    if route in ("the import path", "a late import", "importlib"):
        monkeypatch.syspath_prepend("lib")
    assert values("task=m.f") == [1]
    set_value(22)
    assert values("task=m.f") == [22]
    set_value(1)
    assert "nothing was missing" in cli("sweep task=m.f replicates=1 out=out")
    assert list(rows("out")["value"]) == [1]
    assert not {"m", "far"} & set(sys.modules)


def test_a_new_file_in_a_listed_folder_is_seen_and_a_tasks_own_files_are_not():
    logs = "open('log.txt', 'a').write('x'); open('log.txt').read()"
    write({"m.py": f"import os\ndef f(): {logs}; return len(os.listdir('lib'))", "lib/a": ""})
    assert values("task=m.f") == [1]
    assert "nothing was missing" in cli("sweep task=m.f replicates=1 out=out")
    write({"lib/b": ""})
    assert values("task=m.f") == [2]


def test_resuming_never_mixes_two_contents_of_a_file():
    write({"m.py": ROUTES["open"], "lib/far.txt": "VALUE = 1"})
    cli("sweep task=m.f replicates=1 out=out")
    cli("sweep task=m.f replicates=3 backend=slurm out=out", code=1, env={"PATH": ""})
    write({"lib/far.txt": "VALUE = 2"})
    assert "lib/far.txt, which m.f reads, has changed" in cli("resume out", code=1)
    assert list(rows("out")["value"]) == [1]


def test_tasks_with_like_names_each_have_their_own_rows():
    write({"twin.py": "def tiger(): return 1\ndef Tiger(): return 2"})
    write({"qlearn.py": "def simulate(): return 3", "wsls.py": "def simulate(): return 4"})
    write({f"conf/task/{x}.yaml": f"_target_: {x}.simulate" for x in ("qlearn", "wsls")})
    values("task=twin.tiger")
    values("-cd conf task=qlearn")
    expected = {"twin.tiger": 1, "qlearn": 3, "twin.Tiger": 2, "wsls": 4}
    assert values("-cd conf task=twin.Tiger,qlearn,wsls", "task") == expected
    assert status("out")["superseded"] == 0


@pytest.mark.parametrize("how", ["named together", "merged", "swept into one"])
def test_two_files_of_one_name_are_both_kept_and_told_apart(how, monkeypatch):
    for lab, value in (("a", 1), ("b", 2)):
        write({f"{lab}/m.py": SCORE, f"{lab}/map.txt": str(value)})
        with monkeypatch.context() as patch:
            patch.chdir(lab)
            out = "../both" if how == "swept into one" else "out"
            cli(f"sweep task=m.score task.data=map.txt replicates=2 out={out}")
    if how == "merged":
        cli("merge a/out b/out --to both")
    folders = ["a/out", "b/out"] if how == "named together" else "both"
    summary = decisionsim.summarise(folders).to_pandas()
    assert sorted(summary["mean"]) == [1, 2]
    assert summary["task._version"].str.startswith("map.txt#").all()


def test_clocks_decide_nothing(monkeypatch):
    write({"m.py": "def f(): return 1"})
    with monkeypatch.context() as patch:
        fast = time.time_ns() + 10**15
        patch.setattr(history.time, "time_ns", lambda: fast)
        values("task=m.f", out="fast")
    shutil.copytree("fast", "carried")
    write({"m.py": "def f(): return 2"})
    assert values("task=m.f", out="apart") == values("task=m.f", out="carried") == [2]
    cli("merge fast apart --to unordered")
    assert sorted(rows("unordered")["value"]) == [1, 2]
    assert rows("unordered")["task._version"].nunique() == 2
    assert values("task=m.f", out="unordered") == [2]  # the command says which is current
    cli("merge carried fast --to ordered")
    assert list(rows("ordered")["value"]) == [2]


def test_a_truncated_plan_is_an_error_until_it_is_repeated_or_dropped():
    write({"m.py": "def f(): return 1"})
    values("task=m.f")
    edit("m.py", "1", "2")
    values("task=m.f")
    newest = max(Path("out/plans").iterdir())
    newest.write_bytes(newest.read_bytes()[:200])
    for verb in ("status", "aggregate", "resume"):
        assert newest.name in cli(f"{verb} out", code=1)
    assert values("task=m.f") == [2]
    dropped = decisionsim.drop("out", "latest")
    assert list(rows("out")["value"]) == [1]
    cli(f"drop out {dropped[:4]} --undo")
    assert list(rows("out")["value"]) == [2]


MODELS = '''
"""Two models."""
import math
RATE, OTHER = 0.1, 5
def step(d):
    "One step."
    return f"{d['a']}" + str(RATE)
def first(): return step({"a": 1})
def second(): return math.pi
if __name__ == "__main__":
    print(first())
'''


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("One step.", "A step.", False),
        ('"""Two models."""', "# none", False),
        ('    "One step."\n', "", False),
        ("math.pi", "math.e", False),
        ("import math", "import math, os", False),
        ("print(first())", "print(second())", False),
        ("0.1", "0.2", True),
        ("d['a']", "d['b']", True),
        ("import math", "import math\nstep = print", True),
        ("def second()", "@register\ndef second()", True),
    ],
)
def test_only_what_a_definition_can_reach_is_its_meaning(old, new, matters):
    before, after = (
        source_digest(reachable({"m.py": text}, ["first"]))
        for text in (MODELS, MODELS.replace(old, new))
    )
    assert (before != after) == matters


def test_a_name_that_is_looked_up_at_run_time_makes_everything_count():
    text = MODELS.replace('step({"a": 1})', "globals()['sec' + 'ond']()")
    found = {
        source_digest(reachable({"m.py": text.replace("pi", x)}, ["first"])) for x in ("pi", "e")
    }
    assert len(found) == 2


def test_a_meaning_is_the_same_under_every_python():
    assert source_digest(reachable({"m.py": MODELS}, ["first"])) == "dbe2df74691b1d11"


RANDOM = """
import random
import numpy as np
from decisionsim import Output, Task

np.random.seed(0)
random.seed(0)
kept = np.random.default_rng(0)

def draw(seed: int):
    return {"own": seed, "np": np.random.rand(), "python": random.random(), "kept": kept.random()}

class Draws(Task):
    outputs = {"numpy": Output("float")}

    def run(self, cell, replicates, needed):
        return {"numpy": np.random.rand(len(replicates))}
"""
COMPILED = """
import numba
import numpy as np

@numba.njit
def draw():
    return np.random.random()
"""


@pytest.mark.parametrize(
    "task", ["m.draw", "m.Draws", pytest.param("fast.draw", marks=pytest.mark.long)]
)
def test_global_generators_are_seeded_for_each_replicate(task):
    write({"m.py": RANDOM, "fast.py": COMPILED})
    cli(f"sweep task={task} replicates=200 backend.workers=2 out=two")
    cli(f"sweep task={task} replicates=200 backend.workers=1 out=one")
    drawn = rows("two").iloc[:, 6:]
    assert len(set(drawn.to_numpy().ravel())) == drawn.size >= 200
    assert rows("one").equals(rows("two"))
