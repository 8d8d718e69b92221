"""A prey crosses a hexagon of hexagonal cells, from one corner to the opposite one.

decisionsim sweep -m --config-dir examples/arenas/conf task=pomdp env=hexagonal_arena \
    env.sight=1,4 agent.simulations=10,300 replicates=20
"""

from typing import NamedTuple

import numpy as np

from decisionsim import Pomdp, param
from decisionsim.tasks.kernels import random

MOVES = ((1, 0), (1, -1), (0, -1), (-1, 0), (-1, 1), (0, 1))
"""In axial coordinates (q, r), anticlockwise from the east."""


class State(NamedTuple):
    prey: int  # each is a cell's number
    predator: int


def step_toward(theta, cell, target, is_aimed, rng):
    """An action onto a neighbour nearest ``target`` or, if it is not aimed, onto any."""
    best, chosen = np.inf, 0
    for action in range(6):
        onto = theta.leads_to[cell, action]
        score = random.uniform(rng) + (theta.distance[onto, target] if is_aimed else 0)
        if onto != cell and score < best:
            best, chosen = score, action
    return chosen


def sighting(theta, prey, predator):
    return predator + 1 if theta.distance[prey, predator] <= theta.sight else 0


class HexagonalArena(Pomdp):
    """The observation is 1 + the predator's cell, or 0 while it is out of sight."""

    name = "hexagonal_arena"
    radius: int = param("cells from the centre to a corner", default=5, min=2, max=15)
    chase: float = param("chance that a step goes toward the prey", default=0.5, min=0, max=1)
    sight: int = param("cells within which the prey sees the predator", default=4, min=0)
    actions = 6

    @property
    def observations(self):
        return 3 * self.radius * (self.radius + 1) + 2

    def tables(self):
        span = range(-self.radius, self.radius + 1)
        cells = [(q, r) for q in span for r in span if abs(q + r) <= self.radius]
        number = {cell: n for n, cell in enumerate(cells)}
        cubes = np.array([(q, r, -q - r) for q, r in cells])
        return {
            "start": number[-self.radius, 0],
            "goal": number[self.radius, 0],
            "den": number[0, 0],
            "leads_to": [  # [cell, action]
                [number.get((q + dq, r + dr), number[q, r]) for dq, dr in MOVES] for q, r in cells
            ],
            "distance": np.abs(cubes[:, None] - cubes).max(axis=2),  # [cell, cell]
        }

    @staticmethod
    def initial(theta, rng):
        return State(theta.start, theta.den)

    @staticmethod
    def step(theta, state, action, rng):
        prey, predator = theta.leads_to[state.prey, action], state.predator
        if prey != predator:
            if prey == theta.goal:
                return State(prey, predator), 0, 1000.0, True
            chases = random.uniform(rng) < theta.chase
            predator = theta.leads_to[predator, step_toward(theta, predator, prey, chases, rng)]
        reward = -100.0 if prey == predator else -1.0
        return State(prey, predator), sighting(theta, prey, predator), reward, prey == predator

    @staticmethod
    def legal(theta, state, action):
        return theta.leads_to[state.prey, action] != state.prey

    @staticmethod
    def rollout(theta, state, rng):
        return step_toward(theta, state.prey, theta.goal, True, rng)
