"""A turn against a user's predator. Only its steps differ from those of ``rules.turn``."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Records
from decisionsim.common.sources import is_ours
from decisionsim.contract.params import Params
from decisionsim.contract.theta import theta_of
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper
from decisionsim.kernels.records import record
from decisionsim.solvers.model import Theta
from decisionsim.tasks.gridworld.episode import packaged_turn
from decisionsim.tasks.gridworld.params import Arena, Pursuit
from decisionsim.tasks.gridworld.rules import (
    CAUGHT,
    SURVIVED,
    TIMEOUT,
    Rules,
    State,
    has_unsafe_goal,
    predator_sees,
    remembered,
    slows_when_lost,
    sprint_chance,
    track,
)
from decisionsim.tasks.gridworld.world import ROLLS, World

STAY = 4
NO_THETA = np.zeros(1, record([("unused", np.int64)]))


_kept_theta = lru_cache(maxsize=64)(theta_of)


def theta_for(part: Params) -> Records:
    """The parameters that a user's functions get. Packaged ones have theirs in their memory."""
    return NO_THETA if is_ours(type(part).__module__) else _kept_theta(part)


def turn_of(env: type[Arena]) -> Callable[..., Any]:
    """The helper that plays a turn in this environment."""
    return turn_with(env.hunt) if env.has_own_predator() else packaged_turn


@cache
def turn_with(own_hunt: Callable[..., int]) -> Callable[..., tuple[State, int, uint64]]:
    """The helper that plays a turn against ``own_hunt``."""
    hunt = compiled(own_hunt)

    @helper
    def step(theta: Theta, world: World, view: Pursuit, rng: random.Rng) -> uint64:
        choice = hunt(theta, world, view, rng)
        for action in range(4):
            if choice == action:
                return uint64(world.move[action, view.cell])
        if choice == STAY:
            return uint64(view.cell)
        raise ValueError("hunt must return 0, 1, 2 or 3, for N, E, S or W, or 4 to stay")

    @helper
    def turn(
        theta: Theta, world: World, rules: Rules, state: State, action: uint64, rng: random.Rng
    ) -> tuple[State, int, uint64]:
        prey, predator, guess = uint64(world.move[action, state.prey]), state.predator, state.guess
        if prey == predator:
            return State(prey, action, predator, guess), CAUGHT, predator
        if prey == world.goal and not has_unsafe_goal(rules.variants):
            return State(prey, action, predator, guess), SURVIVED, predator

        sees = bool(predator_sees(world, prey, predator))
        sight, roll = uint64(world.sight[state.prey, predator]), uint64(random.below(rng, ROLLS))
        guess, is_sure = track(world, rules.variants, state, sight, (action, prey), roll)
        predator = midway = step(theta, world, _pursuit(predator, guess, sees, False), rng)
        may_sprint = midway != prey and (is_sure or not slows_when_lost(rules.variants))
        if may_sprint and random.uniform(rng) < sprint_chance(rules):
            predator = step(theta, world, _pursuit(midway, guess, sees, True), rng)
        if predator == prey:
            return State(prey, action, prey, prey), CAUGHT, midway
        after = State(prey, action, predator, remembered(rules.variants, guess, is_sure))
        return after, SURVIVED if prey == world.goal else TIMEOUT, midway

    return turn


@helper
def _pursuit(cell: uint64, guess: uint64, sees: bool, second_step: bool) -> Pursuit:
    return Pursuit(int(np.int64(cell)), int(np.int64(guess)), sees, second_step)
