"""One job array, submitted through submitit in a way that no site's defaults can change."""

import io
import math
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm import entry
from decisionsim.backends.slurm.queue import SLURM_TIMEOUT
from decisionsim.common.errors import RunError

WARNING_SECONDS = 15, 120
"""Slurm's warning comes a twentieth of the time limit ahead, within these bounds."""

FREE_RESTARTS = 3
"""After these, a task requeues only if it got something done, so that it cannot loop for ever."""

_INHERITED = r"(SLURMD?|SRUN|SUBMITIT)_(?!CONF|JWT)|SBATCH_(WAIT|ARRAY_INX|ERROR|CLUSTERS)$"
"""The variables of a job that we may be in, and sbatch defaults that cannot suit our jobs."""
_GPU_OPTIONS = "gres", "tres-per-task", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"
_CARRIED = r"PYTHON(PATH|HOME|USERBASE)$|LD_LIBRARY_PATH$|DECISIONSIM_"
"""What this Python needs to start, even at a site that exports nothing to jobs."""
_RECORD_EXIT = (
    'trap : HUP INT TERM USR2; echo 137 >"$0"; "$@"; code=$?; echo $code >"$0"; exit $code'
)
"""Runs a command, and leaves its exit code in a file; that of a kill, if this shell is killed too.

srun's own code will not do: it is 1 once a memory limit has killed any process of the step.
"""
_LOG_NAME = "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_JOB_ID:+_$SLURM_ARRAY_TASK_ID}"


class Refused(RunError):
    """sbatch did not accept a job."""


class Array(NamedTuple):
    call: Callable[[int], None]  # is given the number of its task
    logs: Path  # its name is the job's
    tasks: int


class _Executor(submitit.SlurmExecutor):
    """Its folder is a link, whose name has nothing that submitit would take for a job's id."""

    def __init__(self, link: Path, command: str) -> None:
        super().__init__(link)
        self._command = command

    @property
    def _submitit_command_str(self) -> str:
        return self._command


def python_command(backend: Slurm, logs: Path) -> list[str]:
    """Jobs start on the bare host, so a Python inside an image has to be entered again."""
    if backend.python:
        return shlex.split(backend.python)
    for runtime in ("apptainer", "singularity"):
        if image := os.environ.get(f"{runtime.upper()}_CONTAINER"):
            return [runtime, "exec", "--bind", str(logs.parents[1]), image, sys.executable]
    return [sys.executable]


def _command(backend: Slurm, logs: Path) -> str:
    """Run the task, and requeue it if it asks or was killed, unless its job was cancelled.

    The script does that, since it outlives the task and is outside any container.
    """
    # Without a number of tasks, Slurm starts one for every thread or CPU that it rounds up to.
    launcher = ["srun", "--unbuffered", "--nodes=1", "--ntasks=1", "--export=ALL"]
    launcher.append(f"--cpus-per-task={backend.cpus_per_task}")  # srun does not inherit it
    job = [*python_command(backend, logs), "-u", "-m", entry.__name__, str(logs)]
    run = f'{shlex.join([*launcher, "/bin/sh", "-c", _RECORD_EXIT])} "$exit_file" {shlex.join(job)}'
    return f"""job={_LOG_NAME}
exit_file={shlex.quote(str(logs))}/$job.exit
rm -f "$exit_file"
code=0; {run} || code=$?
if [[ -s $exit_file ]]; then code=$(<"$exit_file"); fi
if ((code == {entry.AGAIN} || (code == 137 && ${{SLURM_RESTART_COUNT:-0}} < {FREE_RESTARTS}))) &&
    [[ $(scontrol show job "$job") == *JobState=RUNNING* ]]; then
    scontrol requeue "$job" || {entry.REFUSED}=1 {run}
fi
rm -f "$exit_file"
exit $code"""


