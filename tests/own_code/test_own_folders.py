"""A folder for each replicate, its checkpoints, and files that replicates share."""

import os
import shlex
import time
from pathlib import Path

import numpy as np
import pytest
from support import cli, finish, rows, start, status, until, write

import decisionsim
from decisionsim.store import unfinished
from decisionsim.store.coverage import spans_of

ONE = "backend.workers=1"
STEPS = """
import os, time

def count(own_folder, seed):
    saved = own_folder / ".saved"
    if not saved.exists():
        saved.write_text(open("".join(["sta", "rt"])).read())
    while (step := int(saved.read_text())) % 10 < 3:
        saved.write_text(str(step + 1))
        with open("steps.log", "a") as log:
            print(step, file=log)
        if os.path.exists("hang"):
            time.sleep(1000)
    return {"last": step}
"""


def steps():
    return (
        list(map(int, Path("steps.log").read_text().split())) if Path("steps.log").exists() else []
    )


def prepare():
    write({"model.py": STEPS, "start": "0", "hang": ""})
    os.utime("start", (1, 1))


def test_its_files_are_stored_with_each_row():
    code = "def save(own_folder, seed):\n    assert not list(own_folder.iterdir())\n"
    write(
        {"model.py": code + "    (own_folder / 'seed.txt').write_text(str(seed))\n    return seed"}
    )
    line = f"sweep task=model.save replicates=3 {ONE} out=out"
    assert "overwrite" not in cli(line) and "came out the same" in cli(line)
    saved = [int(path.read_text()) for path in decisionsim.files("out", to="got")]
    assert saved == list(rows("out")["value"]) and not os.listdir("out/unfinished")


def test_a_replicate_goes_on_after_a_kill_and_a_timeout():
    prepare()
    process = start(f"sweep task=model.count replicates=1 {ONE} check=none out=out")
    until(steps)
    process.kill()
    finish(process, -9)
    cli(f"resume out {ONE} timeout=1s", 1)
    assert steps() == [0, 1]
    cli("publish out --to public")
    assert not Path("public/unfinished").exists()
    os.remove("hang")
    cli(f"resume out {ONE}")
    assert steps() == [0, 1, 2] and list(rows("out")["last"]) == [3]
    assert not os.listdir("out/unfinished")
    write({"start": "10"})  # only the first attempt read it
    cli(f"sweep task=model.count replicates=1 {ONE} check=none out=out")
    assert list(rows("out")["last"]) == [13]


@pytest.mark.long
def test_a_checkpoint_is_void_once_an_input_has_changed():
    prepare()
    cli(f"sweep task=model.count replicates=1 {ONE} timeout=1s out=out", 1)
    write({"start": "20"})
    os.remove("hang")
    cli(f"resume out {ONE} check=none")
    assert steps() == [0, 20, 21, 22]


@pytest.mark.long
def test_a_program_goes_on_and_a_bad_checkpoint_is_named():
    script = 'test -e "$1/a" || { touch "$1/a"; sleep 1000; }\ntest -e ready && echo 1'
    write({"sim.sh": script})
    cli(f"sweep --command 'sh sim.sh {{own_folder}}' {ONE} check=none timeout=1s out=out", 1)
    cli(f"resume out {ONE}", 1)
    assert "Delete that to start it afresh" in str(status("out")["failures"])
    Path("ready").touch()
    cli(f"resume out {ONE}")
    assert list(rows("out")["value"]) == [1]


def test_two_workers_never_share_a_folder(monkeypatch):
    monkeypatch.setattr(unfinished, "WORTH_KEEPING_SECONDS", 0)
    place, spans = unfinished.place_of(".", 7, 2), spans_of(np.array([7]), [0], [3])
    with pytest.raises(FileNotFoundError), unfinished.attempt(place) as first:
        (first / "saved").write_text("1")
        os.utime(first / "saved", (1, 1))
        with unfinished.attempt(place) as second:
            (second / "progress.log").write_text("no checkpoint")
            assert not unfinished.saved_since(Path(), spans, time.time() - 100)
            (second / "saved").write_text((second / "saved").read_text() + "2")
            assert unfinished.saved_since(Path(), spans, time.time() - 100) == {(7, 2)}
        assert [(x / "saved").read_text() for x in (first, second)] == ["1", "12"]
        unfinished.discard(Path(), spans)
        first.mkdir(parents=True)  # as code may that makes its folders


@pytest.mark.long
@pytest.mark.parametrize(
    "task, replicates, is_told",
    [
        ("task=model.shared", 2, True),
        ("task=model.tidy", 2, True),
        ("task=model.apart", 5, False),
        (f"--command {shlex.quote('sh sim.sh trace.txt')}", 2, True),
        ("--command 'sh hidden.sh'", 3, True),
        ("--command 'sh sim.sh {seed}.txt'", 5, False),
    ],
)
def test_replicates_that_write_one_file_are_told(task, replicates, is_told):
    model = "def apart(seed):\n    open(f'{seed}.txt', 'w').close()\n    return 1\n"
    model += "def shared():\n    return apart('trace')\n"
    model += "def tidy():\n    shared()\n    __import__('os').remove('trace.txt')"
    hidden = "sleep 0.02; name=trace; echo 1 | tee $name.txt"
    write({"model.py": model, "sim.sh": 'echo 1 | tee "$1"', "hidden.sh": hidden})
    line = f"sweep {task} replicates={replicates} {ONE} out=out"
    for said in (cli(line), cli("status out"), again := cli(line)):
        assert ("write trace.txt, and so overwrite each other" in said) == is_told
        assert ("overwrite" in said) == is_told
    assert "nothing was missing" in again
