"""Minimising a loss that has no noise, over the unit cube.

1. Sobol points cover the cube. A point that beats its nearest neighbours marks a basin.
2. Newton's method descends from the best of those. With five or more axes, both stages are repeated
   with the points stretched, so that many lie on the faces.
3. With four or more axes, descents start again from the winner with one axis moved, to each face
   among other places. A model becomes a simpler one at a face, and there has narrow basins that
   scattered points miss.
4. Rivals along each axis and all round the winner try to beat it. If one does, a descent goes on
   from there. This also carries the search over kinks and jumps, where derivatives say nothing.

A loss may have a value for each fold's training trials; the last fold stands for all trials. The
folds share the first stage, but no fold's losses steer another's search.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.fitting.newton import EXHAUSTED, HIGH, LOW, SETTLED, Loss, descend
from decisionsim.fitting.ranges import SearchSpace, value_at
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.sobol import sobol_neighbours, sobol_points
from decisionsim.kernels.jit import helper, kernel

GAIN = 1e-5
"""A rival beats the winner only by more than this."""
MAX_ATTEMPTS = 30
RIVALS, RIVALS_IF_ROUGH = 2, 64
"""Of each kind and for each axis, in one attempt of the last stage."""
MANY_DIMENSIONS = 4
FEW_RESTARTS, RESTARTS = (LOW, 0.5, HIGH), (LOW, 0.01, 0.25, 0.5, 0.75, 0.99, HIGH)
"""Where the third stage moves each axis to: with four axes, and with more."""
BEYOND = 0.15
"""The share of the stretched points that lie on each face."""

compiled_value_at = helper(value_at)


class Likelihood(Protocol):
    """One participant's negative log-likelihood, as a ``Loss`` over the model's unit cube."""

    agent: SearchSpace
    session: Session
    stops: Ints  # [fold] the trials that it trains on, and last the number of all trials

    def __call__(self, points: Floats, folds: Ints) -> Floats:
        """``[point, fold]``, filled in up to each point's own fold."""

    def check(self, values: Mapping[str, float], nll: float) -> None:
        """``FitError`` if the best fit that was found cannot be reported."""


class Minimum(NamedTuple):
    """Each array has an entry for each fold."""

    points: Floats  # [fold, axis]
    losses: Floats
    hessians: Floats  # [fold, axis, axis]
    settled: Bools  # whether the derivatives there mean anything
    converged: Bools

    def of(self, folds: Ints) -> "Minimum":
        """Only some folds' entries."""
        return Minimum._make(each[folds] for each in self)


class SearchEffort(NamedTuple):
    """``None`` takes a number that suits the dimensions."""

    points: int | None = None
    starts: int | None = None


@shared_setup
def _design(dimensions: int, count: int) -> tuple[Floats, Ints]:
    """The points, and ``[point, rank]``: those nearest to each."""
    most = min(dimensions + 2, count - 1)
    return sobol_points(dimensions, count), sobol_neighbours(dimensions, count, most)


@shared_setup
def _rivals(dimensions: int, rough: bool, attempt: int) -> tuple[Floats, Floats]:
    """``[rival, axis]`` twice: a rival of the point x lies at ``x * kept + added``.

    Some scan each axis from face to face. The others are scattered, at distances that spread
    evenly, on a log scale, from the whole cube to a thousandth of it. Each attempt has new ones.
    """
    count = RIVALS_IF_ROUGH if rough else RIVALS
    line = np.r_[0, 1, sobol_points(1, count * (attempt + 1))[-count:, 0]]
    scanned = np.eye(dimensions).repeat(len(line), axis=0)
    unit = sobol_points(dimensions + 1, dimensions * count * (attempt + 1))[-dimensions * count :]
    offsets = (2 * unit[:, 1:] - 1) * 0.001 ** unit[:, :1]
    added = np.r_[scanned * np.tile(line, dimensions)[:, None], offsets]
    return np.r_[1 - scanned, np.ones(offsets.shape)], added


