"""A published copy has the original's results, and none of its private details."""

import base64
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from support import ROOT, cli, rows, status, write

import decisionsim
from decisionsim.reporting.anonymiser import Anonymiser
from decisionsim.store.folder import Folder

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:.*(Unfinished|older code)")]
FORMATS = ROOT / "tests" / "formats"


def contents(folder):
    """Every byte of a folder, with its archives, Arrow files and pickles opened up."""
    found = []
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        found += [str(path.relative_to(folder)).encode()]
        if path.suffix == ".zip":
            found += [text := zipfile.ZipFile(path).read("plan.json")]
            found += map(base64.b64decode, re.findall(rb'"(gA[\w+/]{40,}=*)"', text))
        elif path.suffix == ".arrow" and path.parent.name != "damaged":
            table = pa.ipc.open_file(path).read_all()
            found += [repr([table.schema.metadata, table.to_pydict()]).encode()]
        elif path.suffix == ".parquet":
            found += [repr(parquet.read_table(path).to_pydict()).encode()]
        else:
            found += [path.read_bytes()]
    return b"\n".join(found).decode("latin-1")


def assert_lacks(folder, *details):
    text = contents(folder)
    for each in (*details, os.getcwd(), str(ROOT)):
        # A name of two or three letters occurs by chance in base64, so it must stand as a word.
        edge = r"[\w+/=\\]" if len(each) < 5 else "(?!)"
        assert not re.search(f"(?<!{edge}){re.escape(each)}(?!{edge})", text), each


def script(text):
    write({"script.py": f"import decisionsim\n{text}"})
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert not done.returncode, done.stderr


@pytest.mark.parametrize("name", sorted(x.name for x in FORMATS.glob("format_*")))
def test_every_format_gives_a_copy_with_the_same_results(name):
    before = contents(FORMATS / name)
    done = decisionsim.publish(FORMATS / name, "copy")
    assert contents(FORMATS / name) == before
    assert not done.unresumable
    assert set(os.listdir("copy")) <= {"decisionsim.json", "plans", "shards", "failures", "learnt"}
    assert_lacks("copy", "/home/", "/opt/", "laptop", "campus", "walking 4")
    pd.testing.assert_frame_equal(rows("copy"), rows(FORMATS / name))
    assert decisionsim.summarise("copy").equals(decisionsim.summarise(FORMATS / name))
    then, now = (decisionsim.status(x, slowest=3) for x in (FORMATS / name, "copy"))
    for key in ("planned", "done", "failed", "failures"):
        assert now[key] == then[key]
    assert not now["superseded"] and bool(done.left_out) == bool(then["superseded"])
    assert [x["cell_id"] for x in now["slowest"]] == [x["cell_id"] for x in then["slowest"]]


def test_a_copy_resumes_like_the_original(monkeypatch):
    model = (
        '"""By ann, in /home/ann/lab."""\n'
        "import getpass, os\n"
        "def f(rng, sound='/ba/'):\n"
        "    x = rng.random()\n"
        "    print('printed by', __file__)\n"
        "    if x > 0.7 and os.path.exists('/dev/null') and os.getenv('FLAKY'):\n"
        "        who, host = getpass.getuser(), os.uname().nodename\n"
        "        raise OSError(f'{who} may not use {host}: {os.getcwd()}/a')\n"
        "    return x\n"
    )
    write({"m.py": model})
    monkeypatch.setenv("LOGNAME", "ann")
    cli("sweep task=m.f replicates=20 out=out", code=1, env={"FLAKY": "1"})
    cli("aggregate out")
    write({"out/notes.txt": "mine", "out/people/ids.json": "[]"})
    Folder("out").add_record("audits", {"numpy": "2.0"})
    Folder("out").add_record("jobs", {"name": "decisionsim-0", "cluster": "far", "rerun": []})
    said = cli("publish out --to copy")
    assert "notes.txt\n  people" in said and "No personal data" in said and "resumed" not in said
    assert list(Folder("copy").records("audits")) == [{"numpy": "2.0"}]
    assert_lacks("copy", "ann may", "By ann", "/home/", socket.gethostname(), "decisionsim-0")
    assert status("copy")["failed"] == status("out")["failed"] > 0
    os.remove("m.py")
    for folder in ("out", "copy"):
        cli(f"resume {folder} backend=local", env={"FLAKY": "1"}, code=1)
    assert rows("copy").equals(rows("out")) and set(rows("copy")["task.sound"]) == {"/ba/"}


