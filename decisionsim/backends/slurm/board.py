"""Where the tasks of one array tell each other what they are doing. All of it is only advice.

Each task has a directory. ``7.0`` in it is the first claim on that task's lot 7, ``7.1`` the claim
that took over, and ``7.done`` the end of it. ``<time>.pulse`` is the task's latest word on itself.
No name is used twice, and none is opened before a listing has shown it, so a file system's caches
can delay news but not garble it. The board is removed once every lot is done.
"""

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.atomic import reading

SILENT_SECONDS = 120
"""A task whose pulse is older counts as dead."""


def create_once(path: Path, text: str = "") -> bool:
    """Whether this call made the file. NFS leaves that decision to its server."""
    try:
        with path.open("x") as file:
            file.write(text)
    except (FileExistsError, FileNotFoundError):
        return False
    return True


class Claim(NamedTuple):
    task: int
    time: float


class Pulse(NamedTuple):
    time: float
    state: str  # running, stopped (it may be restarted) or left
    has_spare: bool
    files: dict[str, Any]

    @property
    def is_alive(self) -> bool:
        return self.state == "running" and time.time() - self.time < SILENT_SECONDS


class Listing(NamedTuple):
    """Of one task's directory."""

    claims: dict[int, int]  # by lot, how many there have been
    done: set[int]
    pulses: list[str]  # the latest last


class Board:
    def __init__(self, logs: Path, stage: int, lots: int) -> None:
        self.path, self.lots = logs / f"stage{stage}.board", lots
        self._claims: dict[Path, Claim] = {}
        self._pulses: dict[int, tuple[str, Pulse]] = {}
        self._own_pulses: list[str] | None = None

    def create(self, tasks: int) -> None:
        for task in range(tasks):
            (self.path / str(task)).mkdir(parents=True)

    def close(self) -> None:
        closed = self.path.with_suffix(".closed")
        with suppress(OSError):
            self.path.rename(closed)
            shutil.rmtree(closed, ignore_errors=True)

    def listing(self, task: int) -> Listing:
        try:
            with reading(self.path):
                names = os.listdir(self.path / str(task))
        except FileNotFoundError:
            return Listing({}, set(range(self.lots)), [])
        found = Listing({}, set(), sorted(name for name in names if name.endswith(".pulse")))
        for lot, _, end in (name.partition(".") for name in names):
            if end == "done":
                found.done.add(int(lot))
            elif end.isdigit():
                found.claims[int(lot)] = max(found.claims.get(int(lot), 0), int(end) + 1)
        return found

    def claim(self, owner: int, lot: int, turn: int, task: int) -> bool:
        return create_once(self.path / f"{owner}/{lot}.{turn}", json.dumps([task, time.time()]))

    def finish(self, owner: int, lot: int) -> None:
        create_once(self.path / f"{owner}/{lot}.done")

    def claimant(self, owner: int, lot: int, turn: int) -> Claim:
        """Task -1 if the claim is still being written, or its writer died in the act."""
        path = self.path / f"{owner}/{lot}.{turn}"
        if path not in self._claims:
            try:
                self._claims[path] = Claim(*json.loads(path.read_bytes()))
            except (OSError, ValueError):
                with suppress(OSError):
                    return Claim(-1, path.stat().st_mtime)
                return Claim(-1, time.time())
        return self._claims[path]

    def pulse(self, task: int) -> Pulse | None:
        for _ in range(2):  # it may be replaced between the listing and the reading
            names = self.listing(task).pulses if task >= 0 else []
            if not names or self._pulses.get(task, ("",))[0] == names[-1]:
                break
            with suppress(OSError, ValueError):
                text = (self.path / str(task) / names[-1]).read_bytes()
                self._pulses[task] = names[-1], Pulse(*json.loads(text))
                break
        return self._pulses[task][1] if task in self._pulses else None

    def beat(self, task: int, pulse: Pulse) -> None:
        place = self.path / str(task)
        earlier = self.listing(task).pulses if self._own_pulses is None else self._own_pulses
        name = f"{time.time_ns()}.pulse"
        with suppress(FileNotFoundError), reading(place):  # the board is closed
            (place / ".draft").write_text(json.dumps(pulse))
            (place / ".draft").replace(place / name)
            self._own_pulses = [name]
            for each in earlier:
                (place / each).unlink(missing_ok=True)
