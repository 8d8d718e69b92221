"""Calling a user's code: with its global generators seeded, and its files checked and watched."""

import os
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple

from decisionsim.common.contents import ABSENT, SWEEP_MARKER, WRITTEN, content_digest
from decisionsim.common.errors import RunError
from decisionsim.common.sources import is_ours
from decisionsim.contract.code.frozen import Code, module_of
from decisionsim.contract.code.input_watch import imported_inputs, the_watch
from decisionsim.contract.efforts import Efforts
from decisionsim.contract.own_folder import folder_maker, temporary_folder
from decisionsim.contract.seeder import the_seeder
from decisionsim.contract.task import CONTENT, Cell, Rows, Task
from decisionsim.engine.input_ledger import Read
from decisionsim.engine.messages import CellSpec
from decisionsim.engine.shared_files import WrittenFiles
from decisionsim.store import unfinished
from decisionsim.store.input_digests import present_digest

_PLUMBING = (
    *("engine.", "debug"),
    *("contract.seeder", "contract.function", "contract.app", "contract.command"),
)


class _CellFacts(NamedTuple):
    """What all the calls of one cell share."""

    cell: Cell
    names: set[str]  # of users' code
    excused: tuple[str, ...]
    texts: list[str]  # parameters that may name files
    modules: tuple[str, ...]  # of users' code


class Caller:
    def __init__(self) -> None:
        self._users: dict[str, Code] = {}
        self._own_files: tuple[str, ...] = ()
        self._checked: dict[Path, str] = {}  # in this batch
        self._reported: set[Read] = set()
        self._reads: list[Read] = []
        self._imported: tuple[int, dict[str, str]] = 0, {}  # with the number of modules then
        self._last: _CellFacts | None = None
        self._sweep = ""
        self.written = WrittenFiles()

    def expect(self, codes: Mapping[str, Code], sweep: str = "") -> None:
        """The code of the calls to come, and the sweep folder that their rows go to, if any."""
        self._sweep = sweep if os.path.exists(os.path.join(sweep, SWEEP_MARKER)) else ""
        self._users = {name: code for name, code in codes.items() if code.is_users}
        places = (place for code in self._users.values() for place in code.places.values())
        self._own_files = tuple(f"{place}/" for place in places if place.endswith(".py"))
        self._checked, self._last = {}, None

    @contextmanager
    def watching(self, names: Sequence[str], paths: Sequence[Path] = ()) -> Iterator[None]:
        """What is opened meanwhile, but for ``paths``, is read by the code ``names``."""
        if not (names := [name for name in names if name in self._users]):
            yield
            return
        the_watch().begin(self._excused(paths))
        try:
            yield
        finally:
            self._note_reads(names, the_watch().end())

    def _excused(self, paths: Sequence[Path]) -> tuple[str, ...]:
        return (*self._own_files, *[f"{path.absolute()}/" for path in paths])

    def _note_reads(self, names: Iterable[str], used: Mapping[str, str]) -> None:
        reads = {
            (name, path, digest and present_digest(path) if path.endswith(SWEEP_MARKER) else digest)
            for name in names
            for path, digest in used.items()
        }
        self._reads += sorted(reads - self._reported)
        self._reported |= reads

    def run(self, cell: Cell, spec: CellSpec, replicates: range) -> Rows:
        """Compute replicates of one cell, noting what a user's code reads."""
        task: Task = cell.task
        if not self._users:
            return task.run(cell, replicates, spec.needed)
        facts = self._last
        if facts is None or facts.cell is not cell:
            facts = self._last = self._facts(cell, spec)
        _, names, excused, texts, modules = facts
        named = _files_among(texts) if texts else None
        if task.takes_folder:
            self._offer_folder(spec.id, replicates.start)
        if self._sweep:
            self.written.before_call()
        the_watch().begin(excused)
        try:
            rows = the_seeder().run(cell, replicates, spec.needed, modules)
            if named:
                _count_as_read(named & _files_among(texts))
        finally:
            if used := the_watch().end():
                self._note_reads(names, used)
            if self._sweep:
                self.written.after_call(spec.task.code, (spec.id, replicates.start))
        return rows

    def _offer_folder(self, cell_id: int, replicate: int) -> None:
        """A call that the seeder repeats starts afresh. A check leaves nothing behind."""
        place, calls = unfinished.place_of(self._sweep, cell_id, replicate), count()

        def lasting() -> AbstractContextManager[Path]:
            return unfinished.attempt(place, afresh=next(calls) > 0)

        folder_maker.set(lasting if self._sweep else temporary_folder)

    def _facts(self, cell: Cell, spec: CellSpec) -> _CellFacts:
        names = {x.code for x in (spec.task, spec.agent, spec.env) if x} & self._users.keys()
        excused = self._excused(self._checked_paths(cell)) if cell.inputs else self._own_files
        return _CellFacts(cell, names, excused, _dotted_texts(cell), self._modules(spec))

    def _modules(self, spec: CellSpec) -> tuple[str, ...]:
        parts = [x for x in (spec.task, spec.agent, spec.env) if x and x.code in self._users]
        return tuple(module_of(file) for x in parts for file in self._users[x.code].sources)

    def run_together(
        self,
        work: list[tuple[Cell, range]],
        specs: list[CellSpec],
        seconds: float,
        efforts: list[Efforts],
    ) -> list[Rows]:
        """Likewise for cells that their task computes side by side."""
        paths = [path for cell, _ in work for path in self._checked_paths(cell)]
        with self.watching(_code_names(specs), paths):
            answers: list[Rows] = work[0][0].task.run_together(work, seconds, efforts)
        return answers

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
        if self._users and self._imported[0] != len(sys.modules):
            self._imported = len(sys.modules), imported_inputs()
        self._note_reads(self._users, self._imported[1])
        written = {read[:2] for read in self._reads if read[2] == WRITTEN}
        reads, self._reads = [x for x in self._reads if x[2] == WRITTEN or x[:2] not in written], []
        return reads


def is_plumbing(frame: TracebackType) -> bool:
    """Whether a traceback's frame only leads to the task's own code."""
    module = getattr(frame.tb_frame.f_globals.get("__spec__"), "name", "")
    return module.removeprefix("decisionsim.").startswith(_PLUMBING) and is_ours(module)


def _dotted_texts(cell: Cell) -> list[str]:
    values: list[Any] = []
    texts = []
    for part in (cell.task, cell.agent, cell.env):
        values += part.flat.values() if part else ()
    for value in values:
        if isinstance(value, (dict, list, tuple)):
            values.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and "." in value:
            texts.append(value)
    return texts


def _files_among(texts: list[str]) -> set[tuple[str, int]]:
    """Each with the time of its last change."""
    found = set()
    for text in filter(os.path.isfile, texts):
        with suppress(OSError):
            found.add((text, os.stat(text).st_mtime_ns))
    return found


def _count_as_read(unchanged: set[tuple[str, int]]) -> None:
    """The watch does not see a compiled library open a file, so open those that the call left."""
    for path, _ in unchanged:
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
