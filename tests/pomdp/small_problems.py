"""Small problems with a hidden state of 0 or 1, as tables, so that one class plays them all.

A problem is its steps, its discount, and for each state and action the outcomes: chance, next
state, observation, reward and whether it is done.
"""

from typing import Literal

import numpy as np

from decisionsim import Pomdp, param
from decisionsim.tasks.kernels import random


def evidence(accuracy, cost, right, wrong, *, ends):
    def outcomes(state, action):
        if action == 2:
            return [(accuracy, state, state, -cost, 0), (1 - accuracy, state, 1 - state, -cost, 0)]
        reward = right if action == state else wrong
        return [(0.25, after, heard, reward, ends) for after in (0, 1) for heard in (0, 1)]

    return outcomes


def reversal(state, action):
    """Two arms that swap now and then, and a rest."""
    pays = 0 if action == 2 else 0.8 if action == state else 0.2
    drifts = (0.9, state), (0.1, 1 - state)
    return [
        (p * q, after, won, won, 0) for p, after in drifts for won, q in enumerate((1 - pays, pays))
    ]


def machine(worn, action):
    """Run it, inspect it or repair it."""
    if action == 0:
        return [(1, 1, 0, -2, 0)] if worn else [(0.85, 0, 0, 2, 0), (0.15, 1, 0, 2, 0)]
    inspected = [(0.9, worn, worn, -0.2, 0), (0.1, worn, 1 - worn, -0.2, 0)]
    return inspected if action == 1 else [(1, 0, 0, -3, 0)]


PROBLEMS = {
    "one_tiger": (20, 0.95, evidence(0.85, 1, 10, -100, ends=True)),
    "tigers": (20, 0.95, evidence(0.85, 1, 10, -100, ends=False)),
    "dots": (40, 1.0, evidence(0.6, 0.005, 1, 0, ends=True)),
    "reversal": (8, 1.0, reversal),
    "machine": (8, 0.95, machine),
}


class Small(Pomdp):
    problem: Literal[tuple(PROBLEMS)] = param("which one")
    scale: float = param("factor on rewards", default=1.0)
    offset: float = param("added to rewards", default=0.0)
    actions, observations = 3, 2

    def tables(self):
        table = np.zeros((2, 3, 4, 5))
        for state, action in np.ndindex(2, 3):
            outcomes = PROBLEMS[self.problem][2](state, action)
            table[state, action, : len(outcomes)] = outcomes
        return {"outcomes": table}

    @staticmethod
    def initial(theta, rng):
        return random.below(rng, 2)

    @staticmethod
    def step(theta, state, action, rng):
        left, which = random.uniform(rng), -1
        while left >= 0 and which < 3:
            which += 1
            left -= theta.outcomes[state, action, which, 0]
        row = theta.outcomes[state, action, which]
        return int(row[1]), int(row[2]), row[3] * theta.scale + theta.offset, row[4]
