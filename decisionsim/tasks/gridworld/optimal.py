"""The policy with the highest chance of survival, by backward induction over (prey, predator).

It applies where both animals always see each other, so the predator's guess is always right.
"""

from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Ints
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Input
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.gridworld.params import Predator
from decisionsim.tasks.gridworld.prey import Policy, View
from decisionsim.tasks.gridworld.rules import actions_onto
from decisionsim.tasks.gridworld.world import PREFERRED, ROLLS, World, build_world

SETTLED = 1e-14
WORTHWHILE = 1e-12
"""An action must gain this much over one that heads for the goal, so that ties do not dawdle."""


@shared_setup
def solve(stored: Input, predator: Predator, may_wait: bool, max_steps: int) -> tuple[Any, Any]:
    """``policy[turns left - 1, prey, predator]`` and ``survival[prey, predator]``.

    The policy ends where further turns stop mattering; its last layer then serves for them all.
    """
    worlds = build_world(stored, None, True)
    fixed = predator.ties == "fixed"
    policy, survival, layers = _induct(
        worlds, predator.chase, predator.sprint, predator.pounce, fixed, may_wait, max_steps
    )
    return policy[:layers].copy(), survival


@helper
def _after_step(
    world: World, chase: float, pounce: bool, fixed: bool, prey: int, cell: int, value: Any
) -> float:
    """The mean of ``value`` over the predator's next cell. ``value[prey]`` is 0."""
    toward = value[world.chase[prey, PREFERRED & 1, cell]]
    if not fixed:
        toward = 0.5 * (toward + value[world.chase[prey, ~PREFERRED & 1, cell]])
    at_random = 0.0
    if not (pounce and actions_onto(world, uint64(cell), uint64(prey))):
        for roll in range(ROLLS):
            at_random += value[world.wander[roll, cell]]
    return float(chase * toward + (1 - chase) * at_random / ROLLS)


@kernel
def _induct(
    worlds: Any,
    chase: float,
    sprint: float,
    pounce: bool,
    fixed: bool,
    may_wait: bool,
    max_steps: int,
) -> tuple[Any, Any, int]:
    world = worlds[0]
    cells, free = world.cells, world.free_cells[: world.free_count]
    policy = np.empty((max_steps, cells, cells), np.uint8)
    survival = np.zeros((cells, cells))  # before the prey moves
    moved = np.zeros((cells, cells))  # after it has moved
    midway = np.zeros(cells)  # after the predator's first step
    for layer in range(max_steps):
        for prey in free:
            for cell in free:
                onward = _after_step(world, chase, pounce, fixed, prey, cell, survival[prey])
                midway[cell] = sprint * onward + (1 - sprint) * survival[prey, cell]
            midway[prey] = 0.0
            for cell in free:
                onward = _after_step(world, chase, pounce, fixed, prey, cell, midway)
                moved[prey, cell] = 1.0 if prey == world.goal else onward
            moved[prey, prey] = 0.0
        change = 0.0
        for prey in free:
            for cell in free:
                best, best_action = -1.0, 0
                for actions in (world.homeward[prey], world.exits[prey], np.uint8(15 * may_wait)):
                    for action in range(4):
                        value = moved[world.move[action, prey], cell]
                        if actions >> action & 1 and value > best + WORTHWHILE:
                            best, best_action = value, action
                best = 0.0 if cell == prey else best
                change = max(change, abs(best - survival[prey, cell]))
                survival[prey, cell], policy[layer, prey, cell] = best, best_action
        if change < SETTLED:
            break
    return policy, survival, layer + 1


@helper
def act(theta: Any, policy: Ints, world: World, view: View, rng: random.Rng) -> int:
    return int(policy[min(view.turns_left, len(policy)) - 1, view.cell, view.predator])


POLICY = Policy(act=act)
