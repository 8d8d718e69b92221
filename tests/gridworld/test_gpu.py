"""The gridworld's CUDA kernel, without a GPU."""

import os
from pathlib import Path

import pytest
from gpu_support import (
    SIMULATOR,
    assert_same_rows_in_other_cells,
    compiling,
    needs_extra,
    simulating,
)
from support import cli, status, sweep, write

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
print(ptx(gpu.play_queue, (*gpu.arguments(work, 10**9, blank), np.zeros(1, int), 2)))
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
device.launch_size(cell.agent).episodes = 7
first, second = gpu.run_together([(cell, range(30)), (cell, range(30, 40))], 0)
assert len(first['prey_path']) == 7 and not second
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


GRIDS = [
    TINY,
    "task=pomdp env.max_steps=2 agent.method=pomcp agent.simulations=3 agent.particles=5",
]


def with_driver(script):
    """Variables for a simulated card whose driver is changed by ``script``."""
    start = "import os, pathlib\nfrom decisionsim.solvers import device\n"
    start += "class CudaAPIError(Exception): pass\n"
    write({"site/sitecustomize.py": start + script})
    return SIMULATOR | {"PYTHONPATH": str(Path("site").absolute())}


@pytest.mark.long
@needs_extra
@pytest.mark.parametrize("grid", GRIDS)
def test_after_a_driver_error_the_rest_gets_a_new_process(grid):
    card = with_driver(f"""
def launch(*arguments, real=device.launch, owner=pathlib.Path({os.getcwd()!r}, "broken")):
    if not owner.exists():
        owner.write_text(str(os.getpid()))
    if owner.read_text() == str(os.getpid()):  # as in CUDA, the error sticks to its process
        raise CudaAPIError("CUDA_ERROR_LAUNCH_FAILED")
    return real(*arguments)
device.launch = launch
""")
    found = sweep(f"{grid} replicates=6 device=cuda", "gpu", env=card)
    assert Path("broken").exists()
    assert list(found["simulated_steps"]) == list(sweep(f"{grid} replicates=6")["simulated_steps"])


@pytest.mark.long
@needs_extra
@pytest.mark.parametrize(
    "call, grid",
    [("free_bytes", "seed=0"), pytest.param("launch", "seed=range(32)", marks=pytest.mark.full)],
)
def test_a_card_that_never_works_stops_the_sweep_with_the_drivers_words(call, grid):
    card = with_driver(f"def fail(*_): raise CudaAPIError('NO_GOOD')\ndevice.{call} = fail")
    assert "NO_GOOD" in cli(f"sweep -m {TINY} {grid} device=cuda out=out", code=1, env=card)
    assert not status("out")["failed"]


@pytest.mark.long
@needs_extra
@pytest.mark.parametrize("grid", GRIDS)
def test_launches_follow_the_clock_although_all_episodes_fit(grid):
    simulating(f"""
cell, sizes, real = cell_of({grid!r} + " device=cuda"), [], device.launch
device.FIRST_EPISODES = 2

def launch(kernel, threads, *arguments):
    sizes.append(threads)
    real(kernel, threads, *arguments)
    return threads * device.LAUNCH_SECONDS / 10

device.launch = launch
assert len(cell.task.run(cell, range(35), ())["steps"]) == 35
assert sizes == [2, 8, 10, 10, 5], sizes
""")


@needs_extra
@pytest.mark.parametrize("longest, each", [(0.01, 1e-3), (60, 1e-3), (1, 1e-6)])
def test_a_launch_is_bounded_and_still_fills_the_card(longest, each):
    """The card takes as long as its longest episode, and ``each`` for every further one."""
    from decisionsim.solvers import device

    size, times = device.LaunchSize(), []
    for _ in range(30):
        times.append(longest + each * size.episodes)
        size.note(size.episodes, times[-1])
        size.note(3, 1e-3)
    assert max(times) <= max(device.LAUNCH_SECONDS, 2 * times[0]) + 1e-9
    assert longest < times[-1] / 2


@pytest.mark.long
@needs_extra
@pytest.mark.parametrize("task", ["gridworld", pytest.param("pomdp", marks=pytest.mark.full)])
def test_a_second_worker_loads_the_kernel_that_the_first_compiled(monkeypatch, task):
    monkeypatch.setenv("DECISIONSIM_CACHE_DIR", str(Path("cache").absolute()))
    script = f"""
import hashlib
from numba.cuda import codegen, dispatcher
from decisionsim.tasks.{task} import gpu

# All but loading the code onto a card.
codegen.devices.get_context = lambda: types.SimpleNamespace(device=card)
dispatcher._Kernel.bind = lambda self: self.library.get_cubin()
if {task!r} == "pomdp":
    given = "agent.rollout=random agent.backup=mean agent.exploration=20"
    group = gpu.Group([(cell_of(f"task=pomdp {{given}}"), range(2))])
    kernel, arguments = group.kernel, group.arguments(0, 10**9, blank)
else:
    placed = gpu.arguments([(cell_of("agent.simulations=5"), range(2))], 10**9, blank)
    kernel, arguments = gpu._kernel, (*placed, np.zeros(1, int), 2)
cubin = kernel.compile(tuple(map(cuda.typing.typeof.typeof, arguments))).library.get_cubin()
print(len(kernel.stats.cache_hits), hashlib.sha256(bytes(cubin.code)).hexdigest())
"""
    first, second = compiling(script).split(), compiling(script).split()
    assert (first[0], second[0]) == ("0", "1") and first[1] == second[1]
