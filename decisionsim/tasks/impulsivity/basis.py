"""A bandit arm's states, and their B-spline features.

An arm with n pulls and r rewards has the state number n (n + 1) / 2 + r, and the mean
(r + 1) / (n + 2). At the cap it stops learning.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.tasks.impulsivity.params import Spline

MAX_GRID = 400
MAX_FEATURE_VALUES = 20_000_000


class ArmStates(NamedTuple):
    pulls: Ints
    mean: Floats
    failed: Ints  # the state after a pull without reward; one with reward is the next. 0 at the cap


def arm_states(cap: int) -> ArmStates:
    """Every state of an arm that stops learning at ``cap`` pulls."""
    pulls, rewards = np.tril_indices(cap + 1)
    failed = np.where(pulls < cap, np.arange(len(pulls)) + pulls + 1, 0)
    return ArmStates(pulls, (rewards + 1) / (pulls + 2), failed)


def presented(pulls: int, wins: int, cap: int) -> int:
    """An arm's state number. Past the cap it is the capped state with the nearest mean."""
    nearest = int((wins + 1) * (cap + 2) / (pulls + 2) + 0.5)  # exact at these sizes
    shown = min(max(nearest, 1) - 1, cap) if pulls > cap else wins
    pulls = min(pulls, cap)
    return (pulls * (pulls + 1) >> 1) + shown


def triple_number(a: int, b: int, c: int) -> int:
    """The place of three arms' states, in any order, among the triples a >= b >= c."""
    high, low = max(a, b, c), min(a, b, c)
    middle = a + b + c - high - low
    return high * (high + 1) * (high + 2) // 6 + middle * (middle + 1) // 2 + low


def _splines(x: Floats, count: int, degree: int) -> Floats:
    from scipy.interpolate import BSpline

    knots = np.r_[[0] * degree, np.linspace(0, 1, count - degree + 1), [1] * degree]
    return np.asarray(BSpline.design_matrix(np.clip(x, 0, 1), knots, degree).toarray())


def features(spline: Spline, cap: int, states: Ints | slice = slice(None)) -> Floats:
    """``[state, feature]``: clamped splines in the mean times those in the log count."""
    arms = arm_states(cap)
    by_mean = _splines(arms.mean[states], spline.mean_bases, 3)
    by_count = _splines(np.log1p(arms.pulls[states]) / np.log1p(cap), spline.count_bases, 2)
    return (by_mean[:, :, None] * by_count[:, None, :]).reshape(len(by_mean), -1)


@lru_cache(maxsize=64)
def fitting_grid(spline: Spline, cap: int) -> Ints:
    """The states that the value function is fitted on."""
    steps, size = spline.grid_shares - 1, spline.mean_bases * spline.count_bases
    grid = sorted(
        {
            n * (n + 1) // 2 + (2 * n * k + steps) // (2 * steps)
            for n in (min(pulls, cap) for pulls in (*spline.grid_pulls, cap))
            for k in range(steps + 1)
        }
    )
    if len(grid) > MAX_GRID or size * cap * cap // 2 > MAX_FEATURE_VALUES:
        raise InputError(
            f"agent.spline needs too much memory or time: use at most {MAX_GRID} grid points, and "
            "fewer bases or a lower agent.cap"
        )
    if np.linalg.matrix_rank(features(spline, cap, np.array(grid))) < size:
        raise InputError(
            f"the {len(grid)} grid points at agent.cap={cap} cannot determine {size} spline "
            "features: raise the cap, add to agent.spline.grid_pulls, or use fewer bases"
        )
    return np.array(grid)
