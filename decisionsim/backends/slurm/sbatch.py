"""The batch script and sbatch options of one job array, which no site's defaults can change."""

import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm import entry, submitit_adapter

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


def python_command(backend: Slurm, logs: Path) -> list[str]:
    """The command that starts Python in a job. One inside an image enters that image again."""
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
    """How long before its time limit a task is told to store its work."""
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


def _unwanted_variables(backend: Slurm) -> list[str]:
    """Those that sbatch must not see. It refuses options and variables that both ask for GPUs."""
    names = [name for name in os.environ if re.match(_INHERITED, name)]
    for key in _GPU_OPTIONS if _asks_for_gpus(own_options(backend)) else ():
        if _asks_for_gpus({key: os.environ.get(_variable_of(key))}):
            names.append(_variable_of(key))
    return names


def submit_array(
    call: Callable[[], None],
    tasks: int,
    logs: Path,
    backend: Slurm,
    after: Sequence[str] = (),
    needs: Mapping[str, Any] = {},
) -> str:
    """Submit ``tasks`` tasks that each make the ``call``, and return the array's id.

    The job is named after its directory, ``logs``, and waits for the jobs ``after``. ``needs`` are
    sbatch options that already allow for the user's own.
    """
    options = {k: x for k, x in own_options(backend).items() if k not in ("cluster", "clusters")}
    if cluster := remote_cluster(backend):
        options["clusters"] = cluster
    waits = [f"afterany:{':'.join(after)}" if after else None, options.pop("dependency", None)]
    fixed = {"ntasks": 1, "export": "ALL", "output": _output(logs, tasks)}
    if "no-requeue" not in options:
        fixed["requeue"] = True
    carried = [
        f"export {k}={shlex.quote(x)}" for k, x in os.environ.items() if re.match(_CARRIED, k)
    ]
    redirect = f'exec >>{shlex.quote(str(logs))}/"{_LOG_NAME}"_0_log.out 2>&1'
    if tasks > 1:
        fixed["array"] = f"0-{tasks - 1}%{min(backend.throttle or tasks, tasks)}"
    parameters = {
        "job_name": logs.name,
        "partition": backend.partition,
        "account": backend.account,
        "qos": backend.qos,
        "constraint": backend.constraint,
        "time": math.ceil(backend.seconds / 60),
        "mem": backend.memory and backend.memory.upper().removesuffix("B"),
        "cpus_per_task": backend.cpus_per_task,
        "signal_delay_s": warning_seconds(backend),
        "dependency": ",".join(filter(None, waits)) or None,
        "setup": [redirect, *carried, *(backend.setup or ())],
        "additional_parameters": {**fixed, **options, **needs},
        "stderr_to_stdout": True,
        "use_srun": False,
        "wckey": None,
    }
    script, unset = _command(backend, logs), _unwanted_variables(backend)
    return submitit_adapter.submit(call, tasks, logs, script, unset, parameters)


def _output(logs: Path, tasks: int) -> str:
    """Slurm's name for a task's log. Its releases read a backslash differently, and new ones would
    make a stray folder. The script's own redirection then has to do."""
    if "\\" in str(logs):
        return os.devnull
    return f"{str(logs).replace('%', '%%')}/{'%A_%a' if tasks > 1 else '%j'}_0_log.out"
