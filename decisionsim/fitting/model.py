"""What all models that can be fitted have in common: ranges of parameters, and a memory."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from decisionsim.contract.compiled_model import CompiledModel
from decisionsim.contract.theta import Theta as Theta

MEMORY_SIZE = 32
Memory = Any
"""A model's workspace, of the type that its ``memory`` method returns."""


class CognitiveModel(CompiledModel):
    """A model of a participant. Text and paths are not in ``theta``; ``memory`` can use them."""

    fix: ClassVar[Mapping[str, float]] = {}
    """Defaults of ``agent.fix``: parameters with a range that are fitted only on request."""

    def memory(self, size: int, /) -> Memory:
        """A workspace for a session of ``size`` trials or patches: an array, or a named tuple."""
        return np.zeros(MEMORY_SIZE)

    @classmethod
    def fitted(cls) -> list[str]:
        """The parameters with a ``fit`` range."""
        return [key for key, field in cls.fields().items() if field.fit]
