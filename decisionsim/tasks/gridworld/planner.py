"""The planner as a prey: search, move, update the belief."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.tasks.gridworld import belief
from decisionsim.tasks.gridworld.params import Arena, Search
from decisionsim.tasks.gridworld.prey import UNSEEN, Policy, View
from decisionsim.tasks.gridworld.rules import Rules, rules_of
from decisionsim.tasks.gridworld.search import Mind, advance_root, game_of, mind_of, search
from decisionsim.tasks.gridworld.world import World


class Memory(NamedTuple):
    rules: Rules
    mind: Mind
    came_from: Ints  # [1] the prey's cell before its last move
    simulated: Ints  # [1] turns imagined in this episode


def memory_of(agent: Search, env: Arena) -> Memory:
    counters = np.zeros(1, np.int64), np.zeros(1, np.int64)
    return Memory(rules_of(env), mind_of(agent, game_of(env)), *counters)


@helper
def begin(theta: Any, memory: Memory, world: World, view: View, rng: random.Rng) -> None:
    memory.came_from[0], memory.simulated[0] = view.cell, 0
    belief.begin(world, memory.mind, view, rng)


@helper
def act(theta: Any, memory: Memory, world: World, view: View, rng: random.Rng) -> uint64:
    prey, facing = uint64(view.cell), uint64(view.facing)
    action, simulated = search(world, memory.rules, memory.mind, prey, facing, rng)
    memory.simulated[0] += simulated
    return action


@helper
def observe(theta: Any, memory: Memory, world: World, view: View, rng: random.Rng) -> None:
    if not view.over:
        belief.update(world, memory.rules, memory.mind, uint64(memory.came_from[0]), view, rng)
        advance_root(memory.mind, belief.observed(view), uint64(view.predator != UNSEEN))
        memory.came_from[0] = view.cell


@helper
def effort(memory: Memory) -> tuple[int, int]:
    return 0, memory.simulated[0]


@helper
def picture(memory: Memory, chances: Floats) -> None:
    count = memory.mind.memory[0].particles
    for particle in memory.mind.belief[:count]:
        chances[particle.predator] += 1 / count


POLICY = Policy(begin, act, observe, effort, picture)
