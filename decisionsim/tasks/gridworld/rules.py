"""One turn of the game. The real episode and the planner's imagination both use this code.

1. The prey moves. On the predator's cell it is caught; on the goal it has survived.
2. The predator updates its guess: the true cell if it sees the prey, else one random step on.
3. It steps once or, sprinting, twice: toward the guess when chasing, else at random.
4. If it now sees the prey, the guess becomes the true cell. That matters only if the prey is
   hidden on the next turn, so it is applied then, which saves a look-up.

``hunt`` and ``ending`` have no branch on the state, so they also compile for lanes of states.
Cells, actions and rolls are ``uint64`` throughout, which spares numba's test for negative indices.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import foresee, helper, rarely, select
from decisionsim.kernels.lanes import Lanes, lookup, unsigned
from decisionsim.tasks.gridworld.dice import Dice, Odds, odds_of
from decisionsim.tasks.gridworld.params import Arena
from decisionsim.tasks.gridworld.world import (
    NEXT_TO,
    PREDATOR_SEES,
    SAFE_SHIFT,
    SEEN_AFTER_SHIFT,
    STAY,
    World,
    chase_row,
)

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
def prey_sees(world: World, state: State) -> uint64:
    return uint64(lookup(world.sight, state.prey, state.predator) >> state.facing & uint64(1))


@helper
def predator_sees(world: World, prey: uint64, predator: uint64) -> bool:
    return bool(lookup(world.sight, prey, predator) & PREDATOR_SEES)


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
    return uint64(lookup(world.sight, state.prey, state.predator) >> SAFE_SHIFT & 15)


@helper
def bit_of(action: Lanes) -> Lanes:
    """``1 << action``, which takes longer in lanes of 16 bits."""
    low = unsigned((action & 1) + 1)
    return select(action & 2 != 0, unsigned(low << 2), low)


@helper
def _predator_step(
    world: World, rules: Rules, cell: Lanes, guess: Lanes, prey: Lanes, chases: Lanes, roll: Lanes
) -> Lanes:
    toward = unsigned(chase_row(world, guess, cell) + (roll & 1))
    # On the guess itself all neighbours tie, so chasing is wandering.
    target = lookup(world.steps, select(chases & (cell != guess), toward, roll), cell)
    if rarely(rules.pounce):
        in_reach = (lookup(world.sight, prey, cell) & NEXT_TO != 0) & (roll != STAY)
        target = select(chases, target, select(in_reach, prey, target))
    return target


@helper
def hunt(
    world: World,
    rules: Rules,
    hides: bool,
    before: Any,
    sight: Lanes,
    moved: tuple[Lanes, Lanes],
    dice: Dice,
) -> tuple[Lanes, Lanes, Lanes]:
    """The predator's new guess, and its cell after each of its steps.

    ``sight`` belongs to the state ``before``, and ``moved`` is the prey's action and its new cell.
    ``hides`` may be false if the predator never loses sight of the prey.
    """
    action, prey = moved
    guess = prey
    if hides:
        last = foresee(sight & PREDATOR_SEES != 0, before.prey, before.guess)
        is_seen = sight >> SEEN_AFTER_SHIFT & bit_of(action) != 0
        guess = foresee(is_seen, prey, lookup(world.steps, dice.guess, last))
    cell = before.predator
    first = _predator_step(world, rules, cell, guess, prey, dice.first_chases, dice.first)
    second = _predator_step(world, rules, first, guess, prey, dice.second_chases, dice.second)
    return guess, first, second


@helper
def ending(
    prey: Lanes, goal: uint64, before: Lanes, first: Lanes, second: Lanes
) -> tuple[Lanes, Lanes]:
    """Whether the prey is caught, and whether it has survived, given the predator's three cells."""
    is_reached = ((first == prey) | (second == prey)) & (prey != goal)
    return (prey == before) | is_reached, (prey == goal) & (prey != before)


@helper
def turn(
    world: World, rules: Rules, state: State, action: uint64, dice: Dice
) -> tuple[State, int, uint64]:
    """The next state, the outcome, and where the predator's first step took it."""
    prey, predator = lookup(world.move, action, state.prey), state.predator
    sight = lookup(world.sight, state.prey, predator)
    guess, first, second = hunt(world, rules, world.hides, state, sight, (action, prey), dice)
    is_caught, has_survived = ending(prey, world.goal, predator, first, second)
    if has_survived or prey == predator:  # the predator does not move
        return State(prey, action, predator, guess), CAUGHT if is_caught else SURVIVED, predator
    if is_caught:
        return State(prey, action, prey, prey), CAUGHT, first
    return State(prey, action, second, guess), TIMEOUT, first


@helper
def final_reward(rules: Rules, outcome: int) -> float:
    if outcome == TIMEOUT:
        return np.float64(0.0)
    return rules.reward_survived if outcome == SURVIVED else rules.reward_caught


@helper
def sprint_chance(rules: Rules) -> float:
    return float(rules.odds.sprint_span * 2.0**-32)
