"""What a job runs: ``python -m decisionsim.backends.slurm.entry LOGS``.

submitit takes ``%a`` or ``%j`` in its folder's name for a job's id, and cannot escape them. So it
is given the folder by another name, that of an open descriptor.
"""

import os
import sys

from submitit.core.submission import process_job

AGAIN = 75
"""A task's exit code that asks its batch script for a requeue."""
REFUSED = "DECISIONSIM_REQUEUE_REFUSED"
"""A variable that is set when the batch script calls a task once more, to say so."""

if __name__ == "__main__":
    process_job(f"/proc/self/fd/{os.open(sys.argv[1], os.O_RDONLY)}")
