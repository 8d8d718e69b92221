"""Fits of a model that has only a simulator, beside PyBADS with PyIBS.

Each is judged by the exact negative log-likelihood at its estimates, less the least there is.
BADS_PYTHON may name the Python of an environment that has the peers and decisionsim.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from timing import command, measure

import decisionsim

HERE = Path(__file__).parent
BADS_PYTHON = os.environ.get("BADS_PYTHON", sys.executable)
PEOPLE, TRIALS, SEED = 30, 400, 2020
NAMES = ["gain", "loss", "noise", "lapse"]


def chance_of_1(values, noise, lapse):
    return lapse / 2 + (1 - lapse) * special.ndtr((values[1] - values[0]) / noise)


def simulate(seed):
    rng, rows = np.random.default_rng(seed), []
    for person in range(1, PEOPLE + 1):
        gain, loss, noise, lapse = rng.uniform([0.1, 0.1, 0.1, 0.02], [0.7, 0.7, 0.5, 0.15])
        values = [0.0, 0.0]
        for trial in range(TRIALS):
            choice = int(rng.random() < chance_of_1(values, noise, lapse))
            outcome = int(rng.random() < (0.75, 0.25)[(choice + trial // 40) % 2])
            values[choice] += (gain if outcome else loss) * (outcome - values[choice])
            rows.append((person, choice, outcome))
    return pd.DataFrame(rows, columns=["subjID", "choice", "outcome"])


def exact(table, estimates):
    """Each participant's negative log-likelihood."""
    totals = {}
    for person, rows in table.groupby("subjID"):
        (gain, loss, noise, lapse), values, total = estimates.loc[person, NAMES], [0.0, 0.0], 0
        for choice, outcome in zip(rows["choice"], rows["outcome"], strict=True):
            total -= np.log(abs(1 - choice - chance_of_1(values, noise, lapse)))
            values[choice] += (gain if outcome else loss) * (outcome - values[choice])
        totals[person] = total
    return pd.Series(totals)


def ours(model, options=""):
    shutil.rmtree("out", ignore_errors=True)
    line = f"task=fit agent=simulator_model.{model} env.data=table.csv backend.workers=1 {options}"
    cost = command(f"sweep -m {line} out=out").cpu
    found = decisionsim.load("out", "parameters").to_pandas()
    found["participant"] = found["env.participant"].astype(int)
    return cost, found.pivot(index="participant", columns="name", values="estimate")


def figures():
    table = simulate(SEED)
    table.to_csv("table.csv", index=False)
    shutil.copy(HERE / "simulator_model.py", ".")
    least = exact(table, ours("Exact", "task.points=4096 task.starts=20")[1])

    def shown(seconds, estimates):
        gaps = exact(table, estimates) - least
        return f"{seconds / PEOPLE:.2f} s; {gaps.mean():.2f}, {gaps.max():.2f} at worst"

    ours("Noisy", "env.participant=1")  # to compile
    plain, folded = ours("Noisy", "task.folds=0"), ours("Noisy")
    yield "a fit, of the whole command; nll above the least", shown(*plain), "task.folds=0"
    yield "  with 3 folds, which the peer lacks", shown(*folded), ""
    if subprocess.run([BADS_PYTHON, "-c", "import pybads, pyibs"], capture_output=True).returncode:
        yield "  PyBADS with PyIBS", "not installed", ""
        return
    single = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    script = [BADS_PYTHON, str(HERE / "simulator_peer.py"), "table.csv", "peer.csv"]
    measure(script, env=single)
    theirs = pd.read_csv("peer.csv", index_col="participant")
    seconds = theirs["seconds"].sum()
    yield "  PyBADS with PyIBS, without its start", shown(seconds, theirs), ""
    ratios = f"{seconds / plain[0]:.1f} ({seconds / folded[0]:.1f})"
    yield "  times as fast (with folds)", ratios, "target: 10, and as near"
