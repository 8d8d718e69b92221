"""The gridworld's CUDA kernel, without a GPU."""

from pathlib import Path

import pytest
from gpu_support import (
    SIMULATOR,
    assert_same_rows_in_other_cells,
    compiling,
    needs_extra,
    simulating,
)
from support import cli, status

GRID = (
    "env.size=7 env.entropy=0.4 env.map=0,1 env.spawn_exclusion=1 env.max_steps=12 "
    "env.visual_range=2,null agent.simulations=4,12 replicates=3"
)
TINY = "env.size=7 env.spawn_exclusion=1 env.max_steps=5 agent.simulations=3"


@pytest.mark.long
@needs_extra
def test_the_kernel_compiles_to_ptx():
    code = compiling("""
from decisionsim.tasks.gridworld import gpu
work = [(cell_of("agent.simulations=5"), range(2))]
print(ptx(gpu.play_queue, gpu.arguments(work, 1, 10**9, blank)))
""")
    assert ".entry" in code and "atom" in code and "sqrt.rn.f32" in code


@pytest.mark.long
@needs_extra
@pytest.mark.parametrize(
    ("extra", "on_gpu"),
    [
        ("agent.reuse_tree=true agent.tree_observation=cell agent.temperature=5", ""),
        pytest.param(
            "agent=planner,habit agent.library.simulations=6 agent.library.episodes=3 "
            "agent.library.spawns=1 agent.episodes=2",
            "backend=ray",
            marks=pytest.mark.full,
        ),
    ],
)
def test_the_simulator_gives_the_cpus_rows_as_other_cells(extra, on_gpu):
    assert_same_rows_in_other_cells(f"{GRID} {extra}", on_gpu)


@pytest.mark.long
@needs_extra
def test_a_small_card_and_a_short_batch_leave_a_prefix_of_each_cell():
    simulating(f"""
from decisionsim.tasks.gridworld import gpu
cell = cell_of({TINY!r})
device.MEMORY_SHARE = 290_000 / 2**50
whole = cell.task.run(cell, range(40), ())['prey_path']
assert gpu.run_together([(cell, range(40))], 100)[0]['prey_path'] == whole
first, second = gpu.run_together([(cell, range(30)), (cell, range(30, 40))], 0)
assert 0 < len(first['prey_path']) < 30 and not second
assert first['prey_path'] == whole[: len(first['prey_path'])]
""")


@pytest.mark.long
@needs_extra
@pytest.mark.parametrize("grid", [TINY, "task=pomdp env.max_steps=2 agent.simulations=3"])
def test_work_that_fails_on_the_card_gets_no_rows_from_a_cpu_but_can_be_debugged_there(grid):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(
        "from decisionsim.solvers import device\ndevice.MEMORY_SHARE = 0\n"
    )
    full_card = SIMULATOR | {"PYTHONPATH": str(Path("site").absolute())}
    said = cli(f"sweep {grid} device=cuda replicates=2 out=out", code=1, env=full_card)
    assert "does not fit into the GPU" in said
    assert (status("out")["done"], status("out")["failed"]) == (0, 2)
    assert "simulated_steps" in cli("debug out", env=full_card)


def test_without_a_gpu_there_is_a_clear_error():
    assert "device=cuda needs" in cli(
        "sweep device=cuda out=out", code=2, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert "only task=gridworld" in cli("sweep task=beads device=cuda out=out", code=2)
    assert not Path("out").exists()
