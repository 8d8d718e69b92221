"""Problems that strain a belief or a search, as a user would write them."""

import math
from typing import NamedTuple

import numpy as np

from decisionsim import Pomdp, param
from decisionsim.tasks.kernels import distributions, random


class Showing(NamedTuple):
    bits: int
    shown: int


class Bits(Pomdp):
    """See each hidden bit once, and then name the last."""

    count: int = param("of the bits", default=30)
    accuracy: float = param("of each sight", default=0.9)
    discount = 1.0
    actions, observations = 2, 2

    @staticmethod
    def initial(theta, rng):
        return Showing(random.below(rng, 2**theta.count), 0)

    @staticmethod
    def step(theta, state, action, rng):
        if state.shown == theta.count:
            return state, 0, 1.0 * (action == state.bits >> theta.count - 1), True
        bit = state.bits >> state.shown & 1
        seen = bit if random.uniform(rng) < theta.accuracy else 1 - bit
        return Showing(state.bits, state.shown + 1), seen, 0.0, False


class PackedBits(Bits):
    """The same in one number, whose last digit is drawn anew at each step."""

    @staticmethod
    def initial(theta, rng):
        return 1000 * random.below(rng, 2**theta.count)

    @staticmethod
    def step(theta, state, action, rng):
        bits, shown = state // 1000, state // 10 % 100
        if shown == theta.count:
            return state, 0, 1.0 * (action == bits >> theta.count - 1), True
        return 1000 * bits + 10 * (shown + 1) + random.below(rng, 10), bits >> shown & 1, 0.0, False


class BinnedDrift(Pomdp):
    """Name the sign of a drift (action 0 or 1), or pay for a noisy sample of it."""

    bins: int = param("between -5 and 5", default=100)
    discount = 1.0
    actions = 3

    @property
    def observations(self):
        return self.bins

    @staticmethod
    def initial(theta, rng):
        return random.below(rng, 2)

    @staticmethod
    def step(theta, state, action, rng):
        if action < 2:
            return state, 0, 1.0 * (action == state), True
        sample = 0.6 * state - 0.3 + distributions.normal(rng)
        return (
            state,
            min(max(int((sample / 10 + 0.5) * theta.bins), 0), theta.bins - 1),
            -0.01,
            False,
        )


class Drift(Pomdp):
    """The same with the samples themselves."""

    discount = 1.0
    actions = 3
    initial = BinnedDrift.initial

    @staticmethod
    def step(theta, state, action, rng):
        if action < 2:
            return state, 0.0, 1.0 * (action == state), True
        return state, 0.6 * state - 0.3 + distributions.normal(rng), -0.01, False

    @staticmethod
    def likelihood(theta, state, action, observation):
        return math.exp(-0.5 * (observation - (0.6 * state - 0.3)) ** 2)


class Point(NamedTuple):
    x: float
    y: float


class Tracking(Pomdp):
    """A point walks at random in the plane, and is seen with noise: a Kalman filter is exact."""

    drift: float = param("of a step", default=0.5)
    actions = 1

    @staticmethod
    def initial(theta, rng):
        return Point(distributions.normal(rng), distributions.normal(rng))

    @staticmethod
    def step(theta, state, action, rng):
        x = state.x + theta.drift * distributions.normal(rng)
        y = state.y + theta.drift * distributions.normal(rng)
        seen = Point(x + distributions.normal(rng), y + distributions.normal(rng))
        return Point(x, y), seen, 0.0, False

    @staticmethod
    def likelihood(theta, state, action, seen):
        return math.exp(-0.5 * ((seen.x - state.x) ** 2 + (seen.y - state.y) ** 2))


class LightDark(Pomdp):
    """Stop at 0. Sight is sharp only near the light at 10 (Sunberg and Kochenderfer 2018)."""

    actions = 5

    def tables(self):
        return {"moves": np.array([-10, -1, 0, 1, 10])}

    @staticmethod
    def initial(theta, rng):
        return random.below(rng, 61) - 30

    @staticmethod
    def step(theta, state, action, rng):
        if action == 2:
            return state, 0.0, -100.0 if state else 100.0, True
        after = min(max(state + theta.moves[action], -60), 60)
        return after, after + (abs(after - 10) + 1e-4) * distributions.normal(rng), -1.0, False

    @staticmethod
    def likelihood(theta, state, action, observation):
        spread = abs(state - 10) + 1e-4
        return math.exp(-0.5 * ((observation - state) / spread) ** 2) / spread


class Arms(NamedTuple):
    left: float
    right: float


class Bandit(Pomdp):
    """Two Bernoulli arms, whose chances are uniform."""

    discount, max_steps = 1.0, 50
    actions, observations = 2, 2

    @staticmethod
    def initial(theta, rng):
        return Arms(random.uniform(rng), random.uniform(rng))

    @staticmethod
    def step(theta, state, action, rng):
        wins = int(random.uniform(rng) < state[action])
        return state, wins, float(wins), False


class Maze(Pomdp):
    """Cross an open square to the far corner, seeing where you are."""

    side: int = param("in cells", default=20)
    actions = 4

    @property
    def observations(self):
        return self.side**2

    @staticmethod
    def initial(theta, rng):
        return 0

    @staticmethod
    def step(theta, state, action, rng):
        y, x = divmod(state, theta.side)
        x = min(max(x + (action == 0) - (action == 1), 0), theta.side - 1)
        y = min(max(y + (action == 2) - (action == 3), 0), theta.side - 1)
        after = y * theta.side + x
        return after, after, 1.0 * (after == theta.side**2 - 1), after == theta.side**2 - 1


class Sea(NamedTuple):
    ship: np.ndarray
    fired: np.ndarray
    hits: int


class Battleship(Pomdp):
    """Sink a ship of three cells. ``step`` writes into the state that it is given."""

    spills: bool = param("give an array of another size", default=False)
    discount = 1.0
    actions, observations = 25, 2

    @staticmethod
    def initial(theta, rng):
        ship, along, across = np.zeros((5, 5), np.bool_), random.below(rng, 3), random.below(rng, 5)
        if random.below(rng, 2):
            ship[along : along + 3, across] = True
        else:
            ship[across, along : along + 3] = True
        return Sea(ship, np.zeros(25, np.int8), 0)

    @staticmethod
    def step(theta, state, action, rng):
        state.fired[action] = 1
        hit = int(state.ship[action // 5, action % 5])
        fired = np.zeros(26, np.int8) if theta.spills else state.fired
        return Sea(state.ship, fired, state.hits + hit), hit, -1.0, state.hits + hit == 3

    @staticmethod
    def legal(theta, state, action):
        return not state.fired[action]
