"""How well a group's model predicts: a person who is left out, and each one's later trials."""

import math
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from decisionsim.common.arrays import Floats
from decisionsim.fitting.groups import moves
from decisionsim.fitting.groups.chains import Chain, joined, surrogate_of, thinned
from decisionsim.fitting.groups.convergence import Posterior
from decisionsim.fitting.groups.hierarchy import positions, values_of
from decisionsim.fitting.groups.likelihood import GroupLikelihood
from decisionsim.fitting.likelihood import likelihood_of

GROUPS, SAMPLES = 600, 6
"""A person's likelihood is integrated under so many draws of the group, by so many samples each."""
FOLD_DRAWS, FOLD_ESS = 500, 50


class Evidence(NamedTuple):
    """For each person. The scores are -2 times a logarithm, as BIC is."""

    loo: Floats
    pareto_k: Floats
    ibic: Floats


def evidence(likelihood: GroupLikelihood, found: Posterior, key: int) -> Evidence:
    """A person's own parameters are integrated out, by sampling from their surrogate.

    Leaving them out reweights the group's draws by the inverse of that integral. As its samples
    include the chain's own, the inverse has no bias however few they are.
    """
    hierarchy, rng = likelihood.hierarchy, np.random.default_rng(key)
    model, (people, _) = hierarchy.regression, hierarchy.shape
    draws = joined([run.draws for run in found.runs])
    surrogate, work = surrogate_of(draws, rng), moves.scratch_for(model)
    stream = rng.integers(2**64, size=1, dtype=np.uint64)

    def weights(own: moves.Draws, samples: int) -> Floats:
        logs = np.empty((len(own.group), samples, people))
        parts = model, surrogate, own, stream, work, likelihood.request
        likelihood.serve(moves.weigh(*parts, logs))
        return logs

    integrals = logsumexp(weights(thinned(draws, GROUPS), SAMPLES), axis=1) - math.log(SAMPLES)
    elpd, pareto_k, _ = array_stats.loo(integrals[None], 0, 1)
    typical = thinned(draws, 1)._replace(group=draws.group.mean(axis=0, keepdims=True))
    at_mean = logsumexp(weights(typical, GROUPS + 1)[0, 1:], axis=0) - math.log(GROUPS)
    trials = sum(session.answered.sum() for session in likelihood.sessions)
    penalty = draws.group.shape[1] * math.log(trials) / people
    return Evidence(-2 * elpd, pareto_k.clip(-99, 99), penalty - 2 * at_mean)


def held_out(
    likelihood: GroupLikelihood, folds: int, fold: int, key: int, cap: int
) -> tuple[Floats, bool]:
    """``[session, 2]``: the negative log-likelihoods of a fold's training trials, at the estimates,
    and of its test trials, under the posterior. With whether its one chain mixed.

    That posterior has seen no one's later trials. A session that lacks the fold has NaN.
    """
    agent, hierarchy, sessions = likelihood.agent, likelihood.hierarchy, likelihood.sessions
    stops = [session.stops(folds)[fold : fold + 2] for session in sessions]
    losses = np.full((len(sessions), 2), np.nan)
    if not any(lengths := [own[0] if len(own) == 2 else 0 for own in stops]):
        return losses, True
    chain = Chain(GroupLikelihood(agent, hierarchy, sessions, lengths), (key, fold))
    chain.warm_up()
    run = chain.sample(FOLD_ESS, cap)
    z = hierarchy.z(thinned(run.draws, FOLD_DRAWS).people)
    means = agent.positions(dict(zip(agent.free, values_of(agent, z).mean(axis=0).T, strict=True)))
    for at in np.flatnonzero(lengths).tolist():
        points = np.ascontiguousarray([means[at], *positions(z[:, at])])
        own = likelihood_of(agent, sessions[at], stops[at])(points, np.ones(len(points), np.int64))
        losses[at] = own[0, 0], math.log(len(z)) - logsumexp(own[1:, 0] - own[1:, 1])
    return losses, run.effective >= FOLD_ESS
