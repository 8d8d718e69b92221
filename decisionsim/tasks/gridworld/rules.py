"""One turn of the game. The real episode and the planner's imagination both use this code.

1. The prey moves. On the predator's cell it is caught; on the goal it has survived.
2. The predator updates its guess: the true cell if it sees the prey, else one random step on.
3. It steps once or, sprinting, twice: toward the guess when chasing, else at random.
4. If it now sees the prey, the guess becomes the true cell. That matters only if the prey is
   hidden on the next turn, so it is applied then, which made a step in clutter a fifth faster.

Cells, actions and rolls are ``uint64`` throughout, which spares numba's test for negative indices.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely, select
from decisionsim.tasks.gridworld.dice import Dice, Odds, odds_of
from decisionsim.tasks.gridworld.params import Arena
from decisionsim.tasks.gridworld.world import PREDATOR_SEES, STAY, World, chase_row

TIMEOUT, CAUGHT, SURVIVED = 0, 1, 2
"""Outcomes. An episode that is still going has the outcome it would have if time ran out."""


class State(NamedTuple):
    prey: uint64
    facing: uint64
    predator: uint64
    guess: uint64


class Rules(NamedTuple):
    odds: Odds
    pounce: bool
    max_steps: int
    discount: float
    reward_turn: float
    reward_wall: float
    reward_caught: float
    reward_survived: float


def rules_of(env: Arena) -> Rules:
    reward = env.reward
    return Rules(
        odds_of(env.predator),
        env.predator.pounce,
        env.max_steps,
        env.discount,
        reward.turn,
        reward.wall,
        reward.caught,
        reward.survived,
    )


@helper
def prey_sees(world: World, state: State) -> Any:
    if not world.obscures:
        return uint64(1)
    return uint64(world.sight[state.prey, state.predator]) >> state.facing & uint64(1)


@helper
def predator_sees(world: World, prey: uint64, predator: uint64) -> Any:
    return world.sight[prey, predator] >= PREDATOR_SEES


@helper
def first_guess(world: World, prey: uint64, predator: uint64, rng: random.Rng) -> uint64:
    if predator_sees(world, prey, predator):
        return prey
    return uint64(world.free_cells[random.below(rng, world.free_count)])


@helper
def actions_onto(world: World, cell: uint64, target: uint64) -> uint64:
    """The mask of the action that leads from ``cell`` to ``target``, if there is one."""
    mask = uint64(0)
    for action in range(4):
        mask |= uint64(world.move[action, cell] == target) << uint64(action)
    return mask


@helper
def safe_actions(world: World, state: State) -> uint64:
    """Actions that meet neither a wall nor the predator. A cornered prey has to face it."""
    exits = uint64(world.exits[state.prey])
    safe = exits & ~actions_onto(world, state.prey, state.predator)
    return select(safe != 0, safe, exits)


@helper
def _predator_step(
    world: World, rules: Rules, cell: uint64, guess: uint64, prey: uint64, chases: Any, roll: uint64
) -> uint64:
    if rarely(rules.pounce) and not chases and roll != STAY and actions_onto(world, cell, prey):
        return prey
    at_random = uint64(world.wander[roll, cell])
    toward = uint64(world.chase[chase_row(world, guess, cell), roll & uint64(1), cell])
    # On the guess itself all neighbours tie, so chasing is wandering. One test covers both.
    return select((cell ^ guess) & chases, toward, at_random)


@helper
def turn(
    world: World, rules: Rules, state: State, action: uint64, dice: Dice
) -> tuple[State, int, uint64]:
    """The next state, the outcome, and where the predator's first step took it."""
    prey, predator, guess = uint64(world.move[action, state.prey]), state.predator, state.guess
    if prey == predator:
        return State(prey, action, predator, guess), CAUGHT, predator
    if prey == world.goal:
        return State(prey, action, predator, guess), SURVIVED, predator

    if world.hides and not predator_sees(world, prey, predator):
        if rarely(predator_sees(world, state.prey, predator)):
            guess = state.prey  # step 4 of the last turn, which matters only now
        guess = uint64(world.wander[dice.guess, guess])
    else:
        guess = prey
    first = _predator_step(world, rules, predator, guess, prey, dice.first_chases, dice.first)
    predator = _predator_step(world, rules, first, guess, prey, dice.second_chases, dice.second)
    if (first == prey) | (predator == prey):
        return State(prey, action, prey, prey), CAUGHT, first
    return State(prey, action, predator, guess), TIMEOUT, first


@helper
def final_reward(rules: Rules, outcome: int) -> float:
    if outcome == TIMEOUT:
        return np.float64(0.0)
    return rules.reward_survived if outcome == SURVIVED else rules.reward_caught


@helper
def sprint_chance(rules: Rules) -> float:
    return float(rules.odds.sprint_span * 2.0**-32)
