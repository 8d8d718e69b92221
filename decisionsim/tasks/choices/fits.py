"""From a cell to its objective or to its part of a group's fit, and the rows of regressors."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from decisionsim.contract.task import Cell, Input, Rows
from decisionsim.fitting.choice_simulation import play, world_of
from decisionsim.fitting.likelihood import least_trials, likelihood_of
from decisionsim.fitting.maximum_likelihood import MaximumLikelihood
from decisionsim.fitting.search import SearchEffort
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.trial_simulation import follow
from decisionsim.fitting.workflow import FitResult, Objective, one_row
from decisionsim.tasks.choices.outputs import MAX_RECORDED
from decisionsim.tasks.choices.simulating import as_simulated, check_rows, trial_columns

_parsed = lru_cache(maxsize=4)(json.loads)
"""All of a group's cells read the same text."""


def session_of(cell: Cell, stored: Mapping[str, Any], simulated: Rows | None) -> Session:
    """A participant's responses, or ``simulated`` ones on their trials."""
    agent, session = cell.agent, Session.of(stored)
    if (count := session.answered.sum()) < least_trials(agent):
        raise FitError(
            f"{session.where(0)}: {agent.name} needs at least {least_trials(agent)} trials with a "
            f"choice, and has {count}"
        )
    return _as_simulated(cell, session, simulated) if simulated else session


def objective(cell: Cell, simulated: Rows | None) -> Objective:
    """The likelihood of the participant's session."""
    task, agent, stored = cell.task, cell.agent, cell.inputs["session"].value
    session = session_of(cell, stored, simulated)
    if agent.model.has_likelihood():
        return likelihood_objective(cell, session, stored["missed"])
    from decisionsim.fitting.inverse_sampling import InverseSampling

    stops, effort = session.stops(task.folds), SearchEffort(task.points, task.starts)
    return InverseSampling(agent, session, stops, cell.agent_stream(), effort, stored["missed"])


def likelihood_objective(cell: Cell, session: Session, missed: int) -> MaximumLikelihood:
    """With the folds and the search that the cell's task sets."""
    likelihood = likelihood_of(cell.agent, session, session.stops(cell.task.folds))
    return MaximumLikelihood(likelihood, SearchEffort(cell.task.points, cell.task.starts), missed)


def key_of(key: Sequence[str | None]) -> str:
    """A participant and a condition, as a group's outputs name them."""
    return json.dumps(key)


def _own_key(cell: Cell) -> str:
    return key_of([cell.env.flat["participant"], cell.env.flat["condition"]])


def _own(cell: Cell, text: bytes) -> Any:
    return _parsed(text)[_own_key(cell)]


def in_group(cell: Cell, group: Rows) -> FitResult:
    """The participant's part of a group's fit."""
    if isinstance(own := _own(cell, group["fits"][0]), str):
        raise FitError(own)
    outputs = own["outputs"] | {"missed": cell.inputs["session"].value["missed"]}
    return FitResult(cell.agent.free, own["values"], own["at_edge"], outputs)


def truth_of(cell: Cell, simulated: Rows) -> list[float]:
    """The values that made the participant's session, in the last of a group's simulations."""
    return list(_own(cell, simulated["sessions"][-1])["truth"])


def _drawn(cell: Cell, key: str, group: Rows, replicate: int) -> list[float]:
    sample = _parsed(group["sample"][0])[key] if cell.agent.free else [[]]
    return list(sample[replicate % len(sample)])


def _check(cell: Cell, values: Sequence[float], replicate: int) -> Rows:
    model = cell.agent.at(dict(zip(cell.agent.free, values, strict=True)))
    return check_rows(cell, model, range(replicate, replicate + 1))


def posterior_checks(cell: Cell, replicates: range, group: Rows) -> Rows:
    """The participant's sessions, each simulated at another draw from their posterior."""
    in_group(cell, group)
    found = [_check(cell, _drawn(cell, _own_key(cell), group, x), x) for x in replicates]
    return {name: [each[name][0] for each in found] for name in found[0]}


def simulated_group(cell: Cell, replicate: int, group: Rows, columns: Sequence[str]) -> bytes:
    """The ``columns`` of a session of each member, at one draw of them all, and their truth."""
    members, found = cell.inputs["group"].value, {}
    for (name, condition), stored in zip(members["keys"], members["sessions"], strict=True):
        if not isinstance(_parsed(group["fits"][0])[key := key_of([name, condition])], str):
            env = cell.env.but(participant=name, condition=condition)
            own = Cell(cell.task, cell.agent, env, cell.seed, {"session": Input(stored)})
            rows = _check(own, truth := _drawn(cell, key, group, replicate), replicate)
            found[key] = {x: rows[x][0] if x in rows else None for x in columns} | {"truth": truth}
    return json.dumps(found, default=np.ndarray.tolist).encode()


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
