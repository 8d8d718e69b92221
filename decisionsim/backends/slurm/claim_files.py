"""The files by which the tasks of one array claim chunks of work. They only save repeated work.

Each task has a directory. ``7.0`` in it is the first claim on that task's chunk 7, ``7.1`` the
claim that took over, and ``7.done`` marks the chunk as finished. ``<time>.report`` is the task's
latest report of its state. No name is used twice, and none is opened before a listing has shown it,
so a file system's caches can delay news but not garble it. All are removed once all work is done.
"""

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.atomic import reading
from decisionsim.store.activity import SILENT_SECONDS


def create_once(path: Path, text: str = "") -> bool:
    """Whether this call made the file. NFS leaves that decision to its server."""
    try:
        with path.open("x") as file:
            file.write(text)
    except (FileExistsError, FileNotFoundError):
        return False
    return True


class ChunkClaim(NamedTuple):
    """Which task claimed a chunk, and when."""

    task: int
    time: float


class TaskReport(NamedTuple):
    """A task's state, which it renews as a sign of life."""

    time: float
    state: str  # running, stopped (it may be restarted) or left
    has_spare: bool
    files: dict[str, Any]

    @property
    def is_alive(self) -> bool:
        """Whether the task is running, and has reported lately."""
        return self.state == "running" and time.time() - self.time < SILENT_SECONDS


class Listing(NamedTuple):
    """What one task's directory holds."""

    claims: dict[int, int]  # by chunk, how many there have been
    done: set[int]
    reports: list[str]  # the latest last


class ClaimFiles:
    """The claim files of one stage, in which each task owns ``chunks`` chunks."""

    def __init__(self, logs: Path, stage: int, chunks: int) -> None:
        self.path, self.chunks = logs / f"stage{stage}.claims", chunks
        self._claims: dict[Path, ChunkClaim] = {}
        self._reports: dict[int, tuple[str, TaskReport]] = {}
        self._own_reports: list[str] | None = None

    def create(self, tasks: int) -> None:
        """Make an empty directory for each task."""
        for task in range(tasks):
            (self.path / str(task)).mkdir(parents=True)

    def close(self) -> None:
        """Remove all the files. From then on, every chunk counts as done."""
        closed = self.path.with_suffix(".closed")
        with suppress(OSError):
            self.path.rename(closed)
            shutil.rmtree(closed, ignore_errors=True)

    def listing(self, task: int) -> Listing:
        """The claims, finished chunks and reports in a task's directory."""
        try:
            with reading(self.path):
                names = os.listdir(self.path / str(task))
        except FileNotFoundError:
            return Listing({}, set(range(self.chunks)), [])
        found = Listing({}, set(), sorted(name for name in names if name.endswith(".report")))
        for chunk, _, end in (name.partition(".") for name in names):
            if end == "done":
                found.done.add(int(chunk))
            elif end.isdigit():
                found.claims[int(chunk)] = max(found.claims.get(int(chunk), 0), int(end) + 1)
        return found

    def claim(self, owner: int, chunk: int, attempt: int, task: int) -> bool:
        """Try to claim a chunk of ``owner`` for ``task``. Only one task wins each ``attempt``."""
        return create_once(
            self.path / f"{owner}/{chunk}.{attempt}", json.dumps([task, time.time()])
        )

    def finish(self, owner: int, chunk: int) -> None:
        """Mark a chunk as done."""
        create_once(self.path / f"{owner}/{chunk}.done")

    def claimant(self, owner: int, chunk: int, attempt: int) -> ChunkClaim:
        """Who made a claim: task -1 if it is still being written, or its writer died meanwhile."""
        path = self.path / f"{owner}/{chunk}.{attempt}"
        if path not in self._claims:
            try:
                self._claims[path] = ChunkClaim(*json.loads(path.read_bytes()))
            except (OSError, ValueError):
                with suppress(OSError):
                    return ChunkClaim(-1, path.stat().st_mtime)
                return ChunkClaim(-1, time.time())
        return self._claims[path]

    def report_of(self, task: int) -> TaskReport | None:
        """The task's latest report, if it has made one."""
        for _ in range(2):  # it may be replaced between the listing and the reading
            names = self.listing(task).reports if task >= 0 else []
            if not names or self._reports.get(task, ("",))[0] == names[-1]:
                break
            with suppress(OSError, ValueError):
                text = (self.path / str(task) / names[-1]).read_bytes()
                self._reports[task] = names[-1], TaskReport(*json.loads(text))
                break
        return self._reports[task][1] if task in self._reports else None

    def add_report(self, task: int, report: TaskReport) -> None:
        """Replace the task's earlier reports by ``report``."""
        place = self.path / str(task)
        earlier = self.listing(task).reports if self._own_reports is None else self._own_reports
        name = f"{time.time_ns()}.report"
        with suppress(FileNotFoundError), reading(place):  # the claim files are gone
            (place / ".draft").write_text(json.dumps(report))
            (place / ".draft").replace(place / name)
            self._own_reports = [name]
            for each in earlier:
                (place / each).unlink(missing_ok=True)
