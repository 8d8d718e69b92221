"""What all models that can be fitted have in common: parameters, and a memory that starts anew."""

import typing
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np

from decisionsim.common.arrays import Records
from decisionsim.contract.params import Params

MEMORY_SIZE = 32
Theta = Any
"""A record with a model's parameters as attributes."""
Memory = Any
"""A model's workspace, of the type that its ``memory`` method returns."""


class CognitiveModel(Params):
    """Parameters, and static methods that numba compiles.

    In those, ``theta`` has the parameters as attributes; an option's value is its index in the
    ``Literal``. Text, paths and lists are not among them: ``memory`` can pass those on.
    """

    fix: ClassVar[Mapping[str, float]] = {}
    """Defaults of ``agent.fix``: parameters with a range that are fitted only on request."""

    def memory(self, size: int, /) -> Memory:
        """A workspace for a session of ``size`` trials or patches: an array, or a named tuple."""
        return np.zeros(MEMORY_SIZE)

    @staticmethod
    def start(theta: Theta, memory: Memory) -> None:
        """Reset ``memory`` for a new session. By default it is set to zero."""
        for index in range(len(memory)):
            memory[index] = 0

    @classmethod
    def fitted(cls) -> list[str]:
        """The parameters with a ``fit`` range."""
        return [key for key, field in cls.fields().items() if field.fit]

    @classmethod
    def thetas(cls, values: Mapping[str, Any], count: int = 1) -> Records:
        """``count`` records of the parameters; a value is one number, or one for each."""
        layout, options = _layout(cls)
        records = np.zeros(count, layout)
        for key, names in options.items():
            records[key] = names.index(values[key]) if names else values[key]
        return records


@cache
def _layout(model: type[Params]) -> tuple[np.dtype[Any], dict[str, tuple[str, ...]]]:
    """The type of ``theta``, whose fields take 8 bytes each, and each field's options, if any."""
    fields = {
        key: field
        for key, field in model.fields().items()
        if field.type in (float, int, bool) or typing.get_origin(field.type) is Literal
        if field.type is float or not field.optional
    }
    kinds = [(key, np.float64 if f.type is float else np.int64) for key, f in fields.items()]
    options = {key: typing.get_args(field.type) for key, field in fields.items()}
    return np.dtype((np.record, kinds or [("unused", np.int64)])), options
