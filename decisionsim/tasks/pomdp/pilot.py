"""What a few episodes of random actions tell about a problem, before any is planned."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from decisionsim.common.arrays import Floats, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import kernel
from decisionsim.kernels.states import State, conform, numbers
from decisionsim.solvers.model import ModelError, any_legal_action
from decisionsim.solvers.pomcp import BAD_RETURN, LARGEST_RETURN
from decisionsim.tasks.pomdp.adapter import Problem

EPISODES = 1_000


def first_state(problem: Problem, thetas: Records) -> State:
    """A state whose type all the others must fit."""
    state = _first_for(problem)(thetas, np.zeros(1, random.GENERATOR))
    if not all(isinstance(each, int | float | np.number | np.bool_) for each in numbers(state)):
        raise ModelError(f"a state must be a number or a named tuple of numbers, not {state!r}")
    return state


@cache
def _first_for(problem: Problem) -> Callable[..., State]:
    initial = problem.initial

    @kernel
    def first(thetas: Records, generators: Records) -> State:
        return initial(thetas[0], generators[0].rng)

    return first


def exploration(problem: Problem, thetas: Records, like: State, depth: int) -> float:
    returns, extremes = np.zeros(EPISODES), np.zeros(2)
    _wander_for(problem)(thetas, like, depth, np.zeros(1, random.GENERATOR), returns, extremes)
    if not (np.abs(returns) <= LARGEST_RETURN).all():
        raise ModelError(BAD_RETURN)
    return float(max(np.ptp(extremes), np.ptp(returns)))


@cache
def _wander_for(problem: Problem) -> Callable[..., None]:
    initial, step = problem.initial, problem.model.step
    any_legal = any_legal_action(problem.model.legal)

    @kernel
    def wander(
        thetas: Records, like: State, depth: int, generators: Any, returns: Floats, extremes: Floats
    ) -> None:
        theta, rng = thetas[0], generators[0].rng
        for episode in range(len(returns)):
            state, weight = conform(initial(theta, rng), like), 1.0
            for _ in range(depth):
                action = any_legal(theta, state, theta.action_count, rng)
                state, _, reward, done = step(theta, state, action, rng)
                returns[episode] += weight * reward
                extremes[0], extremes[1] = min(extremes[0], reward), max(extremes[1], reward)
                weight *= theta.discount
                if done:
                    break

    return wander
