"""What replicates printed, as Arrow files of many replicates each.

They lie under ``logs/``, the one part of a folder that may hold private paths.
"""

import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from decisionsim.common.atomic import publishing, reading
from decisionsim.common.errors import warn
from decisionsim.store.folder import Folder

PLACE = "logs/printed"
SCHEMA = pa.schema(
    {"cell_id": pa.uint64(), "start": pa.int64(), "stop": pa.int64(), "text": pa.large_string()}
)


class Printed(NamedTuple):
    """The output of one call, which ran replicates ``start`` to ``stop`` - 1."""

    cell_id: int
    start: int
    stop: int
    text: str


def files(folder: Folder) -> list[Path]:
    """The files of printed text, oldest first."""
    return folder.files(PLACE, ".arrow")


def add(folder: Folder, entries: Iterable[Printed]) -> None:
    """Store what some calls printed."""
    columns = zip(*entries, strict=True)
    table = pa.table(dict(zip(SCHEMA.names, columns, strict=True)), SCHEMA)
    write(folder.path / PLACE / f"{time.time_ns()}-{secrets.token_hex(4)}.arrow", [table])


def write(path: Path, tables: Iterable[pa.Table]) -> None:
    """Write tables of printed text into one file."""
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with publishing(path) as draft, pa.ipc.new_file(str(draft), SCHEMA, options=options) as writer:
        for table in tables:
            writer.write_table(table)


def tables(paths: Iterable[Path]) -> Iterator[pa.Table]:
    """The entries in their order, some at a time."""
    for path in paths:
        with reading(path):
            data = pa.py_buffer(path.read_bytes())
        try:
            reader = pa.ipc.open_file(data)
            for number in range(reader.num_record_batches):
                yield pa.Table.from_batches([reader.get_batch(number)])
        except (pa.ArrowException, OSError):
            warn(f"{PLACE}/{path.name} is damaged and was skipped")
