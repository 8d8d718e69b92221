"""A prey crosses one of the gridworld's maps while two predators hunt it by scent.

decisionsim sweep -m --config-dir examples/arenas/conf task=pomdp env=two_predators \
    env.entropy=0.0,0.5 agent.simulations=10,300 replicates=20
"""

from typing import NamedTuple

import numpy as np

from decisionsim import Pomdp, param
from decisionsim.tasks.gridworld import generate_map
from decisionsim.tasks.kernels import random

MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))


class State(NamedTuple):
    prey: int  # each is a number among the free cells
    first: int
    second: int


def hunt(theta, predator, prey, rng):
    """One step or two, each toward the prey or at random."""
    for _ in range(2 if random.uniform(rng) < theta.sprint else 1):
        chases = random.uniform(rng) < theta.chase
        best, chosen = np.inf, predator
        for onto in theta.leads_to[predator]:
            # Noise below 1 breaks ties among squared distances, or alone decides.
            score = random.uniform(rng) + (theta.squared[onto, prey] if chases else 0)
            if onto != predator and score < best:
                best, chosen = score, onto
        predator = chosen
        if predator == prey:
            break
    return predator


def sighting(theta, prey, predator):
    return predator + 1 if theta.squared[prey, predator] <= theta.sight**2 else 0


def showing(theta, prey, seen, rng):
    """A predator's cell that gives the sighting ``seen``."""
    while not seen:
        cell = random.below(rng, len(theta.leads_to))
        if not sighting(theta, prey, cell):
            return cell
    return seen - 1


class TwoPredators(Pomdp):
    """Actions: north, east, south, west. The observation is the two sightings, as one number."""

    name = "two_predators"
    entropy: float = param("clutter, in bits of the blocked share", default=0.5, min=0, max=0.9)
    map: int = param("number of the generated layout", default=0, min=0)
    chase: float = param("chance that a step goes toward the prey", default=0.75, min=0, max=1)
    sprint: float = param("chance of a second step in a turn", default=0.25, min=0, max=1)
    sight: float = param("distance within which the prey sees a predator", default=5.0, min=0)
    actions = 4

    @property
    def observations(self):
        return (np.count_nonzero(~generate_map(self.entropy, self.map).blocked) + 1) ** 2

    def tables(self):
        blocked, start, goal = generate_map(self.entropy, self.map)
        places = np.argwhere(~blocked)[:, ::-1]
        number = {(x, y): n for n, (x, y) in enumerate(places)}
        leads_to = np.array(
            [[number.get((x + dx, y + dy), n) for dx, dy in MOVES] for (x, y), n in number.items()]
        )
        to_goal = np.where(np.arange(len(places)) == number[goal], 0, len(places))
        for _ in places:
            to_goal = np.minimum(to_goal, to_goal[leads_to].min(axis=1) + 1)
        return {
            "start": number[start],
            "leads_to": leads_to,  # [cell, action]
            "to_goal": to_goal,  # [cell]
            "squared": ((places[:, None] - places) ** 2).sum(axis=2),  # [cell, cell] distance
            "dens": np.flatnonzero((places[:, 1] > 7) & (to_goal > 0) & (to_goal < len(places))),
        }

    @staticmethod
    def initial(theta, rng):
        first, second = random.below(rng, len(theta.dens)), random.below(rng, len(theta.dens))
        return State(theta.start, theta.dens[first], theta.dens[second])

    @staticmethod
    def step(theta, state, action, rng):
        prey, first, second = theta.leads_to[state.prey, action], state.first, state.second
        if prey != first and prey != second:
            if theta.to_goal[prey] == 0:
                return State(prey, first, second), 0, 1000.0, True
            first, second = hunt(theta, first, prey, rng), hunt(theta, second, prey, rng)
        base, caught = len(theta.leads_to) + 1, prey in (first, second)
        observation = sighting(theta, prey, first) * base + sighting(theta, prey, second)
        return State(prey, first, second), observation, -100.0 if caught else -1.0, caught

    @staticmethod
    def legal(theta, state, action):
        return theta.leads_to[state.prey, action] != state.prey

    @staticmethod
    def rollout(theta, state, rng):
        """Head for the goal."""
        best, chosen = np.inf, 0
        for action in range(4):
            score = theta.to_goal[theta.leads_to[state.prey, action]] + random.uniform(rng)
            if score < best:
                best, chosen = score, action
        return chosen

    @staticmethod
    def refill(theta, state, action, observation, rng):
        """A sighting tells more than a thousand particles can have foreseen."""
        prey = theta.leads_to[state.prey, action]
        first, second = divmod(observation, len(theta.leads_to) + 1)
        return State(prey, showing(theta, prey, first, rng), showing(theta, prey, second, rng))
