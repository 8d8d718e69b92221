"""The beads task, as a problem to plan in by sampling. ``task=beads`` solves it exactly."""

from collections.abc import Iterator
from typing import NamedTuple

from decisionsim.contract.params import param
from decisionsim.kernels import random
from decisionsim.solvers.model import Theta
from decisionsim.tasks.pomdp.model import MAX_STEPS, Pomdp

DRAW = 2


class Sampling(NamedTuple):
    """The state of the beads problem."""

    majority: int  # colour 0 or 1
    drawn: int


class BeadsProblem(Pomdp):
    """Name the majority colour of an urn (action 0 or 1), or pay to draw a bead (action 2)."""

    name = "beads"
    q: float = param("share of the majority colour", min=0, max=1)
    c_draw: float = param("cost of a draw", min=0, max=1e9)
    r_correct: float = param("reward for naming the majority colour", min=-1e9, max=1e9)
    r_error: float = param("reward for naming the other colour", min=-1e9, max=1e9)
    max_steps: int = param("steps in an episode; the last must be a guess", min=1, max=MAX_STEPS)
    actions, observations = 3, 2
    backup = "best"

    @staticmethod
    def initial(theta: Theta, rng: random.Rng) -> Sampling:
        return Sampling(random.below(rng, 2), 0)

    @staticmethod
    def step(
        theta: Theta, state: Sampling, action: int, rng: random.Rng
    ) -> tuple[Sampling, int, float, bool]:
        if action == DRAW:
            bead = state.majority if random.uniform(rng) < theta.q else 1 - state.majority
            return Sampling(state.majority, state.drawn + 1), bead, -theta.c_draw, False
        return state, 0, theta.r_correct if action == state.majority else theta.r_error, True

    @staticmethod
    def first_states(theta: Theta) -> Iterator[tuple[float, Sampling]]:
        for majority in range(2):
            yield 0.5, Sampling(majority, 0)

    @staticmethod
    def transitions(
        theta: Theta, state: Sampling, action: int
    ) -> Iterator[tuple[float, Sampling, int, float, bool]]:
        if action == DRAW:
            after = Sampling(state.majority, state.drawn + 1)
            yield theta.q, after, state.majority, -theta.c_draw, False
            yield 1 - theta.q, after, 1 - state.majority, -theta.c_draw, False
        else:
            reward = theta.r_correct if action == state.majority else theta.r_error
            yield 1.0, state, 0, reward, True

    @staticmethod
    def legal(theta: Theta, state: Sampling, action: int) -> bool:
        return bool(action != DRAW or state.drawn + 1 < theta.max_steps)
