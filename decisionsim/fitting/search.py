"""Minimising a loss that has no noise, over the unit cube.

1. Sobol points cover the cube. A point that beats its nearest neighbours marks a basin.
2. Newton's method descends from the best of those.
3. Rivals along each axis and all round the winner try to beat it. If one does, a descent goes on
   from there. This also carries the search over kinks and jumps, where derivatives say nothing.

A loss may have several goals, such as the training trials of each fold. They share the first stage,
but no goal's losses steer another's search.
"""

from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.fitting.newton import EXHAUSTED, HIGH, LOW, SETTLED, Loss, descend
from decisionsim.fitting.sobol import sobol_points
from decisionsim.kernels.jit import kernel

GAIN = 1e-5
"""A rival beats the winner only by more than this."""
MAX_TURNS = 30
RIVALS, RIVALS_IF_ROUGH = 2, 64
"""Of each kind and for each axis, in one turn of the third stage."""


class Minimum(NamedTuple):
    """Each array has an entry for each goal."""

    points: Floats  # [goal, axis]
    losses: Floats
    hessians: Floats  # [goal, axis, axis]
    settled: Bools  # whether the derivatives there mean anything
    converged: Bools

    def of(self, goals: Ints) -> "Minimum":
        return Minimum._make(each[goals] for each in self)


class Effort(NamedTuple):
    """``None`` takes a number that suits the dimensions."""

    points: int | None = None
    starts: int | None = None


@shared_setup
def _design(dimensions: int, count: int) -> tuple[Floats, Ints]:
    """The points, and ``[point, rank]``: those nearest to each."""
    from scipy.spatial import KDTree

    points = sobol_points(dimensions, count)
    ranks = range(2, min(dimensions + 2, count - 1) + 2)
    return points, np.ascontiguousarray(KDTree(points).query(points, list(ranks))[1], np.int64)


@shared_setup
def _rivals(dimensions: int, rough: bool, turn: int) -> tuple[Floats, Floats]:
    """``[rival, axis]`` twice: a rival of the point x lies at ``x * kept + added``.

    Some scan each axis from face to face. The others are scattered, at distances that spread
    evenly, on a log scale, from the whole cube to a thousandth of it. Each turn has new ones.
    """
    count = RIVALS_IF_ROUGH if rough else RIVALS
    line = np.r_[0, 1, sobol_points(1, count * (turn + 1))[-count:, 0]]
    scanned = np.eye(dimensions).repeat(len(line), axis=0)
    unit = sobol_points(dimensions + 1, dimensions * count * (turn + 1))[-dimensions * count :]
    offsets = (2 * unit[:, 1:] - 1) * 0.001 ** unit[:, :1]
    added = np.r_[scanned * np.tile(line, dimensions)[:, None], offsets]
    return np.r_[1 - scanned, np.ones(offsets.shape)], added


@kernel
def _basins(losses: Floats, neighbours: Ints, most: int) -> Ints:
    """``[2, start]``: for each goal, its best points among those that no neighbour beats."""
    found, count = np.empty((2, most * losses.shape[1]), np.int64), 0
    open_ = np.empty(len(losses))
    for goal in range(losses.shape[1]):
        for point in range(len(losses)):
            open_[point] = losses[point, goal]
            for other in neighbours[point]:
                if (losses[other, goal], other) < (losses[point, goal], point):
                    open_[point] = np.inf
        for _ in range(most):
            best = 0
            for point in range(len(losses)):
                best = point if open_[point] < open_[best] else best
            if open_[best] < np.inf:
                found[0, count], found[1, count], open_[best] = best, goal, np.inf
                count += 1
    return found[:, :count]


def minimise(loss: Loss, dimensions: int, goals: int, effort: Effort) -> Minimum:
    """``loss`` must give all goals of a point for which the last is asked."""
    if dimensions == 0:
        losses, yes = loss(np.empty((1, 0)), np.array([goals - 1]))[0], np.ones(goals, bool)
        return Minimum(np.empty((goals, 0)), losses, np.empty((goals, 0, 0)), yes, yes)
    design, neighbours = _design(dimensions, effort.points or min(16 << dimensions, 2048))
    losses = loss(design, np.full(len(design), goals - 1))
    chosen, wanted = _basins(losses, neighbours, effort.starts or 2 * dimensions + 1)
    descents = descend(loss, design[chosen], wanted)
    order = np.lexsort((descents["loss"], wanted))
    return _challenge(loss, descents[order[wanted.searchsorted(range(goals))]], dimensions)


def _challenge(loss: Loss, best: Records, dimensions: int) -> Minimum:
    """The third stage, for each goal's ``best`` descent."""
    doubted = list(range(len(best)))
    for turn in range(MAX_TURNS):
        rough, beaten = best["rough"].tolist(), []
        for is_rough in {rough[goal] for goal in doubted}:
            goals = np.array([goal for goal in doubted if rough[goal] == is_rough])
            kept, added = _rivals(dimensions, is_rough, turn)
            tried = best["point"][goals, None, :dimensions] * kept + added
            tried = np.minimum(np.maximum(tried, LOW), HIGH).reshape(-1, dimensions)
            wanted = goals.repeat(len(kept))
            found = loss(tried, wanted)[np.arange(len(wanted)), wanted].reshape(len(goals), -1)
            (wins,) = (found.min(axis=1) < best["loss"][goals] - GAIN).nonzero()
            if len(wins):
                starts = tried[wins * len(kept) + found[wins].argmin(axis=1)]
                best[goals[wins]] = descend(loss, starts, goals[wins])
                beaten += goals[wins].tolist()
        if not (doubted := beaten):
            break
    best["state"][doubted] = EXHAUSTED
    return summary(best, dimensions)


def summary(descents: Records, dimensions: int) -> Minimum:
    hessians = descents["hessian"][:, :dimensions, :dimensions]
    settled, converged = descents["state"] == SETTLED, descents["state"] != EXHAUSTED
    points = descents["point"][:, :dimensions]
    return Minimum(points, descents["loss"], hessians, settled, converged)
