"""A problem's tables: from the transitions that it lists, or estimated by sampling its steps."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.records import Record
from decisionsim.kernels.states import State, conform, numbers, pack, unpack
from decisionsim.solvers import row_index
from decisionsim.solvers.model import NO_LEGAL_ACTION, ModelError, Theta, Transition
from decisionsim.solvers.pomcp import BAD_RETURN, LARGEST_RETURN
from decisionsim.solvers.row_index import ABSENT, RowIndex
from decisionsim.solvers.search_random import seed_stratum
from decisionsim.solvers.tables import END, OUTCOME, Tables, tables_of
from decisionsim.tasks.pomdp.adapter import CompiledPomdp, Thetas, check_observation, whole

MAX_LISTED, MAX_ESTIMATED = 2**21, 2**18
"""Outcomes."""
SAMPLES, LEAST_SAMPLES, MOST_SAMPLES = 20_000_000, 250, 100_000
"""Steps for an estimate in all, and for each state and action."""
SAMPLES_PER_OUTCOME = 50
"""With fewer, chance would make observations seem to tell states apart."""
FIRST_DRAWS = 200_000
NO_BINS = np.zeros(0)
BAD_CHANCES = "the chances that first_states or transitions lists must be 0 or more, and sum to 1"


class Draft(NamedTuple):
    """Tables that are being filled, breadth first."""

    like: State
    observations: int  # how many there are
    edges: Floats  # of the bins that stand for observations; none if each stands for itself
    states: RowIndex  # packed
    depths: Ints  # [state] the steps in which it can first be reached
    start: Floats
    legal: Bools
    keys: RowIndex  # of the outcomes: state and action, next state, observation
    rng: random.Rng
    squares: Floats  # [outcome] of the rewards, multiplied by the chance
    outcomes: Records  # until ``finished``, a reward is multiplied by its chance


class Tabulated(NamedTuple):
    """A problem's tables, and the packed state that each number stands for."""

    tables: Tables
    states: Ints  # [state, word]
    edges: Floats


@helper
def bin_of(edges: Floats, observation: float) -> int:
    """The number under which the tables know an observation."""
    low, high = 0, len(edges)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if observation > edges[middle] else (low, middle)
    return low if len(edges) else int(observation)


@helper
def _number(draft: Draft, state: State, depth: int) -> int:
    new = draft.states.size[0]
    pack(draft.states.key, conform(state, draft.like))
    number = row_index.number(draft.states)
    if number == new:
        draft.depths[new], draft.start[new] = depth, 0.0
    return number


@helper
def _add_start(draft: Draft, chance: float, state: State) -> bool:
    number = _number(draft, state, 0)
    if number != ABSENT:
        draft.start[number] += chance
    return number != ABSENT


@helper
def _add(draft: Draft, state: int, action: int, chance: float, step: Transition) -> bool:
    """Add to an outcome's chance. False if there is no room for it."""
    following, observation, reward, done = step
    if not abs(reward) <= LARGEST_RETURN:
        raise ModelError(BAD_RETURN)
    if not done:
        check_observation(observation, draft.observations)
    after = END if done else _number(draft, following, draft.depths[state] + 1)
    key, new = draft.keys.key, draft.keys.size[0]
    key[0], key[1], key[2] = state * draft.legal.shape[1] + action, after, 0
    if not done:
        key[2] = bin_of(draft.edges, observation)
    number = row_index.number(draft.keys)
    if number == ABSENT or (after == ABSENT and not done):
        return False
    each = draft.outcomes[number]
    if number == new:
        each.state, each.action, each.after, each.observation = state, action, after, key[2]
        each.chance = each.reward = draft.squares[number] = 0.0
    each.chance += chance
    each.reward += chance * reward
    draft.squares[number] += chance * reward * reward
    return True


@helper
def _check_total(total: float) -> None:
    if not abs(total - 1) < 1e-6:
        raise ModelError(BAD_CHANCES)


