"""``--command``: programs in any language."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, assert_mean, cli, edit, failed, rows, status, write

import decisionsim
from decisionsim import InputError, RunError
from decisionsim.contract import working_copy
from decisionsim.reporting.privacy import make_public
from decisionsim.results.reader import Results

pytestmark = pytest.mark.long

EXAMPLES = ROOT / "examples" / "programs"
PYTHON = f"{shlex.quote(sys.executable)} -S"
ONE = "backend.workers=1 check=none"
ECHO = "import json, sys\nprint(json.dumps({'given': json.dumps(sys.argv[1:])}))"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def swept(command, overrides="", code=0, out="out"):
    return cli(f"sweep -m --command {shlex.quote(command)} {ONE} {overrides} out={out}", code)


@needs("Rscript")
def test_an_r_script():
    shutil.copy(EXAMPLES / "learner.R", ".")
    line = "Rscript learner.R {rate} {seed}", "rate=0,1 replicates=2"
    assert "computed 4 " in swept(*line)
    found = rows("out")
    assert list(found["task"]) == ["learner"] * 4 and list(found["rate"]) == [0, 0, 1, 1]
    assert list(found["value"][:2]) == [0, 0] and set(found["value"]) <= {0, 1}
    assert "nothing was missing" in swept(*line)
    edit("learner.R", "value <- 0", "value <- 0.25")
    assert "learner.R" in status("out")["completeness"]
    assert "computed 4 " in swept(*line)
    assert list(rows("out")["value"][:2]) == [0.25, 0.25]


@needs("Rscript")
def test_rs_errors_its_tables_and_the_files_that_it_sources():
    write(
        {
            "size.R": "size <- 3",
            "sim.R": 'source("size.R")\nif (commandArgs(TRUE) == "0") stop("no rate")\n'
            'write.csv(data.frame(size = size, label = "a b", gap = NA), "row.csv")',
        }
    )
    assert "Error: no rate" in swept("Rscript sim.R {rate}", "--results row.csv rate=0", 1, "bad")
    swept("Rscript sim.R {rate}", "--results row.csv rate=1")
    assert rows("out")[["size", "label"]].values.tolist() == [[3, "a b"]]
    edit("size.R", "3", "4")
    swept("Rscript sim.R {rate}", "--results row.csv rate=1")
    assert list(rows("out")["size"]) == [4] and not Path("row.csv").exists()


SCALING = """
import json, os, sys
from tools import offset

def setting(*parts):
    path = os.path.join(*parts)
    return int(open(path).read()) if os.path.exists(path) else 1

x = int(sys.argv[1])
y = x * setting("settings", "scale") * setting("..", "factor") + offset.BY
for name in ("trace.txt", os.path.join("plots", "last")):
    with open(name, "a") as file:
        file.write(str(x))
