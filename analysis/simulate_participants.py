"""Write a table of digs for simulated participants. This is how the example data were made.

    python analysis/simulate_participants.py digs.csv

Twelve foragers, four of each model, cross the same planets. They have no decision times.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import decisionsim

FORAGERS = pd.DataFrame(
    [
        *(
            {"agent": "adaptive", "agent.alpha": a, "agent.gamma_base": b, "agent.gamma_coef": c}
            for a, b, c in [(0.2, 6, 0.5), (2, 3, 1), (5, 1.5, 0.3), (8, 5, 2)]
        ),
        *(
            {"agent": "mvt_learn", "agent.alpha": a, "agent.beta": b, "agent.c": c}
            for a, b, c in [(0.005, 0.5, 2), (0.01, 1, 1), (0.02, 0.2, 2.5), (0.05, 0.3, 2)]
        ),
        *(
            {"agent": "td", "agent.alpha": a, "agent.beta": b, "agent.gamma": g, "agent.c": c}
            for a, b, g, c in [
                (0.1, 0.05, 0.9, 1.5),
                (0.3, 1, 0.98, 1),
                (0.6, 0.3, 0.95, 1),
                (0.2, 0.5, 0.97, -1),
            ]
        ),
    ]
)

with tempfile.TemporaryDirectory() as scratch:
    FORAGERS.to_csv(Path(scratch, "foragers.csv"), index=False)
    overrides = [
        "task=foraging",
        "task.digs=true",
        f"cells='{scratch}/foragers.csv'",
        "replicates=1",
        "seed=2",
    ]
    digs = decisionsim.load(decisionsim.run(overrides, Path(scratch, "sweep")), "digs").to_pandas()

digs["sub_num"] = (
    "simulated_"
    + digs["agent"]
    + "_"
    + (digs.groupby("cell_id", sort=False).ngroup() % 4).astype(str)
)
columns = ["sub_num", "block", "true_planet", "galaxy", "stay_num", "reward"]
digs[columns].astype({"reward": int}).to_csv(sys.argv[1], index=False)
