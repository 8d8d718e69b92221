"""One step of lookahead, with common random numbers.

An action is worth its reward, and then the return of whichever simple policy suits what it shows:
repeating one action, or acting at random. In a bandit this is the knowledge gradient (Ryzhov,
Powell and Frazier 2012). Every action and policy meets the same *scenarios*, each a state and a
seed, so their differences are clear where the returns themselves are too noisy for a tree search.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel, rarely
from decisionsim.kernels.records import Whole
from decisionsim.kernels.states import State, numbers, pack, unpack
from decisionsim.solvers.model import GenerativeModel, ModelError, Theta, any_legal_action
from decisionsim.solvers.pomcp import BAD_RETURN, LARGEST_RETURN

MAX_ACTIONS = 32
ROLLOUTS_PER_SIMULATION, LEAST_SCENARIOS = 4, 32
GROUPS = 16
"""Observations are grouped, in order, until a group has one in this many of the scenarios."""


class Lookahead(NamedTuple):
    """The settings and the arrays of a search."""

    simulations: int
    max_depth: int
    rewards: Floats  # [action, scenario]
    shown: Floats  # [action, scenario, number of the observation]
    returns: Floats  # [action, scenario, policy] after the action
    reached: Ints  # [action, word] in the present scenario
    rng: random.Rng


def new_lookahead(simulations: int, depth: int, actions: int, like: State, width: int) -> Lookahead:
    """``width`` is how many numbers an observation has."""
    most = max(min(simulations, ROLLOUTS_PER_SIMULATION * simulations // actions), 1)
    return Lookahead(
        simulations,
        depth,
        np.zeros((actions, most)),
        np.zeros((actions, most, width)),
        np.zeros((actions, most, actions + 1)),
        np.zeros((actions, len(numbers(like))), np.int64),
        np.zeros(1, np.uint64),
    )


@kernel
def _best_by_group(shown: Floats, returns: Floats) -> float:
    """The sum of the returns, if each group of observations takes its best policy."""
    order, sums = np.argsort(shown), np.zeros(returns.shape[1])
    total, members, count = 0.0, 0, len(shown)
    for place in range(count):
        for policy in range(len(sums)):
            sums[policy] += returns[order[place], policy]
        members += 1
        is_edge = place + 1 < count and shown[order[place + 1]] != shown[order[place]]
        if place + 1 == count or (is_edge and min(members, count - place - 1) * GROUPS >= count):
            total, members = total + sums.max(), 0
            sums.fill(0)
    return total


@cache
def search_for(model: GenerativeModel) -> Callable[..., int]:
    """Compile a search. It writes each action's value, and returns the steps simulated."""
    step, legal, any_legal = model.step, model.legal, any_legal_action(model.legal)

    @helper
    def roll_out(
        theta: Theta, state: State, policy: int, steps: int, rng: random.Rng
    ) -> tuple[float, int]:
        total, weight, actions = 0.0, 1.0, theta.action_count
        for now in range(steps):
            action = policy if policy < actions else any_legal(theta, state, actions, rng)
            state, _, reward, done = step(theta, state, action, rng)
            total, weight = total + weight * reward, weight * theta.discount
            if done:
                return total, now + 1
        return total, steps

    @helper
    def play(
        theta: Theta,
        own: Lookahead,
        state: State,
        scenario: int,
        keys: tuple[Whole, Whole],
        steps: int,
    ) -> tuple[int, int]:
        """Try one scenario. Returns the rollouts and the steps that it took."""
        actions, rng, rollouts, simulated, known = len(own.rewards), own.rng, 0, 0, -1
        for action in range(actions):
            random.seed(rng, keys[0], scenario)
            after, shown, own.rewards[action, scenario], done = step(theta, state, action, rng)
            pack(own.shown[action, scenario], shown)
            pack(own.reached[action], after)
            is_known = known >= 0  # as in a bandit, where no action changes the state
            for word in range(own.reached.shape[1]):
                is_known &= own.reached[action, word] == own.reached[known, word]
            for policy in range(actions + 1):
                value = 0.0 if done else own.returns[known, scenario, policy]
                if not (done or is_known):
                    random.seed(rng, keys[1], scenario)
                    value, taken = roll_out(theta, after, policy, steps - 1, rng)
                    rollouts, simulated = rollouts + 1, simulated + taken
                if rarely(not abs(value + own.rewards[action, scenario]) <= LARGEST_RETURN):
                    raise ModelError(BAD_RETURN)
                own.returns[action, scenario, policy] = value
            known = known if done else action
        return rollouts, simulated + actions

    @kernel
    def search(
        theta: Theta,
        own: Lookahead,
        belief: Ints,
        like: State,
        steps_left: int,
        values: Floats,
        rng: random.Rng,
    ) -> int:
        keys, position = (random.bits(rng), random.bits(rng)), random.bits(rng)
        count, rollouts, simulated, steps = 0, 0, 0, min(steps_left, own.max_depth)
        while count < own.rewards.shape[1] and (
            count < LEAST_SCENARIOS or rollouts < ROLLOUTS_PER_SIMULATION * own.simulations
        ):
            position = random.advance(position)  # golden-ratio strides cover the belief evenly
            state = unpack(belief[random.scaled(position >> np.uint64(32), len(belief))], like)
            more, longer = play(theta, own, state, count, keys, steps)
            count, rollouts, simulated = count + 1, rollouts + more, simulated + longer
        for action in range(len(values)):
            later = _best_by_group(own.shown[action, :count, 0], own.returns[action, :count])
            values[action] = (own.rewards[action, :count].sum() + theta.discount * later) / count
            if not legal(theta, unpack(belief[0], like), action):
                values[action] = -np.inf
        return simulated

    return search
