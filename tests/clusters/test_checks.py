"""On a cluster, stored rows are checked where the work is done."""

from pathlib import Path

import pytest
from slurm_support import SLURM
from support import cli, rows, status, write

pytestmark = pytest.mark.long

MODEL = """
import os, time

def f(rng):
    open("hosts", "a").write(os.getenv("SLURM_JOB_ID", "login") + "\\n")
    gain = float(os.readlink("gain")) * float(os.getenv("LAB_GAIN", 1))
    return {"value": gain * rng.random(), "when": time.time()}
"""


def set_gain(gain):
    Path("gain").unlink(missing_ok=True)
    Path("gain").symlink_to(str(gain))


@pytest.fixture(autouse=True)
def model(in_a_scratch_folder):
    write({"m.py": MODEL})
    set_gain(1)


def test_slurm_jobs_check_before_they_add_rows(slurm, monkeypatch):
    def sweep(keys, code=0):
        said = cli(f"sweep task=m.f {SLURM} out=out {keys}")
        return said + cli("status out --wait", code)

    assert "Not repeatable, and so not checked: when of m.f" in sweep("replicates=4")
    first = rows("out")
    assert "to check stored rows" in sweep("replicates=4") and rows("out").equals(first)
    set_gain(2)
    assert "do not come out again: value was" in sweep("replicates=8", code=1)
    assert rows("out").equals(first)
    sweep("replicates=4")
    assert list(rows("out")["value"]) == list(2 * first["value"])
    monkeypatch.setenv("LAB_GAIN", "3")
    sweep("replicates=4 check=none")
    assert list(rows("out")["value"]) == list(6 * first["value"])
    assert "login" not in Path("hosts").read_text()


def test_a_variable_that_only_jobs_have_is_left_to_the_check(slurm):
    line = f"sweep task=m.f {SLURM} replicates=4 out=out \"backend.setup=['export LAB_GAIN=%s']\""
    for gain, said, code in ((2, "Submitted", 0), (2, "nothing was", 0), (3, "nothing was", 1)):
        assert said in cli(line % gain)
        cli("status out --wait", code)
    assert status("out")["refuted"] and not status("out")["superseded"]


def test_ray_actors_check_and_retest():
    line = "sweep task=m.f backend=ray backend.workers=1 out=out"
    assert "later checks: when of m.f" in cli(f"{line} replicates=4", text=True)
    first = rows("out")
    set_gain(2)
    assert "value was" in cli(f"{line} replicates=6", text=True)
    assert list(rows("out")["value"][:4]) == list(2 * first["value"])
