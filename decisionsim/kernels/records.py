"""Record types for kernels."""

from typing import Any

import numpy as np


def record(fields: list[Any]) -> np.dtype[Any]:
    """An aligned dtype whose fields are attributes, with numba and without it.

    Without numba, a field named like an array method, such as ``mean``, would be hidden.
    """
    if hidden := [name for name, *_ in fields if hasattr(np.void, name)]:
        raise ValueError(f"a record cannot have a field called {hidden[0]}")
    return np.dtype((np.record, np.dtype(fields, align=True)))
