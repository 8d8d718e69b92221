"""From simulated sessions to their rows of outputs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.contract.task import Cell, Rows
from decisionsim.fitting.choice_model import OUTCOME, ChoiceModel
from decisionsim.fitting.choice_simulation import Payoffs, play, world_of
from decisionsim.fitting.sessions import FitError, Session, unpacked
from decisionsim.fitting.trial_model import RowModel, TrialModel, option_names
from decisionsim.fitting.trial_simulation import simulate, written
from decisionsim.tasks.choices.behaviour import averages
from decisionsim.tasks.choices.params import BernoulliBandit

TRIALS_AT_ONCE = 1_000_000


def blank_session(
    model: type[ChoiceModel] | type[TrialModel], options: int, trials: int
) -> Session:
    """A session whose values are all 0."""
    columns, starts = model.trial_fields(), [0] if trials else []
    values, choices = np.zeros((trials, max(len(columns), 1))), np.zeros(trials, np.int64)
    if issubclass(model, TrialModel):
        responses = {name: option_names(model.options.get(name, 0)) for name in model.responses}
        return Session("no one", [], columns, values, choices, starts, (), responses)
    names = option_names(model.options if isinstance(model.options, tuple | list) else options)
    return Session("the bandit", names, columns, values, choices, starts)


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


def bandit_of(model: type[ChoiceModel], env: BernoulliBandit) -> tuple[Session, Payoffs | bool]:
    """Its blank trials, and its world as ``play`` takes it."""
    options = model.option_count() or (len(env.chances) if env.chances else 2)
    session = blank_session(model, options, env.n_trials)
    if model.defines("outcome") and not env.chances:
        return session, True
    wins, amounts = _chances(env, options), np.tile([env.win, env.loss], (env.n_trials, options, 1))
    return session, Payoffs(amounts, np.stack([wins, 1 - wins], axis=2))


def rows(cell: Cell, model: Any, replicates: range, *, trials: bool) -> dict[str, Any]:
    """Simulate ``model`` in the cell's environment. ``trials`` adds a row for each trial."""
    if isinstance(model, TrialModel):
        return _response_rows(cell, model, replicates, trials=trials)
    return _choice_rows(cell, model, replicates, trials=trials)


def _response_rows(
    cell: Cell, model: TrialModel, replicates: range, *, trials: bool
) -> dict[str, Any]:
    stored = cell.inputs["session"].value
    session = Session.of(stored)
    values = simulate(model, session, cell.agent_stream(), replicates)
    named = dict(zip(session.columns, np.moveaxis(values, 2, 0), strict=True))
    lead = next((named[x].astype(np.int64) for x, own in session.responses.items() if own), None)
    outcomes = named.get(OUTCOME, np.full(values.shape[:2], np.nan))
    columns: dict[str, Any] = {"mean_outcome": outcomes.mean(axis=1)}
    if lead is not None:
        columns = averages(lead, outcomes, session.starts)
    if not trials:
        return columns
    if lead is not None:
        columns["trials.choice"] = np.array(session.options, object)[lead].tolist()
    if OUTCOME in named:
        columns["trials.outcome"] = outcomes
    names = [written(session, each[None]) for each in values]
    places, count = np.arange(len(session)), len(replicates)
    spelt = {
        own: np.repeat(np.array(own, object), len(session)).tolist()
        for own in set(map(tuple, names))
    }
    columns["values.name"] = [spelt[tuple(own)] for own in names]
    columns["values.trial"] = [np.tile(places, len(own)) for own in names]
    columns["values.value"] = [
        np.concatenate([named[name][at] for name in own]) for at, own in enumerate(names)
    ]
    return columns | {name: [x] * count for name, x in trial_columns(stored).items()}


def _choice_rows(
    cell: Cell, model: ChoiceModel, replicates: range, *, trials: bool
) -> dict[str, Any]:
    env, kind, best = cell.env, type(model), None
    world: Payoffs | bool
    if isinstance(env, BernoulliBandit):
        session, world = bandit_of(kind, env)
        fixed: dict[str, Any] = {"trials.trial": np.arange(env.n_trials) + 1}
        if isinstance(world, Payoffs):
            worth = world.chances[..., 0] * (env.win - env.loss)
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


def as_simulated(real: Session, simulated: Rows) -> Session:
    """The participant's session, with what one replicate of ``rows`` holds in place of theirs."""
    session, labels = real.copy(), simulated.get("trials.choice")
    if simulated.get("values.name") is not None and real.responses:
        names, values = np.array(simulated["values.name"]), np.asarray(simulated["values.value"])
        for at, name in enumerate(real.columns):
            if len(own := values[names == name]):
                session.values[:, at] = own
        return session
    assert labels is not None
    if unknown := set(labels) - set(real.options):
        raise FitError(f"{real.who} chose {min(unknown)}, which is none of this model's options")
    index = {label: at for at, label in enumerate(real.options)}
    session = replace(session, choices=np.array([index[label] for label in labels], np.int64))
    if real.responses:
        session.values[:, 0] = session.choices
    if session.outcomes is not None and simulated.get("trials.outcome") is not None:
        session.outcomes[:] = simulated["trials.outcome"]
    return session


def _statistics(model: RowModel, real: Session, simulated: Iterable[Rows]) -> dict[str, Any]:
    theirs = model.statistics(real.arrays())
    if not theirs:
        return {}
    found = [model.statistics(as_simulated(real, each).arrays()) for each in simulated]
    values = np.array(
        [[each.get(name, np.nan) for name in theirs] for each in (theirs, *found)], float
    )
    values[~np.isfinite(values)] = np.nan
    return {
        "statistics.name": [list(map(str, theirs))] * len(found),
        "statistics.real": [values[0]] * len(found),
        "statistics.simulated": values[1:],
    }


def check_rows(cell: Cell, model: RowModel, replicates: range) -> Rows:
    """``rows`` with every trial, and the model's statistics, for a predictive check."""
    columns = rows(cell, model, replicates, trials=True)
    each = ({name: x[at] for name, x in columns.items()} for at in range(len(replicates)))
    statistics = _statistics(model, Session.of(cell.inputs["session"].value), each)
    borrows = isinstance(model, ChoiceModel) and not model.defines("outcome")
    same = {"model": cell.agent.label, "borrowed": borrows and OUTCOME in model.columns}
    return columns | statistics | {name: [x] * len(replicates) for name, x in same.items()}
