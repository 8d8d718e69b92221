"""A prey that walks a fixed path. Its memory is the path's actions."""

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.solvers.model import Theta
from decisionsim.tasks.gridworld.prey import Policy, View
from decisionsim.tasks.gridworld.world import World


@helper
def act(theta: Theta, actions: bytes, world: World, view: View, rng: random.Rng) -> int:
    return actions[view.turn]


POLICY = Policy(act=act)
