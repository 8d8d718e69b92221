"""A ``TrialModel`` with given parameters in a session: responding, or following a person."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.contract.theta import theta_of
from decisionsim.fitting.model import Memory
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.trial_model import TrialModel
from decisionsim.fitting.trial_steps import (
    MODEL_ERRORS,
    TrialBuffers,
    block_starter,
    fault,
    if_learnt_nan,
    memory_slots,
    raised,
    trial_buffers,
)
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper, kernel


class Followed(NamedTuple):
    """What a model made of a person's trials."""

    log_densities: Floats  # [trial]; NaN if the model has none, or the trial no response
    memory: Floats  # [trial, slot] as the responses were made


class Walk(NamedTuple):
    """What a kernel needs to take a model through a session."""

    trials: Records
    opens: Bools
    answered: Bools
    buffers: TrialBuffers
    row: Floats  # the buffers' trial, by position; the responses come first
    counts: Ints  # [response] its options, or 0 for a number


def walk_of(model: TrialModel, session: Session) -> tuple[Walk, Memory]:
    """With the model's memory."""
    buffers, memory = trial_buffers(model, theta_of(model), session.trials)
    counts = np.array([len(options) for options in session.responses.values()], np.int64)
    row = buffers.trial.view(np.float64)
    return Walk(session.trials, session.opens, session.answered, buffers, row, counts), memory


@cache
def responder(model: type[TrialModel]) -> Callable[..., bool]:
    """The helper that calls ``respond`` on the trial in hand."""
    respond = compiled(model.respond)

    @helper
    def draw(walk: Walk, memory: Memory, rng: random.Rng) -> bool:
        """Whether every response was written, and is allowed. The real ones are hidden."""
        for at in range(len(walk.counts)):
            walk.row[at] = np.nan
        respond(walk.buffers.theta[0], memory, walk.buffers.trial[0], rng)
        is_sound = True
        for at in range(len(walk.row)):
            is_sound &= math.isfinite(walk.row[at])
        for at in range(len(walk.counts)):
            value, count = walk.row[at], walk.counts[at]
            is_sound &= (count == 0) | ((value >= 0) & (value < count) & (value == np.floor(value)))
        return is_sound

    return draw


def no_response(walk: Walk, session: Session) -> str:
    """What is wrong with the row that ``respond`` left, for ``fault``."""
    for name, value in zip(session.columns, walk.row.tolist(), strict=True):
        count = len(session.responses.get(name, ()))
        if not math.isfinite(value):
            rule = "respond must write a finite number there"
            return f"leaves trial.{name} as {value}; {rule}{if_learnt_nan(session)}"
        if count and value not in range(count):
            return (
                f"responds with trial.{name} = {value:g}, but options count from 0 to {count - 1}"
            )
    raise AssertionError("the row is sound")


@cache
def _simulator(model: type[TrialModel]) -> Callable[..., bool]:
    begin, draw, learn = block_starter(model), responder(model), compiled(model.learn)

    @helper
    def session(walk: Walk, memory: Memory, values: Floats, rng: random.Rng) -> bool:
        buffers = walk.buffers
        for index in range(len(walk.trials)):
            buffers.reached[0], buffers.trial[0] = index, walk.trials[index]
            if walk.opens[index]:
                begin(buffers, memory)
            if not draw(walk, memory, rng):
                return False
            if not walk.answered[index]:
                walk.row[: len(walk.counts)] = np.nan
            for at in range(len(walk.row)):
                values[index, at] = walk.row[at]
            learn(buffers.theta[0], memory, buffers.trial[0])
        return True

    @kernel
    def simulate_all(walk: Walk, memory: Memory, values: Floats, key: int, first: int) -> bool:
        rng = np.empty(1, np.uint64)
        for replicate in range(len(values)):
            random.seed(rng, key, first + replicate)
            random.seed_globals(random.bits(rng))
            if not session(walk, memory, values[replicate], rng):
                return False
        return True

    return simulate_all


@cache
def _follower(model: type[TrialModel]) -> Callable[..., None]:
    begin, density, learn = block_starter(model), compiled(model.log_density), compiled(model.learn)
    # Without a density, ``respond`` may work out what ``learn`` then reads.
    draw = responder(TrialModel if model.has_likelihood() else model)

    @kernel
    def follow_all(walk: Walk, memory: Memory, watched: Floats, followed: Followed) -> None:
        buffers, rng = walk.buffers, np.zeros(1, np.uint64)
        random.seed_globals(random.bits(rng))
        for index in range(len(walk.trials)):
            buffers.reached[0], buffers.trial[0] = index, walk.trials[index]
            if walk.opens[index]:
                begin(buffers, memory)
            draw(walk, memory, rng)
            buffers.trial[0] = walk.trials[index]
            if walk.answered[index]:
                followed.log_densities[index] = density(buffers.theta[0], memory, buffers.trial[0])
            for slot in range(len(watched)):
                followed.memory[index, slot] = watched[slot]
            learn(buffers.theta[0], memory, buffers.trial[0])

    return follow_all


def simulate(model: TrialModel, session: Session, key: int, replicates: range) -> Floats:
    """``[replicate, trial, column]``: the session's values, with what ``respond`` wrote."""
    walk, memory = walk_of(model, session)
    values = np.empty((len(replicates), *session.values.shape))
    try:
        if _simulator(type(model))(walk, memory, values, key, replicates.start):
            return values
        problem = no_response(walk, session)
    except MODEL_ERRORS as error:
        problem = raised(error)
    raise fault_in(walk, model, session, problem)


def follow(model: TrialModel, session: Session, watch: int = 0) -> Followed:
    """Go through the session's own responses. ``watch`` slots of memory are kept."""
    walk, memory = walk_of(model, session)
    watched = memory_slots(memory)[:watch]
    followed = Followed(np.full(len(session), np.nan), np.zeros((len(session), len(watched))))
    try:
        _follower(type(model))(walk, memory, watched, followed)
    except MODEL_ERRORS as error:
        raise fault_in(walk, model, session, raised(error)) from None
    return followed


def fault_in(walk: Walk, model: TrialModel, session: Session, problem: str) -> FitError:
    """``fault``, on the trial that was reached."""
    values = {key: model.flat[key] for key in model.fitted() if model.flat[key] is not None}
    return fault(session, walk.buffers.reached[0], model.name, values, problem)


def written(session: Session, values: Floats) -> list[str]:
    """The responses, and the columns in which simulated ``values`` depart from the session."""
    differs = (values != session.values).any(axis=(0, 1))
    pairs = zip(session.columns, differs, strict=True)
    return [name for name, is_changed in pairs if is_changed or name in session.responses]
