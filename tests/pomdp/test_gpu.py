"""Planning problems on CUDA, without a GPU."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from gpu_support import assert_same_rows_in_other_cells, compiling, needs_extra, simulating

import decisionsim

pytestmark = [pytest.mark.long, needs_extra]

SMALL = "task=pomdp env.max_steps=6 agent.simulations=8 agent.particles=20 agent.method=pomcp"
UNPILOTED = "agent.rollout=random agent.backup=mean agent.exploration=20"
PTX_OF = """
from decisionsim.tasks.pomdp import gpu

def ptx_of(overrides):
    cell = cell_of(f"task=pomdp device=cuda {overrides}")
    group = gpu.Group([(cell, range(2))])
    return ptx(group.kernel.py_func, group.arguments(0, 10**9, blank))
"""
OWN = """
import numpy as np
from decisionsim import Pomdp

class Own(Pomdp):
    actions, observations = 2, 1

    def tables(self):
        return {{"pay": np.ones(4321)}}

    def initial(theta, rng):
        return 0

    def step(theta, state, action, rng):
        return state + action, 0, {}, False
"""


@pytest.fixture(autouse=True)
def problems(in_a_scratch_folder):
    shutil.copy(Path(__file__).with_name("problems.py"), ".")


@pytest.mark.full
@pytest.mark.parametrize("env", ["tiger", "beads", "rocksample", "problems.Told"])
def test_the_kernel_compiles_to_ptx(env):
    assert ".entry" in compiling(f"{PTX_OF}print(ptx_of('env={env}'))")


def test_a_models_indices_are_checked_on_the_card():
    Path("own.py").write_text(OWN.format("theta.pay[state]"))
    code = compiling(f"{PTX_OF}print(ptx_of('env=own.Own {UNPILOTED}'))")
    assert [x for x in code.splitlines() if "setp" in x and x.endswith((" 4320;", " 4321;"))]


@pytest.mark.full
@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ("np.random.random()", "Own cannot be compiled for a GPU"),
        ("np.ones(3).sum()", "Own cannot be compiled for a GPU"),
        ("state.pay", "Own cannot be compiled: own.py, line 15"),
    ],
)
def test_what_a_card_cannot_compile_is_refused(reward, message):
    Path("own.py").write_text(OWN.format(reward))
    compiling(f"""
device.on_card, device.free_bytes = blank, lambda: 10**9
device.launch = lambda kernel, _, *arguments: ptx(kernel.py_func, arguments)
cell = cell_of("task=pomdp env=own.Own {UNPILOTED} device=cuda")
with pytest.raises(Exception, match={message!r}):
    cell.task.run(cell, range(2), ())
""")


@pytest.mark.parametrize(
    "extra",
    [
        "env.discount=0.5,0.9 agent.exploration=5,50 agent.reuse_tree=true,false agent.backup=best",
        pytest.param(
            "env=beads,rocksample agent.believes.discount=null,0.7", marks=pytest.mark.full
        ),
    ],
)
def test_the_simulator_gives_the_cpus_rows_as_other_cells(extra):
    assert_same_rows_in_other_cells(f"{SMALL} task.trace=true replicates=3 {extra}")
    traces = (decisionsim.load(each, table="trace").to_pandas() for each in ("cpu", "gpu"))
    pd.testing.assert_frame_equal(*(x.drop(columns=["cell_id", "task.device"]) for x in traces))


def test_a_small_card_and_a_short_batch_leave_a_prefix_of_each_cell():
    simulating(f"""
from decisionsim.tasks.pomdp import gpu
cell = cell_of("{SMALL} {UNPILOTED}")
device.MEMORY_SHARE = 10_000 / 2**50
whole = list(cell.task.run(cell, range(30), ())["discounted_return"])
work = [(cell, range(20)), (cell, range(20, 30))]
assert [x for rows in gpu.run_together(work, 100) for x in rows["discounted_return"]] == whole
first, second = (list(rows.get("discounted_return", [])) for rows in gpu.run_together(work, 0))
assert 0 < len(first) < 20 and not second and first == whole[: len(first)]
""")


def test_a_thread_that_stops_gives_the_cpus_error_and_never_a_row():
    """On a card an error only ends its thread, whereas the simulator would raise it."""
    simulating(f"""
import contextlib
loud = device.launch

def quiet(*arguments):
    with contextlib.suppress(Exception):
        loud(*arguments)
    return 0.0

for launch, fault, message in (
    (quiet, "high", "Faulty: step returned an observation outside"),
    (lambda *_: 0.0, "none", "does not meet on a CPU"),
):
    device.launch = launch
    cell = cell_of(f"{SMALL} {UNPILOTED} env=problems.Faulty env.fault={{fault}} device=cuda")
    with pytest.raises(Exception, match=message):
        cell.task.run(cell, range(2), ())
""")


def test_a_model_that_writes_into_theta_is_refused():
    Path("own.py").write_text(OWN.format("1.0").replace("return 0", "theta.pay[0] += 1; return 0"))
    simulating(f"""
from decisionsim.tasks.pomdp import gpu, probes
probes.first_state = lambda *_: 0  # or the CPU would notice first
cell = cell_of("{SMALL} {UNPILOTED} env=own.Own")
with pytest.raises(Exception, match="Own writes into theta"):
    gpu.run_together([(cell, range(2))], 1)
""")
