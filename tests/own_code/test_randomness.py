"""However a user's code draws, its replicates are independent and the same in every process."""

import subprocess
import sys

import pytest
from support import cli, has_test_slurm, rows, write

HEAD = """
import concurrent.futures, functools, multiprocessing, random, threading
import numpy as np
from numpy.random import default_rng
import decisionsim
"""
KEPT = {
    "a bound method": "normal = default_rng(0).normal\ndef f(): return normal()",
    "a closure": "def make(r): return lambda: r.random()\ng = make(random.Random(1))\n"
    "def f(): return g()",
    "a partial": "g = functools.partial(np.random.RandomState(0).normal, 1)\ndef f(): return g()",
    "slots": "class A: __slots__ = 'r',\na = A(); a.r = default_rng(0)\n"
    "def f(): return a.r.random()",
    "an array": "A = np.array([default_rng(0)])\ndef f(): return A[0].random()",
    "a library": "threading.kept = default_rng(0)\ndef f(): return threading.kept.random()",
    "a bit generator": "B = np.random.PCG64(0)\ndef f(): return np.random.Generator(B).random()",
    "a legacy one on it": "R = np.random.RandomState(np.random.PCG64(0))\n"
    "def f(): return R.normal()",
    "spawning": "R = default_rng(0)\ndef f(): return R.spawn(1)[0].random()",
    "a seed sequence": "S = np.random.SeedSequence(0)\n"
    "def f(): return default_rng(S.spawn(1)[0]).random()",
    "a cache": "@functools.cache\ndef get(): return default_rng(0)\ndef f(): return get().random()",
    "a cache by key": "@functools.lru_cache(9)\ndef get(key): return default_rng(key)\n"
    "def f(rng): return get(int(rng.integers(3))).random()",
    "a set-up": "@decisionsim.shared_setup\ndef get(): return default_rng(0)\n"
    "def f(): return get().random()",
    "a late global": "R = None\ndef f(seed):\n global R\n R = R or random.Random(seed)\n"
    " return R.random()",
    "an iterator": "def stream():\n r = default_rng(0)\n while True: yield r.random()\n"
    "S = stream()\ndef f(): return next(S)",
    "a late import": "def f():\n import noise\n return noise.rng.random() + np.random.rand()",
    "an agent": "class A(decisionsim.Params):\n x: int = 1\n @functools.cached_property\n"
    " def r(self): return default_rng(0)\ndef f(agent: A): return agent.r.random()",
    "a built agent": "class A(decisionsim.Params):\n x: int = 1\n"
    " def __post_init__(self): vars(self)['r'] = default_rng(0)\n"
    "def f(agent: A): return agent.r.random()",
    "no seed": "def f(): return default_rng().random() + random.Random().random()",
    "draws at import": "W = np.random.randn() + random.random() + default_rng().random()\n"
    "def f(rng): return W + rng.random()",
    "a set": "S = set('abcdefghij')\n"
    "def f(rng): return ord(list(S)[rng.integers(10)]) + rng.random()",
    "a class": "normal = default_rng(0).normal\nclass f(decisionsim.Task):\n"
    " outputs = {'value': decisionsim.Output('float')}\n"
    " def run(self, cell, replicates, needed): return {'value': normal(size=len(replicates))}",
}
NOISE = "import numpy as np\nnp.random.seed(0)\nrng = np.random.default_rng(0)"
JOB = """
R = default_rng(0)
def job(*_): return [random.random(), np.random.rand(), R.random()]
def mean(draws):
    assert len(set(np.ravel(draws))) == np.size(draws)
    return np.mean(draws)
"""
POOLS = {
    "map": "with multiprocessing.Pool(2) as p: return mean(p.map(job, range(4)))",
    "the others": "with multiprocessing.Pool(2) as p: return mean([p.apply(job, (1,)), "
    "*p.starmap(job, [(1, 2)] * 2), *p.imap(job, 'ab'), *p.map_async(job, [1]).get()])",
    "an executor": "with concurrent.futures.ProcessPoolExecutor(2) as p: "
    "return mean(list(p.map(job, range(4))))",
    "processes": "c = multiprocessing.get_context('fork'); q = c.SimpleQueue()\n"
    " for _ in 'ab': p = c.Process(target=lambda: q.put(job())); p.start(); p.join()\n"
    " return mean([q.get(), q.get(), job()])",
    "spawned": "with multiprocessing.get_context('spawn').Pool(1) as p: "
    "return mean(p.map(job, range(4)))",
}


