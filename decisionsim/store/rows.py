"""Streaming the rows of chosen cells out of shards, each replicate once."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import RunError
from decisionsim.store import shards
from decisionsim.store.coverage import Coverage, Index, ranges
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.shards import Shard

CHUNK_ROWS = 500_000
"""As many are sorted as one. More come in chunks a fifth as long, which stay in the CPU's cache."""
CHUNK_BYTES = 50_000_000


class Stock(NamedTuple):
    """What some shards hold of some cells. A caller that knows it spares ``stream`` the search."""

    span_cells: Ints  # for each span of each shard, its cell's position, or -1
    rows: int
    has_duplicates: bool  # it may be true although they have none


class _Runs(NamedTuple):
    """Some rows, as runs of a cell's consecutive replicates."""

    cell: Ints
    place: Ints  # of the first, on the coverage's line
    length: Ints
    table: pa.Table


class _Successors:
    """Finds the rows of a shard that a running task has joined with others since it was listed."""

    def __init__(self, found: list[Shard]) -> None:
        self._found = found
        self._folders: dict[Path, Folder] = {}

    def rows_of(self, shard: Shard, columns: list[str] | None) -> pa.Table:
        place = shard.path.parent.parent
        if place not in self._folders:
            self._folders[place] = Folder(place)
            self._folders[place].remember(self._found)
        lengths = shard.spans["stop"] - shard.spans["start"]
        ids, cell = np.unique(shard.spans["cell"], return_inverse=True)
        counts = np.zeros(len(ids), np.int64)
        np.maximum.at(counts, cell, shard.spans["stop"])
        gone = Coverage(ids, counts, shard.spans)
        wanted = ranges(
            gone.offsets[cell] + shard.spans["start"], lengths
        )  # on the coverage's line
        for other in reversed(self._folders[place].shards()):
            both = Coverage(ids, counts, np.concatenate([other.spans, shard.spans]))
            is_inside = (both.done == Coverage(ids, counts, other.spans).done).all()
            if is_inside and other.path != shard.path:
                at, table = gather([other], ids, counts, columns)
                assert table is not None
                places = gone.offsets[at] + shards.integers(table["replicate"])
                return table.take(np.searchsorted(places, wanted))
        raise RunError(f"{shard.path} was moved while being read: repeat the command")


def _stock(found: list[Shard], ids: Ints, counts: Ints) -> Stock:
    spans = all_spans(found)
    coverage = Coverage(ids, counts, spans, span_cells := Index(ids).find(spans["cell"]))
    return Stock(span_cells, int(coverage.done.sum()), coverage.has_duplicates)


def stream(
    found: list[Shard],
    ids: Ints,
    counts: Ints,
    columns: list[str] | None,
    stock: Stock | None = None,
) -> Iterator[tuple[Ints, pa.Table]]:
    """Chunks of the first ``counts`` replicates of cells ``ids``, with each row's index in ``ids``.

    A chunk is sorted by cell and replicate, so small results do not depend on how they were run.
    """
    if not len(ids):
        return
    span_cells, total, has_duplicates = stock or _stock(found, ids, counts)
    offsets = np.cumsum(counts + 1) - (counts + 1)
    seen = np.zeros(int((counts + 1).sum()) if has_duplicates else 0, bool)
    most = CHUNK_ROWS if total <= CHUNK_ROWS else CHUNK_ROWS // 5
    held: list[_Runs] = []
    held_rows, held_bytes, successors = 0, 0, _Successors(found)
    ends = np.cumsum([len(shard.spans) for shard in found], dtype=int)
    for shard, cell in zip(found, np.split(span_cells, ends), strict=False):
        start, stop = shard.spans["start"], shard.spans["stop"]
        length = np.maximum(np.minimum(stop, counts[cell]) - start, 0) * (cell >= 0)
        if not (wanted := int(length.sum())):
            continue
        table, place = _read(shard, columns, successors), offsets[cell] + start
        if wanted < len(table):
            table = table.take(ranges((stop - start).cumsum() - (stop - start), length))
        if has_duplicates:
            place = ranges(place, length)
            is_new = ~seen[place]
            seen[place] = True
            table, cell, place = table.filter(is_new), cell.repeat(length)[is_new], place[is_new]
            length = np.ones(len(place), int)
        held.append(_Runs(cell[length > 0], place[length > 0], length[length > 0], table))
        held_rows, held_bytes = held_rows + len(table), held_bytes + table.get_total_buffer_size()
        if held_rows >= most or held_bytes >= CHUNK_BYTES:
            yield _sorted(held, ids, offsets)
            held, held_rows, held_bytes = [], 0, 0
    if held_rows:
        yield _sorted(held, ids, offsets)


def _read(shard: Shard, columns: list[str] | None, successors: _Successors) -> pa.Table:
    try:
        return shards.read(shard.path, columns, verify=not shard.is_verified)
    except FileNotFoundError:
        return successors.rows_of(shard, columns)


def _sorted(held: list[_Runs], ids: Ints, offsets: Ints) -> tuple[Ints, pa.Table]:
    """The runs give ``cell_id`` and ``replicate``, at less cost than reading them."""
    *numbers, tables = zip(*held, strict=True)
    cell, place, length = map(np.concatenate, numbers)
    table, rows = pa.concat_tables(tables, promote_options="permissive"), None
    if (place[1:] < place[:-1]).any():
        order = np.argsort(place, kind="stable")
        rows = pa.array(ranges((length.cumsum() - length)[order], length[order]))
        cell, place, length = cell[order], place[order], length[order]

    def in_order(column: pa.ChunkedArray) -> pa.Array:
        if column.null_count == len(column):  # as an optional output often is
            return pa.nulls(len(column), column.type)
        return column if rows is None else column.take(rows)

    known = {
        "cell_id": ids[cell].repeat(length),
        "replicate": ranges(place - offsets[cell], length),
    }
    read = {name: in_order(table[name]) for name in table.column_names if name not in known}
    return cell.astype(np.int64).repeat(length), pa.table(known | read)


def gather(
    found: list[Shard], ids: Ints, counts: Ints, columns: list[str] | None
) -> tuple[Ints, pa.Table | None]:
    """All of ``stream`` as one sorted table, or ``None`` if there are no rows."""
    chunks = list(stream(found, ids, counts, columns))
    if len(chunks) < 2:
        return chunks[0] if chunks else (np.empty(0, int), None)
    cell = np.concatenate([cell for cell, _ in chunks])
    table = pa.concat_tables([table for _, table in chunks], promote_options="permissive")
    order = np.lexsort((shards.integers(table["replicate"]), cell))
    return cell[order], table.take(order)
