"""Whatever a replicate uses is recorded, and a change to it computes its cells anew.

Each case runs twice: with only the observers, and with only the recomputation of stored rows.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import cli, edit, rows, status, write

import decisionsim
from decisionsim.common import distributions
from decisionsim.engine.input_ledger import Ledger

RUNS = "import subprocess\ndef f(): return int(subprocess.check_output({}))"
EXTENSION = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
PyObject *PyInit_fast(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "VALUE", NUMBER);
    return made;
}
"""
APP = """
import hydra

@hydra.main(version_base=None, config_path=".", config_name="app")
def main(cfg):
    return int(cfg.gain)

main()
"""


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def build(source, target, *options):
    needs("cc")
    write({"source.c": source})
    subprocess.run(["cc", "source.c", "-o", target, *options], check=True)


def install(value, *, version="1.0", is_own=True):
    """As pip leaves a package. Its record has a hash of each file."""
    for old in Path("site-packages").glob("*"):
        shutil.rmtree(old)
    record = f"site-packages/lab_tools-{version}.dist-info"
    write({"site-packages/labtools/__init__.py": f"VALUE = {value}\n"})
    write({f"{record}/RECORD": f"labtools/__init__.py,sha256={value},9\n"})
    if is_own:
        write({f"{record}/direct_url.json": json.dumps({"url": "file:///lab", "dir_info": {}})})


def an_r_script(value):
    needs("Rscript")
    write({"m.py": RUNS.format("['Rscript', 'sim.R']"), "sim.R": f"cat({value})"})


def a_script_in_a_shells_line(value):
    write({"m.py": RUNS.format("'sh <sim.sh | cat', shell=True, cwd='lib'")})
    write({"lib/sim.sh": f"echo {value}"})


def a_file_in_an_option(value):
    write({"m.py": RUNS.format("['dd', 'if=data.txt', 'status=none']"), "data.txt": str(value)})


def a_rebuilt_program(value):
    write({"m.py": "import os\ndef f(): return os.system('./sim') >> 8"})
    build(f"int main(void) {{ return {value}; }}", "sim")


def an_extension_module(value):
    write({"m.py": "import fast\ndef f(): return fast.VALUE"})
    include = sysconfig.get_path("include")
    if not Path(include, "Python.h").exists() or sys.platform != "linux":
        pytest.skip("it takes Linux, and Python's headers")
    Path("fast.so").unlink(missing_ok=True)
    build(EXTENSION.replace("NUMBER", str(value)), "fast.so", "-shared", "-fPIC", f"-I{include}")


def a_shared_library(value):
    write({"m.py": "import ctypes\ndef f(): return ctypes.CDLL('./lib.so').value()"})
    build(f"int value(void) {{ return {value}; }}", "lib.so", "-shared", "-fPIC")


def a_hidden_file_in_a_path(value):
    source = "def f(data: Path = Path('store')): return int((data / '.zattrs').read_text())"
    write({"m.py": f"from pathlib import Path\n{source}", "store/.zattrs": str(value)})


def another_sweep_that_was_edited(value):
    write({"first.py": f"def f(): return {value}"})
    write({"m.py": "import decisionsim\ndef f(): return decisionsim.load('a')['value'][0].as_py()"})
    cli("sweep task=first.f replicates=1 check=none out=a")


def another_sweep_that_grew(value):
    write({"m.py": "import decisionsim\ndef f(): return len(decisionsim.load('a'))"})
    write({"first.py": "def f(): return 0"})
    cli(f"sweep task=first.f replicates={value} check=none out=a")


def a_variable(value):
    write({"m.py": "import os\ndef f(): return int(os.getenv('LAB_GAIN', 1))"})
    os.environ.update({"LAB_GAIN": str(value)} if value > 1 else {})


def a_variable_at_import(value):
    write({"m.py": "from os import environ\nG = int(environ['LAB_GAIN'])\ndef f(): return G"})
    os.environ["LAB_GAIN"] = str(value)


def a_variable_in_an_app(value):
    write({"app.py": APP, "app.yaml": "gain: ${oc.env:LAB_GAIN}"})
    os.environ["LAB_GAIN"] = str(value)
    return "--app app.py"


def a_reinstalled_package(value):
    write({"m.py": "def f():\n import labtools\n return labtools.VALUE"})
    install(value)


