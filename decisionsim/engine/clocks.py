"""Shifting the clocks that a user's code reads, to find the outputs that depend on them.

A rounded timing or a date comes out alike twice in a row, and yet unlike the stored one. Without
this, it would pass for a change in the model.
"""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from decisionsim.common.sources import is_library
from decisionsim.engine.worker_state import Call, WorkerState

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_OFFSET_SECONDS = 90_061
"""A day, an hour, a minute and a second."""
_JUMPS = 4
"""A replicate's first readings each move the clocks by a second. More might use up its patience."""


@contextmanager
def shifted_clocks(worker_state: WorkerState) -> Iterator[None]:
    """Enter it before the code is imported. Libraries go on seeing the true time."""
    real = {name: getattr(time, name) for each in _CLOCKS for name in (each, f"{each}_ns")}
    readings = Counter[Call | None]()

    def shifted(name: str, clock: Callable[[], Any]) -> Callable[[], Any]:
        def read() -> Any:
            # A module that imported this function by name keeps it afterwards.
            if getattr(time, name) is clock or is_library(sys._getframe(1).f_code.co_filename):
                return clock()
            readings[worker_state.read().call] += 1
            seconds = _OFFSET_SECONDS + sum(min(count, _JUMPS) for count in readings.values())
            return clock() + seconds * (10**9 if name.endswith("_ns") else 1)

        return read

    vars(time).update({name: shifted(name, clock) for name, clock in real.items()})
    try:
        with _another_day() if sys.version_info >= (3, 15) else nullcontext():
            yield
    finally:
        vars(time).update(real)


@contextmanager
def _another_day() -> Iterator[None]:
    """From Python 3.15 on, ``date.today`` does not ask ``time.time``, so move the time zone."""
    east = time.localtime().tm_gmtoff // 60
    hours, minutes = divmod(24 * 60 - 1 - abs(east), 60)
    os.putenv("TZ", f"DAY{'+' if east >= 0 else '-'}{hours}:{minutes:02}")  # plus means west
    time.tzset()
    try:
        yield
    finally:
        os.putenv("TZ", os.environ["TZ"]) if "TZ" in os.environ else os.unsetenv("TZ")
        time.tzset()
