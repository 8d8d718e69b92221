"""The game in which both animals always see each other, solved by backward induction.

The predator's guess is then always right, so a state is (prey, predator). ``optimal`` plays the
solution, and ``pomcp`` values the leaves of its search by it.
"""

from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Input
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.gridworld.params import Predator, Rewards
from decisionsim.tasks.gridworld.world import PREFERRED, World, build_world, chase_row

SETTLED = 1e-14
WORTHWHILE = 1e-12
"""An action must gain this much over one that heads for the goal, so that ties do not dawdle."""
CLOSE_ENOUGH = 1e-5
"""Of the rewards' range: a search gains nothing from finer values."""


class OpenGame(NamedTuple):
    """The rules and payoffs of the fully observed game."""

    chase: float
    sprint: float
    pounce: bool
    fixed_ties: bool
    may_wait: bool  # whether the prey may walk into a wall
    discount: float = 1.0  # with these four, a value is the chance of surviving
    turn: float = 0.0
    caught: float = 0.0
    survived: float = 1.0


class Values(NamedTuple):
    """Expected returns of best play, by ``[prey, predator]``."""

    before: Floats  # the prey's move
    after: Floats  # it, and so of the action that leads there


def _game(predator: Predator, may_wait: bool, *payoffs: float) -> OpenGame:
    fixed = predator.ties == "fixed"
    return OpenGame(predator.chase, predator.sprint, predator.pounce, fixed, may_wait, *payoffs)


@shared_setup
def best_survival(
    stored: Input, predator: Predator, may_wait: bool, max_steps: int
) -> tuple[Ints, Floats]:
    """``policy[turns left - 1, prey, predator]`` and ``survival[prey, predator]``.

    The policy ends where further turns stop mattering; its last layer then serves for them all.
    """
    worlds = build_world(stored, None, True)
    cells = int(worlds[0]["cells"])
    policy = np.zeros((max_steps, cells, cells), np.uint8)
    values, turns = _induct(worlds, _game(predator, may_wait), max_steps, SETTLED, policy)
    return policy[:turns].copy(), values.before


@shared_setup
def best_returns(
    stored: Input, predator: Predator, reward: Rewards, discount: float, max_steps: int
) -> Values:
    """The expected discounted returns of best play."""
    worlds = build_world(stored, None, True)
    cells = int(worlds[0]["cells"])
    game = _game(predator, False, discount, reward.turn, reward.caught, reward.survived)
    last_policy = np.zeros((1, cells, cells), np.uint8)
    values, _ = _induct(worlds, game, max_steps, CLOSE_ENOUGH * reward.span, last_policy)
    return Values(*(each.astype(np.float32) for each in values))


@kernel
def _induct(
    worlds: Records, game: OpenGame, max_turns: int, tolerance: float, policy: Ints
) -> tuple[Values, int]:
    world = worlds[0]
    cells, free = world.cells, world.free_cells[: world.free_count]
    values = Values(np.zeros((cells, cells)), np.zeros((cells, cells)))
    rows, scratch = np.zeros((cells, cells), np.uint16), np.zeros((2, cells))
    for prey in free:
        for cell in free:
            rows[prey, cell] = chase_row(world, prey, cell)
    for turn in range(max_turns):
        for prey in free:
            _let_predator_move(world, game, prey, rows[prey], values, scratch)
        if _let_prey_choose(world, game, values, policy[min(turn, len(policy) - 1)]) < tolerance:
            break
    return values, turn + 1


@helper
def _mean_after_step(
    world: World, game: OpenGame, prey: int, cell: int, row: int, value: Floats
) -> float:
    """The mean of ``value`` over the predator's next cell. ``row`` is its ``chase_row``."""
    preferred = np.int64(row) + (PREFERRED & 1)
    other = preferred if game.fixed_ties else np.int64(row) + (~PREFERRED & 1)
    toward = value[world.steps[preferred, cell]] + value[world.steps[other, cell]]
    total, exits, can_pounce = 0.0, 0, False
    for action in range(4):
        onto = world.move[action, cell]
        total += value[onto] if onto != cell else 0.0
        exits += onto != cell
        can_pounce |= onto == prey
    at_random = total / exits if exits else value[cell]
    if game.pounce and can_pounce:
        at_random = value[prey]
    return float(game.chase * toward / 2 + (1 - game.chase) * at_random)


@helper
def _let_predator_move(
    world: World, game: OpenGame, prey: int, rows: Ints, values: Values, scratch: Floats
) -> None:
    """Fill ``values.after[prey]`` from ``values.before[prey]``."""
    free, at_end, midway = world.free_cells[: world.free_count], scratch[0], scratch[1]
    for cell in free:
        at_end[cell] = game.discount * values.before[prey, cell]
    at_end[prey] = game.caught
    for cell in free:
        onward = _mean_after_step(world, game, prey, cell, rows[cell], at_end)
        midway[cell] = game.sprint * onward + (1 - game.sprint) * at_end[cell]
    midway[prey] = game.caught
    for cell in free:
        onward = _mean_after_step(world, game, prey, cell, rows[cell], midway)
        values.after[prey, cell] = game.turn + (game.survived if prey == world.goal else onward)
    values.after[prey, prey] = game.turn + game.caught


@helper
def _let_prey_choose(world: World, game: OpenGame, values: Values, policy: Ints) -> float:
    """Fill ``values.before`` and ``policy`` from ``values.after``. Returns the largest change."""
    free, change = world.free_cells[: world.free_count], 0.0
    for prey in free:
        exits = world.exits[prey]
        allowed = np.uint8(15) if game.may_wait or not exits else exits
        for cell in free:
            best, best_action = -np.inf, 0
            for actions in (world.homeward[prey], exits, allowed):
                for action in range(4):
                    if actions >> action & 1:
                        value = values.after[world.move[action, prey], cell]
                        if value > best + WORTHWHILE:
                            best, best_action = value, action
            if cell != prey:
                change = max(change, abs(best - values.before[prey, cell]))
                values.before[prey, cell], policy[prey, cell] = best, best_action
    return change
