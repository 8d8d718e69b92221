"""One turn of the game. Real episodes and the planner's simulations both use this code.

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
from decisionsim.kernels.jit import foresee, helper, select
from decisionsim.kernels.lanes import Lanes, lookup, unsigned
from decisionsim.kernels.masks import one_of_four
from decisionsim.tasks.gridworld.maps import MAX_SIZE
from decisionsim.tasks.gridworld.params import Arena
from decisionsim.tasks.gridworld.turn_randomness import Draws, Odds, odds_of
from decisionsim.tasks.gridworld.world import (
    NEXT_TO,
    PREDATOR_SEES,
    PREFERRED,
    ROLLS,
    SEEN_AFTER_SHIFT,
    STAY,
    World,
    chase_row,
)

TIMEOUT, CAUGHT, SURVIVED = 0, 1, 2
"""Outcomes. An episode that is still going has the outcome it would have if time ran out."""
SURE = MAX_SIZE**2
"""Added to the guess of a predator that lingers, while that is where it last saw the prey."""


class State(NamedTuple):
    """The true state: both animals' cells, the prey's last action and the predator's guess."""

    prey: uint64
    facing: uint64
    predator: uint64
    guess: uint64


class Variants(NamedTuple):
    """Rules of the paper's text or its authors' code that are off by default."""

    pounce: bool
    lingers: bool
    slows_when_lost: bool
    bars_return: bool
    barred_step_chases: bool  # which kind of second step may not return
    unsafe_goal: bool


ALL_OFF = Variants(*[False] * len(Variants._fields))


class Rules(NamedTuple):
    """An environment's settings as the kernels take them."""

    odds: Odds
    variants: Variants | None  # None if all are off; numba then compiles none of their code
    leak: bool
    max_steps: int
    discount: float
    reward_turn: float
    reward_wall: float
    reward_caught: float
    reward_survived: float


def rules_of(env: Arena) -> Rules:
    """The rules of an environment."""
    reward, predator = env.reward, env.predator
    variants = Variants(
        predator.pounce,
        predator.lingers,
        not predator.sprints_when_lost,
        predator.no_return != "none",
        predator.no_return == "chase",
        not env.safe_goal,
    )
    return Rules(
        odds_of(predator),
        variants if any(variants) else None,
        env.leak,
        env.max_steps,
        env.discount,
        reward.turn,
        reward.wall,
        reward.caught,
        reward.survived,
    )


@helper
def slows_when_lost(variants: Variants | None) -> bool:
    """Whether a predator that has lost the prey stops sprinting."""
    return variants is not None and variants.slows_when_lost


@helper
def has_unsafe_goal(variants: Variants | None) -> bool:
    """Whether the prey can still be caught on the goal."""
    return variants is not None and variants.unsafe_goal


@helper
def prey_sees(world: World, state: State) -> uint64:
    """1 if the prey sees the predator, and else 0."""
    return uint64(lookup(world.sight, state.prey, state.predator) >> state.facing & uint64(1))


@helper
def predator_sees(world: World, prey: uint64, predator: uint64) -> bool:
    """Whether a predator in one cell sees a prey in the other."""
    return bool(lookup(world.sight, prey, predator) & PREDATOR_SEES)


@helper
def first_guess(world: World, prey: uint64, predator: uint64, rng: random.Rng) -> uint64:
    """The predator's guess at the start: the prey's cell if in sight, and else any free one."""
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
def bit_of(action: Lanes) -> Lanes:
    """``1 << action``, which takes longer in lanes of 16 bits."""
    low = unsigned((action & 1) + 1)
    return select(action & 2 != 0, unsigned(low << 2), low)


@helper
def _step(world: World, cell: Lanes, guess: Lanes, chases: Lanes, roll: Lanes) -> Lanes:
    toward = unsigned(chase_row(world, guess, cell) + (roll & 1))
    # On the guess itself all neighbours tie, so chasing is wandering.
    return lookup(world.steps, select(chases & (cell != guess), toward, roll), cell)


@helper
def _appeal(is_open: Lanes, chases: Lanes, gain: Lanes) -> Lanes:
    return select(is_open != 0, select(chases, unsigned(gain), unsigned(1)), unsigned(0))


@helper
def _way_to(neighbour: Lanes, cell: Lanes, exits: Lanes) -> Lanes:
    """The bit of the action from ``cell`` to ``neighbour``. The exits tell E from N at width 1."""
    up = select((neighbour == cell + 1) & (exits & 2 != 0), unsigned(2), unsigned(1))
    down = select((neighbour + 1 == cell) & (exits & 8 != 0), unsigned(8), unsigned(4))
    return select(neighbour > cell, up, select(neighbour < cell, down, unsigned(0)))


