"""The bandit's exact solution, for arms that stop learning at a cap. With h the replacement rate:

    V(s) = (1 - h) U(s) + (h / 3) sum_j U(s with arm j new)
    Q(s, i) = m_i + gamma (m_i V(s after i pays) + (1 - m_i) V(s after i fails));  U = max_i Q

Hold W(a, b) = U(new, a, b) fixed. Counts then only grow, so one pass from high counts to low is
exact. W is refreshed, with MacQueen's extrapolation, until it settles. Only triples a >= b >= c
are stored.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels.jit import helper, kernel, select
from decisionsim.tasks.impulsivity.basis import ArmStates, arm_states, triple_number

TOLERANCE = 1e-9
MAX_SWEEPS = 20_000
_NO_POLICY = np.empty((0, 0, 0), np.uint8)
_triple_number = helper(triple_number)


class Solution(NamedTuple):
    policy: Any  # what the solver's own ``choose`` takes
    u0: float
    sweeps: int
    residual: float


@helper
def best_arm(first: float, second: float, third: float) -> uint64:
    """The arm with the largest value; within the tolerance, the lowest."""
    enough = max(first, second, third) - TOLERANCE
    return select(first >= enough, uint64(0), select(second >= enough, uint64(1), uint64(2)))


@helper
def _sweep(
    arms: ArmStates,
    gamma: float,
    h: float,
    rows: Ints,
    pairs: Floats,
    values: Floats,
    fresh: Floats,
    policy: Ints,
) -> None:
    """One pass. ``pairs`` is W and ``values`` is V; ``fresh`` gets the new W.

    A ``policy`` with room gets the best arm for every order of the three states.
    """
    one, stuck = uint64(1), 1 / (1 - gamma * (1 - h))
    for a in range(len(rows) - 1, -1, -1):
        mean_a, next_a = arms.mean[a], uint64(arms.failed[a])
        for b in range(a, -1, -1):
            mean_b, next_b, here = arms.mean[b], uint64(arms.failed[b]), rows[a, b]
            a_fails, a_pays = rows[next_a, b], rows[next_a + one, b]
            b_fails, b_pays = rows[a, next_b], rows[a, next_b + one]
            for down in range(b + 1):
                c = uint64(b - down)
                mean_c, next_c = arms.mean[c], uint64(arms.failed[c])
                renewal = h / 3 * (pairs[a, b] + pairs[a, c] + pairs[b, c])
                onward_a = mean_a * values[a_pays + c] + (1 - mean_a) * values[a_fails + c]
                onward_b = mean_b * values[b_pays + c] + (1 - mean_b) * values[b_fails + c]
                if next_c < b:
                    c_fails, c_pays = here + next_c, here + next_c + one
                else:  # c overtakes b
                    c_fails, c_pays = rows[a, next_c] + uint64(b), rows[a, next_c + one] + uint64(b)
                onward_c = mean_c * values[c_pays] + (1 - mean_c) * values[c_fails]
                # Pulling a capped arm changes nothing, so it is pulled until a replacement.
                q_a = mean_a + gamma * onward_a if next_a else (mean_a + gamma * renewal) * stuck
                q_b = mean_b + gamma * onward_b if next_b else (mean_b + gamma * renewal) * stuck
                q_c = mean_c + gamma * onward_c if next_c else (mean_c + gamma * renewal) * stuck
                best = select(q_a > q_b, q_a, q_b)
                best = select(best > q_c, best, q_c)
                values[here + c] = (1 - h) * best + renewal
                if len(policy):
                    _note(policy, uint64(a), uint64(b), c, q_a, q_b, q_c)
            fresh[a, b] = fresh[b, a] = best  # the last c was the new arm


@helper
def _note(
    policy: Ints, a: uint64, b: uint64, c: uint64, q_a: float, q_b: float, q_c: float
) -> None:
    policy[a, b, c], policy[a, c, b] = best_arm(q_a, q_b, q_c), best_arm(q_a, q_c, q_b)
    policy[b, a, c], policy[b, c, a] = best_arm(q_b, q_a, q_c), best_arm(q_b, q_c, q_a)
    policy[c, a, b], policy[c, b, a] = best_arm(q_c, q_a, q_b), best_arm(q_c, q_b, q_a)


@kernel
def _pass(
    arms: ArmStates, gamma: float, h: float, pairs: Floats, values: Floats, policy: Ints
) -> Floats:
    rows, fresh = np.empty(pairs.shape, uint64), np.empty(pairs.shape)
    for a in range(len(rows)):
        for b in range(len(rows)):
            rows[a, b] = _triple_number(a, b, 0)  # where the triples of this pair begin
    _sweep(arms, gamma, h, rows, pairs, values, fresh, policy)
    return fresh


def _settle(gamma: float, h: float, arms: ArmStates, policy: Ints) -> tuple[Floats, Solution]:
    """V by ``triple_number``, and the solution. A ``policy`` with room is filled in."""
    count = len(arms.mean)
    pairs, values = np.zeros((count, count)), np.zeros(triple_number(count, 0, 0) + count)
    rho = gamma * h / (1 - gamma * (1 - h))
    for sweeps in range(1, MAX_SWEEPS + 1):
        change = _pass(arms, gamma, h, pairs, values, _NO_POLICY) - pairs
        pairs += change + rho / (1 - rho) * (change.max() + change.min()) / 2
        if (residual := rho * float(np.ptp(change))) < TOLERANCE:
            u0 = _pass(arms, gamma, h, pairs, values, policy)[0, 0]
            return values, Solution(policy, u0, sweeps, residual)
    raise ArithmeticError(f"the tabular solver did not settle in {MAX_SWEEPS:,} sweeps")


def solve(gamma: float, h: float, cap: int) -> Solution:
    """Solve the bandit. ``policy[first, second, third]`` is the arm to pull: a byte per state."""
    arms = arm_states(cap)
    return _settle(gamma, h, arms, np.empty((len(arms.mean),) * 3, np.uint8))[1]


def values_before_replacement(gamma: float, h: float, cap: int) -> Floats:
    """The solved values V of the equations above, indexed by ``triple_number``."""
    return _settle(gamma, h, arm_states(cap), _NO_POLICY)[0]


@helper
def choose(policy: Ints, x: uint64, y: uint64, z: uint64) -> uint64:
    """The arm to pull, given the three arms' states."""
    return uint64(policy[x, y, z])
