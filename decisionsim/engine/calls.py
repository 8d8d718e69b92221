"""Calling a user's code: with its global generators seeded, and its files checked and watched."""

import os
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Any

from decisionsim.common.contents import ABSENT, content_digest
from decisionsim.common.errors import RunError
from decisionsim.common.sources import is_ours
from decisionsim.contract import seeding
from decisionsim.contract.code.frozen import FINDER, Code
from decisionsim.contract.code.watch import the_watch
from decisionsim.contract.task import CONTENT, Cell, Rows, Task
from decisionsim.engine.ledger import Read
from decisionsim.engine.messages import CellSpec

_PLUMBING = ("engine.", "debug", "contract.function", "contract.app")


class DrawsGlobally(Exception):
    """A call of several replicates drew from a global generator: each must be seeded alone."""


class Caller:
    def __init__(self) -> None:
        self._users: dict[str, Code] = {}
        self._own_files: tuple[str, ...] = ()
        self._checked: dict[Path, str] = {}  # in this batch
        self._reported: set[Read] = set()
        self._reads: list[Read] = []
        self._kept: dict[type, tuple[int, list[tuple[str, Any]]]] = {}
        self._singly: set[tuple[type, ...]] = set()

    def expect(self, codes: Mapping[str, Code]) -> None:
        """The code of the calls to come."""
        self._users = {name: code for name, code in codes.items() if code.is_users}
        places = (place for code in self._users.values() for place in code.places.values())
        self._own_files = tuple(f"{place}/" for place in places if place.endswith(".py"))
        self._checked = {}

    @contextmanager
    def watching(self, names: Sequence[str], paths: Sequence[Path] = ()) -> Iterator[None]:
        """What is opened meanwhile, but for ``paths``, is read by the code ``names``."""
        if not (names := [name for name in names if name in self._users]):
            yield
            return
        watch = the_watch()
        watch.excused = (*self._own_files, *(f"{path.absolute()}/" for path in paths))
        watch.begin()
        try:
            yield
        finally:
            if opened := watch.end():
                reads = {(name, *each) for name in names for each in opened.items()}
                self._reads += sorted(reads - self._reported)
                self._reported |= reads

    def run(self, cell: Cell, spec: CellSpec, replicates: range) -> Rows:
        task: Task = cell.task
        if not self._users:
            return task.run(cell, replicates, spec.needed)
        kinds = type(cell.task), type(cell.agent), type(cell.env)
        if len(replicates) > 1 and kinds in self._singly:
            raise DrawsGlobally
        with self.watching(_code_names([spec]), self._checked_paths(cell)):
            kept = self._generators(cell)
            seeding.seed_globals(cell.own_stream, replicates.start, kept)
            before = seeding.global_state(kept) if len(replicates) > 1 else None
            named = _named_files(cell)
            rows = task.run(cell, replicates, spec.needed)
            _count_as_read(cell, named)
        if before and before != (after := seeding.global_state(kept)):
            if len(before) == len(after):  # otherwise numba has only just been imported
                self._singly.add(kinds)
            raise DrawsGlobally
        return rows

    def run_together(
        self, work: list[tuple[Cell, range]], specs: list[CellSpec], seconds: float
    ) -> list[Rows]:
        paths = [path for cell, _ in work for path in self._checked_paths(cell)]
        with self.watching(_code_names(specs), paths):
            answers: list[Rows] = work[0][0].task.run_together(work, seconds)
        return answers

    def _generators(self, cell: Cell) -> list[tuple[str, Any]]:
        """Looked for again whenever a module has been imported."""
        kind = type(cell.task)
        if self._kept.get(kind, (0,))[0] != len(sys.modules):
            modules = [vars(sys.modules[name]) for name in FINDER.loaders if name in sys.modules]
            own = getattr(getattr(kind, "function", kind.run), "__globals__", {})
            self._kept[kind] = len(sys.modules), seeding.kept_generators([own, *modules])
        return self._kept[kind][1]

    def _checked_paths(self, cell: Cell) -> list[Path]:
        """The cell's ``Path`` parameters, which must hold what they held for the plan."""
        paths = []
        for name, content in cell.inputs.items():
            if name.startswith(CONTENT):
                group, _, key = name.removeprefix(CONTENT).partition(".")
                path, digest = getattr(cell, group).flat[key], content.value[1]
                if self._checked.get(path) != digest:
                    _require(path, digest)
                    self._checked[path] = digest
                paths.append(path)
        return paths

    def finish(self) -> list[Read]:
        """The new reads. Raises ``RunError`` if a ``Path`` has changed under the batch."""
        for path, digest in self._checked.items():
            _require(path, digest)
        reads, self._reads = self._reads, []
        return reads


def is_plumbing(frame: TracebackType) -> bool:
    """Whether a traceback's frame only leads to the task's own code."""
    module = getattr(frame.tb_frame.f_globals.get("__spec__"), "name", "")
    return module.removeprefix("decisionsim.").startswith(_PLUMBING) and is_ours(module)


def _named_files(cell: Cell) -> set[tuple[str, int]]:
    """Those that text parameters name, each with the time of its last change."""
    parts, found = (cell.task, cell.agent, cell.env), set()
    values = [value for part in parts if part for value in part.flat.values()]
    for value in values:
        if isinstance(value, dict | list | tuple):
            values.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and "." in value and os.path.isfile(value):
            with suppress(OSError):
                found.add((value, os.stat(value).st_mtime_ns))
    return found


def _count_as_read(cell: Cell, before: set[tuple[str, int]]) -> None:
    """The watch does not see a compiled library open a file, so open those that the call left."""
    for path, _ in before & _named_files(cell) if before else ():
        with suppress(OSError):
            open(path, "rb").close()


def _code_names(specs: Sequence[CellSpec]) -> list[str]:
    return list({part.code for x in specs for part in (x.task, x.agent, x.env) if part})


def _require(path: Path, digest: str) -> None:
    if (found := content_digest(str(path))) == ABSENT:
        raise RunError(
            f"{path} was there when the sweep was planned, but not on {socket.gethostname()}"
        )
    if found != digest:
        raise RunError(
            f"{path} has changed since the sweep was planned: repeat its command. "
            "A Path is an input; give a place to write to as a str"
        )
