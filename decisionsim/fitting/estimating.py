"""Fitting a model of choices to one session: estimates, standard errors and cross-validation."""

import math
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.fitting.groups import Posterior, Prior
from decisionsim.fitting.likelihood import LEAST, Likelihood, compiled_value_at, fault
from decisionsim.fitting.ranges import Ranged
from decisionsim.fitting.search import LEVEL, Effort, minimise
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.simulation import play
from decisionsim.kernels.jit import kernel

EDGE = 1e-3
"""An estimate is at the edge when its position on its scale is this near to an end."""
RIDGE = 2e-3
"""A direction is a ridge if the loss curves this much less along it than along the axes."""


class Fit(NamedTuple):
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
) -> Fit:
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
    values, slopes = _values_and_slopes(agent.axes, point)
    if nll >= -math.log(LEAST):
        _require_possible(agent, session, values)
    at_edge, errors = abs(point - 0.5) > 0.5 - EDGE, np.full(dimensions, np.nan)
    integrated = nll if posterior else math.nan
    if posterior and dimensions:
        covariance = posterior.covariances(found, np.arange(len(stops)))[-1]
        integrated = posterior.integrated_loss(point, covariance)
    if found.settled[-1]:
        errors = slopes * _standard_errors(found.hessians[-1], ~at_edge)
    training = losses.diagonal()[:-1]
    test = losses.diagonal(1) - training
    converged = bool(found.converged.all())
    return Fit(nll, values, errors, at_edge, converged, stops, training, test, integrated)


def least_trials(agent: Ranged) -> int:
    return max(len(agent.free), 1) + 1


@kernel
def _values_and_slopes(axes: Records, point: Floats) -> tuple[Floats, Floats]:
    values, slopes = np.empty(len(axes)), np.empty(len(axes))
    for at, axis in enumerate(axes):
        below = compiled_value_at(axis, point[at] - 1e-6)
        above = compiled_value_at(axis, point[at] + 1e-6)
        values[at], slopes[at] = compiled_value_at(axis, point[at]), (above - below) / 2e-6
    return values, slopes


def _standard_errors(hessian: Floats, inside: Bools) -> Floats:
    """Of positions, from the loss's curvature, with those that are not ``inside`` held.

    A parameter that the data leave open, alone or along a ridge with others, has none.
    """
    errors = np.full(len(hessian), np.nan)
    (felt,) = (inside & (hessian.diagonal() > LEVEL)).nonzero()
    scale = hessian.diagonal()[felt] ** -0.5
    sizes, directions = np.linalg.eigh(hessian[felt[:, None], felt] * scale[:, None] * scale)
    shares, ridges = directions**2, sizes < RIDGE
    variances = shares @ np.where(ridges, 0.0, 1 / np.maximum(sizes, RIDGE))
    errors[felt] = np.where(shares @ ridges < 1e-3, scale * np.sqrt(variances), np.nan)
    return errors


def _require_possible(agent: Ranged, session: Session, values: Floats) -> None:
    best = dict(zip(agent.free, values.tolist(), strict=True))
    p = play(agent.at(best), session, follow=True).p[np.arange(len(session)), session.choices]
    if p.min() <= LEAST:
        problem = (
            f"gives the choice {session.options[session.choices[p.argmin()]]} a probability of 0, "
            "and no other values do better; give the model a lapse rate"
        )
        raise fault(session, int(p.argmin()), agent.name, best, problem)
