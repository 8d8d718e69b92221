"""Shards: immutable Arrow IPC files of one task's finished replicates.

A shard's metadata lists the replicates in it, and its name ends in the CRC-32 of its bytes.
"""

import base64
import json
import secrets
import socket
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints, Records
from decisionsim.common.atomic import publish, reading
from decisionsim.common.release import __version__
from decisionsim.contract.task import Output
from decisionsim.store.coverage import SPAN, Index, distinct, spans_in

_TYPES = {
    "float": pa.float64(),
    "proportion": pa.float64(),
    "int": pa.int64(),
    "bool": pa.bool_(),
    "str": pa.string(),
    "bytes": pa.binary(),
}


USAGE = np.dtype([("cell", "<u8"), ("replicates", "<i8"), ("seconds", "<f8"), ("megabytes", "<f8")])
"""What some replicates of a cell took: their time in all, and their worker's peak memory."""
_NO_USAGE = np.empty(0, USAGE)
_MEASURES = USAGE.names[1:]  # type: ignore[index]


class DamagedShard(Exception):
    def __init__(self, path: Path) -> None:
        super().__init__(f"shard {path.name} is damaged")
        self.path = path


class Shard(NamedTuple):
    path: Path
    task: str
    spans: Records
    origins: list[dict[str, Any]]  # the release, and the workers' hosts, libraries and seconds
    is_verified: bool = False  # whether its bytes have matched their checksum


def schema_of(outputs: dict[str, Output]) -> pa.Schema:
    """The columns of a shard of a task with these outputs."""
    columns = [("cell_id", pa.uint64()), ("replicate", pa.int64())]
    for name, output in outputs.items():
        columns.append(
            (name, pa.list_(_TYPES[output.type]) if "." in name else _TYPES[output.type])
        )
    return pa.schema(columns)


def integers(column: pa.ChunkedArray) -> Ints:
    """A null-free integer column as numpy. ``to_numpy`` would spend half a second on pandas."""
    return cast("Ints", np.from_dlpack(column.combine_chunks()))


def origin(
    seconds: float, host: str = "", libraries: Mapping[str, str] = {}, cpu: str = ""
) -> dict[str, Any]:
    """Where and with what some rows were computed, and how long they took."""
    made_by = {"release": __version__, "host": host or socket.gethostname(), "cpu": cpu}
    return made_by | {"seconds": seconds, "libraries": dict(libraries)}


def merge_origins(origins: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One entry for each release, host and set of libraries, with its seconds added up."""
    merged: dict[str, dict[str, Any]] = {}
    for each in origins:
        empty = each | {"seconds": 0.0}
        merged.setdefault(repr(empty), empty)["seconds"] += each["seconds"]
    return list(merged.values())


def _totals(usage: Records, ids: Ints) -> Records:
    """An entry for each of ``ids``. Time adds up, and memory is the highest."""
    at = Index(ids).find(usage["cell"])
    usage, at = usage[at >= 0], at[at >= 0]
    totals = np.zeros(len(ids), USAGE)
    totals["cell"] = ids
    for name in ("replicates", "seconds"):
        totals[name] = np.bincount(at, usage[name], len(ids))
    np.maximum.at(totals["megabytes"], at, usage["megabytes"])
    return totals


def _packed(array: np.ndarray[Any, Any]) -> bytes:
    return base64.b64encode(zlib.compress(array.tobytes(), 1))


def _unpacked(text: bytes, kind: np.dtype[Any]) -> np.ndarray[Any, Any]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), kind)


def encode(
    task: str, rows: pa.Table, origins: list[dict[str, Any]], usage: Records = _NO_USAGE
) -> pa.Buffer:
    """A shard's bytes."""
    spans = spans_in(integers(rows["cell_id"]), integers(rows["replicate"]))
    metadata = {
        "task": task,
        "spans": _packed(spans),
        "origins": json.dumps(merge_origins(origins)),
    }
    if len(usage):  # in the order of the cells' ids, which the spans give
        totals = _totals(usage, distinct(spans["cell"]))
        metadata["usage"] = _packed(np.array([totals[name] for name in _MEASURES], "<f4"))
    rows = rows.combine_chunks().replace_schema_metadata(metadata)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_file(sink, rows.schema, options=options) as writer:
        writer.write_table(rows)
    return sink.getvalue()


def write(
    folder: Path,
    task: str,
    rows: pa.Table,
    origins: list[dict[str, Any]],
    usage: Records = _NO_USAGE,
) -> Path:
    """Store a shard under a new name."""
    data = memoryview(encode(task, rows, origins, usage))
    stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime())
    path = folder / f"{stamp}-{secrets.token_hex(4)}-{zlib.crc32(data):08x}.arrow"
    publish(path, data)
    return path


def describe(path: Path, *, verify: bool = False) -> Shard:
    """Read a shard's metadata only, unless ``verify`` checks every byte."""
    with reading(path), _opened(path, verify=verify) as file:
        try:
            metadata = pa.ipc.open_file(file).schema.metadata
            spans = _unpacked(metadata[b"spans"], SPAN)
            task, origins = metadata[b"task"].decode(), json.loads(metadata[b"origins"])
            return Shard(path, task, spans, origins, verify)
        except (ValueError, KeyError, TypeError, zlib.error, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # the disk's fault, not the file's
                raise
            raise DamagedShard(path) from None


def usage_of(found: list[Shard]) -> Records:
    """An entry for each cell that was measured. Shards of format 1 have no measures."""
    entries = [_NO_USAGE]
    for shard in found:
        try:
            with reading(shard.path), pa.OSFile(str(shard.path)) as file:
                text = pa.ipc.open_file(file).schema.metadata.get(b"usage")
        except FileNotFoundError:  # a running task has joined it with others
            continue
        if text:
            measures = _unpacked(text, np.dtype("<f4")).reshape(len(_MEASURES), -1)
            columns = [distinct(shard.spans["cell"]), *measures]
            entries.append(np.rec.fromarrays(columns, USAGE))
    usage = np.concatenate(entries)
    return _totals(usage, distinct(usage["cell"][usage["replicates"] > 0]))


def checked_bytes(path: Path) -> bytes:
    """A shard's bytes. Raises ``DamagedShard`` unless they match its checksum."""
    with reading(path):
        data = path.read_bytes()
    if not path.stem.endswith(f"{zlib.crc32(data):08x}"):
        raise DamagedShard(path)
    return data


def _opened(path: Path, *, verify: bool) -> pa.NativeFile:
    return pa.BufferReader(checked_bytes(path)) if verify else pa.OSFile(str(path))


def read(path: Path, columns: list[str] | None = None, *, verify: bool = True) -> pa.Table:
    """A shard's rows, with those of ``columns`` that it has or, failing all, their numbers."""
    with reading(path):
        data = pa.py_buffer(checked_bytes(path) if verify else path.read_bytes())
    names = pa.ipc.open_file(data).schema.names
    wanted = [i for i, name in enumerate(names) if columns is None or name in columns]
    wanted = wanted or [names.index("replicate")]
    options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
    return pa.ipc.open_file(data, options=options).read_all().replace_schema_metadata()
