"""A problem as sparse tables, and Bayes' rule in them.

Each state and action has a run of *outcomes*. The agent sees the observation and which actions are
legal next, and the two together are a *signal*. An action that is not legal has the outcomes of the
state's first legal one, so that every plan can be followed from every state.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.records import Record, record
from decisionsim.solvers.row_index import new_index, number_of_pair

END = -1
"""In place of the next state: the episode is done."""
OUTCOME = record(
    [
        ("state", np.int64),
        ("action", np.int64),
        ("chance", np.float64),
        ("after", np.int64),  # the next state, or END
        ("observation", np.int64),
        ("reward", np.float64),
        ("signal", np.int64),  # this and the next are numbered by ``tables_of``
        ("arrival", np.int64),  # a signal together with a next state
    ]
)

_F = TypeVar("_F", bound=Callable[..., Any])


def _in_place(function: _F) -> _F:
    """A helper cannot return a slice, so these are copied into their callers before typing."""
    return cast(_F, numba.njit(inline="always")(function))


class Tables(NamedTuple):
    """States are numbered from 0. Every problem's tables have one type, and so share kernels."""

    start: Floats  # [state] chances
    legal: Bools  # [state, action]
    outcomes: Records  # OUTCOME, with those of one state and action side by side
    runs: Ints  # [state, action, 2] where its outcomes start and stop
    rewards: Floats  # [state, action] expected
    offers: Ints  # [state] equal where the same actions are legal
    arrivals: Ints  # [arrival, 2] its signal and its state
    signals: int


class Successors(NamedTuple):
    """The beliefs that can follow an action. Belief ``j`` lies at ``first[j]:first[j + 1]``."""

    signal: Ints  # [belief]
    chance: Floats  # [belief]
    first: Ints
    states: Ints
    weights: Floats  # each belief's sum to 1
    mass: Floats  # [arrival] working space, as are the next two
    reached: Ints
    place: Ints  # [signal]


@kernel
def tables_of(start: Floats, legal: Bools, outcomes: Records) -> Tables:
    """Index ``outcomes``. A state that has none ends the episode."""
    count, actions = legal.shape
    runs, rewards = np.zeros((count, actions, 2), np.int64), np.zeros((count, actions))
    offers, known = np.zeros(count, np.int64), new_index(count, 2)
    for state in range(count):
        code = np.uint64(0)
        for action in range(actions):
            code = random.substream(code, np.int64(legal[state, action]))
        offers[state] = number_of_pair(known, np.int64(code >> np.uint64(1)), 0)
    signals, arrivals = new_index(len(outcomes), 2), new_index(len(outcomes), 2)
    for at in range(len(outcomes)):
        each = outcomes[at]
        if not runs[each.state, each.action, 1]:
            runs[each.state, each.action, 0] = at
        runs[each.state, each.action, 1] = at + 1
        rewards[each.state, each.action] += each.chance * each.reward
        if each.after != END:
            each.signal = number_of_pair(signals, each.observation, offers[each.after])
            each.arrival = number_of_pair(arrivals, each.signal, each.after)
    for state in range(count):
        first = 0
        while first < actions - 1 and not legal[state, first]:
            first += 1
        for action in range(actions):
            if not legal[state, action]:
                rewards[state, action] = rewards[state, first]
                for side in range(2):
                    runs[state, action, side] = runs[state, first, side]
    pairs = arrivals.rows[: arrivals.size[0]]
    return Tables(start, legal, outcomes, runs, rewards, offers, pairs, signals.size[0])


@_in_place
def outcomes_of(tables: Tables, state: int, action: int) -> Records:
    """What can follow ``action`` in ``state``."""
    return tables.outcomes[tables.runs[state, action, 0] : tables.runs[state, action, 1]]


@helper
def drawn_outcome(outcomes: Records, rng: random.Rng) -> Record:
    """Draw one of the outcomes of a state and action."""
    left, at = random.uniform(rng) - outcomes[0].chance, 0
    while left >= 0 and at < len(outcomes) - 1:
        at += 1
        left -= outcomes[at].chance
    return outcomes[at]


@helper
def drawn_state(belief: Floats, rng: random.Rng) -> int:
    """Draw a state by its chance."""
    left, drawn = random.uniform(rng), 0
    for state in range(len(belief)):
        if belief[state] > 0 and left >= 0:
            left, drawn = left - belief[state], state
    return drawn


