"""Running planners on a GPU, with a thread for each: their data, and launches of bounded time."""

import math
import os
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from numba import config, cuda

from decisionsim.common.arrays import Records
from decisionsim.common.errors import CANNOT_START, DEVICE_FAILED
from decisionsim.solvers.workspace import Workspace

BLOCK_THREADS = 64
MEMORY_SHARE = 0.8
LAUNCH_SECONDS = 5.0
FIRST_EPISODES = 4096
"""Of a first launch: few enough that a card runs them all at once."""
GROWTH = 4
_DRIVER_ERRORS = {"CudaAPIError", "CudaDriverError", "CudaSupportError", "CUDAError"}
"""By name, since numba-cuda, its simulator and cuda.core each define their own."""

_Work = TypeVar("_Work")
Rows = Mapping[str, Any]
Place = Callable[[tuple[int, ...], Any, Any], Any]
"""``(shape, dtype, values)``: a new array, filled with ``values`` unless they are None."""


def on_card(shape: tuple[int, ...], dtype: Any, values: Any) -> Any:
    """A ``Place`` that makes its arrays on the card."""
    return cuda.device_array(shape, dtype) if values is None else cuda.to_device(values)


def free_bytes() -> int:
    """The card's free memory."""
    return int(min(cuda.current_context().get_memory_info().free, 2**50))


def _bytes(value: Any) -> int:
    return sum(map(_bytes, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


def threads_that_fit(shared: Any, own: Any, free: int) -> int:
    """How many threads fit ``free`` bytes, if all use ``shared`` and each has its ``own``."""
    threads = int((MEMORY_SHARE * free - _bytes(shared)) // _bytes(own))
    if threads < 1:
        raise MemoryError(f"one search does not fit into the GPU's {free:,} free bytes")
    return threads


def copied(value: Any, place: Place) -> Any:
    """A copy, made by ``place``, of an array or of a named tuple with all the arrays in it."""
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


def kernel(function: Callable[..., None]) -> Any:
    """Compile an entry point for a GPU. It is cached on disk."""
    if config.ENABLE_CUDASIM:
        return cuda.jit(function)
    from decisionsim.kernels.cuda_internals import cached_kernel

    return cached_kernel(function)


def launch(kernel: Any, threads: int, *arguments: Any) -> float:
    """Run ``kernel`` to its end, and return the seconds that the card took.

    The last block may have threads beyond ``threads``, which the kernel must leave idle.
    """
    block = min(threads, BLOCK_THREADS)
    kernel[-(-threads // block), block](*arguments)  # compiles if need be, and does not wait
    began = time.monotonic()
    cuda.synchronize()
    return time.monotonic() - began


class LaunchSize:
    """How many ``episodes`` of one kind a launch may have, by the time that earlier ones took.

    A launch cannot be interrupted, so it should take ``LAUNCH_SECONDS``. Where even the smallest
    takes longer, it may take twice as long as that, or the card would stay almost idle.
    """

    def __init__(self) -> None:
        self.episodes, self._quickest = FIRST_EPISODES, math.inf

    def note(self, episodes: int, seconds: float) -> None:
        """Learn from a launch. One that was small for lack of work says nothing about the limit."""
        if episodes >= FIRST_EPISODES:
            self._quickest = min(self._quickest, seconds)
        allowed = max(LAUNCH_SECONDS, 2 * self._quickest)
        if episodes == self.episodes or seconds > allowed:
            fitting = episodes * min(allowed / max(seconds, 1e-9), GROWTH)
            self.episodes = max(FIRST_EPISODES, int(fitting))


@cache
def launch_size(kind: Hashable) -> LaunchSize:
    """This process's measure for episodes of one ``kind``."""
    return LaunchSize()


def run_groups(
    work: Sequence[_Work],
    groups: Iterable[list[int]],
    play: Callable[[list[_Work], float], list[Rows]],
    seconds: float,
) -> list[Rows]:
    """Answer ``work`` by calling ``play(part, deadline)`` on its ``groups`` until time is up.

    After an error of the driver, CUDA may fail every later call of this process. So the process
    ends, and its supervisor gives the work to a new one.
    """
    deadline, answers = time.monotonic() + seconds, list[Rows]([{}] * len(work))
    with _ending_on_driver_error(CANNOT_START):
        free_bytes()
    with _ending_on_driver_error(DEVICE_FAILED):
        for positions in groups:
            found = play([work[position] for position in positions], deadline)
            for position, rows in zip(positions, found, strict=True):
                answers[position] = rows
            if time.monotonic() > deadline:
                break
    return answers


@contextmanager
def _ending_on_driver_error(exit_code: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _DRIVER_ERRORS.isdisjoint(kind.__name__ for kind in type(error).__mro__):
            raise
        print("the GPU's driver reports:", *str(error).split(), file=sys.stderr, flush=True)
        os._exit(exit_code)
