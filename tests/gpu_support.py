"""CUDA kernels without a GPU: compiled to PTX, or run in numba's simulator."""

import importlib.util
import os
import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT, sweep

needs_extra = pytest.mark.skipif(
    not importlib.util.find_spec("numba_cuda"), reason="the cuda extra is not installed"
)
SIMULATOR = {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore"}
_START = f"""
import sys, pytest
sys.path.insert(0, {str(ROOT / "tests")!r})
import numpy as np
from numba import cuda
from support import cell_of
from decisionsim.solvers import device
"""
_COMPILER = """
import types

# Device functions ask the current GPU which architecture to compile for.
card = types.SimpleNamespace(compute_capability=(9, 0))
sys.modules["numba.cuda.dispatcher"].get_current_device = lambda: card

def blank(shape, kind, _):
    return np.zeros(shape, kind)

def ptx(function, arguments):
    signature = tuple(map(cuda.typing.typeof.typeof, arguments))
    return cuda.compile_ptx(function, signature, cc=(9, 0))[0]
"""


def _run(script, variables):
    words, env = [sys.executable, "-c", _START + script], os.environ | variables
    done = subprocess.run(words, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def compiling(script):
    """What a script prints that may call ``ptx``, with ``blank`` for arrays on the card."""
    return _run(_COMPILER + script, {})


def simulating(script):
    return _run(script, SIMULATOR)


def assert_same_rows_in_other_cells(grid, on_gpu=""):
    cpu, gpu = sweep(grid, "cpu"), sweep(f"{grid} {on_gpu} device=cuda", "gpu", env=SIMULATOR)
    assert not set(cpu["cell_id"]) & set(gpu["cell_id"])
    pd.testing.assert_frame_equal(
        *(rows.drop(columns=["cell_id", "task.device"]) for rows in (cpu, gpu))
    )
