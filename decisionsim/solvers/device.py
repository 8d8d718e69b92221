"""Putting planners and their data on a GPU, with a thread for each planner."""

from collections.abc import Callable
from typing import Any

from numba import cuda

from decisionsim.common.arrays import Records
from decisionsim.solvers.workspace import Workspace

BLOCK_THREADS = 64
MEMORY_SHARE = 0.8

Place = Callable[[tuple[int, ...], Any, Any], Any]
"""``(shape, dtype, values)``: a new array, filled with ``values`` unless they are None."""


def on_card(shape: tuple[int, ...], dtype: Any, values: Any) -> Any:
    return cuda.device_array(shape, dtype) if values is None else cuda.to_device(values)


def free_bytes() -> int:
    return int(min(cuda.current_context().get_memory_info().free, 2**50))


def _bytes(value: Any) -> int:
    return sum(map(_bytes, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


def threads_that_fit(shared: Any, own: Any, free: int) -> int:
    """``shared`` holds the arrays that all threads use, and ``own`` those of one."""
    threads = int((MEMORY_SHARE * free - _bytes(shared)) // _bytes(own))
    if threads < 1:
        raise MemoryError(f"one search does not fit into the GPU's {free:,} free bytes")
    return threads


def copied(value: Any, place: Place) -> Any:
    """An array, or a named tuple with all the arrays in it."""
    if hasattr(value, "_make"):
        return value._make(copied(part, place) for part in value)
    return place(value.shape, value.dtype, value) if getattr(value, "ndim", 0) else value


def planners_like(one: Workspace, status: Records, place: Place) -> Workspace:
    """A planner for each row of ``status``. Only the card makes room for their trees."""
    rooms = {name: getattr(one, name) for name in ("tree", "numbers", "trail", "particles")}
    return one._replace(
        weights=copied(one.weights, place),
        status=copied(status, place),
        **{name: place((len(status), *x.shape[1:]), x.dtype, None) for name, x in rooms.items()},
    )


def launch(kernel: Any, threads: int, *arguments: Any) -> None:
    """The last block may have threads beyond ``threads``, which the kernel must leave idle."""
    block = min(threads, BLOCK_THREADS)
    kernel[-(-threads // block), block](*arguments)
