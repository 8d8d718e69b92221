"""What computing stored rows again adds to a command, beside the same with ``check=none``."""

import shutil
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from unittest import mock

from suite_fitting import FIT, simulate
from timing import command

import decisionsim
from decisionsim.engine.checker import Checker

HERE = Path(__file__).parent
WALK = """
def walk(rng, rate=0.5, steps=1000):
    place = 0.0
    for _ in range(steps):
        place += rate * rng.random()
    return place
"""
GRID = "sweep -m task=walk.walk task.rate=range(20)"
SMALL = {
    "a plain function": f"{GRID} replicates=50",
    "one with slow replicates": f"{GRID} replicates=1 task.steps=200000",
    "a fit of 200 people": f"{FIT} env.data=200.csv",
}
LONG = "-m task=walk.walk task.rate=range(20) task.steps=200000 backend.workers=1"
PAIRS = 5


def added(line, folder):
    """The median of pairs of commands. ``folder`` makes a sweep folder's name from a number."""
    pairs = [
        [
            command(f"{line} {keys} out={folder(2 * n + at)}")
            for at, keys in enumerate(("", "check=none"))
        ]
        for n in range(PAIRS)
    ]
    cpu, wall = (median(getattr(x, k) - getattr(y, k) for x, y in pairs) for k in ("cpu", "wall"))
    return (
        f"{cpu:.2f} s more ({wall:.2f} wall)",
        f"without: {median(y.cpu for _, y in pairs):.1f} s",
    )


def figures():
    Path("walk.py").write_text(WALK)
    shutil.copy(HERE / "fitting_model.py", ".")
    simulate(200)
    for at, (what, line) in enumerate(SMALL.items()):
        command(f"{line} out={at}/repeated")
        ours, without = added(line, lambda _, at=at: f"{at}/repeated")
        yield f"{what}: a repeated sweep", ours, f"goal: 1 s; {without}"
        yield "  its first run", *added(line, lambda n, at=at: f"{at}/{n}")
    command(f"sweep {LONG} replicates=5 out=long")
    whole, checking = timed_extension()
    share = f"{100 * checking / (whole - checking):.1f} % more"
    yield f"extending a sweep by {whole:.0f} s of work, by the clock", share, "goal: 2 %"


def timed_extension():
    """Seconds of the command and of its check, whose share is less than two runs differ by."""
    check, spent = Checker.check_stored, []

    def timed(*arguments):
        began = time.perf_counter()
        check(*arguments)
        spent.append(time.perf_counter() - began)

    with mock.patch.object(Checker, "check_stored", timed), redirect_stdout(None):
        began = time.perf_counter()
        decisionsim.run(f"{LONG} replicates=100", "long")
    return time.perf_counter() - began, sum(spent)
