"""Ways to run the product from a test."""

import importlib
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import decisionsim
from decisionsim.engine.batches import Batcher
from decisionsim.engine.code_loading import build_cell, load_model
from decisionsim.grid.composer import Composer
from decisionsim.grid.grids import Request
from decisionsim.grid.planning import make_plan
from decisionsim.store.coverage import Coverage
from decisionsim.store.folder import Folder, all_spans

ROOT = Path(__file__).parent.parent
TOY_CONF = ROOT / "tests" / "toy" / "conf"
TOY = f"-m --config-dir {shlex.quote(str(TOY_CONF))} task=toy"
FAULTY = f"-m --config-dir {shlex.quote(str(ROOT / 'tests/runner/faulty/conf'))}"


def start(line, *, env=(), prefix=(), **options):
    verb, *words = shlex.split(line)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    command = [*prefix, sys.executable, "-m", f"decisionsim.{verb}", *words]
    return subprocess.Popen(command, env=os.environ | dict(env), **options)


def finish(process, code=0, timeout=900):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == code, f"{out}\n{err}"
    return out + err


def cli(line, code=0, **options):
    """Run a command, check its exit code, and return all that it printed.

    It runs in this process, which saves its imports, unless there are ``options`` for a new one.
    """
    if options:
        return finish(start(line, **options), code)
    out, err = _in_this_process(line, code)
    return out + err


def _in_this_process(line, code):
    verb, *words = shlex.split(line)
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            exit_code = importlib.import_module(f"decisionsim.{verb}").main(words)
        except SystemExit as stop:  # after --help
            exit_code = stop.code
    assert exit_code == code, f"{out.getvalue()}\n{err.getvalue()}"
    return out.getvalue(), err.getvalue()


def status(folder):
    return json.loads(_in_this_process(f"status {folder} --json", 0)[0])


def failed(folder):
    """For each cell that has any, the numbers of its failed replicates; the shortest first."""
    cells = {}
    for group in status(folder)["failures"]:
        for cell, ranges in group["ranges"].items():
            cells.setdefault(cell, []).extend(n for each in ranges for n in range(*each))
    return sorted(map(sorted, cells.values()), key=lambda numbers: (len(numbers), numbers))


def sweep(overrides, out="out", **options):
    """Sweep through the command line, and return the rows as a frame."""
    cli(f"sweep -m {overrides} out={out}", **options)
    return decisionsim.load(out).to_pandas()


def stored(folder):
    """Distinct replicates in a folder's shards; cheap enough to poll."""
    spans = all_spans(Folder(folder).shards())
    ids = np.unique(spans["cell"])
    return int(Coverage(ids, np.full(len(ids), 10**9), spans).done.sum())


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result


def has_test_slurm():
    """Only the throwaway cluster will do: tests cancel and preempt jobs."""
    conf = Path(os.environ.get("SLURM_CONF", os.devnull))
    return shutil.which("sbatch") and "ClusterName=sandbox" in conf.read_text()


def calls(log):
    """What the toy task logged: a row per call of its ``run``."""
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return pd.DataFrame(map(str.split, lines), columns=["count", "pid", "node"]).astype(
        {"count": int}
    )


@cache
def _composer():
    return Composer([TOY_CONF])


def plan(overrides, composer=None):
    words = shlex.split(overrides)
    return make_plan(Request(words, composer or _composer()), words)


def planned(overrides, composer=None):
    """The parameters of the cells that a command asks for."""
    made = plan(overrides, composer)
    asked = np.flatnonzero(made.cells["asked"])
    return [dict(made.values(at), replicates=made.cells["asked"][at]) for at in asked]


def cell_of(overrides):
    """The last cell of a plan, for running in this process."""
    made = plan(overrides)
    made.needs = {}
    classes = {name: load_model(name, code) for name, code in made.code.items()}
    return build_cell(Batcher(made, {}).specs([len(made.cells) - 1])[0], classes, {})


def compute(overrides, replicates=1, needed=()):
    cell = cell_of(overrides)
    return cell.task.run(cell, range(replicates), needed)


def assert_mean(values, expected):
    """Within four standard errors."""
    values = np.asarray(values, float)
    error = values.std(ddof=1) / np.sqrt(len(values))
    assert abs(values.mean() - expected) <= 4 * error + 1e-9, (values.mean(), expected, error)


def assert_same_mean(first, second):
    first, second = np.asarray(first, float), np.asarray(second, float)
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    assert abs(first.mean() - second.mean()) <= 4 * error + 1e-9, (
        first.mean(),
        second.mean(),
        error,
    )


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


def rows(folder):
    """Without the warning that some are missing or superseded."""
    with warnings.catch_warnings(action="ignore"):
        return decisionsim.load(folder).to_pandas()
