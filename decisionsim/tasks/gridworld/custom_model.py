"""The planner's model of the game, with a user's own predator or rollouts in it."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Records
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper
from decisionsim.kernels.lanes import lookup, single
from decisionsim.solvers.model import GenerativeModel, Transition
from decisionsim.tasks.gridworld.episode import as_action
from decisionsim.tasks.gridworld.model import (
    PACKAGED,
    Game,
    Particle,
    particle_of,
    state_of,
    transition,
)
from decisionsim.tasks.gridworld.params import Arena
from decisionsim.tasks.gridworld.predator import theta_for, turn_with
from decisionsim.tasks.gridworld.prey import Imagined, Imagining
from decisionsim.tasks.gridworld.rules import CAUGHT, SURVIVED


class CustomTheta(NamedTuple):
    """The parameters of users' functions, and the guided planner's values: ``Game.own``."""

    predator_theta: Records  # of length 1
    prey_theta: Records
    guide: Any


def theta_of(prey: Imagining, env: Arena, guide: Any = 0) -> CustomTheta:
    """The parameters that the functions of ``imagined_model`` get."""
    hunter = prey.imagined_hunter(env) or prey
    return CustomTheta(theta_for(hunter), theta_for(prey), guide)


def imagined_model(prey: Imagining, env: Arena) -> GenerativeModel:
    """The packaged model, with whichever ``hunt`` and ``roll_out`` the prey imagines."""
    hunter = prey.imagined_hunter(env)
    model = PACKAGED._replace(step=_step_by(type(hunter).hunt)) if hunter else PACKAGED
    if not prey.has_own_rollouts():
        return model
    return model._replace(step=_with_walls(model.step), rollout=_rollout_by(type(prey).roll_out))


@cache
def _step_by(hunt: Callable[..., int]) -> Callable[..., Any]:
    turn = turn_with(hunt)

    @helper
    def own_step(game: Game, before: Particle, action: int, rng: random.Rng) -> Transition:
        theta, world = game.own.predator_theta[0], lookup(game.worlds, before.map)
        state, outcome, _ = turn(theta, world, game.rules, state_of(before), uint64(action), rng)
        after = particle_of(game, before.map, state)
        return transition(game, after, outcome == CAUGHT, outcome == SURVIVED)

    return own_step


@cache
def _with_walls(plain: Callable[..., Any]) -> Callable[..., Any]:
    @helper
    def step_or_bump(game: Game, before: Particle, action: int, rng: random.Rng) -> Transition:
        after, observation, reward, done = plain(game, before, action, rng)
        if after.prey == before.prey:
            reward += single(game.rules.reward_wall)
        return after, observation, reward, done

    return step_or_bump


@cache
def _rollout_by(own_roll_out: Callable[..., int]) -> Callable[..., int]:
    roll_out = compiled(own_roll_out)

    @helper
    def own_rollout(game: Game, at: Particle, rng: random.Rng) -> int:
        theta, world = game.own.prey_theta[0], lookup(game.worlds, at.map)
        view = Imagined(
            int(np.int64(at.prey)), int(np.int64(at.facing)), int(np.int64(at.predator))
        )
        return int(np.int64(as_action(roll_out(theta, world, view, rng))))

    return own_rollout
