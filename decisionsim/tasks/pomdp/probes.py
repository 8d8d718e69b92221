"""What a few calls of a problem tell about it: the types that it uses, and the range of returns."""

from collections.abc import Callable
from functools import cache

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.states import State, conform, numbers
from decisionsim.solvers.model import ModelError, Theta, any_legal_action
from decisionsim.solvers.pomcp import BAD_RETURN, LARGEST_RETURN
from decisionsim.tasks.pomdp.adapter import CompiledPomdp, Thetas

EPISODES, OBSERVED_STEPS = 1_000, 20_000


def first_state(initial: Callable[..., State], thetas: Thetas) -> State:
    """A state whose type all the others must fit."""
    state = _first_for(initial)(thetas, np.zeros(1, np.uint64))
    if not _is_numeric(state):
        raise ModelError(
            f"a state must be a number or a named tuple of numbers and arrays, not {state!r}"
        )
    return state


def _is_numeric(value: State) -> bool:
    kinds = int | float | np.number | np.bool_ | np.ndarray
    return all(isinstance(x, kinds) and np.asarray(x).dtype.kind in "biuf" for x in numbers(value))


def observations(problem: CompiledPomdp, thetas: Thetas, like: State) -> list[State]:
    """Some that random play meets while an episode goes on, or else one that ends it."""
    found = _observations_for(problem)(thetas, like, np.zeros(1, np.uint64))
    if not _is_numeric(found[0]) or any(np.ndim(each) for each in numbers(found[0])):
        raise ModelError(f"an observation must be a number or a tuple of them, not {found[0]!r}")
    return found[1:] or found


@cache
def _observations_for(problem: CompiledPomdp) -> Callable[..., list[State]]:
    initial, step = problem.initial, problem.model.step

    @kernel
    def observe(thetas: Thetas, like: State, rng: random.Rng) -> list[State]:
        theta, state, now = thetas[0], like, 0
        found = [step(theta, like, 0, rng)[1]]
        for _step in range(OBSERVED_STEPS):
            state, shown, _, done = step(theta, state, random.below(rng, theta.action_count), rng)
            now += 1
            if not done:
                found.append(shown)
            if done or now == theta.max_steps:
                state, now = conform(initial(theta, rng), like), 0
        return found

    return observe


@cache
def _first_for(initial: Callable[..., State]) -> Callable[..., State]:
    @kernel
    def first(thetas: Thetas, rng: random.Rng) -> State:
        return initial(thetas[0], rng)

    return first


def range_of_returns(problem: CompiledPomdp, thetas: Thetas, like: State, depth: int) -> float:
    """That of its rollouts, as in Silver and Veness, or of single rewards if that is wider.

    A model with ``leaf`` is judged by its values of the states that random actions reach.
    """
    rewards, rng = np.array([np.inf, -np.inf]), np.zeros(1, np.uint64)
    for as_written in (False, True):  # random play meets rewards that a careful rollout avoids
        returns = np.zeros(EPISODES)
        _rollouts_for(problem)(thetas, like, depth, as_written, rng, returns, rewards)
        if not (np.abs(returns) <= LARGEST_RETURN).all():
            raise ModelError(BAD_RETURN)
    return float(max(np.ptp(rewards), np.ptp(returns)) or abs(rewards[0]))


@cache
def _rollouts_for(problem: CompiledPomdp) -> Callable[..., None]:
    initial, model = problem.initial, problem.model
    step, any_legal = model.step, any_legal_action(model.legal)

    @helper
    def at_random(theta: Theta, state: State, rng: random.Rng) -> int:
        return int(any_legal(theta, state, theta.action_count, rng))

    rollout, leaf, has_leaf = model.rollout or at_random, model.leaf or _no_value, bool(model.leaf)

    @kernel
    def roll_out(
        thetas: Thetas,
        like: State,
        depth: int,
        as_written: bool,
        rng: random.Rng,
        returns: Floats,
        rewards: Floats,
    ) -> None:
        """Fill ``returns``, and widen ``rewards``, which are the least and the most."""
        theta = thetas[0]
        for episode in range(len(returns)):
            state, weight = conform(initial(theta, rng), like), 1.0
            for now in range(depth):
                if as_written and has_leaf and now == episode % depth:
                    returns[episode] = leaf(theta, state, theta.max_steps - now, rng)
                    break
                action = rollout(theta, state, rng) if as_written else at_random(theta, state, rng)
                state, _, reward, done = step(theta, state, action, rng)
                returns[episode] += weight * reward
                rewards[0], rewards[1] = min(rewards[0], reward), max(rewards[1], reward)
                weight *= theta.discount
                if done:
                    break

    return roll_out


@helper
def _no_value(theta: Theta, state: State, steps_left: int, rng: random.Rng) -> float:
    return 0.0
