"""Peers of ``suite_posterior``: the bandit's hierarchy in NumPyro, and in PyMC for nutpie.

    python posterior_peers.py NumPyro|nutpie DATA.json RESULT.npz

The data are those of hierarchy.stan, and everyone must have as many trials. Each peer runs four
chains of 1,000 draws, one after another, with its default warm-up. This imports nothing of
decisionsim, so it can run in an environment of its own.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

CHAINS, DRAWS = 4, 1000


def parameters(z, axes, xp):
    """A learning rate on the logit scale, and an inverse temperature on the log scale."""
    share, (rate, beta) = 1 / (1 + xp.exp(-z)), axes
    bent = (
        0.5 + xp.tanh(rate[3] * (share[:, 0] - 0.5)) / rate[4],
        xp.expm1(beta[3] * share[:, 1]) / beta[4],
    )
    return xp.stack([x[0] + (x[1] - x[0]) * y for x, y in zip(axes, bent, strict=True)], axis=1)


def learn(picked, outcome, first, second, rate):
    return (
        first + rate * (1 - picked) * (outcome - first),
        second + rate * picked * (outcome - second),
    )


def numpyro_sampler(axes, picked, outcome):
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS

    people = picked.shape[1]

    def model():
        intercept = numpyro.sample("intercept", distributions.Normal(0, 1.5).expand([2]))
        spread = numpyro.sample("spread", distributions.HalfNormal(1).expand([2]))
        deviation = numpyro.sample("deviation", distributions.Normal().expand([people, 2]))
        theta = parameters(intercept + spread * deviation, axes, jax.numpy)
        numpyro.deterministic("theta", theta)
        _, leads = jax.lax.scan(
            lambda values, trial: (learn(*trial, *values, theta[:, 0]), values[1] - values[0]),
            (jax.numpy.zeros(people),) * 2,
            (picked, outcome),
        )
        numpyro.sample("picked", distributions.BernoulliLogits(theta[:, 1] * leads), obs=picked)

    @jax.jit  # so that a second call compiles nothing
    def chain(key):
        mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    def sample():
        chains = [jax.device_get(chain(jax.random.PRNGKey(x))) for x in range(CHAINS)]
        return {name: np.array([each[name] for each in chains]) for name in chains[0]}

    jax.block_until_ready(chain(jax.random.PRNGKey(CHAINS)))
    return sample


def nutpie_sampler(axes, picked, outcome):
    import nutpie
    import pymc
    import pytensor
    from pytensor import tensor

    people = picked.shape[1]
    with pymc.Model() as model:
        intercept = pymc.Normal("intercept", 0, 1.5, shape=2)
        spread = pymc.HalfNormal("spread", 1, shape=2)
        z = intercept + spread * pymc.Normal("deviation", shape=(people, 2))
        theta = pymc.Deterministic("theta", parameters(z, axes, tensor))
        (first, second), _ = pytensor.scan(
            learn,
            sequences=[tensor.as_tensor(picked[:-1]), tensor.as_tensor(outcome[:-1])],
            outputs_info=[tensor.zeros(people)] * 2,
            non_sequences=[theta[:, 0]],
        )
        pymc.Bernoulli("picked", logit_p=theta[:, 1] * (second - first), observed=picked[1:])
    compiled = nutpie.compile_pymc_model(model)
    settings = {"draws": DRAWS, "chains": CHAINS, "cores": 1, "seed": 1, "progress_bar": False}
    return lambda: nutpie.sample(compiled, **settings).posterior


if __name__ == "__main__":
    peer, table, result = sys.argv[1:]
    data = json.loads(Path(table).read_text())
    choice, outcome = (
        np.array(data[name], float).reshape(data["people"], -1).T.copy()
        for name in ("choice", "outcome")
    )
    sampler = {"NumPyro": numpyro_sampler, "nutpie": nutpie_sampler}[peer]
    sample = sampler(data["axes"], choice - 1, outcome)
    began = time.process_time()
    found = sample()
    seconds = time.process_time() - began
    parts = [np.asarray(found[name]) for name in ("intercept", "spread", "theta")]
    draws = np.concatenate([x.reshape(CHAINS, DRAWS, -1) for x in parts], axis=2, dtype=float)
    np.savez(result, draws=draws, seconds=seconds)
