"""A policy and a lower bound, by point-based value iteration along simulated paths.

A *vector* holds one plan's value from each state, and a belief is worth the best of the vectors
(Pineau, Gordon and Thrun 2003). Each path follows the policy so far, or else the fully observed
solution (Shani, Brafman and Shimony 2007), and its beliefs are then backed up from the last.

There is a set of vectors, a *stage*, for each number of steps left. An endless problem has one
stage, which follows itself.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel, rarely
from decisionsim.solvers.tables import (
    END,
    Successors,
    Tables,
    branch,
    drawn_outcome,
    drawn_state,
    new_successors,
    outcomes_of,
    successor,
    support,
)

GUIDED, AT_RANDOM = 0.3, 0.1
"""The share of paths that follow the fully observed solution, and of steps that follow nothing."""
TRIES_TO_GO_ON = 3
"""For each action, at finding one that does not end the episode."""
LEAST_GAIN = 1e-5
"""For a new vector to be kept, in ranges of the rewards."""
PRUNE_EVERY, REMEMBERED = 10, 0.3
"""Vectors go that were never the best in this last share of the paths."""


class Vectors(NamedTuple):
    """A stage's first vectors repeat one action each. Stage 0 of a finite horizon is worth 0."""

    values: Floats  # [stage, state, vector] single precision; a sparse belief reads whole rows
    actions: Ints  # [stage, vector] with which each plan starts
    used: Ints  # [stage, vector] the last path on which it was the best
    sizes: Ints  # [stage]
    scores: Floats  # [vector] working space
    discount: float


@kernel
def new_vectors(tables: Tables, discount: float, stages: int, room: int, sweeps: int) -> Vectors:
    """The plans that repeat an action. An endless one is valued from below, in ``sweeps``."""
    count, actions = tables.legal.shape
    vectors = Vectors(
        np.zeros((stages, count, actions + room), np.float32),
        np.zeros((stages, actions + room), np.int64),
        np.zeros((stages, actions + room), np.int64),
        np.zeros(stages, np.int64),
        np.zeros(actions + room, np.float32),
        discount,
    )
    now, later = np.zeros(count), np.zeros(count)
    for action in range(actions):
        least = 0.0
        for state in range(count if stages == 1 else 0):
            least = min(least, tables.rewards[state, action] / (1 - discount))
        for state in range(count):
            now[state] = least
        for sweep in range(1, sweeps + 1 if stages == 1 else stages):
            now, later, stage = later, now, min(sweep, stages - 1)
            for state in range(count):
                now[state] = _expected(tables, state, action, later, discount)
                vectors.values[stage, state, action] = now[state]
        for stage in range(stages):
            vectors.actions[stage, action], vectors.sizes[stage] = action, actions
    return vectors


@helper
def _expected(tables: Tables, state: int, action: int, later: Floats, discount: float) -> float:
    future = 0.0
    for each in outcomes_of(tables, state, action):
        if each.after != END:
            future += each.chance * later[each.after]
    return float(tables.rewards[state, action] + discount * future)


@kernel
def fully_observed(
    tables: Tables, discount: float, stages: int, sweeps: int
) -> tuple[Ints, Floats]:
    """The best action ``[stage, state]`` if the state were seen, and the last stage's values."""
    count, actions = tables.legal.shape
    policy, now, later = np.zeros((stages, count), np.int64), np.zeros(count), np.zeros(count)
    for sweep in range(1, sweeps + 1 if stages == 1 else stages):
        now, later = later, now
        for state in range(count):
            now[state] = -np.inf
            for action in range(actions):
                value = _expected(tables, state, action, later, discount)
                if value > now[state]:
                    now[state], policy[min(sweep, stages - 1), state] = value, action
    return policy, now


@helper
def best(vectors: Vectors, stage: int, states: Ints, weights: Floats) -> tuple[int, float]:
    """The vector that is best for a sparse belief, and its value there."""
    size, values, scores = uint64(vectors.sizes[stage]), vectors.values[stage], vectors.scores
    for vector in range(size):
        scores[vector] = 0
    whole = len(states) // 4 * 4
    for at in range(0, whole, 4):  # four rows a pass spare loads and stores of the scores
        a, b = values[states[at]], values[states[at + 1]]
        c, d = values[states[at + 2]], values[states[at + 3]]
        p, q = np.float32(weights[at]), np.float32(weights[at + 1])
        r, s = np.float32(weights[at + 2]), np.float32(weights[at + 3])
        for vector in range(size):
            scores[vector] += (p * a[vector] + q * b[vector]) + (r * c[vector] + s * d[vector])
    for at in range(whole, len(states)):
        a, p = values[states[at]], np.float32(weights[at])
        for vector in range(size):
            scores[vector] += p * a[vector]
    chosen, top = 0, scores[0]
    for vector in range(size):
        if rarely(scores[vector] > top):
            chosen, top = int(np.int64(vector)), scores[vector]
    return chosen, np.float64(top)


@kernel
def look_ahead(
    tables: Tables,
    vectors: Vectors,
    stage: int,
    belief: tuple[Ints, Floats],
    action: int,
    out: Successors,
    picks: Ints,
) -> float:
    """The value of ``action`` at ``stage``. ``picks[signal]`` gets the vector to go on with."""
    value, count = branch(tables, belief[0], belief[1], action, out)
    for at in range(count):
        states, weights = successor(out, at)
        picks[out.signal[at]], later = best(vectors, max(stage - 1, 0), states, weights)
        value += vectors.discount * out.chance[at] * later
    return value


