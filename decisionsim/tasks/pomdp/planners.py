"""Each method of planning, as the compiled steps that an episode takes."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.kernels.numba_internals import inlined
from decisionsim.kernels.records import Record
from decisionsim.kernels.states import conform, pack
from decisionsim.solvers import belief, pomcp, solution, tables, tree
from decisionsim.solvers.model import Theta, always_legal
from decisionsim.solvers.workspace import Workspace
from decisionsim.tasks.pomdp.adapter import CompiledPomdp

TRIES_PER_PARTICLE = 16

_allocating = partial(inlined, allocates=True)
"""The kernels that a ``helper`` calls would inherit its ban on new arrays."""

Mind = Any
"""The arrays in which a planner keeps its belief and does its thinking."""


class Planner(NamedTuple):
    """``theta`` is the problem as it is believed to be."""

    begin: Callable[..., None]
    """``(theta, mind, rng)``: take the first belief."""

    see: Callable[..., None]
    """``(theta, mind, legal)``: learn which actions can be taken."""

    evaluate: Callable[..., int]
    """``(theta, mind, steps_left, values, rng)``: value the actions, and count simulated steps."""

    observe: Callable[..., None]
    """``(theta, mind, episode, history, rng)``: update the belief by the last step."""

    show: Callable[..., None]
    """``(mind, rows)``: copy the belief, as a chance for each state or as packed particles."""


class TableMind(NamedTuple):
    """An exact belief, and the solution of the tables."""

    solution: solution.Solution
    belief: Floats  # [state]


@_allocating
def _begin_exact(theta: Theta, mind: TableMind, rng: random.Rng) -> None:
    tables.rescale(mind.belief, mind.solution.tables.start)


@_allocating
def _see_exact(theta: Theta, mind: TableMind, legal: Bools) -> None:
    tables.see_offer(mind.solution.tables, mind.belief, legal)


@_allocating
def _look_up(
    theta: Theta, mind: TableMind, steps_left: int, values: Floats, rng: random.Rng
) -> int:
    solution.action_values(mind.solution, mind.belief, steps_left, values)
    return 0


@_allocating
def _observe_exact(
    theta: Theta, mind: TableMind, episode: Record, history: Records, rng: random.Rng
) -> None:
    last = history[-1]
    if not tables.update(mind.solution.tables, mind.belief, last.action, last.observation):
        episode.refills += 1
        episode.belief_lost = True


@helper
def _show_exact(mind: TableMind, rows: Floats) -> None:
    for state in range(len(rows)):
        rows[state, 0] = mind.belief[state]


BY_TABLES = Planner(_begin_exact, _see_exact, _look_up, _observe_exact, _show_exact)


@cache
def _belief_for(problem: CompiledPomdp) -> tuple[Callable[..., None], Callable[..., None]]:
    initial, own_refill, update = problem.initial, problem.refill, belief.filter_for(problem.model)

    @helper
    def begin(theta: Theta, planner: Workspace, rng: random.Rng) -> None:
        belief.clear(planner)
        for _ in range(planner.particles.shape[1]):
            belief.add(planner, conform(initial(theta, rng), planner.like))

    @helper
    def follow(theta: Theta, planner: Workspace, step: Record, shown: int, rng: random.Rng) -> int:
        size = planner.particles.shape[1]
        return update(theta, planner, step.action, shown, size, TRIES_PER_PARTICLE * size, rng)

    @helper
    def replay(
        theta: Theta, planner: Workspace, history: Records, count: int, rng: random.Rng
    ) -> None:
        """Start again from first states, passing over observations that none of them explains.

        That takes as long as the episode so far, so the 3rd, 5th, 6th, 7th, 9th... refill of an
        episode only passes over the last observation.
        """
        first = len(history) - 1
        if count & (count - 1) == 0:
            first = 0
            begin(theta, planner, rng)
        for step in history[first:]:
            for shown in (step.observation, belief.ANYTHING):
                if follow(theta, planner, step, shown, rng):
                    break

    @helper
    def ask_model(
        theta: Theta, planner: Workspace, history: Records, count: int, rng: random.Rng
    ) -> None:
        last, size = history[-1], belief.size(planner)
        for index in range(planner.particles.shape[1]):
            before = belief.particle(planner, index % size)
            state = own_refill(theta, before, last.action, last.observation, rng)  # type: ignore[misc]
            belief.put_next(planner, index, conform(state, before))
        belief.take_next(planner, planner.particles.shape[1])

    refill, has_refill = ask_model if own_refill else replay, bool(own_refill)

    @helper
    def observe(
        theta: Theta, planner: Workspace, episode: Record, history: Records, rng: random.Rng
    ) -> None:
        last = history[-1]
        pomcp.advance(planner, last.action, last.observation)
        if not follow(theta, planner, last, last.observation, rng):
            episode.refills += 1
            episode.belief_lost |= not has_refill
            pomcp.forget(planner)
            refill(theta, planner, history, episode.refills, rng)

    return begin, observe


@helper
def _show_particles(planner: Workspace, rows: Ints) -> None:
    for index in range(len(rows)):
        pack(rows[index], belief.particle(planner, index % belief.size(planner)))


@cache
def by_pomcp(problem: CompiledPomdp) -> Planner:
    """POMCP over a belief of particles."""
    legal, search = problem.model.legal, pomcp.search_for(problem.model)
    (begin_belief, observe), has_rules = _belief_for(problem), legal is not always_legal

    @helper
    def begin(theta: Theta, planner: Workspace, rng: random.Rng) -> None:
        pomcp.forget(planner)
        begin_belief(theta, planner, rng)

    @helper
    def see(theta: Theta, planner: Workspace, offered: Bools) -> None:
        kept = 0
        for index in range(belief.size(planner) if has_rules else 0):
            particle, agrees = belief.particle(planner, index), True
            for action in range(len(offered)):
                agrees &= legal(theta, particle, action) == offered[action]
            belief.put_next(planner, kept, particle)
            kept += agrees
        if kept:
            belief.take_next(planner, kept)

    @helper
    def evaluate(
        theta: Theta, planner: Workspace, steps_left: int, values: Floats, rng: random.Rng
    ) -> int:
        _, simulated = search(theta, planner, steps_left, rng)
        for action in range(len(values)):
            visits, mean = tree.statistics(planner.tree[planner.status[0].root], action)
            values[action] = mean if visits > 0 else -np.inf
        return simulated

    return Planner(begin, see, evaluate, observe, _show_particles)
