"""A model with given parameters, going through a session: by its own choices, or by a person's."""

import math
import random as python_random
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.contract.theta import theta_of
from decisionsim.fitting.choice_model import OUTCOME, ChoiceModel
from decisionsim.fitting.model import Memory
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.trial_steps import (
    MODEL_ERRORS,
    TrialBuffers,
    block_starter,
    fault,
    memory_slots,
    no_distribution,
    predictor,
    raised,
    trial_buffers,
)
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper, kernel

NEIGHBOURS, FADING = 10, 3.0
"""A borrowed outcome is from one of so many trials, whose weights fall by e over so many."""


class Payoffs(NamedTuple):
    """A world: the outcomes that each option may give. Both are ``[trial, option, outcome]``."""

    amounts: Floats
    chances: Floats


class Played(NamedTuple):
    """What happened in some replicates of a session."""

    choices: Ints  # [replicate, trial]
    outcomes: Floats  # [replicate, trial]; NaN if there is no world
    p: Floats  # [trial, option] in the last replicate
    memory: Floats  # [trial, slot] in the last replicate, as the choice was made


class _Inputs(NamedTuple):
    trials: Records
    given: Ints  # [trial] the choices to make; empty if the model chooses
    opens: Bools
    buffers: TrialBuffers
    columns: Floats  # the buffers' trial, by position
    slot: int  # the outcome's position, or -1
    before: Floats  # room for a copy of ``columns``
    payoffs: Payoffs
    own_world: bool
    watched: Floats  # within the model's memory


_NO_PAYOFFS = Payoffs(np.empty((0, 0, 0)), np.empty((0, 0, 0)))


@helper
def _pick(chances: Floats, uniform: float) -> int:
    picked = 0
    for index in range(len(chances)):
        if chances[index] > 0 and uniform >= 0:
            picked, uniform = index, uniform - chances[index]
    return picked


@cache
def _player(model: type[ChoiceModel]) -> Callable[..., bool]:
    begin, predict, learn = block_starter(model), predictor(model), compiled(model.learn)
    outcome = compiled(model.outcome)

    @helper
    def own_outcome(inputs: _Inputs, memory: Memory, choice: int, world: random.Rng) -> float:
        for at in range(len(inputs.columns)):
            inputs.before[at] = inputs.columns[at]
        answer: float = outcome(
            inputs.buffers.theta[0], memory, inputs.buffers.trial[0], choice, world
        )
        for at in range(len(inputs.columns)):
            if at != inputs.slot and inputs.before[at] != inputs.columns[at]:
                raise ValueError("its outcome method changes the trial, which it may only read")
        if not math.isfinite(answer):
            raise ValueError("its outcome method must return a finite number")
        return answer

    @helper
    def session(
        inputs: _Inputs,
        memory: Memory,
        played: Played,
        row: int,
        own: random.Rng,
        world: random.Rng,
    ) -> bool:
        buffers, (amounts, chances) = inputs.buffers, inputs.payoffs
        theta, trial = buffers.theta[0], buffers.trial[0]
        for index in range(len(inputs.trials)):
            buffers.reached[0], buffers.trial[0] = index, inputs.trials[index]
            if inputs.opens[index]:
                begin(buffers, memory)
            if not predict(theta, memory, trial, played.p[index]):
                return False
            for slot in range(len(inputs.watched)):
                played.memory[index, slot] = inputs.watched[slot]
            if len(inputs.given):
                choice = inputs.given[index]
            else:
                choice = _pick(played.p[index], random.uniform(own))
            answer = inputs.columns[inputs.slot] if inputs.slot >= 0 else np.nan
            if inputs.own_world:
                answer = own_outcome(inputs, memory, choice, world)
            elif len(amounts):
                answer = amounts[
                    index, choice, _pick(chances[index, choice], random.uniform(world))
                ]
            if inputs.slot >= 0:
                inputs.columns[inputs.slot] = answer
            played.choices[row, index], played.outcomes[row, index] = choice, answer
            learn(theta, memory, trial, choice)
        return True

    @kernel
    def play_all(inputs: _Inputs, memory: Memory, played: Played, keys: Ints, first: int) -> bool:
        own, world = np.empty(1, uint64), np.empty(1, uint64)
        for row in range(len(played.choices)):
            random.seed(own, keys[0], first + row)
            random.seed(world, keys[1], first + row)
            if inputs.own_world:  # which may draw from numba's global generators
                np.random.seed(random.below(world, 2**31))
                python_random.seed(int(random.below(world, 2**31)))
            if not session(inputs, memory, played, row, own, world):
                return False
        return True

    return play_all


