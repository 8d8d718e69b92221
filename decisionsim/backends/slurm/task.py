"""What one task of a Slurm array does: its share of one stage, on all of its CPUs."""

import os
import signal
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from decisionsim.backends.local import local_pool
from decisionsim.backends.slurm.queue import slurm
from decisionsim.backends.slurm.shares import share
from decisionsim.common.errors import RunError, UserError
from decisionsim.engine.driver import Driver
from decisionsim.engine.signals import Stop
from decisionsim.store.folder import Failure, Folder
from decisionsim.store.plan import Plan

FREE_RESTARTS = 3
"""After these, a task requeues only if it got something done, so that it cannot loop for ever."""


@dataclass(frozen=True)
class ArrayTask:
    folder: str
    logs: str
    stage: int
    tasks: int
    fingerprints: dict[str, str]

    def __call__(self, number: int) -> None:
        # Our handlers replace submitit's, which raise inside running code and ignore SIGTERM.
        with Stop() as stop:
            folder, plan = Folder.open(self.folder), Plan.read(Path(self.logs, "plan.zip"))
            missing = np.load(Path(self.logs, f"stage{self.stage}.npy"))
            mine = share(missing, self.tasks, number, whole_cells=bool(plan.precision))
            pool = partial(local_pool, plan)
            driver = Driver(folder, plan, pool, stop, share=mine, prints=self.fingerprints)
            try:
                driver.run([self.stage])
                if not driver.finished and stop.signal == signal.SIGUSR2:
                    _requeue(driver.computed)
            except UserError as error:  # so that status shows the cause
                ids = set(mine["cell"].tolist()) - {int(plan.cells["id"][c]) for c in driver.failed}
                folder.add_failures(dict.fromkeys(ids, Failure(str(error), "")))
                raise
            print(f"Computed {driver.computed:,} replicates; {len(driver.failed):,} cells failed.")
            if not driver.finished or driver.failed:
                # Returning would make submitit report success. After a requeue Slurm is already
                # ending this job, and an error code would only be noise.
                raise SystemExit(int(stop.signal != signal.SIGUSR2))


def _requeue(computed: int) -> None:
    if not computed and int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= FREE_RESTARTS:
        raise RunError("no replicate finished within the time limit: raise backend.time")
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    slurm("scontrol", "requeue", f"{array}_{task}" if array else os.environ["SLURM_JOB_ID"])
