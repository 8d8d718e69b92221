"""The one shard writer of a driver."""

import time
from typing import Any

import pyarrow as pa

from decisionsim.engine.messages import Result
from decisionsim.store import shards
from decisionsim.store.folder import Failure, Folder

FLUSH_SECONDS = 20.0
"""With a batch of at most 10 s in flight, a kill then loses at most 30 s of a worker's time."""
FLUSH_BYTES = 32_000_000


class Writer:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._tables: dict[str, list[pa.Table]] = {}
        self._origins: dict[str, list[dict[str, Any]]] = {}
        self._failures: dict[int, Failure] = {}
        self._bytes = 0
        self._interval = 1.0  # it doubles, so that even a very short run leaves something behind
        self._due = time.monotonic() + self._interval

    def add(self, result: Result) -> None:
        rows = sum(map(len, result.tables.values()))
        for task, table in result.tables.items():
            seconds = sum(result.seconds) * len(table) / rows
            self._tables.setdefault(task, []).append(table)
            self._origins.setdefault(task, []).append(shards.origin(seconds, result.host))
            self._bytes += table.nbytes

    def fail(self, cell_id: int, failure: Failure) -> None:
        self._failures[cell_id] = failure

    def flush_if_due(self) -> None:
        if self._bytes > FLUSH_BYTES or time.monotonic() > self._due:
            if self._tables:
                self._interval = min(2 * self._interval, FLUSH_SECONDS)
            self.flush()

    def flush(self) -> None:
        for task in list(self._tables):
            rows = pa.concat_tables(self._tables[task])
            shards.write(self._folder.shard_folder, task, rows, self._origins[task])
            del self._tables[task], self._origins[task]
        if self._failures:
            self._folder.add_failures(self._failures)
        self._failures, self._bytes, self._due = {}, 0, time.monotonic() + self._interval
