"""What a job runs: ``python -m decisionsim.backends.slurm.entry LOGS``."""

import sys

from decisionsim.backends.slurm.submitit_adapter import run_job

AGAIN = 75
"""A task's exit code that asks its batch script for a requeue."""
REFUSED = "DECISIONSIM_REQUEUE_REFUSED"
"""A variable that is set when the batch script calls a task once more, to say so."""

if __name__ == "__main__":
    run_job(sys.argv[1])
