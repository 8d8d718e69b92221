"""What one task of a Slurm array does: chunks of one stage, on all of its CPUs."""

import os
import pickle
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from decisionsim.backends.local import local_pool
from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm import shares, stage_snapshot
from decisionsim.backends.slurm.claim_files import ClaimFiles, create_once
from decisionsim.backends.slurm.entry import AGAIN, REFUSED
from decisionsim.backends.slurm.queue import slurm, tasks_of
from decisionsim.backends.slurm.records import DONE
from decisionsim.backends.slurm.sbatch import FREE_RESTARTS, warning_seconds
from decisionsim.backends.slurm.task_folder import TaskFolder
from decisionsim.backends.slurm.work_stealing import ALL_WATCHED, WorkStealer
from decisionsim.common.arrays import Records
from decisionsim.common.errors import RunError, UserError, warn
from decisionsim.engine.check_sample import Sample
from decisionsim.engine.driver import Driver
from decisionsim.engine.progress import duration
from decisionsim.engine.signals import Stop
from decisionsim.store import failures, unfinished
from decisionsim.store.coverage import Coverage, spans_of
from decisionsim.store.failures import Failed, Failure
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan

EARLY_SECONDS = 90
"""Slurm may warn a minute early, and a task takes a while to start."""
COMPLETING_PAUSES = 1, 2, 4, 8, 15, 15, 15, 15, 15
"""Seconds between looks at the queue. Slurm gives a job 30 s to end, and then runs its epilog."""
STRIKES = 2
"""A cell without any row is given up once this many replicates have each used up a time limit."""
CHECKPOINTED_RESTARTS = 30
"""Up to this many, a task requeues for a replicate that saves files. It may never read them."""
SAMPLE_FILE = "sample.pickle"


def _sample_in(logs: Path) -> Sample | None:
    """The stored rows that a submission's tasks check."""
    sample: Sample | None = pickle.loads((logs / SAMPLE_FILE).read_bytes())
    return sample


def check_only(logs: Path) -> None:
    """The call of a job that has nothing to compute, and checks stored rows."""
    with Stop() as stop:
        folder, plan = Folder.open(logs.parents[1]), Plan.read(logs / "plan.zip")
        driver = Driver(folder, plan, partial(local_pool, plan), stop, sample=_sample_in(logs))
        driver.run()
    print(*driver.notes, DONE, sep="\n")


