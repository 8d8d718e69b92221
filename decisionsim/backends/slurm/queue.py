"""Asking Slurm about a folder's jobs."""

import re
import shutil
import subprocess
from collections import Counter
from typing import Any

from decisionsim.backends.slurm.records import JOB_NAME
from decisionsim.common.errors import RunError

SLURM_TIMEOUT = 30


class NoSlurm(RunError):
    """This machine lacks Slurm's commands."""


def slurm(*command: str) -> str:
    """Run one of Slurm's commands. A failure quotes its cause."""
    if not shutil.which(command[0]):
        raise NoSlurm(f"Slurm is not available here: {command[0]} is not on PATH")
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=SLURM_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} did not answer within {SLURM_TIMEOUT} s") from None
    if done.returncode:
        raise RunError(f"{command[0]} failed: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout


def live_arrays(submissions: list[dict[str, Any]]) -> dict[str, Counter[str]]:
    """For each unfinished array of ``submissions``, its tasks by state. One query covers all.

    Jobs are found by their name, which is random: Slurm reuses ids, but this does not repeat.
    """
    names = {s["name"] for s in submissions if re.fullmatch(JOB_NAME, str(s["name"]))}
    if not names:
        return {}
    query = ["--noheader", "--all", "--array", f"--name={','.join(sorted(names))}"]
    arrays: dict[str, Counter[str]] = {}
    for line in slurm("squeue", *query, "--format=%F %T").splitlines():
        array, state = line.split()
        arrays.setdefault(array, Counter())[state.lower()] += 1
    return arrays


def site_settings() -> dict[str, str]:
    return dict(re.findall(r"^(\w+)\s*= (.*)$", slurm("scontrol", "show", "config"), re.M))


def cancel_arrays(submissions: list[dict[str, Any]]) -> list[str]:
    """Cancel the live jobs of ``submissions`` on this cluster, and return their ids."""
    if not submissions:
        return []
    cluster = site_settings()["ClusterName"]
    if submissions[-1]["cluster"] != cluster:
        raise RunError(f"the jobs were submitted to {submissions[-1]['cluster']}, not to {cluster}")
    # The last stage goes first, or cancelling an earlier one would let it start.
    arrays = sorted(live_arrays([s for s in submissions if s["cluster"] == cluster]), key=int)[::-1]
    if arrays:
        slurm("scancel", *arrays)
    return arrays