def test_an_unfinished_copy_gets_the_originals_rows():
    cli("sweep -m task=beads env.q=0.6,0.7 replicates=5 out=out")
    shutil.copytree("out", "begun", ignore=shutil.ignore_patterns("*.arrow"))
    assert not decisionsim.publish("begun", "copy").personal
    cli("resume copy")
    assert rows("copy").equals(rows("out"))


def test_private_parameters_code_and_outputs_are_removed_and_never_computed_with(monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "the-shell")  # too short to fail the replicate
    model = (
        "import os, socket\n"
        "API_KEY = 'in-the-code'\n"
        "def f(rng, place='', password=''):\n"
        "    said = f'{socket.gethostname()} {os.getcwd()}/a {os.environ[\"LAB_TOKEN\"]}'\n"
        "    return {'x': rng.random(), 'said': said, 'who': 'bea@example.org'}\n"
    )
    write({"m.py": model})
    grid = "task=m.f task.place=/gpfs/lab/a/x,/gpfs/lab/b/x task.password=in-the-command"
    cli(f"sweep -m {grid} replicates=3 out=out")
    done = decisionsim.publish("out", "copy")
    assert_lacks("copy", "the-shell", "in-the-co", "/gpfs", socket.gethostname())
    assert sorted(rows("copy")["x"]) == sorted(rows("out")["x"])
    assert rows("copy")["task.place"].nunique() == 2
    assert "what looks like an e-mail address, in the output who of m.f" in done.personal
    assert {"the output said of m.f", "the parameter place"} <= set(done.changed)
    assert "nothing was missing" in cli("resume copy")
    shutil.rmtree("copy/shards")
    assert "cannot be resumed" in cli("resume copy", code=1) and not status("copy")["done"]


def test_an_apps_logs_files_and_config():
    app = (
        "import logging, os, pathlib, hydra\n"
        "@hydra.main(config_path='.', config_name='app', version_base=None)\n"
        "def main(cfg):\n"
        "    out = pathlib.Path(hydra.core.hydra_config.HydraConfig.get().runtime.output_dir)\n"
        "    logging.info('a logged line')\n"
        "    (out / 'a.txt').write_text(f'size {cfg.size} in {os.getcwd()}/a')\n"
        "    (out / 'b.bin').write_bytes(bytes([255, 0]) + os.getcwdb() + b'/b')\n"
        "    (out / 'c.bin').write_bytes(bytes([255, 0]))\n"
        "    return cfg.size\n"
        "main()\n"
    )
    write({"app.py": app, "app.yaml": "size: 1"})
    cli("sweep -m --app app.py size=2,3 out=out")
    done = decisionsim.publish("out", "copy")
    assert not done.unresumable and any("the files of app" in line for line in done.personal)
    assert_lacks("copy", "[INFO]")
    files = {path.name: path.read_bytes() for path in decisionsim.files("copy", "size=2")}
    assert files == {"a.txt": b"size 2 in .../a", "c.bin": bytes([255, 0])}
    assert "nothing was missing" in cli("resume copy check=1m") and not status("copy")["superseded"]
    write({"app.yaml": "size: 1\ndb: {password: in-the-config}"})
    cli("sweep -m --app app.py size=2,3 out=secret")
    assert decisionsim.publish("secret", "second").unresumable
    assert_lacks("second", "in-the-config")


def test_participants_frames_and_a_scripts_globals_are_listed():
    script(
        "import pandas as pd\n"
        "PEOPLE = {'bea@example.org': 3}\n"
        "def f(data: pd.DataFrame):\n"
        "    return len(data) + len(PEOPLE)\n"
        "frame = pd.DataFrame({'age': [30, 40], 'mail': ['cy@example.org', None]})\n"
        "decisionsim.run(f, {'task.data': frame}, replicates=1, out='out')\n"
    )
    listed = "\n".join(decisionsim.publish("out", "copy").personal)
    assert "2 rows of age, mail" in listed and "global values" in listed
    assert "address, in frames/" in listed and "address, in the pickle of f" in listed
    assert "example.org" not in listed
    listed = decisionsim.publish(FORMATS / "format_2", "old").personal
    assert {"the ids of 1 participant", "what was read from choices.csv, in plans/"} <= set(listed)