def a_global_in_a_query(value):
    query = "len(pd.DataFrame({'rt': range(50)}).query('rt < @CUTOFF'))"
    write({"m.py": f"import pandas as pd\nCUTOFF = {value}\ndef f(): return {query}"})


def a_file_that_is_created_later(value):
    write({"m.py": "import os\ndef f(): return 22 if os.path.exists('flag') else 1"})
    write({"flag": ""} if value > 1 else {})


def a_modules_getattr(value):
    write({"m.py": "import lazy\ndef f(): return lazy.GAIN"})
    write({"lazy.py": f"def __getattr__(name):\n if name == 'GAIN': return {value}\n"})
    edit("lazy.py", f"return {value}\n", f"return {value}\n raise AttributeError(name)\n")


def an_upgraded_library(value):
    write({"m.py": "def f():\n import labtools\n return labtools.VALUE"})
    install(value, version=f"{value}.0", is_own=False)


def a_file_that_a_script_reads(value):
    write({"m.py": RUNS.format("['sh', 'sim.sh']"), "sim.sh": "cat data.txt"})
    write({"data.txt": str(value)})


OBSERVED = [
    *(an_r_script, a_script_in_a_shells_line, a_file_in_an_option, a_rebuilt_program),
    *(an_extension_module, a_shared_library, a_hidden_file_in_a_path),
    *(another_sweep_that_was_edited, another_sweep_that_grew),
    *(a_variable, a_variable_at_import, a_reinstalled_package),
]
UNOBSERVED = [
    *(a_global_in_a_query, a_file_that_is_created_later, a_modules_getattr),
    *(an_upgraded_library, a_file_that_a_script_reads),
]


@pytest.fixture(autouse=True)
def a_lab(monkeypatch, in_a_scratch_folder):
    monkeypatch.setenv("LAB_GAIN", "")  # so that it is restored
    monkeypatch.delenv("LAB_GAIN")
    Path("site-packages").mkdir()
    monkeypatch.syspath_prepend(os.path.abspath("site-packages"))
    yield
    sys.modules.pop("fast", None)


def sweep(task="task=m.f", *, keys="", code=0):
    return cli(f"sweep {task} replicates=1 backend.workers=1 out=out {keys}", code)


def value():
    (found,) = rows("out")["value"]
    return found


@pytest.mark.long
@pytest.mark.parametrize("case", [*OBSERVED, a_variable_in_an_app])
def test_the_observers_alone_see_a_change(case):
    task = case(1) or "task=m.f"
    sweep(task, keys="check=none")
    assert value() == 1 and "nothing was missing" in sweep(task, keys="check=none")
    case(22)
    assert "computed 1 " in sweep(task, keys="check=none") and value() == 22


@pytest.mark.long
@pytest.mark.parametrize("case", OBSERVED + UNOBSERVED)
def test_the_recomputation_alone_sees_a_change(case, monkeypatch):
    monkeypatch.setattr(Ledger, "news", lambda *_: ())
    case(1), sweep(keys="check=none"), case(22)
    assert "value was 1 and is now 22" in sweep(keys="check=1m")
    assert value() == 22 and status("out")["superseded"] == 1


def test_undoing_a_change_brings_the_rows_back():
    a_variable(2), sweep(), a_variable(3), sweep(), a_variable(2)
    assert "nothing was missing" in sweep() and value() == 2


def test_a_resumed_plan_never_mixes_two_values_of_a_variable():
    a_variable(2), sweep()
    cli("sweep task=m.f replicates=3 backend=slurm out=out", code=1, env={"PATH": ""})
    a_variable(3)
    said = cli("resume out check=none", code=1)
    assert "the variable LAB_GAIN, which m.f reads, has changed" in said and value() == 2


def test_what_changes_no_result_is_no_input(monkeypatch):
    source = """
import os, subprocess
def f(seed):
    os.environ["LAB_SEED"] = str(seed)
    os.environ["LAB_SEED"], os.getenv("SLURM_JOB_ID"), os.environ["LAB_TOKEN"]
    subprocess.run(["sh", "-c", "date +%N >stamp.txt"], env={**os.environ})
    return 1
"""
    write({"m.py": source, "stamp.txt": "from before"})
    for number in range(2):
        for name in ("LAB_GAIN", "SLURM_JOB_ID", "LAB_TOKEN"):
            monkeypatch.setenv(name, f"a-long-value-{number}")
        said = cli("sweep task=m.f replicates=4 backend.workers=1 out=out")
    assert "nothing was missing" in said
    assert not any(b"a-long-value" in x.read_bytes() for x in Path("out").rglob("*.json"))


