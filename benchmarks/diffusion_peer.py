"""The peer of ``suite_diffusion``: PyDDM fits a diffusion to each person, by its defaults.

    python diffusion_peer.py TABLE.csv RESULT.csv

The ranges and the contaminants are those of ``agent=diffusion``. It imports nothing of decisionsim,
so it can run in an environment of its own.
"""

import sys

import numpy as np
import pandas as pd
import pyddm

RANGES = {"drift": (-10, 10), "boundary": (0.2, 8), "bias": (0.1, 0.9), "delay": (0, 2)}


def fit(rows):
    model = pyddm.gddm(
        drift="drift",
        bound=lambda boundary: boundary / 2,
        starting_position=lambda bias: 2 * bias - 1,
        nondecision=lambda delay: delay,
        mixture_coef=0.05,
        parameters=RANGES,
        T_dur=5,
    )
    sample = pyddm.Sample.from_pandas_dataframe(rows[["rt", "response"]], "rt", "response")
    model.fit(sample, lossfunction=pyddm.LossLikelihood, verbose=False)
    values = zip(model.get_model_parameter_names(), model.get_model_parameters(), strict=True)
    return {name: float(value) for name, value in values} | {"nll": model.fitresult.value()}


if __name__ == "__main__":
    table, result = sys.argv[1:]
    np.random.seed(0)
    fits = {person: fit(rows) for person, rows in pd.read_csv(table).groupby("subj_idx")}
    pd.DataFrame(fits).T.rename_axis("subj_idx").to_csv(result)