def test_a_removed_participant_is_left_out_with_all_that_is_theirs():
    def sweep(*people):
        trials = "".join(f"{who},{k % 2},{k % 3 % 2}\n" for who in people for k in range(len(who)))
        ages = "".join(f"{who},group-of-{who}\n" for who in people)
        write(
            {
                "d.csv": f"participant,choice,outcome\n{trials}",
                "p.csv": f"participant,group\n{ages}",
            }
        )
        data = "env.data=d.csv env.people=p.csv env.covariates=[group]"
        cli(f"sweep -m task=fit agent=q_learning {data} out=out")

    sweep("annabel", "withdrawn", "caroline")
    sweep("annabel", "caroline", "dorothea-b")
    assert "withdrawn" in contents("out")
    done = decisionsim.publish("out", "copy")
    assert_lacks("copy", "withdrawn")
    assert "the ids of 3 participants" in done.personal and "superseded" in done.left_out[0]
    pd.testing.assert_frame_equal(rows("copy"), rows("out"))
    cli("resume copy --all --to again")
    pd.testing.assert_frame_equal(rows("again"), rows("out"))


def test_superseded_rows_failures_frames_and_verdicts_are_left_out():
    model = (
        "import pandas as pd\n"
        "def f(data: pd.DataFrame, k=0):\n"
        "    assert not k or len(data) == 1, data.who.max()\n"
        "    return data.who.max() + open('note.txt').read()\n"
    )
    write({"m.py": model, "note.txt": "!", "d.csv": "who\nbea\nwithdrawn\n"})
    command = "sweep -m task=m.f task.data=d.csv task.k=0,1 replicates=1 out=out"
    cli(command, code=1)
    write({"d.csv": "who\nbea\n", "note.txt": "?", "out/frames/frame-0123.parquet": "withdrawn"})
    cli(command)
    verdict = {"number": 1, "state": "kept", "message": "value was withdrawn"}
    code = Folder("out").plans()[-1].code["m.f"].key
    Folder("out").add_record("learnt", [{"code": code, "verdict": verdict}])
    decisionsim.publish("out", "copy")
    assert_lacks("copy", "withdrawn")
    assert list(rows("copy")["value"]) == ["bea?", "bea?"]
    assert "nothing was missing" in cli(command.replace("out=out", "out=copy"))
    assert "nothing was missing" not in cli("resume out --all --to again")


def test_a_parameter_named_token_is_kept_unless_it_looks_like_a_key():
    write({"m.py": "def f(token='red_circle'):\n    return len(token)\n"})
    cli("sweep -m task=m.f task.token=red_circle,blue_circle replicates=1 out=out")
    done = decisionsim.publish("out", "copy")
    assert not done.changed and rows("copy").equals(rows("out"))
    assert any("named token" in line for line in done.personal)
    clean = Anonymiser([], [], [], [], [])
    for text in ("token=ghp_4fA9c01Be77d", "api_token=letmein", "TOKEN=letmein"):
        assert clean.text(text, "").endswith("=SECRET")


@pytest.mark.parametrize(
    "value, is_kept",
    [
        (Path("/home/ann/study"), False),
        ([Path("/dev/null"), "lab", "ann", {"data": Path("/", "gpfs", "lab", "ann")}], False),
        ([Path("data/raw/ann"), Path("/dev/null"), ["/", "plus", "minus", "times"]], True),
        ({"token": "red_circle"}, True),
        ({"token": "ghp_4fA9c01Be77d"}, False),
    ],
)
def test_a_pickle_with_an_absolute_path_or_a_key_is_withheld(value, is_kept):
    encoded = base64.b64encode(pickle.dumps(value, 5)).decode()
    assert Anonymiser([], [], [], [], []).pickled(encoded, "") == (encoded if is_kept else "")


