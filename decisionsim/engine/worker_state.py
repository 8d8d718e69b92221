"""Which replicates a worker is in, seen from outside it.

A worker that hangs in compiled code, or crashes, can say nothing. So it writes each call to a few
bytes of shared memory first, which its supervisor reads.
"""

import importlib
import mmap
import struct
import time
from typing import Literal, NamedTuple

_STATE = struct.Struct("ddqqq")  # when the call began, when its clock was stopped, and the call
STATE_BYTES = _STATE.size


class Call(NamedTuple):
    """Replicates ``start`` to ``stop`` - 1 of the cell in row ``cell`` of the plan."""

    cell: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        """The number of replicates."""
        return self.stop - self.start


class Running(NamedTuple):
    """A worker has not answered yet. ``call`` is ``None`` unless it is inside a task's ``run``."""

    call: Call | None
    seconds: float
    is_compiling: bool = False


class Death(NamedTuple):
    """A worker ended without answering, in ``call`` if that is known."""

    reason: str
    cause: Literal["death", "timeout", "interruption", "start"] = "death"
    call: Call | None = None
    stack: str = ""
    printed: str = ""


class WorkerState:
    """The first ``STATE_BYTES`` of an open file. While they are zero, no batch has begun."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, STATE_BYTES)
        self._began = self._stopped = 0.0
        self._call = -1, 0, 0

    def begin(self, cell: int = -1, start: int = 0, stop: int = 0) -> None:
        """Start the clock. With no cell, the worker is in no one cell's replicates."""
        self._began, self._call = time.monotonic(), (cell, start, stop)
        self._memory[:] = _STATE.pack(self._began, 0.0, cell, start, stop)

    def seconds(self) -> float:
        """Since ``begin``, without the pauses."""
        return time.monotonic() - self._began

    def pause(self) -> None:
        """Stop the call's clock."""
        self._stopped = time.monotonic()
        self._memory[:] = _STATE.pack(self._began, self._stopped, *self._call)

    def resume(self) -> None:
        """Start it again."""
        self._began += time.monotonic() - self._stopped
        self._memory[:] = _STATE.pack(self._began, 0.0, *self._call)

    @property
    def is_blank(self) -> bool:
        """Whether the worker has not yet begun any batch."""
        return not any(self._memory[:])

    def read(self) -> Running:
        """What the worker is doing. Another process may ask."""
        while (state := self._memory[:]) != self._memory[:]:  # it was being written
            pass
        began, stopped, *call = _STATE.unpack(state)
        if not began or call[0] < 0:
            return Running(None, 0.0, bool(stopped))
        return Running(Call(*call), (stopped or time.monotonic()) - began, bool(stopped))

    def close(self) -> None:
        """Free the shared memory."""
        self._memory.close()


class CompilerWatch(NamedTuple):
    """numba's compiling is no replicate's fault, so it counts toward no time limit or cost.

    In ``sys.meta_path``, this learns of numba as it is imported, which most workers never do.
    """

    worker_state: WorkerState

    def find_spec(self, name: str, *_: object) -> None:
        """Python's import hook, which only listens."""
        if name == "numba.core.dispatcher":
            _pause_while_compiling(self.worker_state)


def _pause_while_compiling(worker_state: WorkerState) -> None:
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        depth = 0

        def on_start(self, _: object) -> None:
            self.depth += 1
            if self.depth == 1:
                worker_state.pause()
                # It keeps a user's ``njit(cache=True)`` from loading outdated code.
                importlib.import_module("decisionsim.kernels.cache")

        def on_end(self, _: object) -> None:
            self.depth -= 1
            if not self.depth:
                worker_state.resume()

    event.register("numba:compiler_lock", Listener())
