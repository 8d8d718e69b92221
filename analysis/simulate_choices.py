"""Write the table that env.data=example reads for task=fit: simulated Q-learners on a bandit.

python analysis/simulate_choices.py choices.csv
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import decisionsim

PEOPLE = 16
WORLD = "task=choices task.trials=true env.n_trials=120 env.reverse_every=40 replicates=1"

rng = np.random.default_rng(0)
people = pd.DataFrame(
    {
        "agent.alpha": rng.beta(2, 3, PEOPLE).round(2),
        "agent.beta": rng.lognormal(1.5, 0.4, PEOPLE).round(1),
        "seed": range(1, PEOPLE + 1),
    }
)
with tempfile.TemporaryDirectory() as scratch:
    people.to_csv(cells := Path(scratch, "people.csv"), index=False)
    out = decisionsim.run([*WORLD.split(), f"cells='{cells}'"], Path(scratch, "runs"))
    trials = decisionsim.load(out, table="trials").to_pandas()
table = (
    trials[["seed", "trial", "choice", "outcome"]].astype(int).rename(columns={"seed": "subjID"})
)
table["choice"] += 1
table.sort_values(["subjID", "trial"]).to_csv(sys.argv[1], index=False)