def _listing_for(problem: CompiledPomdp) -> tuple[Callable[..., bool], Callable[..., bool]]:
    assert problem.first_states and problem.transitions
    first_states, transitions = problem.first_states, problem.transitions

    @kernel
    def add_starts(theta: Theta, draft: Draft, samples: int) -> bool:
        has_room, total = True, 0.0
        for chance, state in first_states(theta):
            total += chance if chance >= 0 else np.nan
            if chance > 0:
                has_room &= _add_start(draft, chance, state)
        _check_total(total)
        return has_room

    @kernel
    def add_outcomes(theta: Theta, draft: Draft, number: int, action: int, samples: int) -> bool:
        has_room, total, state = True, 0.0, unpack(draft.states.rows[number], draft.like)
        for chance, after, shown, reward, done in transitions(theta, state, action):
            total += chance if chance >= 0 else np.nan
            if chance > 0:
                step = after, whole(shown), np.float64(reward), bool(done)
                has_room &= _add(draft, number, action, chance, step)
        _check_total(total)
        return has_room

    return add_starts, add_outcomes


def _sampling_for(problem: CompiledPomdp) -> tuple[Callable[..., bool], Callable[..., bool]]:
    """All states meet the same random numbers, so that errors do not seem to tell them apart."""
    initial, step = problem.initial, problem.model.step

    @helper
    def add_starts(theta: Theta, draft: Draft, samples: int) -> bool:
        for draw in range(FIRST_DRAWS):
            seed_stratum(draft.rng, 0, draw, FIRST_DRAWS)
            if not _add_start(draft, 1 / FIRST_DRAWS, initial(theta, draft.rng)):
                return False
        return True

    @helper
    def add_outcomes(theta: Theta, draft: Draft, number: int, action: int, samples: int) -> bool:
        state = unpack(draft.states.rows[number], draft.like)
        for draw in range(samples):
            seed_stratum(draft.rng, 1, draw, samples)
            if not _add(draft, number, action, 1 / samples, step(theta, state, action, draft.rng)):
                return False
        return True

    return add_starts, add_outcomes


@cache
def fill_for(problem: CompiledPomdp, *, listed: bool) -> Callable[..., bool]:
    """Compile the visit of every state that an episode can act in. False if room ran out."""
    add_starts, add_outcomes = (_listing_for if listed else _sampling_for)(problem)
    legal = problem.model.legal

    @kernel
    def fill(thetas: Thetas, draft: Draft, samples: int) -> bool:
        theta, number = thetas[0], 0
        if samples:
            random.seed_globals(np.uint64(0))
        has_room = add_starts(theta, draft, samples)
        while has_room and number < draft.states.size[0]:
            state, offered = unpack(draft.states.rows[number], draft.like), 0
            is_last = draft.depths[number] == theta.max_steps
            for action in range(draft.legal.shape[1]):
                draft.legal[number, action] = is_last or legal(theta, state, action)
                offered += draft.legal[number, action]
                if draft.legal[number, action] and not is_last:
                    has_room &= add_outcomes(theta, draft, number, action, samples)
            if not offered:
                raise ModelError(NO_LEGAL_ACTION)
            number += 1
        return has_room

    return fill


@kernel
def new_draft(
    like: State, words: int, actions: int, observations: int, room: int, edges: Floats | None = None
) -> Draft:
    """Room for ``room`` outcomes, and for as many pairs of a state and an action."""
    states = room // actions + 1
    return Draft(
        like,
        observations,
        np.zeros(0) if edges is None else edges,
        row_index.new_index(states, words),
        np.empty(states, np.int64),
        np.empty(states),
        np.empty((states, actions), np.bool_),
        row_index.new_index(room, 3),
        np.zeros(1, np.uint64),
        np.empty(room),
        np.empty(room, OUTCOME),
    )


@kernel
def finished(draft: Draft) -> Tabulated:
    """The tables of a draft that has been filled."""
    count, outcomes = draft.states.size[0], draft.outcomes[: draft.keys.size[0]].copy()
    for each in outcomes:
        each.reward /= each.chance
    tables = tables_of(draft.start[:count].copy(), draft.legal[:count].copy(), outcomes)
    return Tabulated(tables, draft.states.rows[:count].copy(), draft.edges)


