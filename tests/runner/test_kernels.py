"""The kernel cache, and the samplers that all kernels share."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import ROOT, cli, sweep, write

from decisionsim.kernels import compile_lock, distributions, random
from decisionsim.kernels.jit import kernel

pytestmark = pytest.mark.long

CALLER = """
from callee import scale
from decisionsim.kernels.jit import kernel

@kernel
def twice(x):
    return 2 * scale(x)
"""
CALLEE = "from decisionsim.tasks.kernels import helper\n@helper\ndef scale(x):\n    return {} * x\n"


def python(script, **variables):
    env = (
        os.environ | {"DECISIONSIM_CACHE_DIR": "cache", "PYTHONDONTWRITEBYTECODE": "1"} | variables
    )
    return subprocess.Popen(
        [sys.executable, "-c", script], env=env, stdout=subprocess.PIPE, text=True
    )


def call(value, **variables):
    script = f"from caller import twice; print(twice({value}), len(twice.stats.cache_misses))"
    return python(script, **variables)


def answer(process):
    return process.communicate()[0].split()


@pytest.fixture
def modules():
    Path("caller.py").write_text(CALLER)
    Path("callee.py").write_text(CALLEE.format(3))


def test_a_second_process_compiles_nothing_until_a_callee_changes(modules):
    assert answer(call(1)) == ["6", "1"]
    assert answer(call(1)) == ["6", "0"]
    Path("callee.py").write_text(CALLEE.format(5))
    assert answer(call(1)) == ["10", "1"]


FACTOR = "import os\nimport numba\nFACTOR = int(os.environ['FACTOR'])\n"
SCALE = "def scale(x):\n    return FACTOR * x\n"
CALLEES = {
    "a constant": f"{FACTOR}@numba.njit\n{SCALE}",
    "numba's cache": f"{FACTOR}@numba.njit(cache=True)\n{SCALE}",
    "numba's cache, read at import": f"{FACTOR}@numba.njit('i8(i8)', cache=True)\n{SCALE}",
    "a module's __getattr__": "import numba, lazy\n@numba.njit\n"
    "def scale(x):\n    return lazy.factor * x",
    "an overload": f"{FACTOR}def scale(x): ...\n@numba.extending.overload(scale)\n"
    "def _scale(x):\n    return lambda x: FACTOR * x",
    "a value that changed after a call": f"{FACTOR}wanted, FACTOR = FACTOR, 1\n@numba.njit\n{SCALE}"
    "scale(1)\nFACTOR = wanted",
}


@pytest.mark.parametrize("callee", CALLEES)
def test_a_kernel_is_keyed_on_the_values_that_it_freezes(callee):
    lazy = "import os\ndef __getattr__(name):\n    if name == 'factor':\n"
    lazy += "        return int(os.environ['FACTOR'])\n    raise AttributeError(name)"
    write({"caller.py": CALLER, "callee.py": CALLEES[callee], "lazy.py": lazy})
    found = [answer(call(1, FACTOR=factor)) for factor in "355"]
    assert found == [["6", "1"], ["10", "1"], ["10", "0"]]


def test_an_installed_helper_is_followed_but_its_comments_are_not():
    for text, expected in (("3", ["6", "1"]), ("5", ["10", "1"]), ("5 # five", ["10", "0"])):
        callee = CALLEE.format(f"x * {text}\n    1")
        write({"caller.py": CALLER, "site-packages/callee/__init__.py": callee})
        assert answer(call(1, PYTHONPATH="site-packages")) == expected


def test_named_tuples_are_told_apart_by_their_fields():
    script = (
        "from collections import namedtuple\nfrom decisionsim.kernels.jit import kernel\n"
        "Pair = namedtuple('Pair', '{}')\nfirst = kernel(lambda pair: pair.a)\n"
        "print(first(Pair(1, 2)), first(Pair(3, 4)), first.stats.cache_hits.total())"
    )
    found = [answer(python(script.format(fields))) for fields in ("a b", "b a", "b a")]
    assert found == [["1", "3", "0"], ["2", "4", "0"], ["2", "4", "1"]]


def test_a_kernel_that_holds_an_opaque_object_is_compiled_anew():
    write({"caller.py": CALLER, "callee.py": f"{FACTOR}@numba.vectorize\n{SCALE}"})
    assert [answer(call(1, FACTOR=factor))[0] for factor in "35"] == ["6", "10"]


def test_a_task_that_asks_for_numbas_cache_gets_no_old_code():
    task = "def task():\n    return {'y': scale(2)}"
    write({"own.py": CALLEES["numba's cache"] + task})
    for factor in 3, 5:
        rows = sweep("task=own.task replicates=1", f"out{factor}", env={"FACTOR": str(factor)})
        assert rows["y"].tolist() == [2 * factor]


def test_a_cached_kernel_runs_without_the_rest_of_numba():
    Path("rich_kernel.py").write_text(
        "import numpy as np\nfrom decisionsim.kernels.jit import kernel\n@kernel\n"
        "def f(x):\n    return hash(x) % 1000, np.zeros(2).size, np.random.rand() < 1"
    )
    script = "from rich_kernel import f; print(*f('text'), len(f.stats.cache_misses))"
    first, second = (answer(python(script, PYTHONHASHSEED="1")) for _ in range(2))
    assert (first[:3], first[3], second[3]) == (second[:3], "1", "0")


def test_a_half_written_entry_is_not_served(modules):
    answer(call(1))
    (entry,) = Path("cache/kernels").glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert answer(call(1)) == ["6", "1"]


def test_signatures_compiled_at_once_stay_apart(modules):
    assert [answer(p)[0] for p in [call(1), call(1.5)]] == ["6", "9.0"]
    assert [answer(p) for p in [call(1.5), call(1)]] == [["9.0", "0"], ["6", "0"]]


def test_processes_that_start_together_compile_a_kernel_once(modules):
    assert sorted(answer(p) for p in [call(1), call(1), call(1)]) == [["6", x] for x in "001"]
    assert len(list(Path("cache/kernels").glob("*/*"))) == 1


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT])
def test_nobody_waits_for_a_killed_or_stopped_compiler_or_long_for_a_stuck_one(fate, monkeypatch):
    stuck = python(
        "import pathlib, time\nfrom decisionsim.kernels.compile_lock import compile_lock\n"
        "with compile_lock(pathlib.Path('entry')):\n    print(flush=True)\n    time.sleep(100)"
    )
    try:
        stuck.stdout.readline()
        stuck.send_signal(fate)
        if fate != signal.SIGCONT:
            os.waitid(os.P_PID, stuck.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        polls = []
        monkeypatch.setattr(compile_lock, "PATIENCE_SECONDS", 0.2)
        monkeypatch.setattr(compile_lock.time, "sleep", polls.append)
        with compile_lock.compile_lock(Path("entry")):
            assert bool(polls) == (fate == signal.SIGCONT)
        assert not list(Path().glob(".entry*"))
    finally:
        stuck.kill()
        stuck.communicate()


def test_a_kernel_that_does_not_compile_leaves_no_claim(modules):
    Path("callee.py").write_text(CALLEE.format("unknown"))
    assert answer(call(1)) == []
    assert [list(folder.iterdir()) for folder in Path("cache/kernels").iterdir()] == [[]]


def test_record_layouts_compiled_by_different_processes_stay_apart():
    Path("records.py").write_text(
        "from decisionsim.tasks.kernels import kernel\n@kernel\ndef second(r):\n    return r[0].b\n"
    )
    use = "import numpy as np; from records import second\n"
    layouts = [
        f"print(second(np.array([(1, {n})], [('a', 'i{n}'), ('b', 'i8')])))\n" for n in (2, 8)
    ]
    for layout in layouts:
        answer(python(use + layout))
    assert answer(python(use + "".join(layouts))) == ["2", "8"]


def test_no_shipped_kernel_is_compiled_by_a_second_process():
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT / 'tests')!r})\n"
        "from numba.core import event\nfrom support import compute\n"
        "with event.install_recorder('numba:compile') as seen:\n"
        "    for task in ('agent.simulations=5', 'task=foraging', 'task=food', 'task=beads',\n"
        "                 'task=bandit agent.cap=2', 'task=discounting'):\n"
        "        compute(task)\n"
        "print(len(seen.buffer))"
    )
    runs = [
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        for _ in range(2)
    ]
    assert runs[1].stdout == "0\n", runs[1].stderr


EVERY_KERNEL = [
    "agent=planner,habit,hybrid,direct env.size=7 env.entropy=0.4 "
    "env.spawn_exclusion=1 env.max_steps=15 "
    "agent.simulations=12 agent.reuse_tree=true agent.tree_observation=cell "
    "agent.rollout=goal agent.episodes=3 "
    "agent.library.simulations=12 agent.library.episodes=12 "
    "agent.library.spawns=2 env.visual_range=2",
    "task=foraging agent=adaptive,td agent.n_particles=1,2 env.blocks=1",
    "task=food,beads,discounting task.exact=true,false env.grid_size=6 "
    "env.palatability=[0.2,0.5,0.7] env.r1=[9,30]",
    "task=bandit agent.cap=2 env.n_trials=50",
]


@pytest.mark.full
@pytest.mark.parametrize("grid", EVERY_KERNEL, ids=["gridworld", "foraging", "exact", "bandit"])
def test_kernels_give_the_same_rows_as_plain_python_and_with_bounds_checks(grid):
    import pandas as pd

    compiled = sweep(f"{grid} replicates=2", "compiled")
    checked = sweep(
        f"{grid} replicates=2 backend.workers=1", "checked", env={"NUMBA_BOUNDSCHECK": "1"}
    )
    plain = sweep(
        f"{grid} replicates=2", "plain", env={"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore"}
    )
    pd.testing.assert_frame_equal(compiled, checked)
    pd.testing.assert_frame_equal(compiled, plain, rtol=1e-9)


def test_an_unwritable_cache_only_costs_time():
    Path("file").touch()
    assert "computed 10" in cli(
        "sweep task=beads out=out", env={"DECISIONSIM_CACHE_DIR": "file/cache"}
    )


@kernel
def draw(kind, a, b, count):
    rng, values = np.empty(1, np.uint64), np.empty(count)
    random.seed(rng, 7, kind)
    for index in range(count):
        if kind == 0:
            values[index] = distributions.normal(rng)
        elif kind == 1:
            values[index] = distributions.beta(rng, a, b)
        else:
            values[index] = distributions.binomial(rng, int(a), b)
    return values


def test_normal_draws_with_their_tails():
    values = draw(0, 0.0, 0.0, 2_000_000)
    assert stats.kstest(values[:300_000], "norm").pvalue > 0.001
    assert (
        stats.binomtest(int((abs(values) > 3.8).sum()), len(values), 2 * stats.norm.sf(3.8)).pvalue
        > 0.001
    )


@pytest.mark.parametrize("shapes", [(13.0, 51.0), (50.0, 12.0), (1.0, 2.5)])
def test_beta_draws(shapes):
    assert stats.kstest(draw(1, *shapes, 100_000), stats.beta(*shapes).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("n", "p"), [(100, 0.004), (100, 0.03), (100, 0.5), (37, 0.81), (1, 0.3), (64, 0.999)]
)
def test_binomial_draws(n, p):
    found = np.bincount(draw(2, float(n), p, 200_000).astype(int), minlength=n + 1)
    expected = stats.binom(n, p).pmf(np.arange(n + 1)) * found.sum()
    assert ((found - expected) ** 2 <= 20 * expected + 4).all()