def test_a_sweep_that_was_repeated_or_packed_is_the_same_input():
    another_sweep_that_grew(2), another_sweep_that_grew(3), sweep()
    another_sweep_that_grew(3), decisionsim.pack("a"), decisionsim.aggregate("a")
    assert "nothing was missing" in sweep() and value() == 3


def test_an_upgrade_that_changes_no_row_keeps_them_and_is_on_record():
    an_upgraded_library(1), sweep()
    install(1, version="2.0", is_own=False)
    assert "Checked: 1 stored" in cli("sweep task=m.f replicates=2 out=out")
    assert "different versions of labtools (1.0 and 2.0)" in status("out")["completeness"]
    install(5, version="3.0", is_own=False)
    assert "is now 3.0" in sweep() and value() == 5


@pytest.mark.full
def test_a_package_that_pip_installed_from_a_folder_is_the_users_own():
    write({"lab/pyproject.toml": "[project]\nname = 'lab-tools'\nversion = '1'"})
    pip = [sys.executable, "-m", "pip", "install", "-qU", "--no-build-isolation", "--no-index"]
    digests = []
    for number in (1, 1, 2):
        write({"lab/labtools.py": f"VALUE = {number}"})
        subprocess.run([*pip, "--target=site-packages", "./lab"], check=True)
        digests.append(distributions.own_distributions.__wrapped__()["labtools"])
    assert digests[0] == digests[1] != digests[2] == ("lab_tools", digests[2][1])
    assert distributions.distribution_digest("lab_tools") == digests[2][1]


def test_status_and_aggregate_say_when_a_file_no_longer_matches_the_rows():
    a_script_in_a_shells_line(1), sweep()
    edit("m.py", "import subprocess", "import subprocess  # runs it\ndef other(): pass")
    assert "changed" not in cli("status out")
    edit("m.py", "return", "return 1 +")
    edit("lib/sim.sh", "1", "2")
    for command in ("status out", "aggregate out"):
        assert "m.py and lib/sim.sh have changed since" in cli(command)
    sweep()
    assert "changed" not in cli("status out") and value() == 3


def test_status_says_when_a_script_no_longer_matches_the_rows():
    write({"s.py": "import decisionsim\ndef f(): return 1\ndecisionsim.run(f, out='out')"})
    subprocess.run([sys.executable, "s.py"], check=True)
    assert "changed" not in cli("status out")
    edit("s.py", "1", "2")
    assert "s.py has changed since" in cli("status out")


LOGS = 'db.execute("create table if not exists t(x)"), db.execute("insert into t values(1)")'
OWN_OUTPUTS = {
    "a database": f"def f():\n with sqlite3.connect('lab.db') as db: {LOGS}\n return 1",
    "a lasting connection": (
        f"db = sqlite3.connect('lab.db')\ndef f():\n with db: {LOGS}\n return 1"
    ),
    "a program's file": (
        "def f():\n os.system('sh sim.sh')\n return len(open('result.txt').read()) > 0"
    ),
    "a file opened for both": "def f(): return open('log', 'a+').write('x')",
}


@pytest.mark.parametrize("output", OWN_OUTPUTS)
def test_a_file_that_a_replicate_writes_by_any_means_is_no_input(output):
    write({"m.py": f"import os, sqlite3\n{OWN_OUTPUTS[output]}", "sim.sh": "echo $$ >result.txt"})
    for replicates, said in ((3, "computed 3 "), (3, "nothing was"), (5, "computed 2 ")):
        assert said in sweep(keys=f"replicates={replicates}")
    assert "changed" not in cli("status out")


def test_a_database_that_is_only_read_is_an_input():
    query = "sqlite3.connect('lab.db').execute('select count(*) from t').fetchone()[0]"
    write({"m.py": f"import sqlite3\ndef f(): return {query}"})
    for count in (1, 2):
        with sqlite3.connect("lab.db") as db:
            exec(LOGS, {"db": db})
        sweep(keys="check=none")
        assert value() == count