@kernel
def _back_up(
    tables: Tables,
    vectors: Vectors,
    stage: int,
    belief: tuple[Ints, Floats],
    out: Successors,
    gain: float,
    path: int,
) -> None:
    """Add the best plan that takes one action and then goes on with known ones, if it gains."""
    (count, actions), later = tables.legal.shape, max(stage - 1, 0)
    kept, before = best(vectors, stage, belief[0], belief[1])
    usual = kept if later == stage else best(vectors, later, belief[0], belief[1])[0]
    picks, chosen, top = np.empty((actions, tables.signals), np.int64), 0, -np.inf
    for action in range(actions):
        for signal in range(tables.signals):
            picks[action, signal] = usual
        value = look_ahead(tables, vectors, stage, belief, action, out, picks[action])
        if value > top:
            chosen, top = action, value
    for pick in picks[chosen]:
        vectors.used[later, pick] = path
    if top > before + gain:
        column = np.empty(count)
        for state in range(count):
            future = 0.0
            for each in outcomes_of(tables, state, chosen):
                if each.after != END:
                    pick = picks[chosen, each.signal]
                    future += each.chance * vectors.values[later, each.after, pick]
            column[state] = tables.rewards[state, chosen] + vectors.discount * future
        kept = _free_place(vectors, stage, actions)
        for state in range(count):
            vectors.values[stage, state, kept] = column[state]
        vectors.actions[stage, kept] = chosen
    vectors.used[stage, kept] = path


@helper
def _free_place(vectors: Vectors, stage: int, fixed: int) -> int:
    """A new place, or that of the vector which has been idle the longest."""
    if vectors.sizes[stage] < len(vectors.scores):
        vectors.sizes[stage] += 1
        return int(vectors.sizes[stage] - 1)
    oldest = fixed
    for vector in range(fixed, vectors.sizes[stage]):
        if vectors.used[stage, vector] < vectors.used[stage, oldest]:
            oldest = vector
    return oldest


@helper
def _prune(vectors: Vectors, fixed: int, since: float) -> None:
    for stage in range(len(vectors.sizes)):
        for vector in range(vectors.sizes[stage] - 1, fixed - 1, -1):
            if vectors.used[stage, vector] < since:
                last = vectors.sizes[stage] = vectors.sizes[stage] - 1
                for row in vectors.values[stage]:
                    row[vector] = row[last]
                vectors.actions[stage, vector] = vectors.actions[stage, last]
                vectors.used[stage, vector] = vectors.used[stage, last]


@helper
def _is_absorbing(tables: Tables, state: int) -> bool:
    for action in range(tables.legal.shape[1]):
        for each in outcomes_of(tables, state, action):
            if each.after != state:
                return False
    return True


@helper
def _must_end(tables: Tables, state: int, action: int) -> bool:
    outcomes, ending = outcomes_of(tables, state, action), 0
    for each in outcomes:
        ending += each.after == END
    return 0 < ending == len(outcomes)


@kernel
def improve(
    tables: Tables, vectors: Vectors, guide: Ints, steps: int, spread: float, first: int, stop: int
) -> None:
    """Simulate the paths ``first`` to ``stop``, of up to ``steps``. Each depends on its number.

    ``guide`` is the fully observed policy, and ``spread`` the range of the rewards. Where a path is
    longer than the horizon, as for an agent that looks only so far, stages count down from a
    random step.
    """
    actions, top = tables.legal.shape[1], len(vectors.sizes) - 1
    out, rng = new_successors(tables), np.zeros(1, np.uint64)
    for path in range(first, stop):
        random.seed(rng, 0, path)
        state, is_guided = drawn_state(tables.start, rng), random.uniform(rng) < GUIDED
        beliefs, delay = [support(tables, tables.start, tables.offers[state])[:2]], 0
        length = 1 + random.below(rng, steps)
        if top:
            delay = random.below(rng, steps - top + 1)
            length = delay + top
        while len(beliefs) < length:
            states, weights = beliefs[-1]
            stage = max(top - max(len(beliefs) - 1 - delay, 0), 0)
            if random.uniform(rng) < AT_RANDOM:
                action = random.below(rng, actions)
            elif is_guided:
                action = guide[stage, state]
            else:
                action = vectors.actions[stage, best(vectors, stage, states, weights)[0]]
            # Every other path puts off the end, or none would see what more evidence is worth.
            for _ in range(TRIES_TO_GO_ON * actions * (path % 2)):
                if not _must_end(tables, state, action):
                    break
                action = random.below(rng, actions)
            outcomes = outcomes_of(tables, state, action)
            if not len(outcomes) or (len(states) == 1 and _is_absorbing(tables, state)):
                break
            outcome, known = drawn_outcome(outcomes, rng), len(beliefs)
            for at in range(branch(tables, states, weights, action, out)[1]):
                if outcome.after != END and out.signal[at] == outcome.signal:
                    states, weights = successor(out, at)
                    beliefs.append((states.copy(), weights.copy()))
            state = outcome.after
            if len(beliefs) == known:
                break
        delay = min(delay, len(beliefs) - 1)
        for at in range(len(beliefs) - 1, -1, -1):
            stage = max(top - max(at - delay, 0), 0)
            _back_up(tables, vectors, stage, beliefs[at], out, LEAST_GAIN * spread, path)
        if path % PRUNE_EVERY == PRUNE_EVERY - 1:
            _prune(vectors, actions, (1 - REMEMBERED) * path - PRUNE_EVERY)
