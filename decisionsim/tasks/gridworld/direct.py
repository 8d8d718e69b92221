"""A prey that walks a fixed path. Its memory is the path's actions."""

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.solvers.model import Theta
from decisionsim.tasks.gridworld.prey import Behaviour, Percept
from decisionsim.tasks.gridworld.world import World


@helper
def act(theta: Theta, actions: bytes, world: World, view: Percept, rng: random.Rng) -> int:
    return actions[view.turn]


BEHAVIOUR = Behaviour(act=act)
