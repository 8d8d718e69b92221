"""Hybrid control: habit in enclosed places, planning in open ones (Eq. 7 and 8 of the paper).

A cell is a transition point when the gradient of eigencentrality is steeper there than in the cell
before and the cell after. There, a rise of more than epsilon starts planning and a fall ends it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Input
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.solvers.model import Theta
from decisionsim.tasks.gridworld import habit, measures
from decisionsim.tasks.gridworld.habit import Habits
from decisionsim.tasks.gridworld.maps import grid_of
from decisionsim.tasks.gridworld.prey import Behaviour, Percept, PreyMemory
from decisionsim.tasks.gridworld.world import World

PLANNING = -1
"""In place of a position in the library's actions."""


class Arbiter(NamedTuple):
    """What decides between habit and planning."""

    centrality: Floats  # [cell]
    steepness: Floats  # [cell] length of its gradient
    epsilon: float
    against_all_neighbours: bool
    before: Ints  # [1] the prey's last cell
    planned: Ints  # [1] moves of this episode that came from a search


class HybridMemory(NamedTuple):
    """The memories of the habit and of the planner, and what decides between them."""

    habits: Habits
    planner: PreyMemory
    arbiter: Arbiter


SCALES: dict[str, Callable[[Floats], Any]] = {"max": np.max, "length": np.linalg.norm, "sd": np.std}
"""What "normalized" may mean: eigencentrality is divided by one of these of itself."""


@shared_setup
def arbiter_of(
    stored: Input,
    epsilon: float,
    against_all_neighbours: bool,
    scale: str = "max",
    one_sided: bool = False,
) -> Arbiter:
    """The arbiter of one map, under one reading of the paper's rule."""
    centrality = measures.eigencentrality(grid_of(stored))
    centrality /= SCALES[scale](centrality) or 1
    return Arbiter(
        centrality.ravel(),
        measures.steepness(centrality, one_sided=one_sided).ravel(),
        epsilon,
        against_all_neighbours,
        np.zeros(1, np.int64),
        np.zeros(1, np.int64),
    )


@helper
def _is_transition(arbiter: Arbiter, before: uint64, here: uint64, after: uint64) -> bool:
    steepness = arbiter.steepness
    return bool(steepness[here] > max(steepness[before], steepness[after]))


@helper
def _opens_up(arbiter: Arbiter, before: uint64, here: uint64, after: uint64) -> bool:
    rise = arbiter.centrality[after] - arbiter.centrality[here]
    return bool(_is_transition(arbiter, before, here, after) and rise > arbiter.epsilon)


@helper
def _closes_in(world: World, arbiter: Arbiter, before: uint64, here: uint64, after: uint64) -> bool:
    ahead = arbiter.centrality[after]
    if arbiter.against_all_neighbours:
        for action in range(4):
            if world.move[action, here] != here:
                ahead = max(ahead, arbiter.centrality[world.move[action, here]])
    fall = arbiter.centrality[here] - ahead
    return bool(_is_transition(arbiter, before, here, after) and fall > arbiter.epsilon)


@helper
def _rejoin(world: World, habits: Habits, here: uint64, rng: random.Rng) -> int:
    """Where to take up a path through ``here``, at its last visit; ``PLANNING`` if none passes."""
    for path in range(len(habits.entry)):
        cell, habits.entry[path] = world.start, -1
        for position in range(habits.starts[path], habits.starts[path + 1]):
            if cell == here:
                habits.entry[path] = position
            cell = uint64(world.move[habits.actions[position], cell])
    chosen = habit.choose(habits, rng)
    return int(habits.entry[chosen]) if chosen >= 0 else PLANNING


@cache
def policy_with(planning: Behaviour) -> Behaviour:
    """The hybrid of a habit and the planner that ``planning`` describes."""
    first_belief, plan, update_belief, search_effort, planners_belief = planning

    @helper
    def begin(
        theta: Theta, memory: HybridMemory, world: World, view: Percept, rng: random.Rng
    ) -> None:
        habit.begin(theta, memory.habits, world, view, rng)
        first_belief(theta, memory.planner, world, view, rng)
        # No cell is steeper than itself, so the first move is the habit's.
        memory.arbiter.before[0], memory.arbiter.planned[0] = view.cell, 0

    @helper
    def act(
        theta: Theta, memory: HybridMemory, world: World, view: Percept, rng: random.Rng
    ) -> int:
        habits, planner, arbiter = memory
        before, here = uint64(arbiter.before[0]), uint64(view.cell)
        arbiter.before[0] = view.cell
        if habits.position[0] != PLANNING:
            after = uint64(world.move[habits.actions[habits.position[0]], here])
            if _opens_up(arbiter, before, here, after):
                habits.position[0] = PLANNING
        if habits.position[0] == PLANNING:
            action = np.int64(plan(theta, planner, world, view, rng))
            if _closes_in(world, arbiter, before, here, uint64(world.move[action, here])):
                habits.position[0] = _rejoin(world, habits, here, rng)
            if habits.position[0] == PLANNING:
                arbiter.planned[0] += 1
                return int(action)
        return int(np.int64(habit.act(theta, habits, world, view, rng)))

    @helper
    def observe(
        theta: Theta, memory: HybridMemory, world: World, view: Percept, rng: random.Rng
    ) -> None:
        habit.observe(theta, memory.habits, world, view, rng)
        update_belief(theta, memory.planner, world, view, rng)

    @helper
    def effort(memory: HybridMemory) -> tuple[int, int]:
        return memory.arbiter.planned[0], search_effort(memory.planner)[1]

    @helper
    def belief(memory: HybridMemory, chances: Floats) -> None:
        planners_belief(memory.planner, chances)

    return Behaviour(begin, act, observe, effort, belief)
