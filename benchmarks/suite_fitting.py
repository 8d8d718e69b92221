"""The cost of a further fit: whole processes on 2,000 participants, less the same on 200.

The data are cpm-toolbox's bandit_small.csv, ten times over. Without that package they are
simulated, in the same layout. CPM_PYTHON may name the Python of an environment that has it.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from timing import command, measure

import decisionsim

HERE = Path(__file__).parent
CPM_PYTHON = os.environ.get("CPM_PYTHON", sys.executable)
SIZES = 200, 2000
FIT = "sweep -m task=fit agent=fitting_model.Rlrw env.id=ppt env.choice=response backend.workers=1"
SAVE = "from cpm.datasets import load_bandit_data as load; load().to_csv('200.csv', index=False)"


def simulate(people=200, trials=72):
    rng, rows = np.random.default_rng(0), []
    for person in range(people):
        alpha, beta, values = rng.random(), 10 * rng.random(), np.full(5, 0.25)
        for trial in range(trials):
            arms = rng.choice([1, 2, 3, 4], 2, replace=False)
            side = int(rng.logistic() < beta * (values[arms[1]] - values[arms[0]]))
            feedback = float(rng.random() < arms[side] / 5)
            values[arms[side]] += alpha * (feedback - values[arms[side]])
            rows.append((person, trial, *arms, side, feedback))
    columns = ["ppt", "trial", "arm_left", "arm_right", "response", "feedback"]
    pd.DataFrame(rows, columns=columns).to_csv(f"{people}.csv", index=False)


def ours(size, options=""):
    shutil.rmtree("out", ignore_errors=True)
    return command(f"{FIT} env.data={size}.csv {options} out=out").cpu


def peer(name, python, size):
    script = str(HERE / "fitting_peers.py")
    return measure([python, script, name, f"{size}.csv", f"{name}.csv"]).cpu


def further(cost, repeats):
    """Milliseconds for a further fit, and seconds for the small table."""
    small, large = (min(cost(size) for _ in range(repeats)) for size in SIZES)
    return 1e3 * (large - small) / (SIZES[1] - SIZES[0]), small


def figures():
    has_cpm = not subprocess.run([CPM_PYTHON, "-c", SAVE], capture_output=True).returncode
    if not has_cpm:
        simulate()
    small = pd.read_csv("200.csv")
    copies = [small.assign(ppt=small["ppt"] + 1000 * copy) for copy in range(10)]
    pd.concat(copies).to_csv("2000.csv", index=False)
    shutil.copy(HERE / "fitting_model.py", ".")

    ours(200), peer("scipy", sys.executable, 200)  # to compile
    plain = further(lambda size: ours(size, "task.folds=0"), 2)[0]
    each, first = further(ours, 2)
    fits = decisionsim.load("out").to_pandas()
    nll = fits["nll"].set_axis(fits["env.participant"].astype(int))
    yield "a further fit, with 3 folds and standard errors", f"{each:.2f} ms", ""
    yield "  with task.folds=0, as the peers have none", f"{plain:.2f} ms", ""
    yield "  the whole command, 200 participants", f"{first:.1f} s", ""
    peers = [("scipy", sys.executable, 5), *([("cpm", CPM_PYTHON, 20)] if has_cpm else [])]
    for name, python, target in peers:
        theirs, first = further(lambda size, name=name, python=python: peer(name, python, size), 1)
        yield (
            f"  times as fast as {name} (without folds)",
            f"{theirs / each:.1f} ({theirs / plain:.1f})",
            f"target: {target}; it takes {theirs:.1f} ms, and {first:.1f} s for 200",
        )
        gap = nll - pd.read_csv(f"{name}.csv", index_col="ppt")["nll"]
        yield (
            f"  nll above {name}'s, at worst",
            f"{gap.max(skipna=False):.1g}",
            f"target: 0.001; ours is lower by more in {(gap < -0.001).sum()} of {len(gap):,}",
        )
    if not has_cpm:
        yield "  cpm", "not installed", "the data were simulated"
