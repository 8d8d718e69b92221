"""Putting a model's memory back as it was made, so that no session finds another's traces."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError
from decisionsim.kernels.jit import helper


class Snapshot(NamedTuple):
    """Of the arrays in a memory that can be written to."""

    live: tuple[Ints, ...]  # each one's own bytes
    saved: tuple[Ints, ...]  # and a copy of them


def snapshot(model: object, memory: Any = ()) -> Snapshot:
    """Of what ``model.memory`` returned. Without a ``memory``, it restores nothing."""
    live = [x.reshape(-1).view(np.uint8) for x in _arrays(model, memory) if x.flags.writeable]
    live = live or [np.empty(0, np.uint8)]  # numba cannot index an empty tuple
    return Snapshot(tuple(live), tuple(each.copy() for each in live))


def _arrays(model: object, memory: Any) -> Iterator[Any]:
    if isinstance(memory, tuple):
        for part in memory:
            yield from _arrays(model, part)
    elif isinstance(memory, np.ndarray) and memory.flags.forc and not memory.dtype.hasobject:
        yield memory if memory.flags.c_contiguous else memory.T
    elif not isinstance(memory, int | float | np.number | np.bool_):
        raise InputError(
            f"{type(model).__name__}.memory must return an array such as np.zeros(4), or a tuple "
            f"of such arrays and numbers, but it gave this {type(memory).__name__}"
        )


@helper
def restore(memory: Snapshot) -> None:
    """Undo all that was written since the snapshot."""
    for number in range(len(memory.live)):
        live, saved = memory.live[number], memory.saved[number]
        for byte in range(np.uint64(len(live))):
            live[byte] = saved[byte]
