"""Which drivers are working on a folder, and on what: each leaves a heartbeat."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.atomic import Stale, publish, reading
from decisionsim.store.folder import Folder

BEAT_SECONDS = 30
SILENT_SECONDS = 120
MOST_BUSY = 100


class Busy(NamedTuple):
    """A long call, on replicates ``start`` to ``stop`` - 1 of a cell."""

    cell_id: int
    start: int
    stop: int
    seconds: float


class Activity(NamedTuple):
    host: str
    busy: list[Busy]


class Heartbeat:
    """A file that is renewed while a driver runs. It informs ``status`` and locks nothing."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._path: Path | None = None
        self._born, self._written = time.monotonic(), -float("inf")
        self._calls: list[tuple[int, ...]] = []

    def beat(self, busy: Sequence[Busy] = ()) -> None:
        """A change is shown at once in a short run, and ever less eagerly in a long one."""
        now, calls = time.monotonic(), [each[:3] for each in busy[:MOST_BUSY]]
        soonest = BEAT_SECONDS if calls == self._calls else (now - self._born) / 20
        if now - self._written < min(soonest, BEAT_SECONDS):
            return
        self._written, self._calls = now, [*calls]
        record = {"host": socket.gethostname(), "pid": os.getpid(), "busy": busy[:MOST_BUSY]}
        if self._path is None:
            self._path = self._folder.add_record("running", record)
        else:
            publish(self._path, json.dumps(record).encode())

    def close(self) -> None:
        """Remove the file."""
        if self._path:
            self._path.unlink(missing_ok=True)


def activities(folder: Folder, *, tidy: bool = False) -> list[Activity]:
    """Of the live drivers. ``tidy`` removes the files that killed ones left."""
    found = []
    for path in folder.files("running", ".json"):
        try:
            with reading(path):
                record, age = json.loads(path.read_text()), time.time() - path.stat().st_mtime
        except Stale:
            found.append(Activity("another host", []))  # which has just replaced the file
            continue
        except (FileNotFoundError, ValueError):
            continue
        if age < SILENT_SECONDS and _may_be_alive(record):
            calls = map(Busy._make, record.get("busy", ()))
            busy = [each._replace(seconds=each.seconds + max(age, 0)) for each in calls]
            found.append(Activity(record["host"], busy))
        elif tidy:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                path.unlink()
    return found


def drivers(folder: Folder, *, tidy: bool = False) -> list[str]:
    """The hosts of live drivers."""
    return [each.host for each in activities(folder, tidy=tidy)]


def _may_be_alive(record: dict[str, Any]) -> bool:
    if record["host"] != socket.gethostname() or not os.path.isdir("/proc/self"):
        return True
    return os.path.isdir(f"/proc/{int(record['pid'])}")
