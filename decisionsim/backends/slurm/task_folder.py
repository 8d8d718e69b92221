"""The part of a folder that one task deals with: its snapshot, and the files of its own work."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from decisionsim.backends.slurm.stage_snapshot import StageSnapshot
from decisionsim.common.arrays import Records
from decisionsim.common.atomic import publish
from decisionsim.store import discovered, packing
from decisionsim.store.failures import Failed
from decisionsim.store.folder import Folder
from decisionsim.store.shards import Shard

FAN_IN = 8
"""So many shards of one generation are joined into one of the next."""
SMALL_BYTES = packing.PACKED_BYTES // FAN_IN


class TaskFolder(Folder):
    """A ``Folder`` that lists no directory, so that its cost follows the task's own work."""

    def __init__(self, path: Path, logs: Path, snapshot: StageSnapshot) -> None:
        super().__init__(path)
        self.exists()
        self._snapshot, self._news = snapshot, logs / "learnt.json"
        self._others = list(snapshot.extracts)
        self._own: dict[str, list[int]] = {}  # by name: its generation, and its bytes in memory
        self._failures: list[str] = []
        self._generation = 0

    @property
    def files_written(self) -> dict[str, Any]:
        """The names of this task's shards and failure records, for whoever continues its work."""
        return {"shards": dict(self._own), "failures": list(self._failures)}

    def carry_on(self, files: dict[str, Any]) -> None:
        """Take the ``files_written`` before a restart as this task's own."""
        self._own, self._failures = dict(files["shards"]), list(files["failures"])

    def include_shards(self, files: dict[str, Any]) -> None:
        """Also show the shards among another task's ``files_written``."""
        self._others += [self.shard_folder / name for name in files["shards"]]

    def failures_in(self, files: dict[str, Any]) -> list[Failed]:
        """The failures among a task's ``files_written``."""
        return self.failures_at(self.path / "failures" / name for name in files["failures"])

    def shards(self, *, verify: bool = False) -> list[Shard]:
        """The snapshot's extracts, the shards of work taken over, and this task's own."""
        self._others = [x for x in dict.fromkeys(self._others) if self._describe(x, verify=False)]
        return [self._known[path] for path in self._others if path in self._known] + self._mine()

    def _mine(self) -> list[Shard]:
        paths = [self.shard_folder / name for name in self._own]
        found = [x for x in paths if self._describe(x, verify=False) and x in self._known]
        self._own = {path.name: self._own[path.name] for path in found}
        return [self._known[path] for path in found]

    def add_shard(
        self, task: str, rows: pa.Table, origins: list[dict[str, Any]], usage: Records
    ) -> Path:
        """Write a shard, and remember it as this task's."""
        path = super().add_shard(task, rows, origins, usage)
        self._own[path.name] = [self._generation, rows.nbytes]
        return path

    def failures(self) -> list[Failed]:
        """Those of the cells that this stage reads."""
        return self._snapshot.failed

    def add_failures(self, failed: list[Failed]) -> Path:
        """Write a failure record, and remember it as this task's."""
        path = super().add_failures(failed)
        self._failures.append(path.name)
        return path

    def discovered_records(self, paths: Iterable[Path] | None = None) -> Iterator[Any]:
        """Those of the snapshot, and those that this submission has added."""
        yield from self._snapshot.learnt
        yield from self._discovered_since()

    def _discovered_since(self) -> list[Any]:
        """What this submission's tasks have learnt. One that misses some records it once more."""
        with suppress(OSError, ValueError):
            return list(json.loads(self._news.read_bytes()))
        return []

    def add_record(self, kind: str, record: Any) -> Path:
        """Write a record. What was learnt is also passed to the submission's other tasks."""
        path = super().add_record(kind, record)
        if kind == discovered.KIND:
            distinct = {json.dumps(each): each for each in [*self._discovered_since(), *record]}
            publish(self._news, json.dumps(list(distinct.values())).encode())
        return path

    def compact(self, *, wholly: bool = False) -> list[Path]:
        """Join small files of its own, if there are enough. Returns those that may be deleted."""
        replaced = []
        small = {name: age for name, (age, size) in self._own.items() if size < SMALL_BYTES}
        full = [age for age, count in Counter(small.values()).items() if count >= FAN_IN]
        if full or (wholly and len(small) > 1):
            chosen = {name for name, age in small.items() if wholly or age == min(full)}
            self._generation = min(full, default=0) + 1
            for name in chosen:  # also one that has no like to be joined with
                self._own[name] = [self._generation, self._own[name][1]]
            for originals in packing.join(self, [x for x in self._mine() if x.path.name in chosen]):
                replaced += originals
                for path in originals:
                    del self._own[path.name], self._known[path]
            self._generation = 0
        if len(self._failures) >= FAN_IN:
            paths, self._failures = [self.path / "failures" / x for x in self._failures], []
            self.add_failures(self.failures_at(paths))
            replaced += paths
        return replaced
