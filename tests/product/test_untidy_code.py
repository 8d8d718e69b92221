"""Users' code that keeps files where a sweep does not look first."""

import json
import os
import time
import zipfile
from pathlib import Path
from unittest import mock

import pytest
from support import cli, sweep

import decisionsim
from decisionsim.grid import versions
from decisionsim.store.parts import Parts

pytestmark = pytest.mark.filterwarnings("ignore:Complete")
OPENS_BY_NAME = """
import os
from typing import NamedTuple

class Result(NamedTuple):
    y: float

def simulate(who: str = "a") -> Result:
    return Result(float(open(os.path.join("data", who)).read()))
"""


def write(path, text):
    Path(path).write_text(text)
    os.utime(path, (time.time() - 1,) * 2)  # a file from this instant is taken for the code's own


@pytest.mark.long
def test_a_file_that_a_text_argument_names_is_an_input_whatever_opens_it():
    write(
        "model.py", "import pyarrow.csv\ndef rows(files): return len(pyarrow.csv.read_csv(*files))"
    )
    for count in (1, 2):
        write("digs.csv", "x\n" + "1\n" * count)
        rows = sweep("task=model.rows task.files=[digs.csv] replicates=3 backend.workers=1")
        assert list(rows["value"]) == [count] * 3
    assert "may fix its own seed" in cli("aggregate out")


def as_format_1(folder, name):
    """Rewrite the plans as release 0.1 stored them: named after the function, and with no reads."""
    for path in Path(folder, "plans").iterdir():
        with zipfile.ZipFile(path) as archive:
            header, cells = json.loads(archive.read("plan.json")), archive.read("cells.npy")
        (task,) = header["tasks"]
        header["tasks"], header["code"] = (
            {name: header["tasks"][task]},
            {name: header["code"][task][:3]},
        )
        header["parts"] = [[name, part.values, name] for part in Parts.from_json(header["parts"])]
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("plan.json", json.dumps(header | {"homes": {}}))
            archive.writestr("cells.npy", cells)
    for path in Path(folder, "learnt").iterdir():
        path.unlink()


@pytest.mark.long
def test_a_format_1_task_keeps_its_rows_under_one_name_until_its_data_change():
    for folder in ("data", "conf/task"):
        Path(folder).mkdir(parents=True)
    write("conf/task/mine.yaml", "_target_: model.simulate")
    write("model.py", OPENS_BY_NAME)
    write("data/a", "1")
    command = "--config-dir conf task=mine replicates=1 backend.workers=1"
    with mock.patch.object(versions, "source_digest", repr):  # that release had its own digests
        sweep(f"{command} seed=0,1")
    as_format_1("out", "simulate")
    assert "nothing was missing" in cli(f"sweep {command} out=out")
    assert decisionsim.load("out")["task"].to_pylist() == ["mine", "mine"]
    Path("data/a").write_text("2")
    assert list(sweep(command)["y"]) == [2]
