"""One study of ``task=fit_power``: its people, their sessions, and the posterior of those."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from decisionsim.common.arrays import Floats
from decisionsim.contract.task import Cell
from decisionsim.fitting.choice_simulation import play, world_of
from decisionsim.fitting.groups import convergence
from decisionsim.fitting.groups.effects import effects_table
from decisionsim.fitting.groups.formulas import design_of, read_effects
from decisionsim.fitting.groups.hierarchy import INTERCEPT, Design, Hierarchy, values_of
from decisionsim.fitting.groups.likelihood import GroupLikelihood
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.trial_model import TrialModel
from decisionsim.fitting.trial_simulation import simulate
from decisionsim.tasks.choices.group_fits import hierarchy_for
from decisionsim.tasks.choices.simulating import bandit_of, blank_session


def study(cell: Cell, population: Floats, number: int) -> dict[str, Any]:
    """A replicate's outputs. ``population[axis]`` has the mean and the SD of z."""
    task, agent, rng = cell.task, cell.agent, np.random.default_rng([cell.agent_stream(), number])
    design, key = _design(cell, rng), int(rng.integers(2**62))
    hierarchy = hierarchy_for(cell, design, range(len(design["person"])))
    axis = agent.free.index(task.parameter) if task.parameter else 0
    truth = _truth(task, hierarchy, population, axis, rng)
    offsets = hierarchy.spreads(truth) * rng.standard_normal(hierarchy.shape)
    values = values_of(agent, hierarchy.z(hierarchy.means(truth) + offsets))
    likelihood = GroupLikelihood(agent, hierarchy, list(_sessions(cell, hierarchy, values, key)))
    runs = [
        convergence.run_chain(likelihood, key, chain, task.chains, task.iterations)
        for chain in range(task.chains)
    ]
    found = convergence.converge(likelihood, runs, key, task.iterations)
    table = effects_table(agent, hierarchy, found)
    table |= {"true": truth, "rank": (found.group < truth).mean(axis=(0, 1))}
    at = 2 * axis + 1  # each parameter has an intercept, and then its effect
    estimates = found.values[..., axis].mean(axis=(0, 1))
    return {
        "detected": not table["low"][at] <= 0 <= table["high"][at],
        "covered": table["low"][at] <= truth[at] <= table["high"][at],
        "recovery": np.clip(spearmanr(estimates, values[:, axis]).statistic, -1, 1),
        "converged": found.mixed.all(),
        **{f"estimates.{name}": column for name, column in table.items()},
    }


def _design(cell: Cell, rng: np.random.Generator) -> Design:
    task, free = cell.task, cell.agent.free
    person = np.arange(task.people).repeat(2 if task.design == "within" else 1)
    if task.design == "covariate":
        table = {"covariate": rng.standard_normal(task.people).tolist()}
        return design_of(read_effects("covariate", free), free, person, table, {})
    name = "condition" if task.design == "within" else "group"
    labels = ["ab"[at % 2] for at in range(len(person))]
    return design_of(read_effects(None, free), free, person, {}, {name: (labels, ["a", "b"])})


def _truth(
    task: Any, hierarchy: Hierarchy, population: Floats, axis: int, rng: np.random.Generator
) -> Floats:
    model, terms = hierarchy.regression, np.array(hierarchy.terms)
    if task.truth == "prior":
        return np.append(rng.normal(model.centre, model.width), abs(rng.normal(0, model.scale)))
    means, sds = population[hierarchy.axis].T
    sizes = np.where(hierarchy.axis == axis, task.effect, task.other_effects)
    sizes[len(model.owner) :] = np.where(terms[len(model.owner) :] == "sd", 1, task.effect_sd)
    return np.asarray(np.where(terms == INTERCEPT, means, sizes * sds))


def _sessions(cell: Cell, hierarchy: Hierarchy, values: Floats, key: int) -> Iterator[Session]:
    """With a table, each of its sessions serves two in a row, so that both groups get the same."""
    agent, blanks = cell.agent, _blanks(cell)
    for at, own in enumerate(values.tolist()):
        model = agent.at(dict(zip(agent.free, own, strict=True)))
        blank, world = blanks[at // 2 % len(blanks)]
        session = blank.copy(who=f"simulated participant {hierarchy.person[at] + 1}", rows=())
        if isinstance(model, TrialModel):
            session.values[:] = simulate(model, session, key, range(at, at + 1))[0]
        else:
            played = play(
                model, session, world=world, keys=(key, key + 1), replicates=range(at, at + 1)
            )
            session = replace(session, choices=played.choices[0])
            if session.outcomes is not None:
                session.outcomes[:] = played.outcomes[0]
        yield session


def _blanks(cell: Cell) -> list[tuple[Session, Any]]:
    """The trials that people may get, each with its world."""
    model, is_choice = cell.agent.model, not issubclass(cell.agent.model, TrialModel)
    if "sessions" in cell.inputs:
        sessions = map(Session.of, cell.inputs["sessions"].value)
        return [(each, is_choice and world_of(model, each)) for each in sessions]
    if is_choice:
        return [bandit_of(model, cell.env)]
    return [(blank_session(model, 0, cell.env.n_trials), None)]
