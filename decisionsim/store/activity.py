"""Whether anything is working on a folder: drivers leave a heartbeat, Slurm is asked."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections import Counter
from typing import Any

from decisionsim.errors import RunError
from decisionsim.store.folder import Folder

BEAT_SECONDS = 30
SILENT_SECONDS = 120
SLURM_TIMEOUT = 30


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


def slurm(*command: str) -> str:
    """Run one of Slurm's commands. A failure quotes its cause."""
    if not shutil.which(command[0]):
        raise RunError(f"Slurm is not available here: {command[0]} is not on PATH")
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=SLURM_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} did not answer within {SLURM_TIMEOUT} s") from None
    if done.returncode:
        raise RunError(f"{command[0]} failed: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout


def live_arrays(submissions: list[dict[str, Any]]) -> dict[str, Counter[str]]:
    """For each unfinished array of ``submissions``, its tasks by state. One query covers all.

    Jobs are found by their name, which is random: Slurm reuses ids, but this does not repeat.
    """
    names = {s["name"] for s in submissions if re.fullmatch(r"decisionsim-\w+", str(s["name"]))}
    if not names:
        return {}
    query = ["--noheader", "--all", "--array", f"--name={','.join(sorted(names))}"]
    arrays: dict[str, Counter[str]] = {}
    for line in slurm("squeue", *query, "--format=%F %T").splitlines():
        array, state = line.split()
        arrays.setdefault(array, Counter())[state.lower()] += 1
    return arrays
