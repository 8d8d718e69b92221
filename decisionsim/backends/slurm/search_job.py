"""The job that carries a search on, once the arrays of its last batch have ended.

It computes quick batches itself. A slow one it submits, with its own successor behind that.
"""

import os
import signal
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from decisionsim.backends.local import local_pool
from decisionsim.backends.searching import Searcher
from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm import sizing
from decisionsim.backends.slurm.entry import AGAIN, REFUSED
from decisionsim.backends.slurm.records import DONE
from decisionsim.backends.slurm.sbatch import FREE_RESTARTS
from decisionsim.backends.slurm.stage_snapshot import FolderIndex
from decisionsim.backends.slurm.task import CHECKPOINTED_RESTARTS
from decisionsim.common.atomic import publish
from decisionsim.common.errors import RunError
from decisionsim.engine.checker import RowsDiffer
from decisionsim.engine.driver import Driver
from decisionsim.engine.signals import Stop
from decisionsim.store import shards, unfinished
from decisionsim.store.coverage import Coverage, spans_of
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan

QUICK_SECONDS = 60
"""A batch that the job's own CPUs do sooner is not worth a wait in the queue."""


@dataclass(frozen=True)
class SearchJob:
    """The call that the job makes. It travels as a pickle."""

    logs: Path
    backend: Slurm
    submit: Callable[..., str]  # takes the folder, the plan and earlier=, an index

    def __call__(self) -> None:
        began = time.time()
        with Stop() as stop:
            folder, plan = Folder.open(self.logs.parents[1]), Plan.read(self.logs / "plan.zip")
            index = FolderIndex.load(self.logs, folder)
            if os.environ.pop(REFUSED, None):
                print(self.submit(folder, plan, earlier=index) or "Nothing was resubmitted.")
                return
            for verdict in map(folder.discovered().verdict, plan.code.values()):
                if verdict.state == "differ":
                    raise RowsDiffer(verdict.message)
            with closing(searcher := Searcher(folder, plan, self._store)):
                driver = Driver(folder, plan, partial(local_pool, plan), stop)
                driver.failed += index.failed_since(folder)
                known = len(driver.failed)
                driver.run(partial(self._next_plan, folder, searcher, index))
        if not driver.finished:
            restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
            has_advanced = driver.computed or len(driver.failed) > known
            if restarts < CHECKPOINTED_RESTARTS:
                cells = searcher.plan.cells
                spans = spans_of(cells["id"], np.zeros(len(cells), int), cells["replicates"])
                has_advanced = has_advanced or bool(
                    unfinished.saved_since(folder.path, spans, began)
                )
            if stop.signal == signal.SIGUSR2 and not has_advanced and restarts >= FREE_RESTARTS:
                raise RunError("no replicate finished in the time limit: raise backend.time")
            raise SystemExit(AGAIN)
        print(*driver.notes, f"{DONE}: computed {driver.computed:,} replicates.", sep="\n")

    def _store(self, plan: Plan) -> None:
        """For the job's restart."""
        publish(self.logs / "plan.zip", plan.to_bytes(with_places=True))

    def _next_plan(self, folder: Folder, searcher: Searcher, index: FolderIndex) -> Plan | None:
        plan = searcher.next_plan()
        if plan and self._is_slow(folder, plan):
            searcher.store()
            if queued := self.submit(folder, plan, earlier=index):
                print(f"Submitted the next candidates: {queued}.")
                return None
        if not plan:
            searcher.tidy()
        return plan

    def _is_slow(self, folder: Folder, plan: Plan) -> bool:
        ids, found, cpus = plan.cells["id"], folder.shards(), self.backend.cpus_per_task
        missing = int(Coverage(ids, plan.cells["replicates"], all_spans(found)).missing.sum())
        usage = shards.usage_of(found)
        usage = usage[np.isin(usage["cell"], ids)]
        seconds = missing * float(usage["seconds"].sum() / max(usage["replicates"].sum(), 1))
        has_more = missing > cpus and sizing.wanted_tasks(self.backend, seconds) > 1
        return has_more and seconds / cpus > QUICK_SECONDS
