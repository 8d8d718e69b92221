"""What a script's sweep takes along: values that it has set, its data, and never its secrets."""

import base64
import importlib
import os
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest
from support import cli, edit, rows, write

import decisionsim
from decisionsim import sweep
from decisionsim.store.folder import Folder

pytestmark = pytest.mark.long

CONFIG = "NOISE = 1\nSOFT, HARD = object(), object()\nRULE = SOFT\nEXTRA = {}"
MODEL = """
import functools, itertools, logging, sqlite3, threading, time
import numpy as np
import config
from config import NOISE as COPIED

PARAMS, _CACHE, _DB, STARTED = {"gain": 1}, {}, None, time.time_ns()
LOG, LOCK, RNG = logging.getLogger("model"), threading.Lock(), np.random.default_rng()

class C:
    scale = 1
    def times(self, x): return self.scale * x

def step(x, options=PARAMS): return x * options["gain"]
def set_gain(gain): PARAMS["gain"] = gain

@functools.cache
def one(): return 1

def f(offset=config.NOISE):
    global _DB
    _DB = _DB or sqlite3.connect(":memory:")
    LOG.debug(RNG.random()), _CACHE.setdefault("one", one())
    with LOCK:
        rule = 10 if config.RULE is config.HARD else config.EXTRA.get("rule", 0)
        return C().times(step(config.NOISE)) + 100 * COPIED + 1000 * offset + rule
"""


