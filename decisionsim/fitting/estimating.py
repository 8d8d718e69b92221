"""Fitting a model of choices to one session: estimates, standard errors and cross-validation."""

import math
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.fitting.groups import Posterior, Prior
from decisionsim.fitting.likelihood import LEAST, Likelihood, compiled_value_at
from decisionsim.fitting.newton import LEVEL
from decisionsim.fitting.ranges import Ranged
from decisionsim.fitting.search import Effort, minimise
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.simulation import play
from decisionsim.fitting.steps import fault
from decisionsim.kernels.jit import helper, kernel

EDGE = 1e-3
"""An estimate is at the edge when its position on its scale is this near to an end."""
MOST_INFLATION = 250
"""A parameter lies on a ridge if freeing the others multiplies its variance by more than this."""


class Estimation(NamedTuple):
    nll: float
    values: Floats  # [axis]
    errors: Floats  # [axis] standard errors; NaN where there is none
    at_edge: Bools  # [axis]
    converged: bool
    stops: Ints  # [fold] the trials that it trains on, and last the number of all trials
    training: Floats  # [fold] its negative log-likelihood on those trials
    test: Floats  # [fold] and on the trials up to the next stop
    integrated: float  # the negative log-likelihood, averaged over the prior if there is one


def estimate(
    agent: Ranged, session: Session, folds: int, effort: Effort, prior: Prior | None = None
) -> Estimation:
    """Maximum likelihood or, given a ``prior``, the mode of the posterior."""
    if len(session) < least_trials(agent):
        raise FitError(
            f"{session.where(0)}: {agent.name} needs at least {least_trials(agent)} trials with a "
            f"choice, and has {len(session)}"
        )
    stops, dimensions = session.stops(folds), len(agent.free)
    likelihood = Likelihood(agent, session, stops)
    posterior = Posterior(likelihood, prior) if prior else None
    found = minimise(posterior or likelihood, dimensions, len(stops), effort)
    losses = likelihood(found.points, np.full(len(stops), len(stops) - 1))
    point, nll = found.points[-1].copy(), float(losses[-1, -1])
    values, errors, at_edge = _describe(agent.axes, point, found.hessians[-1].copy())
    if not found.settled[-1]:
        errors[:] = np.nan
    if nll >= -math.log(LEAST):
        _require_possible(agent, session, values)
    integrated = nll if posterior else math.nan
    if posterior and dimensions:
        covariance = posterior.covariances(found, np.arange(len(stops)))[-1]
        integrated = posterior.integrated_loss(point, covariance)
    training = losses.diagonal()[:-1]
    test = losses.diagonal(1) - training
    converged = bool(found.converged.all())
    return Estimation(nll, values, errors, at_edge, converged, stops, training, test, integrated)


def least_trials(agent: Ranged) -> int:
    return max(len(agent.free), 1) + 1


@kernel
def _describe(axes: Records, point: Floats, hessian: Floats) -> tuple[Floats, Floats, Bools]:
    """Values, standard errors, and whether each lies at an edge.

    The errors come from the inverse of the loss's curvature, with parameters at an edge held. One
    that the data leave open, alone or along a ridge with others, has none.
    """
    count = len(axes)
    values, errors, at_edge = np.empty(count), np.empty(count), np.empty(count, np.bool_)
    inverse = hessian.copy()
    for at in range(count):
        at_edge[at] = abs(point[at] - 0.5) > 0.5 - EDGE
        errors[at] = np.nan if at_edge[at] or hessian[at, at] < LEVEL else 0.0
        if errors[at] == 0:
            _sweep(inverse, at)
    for at, axis in enumerate(axes):
        values[at], variance = compiled_value_at(axis, point[at]), -inverse[at, at]
        slope = (compiled_value_at(axis, point[at] + 1e-7) - values[at]) / 1e-7
        if errors[at] == 0:
            is_known = 0.99 < variance * hessian[at, at] < MOST_INFLATION
            errors[at] = slope * math.sqrt(variance) if is_known else np.nan
    return values, errors, at_edge


@helper
def _sweep(matrix: Floats, pivot: int) -> None:
    """The sweep operator: the block of all swept rows and columns becomes minus its inverse."""
    size = matrix[pivot, pivot]
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            if row != pivot and column != pivot:
                matrix[row, column] -= matrix[row, pivot] * matrix[pivot, column] / size
    for other in range(len(matrix)):
        matrix[pivot, other] = matrix[other, pivot] = matrix[other, pivot] / size
    matrix[pivot, pivot] = -1 / size


def _require_possible(agent: Ranged, session: Session, values: Floats) -> None:
    best = dict(zip(agent.free, values.tolist(), strict=True))
    p = play(agent.at(best), session, follow=True).p[np.arange(len(session)), session.choices]
    if p.min() <= LEAST:
        problem = (
            f"gives the choice {session.options[session.choices[p.argmin()]]} a probability of 0, "
            "and no other values do better; give the model a lapse rate"
        )
        raise fault(session, int(p.argmin()), agent.name, best, problem)
