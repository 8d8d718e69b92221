"""The rows of a group fit's cells: its chains, what they show, and sessions simulated from that."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.contract.task import Cell, Rows
from decisionsim.fitting.groups import convergence, scores
from decisionsim.fitting.groups.chains import Run
from decisionsim.fitting.groups.effects import effects_table, percentiles
from decisionsim.fitting.groups.hierarchy import Design, Hierarchy, hierarchy_of
from decisionsim.fitting.groups.likelihood import GroupLikelihood
from decisionsim.fitting.groups.moves import Draws
from decisionsim.fitting.likelihood import likelihood_of
from decisionsim.fitting.maximum_likelihood import scores as scores_of
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.sobol import sobol_points
from decisionsim.fitting.workflow import one_row
from decisionsim.tasks.choices import fits
from decisionsim.tasks.choices.source import listed

TRIED_POINTS = 64
SAMPLE = 200
"""The draws at which sessions are simulated."""
EDGE = 0.025
"""A posterior rests on an end of its range if its median's position is this near."""


class _Members(NamedTuple):
    """Those of a group's sessions that can be fitted."""

    keys: list[str]
    sessions: list[Session]
    places: list[int]  # in the group
    problems: dict[str, str]  # of the others


def _members(cell: Cell, simulated: Sequence[Rows]) -> _Members:
    """One on whose data the model fails is left out. Their own fit will say why."""
    group, found = cell.inputs["group"].value, _Members([], [], [], {})
    made = json.loads(simulated[0]["sessions"][-1]) if simulated else None
    for place, (key, stored) in enumerate(
        zip(map(fits.key_of, group["keys"]), group["sessions"], strict=True)
    ):
        try:
            if made is not None and key not in made:
                raise FitError(f"{stored['who']} has no fit of {cell.task.generator}")
            session = fits.session_of(cell, stored, made and made[key])
            _try(cell, session)
        except FitError as error:
            found.problems[key] = str(error)
            continue
        found.keys.append(key)
        found.sessions.append(session)
        found.places.append(place)
    if len({cell.inputs["design"].value["person"][place] for place in found.places}) < 2:
        raise FitError(f"fewer than two participants can be fitted: {min(found.problems.values())}")
    return found


def _try(cell: Cell, session: Session) -> None:
    agent = cell.agent
    if agent.free:
        likelihood = likelihood_of(agent, session, session.stops(0))
        points = sobol_points(len(agent.free), TRIED_POINTS)
        losses = likelihood(points, np.zeros(len(points), np.int64))[:, 0]
        best = {key: float(x) for key, x in agent.values(points[losses.argmin()]).items()}
        try:
            return likelihood.check(best, losses.min())
        except FitError:
            pass  # a search may yet find values that allow every response
    fits.likelihood_objective(cell, session, 0).fit()


def hierarchy_for(cell: Cell, design: Design, places: Sequence[int]) -> Hierarchy:
    """Under the priors that the cell's task sets."""
    task = cell.task
    widths = {"intercept": task.prior_intercept, "effect": task.prior_effect, "sd": task.prior_sd}
    return hierarchy_of(cell.agent, design, places, widths)


def _likelihood(cell: Cell, members: _Members) -> GroupLikelihood:
    hierarchy = hierarchy_for(cell, cell.inputs["design"].value, members.places)
    return GroupLikelihood(cell.agent, hierarchy, members.sessions)


def _stream(cell: Cell) -> int:
    """It leaves the task's keys out, so that the number of folds changes no estimate."""
    return Cell(None, cell.agent, cell.env, cell.seed).agent_stream() + (cell.task.dataset or 0)


def _packed(**arrays: Any) -> bytes:
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def chain_rows(cell: Cell, replicates: range, simulated: Sequence[Rows]) -> Rows:
    """Each replicate is a chain: on all trials or, if ``held_out``, on one fold's."""
    task, key, found = cell.task, _stream(cell), []
    likelihood = _likelihood(cell, _members(cell, simulated))
    for number in replicates:
        if task.held_out:
            losses, mixed = scores.held_out(
                likelihood, task.folds, number, key, task.iterations // 4
            )
            found.append(_packed(losses=losses, mixed=mixed))
        else:
            run = convergence.run_chain(likelihood, key, number, task.chains, task.iterations)
            short = {name: x.astype(np.float32) for name, x in run.draws._asdict().items()}
            found.append(_packed(**short, **{name: getattr(run, name) for name in Run._fields[1:]}))
    return {"chain": found}


def _run_of(packed: bytes) -> Run:
    stored = np.load(io.BytesIO(packed))
    draws = Draws._make(stored[name].astype(float) for name in Draws._fields)
    return Run._make([draws, *(stored[name][()] for name in Run._fields[1:])])


def group_rows(cell: Cell, needed: Sequence[Rows]) -> Rows:
    """``needed`` has any simulated sessions, the chains, and those of any folds."""
    agent, is_real = cell.agent, cell.task.generator is None
    members, needed = _members(cell, () if is_real else needed[:1]), needed[not is_real :]
    people = [json.loads(key)[0] for key in members.keys]
    row: dict[str, Any] = {
        "model": agent.label,
        "converged": True,
        "participants": len(set(people)),
    }
    if agent.free:
        own, more = _from_chains(cell, members, people, needed)
        row |= more
    else:
        own = [_without_parameters(cell, session) for session in members.sessions]
    by_key = dict(zip(members.keys, own, strict=True)) | members.problems
    return one_row(row | {"fits": json.dumps(by_key, default=np.ndarray.tolist).encode()})