@pytest.fixture
def imported(monkeypatch):
    """Imports modules from the working folder, as a script would, and forgets them afterwards."""
    write({"config.py": CONFIG, "model.py": MODEL})
    monkeypatch.syspath_prepend(os.getcwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield importlib.import_module
    for name in ("config", "model"):
        sys.modules.pop(name, None)


def swept(task):
    decisionsim.run({"task": task, "backend.workers": 1}, replicates=1, out="out")
    return rows("out")["value"].iloc[-1]


def ids(task):
    return sweep.planned({"task": task}, out="out").plan.cells["id"].tolist()


@pytest.mark.parametrize(
    "change",
    [
        "config.NOISE = 5",
        "model.PARAMS['gain'] = 5",
        "model.C.scale = 5",
        "model.set_gain(5)",
        "config.RULE = config.HARD",
        "config.EXTRA['rule'] = 5",
        "model.step = lambda x: 5",
        "model.C.times = lambda self, x: 5",
        "model.f.__defaults__ = (5,)",
    ],
)
def test_what_a_script_has_set_gives_what_a_direct_call_gives(change, imported):
    model, before = imported("model"), ids("model.f")
    unchanged = model.f()
    exec(change, {"model": model, "config": imported("config"), "__name__": "__main__"})
    assert swept(model.f) == model.f() != unchanged
    assert before != ids(model.f) == ids("model.f")


def test_a_value_that_was_set_reaches_later_imports_and_a_scripts_own_function(imported, capsys):
    config = imported("config")
    config.NOISE = 5
    assert swept("model.f") == 5505 and "config.NOISE" in capsys.readouterr().out
    config.NOISE = 6
    assert swept("model.f") == 6606
    cli("resume out --all --to again")
    assert list(rows("again")["value"]) == [6606]
    assert swept(lambda: config.NOISE) == 6


def test_caches_loggers_and_generators_are_no_changes(imported):
    by_name = ids("model.f")
    model = imported("model")
    model.f(), model.LOG.setLevel("INFO")
    assert ids(model.f) == by_name


def test_a_value_that_cannot_be_sent_is_refused_by_name(imported):
    model = imported("model")
    model.PARAMS["gain"] = model.threading.Lock()
    with pytest.raises(decisionsim.InputError, match=r"model\.PARAMS differs from what its file"):
        ids(model.f)


@pytest.mark.parametrize("was_swept", [False, True])
def test_a_file_that_was_edited_since_its_import_counts(was_swept, imported):
    model = imported("model")
    if was_swept:
        model.C.scale = 3
        assert swept(model.f) == 1103
    edit("config.py", "NOISE = 1", "NOISE = 2 ")
    assert swept(model.f) == (2206 if was_swept else 2202)


def run_script(text, **variables):
    write({"s.py": "import os, functools, decisionsim\n" + textwrap.dedent(text)})
    done = subprocess.run(
        [sys.executable, "s.py"], capture_output=True, text=True, env=os.environ | variables
    )
    assert not done.returncode, done.stderr
    return done.stdout


def all_that_is_stored():
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    for path in Path("out/plans").iterdir():
        stored += zipfile.ZipFile(path).read("plan.json")
    codes = [code for plan in Folder("out").plans() for code in plan.code.values()]
    return stored + b"".join(base64.b64decode(code.pickled) for code in codes)


SECRETS = {"API_TOKEN": "tk-93fe01c7aa54", "DB": "sql://me:hunter2@db/x", "MY_PASSWORD": "sw0rdf"}
USES_SECRETS = """
from os import environ
TOKEN, HEADERS = environ["API_TOKEN"], {"auth": b"Bearer " + os.environb[b"API_TOKEN"]}
PLACES = [f"{environ['DB']}?p={environ['MY_PASSWORD']}"]

def f(token=TOKEN, login={"password": environ["MY_PASSWORD"]}):
    used = [TOKEN, token, HEADERS["auth"].decode(), *PLACES, login["password"], environ["DB"]]
    return "|".join([*used, "tk-93fe01c7aa54"])[::-1]

decisionsim.run(f, replicates=1, out="out")
"""


def test_no_secret_is_stored_and_workers_have_their_own():
    run_script(USES_SECRETS, **SECRETS, OTHER="a-private-note")
    token, place, password = SECRETS.values()
    used = [token, token, f"Bearer {token}", f"{place}?p={password}", password, place, token]
    assert rows("out")["value"][0][::-1] == "|".join(used)
    stored = all_that_is_stored()
    assert not [x for x in (*SECRETS.values(), "a-private-note") if x.encode() in stored]
    said = cli("resume out --all --to again", code=1, env=SECRETS | {"API_TOKEN": "another-one"})
    assert "the secret in the variable API_TOKEN" in said


@pytest.mark.parametrize("where", ["a parameter", "m.py", "<lambda>"])
def test_a_secret_that_cannot_be_left_out_is_refused(where, monkeypatch):
    import numpy as np

    monkeypatch.setenv("API_TOKEN", token := "tk-" + "93fe01c7aa54")
    write({"m.py": f"def f(key=''): return {token if where == 'm.py' else 1!r}"})
    tokens = np.array([token])
    grid = {"a parameter": {"task.key": token}, "<lambda>": {"task": lambda: len(tokens)}}
    with pytest.raises(decisionsim.InputError, match=f"{where.strip('<>')} holds the value of API"):
        decisionsim.run({"task": "m.f"} | grid.get(where, {}), out="out")
    assert not Path("out").exists()


USES_DATA = """
import numpy as np, pandas as pd
from decisionsim import Params
PEOPLE = pd.DataFrame({"name": ["Ann Lee", "Bo"], "email": ["ann@lab.org", "b"], "rt": [1.0, 3.0]})
SCORES, RATE, OPTIONS = np.arange(50), 0.5, {"a": 1, "b": 2}

class Mind(Params):
    alpha: float = decisionsim.param("a rate", default=0.1, min=0)

def f(agent: Mind): return USE + SCORES[0] * RATE * OPTIONS["a"] * len(decisionsim.__name__)
decisionsim.run(f, replicates=1, out="out")
"""


@pytest.mark.parametrize(
    ("use", "columns"),
    [
        ("PEOPLE['rt'].mean() + sum(0 * PEOPLE.rt[n] for n in (0, 1))", "rt"),
        ("PEOPLE['rt'].sum() / len(PEOPLE)", "name, email, rt"),
    ],
)
def test_stored_data_are_announced_and_unused_columns_left_out(use, columns):
    said = run_script(USES_DATA.replace("USE", use))
    notice = (
        f"The folder stores PEOPLE, which f uses: a table of 2 rows with the columns {columns}."
    )
    assert notice in said and "SCORES, which f uses: 50 values" in said
    assert said.count("The folder stores") == 2 and list(rows("out")["value"]) == [2]
    assert (b"ann@lab.org" in all_that_is_stored()) == ("email" in columns)
    cli("report out")
    assert notice in Path("out/report/index.html").read_text()


WRAPPERS = {
    "a partial": "def g(x): return x\nh = functools.partial(g, {})\ndef f(): return h()",
    "a partial as the task": "def g(x): return x()\nf = functools.partial(g, lambda: {})",
    "a partial method": "class A:\n def g(self, x): return x\n h = functools.partialmethod(g, {})\n"
    "def f(): return A().h()",
    "a cached property": "class A:\n @functools.cached_property\n def h(self): return {}\n"
    "def f(): return A().h",
    "a descriptor": "class D:\n def __get__(self, *_): return {}\nclass A: h = D()\n"
    "def f(): return A.h",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_an_edit_inside_a_wrapper_makes_another_cell(wrapper):
    def cell(value):
        exec(
            "import functools\n" + WRAPPERS[wrapper].format(value),
            names := {"__name__": "__main__"},
        )
        return ids(names["f"])

    assert cell(1) == cell(1) != cell(2)


ANNOTATED = """
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple
from decisionsim import Params
if TYPE_CHECKING:
    from numpy.random import Generator

class Mind(Params):
    source: ClassVar[Generator]
    alpha: float = 0.5

class Bold(Mind):
    alpha = 2.0

@dataclass
class State:
    rng: Generator

class Result(NamedTuple):
    value: float

def helper(state: State, rng: Generator) -> Generator: return state.rng

def f(agent: Bold, rng: Generator, steps: int = 1) -> Result:
    return Result(agent.alpha * steps + 0 * helper(State(rng), rng).random())
"""


@pytest.mark.parametrize("where", ["module", "script"])
def test_annotations_may_name_what_only_a_type_checker_imports(where):
    text = ("" if sys.version_info >= (3, 14) else "from __future__ import annotations") + ANNOTATED
    if where == "module":
        write({"m.py": text})
        cli("sweep task=m.f task.steps=3.0 replicates=1 out=out")
    else:
        run = "import decisionsim\ndecisionsim.run(f, {'task.steps': 3.0}, replicates=1, out='out')"
        write({"s.py": text + run})
        subprocess.run([sys.executable, "s.py"], check=True)
    assert list(rows("out")["value"]) == [6] and rows("out")["task.steps"].dtype.kind == "i"
