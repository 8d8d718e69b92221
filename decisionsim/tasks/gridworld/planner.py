"""``agent=planner``: a prey that searches with the solver, over the paper's belief.

A sighting collapses the belief. Otherwise nine in ten particles come through the solver's filter,
and the rest are scattered over the cells that are out of view. With ``env.leak`` the true state
takes the place of one of those.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.kernels.records import Whole, record
from decisionsim.solvers import belief, pomcp
from decisionsim.solvers.model import GenerativeModel, Theta
from decisionsim.solvers.workspace import SearchSettings, Workspace, new_planner
from decisionsim.tasks.gridworld.maps import MAX_SIZE
from decisionsim.tasks.gridworld.model import (
    ANY_PARTICLE,
    NOT_SEEN,
    PACKAGED,
    Game,
    game_of,
    observation_of,
    particle_of,
)
from decisionsim.tasks.gridworld.params import Arena, Search
from decisionsim.tasks.gridworld.prey import UNSEEN, Behaviour, Percept, Surroundings
from decisionsim.tasks.gridworld.rules import (
    SURE,
    State,
    first_guess,
    prey_sees,
    remembered,
    rules_of,
)
from decisionsim.tasks.gridworld.world import World, build_world

TRIES_PER_PARTICLE = 4
SCATTERED_ONE_IN = 10
WORD = np.uint16
"""It holds any number of a particle."""

COUNTS = record(
    [
        ("map", np.int64),  # index into the game's worlds
        ("particles", np.int64),  # in a belief that no sighting has collapsed
        ("scattered", np.int64),  # of those, after each turn
        ("simulated", np.int64),  # turns imagined in this episode
        ("knows_the_end", np.bool_),  # whether a search stops at the time limit; not the paper's
    ]
)


class Memory(NamedTuple):
    """What the planner keeps during an episode."""

    game: Game
    planner: Workspace
    counts: Records  # one COUNTS
    unseen: Ints  # room for the cells out of view


def settings_of(agent: Search, env: Arena) -> SearchSettings:
    """The solver's settings for an agent in an environment."""
    return SearchSettings(
        actions=4,
        observations=1 + MAX_SIZE**2 if agent.tree_observation == "cell" else 2,
        simulations=agent.simulations,
        particles=agent.simulations,
        max_depth=agent.max_depth,
        exploration=agent.exploration,
        discount=env.discount,
        temperature=agent.temperature,
        reuse_tree=agent.reuse_tree,
        max_steps=env.max_steps,
    )


def counts_of(particles: int, number: int = 0) -> tuple[Any, ...]:
    """The fields of ``COUNTS`` for the paper's planner on map ``number``."""
    return number, particles, max(1, particles // SCATTERED_ONE_IN), 0, False


@shared_setup
def workspace(settings: SearchSettings) -> Workspace:
    """The solver's arrays, which cells with the same settings share."""
    return new_planner(settings, ANY_PARTICLE, word=WORD)


def memory_of(agent: Search, setting: Surroundings, own: Theta = 0) -> Memory:
    """The planner's memory. ``setting.env`` is the world that it believes in."""
    env = setting.env
    worlds = build_world(setting.map, env.visual_range, env.predator.omniscient)
    return Memory(
        game_of(agent, worlds, rules_of(env), own),
        workspace(settings_of(agent, env)),
        np.array([counts_of(agent.simulations)], COUNTS),
        np.empty(setting.cells, WORD),
    )


@helper
def _add(memory: Memory, view: Percept, predator: Whole, guess: Whole) -> None:
    state = State(uint64(view.cell), uint64(view.facing), uint64(predator), uint64(guess))
    belief.add(memory.planner, particle_of(memory.game, memory.counts[0].map, state))


@helper
def _scatter(memory: Memory, world: World, view: Percept, count: int, rng: random.Rng) -> None:
    prey, unseen = uint64(view.cell), 0
    for cell in world.free_cells[: world.free_count]:
        memory.unseen[unseen] = cell
        unseen += prey_sees(world, State(prey, uint64(view.facing), uint64(cell), prey)) == 0
    believed = memory.game.worlds[memory.counts[0].map]
    for _ in range(count):
        predator = uint64(memory.unseen[random.below(rng, unseen)])
        _add(memory, view, predator, first_guess(believed, prey, predator, rng))


@helper
def begin(theta: Theta, memory: Memory, world: World, view: Percept, rng: random.Rng) -> None:
    """Start an episode with a first belief and no tree."""
    memory.counts[0].simulated = 0
    pomcp.forget(memory.planner)
    belief.clear(memory.planner)
    if view.predator == UNSEEN:
        _scatter(memory, world, view, memory.counts[0].particles, rng)
    else:
        _add(memory, view, view.predator, view.cell)  # the predator sees the prey too


@helper
def steps_left(memory: Memory, view: Percept) -> int:
    """The most turns that a search may look ahead."""
    if memory.counts[0].knows_the_end:
        return view.turns_left
    return int(memory.planner.status[0].max_depth)


@helper
def effort(memory: Memory) -> tuple[int, int]:
    """The moves planned, which only the hybrid counts, and the turns simulated."""
    return 0, memory.counts[0].simulated


@helper
def add_belief(memory: Memory, chances: Floats) -> None:
    """Add the belief's chance of the predator being in each cell to ``chances``."""
    count = belief.size(memory.planner)
    for index in range(count):
        chances[belief.particle(memory.planner, index).predator] += 1 / count


def _observe_for(model: GenerativeModel) -> Callable[..., None]:
    update = belief.filter_for(model)

    @helper
    def observe(theta: Theta, memory: Memory, world: World, view: Percept, rng: random.Rng) -> None:
        if view.over:
            return
        game, planner, counts = memory.game, memory.planner, memory.counts[0]
        is_seen = view.predator != UNSEEN
        pomcp.advance(planner, view.facing, observation_of(game, is_seen, view.predator))
        if is_seen:
            belief.clear(planner)
            _add(memory, view, view.predator, view.cell)
            return
        wanted, tries = counts.particles - counts.scattered, TRIES_PER_PARTICLE * counts.particles
        kept = update(game, planner, view.facing, NOT_SEEN, wanted, tries, rng)
        if not kept:
            belief.clear(planner)
        scattered = max(counts.scattered, int(not kept))
        if view.leaked_predator != UNSEEN:
            is_sure, cell = divmod(view.leaked_guess, SURE)
            guess = remembered(game.rules.variants, uint64(cell), is_sure)
            _add(memory, view, view.leaked_predator, guess)
            scattered -= 1
        _scatter(memory, world, view, scattered, rng)

    return observe


@cache
def policy_for(model: GenerativeModel) -> Behaviour:
    """The prey that plans in ``model``, whose ``theta`` is a ``Game`` and state a ``Particle``."""
    search = pomcp.search_for(model)

    @helper
    def act(theta: Theta, memory: Memory, world: World, view: Percept, rng: random.Rng) -> uint64:
        action, simulated = search(memory.game, memory.planner, steps_left(memory, view), rng)
        memory.counts[0].simulated += simulated
        return uint64(action)

    return Behaviour(begin, act, _observe_for(model), effort, add_belief)


BEHAVIOUR = policy_for(PACKAGED)