@helper
def _step_onward(
    world: World, origin: Lanes, cell: Lanes, guess: Lanes, chases: Lanes, roll: Lanes
) -> Lanes:
    """``_step`` with ``origin`` closed. In a dead end the predator stays."""
    exits = lookup(world.exits, cell)
    exits = unsigned(exits & (_way_to(origin, cell, exits) ^ 15))
    # How far the guess lies to the east and to the north, plus MAX_SIZE.
    offset = unsigned(lookup(world.yx, guess) + unsigned(0x101 * MAX_SIZE) - lookup(world.yx, cell))
    east, north = unsigned(offset & 0xFF), unsigned(offset >> 8)
    n, s = _appeal(exits & 1, chases, north), _appeal(exits & 4, chases, 2 * MAX_SIZE - north)
    e, w = _appeal(exits & 2, chases, east), _appeal(exits & 8, chases, 2 * MAX_SIZE - east)
    along, across = select(n > s, n, s), select(e > w, e, w)
    top = select(along > across, along, across)
    best = unsigned(n == top) + 2 * unsigned(e == top) + 4 * unsigned(s == top)
    best = unsigned(best + 8 * unsigned(w == top))
    preferred = unsigned(best > 1) + unsigned(best > 3) + unsigned(best > 7)
    drawn = one_of_four(best, unsigned((2 * roll + 1) * (2**15 // ROLLS)))
    action = select(roll == PREFERRED, unsigned(preferred), unsigned(drawn))
    return select((top == 0) | (roll == STAY), cell, lookup(world.move, action, cell))


@helper
def _pounced(
    world: World, cell: Lanes, target: Lanes, prey: Lanes, chases: Lanes, roll: Lanes
) -> Lanes:
    in_reach = (lookup(world.sight, prey, cell) & NEXT_TO != 0) & (roll != STAY)
    return select(chases, target, select(in_reach, prey, target))


@helper
def track(
    world: World,
    variants: Variants | None,
    before: Any,
    sight: Lanes,
    moved: tuple[Lanes, Lanes],
    roll: Lanes,
) -> tuple[Lanes, Lanes]:
    """The predator's guess once the prey has moved, and whether it is sure of it, or lost."""
    action, prey = moved
    last = foresee(sight & PREDATOR_SEES != 0, before.prey, before.guess)
    is_seen = sight >> SEEN_AFTER_SHIFT & bit_of(action) != 0
    if variants is not None and variants.lingers:
        was_sure, last = (sight & PREDATOR_SEES != 0) | (last >= SURE), unsigned(last & SURE - 1)
        stays = was_sure & (lookup(world.sight, last, before.predator) & PREDATOR_SEES != 0)
        hidden = select(stays, last, lookup(world.steps, roll, last))
        return select(is_seen, prey, hidden), is_seen | stays
    return foresee(is_seen, prey, lookup(world.steps, roll, last)), is_seen


@helper
def remembered(variants: Variants | None, guess: Lanes, is_sure: Lanes) -> Lanes:
    """The guess as a state holds it."""
    if variants is not None and variants.lingers:
        return select(is_sure, unsigned(guess + SURE), guess)
    return guess


@helper
def hunt(
    world: World,
    variants: Variants | None,
    hides: bool,
    before: Any,
    sight: Lanes,
    moved: tuple[Lanes, Lanes],
    draws: Draws,
) -> tuple[Lanes, Lanes, Lanes]:
    """The predator's new guess, and its cell after each of its steps.

    ``sight`` belongs to the state ``before``, and ``moved`` is the prey's action and its new cell.
    ``hides`` may be false if the predator never loses sight of the prey.
    """
    prey, cell = moved[1], before.predator
    guess, is_sure = prey, prey == prey
    if hides:
        guess, is_sure = track(world, variants, before, sight, moved, draws.guess)
    first = _step(world, cell, guess, draws.first_chases, draws.first)
    if variants is not None and variants.pounce:
        first = _pounced(world, cell, first, prey, draws.first_chases, draws.first)
    chases = draws.second_chases
    second = _step(world, first, guess, chases, draws.second)
    if variants is not None and variants.bars_return:
        onward = _step_onward(world, cell, first, guess, chases, draws.second)
        second = select(unsigned(chases) == unsigned(variants.barred_step_chases), onward, second)
    if variants is not None and variants.pounce:
        second = _pounced(world, first, second, prey, chases, draws.second)
    if slows_when_lost(variants):
        second = select(is_sure, second, first)
    return remembered(variants, guess, is_sure), first, second


@helper
def ending(
    variants: Variants | None, prey: Lanes, goal: uint64, before: Lanes, first: Lanes, second: Lanes
) -> tuple[Lanes, Lanes]:
    """Whether the prey is caught, and whether it has survived, given the predator's three cells."""
    is_reached, has_arrived = (first == prey) | (second == prey), (prey == goal) & (prey != before)
    if has_unsafe_goal(variants):
        return (prey == before) | is_reached, has_arrived & (first != prey) & (second != prey)
    return (prey == before) | (is_reached & (prey != goal)), has_arrived


@helper
def turn(
    world: World, rules: Rules, state: State, action: uint64, draws: Draws
) -> tuple[State, int, uint64]:
    """The next state, the outcome, and where the predator's first step took it."""
    prey, predator = lookup(world.move, action, state.prey), state.predator
    sight = lookup(world.sight, state.prey, predator)
    guess, first, second = hunt(
        world, rules.variants, world.hides, state, sight, (action, prey), draws
    )
    is_caught, has_survived = ending(rules.variants, prey, world.goal, predator, first, second)
    if has_survived or prey == predator:  # the predator's steps no longer matter
        return State(prey, action, predator, guess), CAUGHT if is_caught else SURVIVED, predator
    if is_caught:
        return State(prey, action, prey, prey), CAUGHT, first
    return State(prey, action, second, guess), TIMEOUT, first


@helper
def final_reward(rules: Rules, outcome: int) -> float:
    """The reward for how an episode ended."""
    if outcome == TIMEOUT:
        return np.float64(0.0)
    return rules.reward_survived if outcome == SURVIVED else rules.reward_caught


@helper
def sprint_chance(rules: Rules) -> float:
    """The chance that the predator takes a second step."""
    return float(rules.odds.sprint_span * 2.0**-32)