def _without_parameters(cell: Cell, session: Session) -> dict[str, Any]:
    outputs = fits.likelihood_objective(cell, session, 0).fit().outputs
    exact = dict.fromkeys(("ibic", "loo"), 2 * outputs["nll"])
    return {"values": [], "at_edge": [], "outputs": {**outputs, **exact}}


def _from_chains(
    cell: Cell, members: _Members, people: Sequence[str], needed: Sequence[Rows]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Each session's fit, and the group's outputs."""
    agent, key, likelihood = cell.agent, _stream(cell), _likelihood(cell, members)
    runs = list(map(_run_of, needed[0]["chain"]))
    found = convergence.converge(likelihood, runs, key, cell.task.iterations)
    folds = [dict(np.load(io.BytesIO(x))) for rows in needed[1:] for x in rows["chain"]]
    table = effects_table(agent, likelihood.hierarchy, found)
    labels = [
        f"{name}: {term}" for name, term in zip(table["parameter"], table["term"], strict=True)
    ]
    values = found.values.reshape(-1, *found.values.shape[2:])
    # The golden ratio spreads any first few of them over all chains.
    sample = values[(np.arange(SAMPLE) * 0.618034 % 1 * len(values)).astype(int)]
    row = {
        "converged": bool(found.mixed.all()),
        "iterations": max(run.iterations for run in found.runs),
        "rhat": found.rhat.max(),
        "ess": found.ess.min(),
        "warnings.text": list(_warnings(cell, members, labels, found, folds)),
        "sample": json.dumps(
            dict(zip(members.keys, sample.swapaxes(0, 1).tolist(), strict=True))
        ).encode(),
    }
    if cell.task.generator is None:
        conditions = [json.loads(key)[1] or "" for key in members.keys]
        names = {"participant": people, "condition": conditions, "parameter": agent.free}
        draws = {"effects": found.group, "values": found.values.astype(np.float32)}
        row["draws"] = _packed(**draws, **names, effect=labels)
        order = likelihood.hierarchy.axis.argsort(kind="stable")
        row |= {f"effects.{name}": np.array(x)[order].tolist() for name, x in table.items()}
    tests = np.array([each["losses"] for each in folds]).reshape(-1, len(people), 2)
    return list(_sessions(cell, likelihood, found, tests)), row


def _sessions(
    cell: Cell, likelihood: GroupLikelihood, found: convergence.Posterior, tests: Floats
) -> Iterator[dict[str, Any]]:
    """``tests[fold, session]`` has what ``held_out`` gave."""
    agent, hierarchy = cell.agent, likelihood.hierarchy
    means, sds = found.values.mean(axis=(0, 1)), found.values.std(axis=(0, 1))
    points, medians = (
        agent.positions(dict(zip(agent.free, each.T, strict=True)))
        for each in (means, np.median(found.values, axis=(0, 1)))
    )
    group = percentiles(agent, hierarchy, found.group.mean(axis=(0, 1)))
    evidence, counts = (
        scores.evidence(likelihood, found, _stream(cell)),
        np.bincount(hierarchy.person),
    )
    for at, (session, person) in enumerate(zip(likelihood.sessions, hierarchy.person, strict=True)):
        stops = session.stops(cell.task.folds)
        losses, folds = np.zeros((len(stops), len(stops))), np.arange(len(stops) - 1)
        losses[folds, folds], losses[folds, folds + 1] = tests[folds, at].cumsum(axis=1).T
        whole = likelihood_of(agent, session, stops[-1:])
        losses[-1, -1] = whole(points[at : at + 1].copy(), np.zeros(1, np.int64))[0, 0]
        outputs = scores_of(agent, losses, session.counted(stops)) | {
            "converged": bool(found.mixed.all()),
            "ibic": evidence.ibic[person] / counts[person],
            "loo": evidence.loo[person] / counts[person],
            "pareto_k": evidence.pareto_k[person],
            "parameters.se": sds[at],
            **{f"parameters.{name}": each[at] for name, each in group.items()},
        }
        at_edge = abs(medians[at] - 0.5) > 0.5 - EDGE
        yield {"values": means[at], "at_edge": at_edge, "outputs": outputs}


def _warnings(
    cell: Cell,
    members: _Members,
    labels: Sequence[str],
    found: convergence.Posterior,
    folds: Sequence[Mapping[str, Any]],
) -> Iterator[str]:
    more = f"'task.iterations={4 * cell.task.iterations}'"
    if not found.mixed.all():
        own = [f"{name} of {each.who}" for each in members.sessions for name in cell.agent.free]
        names = np.array([*(x.replace(": ", "'s ", 1) for x in labels), *own])
        worst = [at for at in (-found.rhat).argsort() if not found.mixed[at]]
        yield (
            f"the chains have NOT converged (R-hat up to {found.rhat.max():.3f}, effective sample "
            f"size down to {found.ess.min():.0f}), so do not rely on this fit. These did not mix: "
            f"{listed(names[worst].tolist())}. Try {more}, or fix a parameter."
        )
    if not all(each["mixed"] for each in folds):
        yield f"the chain of a fold did not mix, so cv is imprecise. Try {more}."
    if members.problems:
        yield f"{len(members.problems):,} of its sessions cannot be fitted, and are left out."