@helper
def rescale(belief: Floats, found: Floats) -> float:
    """Make ``found`` the belief, unless its sum is 0. Returns that sum."""
    total = 0.0
    for weight in found:
        total += weight
    for state in range(len(belief) if total > 0 else 0):
        belief[state] = found[state] / total
    return total


@kernel
def update(tables: Tables, belief: Floats, action: int, observation: int) -> float:
    """Apply Bayes' rule to ``belief``, for an episode that goes on. Returns the evidence.

    An observation that the belief rules out has an evidence of 0, and is passed over.
    """
    shown, unseen = np.zeros(len(belief)), np.zeros(len(belief))
    for state in range(len(belief)):
        if belief[state] > 0:
            for each in outcomes_of(tables, state, action):
                if each.after != END:
                    unseen[each.after] += belief[state] * each.chance
                    if each.observation == observation:
                        shown[each.after] += belief[state] * each.chance
    rescale(belief, unseen)
    return rescale(belief, shown)


@kernel
def see_offer(tables: Tables, belief: Floats, legal: Bools) -> None:
    """Keep the states in which just these actions are legal, if the belief has any."""
    agreeing = np.zeros(len(belief))
    for state in range(len(belief)):
        agreeing[state] = belief[state]
        for action in range(len(legal) if belief[state] > 0 else 0):
            agreeing[state] *= tables.legal[state, action] == legal[action]
    rescale(belief, agreeing)


@kernel
def support(tables: Tables, belief: Floats, offer: int) -> tuple[Ints, Floats, float]:
    """A sparse belief, given the legal actions: its states, their weights, and its own chance."""
    states, weights = np.empty(len(belief), np.int64), np.empty(len(belief))
    size, total = 0, 0.0
    for state in range(len(belief)):
        if belief[state] > 0 and tables.offers[state] == offer:
            states[size], weights[size] = state, belief[state]
            size, total = size + 1, total + belief[state]
    rescale(weights[:size], weights[:size])
    return states[:size], weights[:size], total


@kernel
def offers_in(tables: Tables, belief: Floats) -> Ints:
    """The sets of legal actions that the belief allows."""
    found, is_met, size = np.empty(len(belief), np.int64), np.zeros(len(belief), np.int64), 0
    for state in range(len(belief)):
        if belief[state] > 0 and not is_met[tables.offers[state]]:
            found[size], is_met[tables.offers[state]], size = tables.offers[state], 1, size + 1
    return found[:size]


@kernel
def new_successors(tables: Tables) -> Successors:
    """Room for ``branch``."""
    signals, arrivals = tables.signals + 1, len(tables.arrivals) + 1
    return Successors(
        np.empty(signals, np.int64),
        np.empty(signals),
        np.zeros(signals, np.int64),
        np.empty(arrivals, np.int64),
        np.empty(arrivals),
        np.zeros(arrivals),
        np.empty(arrivals, np.int64),
        np.zeros(signals, np.int64),
    )


@helper
def branch(
    tables: Tables, states: Ints, weights: Floats, action: int, out: Successors
) -> tuple[float, int]:
    """Write the beliefs that follow ``action``. Returns its expected reward, and their number."""
    reward, reached, count = 0.0, 0, 0
    for at in range(len(states)):
        reward += weights[at] * tables.rewards[states[at], action]
        for each in outcomes_of(tables, states[at], action):
            mass = weights[at] * each.chance
            if each.after != END and mass > 0:
                if out.mass[each.arrival] == 0:
                    out.reached[reached], reached = each.arrival, reached + 1
                    if not out.place[each.signal]:
                        out.signal[count], count = each.signal, count + 1
                    out.place[each.signal] += 1
                out.mass[each.arrival] += mass
    for at in range(count):
        out.first[at + 1] = out.first[at] + out.place[out.signal[at]]
        out.place[out.signal[at]] = out.first[at]
    for arrival in out.reached[:reached]:
        signal = tables.arrivals[arrival, 0]
        out.states[out.place[signal]] = tables.arrivals[arrival, 1]
        out.weights[out.place[signal]], out.mass[arrival] = out.mass[arrival], 0.0
        out.place[signal] += 1
    for at in range(count):
        own = out.weights[out.first[at] : out.first[at + 1]]
        out.chance[at], out.place[out.signal[at]] = rescale(own, own), 0
    return reward, count


@_in_place
def successor(out: Successors, at: int) -> tuple[Ints, Floats]:
    """The states and weights of one belief that ``branch`` wrote."""
    first, stop = out.first[at], out.first[at + 1]
    return out.states[first:stop], out.weights[first:stop]