def play(
    model: ChoiceModel,
    session: Session,
    *,
    follow: bool = False,
    world: Payoffs | bool = False,
    keys: tuple[int, int] = (0, 0),
    replicates: range = range(1),
    watch: int = 0,
) -> Played:
    """``follow`` takes the session's choices in place of the model's own.

    Outcomes come from ``world``: payoffs, the model's own ``outcome`` if true, or else the session.
    ``keys`` are those of the model's stream and the world's. ``watch`` slots of memory are kept.
    """
    count, trials = len(session), session.trials
    buffers, memory = trial_buffers(model, theta_of(model), trials)
    columns = buffers.trial.view(np.float64)
    inputs = _Inputs(
        trials,
        session.choices[: count if follow else 0],
        session.opens,
        buffers,
        columns,
        session.columns.index(OUTCOME) if OUTCOME in session.columns else -1,
        columns.copy(),
        world if isinstance(world, Payoffs) else _NO_PAYOFFS,
        world is True,
        memory_slots(memory)[:watch],
    )
    shape = len(replicates), count
    blank = np.zeros((count, len(session.options))), np.zeros((count, len(inputs.watched)))
    played = Played(np.zeros(shape, np.int64), np.zeros(shape), *blank)
    try:
        if _player(type(model))(inputs, memory, played, np.array(keys), replicates.start):
            return played
        problem = no_distribution(played.p[buffers.reached[0]])
    except MODEL_ERRORS as error:
        problem = raised(error)
    values = {key: model.flat[key] for key in model.fitted()}
    raise fault(session, buffers.reached[0], model.name, values, problem)


def world_of(model: type[ChoiceModel], session: Session) -> Payoffs | bool:
    """Where simulated outcomes come from, on the trials that a person had."""
    if session.outcomes is None:
        return False
    return True if model.defines("outcome") else borrowed_payoffs(session, session.outcomes)


def borrowed_payoffs(session: Session, outcomes: Floats) -> Payoffs:
    """A world made of a person's own outcomes.

    The option that they chose on a trial gives what they got. Another gives what it gave on one of
    the nearest trials on which they chose it: in the block, failing that in any block. An option
    that they never chose gives what others gave nearby.
    """
    count, ends = len(session), [*session.starts[1:], len(session)]
    amounts = np.empty((count, len(session.options), NEIGHBOURS))
    chances = np.zeros(amounts.shape)
    for option in range(len(session.options)):
        ever = np.flatnonzero(session.choices == option)
        for first, end in zip(session.starts, ends, strict=True):
            here = np.arange(first, end)
            pool = next(x for x in (ever[(ever >= first) & (ever < end)], ever, here) if len(x))
            size = min(NEIGHBOURS, len(pool))
            begins = (pool.searchsorted(here) - size // 2).clip(0, len(pool) - size)
            nearest = begins[:, None] + np.arange(NEIGHBOURS) % size
            amounts[first:end, option] = outcomes[pool[nearest]]
            apart = abs(pool[nearest[:, :size]] - here[:, None])
            weights = np.exp((apart.min(axis=1, keepdims=True) - apart) / FADING)
            chances[first:end, option, :size] = weights / weights.sum(axis=1, keepdims=True)
    amounts[np.arange(count), session.choices] = outcomes[:, None]
    return Payoffs(amounts, chances)
