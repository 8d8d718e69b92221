"""What one task of a Slurm array does: its share of one stage, on all of its CPUs."""

import os
import signal
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from decisionsim.backends.local import local_pool
from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm.entry import AGAIN, REFUSED
from decisionsim.backends.slurm.records import DONE
from decisionsim.backends.slurm.sbatch import FREE_RESTARTS, warning_seconds
from decisionsim.backends.slurm.shares import share
from decisionsim.common.errors import RunError, UserError
from decisionsim.engine.driver import Driver, Share
from decisionsim.engine.progress import duration
from decisionsim.engine.signals import Stop
from decisionsim.store import failures
from decisionsim.store.coverage import Coverage, Index, spans_of
from decisionsim.store.failures import Failed, Failure
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan

EARLY_SECONDS = 90
"""Slurm may warn a minute early, and a task takes a while to start."""
STRIKES = 2
"""A cell without any row is given up once this many replicates have each used up a time limit."""


@dataclass(frozen=True)
class ArrayTask:
    folder: str
    logs: str
    stage: int
    tasks: int
    fingerprints: dict[str, str]
    backend: Slurm
    rerun: list[str]

    def __call__(self, number: int) -> None:
        if REFUSED in os.environ:
            raise RunError("this site does not requeue jobs: resume the sweep")
        began, restarts = time.monotonic(), int(os.environ.get("SLURM_RESTART_COUNT", 0))
        # Our handlers replace submitit's, which raise inside running code and ignore SIGTERM.
        with Stop() as stop:
            folder, plan = Folder.open(self.folder), Plan.read(Path(self.logs, "plan.zip"))
            missing = np.load(Path(self.logs, f"stage{self.stage}.npy"))
            spans = share(missing, self.tasks, number, whole_cells=bool(plan.precision))
            name = f"{Path(self.logs).name}-{self.stage}-{number}"
            mine = Share(spans, self.fingerprints, name, is_restart=restarts > 0)
            driver = Driver(folder, plan, partial(local_pool, plan), stop, mine)
            earlier = len(driver.failed)
            try:
                driver.run()
            except UserError as error:  # so that status shows the cause
                why = Failure(str(error), cause="untried")
                folder.add_failures(_rest(mine, driver.failed, why), name)
                raise
            failed = sum(each.stop - each.start for each in driver.failed)
            ending = DONE if driver.finished else "Stopped"
            print(f"{ending}: computed {driver.computed:,} replicates; {failed:,} failed.")
            if not driver.finished:
                lived, seconds = time.monotonic() - began, self.backend.seconds
                is_limit = lived > seconds - warning_seconds(self.backend) - EARLY_SECONDS
                is_limit &= stop.signal == signal.SIGUSR2
                blamed = is_limit and _blame_time_limit(folder, plan, mine, driver, lived)
                has_advanced = driver.computed or blamed or len(driver.failed) > earlier
                if not has_advanced and restarts >= FREE_RESTARTS:
                    raise RunError("no replicate finished in the time limit: raise backend.time")
            if not driver.finished or failed:  # returning would make submitit report success
                raise SystemExit(1 if driver.finished else AGAIN)


def _rest(mine: Share, failed: list[Failed], failure: Failure) -> list[Failed]:
    """The share's replicates that have no failure yet. Where there is a row, none stands."""
    ids, cell = np.unique(mine.spans["cell"], return_inverse=True)
    counts = np.zeros(len(ids), np.int64)
    np.maximum.at(counts, cell, mine.spans["stop"])
    others = Coverage(ids, counts, mine.spans)
    taken = spans_of(ids[others.cell], others.start, others.stop), failures.spans(failed)
    rest = Coverage(ids, counts, np.concatenate(taken))
    return [
        Failed._make((*x, failure))
        for x in spans_of(ids[rest.cell], rest.start, rest.stop).tolist()
    ]


def _blame_time_limit(
    folder: Folder, plan: Plan, mine: Share, driver: Driver, lived: float
) -> bool:
    """Fail the replicates that had the task's whole time, since a restart would give no more."""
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
    if not new:
        return False
    failed, with_rows = driver.failed + new, Index(all_spans(folder.shards())["cell"])
    untried = Failure(f"not tried, as its cell has no row, and {why.message}", cause="untried")
    for cell_id in {each.cell_id for each in new}:
        strikes = sum(x.cell_id == cell_id and x.failure.cause == "timeout" for x in failed)
        if strikes >= STRIKES and with_rows.find(np.array([cell_id], np.uint64))[0] < 0:
            spans = mine.spans[mine.spans["cell"] == cell_id]
            new += _rest(mine._replace(spans=spans), failed, untried)
    folder.add_failures(new, mine.name)
    return True
