"""Fitting by any likelihood: estimates, standard errors, scores and cross-validation."""

import math
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.fitting.newton import LEVEL
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.search import (
    Likelihood,
    SearchEffort,
    compiled_value_at,
    minimise,
)
from decisionsim.fitting.workflow import FitResult
from decisionsim.kernels.jit import helper, kernel

EDGE = 1e-3
"""An estimate is at the edge when its position on its scale is this near to an end."""
MOST_INFLATION = 250
"""A parameter lies on a ridge if freeing the others multiplies its variance by more than this."""


class MaximumLikelihood(NamedTuple):
    """The objective of a likelihood."""

    likelihood: Likelihood
    effort: SearchEffort
    missed: int  # trials that the likelihood leaves out

    def fit(self) -> FitResult:
        """Fit all trials, and each fold's training trials."""
        likelihood, agent, stops = self.likelihood, self.likelihood.agent, self.likelihood.stops
        found = minimise(likelihood, len(agent.free), len(stops), self.effort)
        losses = likelihood(found.points, np.full(len(stops), len(stops) - 1))
        point, nll = found.points[-1].copy(), float(losses[-1, -1])
        values, errors, at_edge = _describe(agent.axes, point, found.hessians[-1].copy())
        if not found.settled[-1]:
            errors[:] = np.nan
        likelihood.check(dict(zip(agent.free, values.tolist(), strict=True)), nll)
        outputs = scores(agent, losses, likelihood.session.counted(stops)) | {
            "missed": self.missed,
            "converged": bool(found.converged.all()),
            "parameters.se": errors,
        }
        return FitResult(agent.free, values, at_edge.tolist(), outputs)


def scores(agent: SearchSpace, losses: Floats, stops: Ints) -> dict[str, Any]:
    """The outputs that follow from ``losses[fold, stop]``: each fold's winner, up to each stop.

    Here ``stops`` count only the trials that have their responses.
    """
    nll, free, trials = float(losses[-1, -1]), len(agent.free), int(stops[-1])
    training = losses.diagonal()[:-1]
    test = losses.diagonal(1) - training
    return {
        "nll": nll,
        "aic": 2 * nll + 2 * free,
        "bic": 2 * nll + free * math.log(trials),
        "cv": sum(test.tolist()) if len(test) else math.nan,
        "trials": trials,
        "free": free,
        "model": agent.label,
        "parameters.scale": agent.scales,
        "folds.fold": np.arange(len(test)),
        "folds.trained": stops[:-1],
        "folds.tested": stops[1:] - stops[:-1],
        "folds.training_nll": training,
        "folds.test_nll": test,
    }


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
