"""Compiling a model and trying it on some rows, while a sweep is planned."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.contract.task import Cell, Input, Reader
from decisionsim.fitting import probes
from decisionsim.fitting.choice_model import OUTCOME, ChoiceModel
from decisionsim.fitting.choice_simulation import play
from decisionsim.fitting.likelihood import likelihood_of
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.trial_model import RowModel, TrialModel
from decisionsim.fitting.trial_simulation import simulate, written
from decisionsim.kernels.compiling import explained
from decisionsim.tasks.choices.participants import REPLAYED, is_sound, model_of
from decisionsim.tasks.choices.simulating import blank_session

SESSIONS, REPLICATES = 3, 8
"""A model is tried on the trials of so many participants, and simulates each so often."""
UNWRITTEN = 0.123456789


def examine(
    agent: RowModel | SearchSpace, cells: Sequence[Cell], read: Reader, *, simulates: bool
) -> None:
    """``InputError`` for a model that cannot be trusted. ``cells`` have the participants' rows."""
    model = model_of(agent)
    is_simulated = simulates and issubclass(model, TrialModel)
    if is_simulated and not model.defines("respond"):
        raise InputError(
            f"{model.name} cannot be simulated: give it a static method "
            "respond(theta, memory, trial, rng)"
        )
    sample = tuple([cell.inputs["session"] for cell in cells if is_sound(cell)][:SESSIONS])
    changed = read.once(_probe, agent, sample)
    if is_simulated and changed:
        _allow_replay(model, [name for name in model.columns if name not in changed], read)


def _probe(agent: RowModel | SearchSpace, sample: Sequence[Input]) -> set[str]:
    """What ``respond`` writes. A fault on someone's rows is left for their own cell to name."""
    model, changed = model_of(agent), set[str]()
    sessions = [Session.of(each.value) for each in sample]
    if isinstance(agent, SearchSpace) and sessions:
        probes.probe_memory(agent, len(sessions[0]))
    for session in sessions:
        with suppress(FitError):
            if session.responses and model.defines("respond"):
                own = written(session, simulate(_instance(agent), session, 0, range(REPLICATES)))
                changed.update(own)
                probes.probe_respond(_instance(agent), session, own[len(session.responses) :])
        with suppress(FitError):
            if isinstance(agent, SearchSpace) and model.has_likelihood():
                probes.probe_likelihood(agent, session, _later(model, changed))
            elif isinstance(agent, SearchSpace):
                probes.probe_sampling(agent, session)
    return changed


def _later(model: type[RowModel], changed: set[str]) -> list[str]:
    """The columns that follow all responses. Between two, a model may write and read another."""
    if not issubclass(model, TrialModel):
        return [name for name in model.columns if name == OUTCOME]
    return [
        name
        for name in model.columns
        if (name == OUTCOME and (name in changed or not model.is_exogenous(name)))
        or (name in changed and len(model.responses) == 1)
    ]


def _instance(agent: RowModel | SearchSpace) -> Any:
    return agent.example if isinstance(agent, SearchSpace) else agent


def require_compilable(agent: RowModel | SearchSpace) -> None:
    """``InputError``, with the line, for a model that numba cannot compile."""
    instance, model = _instance(agent), model_of(agent)
    has_policy = issubclass(model, ChoiceModel)
    session = blank_session(model, (has_policy and model.option_count()) or 2, 0)
    with explained(model):
        if isinstance(agent, SearchSpace) and model.has_likelihood():
            points, none = np.zeros((0, len(agent.free))), np.zeros(0, np.int64)
            likelihood_of(agent, session, np.zeros(1, np.int64))(points, none)
        if not has_policy:
            if model.defines("respond"):
                simulate(instance, session, 0, range(1))
        elif model.defines("outcome") or not isinstance(agent, SearchSpace):
            play(instance, session)


def require_own_trials(agent: SearchSpace) -> None:
    """``InputError`` unless a ``TrialModel`` writes all the columns that it reads."""
    blank = blank_session(agent.model, 0, 100)
    blank.values[:] = UNWRITTEN
    own = list(blank.columns[: len(blank.responses)])
    with suppress(FitError):  # which a column that has no meaning may well cause
        own = written(blank, simulate(agent.example, blank, 0, range(REPLICATES)))
    for name in (name for name in blank.columns if name not in own):
        raise InputError(
            f"{agent.name} reads {name}, and does not simulate it: give the trials of the planned "
            "study with env=choice_table and env.data"
        )


def _allow_replay(model: type[TrialModel], replayed: list[str], read: Reader) -> None:
    """What a model learns from its choices nearly always depends on them, so it must say if not."""
    doubtful = [name for name in replayed if not model.is_exogenous(name)]
    if doubtful and model.options and model.defines("learn"):
        raise InputError(
            f"{model.name} cannot be simulated, because it would learn from the participant's "
            f"{', '.join(doubtful)} whatever it chose: write trial.{doubtful[0]} in respond or, if "
            f"it does not depend on the responses, set exogenous = {tuple(doubtful)} in the class"
        )
    if doubtful:
        read.note(REPLAYED, f"{model.name}: {', '.join(doubtful)}")
