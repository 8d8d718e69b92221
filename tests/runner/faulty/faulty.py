"""Tasks in which chosen replicates go wrong: a class that takes many at once, and a function."""

import ctypes
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decisionsim import Need, Output, Task, generator, param


def square(x):
    return x * x


def misbehave(how, number):
    """Returns what to add to the replicate's value. A file named ``mended`` ends all trouble."""
    if Path("mended").exists():
        return 0.0
    if how == "raise":
        raise ZeroDivisionError("it broke")
    if how == "quote":
        raise ValueError(f"bad draw {number / 7 - 3}")
    if how == "exit":
        sys.exit(3)
    if how == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "crash":
        ctypes.string_at(0)
    if how == "abort":
        ctypes.CDLL(None).puts(b"giving up")
        os._exit(9)
    if how == "hang":
        while not Path("mended").exists():
            time.sleep(0.05)
    if how == "freeze":  # in compiled code that keeps the interpreter's lock
        Path(f"pid{os.getpid()}").touch()
        while True:
            ctypes.PyDLL(None).sleep(1000)
    if how == "leak":
        raise OSError(
            f"{Path('data/a.csv').absolute()} or '/srv/a lab/raw.csv' {os.environ['LAB_TOKEN']}"
        )
    if how == "print":
        print("python", number)
        ctypes.CDLL(None).printf(b"c %d\n", number)
        logging.getLogger("mine").info("logged %d", number)
        subprocess.run(["echo", f"shell {number}"])
    if how == "flood":
        print("first", "x" * 100_000, "last")
    if how == "pool":
        with multiprocessing.Pool(2) as pool:
            return sum(pool.map(square, [1, 2, 3]))
    if how == "spawn":
        for alone in (False, True) if "STRAY" in os.environ else (False,):
            Path(f"pid{subprocess.Popen(['sleep', '1000'], start_new_session=alone).pid}").touch()
        misbehave("freeze", number)
    if how == "heavy":
        time.sleep(0.3)
        return float(np.ones(40_000_000)[0])
    return np.nan if how == "nan" else 0.0


class Many(Task):
    outputs = {"value": Output("float")}
    site: int = param("tells cells apart", default=0)
    how: str = param("what goes wrong", default="none")
    sites: tuple[int, ...] | None = param("where it does; null is everywhere", default=None)
    at: tuple[int, ...] | None = param("in which replicates; null is all", default=None)
    reads: int = param("replicates to add up of the cell that reads none", default=0)

    def needs(self, cell, read):
        if self.reads:
            yield Need(replace(cell, task=self.but(reads=0)), self.reads, ("value",))

    def run(self, cell, replicates, needed):
        values = []
        for number in replicates:
            value = generator(self.site, number).normal() + sum(
                needed[0]["value"] if needed else []
            )
            is_here = not self.reads and self.site in (self.sites or [self.site])
            if is_here and number in (self.at or [number]):
                value += misbehave(self.how, number)
            values.append(value)
        return {"value": values}


class Result(NamedTuple):
    value: float


def single(rng: np.random.Generator, how: str = "none", rate: float = 0.05) -> Result:
    value = rng.random()
    return Result(value + (misbehave(how, int(value * 1e6)) if value < rate else 0.0))
