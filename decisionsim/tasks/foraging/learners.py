"""The two error-driven foragers. tau is the time since the last reward, and sigma is logistic.

MVT-learning:  rate += (1 - (1 - alpha)^tau) * (r / tau - rate)
               P(stay) = sigma(c + beta * (mean decay * r - dig time * rate))

TD:            V = P * Q(s) + (1 - P) * Q_leave;  Q += alpha * (r + gamma^tau * V - Q)
               P(stay) = sigma(c + beta * (Q(s) - Q_leave))

In the authors' code, which ``update=published`` follows, the Q that learns from a later dig is that
of the current state, and P is the previous decision's. As printed, it is the Q of the previous
state and action, and P is the current state's.
"""

import math

from decisionsim.common.arrays import Records
from decisionsim.fitting.model import Theta
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.tasks.foraging.model import Dig

PRINTED = 1
LEAVE, NO_ACTION = 9, -1
BIN_EDGES = (1, 2, 3, 5, 9, 17, 34, 68)


@helper
def logistic(x: float) -> float:
    """1 / (1 + exp(-x))."""
    if abs(x) > 40:  # the result is within 5e-18 of this, and exp would overflow without numba
        return 1.0 if x > 0 else 0.0
    return 1 / (1 + math.exp(-x))


@helper
def mvt_start(theta: Theta, memory: Records) -> None:
    """``start`` of the MVT learner."""
    state = memory[0]
    state.rate, state.decays, state.count = theta.initial_rate, 1.0, 1.0
    state.far = 0.0


@helper
def mvt_stay(theta: Theta, memory: Records, dig: Dig, rng: random.Rng) -> bool:
    """``stay`` of the MVT learner."""
    state, far = memory[0], dig.dig_time + dig.travel_time
    if state.far != far:  # powers are slow, so they are taken only when the travel time changes
        state.far = far
        state.keep, state.keep_far = (1 - theta.alpha) ** dig.dig_time, (1 - theta.alpha) ** far
    if dig.number > 1:
        state.decays += dig.reward / dig.previous if dig.previous else 0.0
        state.count += 1
    if dig.number == 1 and not dig.opens_block:
        state.rate += (1 - state.keep_far) * (dig.reward / far - state.rate)
    else:
        state.rate += (1 - state.keep) * (dig.reward / dig.dig_time - state.rate)
    advantage = state.decays / state.count * dig.reward - dig.dig_time * state.rate
    return random.uniform(rng) < logistic(theta.c + theta.beta * advantage)


@helper
def mvt_expect(memory: Records) -> tuple[float, float]:
    """``expect`` of the MVT learner, which keeps no SD."""
    return memory[0].decays / memory[0].count, math.nan


@helper
def td_start(theta: Theta, memory: Records) -> None:
    """``start`` of the TD learner."""
    state = memory[0]
    for index in range(LEAVE + 1):
        state.value[index] = theta.initial_rate / (1 - theta.gamma)
    state.p_stay, state.last, state.far = 0.5, NO_ACTION, 0.0


@helper
def td_stay(theta: Theta, memory: Records, dig: Dig, rng: random.Rng) -> bool:
    """``stay`` of the TD learner."""
    state, value, far = memory[0], memory[0].value, dig.dig_time + dig.travel_time
    if state.far != far:
        state.far = far
        state.discount, state.discount_far = theta.gamma**dig.dig_time, theta.gamma**far
    here = 0
    for edge in BIN_EDGES:
        here += dig.reward >= edge * theta.bin_unit
    learner, p_stay = here, state.p_stay
    if theta.update == PRINTED:
        learner = state.last
        p_stay = logistic(theta.c + theta.beta * (value[here] - value[LEAVE]))
    if learner != NO_ACTION:
        learner, discount = (
            (LEAVE, state.discount_far) if dig.number == 1 else (learner, state.discount)
        )
        onward = p_stay * value[here] + (1 - p_stay) * value[LEAVE]
        value[learner] += theta.alpha * (dig.reward + discount * onward - value[learner])
    state.last, state.p_stay = here, logistic(theta.c + theta.beta * (value[here] - value[LEAVE]))
    return bool(random.uniform(rng) < state.p_stay)
