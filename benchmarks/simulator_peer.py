"""The peer of ``suite_simulators``: PyBADS with PyIBS, on the same compiled methods.

    python simulator_peer.py TABLE.csv RESULT.csv

One start for each participant, with the packages' defaults and a threshold at chance, as PyIBS
advises. The result has each fit's CPU time, which leaves out importing and compiling.
"""

import math
import sys
import time

import numba
import numpy as np
import pandas as pd
from pybads import BADS
from pyibs import IBS
from simulator_model import Noisy

NAMES = ["gain", "loss", "noise", "lapse"]
LOW, HIGH = np.array([[0, 0, math.log(0.03), 0.01], [1, 1, math.log(3), 0.5]])
THETA, TRIAL = ([(name, float) for name in names] for names in (NAMES, ["choice", "outcome"]))
respond, learn = numba.njit(Noisy.respond), numba.njit(Noisy.learn)


@numba.njit
def simulate(thetas, trials, wanted, rng):
    memories = np.zeros((len(trials) + 1, 2))
    for index in range(len(trials)):
        memories[index + 1, 0], memories[index + 1, 1] = memories[index, 0], memories[index, 1]
        learn(thetas[0], memories[index + 1], trials[index])
    row, choices = trials[:1].copy()[0], np.empty(len(wanted))
    for at, index in enumerate(wanted):
        respond(thetas[0], memories[index], row, rng)
        choices[at] = row.choice
    return choices


def values_at(x):
    return x[0], x[1], math.exp(x[2]), x[3]


def fit(rows, seed):
    trials = np.array(list(zip(rows["choice"], rows["outcome"], strict=True)), TRIAL)
    state = np.array([seed], np.uint64)

    def sample(x, wanted):
        return simulate(np.array([values_at(x)], THETA), trials, wanted, state)

    sample(HIGH, np.arange(2))  # to compile
    began, chance = time.process_time(), len(trials) * math.log(2)
    ibs = IBS(sample, trials["choice"], vectorized=True, neg_logl_threshold=chance)
    start, *plausible = (LOW + share * (HIGH - LOW) for share in (0.5, 0.1, 0.9))
    options = {"specify_target_noise": True, "display": "off", "random_seed": seed}
    search = BADS(
        lambda x: ibs(x, additional_output="std"), start, LOW, HIGH, *plausible, options=options
    )
    return *values_at(search.optimize()["x"]), time.process_time() - began


if __name__ == "__main__":
    table, result = sys.argv[1:]
    fits = [(who, *fit(rows, who)) for who, rows in pd.read_csv(table).groupby("subjID")]
    pd.DataFrame(fits, columns=["participant", *NAMES, "seconds"]).to_csv(result, index=False)
