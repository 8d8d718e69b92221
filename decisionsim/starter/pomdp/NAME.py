"""A machine wears out unseen. Run it, pay to inspect it, or pay to repair it."""

from typing import NamedTuple

from decisionsim import Pomdp, param
from decisionsim.tasks.kernels import random

RUN, INSPECT, REPAIR = range(3)
NO_NEWS, LOOKS_FINE, LOOKS_WORN = range(3)


class State(NamedTuple):
    worn: bool
    age: int  # runs since the last repair


class Machine(Pomdp):
    name = "NAME"
    wear: float = param("chance of wearing out, per run of its age", default=0.02, min=0, max=1)
    accuracy: float = param("chance that an inspection is right", default=0.9, min=0, max=1)
    discount: float = param("per step", default=0.95, min=0, max=1)
    max_steps: int = param("in one episode", default=30, min=1)
    actions, observations = 3, 3

    @staticmethod
    def initial(theta, rng):
        return State(False, 0)

    @staticmethod
    def step(theta, state, action, rng):  # next state, observation, reward, done
        if action == REPAIR:
            return State(False, 0), NO_NEWS, -3.0, False
        if action == INSPECT:
            is_right = random.uniform(rng) < theta.accuracy
            return state, LOOKS_WORN if state.worn == is_right else LOOKS_FINE, -0.2, False
        worn = state.worn or random.uniform(rng) < theta.wear * state.age
        return State(worn, state.age + 1), NO_NEWS, -2.0 if state.worn else 2.0, False
