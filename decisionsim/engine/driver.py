"""The driver: it finds what is missing, keeps a pool busy, and stores what comes back."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

import numpy as np

from decisionsim.common.errors import RunError
from decisionsim.engine import gpus, targets
from decisionsim.engine.batches import Batcher, fingerprints
from decisionsim.engine.messages import Death, Pool, Refusal
from decisionsim.engine.progress import Progress
from decisionsim.engine.schedule import Schedule
from decisionsim.engine.signals import Stop
from decisionsim.engine.writer import Writer
from decisionsim.store.activity import Heartbeat
from decisionsim.store.coverage import Coverage, spans_of
from decisionsim.store.folder import Failure, Folder, all_spans
from decisionsim.store.plan import Plan, cell_name
from decisionsim.store.shards import DamagedShard

BATCH_SECONDS = 1.0, 10.0
SECONDS_PER_WORKER = 0.004
"""Batches grow with the pool, so that the driver handles a bounded number each second."""
TAIL_SECONDS = 0.02
GRACE_SECONDS = 2.5
"""How long a stopping driver waits for batches in flight. Slurm may kill it after 5 s."""


class Driver:
    """Runs a plan, or only the spans in ``share``. The pool is opened once there is work for it."""

    def __init__(
        self,
        folder: Folder,
        plan: Plan,
        open_pool: Callable[[], Pool],
        stop: Stop,
        *,
        share: Any = None,
        prints: dict[str, str] | None = None,
    ) -> None:
        self._folder, self._plan, self._stop, self._share = folder, plan, stop, share
        self._open_pool = open_pool
        self._pool: Pool | None = None
        self._prints = prints
        self._writer = Writer(folder)
        self._is_first_attempt = False
        self.failed: dict[int, Failure] = {}
        self.computed = 0
        self.finished = False

    def run(self, stages: Iterable[int]) -> None:
        try:
            with closing(Heartbeat(self._folder)) as self._heartbeat:
                self.finished = all(map(self._run_stage, stages))
        finally:
            try:
                self._writer.flush()
            finally:
                if self._pool:
                    self._pool.close()

    def _run_stage(self, stage: int) -> bool:
        """Returns whether nothing that could be run is left."""
        while True:
            found = self._folder.shards(verify=self._share is None)
            self._folder.set_damaged_aside()
            try:
                counts = targets.to_run(self._plan, found)
                counts[self._plan.cells["stage"] != stage] = 0
                counts[list(self.failed)] = 0
                coverage = self._missing(counts, found)
                if not len(coverage.cell):
                    return True
                if self._stop.signal:
                    return False
                self._prints = self._prints or fingerprints(self._plan)
                batcher = Batcher(self._plan, self._prints)
                waiting = batcher.read_needs(np.unique(coverage.cell), found)
            except DamagedShard as damage:
                self._folder.mark_damaged(damage.path)
                continue
            if waiting:
                self._hold_back(waiting)
                counts[list(waiting)] = 0
                coverage = self._missing(counts, found)
                if not len(coverage.cell):
                    return True
            self._is_first_attempt = not coverage.done.any()
            several = len(self._plan.stages) > 1
            title = f"Stage {stage + 1} of {len(self._plan.stages)}" if several else "Replicates"
            with closing(Progress(title, int(coverage.missing.sum()))) as progress:
                self._work(Schedule(coverage), batcher, progress)
            self._writer.flush()

    def _missing(self, counts: Any, found: Any) -> Coverage:
        ids, spans = self._plan.cells["id"], all_spans(found)
        if self._share is not None:  # what belongs to others counts as done
            others = Coverage(ids, counts, self._share)
            spans = np.concatenate([spans, spans_of(ids[others.cell], others.start, others.stop)])
        return Coverage(ids, counts, spans)

    def _hold_back(self, waiting: dict[int, int]) -> None:
        """A cell whose input has failed fails too. One whose input is merely missing stays so."""
        ids, stored = self._plan.cells["id"], self._folder.failures()
        for cell, source in waiting.items():
            if cause := stored.get(int(ids[source])):
                trace = f"It reads cell {cell_name(ids[source])}:\n{cause.traceback}"
                self._fail(cell, Failure(f"a cell that it reads failed: {cause.message}", trace))

    def _fail(self, cell: int, failure: Failure) -> None:
        self.failed[cell] = failure
        self._writer.fail(int(self._plan.cells["id"][cell]), failure)

    def _work(self, schedule: Schedule, batcher: Batcher, progress: Progress) -> None:
        pool = self._pool = self._pool or self._open_pool()
        on_gpu = gpus.wanted_by(self._plan)
        in_flight, done, give_up = 0, 0, np.inf
        while time.monotonic() < give_up:
            workers, drained = max(pool.size, 1), False
            seconds = float(np.clip(workers * SECONDS_PER_WORKER, *BATCH_SECONDS))
            count = on_gpu and min(gpus.BATCH_REPLICATES, int(schedule.left.sum()) // workers + 1)
            while not (drained or self._stop.signal) and pool.has_room():
                # Batches shrink toward the end, so that the workers finish together.
                target = min(seconds, max(schedule.seconds_left / (2 * workers), TAIL_SECONDS))
                pieces = schedule.take(target, count)
                if not (drained := not pieces):
                    pool.submit(
                        batcher.batch(
                            pieces, BATCH_SECONDS[1] if count else min(seconds, 2 * target)
                        )
                    )
                    in_flight += 1
            if self._stop.signal and give_up == np.inf:
                self._writer.flush()
                give_up = time.monotonic() + GRACE_SECONDS
            if not in_flight and (drained or self._stop.signal):
                return
            self._writer.flush_if_due()
            self._heartbeat.beat()
            progress.update(done, schedule.seconds_left / workers)
            for batch, answer in pool.collect(timeout=0.1):
                in_flight -= 1
                if isinstance(answer, Refusal):
                    raise RunError(answer.reason)
                if isinstance(answer, Death):
                    if not self._stop.signal and (cell := schedule.died(batch.pieces)) is not None:
                        message = f"it kills its worker ({answer.reason}); it may need more memory"
                        self._fail(cell, Failure(message, ""))
                    continue
                self._writer.add(answer)
                for position, failure in answer.failures.items():
                    self._fail(batch.pieces[position].cell, failure)
                count = schedule.finished(batch.pieces, answer)
                done, self.computed = done + count, self.computed + count
            if self._is_first_attempt and not self.computed and schedule.is_hopeless:
                message = next(iter(self.failed.values())).message
                raise RunError(
                    f"stopped early, as all of {len(self.failed)} cells failed: {message}"
                )
