"""What a solver needs to know about a problem: a generative model, as compiled functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

from decisionsim.kernels import random
from decisionsim.kernels.compiling import ModelError as ModelError
from decisionsim.kernels.jit import helper
from decisionsim.kernels.lanes import Lanes, lanewise
from decisionsim.kernels.states import State

NO_LEGAL_ACTION = "no action is legal in a state that is not done"

Theta = Any
"""The model's parameters and tables. A solver only passes it on."""

Transition = tuple[State, Lanes, Lanes, Lanes]
"""What a step returns: the next state, the observation, the reward, and whether it is done."""


@lanewise
def always_legal(theta: Theta, state: State, action: int) -> bool:
    """The default ``legal``: every action is."""
    return True


@lanewise
def no_prior(theta: Theta, state: State, action: int) -> tuple[float, float]:
    """The default ``prior``: a new action has no visits."""
    return 0.0, 0.0


class GenerativeModel(NamedTuple):
    """Actions and observations are numbered from 0. A state is a number or a tuple of numbers."""

    step: Callable[..., Any]
    """``(theta, state, action, rng)``: the next state, observation, reward, and if it is done."""

    legal: Callable[..., Any] = always_legal
    """``(theta, state, action)``. A node keeps the actions of the state that first reached it."""

    prior: Callable[..., Any] = no_prior
    """``(theta, state, action)``: the imagined visits of a new action, and their mean return.

    It is asked about actions that are not legal too.
    """

    rollout: Callable[..., Any] | None = None
    """``(theta, state, rng)``: the action below the tree. By default any legal one."""

    leaf: Callable[..., Any] | None = None
    """``(theta, state, steps_left, rng)``: the value of a state, in place of a rollout."""

    likelihood: Callable[..., Any] | None = None
    """``(theta, state, action, observation)``: its chance or density in the state after the action.

    With it an observation may be any numbers, and the tree widens progressively.
    """


def any_legal_action(legal: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a uniform draw among a state's legal actions."""

    @helper
    def draw(theta: Theta, state: State, actions: int, rng: random.Rng) -> int:
        for _ in range(actions):
            action = random.below(rng, actions)
            if legal(theta, state, action):
                return int(action)
        found = 0
        for candidate in range(actions):
            if legal(theta, state, candidate):
                found += 1
                action = candidate if random.below(rng, found) == 0 else action
        if not found:
            raise ModelError(NO_LEGAL_ACTION)
        return int(action)

    return draw
