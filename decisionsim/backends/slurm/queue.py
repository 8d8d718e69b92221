"""Asking Slurm about a folder's jobs."""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable
from typing import Any

from decisionsim.common.errors import RunError

JOB_NAME = r"decisionsim-\w+"
SLURM_TIMEOUT = 30
_FILTERS = r"SQUEUE_|SCANCEL_|SLURM_CLUSTERS$"
"""A user's defaults, which would hide our jobs or show finished ones."""
_NOT_SET_UP = "Could not establish a configuration source|Unable to process configuration file"


class NoSlurm(RunError):
    """This machine lacks Slurm's commands, or has them and belongs to no cluster."""


class Refused(RunError):
    """sbatch did not accept a job."""


def slurm(*command: str, cluster: str | None = None) -> str:
    """Run one of Slurm's commands, here or for another ``cluster``. A failure quotes its cause."""
    name, *arguments = command
    if not shutil.which(name):
        raise NoSlurm(f"Slurm is not available here: {name} is not on PATH")
    if cluster:
        arguments.insert(0, f"--clusters={cluster}")
    variables = {key: value for key, value in os.environ.items() if not re.match(_FILTERS, key)}
    try:
        done = subprocess.run(
            [name, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=SLURM_TIMEOUT,
            env=variables,
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"{name} did not answer within {SLURM_TIMEOUT} s") from None
    if done.returncode:
        said = re.sub(rf"(?m)^{name}: (error: |fatal: )?", "", done.stderr or done.stdout)
        if re.search(_NOT_SET_UP, said):
            raise NoSlurm("Slurm is not available here: this machine belongs to no cluster")
        raise RunError(f"{name} failed: {' '.join(said.split()).removesuffix('.')}")
    return done.stdout


def remote_of(submission: dict[str, Any]) -> str | None:
    """The cluster's name, if it was reached with ``--clusters``."""
    return str(submission["cluster"]) if submission.get("remote") else None


def live_tasks(names: Iterable[str], cluster: str | None = None) -> list[tuple[str, str]]:
    """The array and state of each unfinished task.

    Jobs are found by their name, which is random: Slurm reuses ids, but this does not repeat.
    """
    ours = sorted({name for name in names if re.fullmatch(JOB_NAME, name)})
    if not ours:
        return []
    return _squeue(f"--name={','.join(ours)}", "%F", cluster)


def tasks_of(array: str) -> list[tuple[int, str]]:
    """The number and state of each unfinished task of one array."""
    return [(int(number), state) for number, state in _squeue(f"--jobs={array}", "%K")]


def _squeue(which: str, field: str, cluster: str | None = None) -> list[tuple[str, str]]:
    """A numeric field and the state of each task. What a site's wrapper adds is passed over."""
    query = ["--noheader", "--all", "--array", which, f"--format=task:{field}:%T"]
    return re.findall(r"^task:(\d+):(\w+)\s*$", slurm("squeue", *query, cluster=cluster), re.M)


def _by_cluster(submissions: list[dict[str, Any]]) -> dict[str | None, list[dict[str, Any]]]:
    groups: dict[str | None, list[dict[str, Any]]] = {}
    for each in submissions:
        groups.setdefault(remote_of(each), []).append(each)
    return groups


def live_arrays(submissions: list[dict[str, Any]]) -> dict[str, Counter[str]]:
    """For each unfinished array of ``submissions``, its tasks by state. A cluster is asked once."""
    arrays: dict[str, Counter[str]] = {}
    for cluster, group in _by_cluster(submissions).items():
        for array, state in live_tasks((str(each["name"]) for each in group), cluster):
            arrays.setdefault(array, Counter())[state.lower()] += 1
    return arrays


def site_settings(cluster: str | None = None) -> dict[str, str]:
    """Slurm's configuration, by key."""
    text = slurm("scontrol", "show", "config", cluster=cluster)
    return {key: value.strip() for key, value in re.findall(r"^(\w+)\s*= (.*)$", text, re.M)}


def cancel_arrays(submissions: list[dict[str, Any]]) -> list[str]:
    """Cancel the live jobs of ``submissions`` that can be reached, and return their ids."""
    cancelled = []
    for remote, group in _by_cluster(submissions).items():
        cluster = remote or site_settings()["ClusterName"]
        if group[-1] is submissions[-1] and group[-1]["cluster"] != cluster:
            raise RunError(f"the jobs were submitted to {group[-1]['cluster']}, not to {cluster}")
        # The last stage goes first, or cancelling an earlier one would let it start.
        arrays = sorted(live_arrays([s for s in group if s["cluster"] == cluster]), key=int)[::-1]
        if arrays:
            slurm("scancel", *arrays, cluster=remote)
        cancelled += arrays
    return cancelled
