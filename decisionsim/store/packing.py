"""Joining a folder's files into a few. A kill at any point leaves duplicates at worst."""

import secrets
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from decisionsim.common.atomic import sync_folder
from decisionsim.store import discovered, printed, shards
from decisionsim.store.folder import Folder
from decisionsim.store.shards import DamagedShard, Shard

PACKED_BYTES = 128_000_000
"""In memory. Readers hold one shard at a time, so this bounds what a laptop needs."""


def _groups(folder: Folder, found: list[Shard]) -> Iterator[list[tuple[Shard, pa.Table]]]:
    """Shards of one task and one set of columns, as many as fit."""
    held: dict[tuple[str, str], list[tuple[Shard, pa.Table]]] = {}
    sizes: dict[tuple[str, str], int] = {}
    for shard in sorted(found, key=lambda shard: shard.task):
        try:
            table = shards.read(shard.path)
        except DamagedShard:
            folder.mark_damaged(shard.path)
            continue
        except FileNotFoundError:  # another command has joined it
            continue
        key = shard.task, str(table.schema)
        if key in held and sizes[key] + table.nbytes > PACKED_BYTES:
            yield held.pop(key)
        sizes[key] = (sizes[key] if key in held else 0) + table.nbytes
        held.setdefault(key, []).append((shard, table))
    yield from held.values()


def join(folder: Folder, found: list[Shard]) -> Iterator[list[Path]]:
    """Write joined copies of ``found``. Yields the originals of each, which may then be deleted."""
    for group in _groups(folder, found):
        if len(group) == 1:
            continue
        rows = pa.concat_tables([table for _, table in group])
        cell, replicate = shards.integers(rows["cell_id"]), shards.integers(rows["replicate"])
        order = np.lexsort((replicate, cell))
        is_first = np.r_[True, (np.diff(cell[order]) != 0) | (np.diff(replicate[order]) != 0)]
        origins = [origin for shard, _ in group for origin in shard.origins]
        usage, task = shards.usage_of([shard for shard, _ in group]), group[0][0].task
        folder.create()
        path = folder.add_shard(task, rows.take(order[is_first]), origins, usage)
        shards.checked_bytes(path)  # the originals go only once their copy reads back
        sync_folder(folder.shard_folder)
        yield [shard.path for shard, _ in group]


def pack(folder: Folder) -> None:
    """Replace the shards by as few as will hold their rows."""
    for originals in join(folder, folder.shards()):
        for path in originals:
            path.unlink(missing_ok=True)
    folder.set_damaged_aside()


def pack_printed(folder: Folder) -> None:
    """Join the files of what replicates printed."""
    paths = printed.files(folder)
    if len(paths) > 1:
        stamp = paths[-1].name.partition("-")[0]  # later files must still sort after it
        packed = paths[-1].with_name(f"{stamp}-{secrets.token_hex(4)}.arrow")
        printed.write(packed, printed.tables(paths))
        sync_folder(packed.parent)
        for path in paths:
            path.unlink(missing_ok=True)


def pack_places(folder: Folder) -> None:
    """Join the records of where the files lie that users' code opened. The latest place counts."""
    paths = folder.files(discovered.PLACES, ".json")
    if len(paths) > 1:
        places = {key: x for record in folder.records_at(paths) for key, x in record.items()}
        sync_folder(folder.add_record(discovered.PLACES, places).parent)
        for path in paths:
            path.unlink(missing_ok=True)
