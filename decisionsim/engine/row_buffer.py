"""What the calls of one task have returned in a batch, until it becomes a table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import length_hint
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.contract.task import Output, Rows
from decisionsim.engine.columns import Chunk, check_shape, table_of
from decisionsim.store.coverage import ranges
from decisionsim.store.shards import schema_of

ROW_BYTES = 40
"""Allowed for a replicate's single numbers."""


class RowBuffer:
    """Successive calls that return like lists share them, so a quick call leaves no object."""

    def __init__(self, outputs: Mapping[str, Output]) -> None:
        self._outputs = outputs
        self._calls: list[int] = []  # of each: its piece's position, its first replicate, its size
        self._sizes: list[int] = []
        self._rows: list[Rows] = []
        self._lists: dict[str, list[Any]] = {}  # the last of ``_rows``, if it can grow
        self._long: list[str] = []  # those of its columns whose entries have a length

    def add(self, position: int, replicates: range, rows: Rows) -> int:
        """Returns about how many bytes that took. Raises for rows of the wrong shape."""
        size, lists = len(replicates), self._lists
        are_lists = check_shape(rows, self._outputs, size)
        taken, are_like = size * ROW_BYTES, rows.keys() == lists.keys()
        long = self._long if are_like else [k for k in rows if _item_bytes(k, self._outputs[k])]
        for name in long:
            taken += _item_bytes(name, self._outputs[name]) * sum(map(length_hint, rows[name]))
        if are_lists and are_like and lists:
            for name, column in rows.items():
                lists[name] += column
            self._sizes[-1] += size
        else:
            self._lists = {name: column.copy() for name, column in rows.items() if are_lists}
            self._long = long if are_lists else []
            self._rows.append(self._lists or rows)
            self._sizes.append(size)
        self._calls += position, replicates.start, size
        return taken

    def tables(self, ids: Ints, refuse: Callable[[int, range, Exception], None]) -> list[pa.Table]:
        """``ids`` are the pieces' cells. A replicate that does not convert goes to ``refuse``."""
        positions, starts, sizes = np.array(self._calls, np.int64).reshape(-1, 3).T
        positions, numbers = positions.repeat(sizes), ranges(starts, sizes)
        chunks, schema = list(map(Chunk, self._sizes, self._rows)), schema_of(dict(self._outputs))
        tables = []
        for at, found in _converted(chunks, self._outputs, 0) if chunks else ():
            if isinstance(found, ValueError):
                number = int(numbers[at.start])
                refuse(int(positions[at.start]), range(number, number + 1), found)
            else:
                columns = [ids[positions[at]], numbers[at], *found.columns]
                tables.append(pa.Table.from_arrays(columns, schema=schema))
        return tables


def _item_bytes(name: str, output: Output) -> int:
    """Of a step of a series, or of a character. A single number has no items."""
    return 8 if "." in name else 0 if output.is_number else 1


def _converted(
    chunks: Sequence[Chunk], outputs: Mapping[str, Output], first: int
) -> Iterator[tuple[slice, pa.Table | ValueError]]:
    """Tables, each with its place among the rows. A row that is at fault is found by halving."""
    size = sum(chunk.size for chunk in chunks)
    found: pa.Table | ValueError
    try:
        found = table_of(chunks, outputs)
    except ValueError as error:
        found = error.with_traceback(None)
    if size == 1 or not isinstance(found, ValueError):
        yield slice(first, first + size), found
        return
    chunks = chunks if len(chunks) > 1 else _halves(chunks[0])
    for half in (chunks[: len(chunks) // 2], chunks[len(chunks) // 2 :]):
        yield from _converted(half, outputs, first)
        first += sum(chunk.size for chunk in half)


def _halves(chunk: Chunk) -> list[Chunk]:
    rows = {k: x if isinstance(x, np.ndarray) else list(x) for k, x in chunk.rows.items()}
    half = chunk.size // 2
    return [
        Chunk(stop - start, {name: column[start:stop] for name, column in rows.items()})
        for start, stop in ((0, half), (half, chunk.size))
    ]