def warning_seconds(backend: Slurm) -> int:
    return min(max(backend.seconds // 20, WARNING_SECONDS[0]), WARNING_SECONDS[1])


def own_options(backend: Slurm) -> dict[str, Any]:
    """``backend.sbatch``, by key."""
    pairs = (option.removeprefix("--").partition("=") for option in backend.sbatch or ())
    return {key: value or True for key, _, value in pairs}


def remote_cluster(backend: Slurm) -> str | None:
    """The cluster that sbatch is told to use. Stages wait for each other, so all take the first."""
    options, variables = own_options(backend), os.environ
    given = options.get("clusters") or options.get("cluster") or variables.get("SBATCH_CLUSTERS")
    first = str(given or variables.get("SLURM_CLUSTERS", "")).partition(",")[0]
    return None if first in ("", "all") else first


def gpu_options(backend: Slurm) -> dict[str, Any]:
    """Ask for one GPU a task, beside any other generic resources, unless the user has asked."""
    given = {key: os.environ.get(_variable_of(key), "") for key in _GPU_OPTIONS}
    given |= own_options(backend)
    if _asks_for_gpus(given):
        return {}
    others = [] if str(given["gres"]).lower() in ("", "none") else [given["gres"]]
    return {"gres": ",".join(["gpu:1", *others])}


def _variable_of(option: str) -> str:
    return f"SBATCH_{option.upper().replace('-', '_')}"


def _asks_for_gpus(options: dict[str, Any]) -> bool:
    return any(
        options.get(key) and (key.startswith("gpus") or re.search(r"\bgpu\b", str(options[key])))
        for key in _GPU_OPTIONS
    )


def _environment(backend: Slurm) -> dict[str, str]:
    """For sbatch, which refuses a job whose options and variables both ask for GPUs."""
    variables = {key: value for key, value in os.environ.items() if not re.match(_INHERITED, key)}
    for key in _GPU_OPTIONS if _asks_for_gpus(own_options(backend)) else ():
        if _asks_for_gpus({key: variables.get(_variable_of(key))}):
            del variables[_variable_of(key)]
    return variables


def submit_array(task: Array, backend: Slurm, after: list[str], needs: dict[str, Any]) -> str:
    """Returns the array's id. ``needs`` are sbatch options that allow for the user's own."""
    logs = task.logs
    options = {k: x for k, x in own_options(backend).items() if k not in ("cluster", "clusters")}
    if cluster := remote_cluster(backend):
        options["clusters"] = cluster
    waits = [f"afterany:{':'.join(after)}" if after else None, options.pop("dependency", None)]
    fixed = {"ntasks": 1, "export": "ALL", "output": _output(logs, task.tasks)}
    if "no-requeue" not in options:
        fixed["requeue"] = True
    carried = [
        f"export {k}={shlex.quote(x)}" for k, x in os.environ.items() if re.match(_CARRIED, k)
    ]
    redirect = f'exec >>{shlex.quote(str(logs))}/"{_LOG_NAME}"_0_log.out 2>&1'
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "logs")
        link.symlink_to(logs)
        executor = _Executor(link, _command(backend, logs))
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
            additional_parameters=fixed | options | needs,
            stderr_to_stdout=True,
            use_srun=False,
            wckey=None,
        )
        try:
            with _careful_sbatch(_environment(backend)), redirect_stderr(io.StringIO()):
                jobs = executor.map_array(task.call, range(task.tasks))
        except (FailedJobError, FailedSubmissionError) as error:
            cause = " ".join(str(error).split())
            if not cause:
                raise RunError(f"sbatch did not answer within {SLURM_TIMEOUT} s") from None
            raise Refused(f"Slurm refused the submission: {cause}") from None
    for leftover in logs.glob(".submission_file_*"):  # links into the scratch folder
        leftover.unlink()
    return str(jobs[0].job_id).partition("_")[0]


def _output(logs: Path, tasks: int) -> str:
    """Slurm's name for a task's log. Its releases read a backslash differently, and new ones would
    make a stray folder. The script's own redirection then has to do."""
    if "\\" in str(logs):
        return os.devnull
    return f"{str(logs).replace('%', '%%')}/{'%A_%a' if tasks > 1 else '%j'}_0_log.out"


@contextmanager
def _careful_sbatch(variables: dict[str, str]) -> Iterator[None]:
    """With a time limit, as sbatch retries for minutes on a full queue; and with the script's
    options on the command line, since variables such as SBATCH_ACCOUNT override a script's."""

    def command(executor: Any, script: Path) -> list[str]:
        lines = re.findall(r"^#SBATCH (.*)", script.read_text(), re.M)
        options = [word for line in lines for word in shlex.split(line, comments=True)]
        return ["timeout", str(SLURM_TIMEOUT), "sbatch", *options, str(script.resolve())]

    def job_id(output: str) -> str:
        """submitit would take the first number after the word job, even in a site's banner."""
        ids = re.findall(r"Submitted batch job (\d+)", output)
        if not (ids := ids or re.findall(r"^(\d+)(?:;\S+)?$", output, re.M)):
            raise RunError(f"sbatch named no job: {' '.join(output.split())}")
        return str(ids[-1])

    with (
        mock.patch.object(submitit.SlurmExecutor, "_make_submission_command", command),
        mock.patch.object(
            submitit.SlurmExecutor, "_get_job_id_from_submission_command", staticmethod(job_id)
        ),
        mock.patch.dict(os.environ, variables, clear=True),
    ):
        yield
