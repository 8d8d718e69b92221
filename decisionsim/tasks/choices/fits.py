"""From a fit to its row of outputs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from decisionsim.contract.task import Cell, Rows
from decisionsim.fitting.estimating import Estimation, estimate, least_trials
from decisionsim.fitting.groups import Prior, fit_group
from decisionsim.fitting.likelihood import Likelihood
from decisionsim.fitting.ranges import Ranged
from decisionsim.fitting.search import Effort
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.simulation import play, world_of
from decisionsim.tasks.choices.outputs import MAX_RECORDED
from decisionsim.tasks.choices.simulating import trial_columns

_PERCENTILES = {"group_median": 0.5, "group_low": 0.025, "group_high": 0.975}


def _one_row(row: Mapping[str, Any]) -> Rows:
    return {name: [value] for name, value in row.items()}


def _session(cell: Cell) -> Session:
    return Session.of(cell.inputs["session"].value)


def _fit(cell: Cell, session: Session, groups: Sequence[Rows]) -> tuple[Estimation, dict[str, Any]]:
    """``groups`` holds the row of the group's prior, if there is one."""
    task, agent, prior = cell.task, cell.agent, None
    free = len(agent.free)
    if groups:
        group = {name: column[0] for name, column in groups[0].items()}
        shape = task.folds + 1, free
        prior = Prior(np.reshape(group["prior.mean"], shape), np.reshape(group["prior.sd"], shape))
    fit = estimate(agent, session, task.folds, Effort(task.points, task.starts), prior)
    row = {
        "nll": fit.nll,
        "aic": 2 * fit.nll + 2 * free,
        "bic": 2 * fit.nll + free * math.log(len(session)),
        "cv": sum(fit.test.tolist()) if len(fit.test) else math.nan,
        "trials": len(session),
        "missed": cell.inputs["session"].value["missed"],
        "free": free,
        "at_edge": any(fit.at_edge.tolist()),
        "converged": fit.converged,
        "model": agent.label,
        "parameters.name": agent.free,
        "parameters.estimate": fit.values,
        "parameters.se": fit.errors,
        "parameters.at_edge": fit.at_edge,
        "parameters.scale": agent.scales,
        "folds.fold": np.arange(len(fit.test)),
        "folds.trained": fit.stops[:-1],
        "folds.tested": fit.stops[1:] - fit.stops[:-1],
        "folds.training_nll": fit.training,
        "folds.test_nll": fit.test,
    }
    if prior:
        # The prior has a mean and an SD for each parameter. Everyone bears a like part of the cost.
        penalty = 2 * free * math.log(group["trials"]) / group["participants"]
        row["ibic"] = 2 * fit.integrated + penalty
        row["converged"] = fit.converged and group["converged"]
        for name, share in _PERCENTILES.items():
            at = agent.values(special.expit(prior.mean[-1] + special.ndtri(share) * prior.sd[-1]))
            row[f"parameters.{name}"] = [float(at[key]) for key in agent.free]
    return fit, row


def fit_rows(cell: Cell, groups: Sequence[Rows]) -> Rows:
    session = _session(cell)
    fit, row = _fit(cell, session, groups)
    if cell.task.trials:
        row |= trial_columns(cell.inputs["session"].value) | _regressors(cell.agent, session, fit)
    return _one_row(row)


def _regressors(agent: Ranged, session: Session, fit: Estimation) -> dict[str, Any]:
    model = agent.at(dict(zip(agent.free, fit.values.tolist(), strict=True)))
    played = play(model, session, follow=True, watch=MAX_RECORDED)
    memory = np.where(np.isfinite(played.memory), played.memory, np.nan)
    return {
        "trials.choice": [session.options[choice] for choice in session.choices],
        "trials.p_choice": played.p[np.arange(len(session)), session.choices],
        **{f"trials.p_{at}": column for at, column in enumerate(played.p.T[:MAX_RECORDED])},
        **{f"trials.memory_{at}": column for at, column in enumerate(memory.T)},
    }


def group_rows(cell: Cell) -> Rows:
    task, agent = cell.task, cell.agent
    sessions = [Session.of(each) for each in cell.inputs["group"].value]
    sessions = [each for each in sessions if len(each) >= least_trials(agent)]
    if len(sessions) < 2:
        raise FitError(f"fewer than two participants have enough trials for {agent.name}")
    members = [Likelihood(agent, each, each.stops(task.folds)) for each in sessions]
    group = fit_group(members, task.folds, Effort(task.points, task.starts))
    row = {
        "participants": len(group.members),
        "trials": sum(len(member.session) for member in group.members),
        "converged": group.converged,
        "prior.fold": np.repeat([*range(task.folds), np.nan], len(agent.free)),
        "prior.name": agent.free * (task.folds + 1),
        "prior.mean": group.prior.mean.ravel(),
        "prior.sd": group.prior.sd.ravel(),
    }
    return _one_row(row)


def recovery_rows(cell: Cell, truth: Rows, simulated: Rows, *groups: Rows) -> Rows:
    real, agent = _session(cell), cell.agent
    labels, outcomes = simulated["trials.choice"][-1], simulated["trials.outcome"][-1]
    if unknown := set(labels) - set(real.options):
        raise FitError(
            f"{real.who}: {cell.task.generator} chose {min(unknown)}, "
            f"which is none of the options of {agent.name}"
        )
    choices = np.array([real.options.index(label) for label in labels], np.int64)
    session = real.copy(choices=choices, who=f"{real.who} as simulated by {cell.task.generator}")
    if session.outcomes is not None:
        if outcomes is None:  # the generator took no notice of them, so any from this world will do
            world, keys = world_of(agent.model, real), (0, cell.agent_stream())
            outcomes = play(agent.example, session, follow=True, world=world, keys=keys).outcomes[0]
        session.outcomes[:] = outcomes
    row = _fit(cell, session, groups)[1]
    if cell.task.generator == agent.label:
        row["parameters.true"] = truth["parameters.estimate"][0]
    return _one_row(row)
