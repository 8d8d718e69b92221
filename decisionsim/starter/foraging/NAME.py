"""A forager that leaves once rewards fall below a share of the planet's first."""

import math

from decisionsim import ForagingModel, param
from decisionsim.tasks.kernels import random


class Forager(ForagingModel):
    name = "NAME"
    share: float = param("of the first reward", default=0.2, min=0, max=1, fit=(0, 1))
    beta: float = param("inverse temperature", default=20.0, min=0, max=500, fit=(0, 50))

    @staticmethod
    def stay(theta, memory, dig, rng):
        if dig.number == 1:
            memory[0] = max(dig.reward, 1.0)
        margin = dig.reward / memory[0] - theta.share
        return random.uniform(rng) < 1 / (1 + math.exp(-theta.beta * margin))
