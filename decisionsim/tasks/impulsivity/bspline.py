"""The paper's bandit solver: value iteration, with a least-squares projection after each backup.

U(s) is approximated by the sum over pairs of arms of psi(x_i)' B psi(x_j). Then

    Q(s, i) = gamma V(s) + own(x_i) + sum over j != i of gain(x_i) . psi(x_j)

where ``gain`` holds the expected change of psi from one pull, so a choice takes a few dot products.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels.jit import helper, kernel, select
from decisionsim.tasks.impulsivity.basis import arm_states, features, fitting_grid
from decisionsim.tasks.impulsivity.params import Spline
from decisionsim.tasks.impulsivity.tabular import MAX_SWEEPS, TOLERANCE, Solution, best_arm


class Policy(NamedTuple):
    own: Floats  # [state]
    gain: Floats  # [state, feature]
    psi: Floats  # [state, feature]


@kernel
def _back_up(common: Floats, own: Floats, cross: Floats) -> Floats:
    """``[a, b]``: the sum, over the third arm, of the backed-up value."""
    sums = np.zeros(common.shape)
    for a in range(len(own)):
        for b in range(a + 1):
            for c in range(len(own)):
                q_a, q_b = own[a] + cross[a, b] + cross[a, c], own[b] + cross[b, a] + cross[b, c]
                q_c = own[c] + cross[c, a] + cross[c, b]
                best = select(q_a > q_b, q_a, q_b)
                sums[a, b] += (
                    common[a, b] + common[a, c] + common[b, c] + select(best > q_c, best, q_c)
                )
            sums[b, a] = sums[a, b]
    return sums


@kernel
def _extremes(pairwise: Floats) -> tuple[float, float]:
    """The least and the largest, over triples, of the sum over their pairs."""
    low, high = np.inf, -np.inf
    for a in range(len(pairwise)):
        for b in range(a + 1):
            for c in range(b + 1):
                value = pairwise[a, b] + pairwise[a, c] + pairwise[b, c]
                low, high = min(low, value), max(high, value)
    return low, high


def _project(sums: Floats, psi: Floats) -> Floats:
    """The least-squares B. With orthonormal features, and u the sum of them over the grid's N
    points, the normal equations are N B + B u u' + u u' B = psi' sums psi."""
    size, u, target = len(psi), psi.sum(axis=0), psi.T @ sums @ psi
    along = (target @ u - u * (u @ target @ u) / (3 * size)) / (2 * size)
    return np.asarray((target - np.outer(along, u) - np.outer(u, along)) / size)


def solve(gamma: float, h: float, cap: int, spline: Spline) -> Solution:
    """Iterate until the fitted values settle. ``h`` is the believed replacement rate."""
    arms, grid = arm_states(cap), fitting_grid(spline, cap)
    raw = features(spline, cap)
    psi = np.ascontiguousarray(np.linalg.solve(np.linalg.qr(raw[grid]).R.T, raw.T).T)
    mean = arms.mean[:, None]
    shift = mean * psi[arms.failed + 1] + (1 - mean) * psi[arms.failed] - psi
    shift[arms.failed == 0] = 0.0  # a capped arm learns nothing
    kept, renewed = gamma * (1 - 2 * h / 3), gamma * 2 * h / 3  # a pair's weights in gamma V

    def policy(weights: Floats, states: Ints | slice) -> Policy:
        moved = shift[states] @ weights
        return Policy(arms.mean[states] + renewed * moved @ psi[0], kept * moved, psi[states])

    weights, on_grid = np.zeros((psi.shape[1],) * 2), psi[grid]
    for sweeps in range(1, MAX_SWEEPS + 1):
        own, gain, _ = policy(weights, grid)
        with_new = on_grid @ weights @ psi[0]
        common = kept * on_grid @ weights @ on_grid.T + renewed / 2 * (with_new[:, None] + with_new)
        change = _project(_back_up(common, own, gain @ on_grid.T), on_grid) - weights
        weights = weights + change
        low, high = _extremes(on_grid @ change @ on_grid.T)
        if not high - low < 1e6 / (1 - gamma):
            raise ArithmeticError("the spline solver diverged: use other agent.spline settings")
        if high - low < TOLERANCE:
            u0 = 3 * psi[0] @ weights @ psi[0] + gamma / (1 - gamma) * (low + high) / 2
            return Solution(policy(weights, slice(None)), u0, sweeps, high - low)
    raise ArithmeticError(f"the spline solver did not settle in {MAX_SWEEPS:,} sweeps")


@helper
def choose(policy: Policy, x: uint64, y: uint64, z: uint64) -> uint64:
    """The arm to pull, given the three arms' states."""
    first = second = third = 0.0
    for feature in range(policy.psi.shape[1]):
        a, b, c = policy.psi[x, feature], policy.psi[y, feature], policy.psi[z, feature]
        first += policy.gain[x, feature] * (b + c)
        second += policy.gain[y, feature] * (a + c)
        third += policy.gain[z, feature] * (a + b)
    return best_arm(first + policy.own[x], second + policy.own[y], third + policy.own[z])
