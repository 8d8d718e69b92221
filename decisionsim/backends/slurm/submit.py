"""Submitting a plan to Slurm, as one job array per dependency stage."""

import io
import secrets
import shutil
from contextlib import suppress
from typing import Any

import numpy as np

from decisionsim.backends import memory
from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm import records, sizing
from decisionsim.backends.slurm.queue import NoSlurm, live_arrays, site_settings, slurm
from decisionsim.backends.slurm.sbatch import Array, Refused, remote_cluster, submit_array
from decisionsim.backends.slurm.shares import slices
from decisionsim.backends.slurm.task import ArrayTask
from decisionsim.common.arrays import Records
from decisionsim.common.atomic import publish
from decisionsim.common.errors import RunError
from decisionsim.engine import gpus, targets
from decisionsim.engine.batches import fingerprints
from decisionsim.store.coverage import Coverage, spans_of
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan


def _missing_by_stage(folder: Folder, plan: Plan) -> dict[int, Records]:
    found = folder.shards(verify=True)
    folder.set_damaged_aside()
    ids = plan.cells["id"]
    holes = Coverage(ids, targets.to_run(plan, found, folder.failures()), all_spans(found))
    cell, start, stop = holes.cell, holes.start, holes.stop
    if plan.precision:  # a cell has one owner, which adds rounds as needed
        cell = np.unique(cell)
        stop = np.maximum(plan.precision.max, plan.cells["replicates"][cell])
        start = np.zeros_like(stop)
    spans, stage = spans_of(ids[cell], start, stop), plan.cells["stage"][cell]
    return {int(number): spans[stage == number] for number in np.unique(stage)}


def submit(folder: Folder, plan: Plan, backend: Slurm, rerun: list[str]) -> str:
    """Returns what was queued, in words; empty if nothing is missing."""
    stages = _missing_by_stage(folder, plan)
    if not stages:
        return ""
    remote = remote_cluster(backend)
    site = site_settings(remote)
    if not shutil.which("srun"):
        raise NoSlurm("Slurm is not available here: srun is not on PATH")
    cluster = site["ClusterName"]
    after = sorted(live_arrays([s for s in folder.records("jobs") if s["cluster"] == cluster]))
    missing = np.concatenate(list(stages.values()))
    need = memory.need(plan, folder.shards(), np.unique(missing["cell"]))
    seconds = need.seconds * float((missing["stop"] - missing["start"]).sum())
    most = min(sizing.wanted_tasks(backend, seconds), sizing.site_limit(site, len(stages)))
    is_whole = bool(plan.precision)
    sizes = {n: min(most, len(slices(x, most, whole_cells=is_whole))) for n, x in stages.items()}
    megabytes = sizing.default_megabytes(need, backend, site)

    # Some sites allow no memory request, or few jobs a user, and only a refusal shows that.
    refusals: list[Refused] = []
    for halvings in range(max(sizes.values()).bit_length()):
        tasks = {stage: min(size, max(sizes.values()) >> halvings) for stage, size in sizes.items()}
        for request in dict.fromkeys([megabytes, None]):
            options = {"gres": "gpu:1"} if gpus.wanted_by(plan) else {}
            options |= {"mem": f"{request}M"} if request else {}
            try:
                queued = _queue(
                    folder, plan, backend, rerun, cluster, stages, tasks, after, options
                )
            except Refused as refusal:
                refusals.append(refusal)
                continue
            text = f"{', then '.join(queued)} to {cluster}"
            text += f", behind job {', '.join(after)}" if after else ""
            text += f", with {request:,} MB a task as measured" if request else ""
            return text + (" (Slurm refused a larger array)" if halvings else "")
    raise refusals[-1]


def _queue(
    folder: Folder,
    plan: Plan,
    backend: Slurm,
    rerun: list[str],
    cluster: str,
    stages: dict[int, Records],
    tasks: dict[int, int],
    after: list[str],
    options: dict[str, Any],
) -> list[str]:
    """Submit all stages, or leave nothing behind."""
    # The record comes first: jobs are found by name, so none can escape `status` or `cancel`.
    name, remote = f"decisionsim-{secrets.token_hex(5)}", remote_cluster(backend)
    record = records.add(folder, name, cluster, rerun, remote=bool(remote))
    place, prints = folder.path.absolute(), fingerprints(plan)
    logs, queued = place / "logs" / name, []
    try:
        publish(logs / "plan.zip", plan.to_bytes(with_places=True))
        for stage, missing in stages.items():
            buffer = io.BytesIO()
            np.save(buffer, missing)
            publish(logs / f"stage{stage}.npy", buffer.getvalue())
            task = ArrayTask(str(place), str(logs), stage, tasks[stage], prints, backend, rerun)
            after = [submit_array(Array(task, logs, task.tasks), backend, after, options)]
            queued.append(f"job {after[0]} ({task.tasks} tasks)")
    except BaseException:
        with suppress(RunError):
            slurm("scancel", f"--name={name}", cluster=remote)
            shutil.rmtree(logs, ignore_errors=True)
            record.unlink()
        raise
    return queued
