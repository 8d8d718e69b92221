"""Refining the minimum of a noisy loss in the unit cube, by local quadratic regression.

A race compares points in pairs, so it cannot tell apart those near the minimum. Regression pools
the noise of them all. Each round scatters points about the centre, fits a quadratic to all points
so far with more weight on the near ones, and moves to its minimum. The scatter takes the
quadratic's shape, so that the loss, a negative log-likelihood, rises alike in every direction.
"""

from collections.abc import Callable

import numpy as np
import scipy  # which loads scipy.special on first use; most fits do without it

from decisionsim.common.arrays import Floats
from decisionsim.fitting.noisy import MARGIN
from decisionsim.fitting.sobol import sobol_points
from decisionsim.kernels.jit import kernel

ROUNDS, BLOCKS_PER_TERM = 10, 2
BLOCK = 6
"""So many points in a row share their random numbers, and thus most of their noise."""
FIRST_SD, MOST_SD = 0.08, 0.2
"""Of the scatter, along an axis."""
REACH = 0.7
"""The scatter's SD, in standard errors of the estimates."""
WINDOW, MOST_STEP = 1.5, 1.5
"""The SD of the weights, and the longest move, in SDs of the scatter."""
LEAST_BEND = 0.7
"""Where the quadratic is flatter than this share of what was expected, it counts as this much."""


def refine(loss: Callable[[Floats], Floats], start: Floats) -> Floats:
    """``loss`` gives an unbiased estimate for each of ``points[point, axis]``, by ``BLOCK``."""
    axes, centre = len(start), start
    pairs = np.triu_indices(axes)
    count = BLOCK * BLOCKS_PER_TERM * (1 + axes + len(pairs[0]))
    normals = scipy.special.ndtri(sobol_points(axes, ROUNDS * count)).reshape(ROUNDS, count, axes)
    scatter, points, losses = FIRST_SD * np.eye(axes), np.empty((0, axes)), np.empty(0)
    for normal in normals:
        new = abs((centre + normal @ scatter.T + 1) % 2 - 1).clip(MARGIN, 1 - MARGIN)  # reflected
        points, losses = np.r_[points, new], np.r_[losses, loss(new)]
        whiten = np.linalg.inv(scatter)
        z = (points - centre) @ whiten.T
        weights = np.exp(-(z**2).sum(axis=1) / (2 * WINDOW**2)).reshape(-1, BLOCK, 1) + 1e-100
        terms = np.c_[z, z[:, pairs[0]] * z[:, pairs[1]]].reshape(len(weights), BLOCK, -1)
        terms -= (weights / weights.sum(axis=1, keepdims=True)).mT @ terms  # a block's own level
        weighted, terms = (x.reshape(len(z), -1) for x in (weights * terms, terms))
        ridge = 1e-6 * np.eye(terms.shape[1])
        fitted = np.linalg.solve(weighted.T @ terms + ridge, weighted.T @ losses)
        bend = np.zeros((axes, axes))
        bend[pairs] = fitted[axes:]
        sizes, directions = np.linalg.eigh(bend + bend.T)
        sizes = sizes.clip(LEAST_BEND * REACH**2)
        hessian = whiten.T @ (directions * sizes) @ directions.T @ whiten
        step = _step_in_cube(whiten.T @ fitted[:axes], hessian, centre)
        centre = centre + step / max(1, float(np.linalg.norm(whiten @ step)) / MOST_STEP)
        # Half of the way to the quadratic's shape, since that is noisy too.
        sizes, directions = np.linalg.eigh((hessian / REACH**2 + whiten.T @ whiten) / 2)
        scatter = directions * np.minimum(sizes**-0.5, MOST_SD)
    return centre


@kernel
def _step_in_cube(slope: Floats, hessian: Floats, centre: Floats) -> Floats:
    """To the quadratic's least point within the cube, by descending one axis at a time."""
    step = np.zeros(len(centre))
    for _ in range(500):
        for at in range(len(step)):
            rise = slope[at]
            for other in range(len(step)):
                rise += hessian[at, other] * step[other]
            moved = centre[at] + step[at] - rise / hessian[at, at]
            step[at] = min(max(moved, MARGIN), 1 - MARGIN) - centre[at]
    return step
