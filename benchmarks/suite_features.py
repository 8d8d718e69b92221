"""Users' own fits, planning problems and series: cold and warm, and at ten times the usual size."""

import os
import shutil
from pathlib import Path

from suite_fitting import FIT, simulate
from timing import command

HERE = Path(__file__).parent
POMDP = "sweep -m task=pomdp env=own_pomdps.Tiger agent.simulations=100,1000 backend.workers=1"
SERIES = "sweep -m task=curve.learn replicates=50 backend.workers=1"
CURVE = """
def learn(rng, rate=0.5):
    loss = rate * rng.random(1000).cumsum()
    return {"loss": loss, "last": loss[-1]}
"""


def sizes(what, usual, tenfold, name):
    """Rows for one feature, from its two commands."""
    env = os.environ | {"DECISIONSIM_CACHE_DIR": os.path.abspath(f"{name}/cache")}
    cold, warm = (command(f"{usual} out={name}/{run}", env=env) for run in ("cold", "warm"))
    yield what, str(warm), f"cold: {cold}"
    large = command(f"{tenfold} out={name}/large", env=env)
    yield "  ten times as many", str(large), f"{large.cpu / warm.cpu:.1f} times the cost"
    for verb in ("aggregate", "report"):
        small, large = (command(f"{verb} {name}/{size}") for size in ("warm", "large"))
        yield f"  {verb}", str(small), f"ten times as many: {large}"


def figures():
    for name in ("fitting_model.py", "own_pomdps.py"):
        shutil.copy(HERE / name, ".")
    Path("curve.py").write_text(CURVE)
    simulate(2000), simulate(200)
    yield from sizes(
        "a fit of 200 people", f"{FIT} env.data=200.csv", f"{FIT} env.data=2000.csv", "fit"
    )
    yield from sizes(
        "200 episodes of Tiger", f"{POMDP} replicates=100", f"{POMDP} replicates=1000", "pomdp"
    )
    grids = (f"{SERIES} task.rate=range({cells})" for cells in (100, 1000))
    yield from sizes("100 cells of 50 series of 1,000 steps", *grids, "series")
