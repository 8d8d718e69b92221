"""Q-learning in a two-armed bandit."""

from typing import NamedTuple

import numpy as np

from decisionsim import Params, param


class Learner(Params):
    alpha: float = param("learning rate", default=0.1, min=0, max=1)
    beta: float = param("inverse temperature", default=5.0, min=0, max=500)


class TwoArms(Params):
    p_best: float = param("chance that the better arm pays", default=0.8, min=0.5, max=1)
    trials: int = param("in one session", default=100, min=1)


class Session(NamedTuple):
    reward: float
    prefers_best: bool


def NAME(agent: Learner, env: TwoArms, rng, agent_rng) -> Session:
    """Learn which of two arms pays more often."""
    pays = rng.random((env.trials, 2)) < [env.p_best, 1 - env.p_best]
    values, total = [0.5, 0.5], 0
    for offer, draw in zip(pays, agent_rng.random(env.trials), strict=True):
        arm = int(draw > 1 / (1 + np.exp(agent.beta * (values[1] - values[0]))))
        values[arm] += agent.alpha * (offer[arm] - values[arm])
        total += offer[arm]
    return Session(total / env.trials, values[0] > values[1])
