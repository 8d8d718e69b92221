"""A noisy model with a known optimum, for searches."""

import os
from pathlib import Path

from support import write

import decisionsim
from decisionsim.store.folder import Folder

MODEL = """
import os
import time

def simulate(rng, rate: float = 0.5, n: int = 3, kind: str = "a", shift: float = 0.0):
    # The tests tell it to wait or to fail by the folder's mode, which is no input.
    while (mode := os.stat("switch").st_mode) & 0o1 and rate == {held}:
        time.sleep(0.05)
    if mode & 0o2 and rate > 0.6:
        raise MemoryError("out of memory")
    error = (rate - 0.3 - shift) ** 2 + (n - 4) ** 2 / 50 + (kind != "b") / 10
    return dict(error=error + rng.normal() / 20, time=2 * rate + rng.normal() / 10)
"""
SEARCH = (
    "sweep -m task=model.simulate task.rate=interval(0,1) task.n=interval(1,10) "
    "task.kind=choice(a,b,c) design=search minimise=error replicates=4 samples=24 check=none"
)
WAIT, FAIL = 0o1, 0o2


def write_model(held=None):
    write({"model.py": MODEL.format(held=held)})
    Path("switch").mkdir(exist_ok=True)
    switch(0)


def switch(bits):
    os.chmod("switch", 0o700 | bits)


def proposed(folder):
    plans = Folder(folder).plans() if Folder(folder).exists() else []
    return len(plans[-1].search.candidates) if plans else 0


def outcome(folder):
    """All that a search found, but for the ids, which depend on the code's text."""
    tables = decisionsim.candidates(folder), decisionsim.winners(folder)
    return [table.drop_columns("cell_id").to_pylist() for table in tables]
