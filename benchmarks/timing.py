"""Timing kernels in this process, and commands with all their children."""

import contextlib
import os
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from decisionsim.engine.batches import Batcher
from decisionsim.engine.code_loading import build_cell, load_model
from decisionsim.grid.composer import Composer
from decisionsim.grid.grids import Request
from decisionsim.grid.planning import make_plan
from decisionsim.store.folder import Folder


def plan(overrides):
    return make_plan(Request(shlex.split(overrides), Composer()), [])


def cells(overrides, chosen=None):
    made = plan(overrides)
    classes = {name: load_model(name, code) for name, code in made.code.items()}
    specs, built = Batcher(made, {}).specs(chosen or list(range(len(made.cells)))), {}
    return [build_cell(spec, classes, built) for spec in specs.listed]


def cpu(function):
    began = time.process_time()
    result = function()
    return time.process_time() - began, result


def best(function, repeats=5, calls=1):
    """The least CPU time of one call, after one to warm up."""
    function()
    return min(cpu(lambda: [function() for _ in range(calls)])[0] for _ in range(repeats)) / calls


def per_replicate(overrides, replicates, calls=1):
    (cell,) = cells(overrides)
    return best(lambda: cell.task.run(cell, range(replicates), ()), calls=calls) / replicates


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # peak of the whole process tree, shared pages counted once
    largest: float  # peak of its largest process

    def __str__(self):
        return f"{self.cpu:.1f} s ({self.wall:.1f} wall), {self.megabytes:.0f} MB"


def measure(words, **options):
    before, began = os.times(), time.perf_counter()
    process = psutil.Popen(words, stdout=subprocess.DEVNULL, **options)
    peaks, ended = [(0, 0)], threading.Event()

    def watch():
        while not ended.wait(0.25):
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sizes = [getattr(m := p.memory_full_info(), "pss", m.rss) / 1e6 for p in family]
                peaks.append((sum(sizes), max(sizes)))

    threading.Thread(target=watch, daemon=True).start()
    _, code = os.waitpid(process.pid, 0)
    wall, after = time.perf_counter() - began, os.times()
    ended.set()
    if code:
        raise RuntimeError(f"{shlex.join(words)} failed")
    return Cost(wall, sum(after[2:4]) - sum(before[2:4]), *map(max, zip(*peaks, strict=True)))


def command(line, **options):
    verb, *words = shlex.split(line)
    return measure([sys.executable, "-m", f"decisionsim.{verb}", *words], **options)


def released(line, **variables):
    """The same command in the checkout that DECISIONSIM_BASELINE names, if it names one."""
    if baseline := os.environ.get("DECISIONSIM_BASELINE"):
        return command(line, env=os.environ | variables | {"PYTHONPATH": baseline})


def against_release(what, line, goal="", repeats=1, **variables):
    """A row for ``run.py``: the median cost of ``line``, in which FOLDER is each run's own."""
    pairs = [
        (
            command(line.replace("FOLDER", f"ours{n or ''}"), env=os.environ | variables),
            released(line.replace("FOLDER", f"released{n or ''}"), **variables),
        )
        for n in range(repeats)
    ]
    ours, theirs = sorted(pairs, key=lambda pair: pair[0].cpu)[repeats // 2]
    beside = f"0.1.0: {theirs}, so {ours.cpu / theirs.cpu:.2f} times" if theirs else ""
    return what, str(ours), "; ".join(filter(None, (goal and f"goal: {goal}", beside)))


def task_seconds(folder):
    """The time that workers spent inside tasks, as the shards record it."""
    return sum(origin["seconds"] for shard in Folder(folder).shards() for origin in shard.origins)


def files(folder):
    return sum(path.is_file() for path in Path(folder).rglob("*"))
