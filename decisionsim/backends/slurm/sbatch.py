"""One job array, submitted through submitit in a way that no site's defaults can change."""

import io
import math
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any
from unittest import mock

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm.queue import SLURM_TIMEOUT
from decisionsim.backends.slurm.task import ArrayTask
from decisionsim.common.errors import RunError

WARNING_SECONDS = 15, 120
"""Slurm's warning comes a twentieth of the time limit ahead, within these bounds."""

_INHERITED = r"(SLURMD?|SRUN|SUBMITIT)_(?!CONF|JWT|CLUSTERS)|SBATCH_(WAIT|ARRAY_INX|ERROR)$"
"""The variables of a job that we may be in, and sbatch defaults that cannot suit our jobs."""
_CARRIED = r"PYTHON(PATH|HOME|USERBASE)$|LD_LIBRARY_PATH$|DECISIONSIM_"
"""What this Python needs to start, even at a site that exports nothing to jobs."""
_LOG_NAME = "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_JOB_ID:+_$SLURM_ARRAY_TASK_ID}"


class Refused(RunError):
    """sbatch did not accept a job."""


class _Executor(submitit.SlurmExecutor):
    """submitit takes ``%a`` or ``%j`` in its folder's name for a job's id, and cannot escape them.

    So it is given the folder by other names: a link here, and an open descriptor on the node.
    """

    def __init__(self, link: Path, launcher: list[str]) -> None:
        super().__init__(link)
        with_folder = ["/bin/sh", "-c", 'exec "$@" 9<"$0"', str(link.readlink())]
        job = [sys.executable, "-u", "-m", "submitit.core._submit", "/proc/self/fd/9"]
        self._command = shlex.join([*launcher, *with_folder, *job])

    @property
    def _submitit_command_str(self) -> str:
        return self._command


def warning_seconds(backend: Slurm) -> int:
    return min(max(backend.seconds // 20, WARNING_SECONDS[0]), WARNING_SECONDS[1])


def own_options(backend: Slurm) -> dict[str, Any]:
    """``backend.sbatch``, by key."""
    pairs = (option.removeprefix("--").partition("=") for option in backend.sbatch or ())
    return {key: value or True for key, _, value in pairs}


def submit_array(
    task: ArrayTask, backend: Slurm, after: list[str], defaults: dict[str, Any]
) -> str:
    """Returns the array's id. ``defaults`` are sbatch options, which the user's own replace."""
    logs, options = Path(task.logs), own_options(backend)
    waits = [f"afterany:{':'.join(after)}" if after else None, options.pop("dependency", None)]
    # Without a number of tasks, Slurm starts one for every thread or CPU that it rounds up to.
    fixed = {"ntasks": 1, "requeue": True, "export": "ALL", "output": _output(logs, task.tasks)}
    launcher = ["srun", "--unbuffered", "--nodes=1", "--ntasks=1", "--export=ALL"]
    launcher.append(f"--cpus-per-task={backend.cpus_per_task}")  # srun does not inherit it
    carried = [
        f"export {k}={shlex.quote(x)}" for k, x in os.environ.items() if re.match(_CARRIED, k)
    ]
    redirect = f'exec >>{shlex.quote(str(logs))}/"{_LOG_NAME}"_0_log.out 2>&1'
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "logs")
        link.symlink_to(logs)
        executor = _Executor(link, launcher)
        executor.update_parameters(
            job_name=logs.name,
            partition=backend.partition,
            account=backend.account,
            qos=backend.qos,
            constraint=backend.constraint,
            time=math.ceil(backend.seconds / 60),
            mem=backend.memory and backend.memory.upper().removesuffix("B"),
            cpus_per_task=backend.cpus_per_task,
            array_parallelism=backend.throttle or task.tasks,
            signal_delay_s=warning_seconds(backend),
            dependency=",".join(filter(None, waits)) or None,
            setup=[redirect, *carried, *(backend.setup or ())],
            additional_parameters=fixed | defaults | options,
            stderr_to_stdout=True,
            use_srun=False,
            wckey=None,
        )
        try:
            with _careful_sbatch(), redirect_stderr(io.StringIO()):
                jobs = executor.map_array(task, range(task.tasks))
        except (FailedJobError, FailedSubmissionError) as error:
            cause = " ".join(str(error).split())
            if not cause:
                raise RunError(f"sbatch did not answer within {SLURM_TIMEOUT} s") from None
            raise Refused(f"Slurm refused the submission: {cause}") from None
    for leftover in logs.glob(".submission_file_*"):  # links into the scratch folder
        leftover.unlink()
    return str(jobs[0].job_id).partition("_")[0]


def _output(logs: Path, tasks: int) -> str:
    """Slurm's name for a task's log. With a backslash in it, Slurm fills in no job id."""
    if "\\" in str(logs):
        return str(logs / "slurm.out").replace("\\", "\\\\")
    return f"{str(logs).replace('%', '%%')}/{'%A_%a' if tasks > 1 else '%j'}_0_log.out"


@contextmanager
def _careful_sbatch() -> Iterator[None]:
    """With a time limit, as sbatch retries for minutes on a full queue; and with the script's
    options on the command line, since variables such as SBATCH_ACCOUNT override a script's."""

    def command(executor: Any, script: Path) -> list[str]:
        lines = re.findall(r"^#SBATCH (.*)", script.read_text(), re.M)
        options = [word for line in lines for word in shlex.split(line, comments=True)]
        return ["timeout", str(SLURM_TIMEOUT), "sbatch", *options, str(script.resolve())]

    variables = {key: value for key, value in os.environ.items() if not re.match(_INHERITED, key)}
    with (
        mock.patch.object(submitit.SlurmExecutor, "_make_submission_command", command),
        mock.patch.dict(os.environ, variables, clear=True),
    ):
        yield
