"""The CUDA kernel, without a GPU: compiled to PTX, and run in numba's simulator."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, cli, sweep

needs_extra = pytest.mark.skipif(
    not importlib.util.find_spec("numba_cuda"), reason="the cuda extra is not installed"
)
SIMULATOR = {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore"}
GRID = (
    "env.size=7 env.entropy=0.4 env.map=0,1 env.spawn_exclusion=1 env.max_steps=12 "
    "env.visual_range=2,null agent.simulations=4,12 replicates=3"
)
COMPILE = """
import sys, types
sys.path.insert(0, sys.argv[1])
import numpy as np
from numba import cuda
from support import cell_of
from decisionsim.tasks.gridworld import gpu

# Device functions ask the current GPU which architecture to compile for.
card = types.SimpleNamespace(compute_capability=(9, 0))
sys.modules["numba.cuda.dispatcher"].get_current_device = lambda: card
work = [(cell_of("agent.simulations=5"), range(2))]
given = gpu.arguments(work, 1, 10**9, lambda shape, kind, _: np.zeros(shape, kind))
signature = tuple(map(cuda.typing.typeof.typeof, given))
print(cuda.compile_ptx(gpu.play_queue, signature, cc=(9, 0))[0])
"""


@pytest.mark.long
@needs_extra
def test_the_kernel_compiles_to_ptx():
    done = subprocess.run(
        [sys.executable, "-c", COMPILE, ROOT / "tests"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert ".entry" in done.stdout and "atom" in done.stdout and "sqrt.rn.f32" in done.stdout


@pytest.mark.long
@needs_extra
@pytest.mark.parametrize(
    "extra",
    [
        "agent.reuse_tree=true agent.tree_observation=cell agent.temperature=5",
        pytest.param(
            "agent=planner,habit agent.library.simulations=6 agent.library.episodes=3 "
            "agent.library.spawns=1 agent.episodes=2 backend=ray",
            marks=pytest.mark.full,
        ),
    ],
)
def test_the_simulator_gives_the_cpus_rows_as_other_cells(extra):
    cpu, gpu = (
        sweep(f"{GRID} {extra} backend=local", "cpu"),
        sweep(f"{GRID} {extra} device=cuda", "gpu", env=SIMULATOR),
    )
    assert not set(cpu["cell_id"]) & set(gpu["cell_id"])
    pd.testing.assert_frame_equal(
        *(rows.drop(columns=["cell_id", "task.device"]) for rows in (cpu, gpu))
    )


@pytest.mark.long
@needs_extra
def test_a_small_card_and_a_short_batch_leave_a_prefix_of_each_cell(monkeypatch):
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT / 'tests')!r})\n"
        "from support import cell_of\nfrom decisionsim.tasks.gridworld import gpu\n"
        "cell = cell_of('env.size=7 env.spawn_exclusion=1 env.max_steps=5 agent.simulations=3')\n"
        "gpu.MEMORY_SHARE = 290_000 / 2**50\n"
        "whole = cell.task.run(cell, range(40), ())['prey_path']\n"
        "assert gpu.run_together([(cell, range(40))], 100)[0]['prey_path'] == whole\n"
        "first, second = gpu.run_together([(cell, range(30)), (cell, range(30, 40))], 0)\n"
        "assert 0 < len(first['prey_path']) < 30 and not second\n"
        "assert first['prey_path'] == whole[: len(first['prey_path'])]"
    )
    for name, value in SIMULATOR.items():
        monkeypatch.setenv(name, value)
    subprocess.run([sys.executable, "-c", script], check=True)


def test_without_a_gpu_there_is_a_clear_error():
    assert "device=cuda needs" in cli(
        "sweep device=cuda out=out", code=2, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert "only task=gridworld" in cli("sweep task=beads device=cuda out=out", code=2)
    assert not Path("out").exists()