def _filled(
    problem: CompiledPomdp,
    thetas: Thetas,
    like: State,
    sizes: tuple[int, int],
    samples: int,
    edges: Floats,
) -> Draft | None:
    """Listed if there are no ``samples``. ``None`` if it is too large."""
    for room in (2**12, 2**15, MAX_ESTIMATED, *([] if samples else [MAX_LISTED])):
        draft = new_draft(like, len(numbers(like)), *sizes, room, edges)
        if fill_for(problem, listed=not samples)(thetas, draft, samples):
            return draft
    return None


def _samples_for(draft: Draft) -> int:
    pairs = int(draft.legal[: draft.states.size[0]].sum())
    return min(max(SAMPLES // pairs, LEAST_SAMPLES), MOST_SAMPLES)


def estimated(
    problem: CompiledPomdp, thetas: Thetas, like: State, sizes: tuple[int, int], edges: Floats
) -> Tabulated | None:
    """Tables from samples, if its states and outcomes are few. ``sizes``: actions, observations."""
    draft = _filled(problem, thetas, like, sizes, LEAST_SAMPLES, edges)
    if draft and (samples := _samples_for(draft)) > LEAST_SAMPLES:
        draft = _filled(problem, thetas, like, sizes, samples, edges)
    if not draft:
        return None
    found = finished(draft)
    most = np.ptp(found.tables.runs, axis=2).max() / samples
    most = max(most, np.count_nonzero(found.tables.start) / FIRST_DRAWS)
    return found if most * SAMPLES_PER_OUTCOME <= 1 else None


def listed(
    problem: CompiledPomdp, thetas: Thetas, like: State, sizes: tuple[int, int]
) -> Tabulated | None:
    """The tables that it lists, once samples of ``initial`` and ``step`` have agreed with them."""
    if not (draft := _filled(problem, thetas, like, sizes, 0, NO_BINS)):
        return None
    found, samples = finished(draft), max(_samples_for(draft) // 10, 50)
    count, outcomes = len(found.states), found.tables.outcomes
    draft.start[:] = draft.squares[:] = draft.outcomes["chance"] = draft.outcomes["reward"] = 0
    has_room = fill_for(problem, listed=False)(thetas, draft, samples)
    if _differ(draft.start[:count], found.tables.start, FIRST_DRAWS).any():
        raise ModelError("initial does not draw the states that first_states lists")
    drawn = draft.outcomes[: draft.keys.size[0]]
    is_wrong = np.ones(len(drawn), bool)
    is_wrong[: len(outcomes)] = _differ(
        drawn["chance"][: len(outcomes)], outcomes["chance"], samples
    )
    if is_wrong.any() or not has_room:
        _refuse(found, like, drawn[is_wrong.argmax()], "its next states or observations")
    share = np.maximum(drawn["chance"], 1e-300)
    mean, square = drawn["reward"] / share, draft.squares[: len(drawn)] / share
    error = np.sqrt(np.maximum(square - mean**2, 0) / (share * samples))
    allowed = 8 * error + np.ptp(outcomes["reward"]) * 20 / (share * samples) + 1e-6 * abs(mean)
    if (is_wrong := (share * samples > 30) & (abs(mean - outcomes["reward"]) > allowed)).any():
        _refuse(found, like, drawn[is_wrong.argmax()], "its rewards")
    return found


def _differ(shares: Floats, chances: Floats, draws: int) -> Bools:
    """By more than Bernstein's inequality allows once in 10^12 times."""
    return np.asarray(np.abs(shares - chances) > 8 * np.sqrt(chances / draws) + 20 / draws)


def _refuse(found: Tabulated, like: State, outcome: Record, what: str) -> None:
    number = min(outcome["state"], len(found.states) - 1)
    raise ModelError(
        f"step disagrees with transitions in {what}, for action {outcome['action']} in the state "
        f"{unpack(found.states[number], like)}"
    )
