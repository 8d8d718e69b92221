"""From a cell to its objective, and the rows of regressors and of a group's prior."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from decisionsim.contract.task import Cell, Rows
from decisionsim.fitting.choice_simulation import play, world_of
from decisionsim.fitting.groups import fit_group
from decisionsim.fitting.likelihood import least_trials, likelihood_of
from decisionsim.fitting.maximum_likelihood import MaximumLikelihood
from decisionsim.fitting.search import SearchEffort
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.trial_simulation import follow
from decisionsim.fitting.workflow import Objective, one_row
from decisionsim.tasks.choices.outputs import MAX_RECORDED
from decisionsim.tasks.choices.simulating import as_simulated, trial_columns


def objective(cell: Cell, simulated: Rows | None, priors: Sequence[Rows]) -> Objective:
    """The likelihood of the participant's responses, or of ``simulated`` ones on their trials."""
    task, agent, stored = cell.task, cell.agent, cell.inputs["session"].value
    session = (
        _as_simulated(cell, Session.of(stored), simulated) if simulated else Session.of(stored)
    )
    if len(session) < least_trials(agent):
        raise FitError(
            f"{session.where(0)}: {agent.name} needs at least {least_trials(agent)} trials with a "
            f"choice, and has {len(session)}"
        )
    stops, effort = session.stops(task.folds), SearchEffort(task.points, task.starts)
    if not agent.model.has_likelihood():
        from decisionsim.fitting.inverse_sampling import InverseSampling

        return InverseSampling(agent, session, stops, cell.agent_stream(), effort, stored["missed"])
    likelihood = likelihood_of(agent, session, stops)
    group = {name: column[0] for name, column in priors[0].items()} if priors else None
    return MaximumLikelihood(likelihood, task.folds, effort, group, stored["missed"])


def _as_simulated(cell: Cell, real: Session, simulated: Rows) -> Session:
    agent, real = cell.agent, real.copy(who=f"{real.who} as simulated by {cell.task.generator}")
    session = as_simulated(real, simulated)
    if not real.responses and session.outcomes is not None and simulated["trials.outcome"] is None:
        # The generator took no notice of outcomes, so any from this world will do.
        world, keys = world_of(agent.model, real), (0, cell.agent_stream())
        played = play(agent.example, session, follow=True, world=world, keys=keys)
        session.outcomes[:] = played.outcomes[0]
    return session


def regressors(cell: Cell, estimates: Mapping[str, float]) -> Rows:
    """Each trial's probabilities and memory, as the fitted model follows the participant."""
    stored = cell.inputs["session"].value
    session = Session.of(stored)
    model, row = cell.agent.at(estimates), dict[str, Any]()
    if session.responses:
        densities, memory = follow(model, session, MAX_RECORDED)
        row["trials.log_density"] = densities
    else:
        played = play(model, session, follow=True, watch=MAX_RECORDED)
        memory, row["trials.p_choice"] = (
            played.memory,
            played.p[np.arange(len(session)), session.choices],
        )
        row |= {f"trials.p_{at}": column for at, column in enumerate(played.p.T[:MAX_RECORDED])}
    if session.options:
        row["trials.choice"] = [session.options[choice] for choice in session.choices]
    memory = np.where(np.isfinite(memory), memory, np.nan)
    row |= {f"trials.memory_{at}": column for at, column in enumerate(memory.T)}
    return one_row(trial_columns(stored) | row)


def group_rows(cell: Cell) -> Rows:
    """The prior that all participants with enough trials give."""
    task, agent = cell.task, cell.agent
    sessions = [Session.of(each) for each in cell.inputs["group"].value]
    sessions = [each for each in sessions if len(each) >= least_trials(agent)]
    if len(sessions) < 2:
        raise FitError(f"fewer than two participants have enough trials for {agent.name}")
    members = [likelihood_of(agent, each, each.stops(task.folds)) for each in sessions]
    return one_row(fit_group(members, task.folds, SearchEffort(task.points, task.starts)))
