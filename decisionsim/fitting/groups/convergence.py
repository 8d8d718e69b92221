"""Whether chains agree, by ArviZ's R-hat and bulk effective sample size (Vehtari et al. 2021)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from decisionsim.common.arrays import Bools, Floats
from decisionsim.fitting.groups.chains import Chain, Run, joined, next_length
from decisionsim.fitting.groups.hierarchy import values_of
from decisionsim.fitting.groups.likelihood import GroupLikelihood

MOST_RHAT, LEAST_ESS = 1.01, 400
NEAR_RHAT = 1.05
"""Chains that agree so well keep their draws when they go on."""
AIM = 1000
"""The effective draws at which chains stop, all together. At 400, R-hat is about 1.01 by chance."""


class Posterior(NamedTuple):
    """The chains, and a verdict on each variable: the group's, and then each session's."""

    runs: Sequence[Run]
    group: Floats  # [chain, draw, variable]
    values: Floats  # [chain, draw, session, axis] in the parameters' own units
    rhat: Floats
    ess: Floats

    @property
    def mixed(self) -> Bools:
        """For each variable."""
        return (self.rhat < MOST_RHAT) & (self.ess > LEAST_ESS)


def run_chain(likelihood: GroupLikelihood, key: int, number: int, chains: int, cap: int) -> Run:
    """One of several ``chains``. It leaves half of its iterations for ``converge``."""
    chain = Chain(likelihood, (key, number))
    chain.warm_up()
    return chain.sample(AIM / chains, cap // 2)


def converge(likelihood: GroupLikelihood, runs: Sequence[Run], key: int, cap: int) -> Posterior:
    """Judge the chains. While they disagree, each goes on, with proposals for all their modes."""
    while not (found := _judge(likelihood, runs)).mixed.all():
        factor = max(2 * (found.rhat.max() - 1) / (MOST_RHAT - 1), AIM / found.ess.min())
        keeps = bool(found.rhat.max() < NEAR_RHAT)
        lengths = [next_length(run.length, factor, cap - run.iterations, keeps) for run in runs]
        if not all(lengths):
            break
        known, longer = joined([run.draws for run in runs]), []
        for number, (run, length) in enumerate(zip(runs, lengths, strict=True)):
            chain = Chain(likelihood, (key, number, run.iterations))
            chain.go_on(run, known)
            longer.append(chain.window(length, run if keeps else None))
        runs = longer
    return found


def _judge(likelihood: GroupLikelihood, runs: Sequence[Run]) -> Posterior:
    group = np.array([run.draws.group for run in runs])
    z = [likelihood.hierarchy.z(run.draws.people) for run in runs]
    values = np.array([values_of(likelihood.agent, each) for each in z])
    every = np.concatenate([group, values.reshape(*group.shape[:2], -1)], axis=2)
    with np.errstate(all="ignore"):  # a variable that never moved has no R-hat
        rhat = np.nan_to_num(array_stats.rhat(every, 0, 1), nan=99.0, posinf=99.0)
    return Posterior(runs, group, values, rhat, array_stats.ess(every, 0, 1))
