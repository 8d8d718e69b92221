"""A search that is killed on Ray or on a real Slurm tries the same cells as an unbroken one."""

import signal
from pathlib import Path

import pytest
from search_support import SEARCH, WAIT, outcome, switch, write_model
from slurm_support import SLURM
from support import cli, edit, start, status, stored, until

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:.*has changed since")]


@pytest.fixture
def expected():
    """An unbroken search's outcome. The model now waits in one of its later candidates."""
    write_model()
    cli(f"{SEARCH} backend.workers=1 out=unbroken")
    write_model(held=outcome("unbroken")[0][14]["task.rate"])
    switch(WAIT)
    return outcome("unbroken")


def is_held():
    return Path("out/shards").exists() and stored("out") >= 48


def test_on_ray(expected):
    process = start(f"{SEARCH} backend=ray backend.workers=1 out=out")
    until(is_held)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    switch(0)
    assert status("out")["done"] < status("out")["planned"]
    cli("resume out backend=ray backend.workers=2")
    assert outcome("out") == expected


def test_on_slurm_it_goes_on_by_itself(slurm, expected):
    assert "the rest of the search" in cli(f"{SEARCH} {SLURM} backend.array_size=1 out=out")
    edit("model.py", "0.3", "0.9")
    until(is_held, 300)
    cli("cancel out")
    cli("status out --wait", 1)
    switch(0)
    cli("resume out")
    cli("status out --wait")
    assert outcome("out") == expected
