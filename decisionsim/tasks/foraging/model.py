"""What a foraging model is: parameters, and a few functions that numba can compile.

    class Threshold(ForagingModel):
        level: float = param("leave below this reward", default=30.0, fit=(0, 100))

        @staticmethod
        def stay(theta, memory, dig, rng):
            return dig.reward > theta.level

The functions are compiled on first use. They may use ``math``, numpy and the samplers in
``decisionsim.tasks.kernels``.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from decisionsim.fitting.model import CognitiveModel, Memory, Theta

Rng = Any
"""A generator for the samplers of ``decisionsim.tasks.kernels``, which imports numba."""


class Dig(NamedTuple):
    """What a forager has just met."""

    number: int  # on this planet, from 1
    reward: float
    previous: float  # the reward before it on this planet; 0 on the first dig
    decay: float  # as observed; NaN on the first dig
    opens_block: bool  # whether this is the block's first planet
    dig_time: float
    travel_time: float  # between planets, in this planet's condition
    total_reward: float  # of the session, this dig included
    total_time: float  # spent digging and travelling, this dig included
    benchmark_stays: bool  # what the MVT benchmark, which knows the planet's type, would do


class ForagingModel(CognitiveModel):
    """``theta`` has the parameters as attributes; an option's value is its index in the Literal."""

    @staticmethod
    def stay(theta: Theta, memory: Memory, dig: Dig, rng: Rng) -> bool:
        """Learn from a dig, and say whether to dig again."""
        return False

    @staticmethod
    def leave(theta: Theta, memory: Memory, rng: Rng) -> None:
        """Called when a stay ends, by choice or not."""

    @staticmethod
    def expect(memory: Memory) -> tuple[float, float]:
        """The mean and SD of the decay that the forager expects next, for figures."""
        return math.nan, math.nan

    @staticmethod
    def beliefs(theta: Theta, memory: Memory) -> tuple[float, float, float]:
        """After a stay: the clusters formed, and the uncertainty and discount that ended it."""
        return math.nan, math.nan, math.nan

    @classmethod
    def functions(cls) -> tuple[Callable[..., Any], ...]:
        return cls.start, cls.stay, cls.leave, cls.expect, cls.beliefs
