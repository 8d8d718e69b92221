"""The peers of ``suite_fitting``. Each fits one delta-rule model from five starts.

    python fitting_peers.py scipy|cpm TABLE.csv RESULT.csv

It imports nothing of decisionsim, so it can run in an environment of its own.
"""

import math
import sys

import numpy as np
import pandas as pd

STARTS, ARMS = 5, 4
BOUNDS = [(0.0, 1.0), (0.0, 10.0)]  # cpm's defaults for the rate and the inverse temperature


def with_scipy(data):
    import numba
    from scipy.optimize import minimize

    @numba.njit(cache=True)
    def nll(x, left, right, response, feedback):
        values, total = np.full(ARMS + 1, 1 / ARMS), 0.0
        for t in range(len(response)):
            chosen, other = (right[t], left[t]) if response[t] else (left[t], right[t])
            total += math.log1p(math.exp(x[1] * (values[other] - values[chosen])))
            values[chosen] += x[0] * (feedback[t] - values[chosen])
        return total

    rng, losses = np.random.default_rng(0), {}
    for participant, rows in data.groupby("ppt"):
        columns = ("arm_left", "arm_right", "response", "feedback")
        arrays = tuple(rows[name].to_numpy() for name in columns)
        starts = rng.uniform(*np.transpose(BOUNDS), (STARTS, len(BOUNDS)))
        fits = [minimize(nll, x, arrays, method="L-BFGS-B", bounds=BOUNDS) for x in starts]
        losses[participant] = min(fit.fun for fit in fits)
    return pd.Series(losses)


def with_cpm(data):
    from cpm.applications.reinforcement_learning import RLRW
    from cpm.optimisation import FminBound, minimise

    np.random.seed(0)
    data = data.assign(observed=data["response"])
    settings = [[0.5, *BOUNDS[0]], [5, *BOUNDS[1]]]
    first = data[data["ppt"] == data["ppt"].iloc[0]]
    fit = FminBound(
        model=RLRW(data=first, dimensions=ARMS, parameters_settings=settings),
        data=data.groupby("ppt"),
        minimisation=minimise.LogLikelihood.bernoulli,
        number_of_starts=STARTS,
        ppt_identifier="ppt",
        hessian="finite_differences",  # the quicker of its two ways
        approx_grad=True,
    )
    fit.optimise(display=False)
    return fit.export().set_index("ppt")["fun"]


if __name__ == "__main__":
    peer, table, result = sys.argv[1:]
    losses = {"scipy": with_scipy, "cpm": with_cpm}[peer](pd.read_csv(table))
    losses.rename("nll").rename_axis("ppt").to_csv(result)
