"""Record types for kernels."""

import math
from typing import Any

import numpy as np

from decisionsim.common.arrays import Records

CACHE_LINE = 64

Record = Any
"""One item of an array of records. Its fields are attributes, which no static type can list."""

Whole = int | np.integer[Any]


def record(fields: list[Any], padded_to: int = 0) -> np.dtype[Any]:
    """An aligned dtype whose fields are attributes, with numba and without it.

    Without numba, a field named like an array method, such as ``mean``, would be hidden.
    """
    if hidden := [name for name, *_ in fields if hasattr(np.void, name)]:
        raise ValueError(f"a record cannot have a field called {hidden[0]}")
    if (missing := padded_to - np.dtype(fields, align=True).itemsize) > 0:
        fields = [*fields, ("padding", np.uint8, (missing,))]
    return np.dtype((np.record, np.dtype(fields, align=True)))


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Records:
    """An array of zeros that starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)
