"""From simulated sessions to their rows of outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.contract.task import Cell, Rows
from decisionsim.fitting.choice_likelihood import ChoiceLikelihood
from decisionsim.fitting.choice_model import OUTCOME, ChoiceModel
from decisionsim.fitting.choice_simulation import Payoffs, play, world_of
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.sessions import Session, unpacked
from decisionsim.kernels.compiling import explained
from decisionsim.tasks.choices.behaviour import averages
from decisionsim.tasks.choices.params import BernoulliBandit

TRIALS_AT_ONCE = 1_000_000


def _blank_session(model: type[ChoiceModel], options: int, trials: int) -> Session:
    columns = tuple(model.columns)
    names = model.options if isinstance(model.options, tuple | list) else range(options)
    values, choices = np.zeros((trials, max(len(columns), 1))), np.zeros(trials, np.int64)
    starts = [0] if trials else []
    return Session("the bandit", list(map(str, names)), columns, values, choices, starts)


def require_compilable(agent: ChoiceModel | SearchSpace) -> None:
    """``InputError``, with the line, for a model that numba cannot compile."""
    instance = agent.example if isinstance(agent, SearchSpace) else agent
    model = type(instance)
    session = _blank_session(model, model.option_count() or 2, 0)
    with explained(model):
        if isinstance(agent, SearchSpace):
            points, none = np.zeros((0, len(agent.free))), np.zeros(0, np.int64)
            ChoiceLikelihood(agent, session, np.zeros(1, np.int64))(points, none)
        if model.defines("outcome") or not isinstance(agent, SearchSpace):
            play(instance, session)


def trial_columns(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Each trial's number and block, as outputs."""
    trials = unpacked(stored)[1]
    lengths = np.diff([*stored["starts"], len(trials)])
    blocks = np.repeat(np.array(stored["blocks"], object), lengths).tolist()
    return {"trials.trial": trials, "trials.block": blocks}


def _chances(env: BernoulliBandit, options: int) -> Floats:
    """``[trial, option]``."""
    chances = np.array(env.chances or np.linspace(0.8, 0.2, options))
    reversed_now = np.arange(env.n_trials) // (env.reverse_every or env.n_trials) % 2
    both: Floats = np.array([chances, chances[::-1]])[reversed_now]
    return both


def rows(cell: Cell, model: ChoiceModel, replicates: range, *, trials: bool) -> dict[str, Any]:
    """Simulate ``model`` in the cell's environment. ``trials`` adds a row for each trial."""
    env, kind, best = cell.env, type(model), None
    world: Payoffs | bool
    if isinstance(env, BernoulliBandit):
        options = kind.option_count() or (len(env.chances) if env.chances else 2)
        session, world = _blank_session(kind, options, env.n_trials), True
        fixed: dict[str, Any] = {"trials.trial": np.arange(env.n_trials) + 1}
        if env.chances or not kind.defines("outcome"):
            wins = _chances(env, options)
            amounts = np.tile([env.win, env.loss], (env.n_trials, options, 1))
            world = Payoffs(amounts, np.stack([wins, 1 - wins], axis=2))
            worth = wins * (env.win - env.loss)
            best = worth == worth.max(axis=1, keepdims=True)
    else:
        session = Session.of(cell.inputs["session"].value)
        world, fixed = world_of(kind, session), trial_columns(cell.inputs["session"].value)
    keys = cell.agent_stream(), cell.world_stream()
    step, parts = max(1, TRIALS_AT_ONCE // len(session)), []
    for first in range(0, len(replicates), step):
        played = play(model, session, world=world, keys=keys, replicates=replicates[first:][:step])
        columns: dict[str, Any] = averages(played.choices, played.outcomes, session.starts)
        if best is not None:
            columns["p_best"] = best[np.arange(len(session)), played.choices].mean(axis=1)
        if trials:
            columns["trials.choice"] = np.array(session.options, object)[played.choices].tolist()
        if trials and world:
            columns["trials.outcome"] = played.outcomes
        parts.append(columns)
    joined = {name: [x for part in parts for x in part[name]] for name in parts[0]}
    return joined | {name: [x] * len(replicates) for name, x in fixed.items() if trials}


def check_rows(cell: Cell, model: ChoiceModel, replicates: range) -> Rows:
    """``rows`` with every trial, for a predictive check."""
    columns = rows(cell, model, replicates, trials=True)
    borrowed = OUTCOME in model.columns and not model.defines("outcome")
    same = {"model": cell.agent.label, "borrowed": borrowed}
    return columns | {name: [value] * len(replicates) for name, value in same.items()}
