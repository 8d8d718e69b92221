"""How busy workers are on each back end, and what a batch costs the driver."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
from timing import command, plan, task_seconds

from decisionsim.backends.ray.pool import RayPool
from decisionsim.backends.settings import Ray
from decisionsim.engine import driver
from decisionsim.engine.signals import Stop
from decisionsim.store.folder import Folder

GRID = "env.entropy=0.2,0.5,0.7 env.map=range(10) agent.simulations=10,100,3000 replicates=180"
BATCHES = 3000


def ray_share():
    """From the first batch sent to the last one received."""
    folder, made, moments = Folder("ray"), plan(GRID), []
    folder.add_plan(made)

    class Timed(RayPool):
        def submit(self, batch):
            moments.append(time.perf_counter())
            super().submit(batch)

        def close(self):
            moments.append(time.perf_counter())
            super().close()

    driver.Driver(folder, made, lambda: Timed(Ray(workers=2)), Stop()).run()
    return task_seconds("ray") / (2 * (moments[-1] - moments[0]))


def slurm_share():
    """From each task's first line of log to its last."""
    command(f"sweep -m {GRID} backend=slurm backend.array_size=2 out=slurm")
    command("status slurm --wait")
    lives = []
    for log in Path("slurm/logs").glob("*/*_log.out"):
        stamps = [
            x[15:38].replace(",", ".")
            for x in log.read_text().splitlines()
            if x.startswith("submitit")
        ]
        lives.append(
            (np.datetime64(stamps[-1]) - np.datetime64(stamps[0])) / np.timedelta64(1, "s")
        )
    return task_seconds("slurm") / sum(lives)


def driver_seconds():
    """The CPU time of a Ray driver, all its threads included, for a batch of one small piece."""
    folder, made, sent = Folder("tiny"), plan(f"task=beads seed=range({BATCHES}) replicates=1"), []
    folder.add_plan(made)

    class Counted(RayPool):
        def submit(self, batch):
            sent.append(time.process_time())
            super().submit(batch)

    limits, driver.BATCH_SECONDS = driver.BATCH_SECONDS, (1e-9, 1e-9)
    driver.Driver(folder, made, lambda: Counted(Ray(workers=2)), Stop()).run()
    driver.BATCH_SECONDS = limits
    return (sent[-1] - sent[100]) / (len(sent) - 101)


def figures():
    command("sweep -m task=gridworld,beads agent.simulations=10 out=warm")
    share = ray_share()
    yield (
        f"Ray: workers' time in kernels, of {task_seconds('ray'):.0f} s",
        f"{100 * share:.1f} %",
        "target: 95 %",
    )
    if shutil.which("sbatch") and "SLURM_CONF" in os.environ:
        yield "Slurm: the same, start-up included", f"{100 * slurm_share():.1f} %", "target: 95 %"
    else:
        yield "Slurm", "not run: SLURM_CONF is not set", ""
    batch = driver_seconds()
    workers = driver.BATCH_SECONDS[1] / batch
    yield (
        "driver's cost of a Ray batch",
        f"{1e3 * batch:.2f} ms",
        f"projected to saturate at {workers:,.0f} workers; goal: 5,000",
    )
