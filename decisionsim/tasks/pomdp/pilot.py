"""What a few episodes of random actions tell about a problem, before any is planned."""

from collections.abc import Callable
from functools import cache

import numpy as np

from decisionsim.common.arrays import Floats, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.states import State, conform, numbers
from decisionsim.solvers.model import ModelError, Theta, any_legal_action
from decisionsim.solvers.pomcp import BAD_RETURN, LARGEST_RETURN
from decisionsim.tasks.pomdp.adapter import CompiledPomdp

EPISODES = 1_000


def first_state(problem: CompiledPomdp, thetas: Records) -> State:
    """A state whose type all the others must fit."""
    state = _first_for(problem)(thetas, np.zeros(1, random.GENERATOR))
    if not all(isinstance(each, int | float | np.number | np.bool_) for each in numbers(state)):
        raise ModelError(f"a state must be a number or a named tuple of numbers, not {state!r}")
    return state


@cache
def _first_for(problem: CompiledPomdp) -> Callable[..., State]:
    initial = problem.initial

    @kernel
    def first(thetas: Records, generators: Records) -> State:
        return initial(thetas[0], generators[0].rng)

    return first


def exploration(problem: CompiledPomdp, thetas: Records, like: State, depth: int) -> float:
    """The range of the rollouts' returns, as in Silver and Veness, or of single rewards if wider.

    A model with ``leaf`` is judged by its values of the states that random actions reach.
    """
    returns, rewards = np.zeros((2, EPISODES)), np.zeros(2)
    _wander_for(problem)(thetas, like, depth, np.zeros(1, random.GENERATOR), returns, rewards)
    if not (np.abs(returns) <= LARGEST_RETURN).all():
        raise ModelError(BAD_RETURN)
    return float(max(np.ptp(rewards), np.ptp(returns[1])))


@cache
def _wander_for(problem: CompiledPomdp) -> Callable[..., None]:
    initial, step = problem.initial, problem.model.step
    any_legal = any_legal_action(problem.model.legal)

    @helper
    def at_random(theta: Theta, state: State, rng: random.Rng) -> int:
        return int(any_legal(theta, state, theta.action_count, rng))

    rollout, leaf, has_leaf = (
        problem.model.rollout or at_random,
        problem.model.leaf or _no_value,
        bool(problem.model.leaf),
    )

    @kernel
    def wander(
        thetas: Records,
        like: State,
        depth: int,
        generators: Records,
        returns: Floats,
        rewards: Floats,
    ) -> None:
        """Row 0 of ``returns`` is for random actions, and row 1 for the model's own estimates."""
        theta, rng = thetas[0], generators[0].rng
        for own, episode in np.ndindex(returns.shape):
            state, weight = conform(initial(theta, rng), like), 1.0
            for now in range(depth):
                if own and has_leaf and now == episode % depth:
                    returns[own, episode] = leaf(theta, state, theta.max_steps - now, rng)
                    break
                action = rollout(theta, state, rng) if own else at_random(theta, state, rng)
                state, _, reward, done = step(theta, state, action, rng)
                returns[own, episode] += weight * reward
                rewards[0], rewards[1] = min(rewards[0], reward), max(rewards[1], reward)
                weight *= theta.discount
                if done:
                    break

    return wander


@helper
def _no_value(theta: Theta, state: State, steps_left: int, rng: random.Rng) -> float:
    return 0.0
