"""Tiger and RockSample(7,8) as a user would write them: plain branches, and no tuning."""

from typing import NamedTuple

import numpy as np

from decisionsim import Pomdp, param
from decisionsim.tasks.kernels import random


class Tiger(Pomdp):
    name = "own_tiger"
    accuracy: float = param("chance that listening is right", default=0.85)
    max_steps: int = param("in one episode", default=20)
    actions, observations = 3, 2

    @staticmethod
    def initial(theta, rng):
        return random.below(rng, 2)

    @staticmethod
    def step(theta, state, action, rng):
        if action == 2:
            return state, state if random.uniform(rng) < theta.accuracy else 1 - state, -1.0, False
        reward = -100.0 if action == state else 10.0
        return random.below(rng, 2), random.below(rng, 2), reward, False


class Rover(NamedTuple):
    x: int
    y: int
    good: int


class RockSample(Pomdp):
    name = "own_rocksample"
    actions, observations = 13, 3

    def tables(self):
        rock_at, accuracy = np.full((7, 7), -1), np.empty((7, 7, 8))
        x, y = np.indices((7, 7))
        for rock, at in enumerate([(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)]):
            rock_at[at] = rock
            accuracy[:, :, rock] = (1 + 2 ** (-np.hypot(x - at[0], y - at[1]) / 20)) / 2
        return {"rock_at": rock_at, "accuracy": accuracy}

    @staticmethod
    def initial(theta, rng):
        return Rover(0, 3, random.below(rng, 256))

    @staticmethod
    def step(theta, state, action, rng):
        x, y, good = state
        if action == 0:
            return Rover(x, min(y + 1, 6), good), 0, 0.0, False
        if action == 1:
            return Rover(min(x + 1, 6), y, good), 0, 10.0 if x == 6 else 0.0, x == 6
        if action == 2:
            return Rover(x, max(y - 1, 0), good), 0, 0.0, False
        if action == 3:
            return Rover(max(x - 1, 0), y, good), 0, 0.0, False
        if action == 4:
            rock = theta.rock_at[x, y]
            if rock < 0:
                return state, 0, 0.0, False
            return Rover(x, y, good & ~(1 << rock)), 0, 10.0 if good >> rock & 1 else -10.0, False
        is_right = random.uniform(rng) < theta.accuracy[x, y, action - 5]
        return state, 2 if (good >> action - 5 & 1) == is_right else 1, 0.0, False
