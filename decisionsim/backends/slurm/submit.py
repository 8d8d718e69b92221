"""Submitting a plan to Slurm as one job array per dependency stage, and cancelling it."""

import io
import math
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm import records
from decisionsim.backends.slurm.queue import SLURM_TIMEOUT, live_arrays, slurm
from decisionsim.backends.slurm.shares import hands
from decisionsim.backends.slurm.task import ArrayTask
from decisionsim.common.atomic import publish
from decisionsim.common.errors import RunError
from decisionsim.engine import gpus, targets
from decisionsim.engine.batches import fingerprints
from decisionsim.store.coverage import Coverage, spans_of
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan

WARNING_SECONDS = 15, 120
"""Slurm's warning comes a twentieth of the time limit ahead, within these bounds."""


def _warning(backend: Slurm) -> int:
    return int(np.clip(backend.seconds // 20, *WARNING_SECONDS))


def _site() -> dict[str, str]:
    return dict(re.findall(r"^(\w+)\s*= (.*)$", slurm("scontrol", "show", "config"), re.M))


def _missing_by_stage(folder: Folder, plan: Plan) -> dict[int, Any]:
    found = folder.shards(verify=True)
    folder.set_damaged_aside()
    ids = plan.cells["id"]
    holes = Coverage(ids, targets.to_run(plan, found, folder.failures()), all_spans(found))
    cell, start, stop = holes.cell, holes.start, holes.stop
    if plan.precision:  # a cell has one owner, which adds rounds as needed
        cell = np.unique(cell)
        start, stop = 0, np.maximum(plan.precision.max, plan.cells["replicates"][cell])
    spans, stage = spans_of(ids[cell], start, stop), plan.cells["stage"][cell]
    return {int(number): spans[stage == number] for number in np.unique(stage)}


def submit(folder: Folder, plan: Plan, backend: Slurm, rerun: list[str]) -> str:
    """Returns what was queued, in words; empty if nothing is missing."""
    stages = _missing_by_stage(folder, plan)
    if not stages:
        return ""
    site, prints = _site(), fingerprints(plan)
    if not shutil.which("srun"):
        raise RunError("Slurm is not available here: srun is not on PATH")
    wanted = math.ceil(backend.workers / backend.cpus_per_task) if backend.workers else None
    limits = int(site["MaxArraySize"]), int(site["MaxJobCount"]) // (2 * len(stages))
    most = max(1, min(wanted or backend.array_size, *limits))
    after = sorted(live_arrays(list(folder.records("jobs"))))
    behind = f", behind job {', '.join(after)}" if after else ""

    # The record comes first: jobs are found by name, so none can escape `status` or `cancel`.
    name = f"decisionsim-{secrets.token_hex(5)}"
    record = records.add(folder, name, site["ClusterName"], rerun)
    logs, queued = folder.path.absolute() / "logs" / name, []
    try:
        publish(logs / "plan.zip", plan.to_bytes())
        for stage, missing in stages.items():
            buffer = io.BytesIO()
            np.save(buffer, missing)
            publish(logs / f"stage{stage}.npy", buffer.getvalue())
            tasks = min(most, len(hands(missing, most, whole_cells=bool(plan.precision))))
            task = ArrayTask(
                str(folder.path.absolute()),
                str(logs),
                stage,
                tasks,
                prints,
                backend.seconds - _warning(backend),
            )
            after = [_submit_array(logs, name, backend, after, task, gpus.wanted_by(plan))]
            queued.append(f"job {after[0]} ({tasks} tasks)")
    except BaseException:
        with suppress(RunError):
            slurm("scancel", f"--name={name}")
            shutil.rmtree(logs, ignore_errors=True)
            record.unlink()
        raise
    return f"{', then '.join(queued)} to {site['ClusterName']}{behind}"


def _submit_array(
    logs: Path, name: str, backend: Slurm, after: list[str], task: ArrayTask, on_gpu: bool
) -> str:
    extra: dict[str, Any] = {"requeue": True} | ({"gres": "gpu:1"} if on_gpu else {})
    for option in backend.sbatch or ():
        key, _, value = option.removeprefix("--").partition("=")
        extra[key] = value or True
    waits = [f"afterany:{':'.join(after)}"] * bool(after) + [extra.pop("dependency", None)]
    executor = submitit.SlurmExecutor(logs)
    executor.update_parameters(
        job_name=name,
        partition=backend.partition,
        account=backend.account,
        qos=backend.qos,
        constraint=backend.constraint,
        time=math.ceil(backend.seconds / 60),
        mem=backend.memory and backend.memory.upper().removesuffix("B"),
        cpus_per_task=backend.cpus_per_task,
        srun_args=[f"--cpus-per-task={backend.cpus_per_task}"],  # srun does not inherit it
        array_parallelism=backend.throttle or task.tasks,
        signal_delay_s=_warning(backend),
        dependency=",".join(filter(None, waits)) or None,
        setup=list(backend.setup or ()),
        additional_parameters=extra,
        stderr_to_stdout=True,
        wckey=None,
    )
    try:
        with _careful_sbatch(), redirect_stderr(io.StringIO()):
            jobs = executor.map_array(task, range(task.tasks))
    except (FailedJobError, FailedSubmissionError) as error:
        cause = " ".join(str(error).split()) or f"sbatch did not answer within {SLURM_TIMEOUT} s"
        raise RunError(f"Slurm refused the submission: {cause}") from None
    return str(jobs[0].job_id).partition("_")[0]


@contextmanager
def _careful_sbatch() -> Iterator[None]:
    """With a time limit, as sbatch retries for minutes on a full queue; and without the variables
    of any job that we are in, which the new jobs would inherit."""

    def command(executor: Any, script: Path) -> list[str]:
        return ["timeout", str(SLURM_TIMEOUT), "sbatch", str(script)]

    inherited = r"(SLURMD?|SRUN|SUBMITIT)_(?!CONF|JWT|CLUSTERS)"
    variables = {key: value for key, value in os.environ.items() if not re.match(inherited, key)}
    with (
        mock.patch.object(submitit.SlurmExecutor, "_make_submission_command", command),
        mock.patch.dict(os.environ, variables, clear=True),
    ):
        yield


def cancel(folder: Folder) -> list[str]:
    """Cancel the folder's live jobs on this cluster, and return their ids."""
    submissions = list(folder.records("jobs"))
    if not submissions:
        return []
    cluster = _site()["ClusterName"]
    if submissions[-1]["cluster"] != cluster:
        raise RunError(f"the jobs were submitted to {submissions[-1]['cluster']}, not to {cluster}")
    # The last stage goes first, or cancelling an earlier one would let it start.
    arrays = sorted(live_arrays([s for s in submissions if s["cluster"] == cluster]), key=int)[::-1]
    if arrays:
        slurm("scancel", *arrays)
    return arrays
