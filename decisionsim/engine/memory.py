"""A worker's peak memory, piece by piece."""

import os
import resource
import sys


class Peak:
    """Only Linux can reset the peak. Elsewhere it is the highest since the worker started."""

    def __init__(self) -> None:
        try:
            self._status = os.open("/proc/self/status", os.O_RDONLY)
            self._reset = os.open("/proc/self/clear_refs", os.O_WRONLY)
            self.take()
        except (OSError, IndexError):  # some sandboxes have these files only in part
            self._reset = -1
        self.present = 0.0
        """Megabytes in use at the last ``take``."""

    def take(self) -> float:
        """The most megabytes in use since the last call."""
        peak = self._highest()
        if self._reset >= 0:
            os.write(self._reset, b"5")
        self.present = self._highest()
        return peak

    def _highest(self) -> float:
        if self._reset < 0:
            unit = 1 if sys.platform == "darwin" else 1024
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
        after = os.pread(self._status, 65536, 0).partition(b"VmHWM:")[2]
        return int(after.split(None, 1)[0]) * 1024 / 1e6