@dataclass(frozen=True)
class ArrayTask:
    """The call that every task of one stage's array makes. It travels as a pickle."""

    logs: Path
    stage: int
    tasks: int
    chunks: int  # of each task
    fingerprints: dict[str, str]
    backend: Slurm
    submit: Callable[..., str]  # takes the folder, the plan, sample= and earlier=, an index

    def __call__(self) -> None:
        number = int(os.environ.get("SLURM_ARRAY_TASK_ID", 0))
        # Our handlers replace submitit's, which raise inside running code and ignore SIGTERM.
        with Stop() as stop:
            claim_files = ClaimFiles(self.logs, self.stage, self.chunks)
            folder, plan = Folder.open(self.logs.parents[1]), Plan.read(self.logs / "plan.zip")
            if os.environ.pop(REFUSED, None):
                self._resubmit(folder, plan)
                return
            has_failures = self._work(number, folder, plan, claim_files, stop)
        if has_failures:  # returning would make submitit report success
            raise SystemExit(1)

    def _work(
        self, number: int, folder: Folder, plan: Plan, claim_files: ClaimFiles, stop: Stop
    ) -> bool:
        """Returns whether replicates failed. If told to stop, it exits and asks for a requeue."""
        began, is_whole = time.monotonic(), bool(plan.precision)
        if not (snapshot := stage_snapshot.obtain(folder, plan, self.logs, self.stage, stop)):
            raise SystemExit(AGAIN)
        missing = np.load(self.logs / f"stage{self.stage}.npy")

        def chunks_of(task: int) -> list[Records]:
            spans = shares.share(missing, self.tasks, task, whole_cells=is_whole)
            return shares.chunks(spans, self.chunks, whole_cells=is_whole)

        task_folder, ids = TaskFolder(folder.path, self.logs, snapshot), plan.cells["id"]
        share = WorkStealer(
            claim_files,
            task_folder,
            number,
            self.tasks,
            chunks_of,
            ids,
            snapshot.stored,
            self.fingerprints,
        )
        sample = _sample_in(self.logs)
        sample = sample and sample.part(number, self.tasks)
        driver = Driver(task_folder, plan, partial(local_pool, plan), stop, share, sample)
        try:
            driver.run()
            lived, seconds = time.monotonic() - began, self.backend.seconds
            is_limit = lived > seconds - warning_seconds(self.backend) - EARLY_SECONDS
            is_limit &= stop.signal == signal.SIGUSR2 and not driver.finished
            restarts, saving = int(os.environ.get("SLURM_RESTART_COUNT", 0)), set()
            if not driver.finished and restarts < CHECKPOINTED_RESTARTS:
                saving = unfinished.saved_since(folder.path, share.spans, time.time() - lived)
            blamed = is_limit and _blame_time_limit(task_folder, plan, share, driver, lived, saving)
        except UserError as error:  # so that status shows the cause; other tasks may still try
            why = Failure(str(error), cause="untried")
            folder.add_failures(_rest(share.answerable_for, share.inherited + driver.failed, why))
            raise
        finally:
            share.release(for_good=driver.finished)
        failed = sum(each.stop - each.start for each in driver.failed)
        ending = DONE if driver.finished else "Stopped"
        print(
            *driver.notes,
            f"{ending}: computed {driver.computed:,} replicates; {failed:,} failed.",
            sep="\n",
        )
        if not driver.finished:
            has_advanced = driver.computed or blamed or failed or saving
            if stop.signal == signal.SIGUSR2 and not has_advanced and restarts >= FREE_RESTARTS:
                raise RunError("no replicate finished in the time limit: raise backend.time")
            raise SystemExit(AGAIN)
        try:
            self._leave(folder, plan, claim_files, share, stop)
        except RunError as error:  # as in a container without Slurm's commands
            warn(str(error))
        return bool(failed)

    def _leave(
        self, folder: Folder, plan: Plan, claim_files: ClaimFiles, share: WorkStealer, stop: Stop
    ) -> None:
        """The last task to end removes the claim files or, if work remains, submits that."""
        is_done = self.tasks <= ALL_WATCHED and share.sees_all_done()
        if not is_done:
            if not self._is_last(claim_files, stop):
                return
            is_done = all(
                len(claim_files.listing(x).done) == self.chunks for x in range(self.tasks)
            )
        if is_done:
            claim_files.close()
            if self.tasks > 1:
                with suppress(RunError):  # none may be pending
                    slurm("scancel", "--state=PENDING", os.environ["SLURM_ARRAY_JOB_ID"])
            return
        # An earlier stage that is still open has seen to this itself, or the user cancelled it.
        earlier = {ClaimFiles(self.logs, stage, 0).path.name for stage in range(self.stage)}
        if not stop.signal and not earlier.intersection(os.listdir(self.logs)):
            self._resubmit(folder, plan)

    def _is_last(self, claim_files: ClaimFiles, stop: Stop) -> bool:
        """Whether no other task will do any more work.

        Slurm shows a task as completing both when it ends and when it is being requeued, so only
        its next state tells. One that stays so counts as ended: a further submission waits for it.
        """
        pauses = iter(COMPLETING_PAUSES)
        while self.tasks > 1:
            states = set()
            for task, state in tasks_of(os.environ["SLURM_ARRAY_JOB_ID"]):
                if not ((report := claim_files.report_of(task)) and report.state == "left"):
                    states.add(state)
            if states - {"COMPLETING"}:
                return False
            if not states or stop.signal or not (pause := next(pauses, 0)):
                break
            time.sleep(pause)
        return True

    def _resubmit(self, folder: Folder, plan: Plan) -> None:
        """Once for a submission, and only if that got something done."""
        if create_once(claim := self.logs / "resubmitted"):
            queued = ""
            try:
                queued = self.submit(
                    folder,
                    plan,
                    sample=_sample_in(self.logs),
                    earlier=stage_snapshot.FolderIndex.load(self.logs, folder),
                )
            finally:
                if not queued:
                    claim.unlink()
            print(f"Submitted what is left: {queued}." if queued else "Nothing was resubmitted.")


def _rest(spans: Records, failed: list[Failed], failure: Failure) -> list[Failed]:
    """The replicates of ``spans`` that have no failure yet. Where there is a row, none stands."""
    ids, cell = np.unique(spans["cell"], return_inverse=True)
    counts = np.zeros(len(ids), np.int64)
    np.maximum.at(counts, cell, spans["stop"])
    others = Coverage(ids, counts, spans)
    taken = spans_of(ids[others.cell], others.start, others.stop), failures.spans(failed)
    rest = Coverage(ids, counts, np.concatenate(taken))
    return [
        Failed._make((*x, failure))
        for x in spans_of(ids[rest.cell], rest.start, rest.stop).tolist()
    ]


def _blame_time_limit(
    folder: Folder,
    plan: Plan,
    share: WorkStealer,
    driver: Driver,
    lived: float,
    saving: set[tuple[int, int]],
) -> bool:
    """Fail the replicates that had the task's whole time, but for those ``saving`` files."""
    why = Failure(
        f"it did not finish within the time limit, in {duration(lived)}: "
        "raise backend.time, or set timeout= to fail such replicates sooner",
        cause="timeout",
    )
    new = [
        Failed(int(plan.cells["id"][flight.call.cell]), flight.call.start, flight.call.stop, why)
        for flight in driver.stalled
        if flight.call and flight.is_first and flight.seconds > lived / 2
    ]
    new = [each for each in new if (each.cell_id, each.start) not in saving]
    if not new:
        return False
    failed, spans = share.inherited + driver.failed + new, share.answerable_for
    with_rows = np.concatenate([all_spans(folder.shards()), share.stored])["cell"]
    untried = Failure(f"not tried, as its cell has no row, and {why.message}", cause="untried")
    for cell_id in {each.cell_id for each in new}:
        strikes = sum(x.cell_id == cell_id and x.failure.cause == "timeout" for x in failed)
        if strikes >= STRIKES and np.uint64(cell_id) not in with_rows:
            new += _rest(spans[spans["cell"] == np.uint64(cell_id)], failed, untried)
    folder.add_failures(new)
    return True
