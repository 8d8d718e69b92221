"""Streaming the rows of chosen cells out of shards, each replicate once."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import RunError
from decisionsim.store import shards
from decisionsim.store.coverage import Coverage, Index
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.shards import Shard

CHUNK_ROWS = 500_000
CHUNK_BYTES = 50_000_000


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
        first = gone.offsets[cell] + shard.spans["start"] - (lengths.cumsum() - lengths)
        wanted = np.repeat(first, lengths) + np.arange(lengths.sum())  # on the coverage's line
        for other in reversed(self._folders[place].shards()):
            both = Coverage(ids, counts, np.concatenate([other.spans, shard.spans]))
            is_inside = (both.done == Coverage(ids, counts, other.spans).done).all()
            if is_inside and other.path != shard.path:
                at, table = gather([other], ids, counts, columns)
                assert table is not None
                places = gone.offsets[at] + shards.integers(table["replicate"])
                return table.take(np.searchsorted(places, wanted))
        raise RunError(f"{shard.path} was moved while being read: repeat the command")


def stream(
    found: list[Shard], ids: Ints, counts: Ints, columns: list[str] | None
) -> Iterator[tuple[Ints, pa.Table]]:
    """Chunks of the first ``counts`` replicates of cells ``ids``, with each row's index in ``ids``.

    A chunk is sorted by cell and replicate, so small results do not depend on how they were run.
    """
    if not len(ids):
        return
    index, coverage = Index(ids), Coverage(ids, counts, all_spans(found))
    seen = np.zeros(int((counts + 1).sum()) if coverage.has_duplicates else 0, bool)
    places: list[Ints] = []
    tables: list[pa.Table] = []
    held_rows, held_bytes, successors = 0, 0, _Successors(found)
    for shard in found:
        cell = index.find(shard.spans["cell"])
        if not ((cell >= 0) & (shard.spans["start"] < counts[cell])).any():
            continue
        try:
            table = shards.read(shard.path, columns)
        except FileNotFoundError:
            table = successors.rows_of(shard, columns)
        cell = np.repeat(cell, shard.spans["stop"] - shard.spans["start"])
        replicate = shards.integers(table["replicate"])
        place = coverage.offsets[cell] + replicate
        keep = (cell >= 0) & (replicate < counts[cell])
        if coverage.has_duplicates:
            keep[keep] = ~seen[place[keep]]
            seen[place[keep]] = True
        if not keep.all():
            table, place = table.filter(keep), place[keep]
        places.append(place)
        tables.append(table)
        held_rows, held_bytes = held_rows + len(place), held_bytes + table.nbytes
        if held_rows >= CHUNK_ROWS or held_bytes >= CHUNK_BYTES:
            yield _sorted(coverage, places, tables)
            places, tables, held_rows, held_bytes = [], [], 0, 0
    if held_rows:
        yield _sorted(coverage, places, tables)


def _sorted(
    coverage: Coverage, places: list[Ints], tables: list[pa.Table]
) -> tuple[Ints, pa.Table]:
    place = np.concatenate(places)
    order = np.argsort(place, kind="stable")
    table = pa.concat_tables(tables, promote_options="permissive").combine_chunks().take(order)
    return np.searchsorted(coverage.offsets, place[order], side="right") - 1, table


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
