"""Hybrid control: habit in enclosed places, planning in open ones (Eq. 7 and 8 of the paper).

A cell is a transition point when the gradient of eigencentrality is steeper there than in the cell
before and the cell after. There, a rise of more than epsilon starts planning and a fall ends it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.gridworld import belief
from decisionsim.tasks.gridworld.episode import Trial, is_running, open_episode
from decisionsim.tasks.gridworld.habit import Habits, choose, choose_at_start, learn, seed_episode
from decisionsim.tasks.gridworld.planner import move_and_observe, plan_move
from decisionsim.tasks.gridworld.search import Mind
from decisionsim.tasks.gridworld.world import World

PLANNING = -1
"""In place of a position in the library's actions."""


class Arbiter(NamedTuple):
    centrality: Any  # [cell] scaled to a maximum of 1
    steepness: Any  # [cell] length of its gradient
    epsilon: float
    against_all_neighbours: bool


@helper
def _is_transition(arbiter: Arbiter, before: uint64, here: uint64, after: uint64) -> Any:
    steepness = arbiter.steepness
    return steepness[here] > max(steepness[before], steepness[after])


@helper
def _opens_up(arbiter: Arbiter, before: uint64, here: uint64, after: uint64) -> Any:
    rise = arbiter.centrality[after] - arbiter.centrality[here]
    return _is_transition(arbiter, before, here, after) and rise > arbiter.epsilon


@helper
def _closes_in(world: World, arbiter: Arbiter, before: uint64, here: uint64, after: uint64) -> Any:
    ahead = arbiter.centrality[after]
    if arbiter.against_all_neighbours:
        for action in range(4):
            if world.move[action, here] != here:
                ahead = max(ahead, arbiter.centrality[world.move[action, here]])
    fall = arbiter.centrality[here] - ahead
    return _is_transition(arbiter, before, here, after) and fall > arbiter.epsilon


@helper
def _rejoin(world: World, habits: Habits, here: uint64, rng: random.Rng) -> int:
    """Where to take up a path through ``here``, at its last visit; ``PLANNING`` if none passes."""
    for path in range(len(habits.entry)):
        cell, habits.entry[path] = world.start, -1
        for position in range(habits.starts[path], habits.starts[path + 1]):
            if cell == here:
                habits.entry[path] = position
            cell = uint64(world.move[habits.actions[position], cell])
    chosen = choose(habits, rng)
    return int(habits.entry[chosen]) if chosen >= 0 else PLANNING


@kernel
def run_hybrid(worlds: Any, trial: Trial, mind: Mind, habits: Habits, arbiter: Arbiter) -> None:
    world = worlds[0]
    world_rng, agent_rng = np.empty(1, uint64), np.empty(1, uint64)
    for index, episode in enumerate(trial.episodes):
        seed_episode(trial, habits, index, world_rng, agent_rng)
        path = choose_at_start(habits, agent_rng)
        position = habits.starts[path]
        state = open_episode(world, trial, index, world_rng)
        belief.begin(world, mind, state, agent_rng)
        before = state.prey  # no cell is steeper than itself, so the first move is the habit's
        while is_running(trial, episode):
            here, action = state.prey, uint64(0)
            if position != PLANNING:
                after = uint64(world.move[habits.actions[position], here])
                position = PLANNING if _opens_up(arbiter, before, here, after) else position
            if position == PLANNING:
                action = plan_move(world, trial.rules, mind, episode, state, agent_rng)
                if _closes_in(world, arbiter, before, here, uint64(world.move[action, here])):
                    position = _rejoin(world, habits, here, agent_rng)
            if position == PLANNING:
                episode.planned += 1
            else:
                action, position = uint64(habits.actions[position]), position + 1
            state = move_and_observe(
                world, trial, mind, episode, state, action, world_rng, agent_rng
            )
            before = here
        learn(habits, path, episode)
