"""Every interface, cold and warm, on sizes that nothing was tuned to."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from timing import against_release, cells, command, cpu, measure

from decisionsim.tasks.foraging.participants import EXAMPLE

TASKS = (
    "gridworld",
    "terrain",
    "foraging",
    "foraging_fit env.data=example task.candidates=10",
    "discounting",
    "beads",
    "bandit",
    "food",
)
API = "import decisionsim as d; d.run('task=beads env.q=0.6,0.7', 'api'); d.summarise('api')"


def figures():
    cold = os.environ | {"DECISIONSIM_CACHE_DIR": str(Path("cache").absolute())}
    for number, task in enumerate(TASKS):
        for run in ("cold", "warm"):
            yield against_release(
                f"task={task.split()[0]} at its defaults, {run}",
                f"sweep task={task} out={run}{number}/FOLDER",
                "8 s" if (task, run) == ("gridworld", "cold") else "",
                DECISIONSIM_CACHE_DIR=cold["DECISIONSIM_CACHE_DIR"],
            )
    for verb in (
        "list",
        "status warm0/ours",
        "aggregate warm0/ours",
        "report warm0/ours",
        "resume warm0/ours",
        "replay warm0/ours seed=0 0",
    ):
        yield verb.split()[0], str(command(verb, env=cold)), ""
    yield (
        "run and summarise, from Python",
        str(measure([sys.executable, "-c", API], env=cold)),
        "",
    )

    maze = np.where(np.random.default_rng(3).random((21, 40)) < 0.15, "#", ".")
    maze[[0, -1]] = "."
    Path("drawn.txt").write_text("\n".join(map("".join, maze)))
    worlds = [
        "agent.simulations=10 replicates=2000",
        "agent.simulations=50000",
        "env.size=9 env.spawn_exclusion=2",
        "env.size=31",
        "env.size=64",
        "env.layout=drawn.txt",
    ]
    for world in worlds:
        (cell,) = cells(f"env.max_steps=40 {world}")
        cell.task.run(cell, range(1), ())
        count = max(1, 20_000 // cell.agent.simulations)
        seconds, rows = cpu(lambda cell=cell, count=count: cell.task.run(cell, range(count), ()))
        yield (
            f"planner, {world.split()[0]}",
            f"{1e9 * seconds / np.sum(rows['simulated_steps']):.1f} ns a step",
            "",
        )

    digs = pd.read_csv(EXAMPLE)
    people = [part for _, part in digs.groupby("sub_num")]
    for count in (10, 1000):
        pd.concat(people[n % 12].assign(sub_num=n) for n in range(count)).to_csv(
            "digs.csv", index=False
        )
        cost = command(
            "sweep task=foraging_fit env.data=digs.csv task.candidates=50 "
            f"task.simulations=5 out=fit{count}"
        )
        yield f"{count:,} participants, a small search each", str(cost), ""
