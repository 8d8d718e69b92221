"""What tasks need to know of the folder, gathered once so that they need not each go through it.

The submitting command leaves an index of what it saw. The first task of a stage adds what has come
since, and writes the snapshot that all of the stage's tasks read.
"""

import io
import json
import os
import secrets
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decisionsim.backends.slurm.claim_files import create_once
from decisionsim.common.arrays import Ints, Records
from decisionsim.common.atomic import publish
from decisionsim.common.durations import backoff
from decisionsim.engine.signals import Stop
from decisionsim.store import discovered, failures, rows, shards
from decisionsim.store.activity import SILENT_SECONDS
from decisionsim.store.coverage import Coverage, spans_of
from decisionsim.store.failures import Failed
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan
from decisionsim.store.shards import DamagedShard, Shard

POLL_SECONDS = 0.2, 10.0


def _save(path: Path, spans: Records, facts: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, spans=spans, facts=np.frombuffer(json.dumps(facts).encode(), np.uint8))
    publish(path, buffer.getvalue())


def _load(path: Path) -> tuple[Records, dict[str, Any]]:
    with np.load(path) as stored:
        return stored["spans"], json.loads(stored["facts"].tobytes())


def _names(paths: Iterable[Path]) -> list[str]:
    return [path.name for path in paths]


def most_replicates(plan: Plan) -> Ints:
    """For each cell, the most replicates that it may get, further rounds included."""
    counts: Ints = plan.cells["replicates"]
    return np.maximum(counts, plan.precision.max * (counts > 0)) if plan.precision else counts


class FolderIndex(NamedTuple):
    """The folder as a submission found it."""

    shards: list[Shard]
    discovered_files: list[str]
    learnt: list[Any]
    retried: list[str]  # the failure records from before the user's command
    settled: int  # replicates with a row, or with a failure since that command

    @classmethod
    def of(cls, folder: Folder, plan: Plan, earlier: "FolderIndex | None" = None) -> "FolderIndex":
        """Index the folder. Only files that ``earlier`` does not know are opened."""
        if earlier is None:
            earlier = cls([], [], [], _names(folder.files("failures", ".json")), 0)
        folder.remember(earlier.shards)
        found = folder.shards(verify=True)
        folder.set_damaged_aside()
        paths, known = folder.files(discovered.KIND, ".json"), set(earlier.discovered_files)
        news = folder.discovered_records(path for path in paths if path.name not in known)
        records = list({json.dumps(x): x for x in [*earlier.learnt, *news]}.values())
        spans = np.concatenate([all_spans(found), failures.spans(earlier.failed_since(folder))])
        settled = int(Coverage(plan.cells["id"], most_replicates(plan), spans).done.sum())
        return cls(found, _names(paths), records, earlier.retried, settled)

    def failed_since(self, folder: Folder) -> list[Failed]:
        """The failures that have been recorded since the user's command."""
        retried = set(self.retried)
        paths = folder.files("failures", ".json")
        return folder.failures_at(path for path in paths if path.name not in retried)

    def save(self, logs: Path) -> None:
        """Write the index into a submission's directory."""
        listed = [(shard.path.name, shard.task, len(shard.spans)) for shard in self.shards]
        _save(logs / "index.npz", all_spans(self.shards), self._asdict() | {"shards": listed})

    @classmethod
    def load(cls, logs: Path, folder: Folder) -> "FolderIndex":
        """Read the index of the submission in ``logs``."""
        (spans, facts), found, at = _load(logs / "index.npz"), [], 0
        for name, task, count in facts["shards"]:
            found.append(Shard(folder.shard_folder / name, task, spans[at : at + count], []))
            at += count
        return cls(**facts)._replace(shards=found)


class StageSnapshot(NamedTuple):
    """What the folder held when a stage began, as far as its tasks need it."""

    stored: Records
    extracts: list[Path]  # shards with the columns that the stage reads, of the rows that it reads
    failed: list[Failed]  # of cells that it reads
    learnt: list[Any]


def place_of(logs: Path, stage: int) -> Path:
    """The directory of a stage's snapshot."""
    return logs / f"stage{stage}.snapshot"


def obtain(folder: Folder, plan: Plan, logs: Path, stage: int, stop: Stop) -> StageSnapshot | None:
    """Read the stage's snapshot, wait for it or write it. ``None`` if told to stop meanwhile."""
    place, began = place_of(logs, stage), time.monotonic()
    pauses = backoff(*POLL_SECONDS, factor=1.5)
    while not (ready := sorted(name for name in os.listdir(place) if name.endswith(".npz"))):
        if stop.signal:
            return None
        attempt = int((time.monotonic() - began) / SILENT_SECONDS)  # its writer may have died
        if create_once(place / f"writer{attempt}"):
            _write(folder, plan, logs, stage)
        else:
            time.sleep(next(pauses))
    stored, facts = _load(place / ready[0])
    extracts = [place / name for name in facts["extracts"]]
    return StageSnapshot(stored, extracts, failures.from_record(facts["failed"]), facts["learnt"])


def _write(folder: Folder, plan: Plan, logs: Path, stage: int) -> None:
    index, ids = FolderIndex.of(folder, plan, FolderIndex.load(logs, folder)), plan.cells["id"]
    place, most = place_of(logs, stage), most_replicates(plan)
    cells = np.flatnonzero(np.isin(ids, np.load(logs / f"stage{stage}.npy")["cell"]))
    counts, columns = np.zeros(len(ids), np.int64), set()
    for source, count, names in (x for cell in cells.tolist() for x in plan.needs.get(cell, ())):
        counts[source] = max(counts[source], count)
        columns.update(names)
    sources = set(ids[counts > 0].tolist())
    failed = [each for each in index.failed_since(folder) if each.cell_id in sources]
    if plan.precision:
        counts[cells] = most[cells]
        columns.add(plan.precision.output)
    while True:
        found = folder.shards()
        try:
            extracts = [
                shards.write(place, task, table, [])
                for task in ({shard.task for shard in found} if counts.any() else ())
                for _, table in rows.stream(
                    [shard for shard in found if shard.task == task], ids, counts, [*columns]
                )
            ]
            break
        except DamagedShard as damage:
            folder.mark_damaged(damage.path)
            folder.set_damaged_aside()
    holes = Coverage(ids, most, all_spans(found))
    whole = Coverage(ids, most, spans_of(ids[holes.cell], holes.start, holes.stop))
    facts = {"extracts": _names(extracts), "failed": failures.to_record(failed)}
    stored = spans_of(ids[whole.cell], whole.start, whole.stop)
    _save(place / f"{secrets.token_hex(4)}.npz", stored, facts | {"learnt": index.learnt})
