"""The folder: whose files it may touch, what leaves with it, and its older format."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import FAULTY, cli, failed, start, status

import decisionsim
from decisionsim.common.privacy import Redactor
from decisionsim.store import folder as store
from decisionsim.store.folder import Folder

MANY = f"sweep {FAULTY} task=many"
OLD = Path(__file__).parents[1] / "formats" / "format_1"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def put(*names, text="mine"):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text(text)


@pytest.mark.parametrize(
    "names",
    [["results/summary.csv", "report/index.html"], ["notes.txt"], ["plans/a.zip"], ["a/b/c.py"]],
)
def test_a_folder_of_other_files_is_not_adopted(names):
    put(*(f"lab/{name}" for name in names))
    before = contents("lab")
    for line in (f"{MANY} out=lab", f"{MANY} out=lab dry_run=true", f"merge {OLD} --to lab"):
        assert "holds other files, such as" in cli(line, code=2)
    assert contents("lab") == before


def test_a_folder_that_was_only_prepared_is_adopted():
    put("out/.DS_Store", "out/.git/config")
    put("out/tee.log", text="")
    Path("out/logs").mkdir()
    with open("out/slurm-1.out", "w") as log:
        print("module loaded", file=log, flush=True)
        assert start(f"{MANY} out=out", stdout=log, stderr=log).wait() == 0
    assert status("out")["done"] == 10
    Path("out/decisionsim.json").unlink()  # as in a copy that was cut off
    assert "nothing was missing" in cli(f"{MANY} out=out")


def test_a_command_that_starts_beside_another_is_not_refused(monkeypatch):
    def meanwhile(root):
        put("out/decisionsim.json", text='{"format": 2}')
        put("out/running/1.json")
        return root / "running/1.json"

    Path("out").mkdir()
    monkeypatch.setattr(store, "_foreign_file", meanwhile)
    Folder("out").create()
    assert Folder("out").exists()


@pytest.mark.parametrize("kind", ["shards", "plans", "failures"])
def test_merge_mends_a_half_copied_file_and_never_spreads_one(kind):
    cli(f"{MANY} task.how=raise task.at=[2] out=out", code=1)
    shutil.copytree("out", "copy")
    cut = min(Path("copy", kind).iterdir())
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    before = contents("out")
    assert decisionsim.merge("copy", "out") == 0 and contents("out") == before
    assert cut.name in cli("merge copy --to third", code=2 if kind == "plans" else 0)
    assert decisionsim.merge("out", "copy") == 1
    assert status("copy") == status("out") and failed("copy") == [[2]]
    assert decisionsim.merge("out", "copy") == 0


def test_no_secret_or_absolute_path_is_stored_with_a_failure(monkeypatch, tmp_path):
    monkeypatch.setenv("LAB_TOKEN", "hunter2hunter2")
    cli(f"{MANY} task.how=leak out={tmp_path}/out", code=1)
    (group,) = status("out")["failures"]
    assert group["message"] == "OSError: data/a.csv or '.../raw.csv' $LAB_TOKEN"
    text = b"".join(contents("out/failures").values()).decode()
    assert "faulty.py" in text and 'File \\"/' not in text
    assert "hunter2" not in text and str(tmp_path) not in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("open(/home/ann/data/x.csv) failed", "open(.../x.csv) failed"),
        ('File "/home/ann lee/m.py", line 3', 'File ".../m.py", line 3'),
        ("PosixPath('/scratch/ann/in')", "PosixPath('.../in')"),
        ("at file:///home/ann/x and --data=/mnt/lab/y", "at file://.../x and --data=.../y"),
        ("a / b, 1/2/3, m/s/s, (a)/b/c and https://example.org/a/b", None),
    ],
)
def test_paths_are_shortened_and_other_slashes_kept(text, expected):
    assert Redactor()(text) == (expected or text)


@pytest.mark.long
def test_an_unreadable_file_is_named():
    """Root may read anything, so it gives up that power for the commands."""
    prefix = []
    if os.geteuid() == 0:
        prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        if not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("setpriv cannot drop root's powers here")
    cli(f"{MANY} task.how=raise task.at=[2] out=out", code=1)
    for pattern, verb in (
        ("shards/*", "resume"),
        ("shards/*", "status"),
        ("plans/*", "status"),
        ("failures/*", "status"),
        ("shards", "pack"),
        ("decisionsim.json", "status"),
    ):
        path = min(Path("out").glob(pattern))
        path.chmod(0)
        assert f"cannot read {path}: permission denied" in cli(f"{verb} out", 1, prefix=prefix)
        path.chmod(0o755)
    Path("out/running").chmod(0o555)
    assert "cannot write to out/running" in cli("resume out", 1, prefix=prefix)


def marker(folder):
    return json.loads(Path(folder, "decisionsim.json").read_text())["format"]


def test_format_1_is_read_as_it_is_and_raised_at_the_first_write():
    shutil.copytree(OLD, "old")
    before = contents("old")
    for line in ("status old --slowest", "logs old", "resume old", "pack old"):
        cli(line)
    assert contents("old") == before
    cli(f"{MANY} out=old")
    assert marker("old") == 3 and decisionsim.load("old").num_rows == 18


def test_failures_of_format_1_stand_for_all_that_their_cells_lack():
    """The fixture was written by b1742dc: one cell of two raised in its fourth replicate of six."""
    shutil.copytree(OLD.with_name("format_1_failed"), "old")
    state = status("old")
    assert (state["planned"], state["done"], state["failed"]) == (12, 9, 3)
    assert failed("old") == [[3, 4, 5]] and "the toy broke" in cli("status old")
    assert "/home/" not in cli("status old")
    assert "Running replicate 3" in cli("debug old --frozen", code=1) and marker("old") == 1
    assert "computed 2 replicates" in cli("resume old", code=1)
    assert failed("old") == [[3]] and marker("old") == 3


def test_each_command_is_a_function_too():
    cli(f"{MANY} task.how=raise task.at=[2] out=out", code=1)
    with pytest.raises(decisionsim.RunError, match="it broke"):
        decisionsim.resume("out")
    Path("mended").touch()
    assert decisionsim.resume("out", "backend.workers=1") == Path("out")
    assert decisionsim.status("out") == status("out") and status("out")["done"] == 10
    assert decisionsim.cancel("out") == []
    assert decisionsim.pack("out")[1] == 1