@kernel
def _basins(losses: Floats, neighbours: Ints, most: int) -> Ints:
    """``[2, start]``: for each fold, its best points among those that no neighbour beats."""
    found, count = np.empty((2, most * losses.shape[1]), np.int64), 0
    open_ = np.empty(len(losses))
    for fold in range(losses.shape[1]):
        for point in range(len(losses)):
            open_[point] = losses[point, fold]
            for other in neighbours[point]:
                if (losses[other, fold], other) < (losses[point, fold], point):
                    open_[point] = np.inf
        for _ in range(most):
            best = 0
            for point in range(len(losses)):
                best = point if open_[point] < open_[best] else best
            if open_[best] < np.inf:
                found[0, count], found[1, count], open_[best] = best, fold, np.inf
                count += 1
    return found[:, :count]


def minimise(loss: Loss, dimensions: int, folds: int, effort: SearchEffort) -> Minimum:
    """``loss`` must give all folds of a point for which the last is asked."""
    if dimensions == 0:
        losses, yes = loss(np.empty((1, 0)), np.array([folds - 1]))[0], np.ones(folds, bool)
        return Minimum(np.empty((folds, 0)), losses, np.empty((folds, 0, 0)), yes, yes)
    design, neighbours = _design(dimensions, effort.points or min(16 << dimensions, 2048))
    most = effort.starts or 2 * dimensions + 1
    best = _explore(loss, design, neighbours, folds, most)
    if dimensions > MANY_DIMENSIONS:
        stretched = ((design - BEYOND) / (1 - 2 * BEYOND)).clip(LOW, HIGH)
        other = _explore(loss, stretched, neighbours, folds, most)
        is_better = other["loss"] < best["loss"] - GAIN
        best[is_better] = other[is_better]
    if dimensions >= MANY_DIMENSIONS:
        _restart(loss, best, dimensions)
    return _challenge(loss, best, dimensions)


def _explore(loss: Loss, design: Floats, neighbours: Ints, folds: int, most: int) -> Records:
    """The first two stages, which give each fold's best descent."""
    chosen, wanted = _basins(loss(design, np.full(len(design), folds - 1)), neighbours, most)
    descents = descend(loss, design[chosen], wanted)
    order = np.lexsort((descents["loss"], wanted))
    best: Records = descents[order[wanted.searchsorted(range(folds))]]
    return best


def _restart(loss: Loss, best: Records, dimensions: int) -> None:
    """The third stage. It replaces each fold's ``best`` descent, until none is better."""
    along = RESTARTS if dimensions > MANY_DIMENSIONS else FEW_RESTARTS
    moved = np.eye(dimensions, dtype=bool).repeat(len(along), axis=0)
    places = np.tile(along, dimensions)[:, None]
    for fold in range(len(best)):
        for _ in range(MAX_ATTEMPTS):
            starts = np.where(moved, places, best["point"][fold, :dimensions])
            descents = descend(loss, starts, np.full(len(starts), fold))
            winner = descents[descents["loss"].argmin()]
            if not winner["loss"] < best["loss"][fold] - GAIN:
                break
            best[fold] = winner


def _challenge(loss: Loss, best: Records, dimensions: int) -> Minimum:
    """The last stage, for each fold's ``best`` descent."""
    doubted = list(range(len(best)))
    for attempt in range(MAX_ATTEMPTS):
        rough, beaten = best["rough"].tolist(), []
        for is_rough in {rough[fold] for fold in doubted}:
            folds = np.array([fold for fold in doubted if rough[fold] == is_rough])
            kept, added = _rivals(dimensions, is_rough, attempt)
            tried = best["point"][folds, None, :dimensions] * kept + added
            tried = np.minimum(np.maximum(tried, LOW), HIGH).reshape(-1, dimensions)
            wanted = folds.repeat(len(kept))
            found = loss(tried, wanted)[np.arange(len(wanted)), wanted].reshape(len(folds), -1)
            (wins,) = (found.min(axis=1) < best["loss"][folds] - GAIN).nonzero()
            if len(wins):
                starts = tried[wins * len(kept) + found[wins].argmin(axis=1)]
                best[folds[wins]] = descend(loss, starts, folds[wins])
                beaten += folds[wins].tolist()
        if not (doubted := beaten):
            break
    best["state"][doubted] = EXHAUSTED
    return minimum_of(best, dimensions)


def minimum_of(descents: Records, dimensions: int) -> Minimum:
    """Where some descents ended."""
    hessians = descents["hessian"][:, :dimensions, :dimensions]
    settled, converged = descents["state"] == SETTLED, descents["state"] != EXHAUSTED
    points = descents["point"][:, :dimensions]
    return Minimum(points, descents["loss"], hessians, settled, converged)
