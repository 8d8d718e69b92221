"""A ``Pomdp``'s functions, compiled and held to the solver's types."""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from decisionsim.contract.compiled_model import static_methods
from decisionsim.contract.theta import unchanged
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper, rarely
from decisionsim.kernels.primitives import Lowering, lowers
from decisionsim.kernels.records import Whole
from decisionsim.kernels.states import State, conform
from decisionsim.solvers.model import (
    GenerativeModel,
    ModelError,
    Theta,
    Transition,
    always_legal,
    any_legal_action,
)
from decisionsim.solvers.pomcp import BAD_OBSERVATION, LARGEST_RETURN
from decisionsim.tasks.pomdp.array_states import by_value
from decisionsim.tasks.pomdp.model import Pomdp

ACTIONS = "action_count"
"""The table that is added to every ``theta``."""

Thetas = Any
"""A sequence of one ``theta``, which is how a kernel takes a record."""


class CompiledPomdp(NamedTuple):
    """What the solver needs of a problem, and what beliefs and tables need besides."""

    model: GenerativeModel
    initial: Callable[..., Any]
    refill: Callable[..., Any] | None
    first_states: Callable[..., Any] | None
    transitions: Callable[..., Any] | None

    def at_random(self) -> "CompiledPomdp":
        """The same with random rollouts."""
        return self._replace(model=self.model._replace(rollout=None, leaf=None))


def unwritten(problem: Pomdp, thetas: Thetas) -> AbstractContextManager[None]:
    """Refuse writes into ``theta``. That of a file is no record, and only our code reads it."""
    return nullcontext() if isinstance(thetas, tuple) else unchanged(problem, thetas)


@helper
def check_observation(observation: float, count: int) -> None:
    """Refuse a number that is out of range or, where there is no ``count``, not finite."""
    if rarely(count and not 0 <= observation < count):
        raise ModelError(BAD_OBSERVATION)
    if rarely(not abs(observation) < np.inf):
        raise ModelError("step returned an observation that is not finite")


def whole(number: Whole) -> int:
    """An action or observation. A fraction is refused, not rounded."""
    return int(number) if isinstance(number, np.bool_) else operator.index(number)


@lowers(whole)
def _whole(kind: types.Type) -> Lowering:
    if not isinstance(kind, types.Integer | types.Boolean):
        raise ModelError(
            f"actions and observations must be whole numbers, not {kind}. For other observations, "
            "write a likelihood and leave observations unset"
        )
    return types.int64(types.int64), lambda _, __, value: value


@cache
def own_functions(kind: type[Pomdp]) -> dict[str, Callable[..., Any]]:
    """The static methods that the class has, compiled."""
    return {
        name: compiled(getattr(kind, name)) for name in filter(kind.defines, static_methods(kind))
    }


@cache
def problem_of(kind: type[Pomdp], shapes: State = None) -> CompiledPomdp:
    """The class's functions, with the checks of what they return.

    A state that holds arrays needs its ``shapes``, as ``array_states.shapes_of`` gives them.
    """
    own = own_functions(kind) if shapes is None else by_value(own_functions(kind), shapes)
    legal = _legal(own["legal"]) if "legal" in own else always_legal
    step = _step(own["step"], legal, _as_it_is if kind.is_continuous() else whole)
    model = GenerativeModel(step, legal, leaf=own.get("leaf"), likelihood=own.get("likelihood"))
    if "prior" in own:
        model = model._replace(prior=_prior(own["prior"], model.legal))
    if "rollout" in own:
        model = model._replace(rollout=_rollout(own["rollout"], model.legal))
    return CompiledPomdp(model, own["initial"], *map(own.get, CompiledPomdp._fields[2:]))


@helper
def _as_it_is(observation: State) -> State:
    return observation


def _legal(own: Callable[..., Any]) -> Callable[..., Any]:
    @helper
    def legal(theta: Theta, state: State, action: int) -> bool:
        return bool(own(theta, state, action))

    return legal


def _step(
    own: Callable[..., Any], legal: Callable[..., Any], checked: Callable[..., Any]
) -> Callable[..., Any]:
    any_legal = any_legal_action(legal)

    @helper
    def step(theta: Theta, state: State, action: int, rng: random.Rng) -> Transition:
        """A planner may have chosen ``action`` for another state. A legal one then stands in."""
        if rarely(not legal(theta, state, action)):
            action = any_legal(theta, state, theta.action_count, rng)
        following, observation, reward, done = own(theta, state, action, rng)
        return conform(following, state), checked(observation), np.float64(reward), bool(done)

    return step


def _prior(own: Callable[..., Any], legal: Callable[..., Any]) -> Callable[..., Any]:
    @helper
    def prior(theta: Theta, state: State, action: int) -> tuple[float, float]:
        if not legal(theta, state, action):
            return 0.0, 0.0
        visits, value = own(theta, state, action)
        if rarely(not (0 <= visits <= LARGEST_RETURN and abs(value) <= LARGEST_RETURN)):
            raise ModelError("prior must return visits from 0, then a value, both finite")
        return np.float64(visits), np.float64(value)

    return prior


def _rollout(own: Callable[..., Any], legal: Callable[..., Any]) -> Callable[..., Any]:
    @helper
    def rollout(theta: Theta, state: State, rng: random.Rng) -> int:
        action = whole(own(theta, state, rng))
        if rarely(not 0 <= action < theta.action_count or not legal(theta, state, action)):
            raise ModelError("rollout returned an action that is out of range or not legal")
        return action

    return rollout