def test_secrets_are_masked_or_refused_before_they_are_stored(monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "tk-93fe01c7aa54")
    monkeypatch.setenv("DB", "sql://me:opensesame@db/x")
    app = (
        "import logging, os, hydra\n"
        "@hydra.main(config_path=None, version_base=None)\n"
        "def main(cfg):\n"
        "    token, db = os.environ['LAB_TOKEN'], os.environ['DB']\n"
        "    logging.info('%s %s', token, db.split('/')[2])\n"
        "    print('.' * cfg.k + token * 2000 * cfg.k)\n"
        "    assert cfg.k != 1, db\n"
        "    return {'said': ['', token if cfg.k == 2 else 'nothing']}\n"
        "main()\n"
    )
    write({"app.py": app})
    cli("sweep -m --app app.py +k=0,1,2,3 out=out", code=1)
    assert not re.search("tk-|aa54|sesame", stored := contents("out"))
    assert "AssertionError: $DB" in stored and "said holds the value of LAB_TOKEN" in stored
    assert "$LAB_TOKEN me:$DB@db" in cli("logs out")
    (log,) = decisionsim.files("out", "k=0")
    assert "$LAB_TOKEN me:$DB@db" in log.read_text()


def test_a_pickle_of_the_environment_is_withheld():
    """Release 0.2.0 stored one for a script's function that used ``from os import environ``."""
    import cloudpickle

    clean = Anonymiser([], [], [], [], [])
    for value, is_kept in ((os.environ, False), ({"rate": [0.1, "/ba/"]}, True)):
        encoded = base64.b64encode(cloudpickle.dumps(value)).decode()
        assert clean.pickled(encoded, "") == (encoded if is_kept else "")


@pytest.mark.parametrize(
    "text, public",
    [
        ("/ba/ /ba/da/ga/ and/or 1/2/3 https://a.org/data/b/c /usr/bin/env", None),
        ("{folder}/data/raw/x.csv ~/a/b/c ./a/b/c annual tiger response_key=return", None),
        ("/home/ann", ".../USER"),
        ("file:///lustre/lab/ann/x.csv, ann@n17", "file://.../x.csv, USER@HOST"),
        (
            "postgres://me:opensesame@db/x password: letmein",
            "postgres://me:SECRET@db/x password: SECRET",
        ),
    ],
)
def test_what_counts_as_private(text, public):
    clean = Anonymiser([], ["ann"], ["n17", "tiger"], [], ["tiger"])
    assert clean.text(text, "here") == (public or text)
    assert bool(clean.names_left) == ("tiger" in text)


def test_a_place_in_use_is_refused_and_a_failure_leaves_nothing(monkeypatch):
    shutil.copytree(FORMATS / "format_1", "out")
    write({"used/logs/old": ""})
    assert "in use" in cli("publish out --to used", code=2)
    assert "lies in" in cli("publish out --to out/copy", code=2)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Folder, "add_shard", full)
    assert "No space left" in cli("publish out --to copy", code=1)
    assert sorted(os.listdir()) == ["out", "used"]


def test_frames_stay_with_their_sweep_and_nowhere_else(monkeypatch):
    for name in ("DECISIONSIM_CACHE_DIR", "TMPDIR"):
        Path(name).mkdir()
        monkeypatch.setenv(name, str(Path(name).absolute()))
    write({"m.py": "import pandas as pd\ndef f(data: pd.DataFrame):\n    return data['x'].sum()\n"})
    script(
        "import glob, pandas as pd\n"
        "frame = pd.DataFrame({'x': [1, 2]})\n"
        "decisionsim.run({'task': 'm.f', 'task.data': frame}, replicates=2, out='out')\n"
        "assert len(glob.glob('**/*.parquet', recursive=True)) == 1\n"
    )
    assert [path.parent for path in Path().rglob("*.parquet")] == [Path("out/frames")]
    shutil.rmtree("out/shards")
    cli("merge out --to merged")
    cli("resume out --to again")
    cli("publish out --to public")
    os.rename("out", "moved")
    for folder in ("merged", "again", "public", "moved"):
        cli(f"resume {folder}")
        assert list(rows(folder).iloc[:, -1]) == [3, 3]
        shutil.rmtree(folder)
