"""Running a user's task with every generator that it may draw from seeded for the replicate."""

import sys
from collections.abc import Sequence
from typing import Any

from decisionsim.contract import seeding
from decisionsim.contract.code.frozen import FINDER
from decisionsim.contract.task import Cell, Rows


class DrawsGlobally(Exception):
    """A call of several replicates drew from a global generator: each must be seeded alone."""


class Seeder:
    """Makes the calls of one process to users' tasks."""

    def __init__(self) -> None:
        self._kept: dict[type, tuple[int, list[tuple[str, Any]]]] = {}
        self._singly: set[tuple[type, ...]] = set()

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        """``Task.run``. Raises ``DrawsGlobally`` if the replicates must be asked for one by one."""
        kept, is_several = self._generators(cell), len(replicates) > 1
        if is_several and _kinds(cell) in self._singly:
            raise DrawsGlobally
        seeding.seed_globals(cell.own_stream, replicates.start, kept)
        before = seeding.global_state(kept) if is_several else None
        rows: Rows = cell.task.run(cell, replicates, needed)
        if before and before != (after := seeding.global_state(kept)):
            if len(before) == len(after):  # otherwise numba has only just been imported
                self._singly.add(_kinds(cell))
            raise DrawsGlobally
        return rows

    def _generators(self, cell: Cell) -> list[tuple[str, Any]]:
        """Looked for again whenever a module has been imported."""
        kind = type(cell.task)
        if self._kept.get(kind, (0,))[0] != len(sys.modules):
            modules = [vars(sys.modules[name]) for name in FINDER.loaders if name in sys.modules]
            own = getattr(getattr(kind, "function", kind.run), "__globals__", {})
            self._kept[kind] = len(sys.modules), seeding.kept_generators([own, *modules])
        return self._kept[kind][1]


def _kinds(cell: Cell) -> tuple[type, ...]:
    return type(cell.task), type(cell.agent), type(cell.env)