os.remove("spare")
assert x, "no x"
json.dump({"y": y}, open(sys.argv[2], "w"))
"""


@pytest.mark.parametrize("results", ["row.json", "plots/row.json"])
def test_with_a_results_file_it_reads_as_by_hand_and_overwrites_nothing(results, monkeypatch):
    own = {"trace.txt": "t", "plots/last": "p", "spare": "", results: '{"y": -1}'}
    own |= {"sim.py": SCALING, "settings/scale": "10", "tools/offset.py": "BY = 1"}
    write({"factor": "3"} | {f"lab/{name}": text for name, text in own.items()})
    monkeypatch.chdir("lab")
    before = {name: Path(name).read_text() for name in own}
    said = swept(f"{PYTHON} sim.py {{x}} {results}", f"--results {results} x=1,0,2", 1)
    assert "no x" in said and "overwrite" not in said
    assert list(rows("out")["y"]) == [31, 61]
    assert {name: Path(name).read_text() for name in own} == before
    kept = {path.name: path.read_text() for path in decisionsim.files("out", "x=2", to="got")}
    assert kept == {"trace.txt": before["trace.txt"] + "2", "last": before["plots/last"] + "2"}


def test_with_a_results_file_an_edit_to_a_value_s_file_is_noticed():
    write({"sim.sh": 'cat "$1" > row.json', "data/one.txt": "1"})
    os.utime("data/one.txt", (1, 1))
    line = "sh sim.sh {data}", "--results row.json data=data/one.txt"
    swept(*line)
    assert "nothing was missing" in swept(*line)
    Path("data/one.txt").write_text("7")
    swept(*line)
    assert list(rows("out")["value"]) == [7]


def test_a_working_copy_follows_its_folder_and_links_what_is_large(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(working_copy, "MOST_BYTES", 10)
    monkeypatch.setattr(working_copy, "MOST_ENTRIES", 8)
    write({"small": "1", "large": "x" * 20, "few/a": "2"} | {f"many/{n}": "" for n in range(9)})
    copy, folder = working_copy.WorkingCopy(Path.cwd()), tmp_path_factory.mktemp("own")
    with copy.writing_to(folder, "row.json") as root:
        assert {x.name for x in root.iterdir() if x.is_symlink()} == {"large", "many"}
    Path("small").write_text("333")
    Path("few").rename("moved")
    with copy.writing_to(folder, "many/0") as root:
        assert [int((root / x).read_text()) for x in ("small", "moved/a")] == [333, 2]
        assert not (root / "few").exists() and len(os.listdir(root / "many")) == 8
    assert not os.listdir(folder)


@needs("gcc")
def test_a_c_program():
    shutil.copy(EXAMPLES / "ruin.c", ".")
    line = "./ruin {start} {seed}", "start=2,5 replicates=200"
    subprocess.run(["gcc", "-o", "ruin", "ruin.c"], check=True)
    swept(*line)
    for start, own in rows("out").groupby("start"):
        assert_mean(own["won"], start / 10)
        assert_mean(own["bets"], start * (10 - start))
    assert "nothing was missing" in swept(*line)
    edit("ruin.c", "money < 10", "money < 5")
    subprocess.run(["gcc", "-o", "ruin", "ruin.c"], check=True)
    assert "computed 400 " in swept(*line)
    assert not rows("out").query("start == 5")["bets"].any()


def test_an_argparse_script_from_python():
    shutil.copy(EXAMPLES / "race.py", ".")
    command = [sys.executable, "-S", "race.py", "--speeds", "{speeds}", "--seed={seed}"]

    def run():
        keys = {"speeds": [[1, 1e-9], [1e-9, 1]], "backend.workers": 1}
        return rows(decisionsim.run(keys, command=command, replicates=2, out="out"))

    first = run()
    assert list(first["first_wins"]) == [True, True, False, False] and first["time"].is_unique
    edit("race.py", '"time": min(times)', '"time": -min(times)')
    assert list(run()["time"]) == list(-first["time"])


def test_values_stay_single_arguments():
    write({"echo.py": ECHO})
    texts = ["a b", "$(touch made)", "`touch made`; *", "it's", "", "{seed}", "-1.10"]
    command = f"{PYTHON} echo.py {{text}} --x={{text}} '{{{{text}}}} ${{HOME}}' {{task.out}} {{n}}"
    values = {"text": texts, "task.out": -1e-5, "n": (1, "2 3"), "backend.workers": 1}
    found = rows(decisionsim.run(values, command=command, check="none", out="out"))
    assert list(map(json.loads, found["given"])) == [
        [text, f"--x={text}", "{text} ${HOME}", "-0.00001", "1", "2 3"] for text in texts
    ]
    swept(f"{PYTHON} echo.py {{text}}", shlex.quote("text='a $(touch made)'"), out="typed")
    assert list(rows("typed")["given"]) == ['["a $(touch made)"]'] and not Path("made").exists()


def test_its_keys_work_in_conditions_designs_and_summaries():
    swept("echo {x}", "'x=interval(0,1)' design=sobol samples=8 'where=x < 0.5'")
    found = rows("out")
    assert len(found) == 4 and list(found["x"]) == list(found["value"])
    assert list(decisionsim.summarise("out", by="x")["mean"].to_numpy()) == sorted(found["x"])
    assert "sobol" in cli("status out") and "--command=echo" in str(status("out")["plans"])


def test_a_row_after_a_progress_bar_with_the_missing_values_of_c_and_r():
    write({"sim.sh": r"""printf '50%%\r100%%\r{"y": %s, "said": "nan, NA"}\r\n' ${1#_}"""})
    assert "1 replicate in" in swept("sh sim.sh {x}", "x=_1.5,_-nan,_NA,_Inf", 1)
    found = rows("out")
    assert set(found["said"]) == {"nan, NA"} and list(found["y"].fillna(0)) == [1.5, 0, 0]


def test_a_table_of_cells():
    write({"cells.csv": "x,note\n1,2\n3,4"})
    swept("echo {x}{note}", "cells=cells.csv")
    assert list(rows("out")["value"]) == [12, 34]


def test_the_command_that_status_shows_gives_the_same_cells():
    swept("""sh -c 'echo "$1"' sh {x}""", "x=1,2")
    again = ["bash", "-c", f"printf '%s\\n' {status('out')['plans'][0]['overrides']}"]
    words = subprocess.run(again, capture_output=True, text=True).stdout.splitlines()
    assert "nothing was missing" in cli(f"sweep -m {shlex.join(words)} out=out")


def test_another_command_line_supersedes_the_rows():
    swept("echo {x}", "x=1,2")
    swept("echo {x}0", "x=1")
    assert list(rows("out")["value"]) == [10]


@pytest.mark.parametrize(
    "command, edited",
    [
        ("main.py {data}", "data.txt"),
        ("main.py {data}", "tools/scale.py"),
        ("-m main {data}", "main.py"),
        ("main.py {data} more", "more/one"),
    ],
)
def test_an_edit_to_what_it_names_is_noticed_without_a_check(command, edited):
    main = (
        "import os, sys\nfrom tools import scale\nmore = open(os.path.join('more', 'one')).read()"
    )
    main += "\nprint(int(open(sys.argv[1]).read()) * scale.BY * int(more) * 1)"
    write({"main.py": main, "tools/scale.py": "BY = 1", "data.txt": "1", "more/one": "1"})
    for name in ("data.txt", "more/one"):
        os.utime(name, (1, 1))  # a file of this instant would pass for the program's own
    swept(f"{PYTHON} -B {command}", "data=data.txt")
    assert "nothing was missing" in swept(f"{PYTHON} -B {command}", "data=data.txt")
    Path(edited).write_text("7".join(Path(edited).read_text().rsplit("1", 1)))
    swept(f"{PYTHON} -B {command}", "data=data.txt")
    assert list(rows("out")["value"]) == [7]


@pytest.mark.parametrize("inner", ["./inner", "$(dirname $0)/inner", "$PWD/inner"])
def test_an_edit_to_what_a_shell_script_names_without_quotes_is_noticed(inner):
    write({"go.sh": f"sh {inner} > scratch\ncat scratch", "inner": "echo 1", "scratch": "0"})
    os.utime("inner", (1, 1))
    swept("sh go.sh")
    assert "nothing was missing" in swept("sh go.sh")
    edit("inner", "1", "7")
    swept("sh go.sh")
    assert list(rows("out")["value"]) == [7]


def test_failures_logs_timeouts_and_debug(capfd, monkeypatch):
    script = """echo "began $2 with $LAB_TOKEN"
case $1$2 in
  a1) echo "no luck, $LAB_TOKEN" >&2; exit 3;;
  b0) kill -SEGV $$;;
  b1) sleep 100;;
  c0) echo "{'x': 1}"; exit;;
esac
printf '{"x": %s}\\n\\n' $2"""
    write({"sim.sh": script})
    monkeypatch.setenv("LAB_TOKEN", "abcdef0123456789")
    swept("sh sim.sh {kind} {replicate}", "kind=a,b,c replicates=2 timeout=2s", 1)
    assert failed("out") == [[0], [1], [0, 1]] and list(rows("out")["x"]) == [0, 1]
    said, logged = cli("status out"), cli("logs out")
    for part in ("exit code 3: no luck, $LAB_TOKEN", "Segmentation", "timeout", "printed {'x': 1}"):
        assert part in said
    assert logged.count("began") == 6 and '"x"' not in logged and "abcdef" not in said + logged
    edit("sim.sh", "a1)", "z1)")
    assert decisionsim.debug("out", "kind=a", 1) == {"x": 1}
    assert "began 1" in capfd.readouterr().out
    with pytest.raises(RunError, match=r"sim\.sh, which .* reads, has changed"):
        decisionsim.resume("out", f"{ONE} timeout=200ms")


def test_resume_merge_pack_and_publish(tmp_path):
    write({"sim.sh": 'test -e ready && echo "$1" > "$2/x.txt" && echo "$1"'})
    command = f"sh {tmp_path}/sim.sh {{x}} {{own_folder}} {{place}}"
    swept(command, f"x=1 place={tmp_path}/private", 1)
    Path("ready").touch()
    cli("resume out backend.workers=1")
    swept(command, f"x=2 place={tmp_path}/private", out="other")
    cli("merge out other --to both")
    cli("pack both")
    cli("publish both --to public")
    assert list(rows("public")["value"]) == [1, 2]
    assert [path.read_text() for path in decisionsim.files("public", "x=2", to="got")] == ["2\n"]
    plans = Results("public").catalog.plans
    assert tmp_path.name not in repr([(x.command, x.code, x.parts.blocks, x.files) for x in plans])
    make_public(cells := Results("both").cells)  # as a report does
    assert tmp_path.name not in str(cells.table["place"])


def test_a_long_row_and_the_users_own_python_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "mine")
    row = "{'path': os.environ['PYTHONPATH'], 'long': list(range(50_000))}"
    write({"sim.py": f"import json, os\nprint('x' * 99_999)\nprint(json.dumps({row}))"})
    swept(f"{PYTHON} sim.py")
    assert list(rows("out")["path"]) == ["mine"]
    assert decisionsim.load("out", "long")["long"].to_pylist() == list(range(50_000))


@pytest.mark.parametrize(
    "command, keys, message",
    [
        ("echo {x} | sort", {"x": 1}, "no shell reads it"),
        ("sh -c 'echo {x}'", {"x": 1}, "a shell would run the value"),
        ("echo 'x", {}, "no closing quotation"),
        ("", {}, "is empty"),
        ("A=1 echo", {}, "put env before it"),
        ("echo {samples}", {}, r"write \{task.samples\}"),
        ("echo {rate}", {}, "rate needs a value"),
        ("echo {rate}", {"rate": 1, "rat": 2}, "no cell has the key rat: did you mean rate"),
        ("no-such-program", {}, "not on PATH"),
        ("./sim.sh", {}, "chmod"),
        ("echo", {"results": "../row.json"}, "is not allowed"),
        ("echo", {"task": "beads"}, "only one of"),
        ("echo abcdef0123456789", {}, "no secret is stored"),
    ],
)
def test_bad_commands_are_refused_before_any_work(command, keys, message, monkeypatch):
    write({"sim.sh": ""})
    monkeypatch.setenv("LAB_TOKEN", "abcdef0123456789")
    with pytest.raises(InputError, match=message):
        decisionsim.run(command=command, out="out", **keys)
    assert not Path("out").exists()
