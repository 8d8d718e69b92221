"""Each method of planning, as the compiled steps that an episode takes."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import allocating, helper
from decisionsim.kernels.records import Record
from decisionsim.kernels.states import State, unpack
from decisionsim.solvers import belief, lookahead, particle_filter, pomcp, solution, tables, tree
from decisionsim.solvers.model import ModelError, Theta
from decisionsim.solvers.particle_filter import Particles
from decisionsim.tasks.pomdp.adapter import CompiledPomdp
from decisionsim.tasks.pomdp.tabulation import bin_of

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
    states: Ints  # [state, word]
    edges: Floats  # of the observations' bins, if any


class SamplingMind(NamedTuple):
    """A belief of particles, and the arrays of the search that starts from it."""

    particles: Particles
    search: Any


@allocating
def _begin_exact(theta: Theta, mind: TableMind, rng: random.Rng) -> None:
    tables.rescale(mind.belief, mind.solution.tables.start)


@allocating
def _see_exact(theta: Theta, mind: TableMind, legal: Bools) -> None:
    tables.see_offer(mind.solution.tables, mind.belief, legal)


@allocating
def _look_up(
    theta: Theta, mind: TableMind, steps_left: int, values: Floats, rng: random.Rng
) -> int:
    solution.action_values(mind.solution, mind.belief, steps_left, values)
    return 0


@allocating
def _observe_exact(
    theta: Theta, mind: TableMind, episode: Record, history: Records, rng: random.Rng
) -> None:
    shown = bin_of(mind.edges, history[-1].observation[0])
    _note(episode, tables.update(mind.solution.tables, mind.belief, history[-1].action, shown))


@helper
def _note(episode: Record, evidence: float) -> None:
    episode.refills += not evidence
    episode.belief_lost |= not evidence


@helper
def _show_exact(mind: TableMind, rows: Floats) -> None:
    for state in range(len(rows)):
        rows[state, 0] = mind.belief[state]


BY_TABLES = Planner(_begin_exact, _see_exact, _look_up, _observe_exact, _show_exact)


@cache
def by_weighed_tables(likelihood: Callable[..., float], like: State, seen: State) -> Planner:
    """It plans with bins, and believes by the observations themselves."""

    @allocating
    def observe(
        theta: Theta, mind: TableMind, episode: Record, history: Records, rng: random.Rng
    ) -> None:
        action, shown = history[-1].action, unpack(history[-1].observation, seen)
        tables.update(mind.solution.tables, mind.belief, action, -1)  # passed over, so it predicts
        weighed = np.zeros(len(mind.belief))
        for at in range(len(weighed)):
            if mind.belief[at] > 0:
                weight = likelihood(theta, unpack(mind.states[at], like), action, shown)
                if not 0 <= weight < np.inf:
                    raise ModelError(particle_filter.BAD_LIKELIHOOD)
                weighed[at] = mind.belief[at] * weight
        _note(episode, tables.rescale(mind.belief, weighed))

    return BY_TABLES._replace(observe=observe)


@helper
def _show_particles(mind: SamplingMind, rows: Ints) -> None:
    for index in range(len(rows)):
        for word in range(rows.shape[1]):
            rows[index, word] = mind.particles.rows[index, word]


def _sampling(problem: CompiledPomdp, evaluate: Callable[..., int]) -> Planner:
    model = problem.at_random().model  # rollouts play no part in a belief
    begin_filter, see_offer, update = particle_filter.filter_for(
        model, problem.initial, problem.refill
    )

    @helper
    def begin(theta: Theta, mind: SamplingMind, rng: random.Rng) -> None:
        begin_filter(theta, mind.particles, rng)

    @helper
    def see(theta: Theta, mind: SamplingMind, legal: Bools) -> None:
        see_offer(theta, mind.particles, legal)

    @helper
    def observe(
        theta: Theta, mind: SamplingMind, episode: Record, history: Records, rng: random.Rng
    ) -> None:
        update(theta, mind.particles, episode, history, rng)

    return Planner(begin, see, evaluate, observe, _show_particles)


@cache
def by_pomcp(problem: CompiledPomdp) -> Planner:
    """POMCP from a belief of particles."""
    search, widens = pomcp.search_for(problem.model), bool(problem.model.likelihood)

    @helper
    def evaluate(
        theta: Theta, mind: SamplingMind, steps_left: int, values: Floats, rng: random.Rng
    ) -> int:
        planner = mind.search
        belief.clear(planner)
        for at in range(particle_filter.size(mind.particles)):
            belief.add(planner, unpack(mind.particles.rows[at], planner.like))
        _, simulated = search(theta, planner, steps_left, rng)
        for action in range(len(values)):
            visits, mean = tree.statistics(planner.tree[planner.status[0].root], action)
            values[action] = mean if visits > 0 else -np.inf
        return simulated

    plain = _sampling(problem, evaluate)
    begin_belief, update = plain.begin, plain.observe

    @helper
    def begin(theta: Theta, mind: SamplingMind, rng: random.Rng) -> None:
        pomcp.forget(mind.search)
        begin_belief(theta, mind, rng)

    @helper
    def observe(
        theta: Theta, mind: SamplingMind, episode: Record, history: Records, rng: random.Rng
    ) -> None:
        refills = episode.refills
        update(theta, mind, episode, history, rng)
        if widens or episode.refills > refills:
            pomcp.forget(mind.search)
        pomcp.advance(mind.search, history[-1].action, np.int64(history[-1].observation[0]))

    return plain._replace(begin=begin, observe=observe)


@cache
def by_lookahead(problem: CompiledPomdp) -> Planner:
    """One step of lookahead from a belief of particles."""
    search = lookahead.search_for(problem.model)

    @allocating
    def evaluate(
        theta: Theta, mind: SamplingMind, steps_left: int, values: Floats, rng: random.Rng
    ) -> int:
        rows, like = (
            mind.particles.rows[: particle_filter.size(mind.particles)],
            mind.particles.like,
        )
        return search(theta, mind.search, rows, like, steps_left, values, rng)

    return _sampling(problem, evaluate)
