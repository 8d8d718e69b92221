"""The one writer of a driver: rows, failures and what replicates printed."""

import time
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Records
from decisionsim.engine.messages import Result
from decisionsim.store import printed, shards, unfinished
from decisionsim.store.coverage import spans_in
from decisionsim.store.failures import Failed
from decisionsim.store.folder import Folder
from decisionsim.store.printed import Printed

FLUSH_SECONDS = 20.0
LOST_SECONDS = 30.0
"""Of a worker's time, at most, by a kill: its batch in flight, and rows that wait to be written."""
FLUSH_BYTES = 16_000_000
CELL_TEXT = 1_000_000
ALL_TEXT = 100_000_000
"""Characters of output that a driver keeps. Failed replicates have as much again of their own."""
FULL = "[further output was not kept: a command keeps 1 MB for a cell and 100 MB in all]\n"


class Writer:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._tables: dict[str, list[pa.Table]] = {}
        self._origins: dict[str, list[dict[str, Any]]] = {}
        self._usage: list[Records] = []
        self._failed: list[Failed] = []
        self._printed: list[Printed] = []
        self._text_of_cell: Counter[tuple[int, bool]] = Counter()
        self._text_in_all: Counter[bool] = Counter()
        self._bytes = 0
        self._longest = FLUSH_SECONDS
        self._interval = 1.0  # it doubles, so that even a very short run leaves something behind
        self._due = time.monotonic() + self._interval

    @property
    def has_printed(self) -> bool:
        """Whether any printed text was kept."""
        return bool(self._text_of_cell)

    def add(self, result: Result) -> None:
        """Hold a result's rows for the next shard."""
        rows = sum(map(len, result.tables.values()))
        for task, table in result.tables.items():
            seconds = sum(result.seconds) * len(table) / rows
            self._tables.setdefault(task, []).append(table)
            self._origins.setdefault(task, []).append(
                shards.origin(seconds, result.host, result.libraries, result.cpu)
            )
            self._bytes += table.nbytes
        self._usage.append(result.usage)

    def fail(self, failed: Failed) -> None:
        """Hold a failure for the next record."""
        self._failed.append(failed)

    def log(self, entry: Printed, *, has_failed: bool) -> None:
        """Hold printed text, within the limits for its cell and for the command."""
        key = entry.cell_id, has_failed
        if self._text_of_cell[key] > CELL_TEXT:
            return
        self._text_of_cell[key] += len(entry.text)
        self._text_in_all[has_failed] += len(entry.text)
        if self._text_of_cell[key] > CELL_TEXT or self._text_in_all[has_failed] > ALL_TEXT:
            self._text_of_cell[key] = CELL_TEXT + 1
            entry = entry._replace(text=FULL)
        self._printed.append(entry)
        self._bytes += len(entry.text)

    def allow_for(self, batch_seconds: float) -> None:
        """Write more often beside long batches, so that a kill still loses no more."""
        self._longest = min(self._longest, LOST_SECONDS - batch_seconds)
        self._interval = min(self._interval, self._longest)

    def flush_if_due(self) -> None:
        """Write, if much is held or it has waited long."""
        if self._bytes > FLUSH_BYTES or time.monotonic() > self._due:
            if self._tables or self._failed:
                self._interval = min(2 * self._interval, self._longest)
            self.flush()

    def flush(self) -> None:
        """Write all that is held."""
        if self._tables or self._printed:
            self._folder.create()
        for task in list(self._tables):
            rows, usage = (
                pa.concat_tables(self._tables[task], promote_options="permissive"),
                np.concatenate(self._usage),
            )
            self._folder.add_shard(task, rows, self._origins[task], usage)
            if (self._folder.path / unfinished.KIND).exists():
                numbers = shards.integers(rows["cell_id"]), shards.integers(rows["replicate"])
                unfinished.discard(self._folder.path, spans_in(*numbers))
            del self._tables[task], self._origins[task], rows
            pa.default_memory_pool().release_unused()  # or it keeps several shards' worth
        if self._failed:
            self._folder.add_failures(self._failed)
        self._usage, self._failed = [], []
        if self._printed:
            printed.add(self._folder, self._printed)
        self._printed, self._bytes, self._due = [], 0, time.monotonic() + self._interval
