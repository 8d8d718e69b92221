"""The compiled moves of ``agent=direct`` and ``agent=optimal``, which neither plan nor learn."""

from decisionsim.common.arrays import Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.solvers.model import Theta
from decisionsim.tasks.gridworld.prey import Behaviour, Percept
from decisionsim.tasks.gridworld.world import World


@helper
def walk(theta: Theta, actions: bytes, world: World, view: Percept, rng: random.Rng) -> int:
    """Take the next action of a fixed path."""
    return actions[view.turn]


@helper
def look_up(theta: Theta, policy: Ints, world: World, view: Percept, rng: random.Rng) -> int:
    """Take the action that the policy of ``induction.best_survival`` gives."""
    return int(policy[min(view.turns_left, len(policy)) - 1, view.cell, view.predator])


DIRECT, OPTIMAL = Behaviour(act=walk), Behaviour(act=look_up)
