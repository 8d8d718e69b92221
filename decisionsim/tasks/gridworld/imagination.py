"""The game that a planner imagines: its predator and its rollouts may be a user's own."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Records
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper
from decisionsim.solvers.model import GenerativeModel
from decisionsim.tasks.gridworld.episode import as_action
from decisionsim.tasks.gridworld.model import model_of
from decisionsim.tasks.gridworld.params import Arena
from decisionsim.tasks.gridworld.predator import theta_for, turn_with
from decisionsim.tasks.gridworld.prey import Imagined, Imagining
from decisionsim.tasks.gridworld.rules import Rules, State
from decisionsim.tasks.gridworld.world import World


class Own(NamedTuple):
    """``Game.own``."""

    predator_theta: Records  # of length 1
    prey_theta: Records
    guide: Any  # for pomcp


def own_of(prey: Imagining, env: Arena, guide: Any = 0) -> Own:
    hunter = prey.imagined_hunter(env) or prey
    return Own(theta_for(hunter), theta_for(prey), guide)


def imagined_model(prey: Imagining, env: Arena) -> GenerativeModel:
    hunter = prey.imagined_hunter(env)
    turn = _turn_by(type(hunter).hunt) if hunter else None
    return model_of(turn, _policy_by(type(prey).roll_out) if prey.has_own_rollouts() else None)


@cache
def _turn_by(hunt: Callable[..., int]) -> Callable[..., Any]:
    own_turn = turn_with(hunt)

    @helper
    def turn(
        own: Own, world: World, rules: Rules, state: State, action: uint64, rng: random.Rng
    ) -> tuple[State, int, uint64]:
        return own_turn(own.predator_theta[0], world, rules, state, action, rng)

    return turn


@cache
def _policy_by(own_roll_out: Callable[..., int]) -> Callable[..., uint64]:
    roll_out = compiled(own_roll_out)

    @helper
    def policy(own: Own, world: World, state: State, rng: random.Rng) -> uint64:
        view = Imagined(
            int(np.int64(state.prey)), int(np.int64(state.facing)), int(np.int64(state.predator))
        )
        return as_action(roll_out(own.prey_theta[0], world, view, rng))

    return policy
