"""Which drivers are working on a folder: each leaves a heartbeat."""

import contextlib
import json
import os
import socket
import time
from typing import Any

from decisionsim.store.folder import Folder

BEAT_SECONDS = 30
SILENT_SECONDS = 120


class Heartbeat:
    """A file that is touched while a driver runs. It informs ``status`` and locks nothing."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._path: Any = None
        self._due = 0.0

    def beat(self) -> None:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + BEAT_SECONDS
            if self._path is None:
                record = {"host": socket.gethostname(), "pid": os.getpid()}
                self._path = self._folder.add_record("running", record)
            with contextlib.suppress(FileNotFoundError):
                os.utime(self._path)

    def close(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def drivers(folder: Folder, *, tidy: bool = False) -> list[str]:
    """The hosts of live drivers. ``tidy`` removes the files that killed ones left."""
    hosts = []
    for path in folder.files("running", ".json"):
        with contextlib.suppress(FileNotFoundError, ValueError):
            record = json.loads(path.read_text())
            if time.time() - path.stat().st_mtime < SILENT_SECONDS and _may_be_alive(record):
                hosts.append(record["host"])
            elif tidy:
                path.unlink()
    return hosts


def _may_be_alive(record: dict[str, Any]) -> bool:
    if record["host"] != socket.gethostname() or not os.path.isdir("/proc/self"):
        return True
    return os.path.isdir(f"/proc/{int(record['pid'])}")
