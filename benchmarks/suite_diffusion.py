"""A diffusion model for each of 14 people, as whole commands, beside PyDDM.

The data are HDDM's cavanagh_theta_nn.csv, in times/ of DECISIONSIM_REFERENCE_DATA. PYDDM_PYTHON may
name the Python of an environment that has PyDDM.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from timing import cells, command, measure

import decisionsim
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.trial_simulation import follow

HERE = Path(__file__).parent
PYDDM_PYTHON = os.environ.get("PYDDM_PYTHON", sys.executable)
DATA = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", ""), "times/cavanagh_theta_nn.csv")
FIT = "task=fit agent=diffusion env.data=times.csv env.id=subj_idx env.choice=response"


def ours(options=""):
    shutil.rmtree("out", ignore_errors=True)
    return command(f"sweep -m {FIT} {options} backend.workers=1 out=out").cpu


def exact_losses(estimates):
    """PyDDM's own are rounded to its grid of times, so its estimates are scored by the density."""
    losses = {}
    for cell in cells(FIT):
        person, session = (
            int(cell.env.flat["participant"]),
            Session.of(cell.inputs["session"].value),
        )
        model = cell.agent.at(estimates.loc[person, cell.agent.free].to_dict())
        losses[person] = -follow(model, session).log_densities.sum()
    return pd.Series(losses)


def figures():
    if not DATA.exists():
        yield "diffusion", "not run", f"DECISIONSIM_REFERENCE_DATA has no times/{DATA.name}"
        return
    shutil.copy(DATA, "times.csv")
    ours()  # to compile
    plain, whole = (
        np.median([ours(options) for _ in range(3)]) for options in ("task.folds=0", "")
    )
    yield "14 people, with 3 folds and standard errors", f"{whole:.2f} s", ""
    yield "  with task.folds=0, as PyDDM has none", f"{plain:.2f} s", ""
    if subprocess.run([PYDDM_PYTHON, "-c", "import pyddm"], capture_output=True).returncode:
        yield "  PyDDM", "not installed", ""
        return
    words = [PYDDM_PYTHON, str(HERE / "diffusion_peer.py"), "times.csv", "peer.csv"]
    theirs = measure(words, stderr=subprocess.DEVNULL).cpu
    yield (
        "  times as fast as PyDDM (without folds)",
        f"{theirs / whole:.1f} ({theirs / plain:.1f})",
        f"target: 10; it takes {theirs:.1f} s",
    )
    fits, peer = decisionsim.load("out").to_pandas(), pd.read_csv("peer.csv", index_col="subj_idx")
    nll = fits["nll"].set_axis(fits["env.participant"].astype(int))
    for what, gap, target in (
        ("that at PyDDM's estimates", nll - exact_losses(peer), "target: 0; "),
        ("what PyDDM reports on its grid", nll - peer["nll"], ""),
    ):
        beside = (
            f"{target}ours is lower for {(gap < 0).sum()} of {len(gap)}, by up to {-gap.min():.2f}"
        )
        yield f"  nll above {what}, at worst", f"{gap.max(skipna=False):.2g}", beside
