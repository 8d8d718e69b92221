"""Fitting a model to one participant by Sobol search, with cross-validation.

Simulations do not depend on the fold, so one pass gives the fit and every fold's choice. Errors
only add up, so a candidate is dropped once its running totals have lost all of these. Each
simulation has its own stream, so dropping changes no winner.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.contract.function import generator
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.foraging.course import Course
from decisionsim.tasks.foraging.session import VISIT, Log, session_of
from decisionsim.tasks.foraging.simulation import course_for

EDGE = 0.02
"""A fit is at the edge when it lies within this share of its range from either end."""


@shared_setup
def sobol_points(dimensions: int, count: int) -> Any:
    """Points 1 to ``count`` of the unscrambled sequence."""
    from scipy.stats import qmc

    with warnings.catch_warnings(action="ignore"):  # scipy would rather have a power of 2
        return qmc.Sobol(dimensions, scramble=False).random(count + 1)[1:]


@helper
def _add_errors(course: Course, visits: Any, losses: Any, errors: Any, scored: Any) -> None:
    """``losses[0]`` gains the mean error, and ``losses[1 + f]`` the summed error outside fold f.

    ``errors`` and ``scored`` are set to each fold's summed error and number of planets.
    """
    total = count = 0.0
    for fold in range(len(errors)):
        errors[fold] = scored[fold] = 0
    for index, planet in enumerate(course.planets):
        if planet.observed and visits[index].prt:
            error = (visits[index].prt - planet.observed) ** 2
            total, count = total + error, count + 1
            errors[planet.fold] += error
            scored[planet.fold] += 1
    losses[0] += total / count if count else np.nan
    for fold in range(len(errors)):
        losses[1 + fold] += total - errors[fold]


@helper
def _has_lost(losses: Any, best: Any) -> bool:
    for goal in range(len(best)):  # noqa: SIM110 (numba compiles no generators)
        if not losses[goal] > best[goal]:
            return False
    return True


@cache
def _evaluator(model: Any) -> Callable[..., Any]:
    session = session_of(model)

    @kernel
    def evaluate(
        course: Course,
        thetas: Any,
        memory: Any,
        key: int,
        candidates: Any,
        simulations: tuple[int, int],
        losses: Any,
        drop: bool,
    ) -> tuple[Any, Any]:
        """Add a range of simulations of ``candidates``, in that order, to their rows of ``losses``.

        Returns, per candidate and fold, the summed error and the planets scored.
        """
        folds = losses.shape[1] - 1
        world, own = np.empty(1, uint64), np.empty(1, uint64)
        log = Log(np.zeros(len(course.planets), VISIT), np.empty(0))
        best, errors, scored = np.full(folds + 1, np.inf), np.empty(folds), np.empty(folds)
        totals = np.zeros((2, len(thetas), folds))
        for candidate in candidates:
            row = losses[candidate]
            for number in range(simulations[0], simulations[1]):
                if drop and _has_lost(row, best):
                    break
                stream = random.substream(random.substream(key, candidate), number)
                random.seed(own, stream, 0)
                session(
                    course, thetas[candidate], memory, log, random.substream(stream, 1), world, own
                )
                _add_errors(course, log.visits, row, errors, scored)
                for fold in range(folds):
                    totals[0, candidate, fold] += errors[fold]
                    totals[1, candidate, fold] += scored[fold]
            for goal in range(folds + 1):  # a dropped candidate is above every best already
                best[goal] = min(best[goal], row[goal])
        return totals[0], totals[1]

    return evaluate


def fit(cell: Cell, visits: Any, folds: list[int], *, shifted: bool = False) -> dict[str, Any]:
    """One row of outputs. ``folds`` gives each visited planet's fold, from 0.

    ``shifted`` moves all candidates by one random offset, wrapping round the box.
    """
    task, search, count = cell.task, cell.agent, cell.task.candidates
    model, ranges = search.model, search.ranges
    low, high = np.array(list(ranges.values())).T
    unit = sobol_points(len(ranges), count)
    if shifted:
        unit = (unit + generator(cell.agent_stream(), 0).random(len(ranges))) % 1
    points = low + unit * (high - low)
    values = dict(zip(ranges, points.T, strict=True))
    thetas = model.thetas(search.flat | values, count)

    course = course_for(cell, visits)
    course.planets["fold"][course.planets["observed"] > 0] = folds
    memory = search.original(**{name: x[0] for name, x in values.items()}).memory(
        len(course.planets)
    )
    key, evaluate, every = cell.agent_stream(), _evaluator(model), np.arange(count)
    losses = np.zeros((count, max(folds) + 2))
    # One simulation of everything finds the promising candidates, which then set a tight bar.
    evaluate(course, thetas, memory, key, every, (0, 1), losses, False)
    order = np.argsort(losses[:, 0], kind="stable")
    evaluate(course, thetas, memory, key, order, (1, task.simulations), losses, not task.surface)
    if not np.isfinite(losses).all():
        raise ValueError("a simulation shared no planet with the participant, so it has no loss")
    best, *chosen = losses.argmin(axis=0).tolist()

    # The fit's winner comes last, to measure how many of the participant's planets it reaches.
    tested, fresh = thetas[[*chosen, best]], (0, task.cv_simulations)
    scratch = np.zeros((len(tested), losses.shape[1]))
    errors, scored = evaluate(
        course, tested, memory, key ^ 1, np.arange(len(tested)), fresh, scratch, False
    )
    if not scored.diagonal().all():
        raise ValueError(
            "a fold had no planet to score: use fewer folds, or env.visits=participant"
        )
    at_edge = (np.minimum(unit[best], 1 - unit[best]) < EDGE) & (low < high)
    row = {
        "cv": errors.diagonal().mean() / task.cv_simulations,
        "loss": losses[best, 0] / task.simulations,
        "at_edge": at_edge.any(),
        "share_scored": scored[-1].sum() / task.cv_simulations / len(folds),
        "candidate": best + 1,
        "parameters.name": list(ranges),
        "parameters.value": points[best],
        "parameters.at_edge": at_edge,
    }
    row |= {name: each[best] for name, each in values.items() if name in task.parameter_columns}
    if task.surface:
        row |= {"surface.candidate": every + 1, "surface.loss": losses[:, 0] / task.simulations}
        row |= {"surface.point": [",".join(map(repr, point)) for point in points.tolist()]}
        row |= {
            f"surface.{name}": x for name, x in values.items() if name in task.parameter_columns
        }
    return row
