"""Comparing models across a group, and judging what simulated data give back."""

from typing import NamedTuple

import numpy as np
from scipy import integrate, special

from decisionsim.common.arrays import Floats, Ints

RECOVERABLE = 0.5
"""A parameter counts as recovered if its estimates correlate with the truth at least this well."""
TIE = 1e-6


class RandomEffects(NamedTuple):
    """Each array has a value for each model."""

    frequency: Floats  # the expected share of the population that follows the model
    exceedance: Floats  # the probability that no model is more frequent
    protected: Floats  # the same, allowing that all models may be equally frequent
    omnibus_risk: float  # the probability that they are


def random_effects(log_evidence: Floats) -> RandomEffects:
    """Bayesian model selection for groups, from ``log_evidence[participant, model]``.

    The frequencies have a Dirichlet prior with one count in all, and their posterior
    is variational (Stephan et al. 2009). The protection is that of Rigoux et al. (2014).
    """
    evidence = log_evidence - log_evidence.max(axis=1, keepdims=True)
    models = evidence.shape[1]
    counts = start = np.full(models, 1 / models)
    for _ in range(100_000):
        log_frequency = special.digamma(counts) - special.digamma(counts.sum())
        follows = special.softmax(evidence + log_frequency, axis=1)
        before, counts = counts, start + follows.sum(axis=0)
        if np.abs(counts - before).max() < 1e-10:
            break
    # At the fixed point, the terms in the expected log frequencies cancel.
    free_energy = (follows * evidence).sum() + special.entr(follows).sum()
    free_energy += _log_beta(counts) - _log_beta(start)
    all_equal = (special.logsumexp(evidence, axis=1) - np.log(models)).sum()
    risk = float(special.expit(all_equal - free_energy))
    exceedance = _exceedance(counts)
    protected = (1 - risk) * exceedance + risk / models
    return RandomEffects(counts / counts.sum(), exceedance, protected, risk)


def _log_beta(counts: Floats) -> float:
    return float(special.gammaln(counts).sum() - special.gammaln(counts.sum()))


def _exceedance(counts: Floats) -> Floats:
    """A Dirichlet is independent gammas over their sum: integrate over the largest of them."""

    def others_below(quantile: float) -> Floats:
        below = special.gammainc(counts, special.gammaincinv(counts, quantile)[:, None])
        np.fill_diagonal(below, 1.0)
        chances: Floats = below.prod(axis=1)
        return chances

    exceedance: Floats = integrate.quad_vec(others_below, 0, 1, epsabs=1e-8)[0]
    return exceedance / float(exceedance.sum())


def wins(scores: Floats) -> Floats:
    """``[row, model]``: 1 for the lowest of ``scores[row, model]``. Models that tie share it."""
    best = scores <= scores.min(axis=1, keepdims=True) + TIE
    shares: Floats = best / best.sum(axis=1, keepdims=True)
    return shares


def confusion(scores: Floats, generator: Ints, generators: int) -> Floats:
    """``[generator, model]``: the share of a generator's data sets that each model fits best.

    ``scores[data set, model]`` is lower for better fits; ``generator`` says which of the
    ``generators`` made each set. One that made none has a row of NaN.
    """
    counts = np.zeros((generators, scores.shape[1]))
    np.add.at(counts, generator, wins(scores))
    with np.errstate(invalid="ignore"):
        shares: Floats = counts / counts.sum(axis=1, keepdims=True)
    return shares
