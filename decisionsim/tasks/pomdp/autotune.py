"""What a few episodes without planning tell about a problem: the defaults that suit it.

A node's mean return includes the cost of exploring below it, so a planner that backs up means
undervalues gathering evidence. Backing up the best action mends that, but among noisy estimates
the best is the luckiest, and the planner dawdles. So the defaults back up the best only below
rollouts that are short or steady, and look for steady ones where random ones are very noisy.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.states import State, conform, numbers
from decisionsim.solvers.model import ModelError, Theta, any_legal_action, no_prior
from decisionsim.solvers.pomcp import BAD_RETURN, LARGEST_RETURN
from decisionsim.tasks.pomdp.adapter import CompiledPomdp

EPISODES = 1_000
AT_RANDOM, OWN = -1, -2
"""Ways to play, besides repeating one action."""
STEADY, NOISY = 0.1, 0.6
"""Standard deviations of returns, in ranges of the rewards. A single reward's is at most a half."""
SHORT = 4
"""Steps in a mean rollout. A tree soon replaces so few."""


class Rollouts(NamedTuple):
    """Some episodes that were played without planning."""

    returns: Floats
    steps: float  # in a mean episode


class Tuning(NamedTuple):
    """The defaults that suit a problem."""

    rollout: int  # OWN, AT_RANDOM, or the action to repeat
    backs_up_best: bool
    scale: float  # of the returns, as in Silver and Veness, or of single rewards if that is wider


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


def tune(
    problem: CompiledPomdp, thetas: Records, like: State, depth: int, *, at_random: bool
) -> Tuning:
    """A model with ``leaf`` is judged by its values of the states that random actions reach."""
    model, generators = problem.model, np.zeros(1, random.GENERATOR)
    rewards = np.array([np.inf, -np.inf])

    def play(way: int, episodes: int = EPISODES) -> Rollouts:
        returns = np.zeros(episodes)
        steps = _rollouts_for(problem)(thetas, like, depth, way, generators, returns, rewards)
        if not (np.abs(returns) <= LARGEST_RETURN).all():
            raise ModelError(BAD_RETURN)
        return Rollouts(returns, steps / episodes)

    def varies(played: Rollouts, by: float) -> bool:
        return bool(played.returns.std() > by * np.ptp(rewards))

    way = OWN if (model.rollout or model.leaf) and not at_random else AT_RANDOM
    play(AT_RANDOM)  # it meets rewards that a careful rollout avoids
    played = play(way)
    if way == AT_RANDOM and not at_random and varies(played, NOISY):
        actions = int(thetas[0].action_count)
        means = [play(action, EPISODES // actions + 1).returns.mean() for action in range(actions)]
        repeated = play(action := int(np.argmax(means)))
        if repeated.returns.mean() > played.returns.mean() and not varies(repeated, STEADY):
            way, played = action, repeated
    is_steady = way != AT_RANDOM and (model.leaf is not None or not varies(played, STEADY))
    is_quiet = is_steady or played.steps <= SHORT
    scale = max(np.ptp(rewards), np.ptp(played.returns)) or abs(rewards[0])
    # An action whose prior is hopeful would pass for the best one without being tried.
    return Tuning(way, is_quiet and model.prior is no_prior, float(scale))


@cache
def _rollouts_for(problem: CompiledPomdp) -> Callable[..., int]:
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
    def roll_out(
        thetas: Records,
        like: State,
        depth: int,
        way: int,
        generators: Records,
        returns: Floats,
        rewards: Floats,
    ) -> int:
        """Fill ``returns``, widen ``rewards`` (the least and the most), and count the steps."""
        theta, rng, steps = thetas[0], generators[0].rng, 0
        for episode in range(len(returns)):
            state, weight = conform(initial(theta, rng), like), 1.0
            for now in range(depth):
                if way == OWN and has_leaf and now == episode % depth:
                    returns[episode] = leaf(theta, state, theta.max_steps - now, rng)
                    break
                action = rollout(theta, state, rng) if way == OWN else way
                if way == AT_RANDOM:
                    action = at_random(theta, state, rng)
                state, _, reward, done = step(theta, state, action, rng)
                returns[episode] += weight * reward
                rewards[0], rewards[1] = min(rewards[0], reward), max(rewards[1], reward)
                weight, steps = weight * theta.discount, steps + 1
                if done:
                    break
        return steps

    return roll_out


@helper
def _no_value(theta: Theta, state: State, steps_left: int, rng: random.Rng) -> float:
    return 0.0
