"""Problems that go wrong, or to the solver's corners, by a switch: each class compiles once."""

import math
from typing import Literal, NamedTuple

import numpy as np

from decisionsim import Pomdp, param
from decisionsim.tasks.kernels import random

FAULTS = ("none", "high", "negative", "nan", "huge", "stuck", "rollout", "prior", "index")


class Faulty(Pomdp):
    """It counts steps, and goes wrong in step ``at``."""

    fault: Literal[FAULTS] = param("what goes wrong", default="none")
    at: int = param("when", default=0)
    max_steps: int = param("in one episode", default=6)
    actions, observations = 2, 2

    def tables(self):
        return {"pay": np.array([0.0, 1.0])}

    @staticmethod
    def initial(theta, rng):
        return 0

    @staticmethod
    def step(theta, state, action, rng):
        fault = theta.fault if state == theta.at else 0
        observation = 2**40 if fault == 1 else -1 if fault == 2 else 0
        reward = math.nan if fault == 3 else 1e300 if fault == 4 else theta.pay[action]
        return state + 1, observation, theta.pay[10**6] if fault == 8 else reward, False

    @staticmethod
    def legal(theta, state, action):
        return not (theta.fault == 5 and state == theta.at)

    @staticmethod
    def rollout(theta, state, rng):
        return 7 if theta.fault == 6 and state >= theta.at else 0

    @staticmethod
    def prior(theta, state, action):
        return -1 if theta.fault == 7 and state == theta.at else 0, 0


class Secret(NamedTuple):
    code: int
    spent: float
    peeked: bool


class Safe(Pomdp):
    """Peek at a code for a price, or name its last digit. The last action takes a small sum."""

    codes: int = param("how many there are", default=1000)
    lowest: int = param("the lowest code", default=0)
    price: float = param("of a peek", default=1.0)
    may_leave: bool = param("whether the last action is legal", default=True)
    max_steps: int = param("in one episode", default=3)
    actions, observations = 12, 10**6

    @staticmethod
    def initial(theta, rng):
        return Secret(theta.lowest + random.below(rng, theta.codes), 0.0, False)

    @staticmethod
    def step(theta, state, action, rng):
        if action == 10:
            return Secret(state.code, state.spent + theta.price, True), state.code, 0.0, False
        prize = 2.0 if action == 11 else 10.0 * (action == state.code % 10)
        return state, 0, prize - state.spent, True

    @staticmethod
    def legal(theta, state, action):
        return theta.may_leave if action == 11 else action < 10 or not state.peeked


class Told(Safe):
    @staticmethod
    def refill(theta, state, action, observation, rng):
        return Secret(observation, state.spent + theta.price, True)

    @staticmethod
    def leaf(theta, state, steps_left, rng):
        return 10.0 - state.spent


class Rounded(Pomdp):
    actions, observations = 1, 2

    @staticmethod
    def initial(theta, rng):
        return 0

    @staticmethod
    def step(theta, state, action, rng):
        return state + 0.5, 0, 0.0, False


class Blurred(Rounded):
    @staticmethod
    def step(theta, state, action, rng):
        return state, 0.5, 0.0, False


class Uncounted(Rounded):
    actions = None


class Misspelt(Rounded):
    @staticmethod
    def roll_out(theta, state, rng):
        return 0


class Hall(NamedTuple):
    is_open: bool
    walked: float


class Untidy(Pomdp):
    """Walk up to two doors, and go through one. Its branches give numbers of differing types."""

    spends: bool = param("take the prize out of the table", default=False)
    discount = 1
    actions, observations = 2, 1

    def tables(self):
        return {"prize": np.array([5, 1], np.uint8)}

    @staticmethod
    def initial(theta, rng):
        return Hall(np.random.random() < 0.5, 0.0)

    @staticmethod
    def step(theta, state, action, rng):
        if not state.walked:
            return Hall(state.is_open, 0.5), False, 0, 0
        if action == 0 and not state.is_open:
            raise ValueError("the door is shut")
        if theta.spends:
            theta.prize[action] = 0
        return Hall(True, 1), 0, theta.prize[action], True

    @staticmethod
    def legal(theta, state, action):
        return 1 if action == 1 or not state.walked else state.is_open


class Listed(Pomdp):
    """A coin lies hidden. Look at it, or call it. ``slip`` makes ``step`` differ from the list."""

    slip: Literal["none", "start", "chance", "reward", "sum"] = param("which", default="none")
    max_steps: int = param("in one episode", default=3)
    actions, observations = 3, 2

    @staticmethod
    def initial(theta, rng):
        return int(random.uniform(rng) < (0.6 if theta.slip == 1 else 0.5))

    @staticmethod
    def step(theta, state, action, rng):
        if action < 2:
            return state, 0, (action == state) + 0.1 * (theta.slip == 3), True
        is_right = random.uniform(rng) < (0.85 if theta.slip == 2 else 0.8)
        return state, state if is_right else 1 - state, 0, False

    @staticmethod
    def first_states(theta):
        yield 0.5, 0
        yield 0.5, 1

    @staticmethod
    def transitions(theta, state, action):
        if action < 2:
            yield 1, state, 0, action == state, True
        else:
            yield 0.8, state, state, 0, False
            yield 0.3 if theta.slip == 4 else 0.2, state, 1 - state, 0.0, False
