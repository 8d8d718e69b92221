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
from typing import Any, ClassVar, NamedTuple

from decisionsim.contract.compiled_model import static_methods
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
    """A forager. Only ``stay`` must be defined."""

    _required: ClassVar[tuple[str, ...]] = ("stay",)

    @staticmethod
    def start(theta: Theta, memory: Memory) -> None:
        """Reset ``memory`` for a new session. By default it is set to zero."""
        for index in range(len(memory)):
            memory[index] = 0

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
    def functions(cls) -> dict[str, Callable[..., Any]]:
        """Each static method that the class defines, and otherwise the one that it inherits."""
        own = {name: getattr(cls, name) for name in filter(cls.defines, static_methods(cls))}
        return {**static_methods(cls), **cls._packaged(), **own}

    @classmethod
    def _packaged(cls) -> dict[str, Callable[..., Any]]:
        """A packaged model's functions. They import numba, so they lie outside its class."""
        return {}

    @classmethod
    def _revision(cls) -> int:
        """Release 0.2 ignored the methods of a packaged model's subclass."""
        is_packaged = any("_packaged" in vars(x) for x in cls.__mro__ if x is not ForagingModel)
        return (
            int(is_packaged and any(map(cls.defines, static_methods(cls)))) or super()._revision()
        )
