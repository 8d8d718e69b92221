"""Submitting and running a job array with submitit. No other module uses its private names.

They are those of submitit 1.5.
"""

import io
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import submitit
from submitit.core.submission import process_job
from submitit.core.utils import FailedJobError, FailedSubmissionError, JobPaths

from decisionsim.backends.slurm.queue import SLURM_TIMEOUT, Refused
from decisionsim.common.errors import RunError


class _Executor(submitit.SlurmExecutor):
    """Runs our own script, and calls sbatch without the variables ``unset``."""

    def __init__(self, folder: Path, script: str, unset: Sequence[str]) -> None:
        super().__init__(folder)
        self._script, self._unset = script, unset

    @property
    def _submitit_command_str(self) -> str:
        return self._script

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        """sbatch gets a time limit, as it retries for minutes on a full queue; and the script's
        options on its command line, since variables such as SBATCH_ACCOUNT override a script's."""
        lines = re.findall(r"^#SBATCH (.*)", submission_file_path.read_text(), re.M)
        options = [word for line in lines for word in shlex.split(line, comments=True)]
        without = [word for name in self._unset for word in ("-u", name)]
        sbatch = ["sbatch", *options, str(submission_file_path.resolve())]
        return ["env", *without, "timeout", str(SLURM_TIMEOUT), *sbatch]

    @staticmethod
    def _get_job_id_from_submission_command(string: bytes | str) -> str:
        """submitit would take the first number after the word job, even in a site's banner."""
        output = os.fsdecode(string)
        ids = re.findall(r"Submitted batch job (\d+)", output)
        if not (ids := ids or re.findall(r"^(\d+)(?:;\S+)?$", output, re.M)):
            raise RunError(f"sbatch named no job: {' '.join(output.split())}")
        return str(ids[-1])


def submit(
    call: Callable[[], None],
    tasks: int,
    logs: Path,
    script: str,
    unset: Sequence[str],
    parameters: dict[str, Any],
) -> str:
    """Submit ``script`` with submitit's ``parameters``, and return the job's id.

    In each of the job's ``tasks``, ``run_job(logs)`` then makes the ``call``. An array goes as one
    job, since submitit would submit its own with an executor of the plain class.
    """
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "logs")  # its name has no %j, which submitit would take for an id
        link.symlink_to(logs)
        executor = _Executor(link, script, unset)
        executor.update_parameters(**parameters)
        try:
            with redirect_stderr(io.StringIO()):
                job = executor.submit(call)
        except (FailedJobError, FailedSubmissionError) as error:
            if not (cause := " ".join(str(error).split())):
                raise RunError(f"sbatch did not answer within {SLURM_TIMEOUT} s") from None
            raise Refused(f"Slurm refused the submission: {cause}") from None
        for number in range(tasks if tasks > 1 else 0):
            own = JobPaths(link, f"{job.job_id}_{number}").submitted_pickle
            own.symlink_to(job.paths.submitted_pickle.name)
    for leftover in logs.glob(".submission_file_*"):  # links into the scratch folder
        leftover.unlink()
    return str(job.job_id)


def run_job(logs: str) -> None:
    """Make the call that was submitted for this task.

    submitit takes ``%a`` or ``%j`` in its folder's name for a job's id, and cannot escape them. So
    it is given the folder by another name, that of an open descriptor.
    """
    process_job(f"/proc/self/fd/{os.open(logs, os.O_RDONLY)}")
