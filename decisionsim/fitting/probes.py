"""Trying a model on some rows and parameters, to find slips that would give a wrong fit quietly.

Each probe changes one thing that must not matter, and looks whether it does. Each raises
``InputError``, or ``FitError`` if the model fails on the rows for another reason.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.common.errors import InputError
from decisionsim.fitting.likelihood import likelihood_of
from decisionsim.fitting.model import Memory
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.trial_model import TrialModel
from decisionsim.fitting.trial_simulation import Walk, fault_in, responder, simulate, walk_of
from decisionsim.fitting.trial_steps import MODEL_ERRORS, block_starter, raised
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import kernel

ROWS, POINTS = 24, 4
DRAWS = 500
"""If no two of so many draws on one trial are the same, a response is continuous."""


def _points(agent: SearchSpace) -> Floats:
    """``[point, axis]``, spread by the golden ratio."""
    steps = np.outer(np.arange(1, POINTS + 1), np.sqrt(np.arange(len(agent.free)) + 1))
    points: Floats = 0.1 + 0.8 * (steps * 0.618034 % 1)
    return points


def _instance(agent: SearchSpace, point: Floats) -> Any:
    return agent.at({key: float(value) for key, value in agent.values(point).items()})


def _are_same(first: Memory, second: Memory) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_are_same, first, second))
    return first is second or np.asarray(first).tobytes() == np.asarray(second).tobytes()


def probe_memory(agent: SearchSpace, size: int) -> None:
    """``memory`` is made once for a whole search, so no free parameter may change it."""
    middle = np.full(len(agent.free), 0.5)
    usual = agent.example.memory(size)

    def is_changed(point: Floats) -> bool:
        moved = _instance(agent, point)
        if _are_same(usual, other := moved.memory(size)):
            return False
        # What np.empty holds differs by itself.
        return _are_same(other, moved.memory(size)) and _are_same(usual, agent.example.memory(size))

    for point in (middle - 0.4, middle + 0.4) if agent.free else ():
        if is_changed(point):
            alone = np.where(np.eye(len(point), dtype=bool), point, middle)
            names = [key for key, x in zip(agent.free, alone, strict=True) if is_changed(x)]
            raise InputError(
                f"{agent.model.__name__}.memory reads the fitted parameter "
                f"{(names or agent.free)[0]}, but runs only once for a fit: set what depends on it "
                "in the static method start(theta, memory)"
            )


def probe_likelihood(agent: SearchSpace, session: Session, later: Sequence[str]) -> None:
    """It must be the same each time, and no trial's part may depend on its ``later`` columns."""
    session, count = session.copy(), min(len(session), ROWS)
    name, method = agent.model.__name__, "log_density" if session.responses else "policy"
    points, last = _points(agent), np.full(POINTS, count - 1)
    whole = likelihood_of(agent, session, np.array([len(session)]))
    if not np.array_equal(whole(points, 0 * last), whole(points, 0 * last)):
        raise InputError(
            f"{name} gives another likelihood each time, so {method}, learn or start draws random "
            "numbers: compute probabilities there, or draw in respond of a TrialModel"
        )
    likelihood = likelihood_of(agent, session, np.arange(count) + 1)
    usual = likelihood(points, last)
    for column in later:
        values = session.values[:, session.columns.index(column)]
        for trial, real in enumerate(values[:count].tolist()):
            farthest = values[abs(values - real).argmax()]
            values[trial] = farthest if farthest != real else float(not real)
            losses, values[trial] = likelihood(points, np.full(POINTS, trial)), real
            if not np.array_equal(losses[:, trial], usual[:, trial]):
                remedy = "list it in exogenous" if session.responses else "give it another name"
                raise InputError(
                    f"{name}.{method} reads trial.{column}, which follows the response and gives "
                    f"it away: read it in learn or, if the participant saw it first, {remedy}"
                )


def probe_respond(model: TrialModel, session: Session, written: Sequence[str]) -> None:
    """What the participant had in the columns that it writes must not reach a simulation."""
    usual = simulate(model, session, 0, range(2))
    for column in written:
        other = session.copy()
        values = other.values[:, session.columns.index(column)]
        values[:] = np.where(values == values.max(), values.min(), values.max())
        if not np.array_equal(simulate(model, other, 0, range(2)), usual, equal_nan=True):
            raise InputError(
                f"{type(model).__name__} uses the participant's own {column} in a simulation: "
                f"respond must write trial.{column} on every trial, before it reads it"
            )


@cache
def _redrawer(model: type[TrialModel]) -> Callable[..., None]:
    begin, draw, learn = block_starter(model), responder(model), compiled(model.learn)

    @kernel
    def redraw(walk: Walk, memory: Memory, drawn: Floats) -> None:
        """Fill ``drawn[trial, draw, response]``, and learn from the real trials."""
        buffers, rng = walk.buffers, np.empty(1, np.uint64)
        for index in range(len(drawn)):
            buffers.reached[0] = index
            if walk.opens[index]:
                begin(buffers, memory)
            random.seed(rng, 0, index)
            random.seed_globals(random.bits(rng))
            for number in range(drawn.shape[1]):
                buffers.trial[0] = walk.trials[index]
                draw(walk, memory, rng)
                for at in range(drawn.shape[2]):
                    drawn[index, number, at] = walk.row[at]
            buffers.trial[0] = walk.trials[index]
            learn(buffers.theta[0], memory, buffers.trial[0])

    return redraw


def probe_sampling(agent: SearchSpace, session: Session) -> None:
    """Inverse binomial sampling needs discrete responses, and draws that leave no trace."""
    name, responses = agent.model.__name__, list(session.responses)
    for model in (_instance(agent, point) for point in _points(agent)):
        many, few = (np.zeros((min(len(session), ROWS), n, len(responses))) for n in (DRAWS, 20))
        for drawn in many, few:
            walk, memory = walk_of(model, session)
            try:
                _redrawer(agent.model)(walk, memory, drawn)
            except MODEL_ERRORS as error:
                raise fault_in(walk, model, session, raised(error)) from None
        for response, own in zip(responses, many[0].T, strict=True):
            if len(np.unique(own)) == DRAWS:
                raise InputError(
                    f"{name} cannot be fitted without a log_density, because its {response} is "
                    "continuous: give it one, or round the response in respond and in the table"
                )
        if not np.array_equal(many[:, : few.shape[1]], few, equal_nan=True):
            raise InputError(
                f"{name} cannot be fitted by simulation, because its draws change what it does on "
                "later trials: change the memory only in learn, and draw only in respond"
            )
