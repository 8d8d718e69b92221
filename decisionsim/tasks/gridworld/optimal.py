"""A prey that plays the solved game. Its memory is the policy of ``induction.best_survival``."""

from decisionsim.common.arrays import Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.solvers.model import Theta
from decisionsim.tasks.gridworld.prey import Behaviour, Percept
from decisionsim.tasks.gridworld.world import World


@helper
def act(theta: Theta, policy: Ints, world: World, view: Percept, rng: random.Rng) -> int:
    return int(policy[min(view.turns_left, len(policy)) - 1, view.cell, view.predator])


BEHAVIOUR = Behaviour(act=act)
