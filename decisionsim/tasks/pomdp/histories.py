"""An agent's belief and action values after a history that it is given."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Records
from decisionsim.common.errors import InputError
from decisionsim.kernels import random
from decisionsim.kernels.compiling import explained
from decisionsim.kernels.jit import kernel
from decisionsim.kernels.states import State, numbers
from decisionsim.tasks.pomdp.adapter import Thetas, unwritten
from decisionsim.tasks.pomdp.episodes import (
    SAME_VALUE,
    EpisodeLog,
    Setup,
    Traces,
    new_log,
    step_type,
)
from decisionsim.tasks.pomdp.file_problem import FileProblem
from decisionsim.tasks.pomdp.planners import Mind, Planner


class Decision(NamedTuple):
    """What an agent makes of a history."""

    values: Floats
    """Each action's expected return. NaN for one that is not legal, or that no simulation tried."""

    chances: Floats
    """Of taking each action, at the agent's temperature."""

    belief: dict[State, float]
    """The chance of each state that it thinks possible."""

    belief_lost: bool
    """Whether the belief ceased to follow from the history."""

    method: str
    """As in the rows of ``task=pomdp``."""


@cache
def _kernel_for(planner: Planner) -> Callable[..., None]:
    begin, _, evaluate, observe, show = planner

    @kernel
    def follow(beliefs: Thetas, mind: Mind, history: Records, key: int, log: EpisodeLog) -> None:
        theta, rng = beliefs[0], log.generators[0, 1].rng
        random.seed(rng, key, 0)
        random.seed_globals(random.bits(rng))
        begin(theta, mind, rng)
        for now in range(len(history)):
            observe(theta, mind, log.episodes[0], history[: now + 1], rng)
        show(mind, log.beliefs[0, 0])
        evaluate(theta, mind, theta.max_steps - len(history), log.values[0, 0], rng)

    return follow


def _numbered(setup: Setup, kind: str, given: Any, step: int) -> int:
    count, world = getattr(setup.world, kind), setup.world
    names = world.contents.names[kind] if isinstance(world, FileProblem) else []
    if isinstance(given, str) and given in names:
        return names.index(given)
    if (
        not (isinstance(given, int | float | np.number | np.bool_) and 0 <= given < count)
        or float(given) % 1
    ):
        raise InputError(
            f"step {step} of the history has the {kind[:-1]} {given!r}: use 0 to {count - 1}"
        )
    return int(given)


def _observed(setup: Setup, given: Any, step: int) -> Floats | int:
    if not setup.world.is_continuous():
        return _numbered(setup, "observations", given, step)
    parts, wanted = np.ravel(given), len(numbers(setup.seen))
    if parts.dtype.kind not in "biuf" or len(parts) != wanted or not np.isfinite(parts).all():
        raise InputError(
            f"step {step} of the history has the observation {given!r}: give {wanted} finite "
            f"number{'s' * (wanted > 1)}"
        )
    return parts


def decision_after(setup: Setup, history: Sequence[tuple[Any, Any]]) -> Decision:
    """``history`` holds each action with the observation that followed it."""
    world, steps = setup.world, np.zeros(len(history), step_type(len(numbers(setup.seen))))
    if len(history) >= world.max_steps:
        raise InputError(
            f"a history of {len(history):,} steps leaves none of max_steps={world.max_steps}"
        )
    for now, pair in enumerate(history):
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(f"step {now} of the history is {pair!r}: give (action, observation)")
        steps[now]["action"] = _numbered(setup, "actions", pair[0], now)
        steps[now]["observation"] = _observed(setup, pair[1], now)
    log = new_log(setup, Traces(), 1)._replace(beliefs=setup.shown[None, None].copy())
    with explained(type(world)), unwritten(world, setup.beliefs):
        _kernel_for(setup.planner)(setup.beliefs, setup.mind, steps, int(setup.keys[1]), log)
    values = log.values[0, 0]
    gaps = values - values.max()
    if setup.temperature:
        appeal = np.exp(gaps / setup.temperature)
    else:
        appeal = gaps >= -SAME_VALUE * abs(values.max())
    return Decision(
        np.where(np.isfinite(values), values, np.nan),
        appeal / appeal.sum(),
        setup.named(log.beliefs[0, 0]),
        bool(log.episodes[0]["belief_lost"]),
        str(setup.used["method"]),
    )
