"""A plan's tasks, agents and environments with their values, kept by column."""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.contract.task import BARE as BARE


class Part(NamedTuple):
    """A task, agent or environment with its values. ``code`` is a key of ``Plan.code``, or ''."""

    name: str
    values: dict[str, Any]
    code: str
    version: int = 1  # of a packaged agent or environment that has its own

    def columns(self, group: str) -> dict[str, Any]:
        """The values under their columns' names. Each entry of a dict is a column."""
        columns: dict[str, Any] = {}
        for key, value in self.values.items():
            _add_column(columns, column_name(group, key), value)
        return columns


def column_name(group: str, key: str) -> str:
    """The column of a parameter of a task, agent or environment."""
    return key[1:] if key[0] == BARE else f"{group}.{key}"


def _add_column(columns: dict[str, Any], name: str, value: Any) -> None:
    if isinstance(value, dict):
        for key, entry in value.items():
            _add_column(columns, f"{name}.{key}", entry)
    else:
        columns[name] = value


class Block(NamedTuple):
    """Parts that differ only in their values. A column with one value has it for them all."""

    name: str
    columns: dict[str, list[Any]]
    code: str
    version: int

    def part(self, row: int) -> Part:
        """One of its parts."""
        values = {key: column[row % len(column)] for key, column in self.columns.items()}
        return Part(self.name, values, self.code, self.version)


class Parts:
    """A list that may be a million long. Part i is the next one of block ``order[i]``."""

    def __init__(self, parts: Iterable[Part] = ()) -> None:
        self.blocks: list[Block] = []
        self._order, self._rows = array("i"), array("i")
        self._sizes: list[int] = []
        self._block_of: dict[tuple[Any, ...], int] = {}
        for part in parts:
            self.append(*part)

    @classmethod
    def of_blocks(cls, blocks: list[Block], order: Ints) -> "Parts":
        """From whole blocks, and the block of each part."""
        parts, sizes = cls(), np.bincount(order, minlength=len(blocks))
        rows = np.empty(len(order), np.intc)
        firsts = (sizes.cumsum() - sizes).repeat(sizes)
        rows[np.argsort(order, kind="stable")] = np.arange(len(order)) - firsts
        parts.blocks, parts._sizes = blocks, sizes.tolist()
        parts._order.frombytes(order.astype(np.intc).tobytes())
        parts._rows.frombytes(rows.tobytes())
        return parts

    @classmethod
    def from_json(cls, stored: Any) -> "Parts":
        """From what a plan of any format stores."""
        if isinstance(stored, list):  # format 1
            return cls(Part(*part) for part in stored)
        blocks = [Block(*block) for block in stored["blocks"]]
        return cls.of_blocks(blocks, np.array(stored["order"], np.intc))

    def to_json(self) -> dict[str, Any]:
        """As a plan stores them."""
        return {"blocks": self.blocks, "order": self._order.tolist()}

    @property
    def order(self) -> Ints:
        """Each part's block."""
        return np.frombuffer(self._order, np.intc)

    @property
    def rows(self) -> Ints:
        """Each part's place in its block."""
        return np.frombuffer(self._rows, np.intc)

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: int) -> Part:
        return self.blocks[self._order[index]].part(self._rows[index])

    def __iter__(self) -> Iterator[Part]:
        return map(Block.part, map(self.blocks.__getitem__, self._order), self._rows)

    def append(self, name: str, values: dict[str, Any], code: str, version: int = 1) -> None:
        """Add a part at the end."""
        at = self._block_of.setdefault((name, code, version, *values), len(self.blocks))
        if at == len(self.blocks):
            self.blocks.append(Block(name, {key: [x] for key, x in values.items()}, code, version))
            self._sizes.append(0)
        size = self._sizes[at]
        for column, value in zip(self.blocks[at].columns.values(), values.values(), strict=True):
            if len(column) > 1:
                column.append(value)
            elif value is not column[0]:  # equal is not enough: 1, 1.0 and true are three values
                column *= size
                column.append(value)
        self._order.append(at)
        self._rows.append(size)
        self._sizes[at] += 1

    def blocks_at(self, indices: Ints) -> list[Block]:
        """Those that hold any of these parts."""
        return [self.blocks[at] for at in np.flatnonzero(np.bincount(self.order[indices]))]

    def take(self, indices: Ints) -> "Parts":
        """The parts at these positions."""
        used, order = renumbered(self.order[indices], len(self.blocks))
        rows = self.rows[indices][np.argsort(order, kind="stable")]
        blocks = []
        for at, own in zip(used, np.split(rows, np.bincount(order).cumsum()), strict=False):
            block, chosen = self.blocks[at], own.tolist()
            columns = {
                key: column if len(column) == 1 else [column[row] for row in chosen]
                for key, column in block.columns.items()
            }
            blocks.append(block._replace(columns=columns))
        return Parts.of_blocks(blocks, order)


def renumbered(indices: Ints, count: int) -> tuple[Ints, Ints]:
    """The distinct ``indices``, of ``count`` possible ones, and each one's rank. -1 stays -1."""
    is_used = np.zeros(count + 1, bool)
    is_used[indices] = True
    used = np.flatnonzero(is_used[:-1])
    rank = np.empty(count + 1, np.intc)
    rank[used], rank[-1] = np.arange(len(used)), -1
    return used, rank[indices]