def assert_independent_of_workers(tasks, count):
    """One worker takes all in turn; others begin halfway, with the tasks in another order."""
    grid = "sweep -m task={} replicates={} backend.workers={} out={}"
    cli(grid.format(",".join(tasks), count, 1, "one"))
    cli(grid.format(",".join(tasks[::-1]), count // 2, 1, "many"))
    cli(grid.format(",".join(tasks[::-1]), count, 2, "many"))
    one, many = (
        {task: list(each["value"]) for task, each in rows(out).groupby("task")}
        for out in ("one", "many")
    )
    assert [task for task in tasks if one[task] != many[task]] == []
    assert [task for task in tasks if len(set(one[task])) < count] == []
    return one


def test_generators_are_seeded_wherever_they_are_kept():
    modules = {name.replace(" ", "_").replace("-", ""): HEAD + text for name, text in KEPT.items()}
    write({f"{name}.py": text for name, text in modules.items()} | {"noise.py": NOISE})
    assert_independent_of_workers([f"{name}.f" for name in modules], 12)


@pytest.mark.long
def test_each_job_of_a_pool_has_its_own_stream():
    write({f"m{n}.py": f"{HEAD}{JOB}def f():\n {x}" for n, x in enumerate(POOLS.values())})
    assert_independent_of_workers([f"m{n}.f" for n in range(len(POOLS))], 4)


@pytest.mark.long
def test_numba_is_seeded_when_a_replicate_imports_it():
    model = "def f():\n import numba, random\n return numba.njit(lambda: random.random())()"
    write({"m.py": model})
    assert_independent_of_workers(["m.f"], 4)


@pytest.mark.long
@pytest.mark.cluster
@pytest.mark.parametrize("backend", ["ray", "slurm"])
def test_other_back_ends_draw_alike(backend):
    if backend == "slurm" and not has_test_slurm():
        pytest.skip("no test Slurm")
    write({"m.py": HEAD + KEPT["a set"], "n.py": HEAD + KEPT["draws at import"]})
    cli("sweep -m task=m.f,n.f replicates=6 backend.workers=1 out=here")
    cli(
        f"sweep -m task=m.f,n.f replicates=6 backend={backend} out=there",
        env={"PYTHONHASHSEED": "7"},
    )
    cli("status there --wait")
    assert rows("here").equals(rows("there"))


def test_what_a_shared_module_draws_at_import_does_not_depend_on_who_imports_it():
    model = "import numpy as np\nA = np.random.rand()\nimport shared\nB = np.random.rand()\n"
    model += "C = shared.rng.random()\ndef f(rng): return A + B + C + shared.W + rng.random()"
    shared = "import numpy as np\nW = np.random.rand()\nrng = np.random.default_rng(0)"
    write({"a.py": model, "b.py": model, "shared.py": shared})
    together = assert_independent_of_workers(["a.f", "b.f"], 4)
    for task, values in together.items():
        cli(f"sweep task={task} replicates=4 backend.workers=1 out={task}")
        assert list(rows(task)["value"]) == values


def test_a_seed_that_a_module_sets_holds_for_the_imports_around_it():
    write({"config.py": "import numpy as np\nnp.random.seed(3)"})
    write({"weights.py": "import numpy as np\nW = np.random.rand()"})
    model = "import numpy as np, config, weights\nV = np.random.rand()\n"
    write({"m.py": model + "def f(): return weights.W + 2 * V"})
    cli("sweep task=m.f replicates=1 out=out")
    direct = subprocess.check_output([sys.executable, "-c", "import m; print(m.f())"])
    assert list(rows("out")["value"]) == [float(direct)]


def test_two_modules_generators_of_one_name_differ():
    model = "import noise\nrng = default_rng(1)\ndef f(): return rng.random() - noise.rng.random()"
    write({"m.py": HEAD + model, "noise.py": NOISE})
    cli("sweep task=m.f replicates=5 backend.workers=1 out=out")
    assert rows("out")["value"].nunique() == 5


AS_RELEASED = """
import noise
class Model:
    shared = default_rng(1)
    def __init__(self): self.parts = {"noise": [random.Random(2)]}
MODEL, HISTORY, LAST = Model(), [], None

@functools.cache
def generator_for(seed): return default_rng(seed)

def f(rng, seed, own=np.random.RandomState(3).rand, kept=np.random.RandomState(3)):
    global LAST
    LAST = default_rng(seed)
    HISTORY.append(random.Random(seed))
    return sum([
        Model.shared.random(), MODEL.parts["noise"][0].random(), kept.rand(), noise.rng.random(),
        np.random.rand(), random.random(), rng.random(), default_rng(5).random(),
        LAST.random(), HISTORY[-1].random(),
    ])

def g(seed): return generator_for(seed).random()
"""


def test_rows_that_were_seeded_rightly_are_those_of_release_0_2():
    write({"m.py": HEAD + AS_RELEASED, "noise.py": NOISE})
    cli("sweep -m task=m.f,m.g replicates=2 backend.workers=1 out=out")
    released = [0.16066824077338293, 0.6363859091850703, 5.246146986966256, 6.985025235044759]
    assert sorted(rows("out")["value"]) == pytest.approx(released, rel=1e-14)


def test_a_replicate_is_repeated_only_when_it_first_keeps_a_generator():
    logged = "def f(seed):\n global R\n R = default_rng(seed); c = [default_rng(1)]; c.append(c)\n"
    write({"m.py": HEAD + logged + " with open('calls', 'a') as log: return log.write('x')"})
    cli("sweep task=m.f replicates=20 backend.workers=1 out=out")
    with open("calls") as log:
        assert 20 < len(log.read()) < 30


SCRIPT = """
from numpy.random import default_rng, normal, seed as reseed
import functools, sys, decisionsim
uniform, WORDS = default_rng(0).random, {f"w{n}" for n in range(300)}

@functools.cache
def get(): return default_rng(0)

def f():
    draws = {"bound": uniform(), "cached": get().random(), "global": normal()}
    reseed(1)
    return draws | {"seeded": normal(), "order": "".join(WORDS)}

decisionsim.run(f, {"backend.workers": int(sys.argv[1])}, replicates=8, out=sys.argv[1])
"""


@pytest.mark.long
def test_a_scripts_generators_and_sets_are_the_same_in_workers_and_in_debug():
    write({"s.py": SCRIPT})
    for workers in "12":
        subprocess.run([sys.executable, "s.py", workers], check=True, capture_output=True)
    found = rows("1")
    assert found.equals(rows("2")) and found[["bound", "cached", "global"]].nunique().min() == 8
    assert set(found["seeded"]) == {1.6243453636632417}  # numpy's first normal after seed(1)
    shown = cli(f"debug 1 {found['cell_id'][0]} 3", env={"PYTHONHASHSEED": "random"})
    assert f"order = {found['order'][3][:200]}" in shown and str(found["cached"][3]) in shown


@pytest.mark.long
def test_an_app_draws_alike_at_import():
    app = HEAD + "import hydra\nW, normal = np.random.rand(), default_rng(0).normal\n"
    app += "@hydra.main(version_base=None)\ndef main(cfg): return {'w': W, 'x': normal()}\nmain()"
    write({"app.py": app})
    for workers in (1, 2):
        cli(f"sweep --app app.py replicates=6 backend.workers={workers} out={workers}")
    assert rows("1").equals(rows("2")) and rows("1")["x"].nunique() == 6
