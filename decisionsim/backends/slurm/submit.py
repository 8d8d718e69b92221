"""Submitting a plan to Slurm, as one job array per dependency stage."""

import io
import math
import os
import secrets
import shutil
from contextlib import suppress

import numpy as np

from decisionsim.backends import memory
from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm import records
from decisionsim.backends.slurm.queue import NoSlurm, live_arrays, site_settings, slurm
from decisionsim.backends.slurm.sbatch import Refused, own_options, submit_array, warning_seconds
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

LEAST_WORKER_MEGABYTES = 500
DRIVER_MEGABYTES = 500
MARGIN, MARGIN_OF_A_SAMPLE = 1.5, 2.0
_MEMORY_OPTIONS = {"mem", "mem-per-cpu", "mem-per-gpu", "exclusive"}
_MEMORY_VARIABLES = {"SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU"}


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


def default_megabytes(need: memory.Need, backend: Slurm, site: dict[str, str]) -> int | None:
    """A task's request, unless the user has made one or nothing is measured."""
    is_given = _MEMORY_OPTIONS & own_options(backend).keys() or _MEMORY_VARIABLES & set(os.environ)
    if backend.memory or is_given or not need.megabytes:
        return None
    each = need.megabytes * (MARGIN if need.is_sure else MARGIN_OF_A_SAMPLE)
    request = DRIVER_MEGABYTES + backend.cpus_per_task * max(each, LEAST_WORKER_MEGABYTES)
    if not need.is_sure:  # a larger cell may come, so take no less than the site would give
        for key, count in (("DefMemPerNode", 1), ("DefMemPerCPU", backend.cpus_per_task)):
            if site.get(key, "").isdigit():
                request = max(request, int(site[key]) * count)
    return 100 * math.ceil(request / 100)


def submit(folder: Folder, plan: Plan, backend: Slurm, rerun: list[str]) -> str:
    """Returns what was queued, in words; empty if nothing is missing."""
    stages = _missing_by_stage(folder, plan)
    if not stages:
        return ""
    site, prints = site_settings(), fingerprints(plan)
    if not shutil.which("srun"):
        raise NoSlurm("Slurm is not available here: srun is not on PATH")
    wanted = math.ceil(backend.workers / backend.cpus_per_task) if backend.workers else None
    limits = int(site["MaxArraySize"]), int(site["MaxJobCount"]) // (2 * len(stages))
    most = max(1, min(wanted or backend.array_size, *limits))
    after = sorted(live_arrays(list(folder.records("jobs"))))
    behind = f", behind job {', '.join(after)}" if after else ""
    unfinished = np.unique(np.concatenate([spans["cell"] for spans in stages.values()]))
    megabytes = default_megabytes(memory.need(plan, folder.shards(), unfinished), backend, site)
    devices = {"gres": "gpu:1"} if gpus.wanted_by(plan) else {}

    # The record comes first: jobs are found by name, so none can escape `status` or `cancel`.
    name = f"decisionsim-{secrets.token_hex(5)}"
    record = records.add(folder, name, site["ClusterName"], rerun)
    place, seconds = folder.path.absolute(), backend.seconds - warning_seconds(backend)
    logs, queued = place / "logs" / name, []
    try:
        publish(logs / "plan.zip", plan.to_bytes(with_places=True))
        for stage, missing in stages.items():
            buffer = io.BytesIO()
            np.save(buffer, missing)
            publish(logs / f"stage{stage}.npy", buffer.getvalue())
            tasks = min(most, len(slices(missing, most, whole_cells=bool(plan.precision))))
            task = ArrayTask(str(place), str(logs), stage, tasks, prints, seconds)
            array = None
            if megabytes:
                with suppress(Refused):  # some sites allow no request, or not one so large
                    array = submit_array(task, backend, after, devices | {"mem": f"{megabytes}M"})
            if array is None:
                array, megabytes = submit_array(task, backend, after, devices), None
            after = [array]
            queued.append(f"job {array} ({tasks} tasks)")
    except BaseException:
        with suppress(RunError):
            slurm("scancel", f"--name={name}")
            shutil.rmtree(logs, ignore_errors=True)
            record.unlink()
        raise
    asked = f", with {megabytes:,} MB a task as measured" if megabytes else ""
    return f"{', then '.join(queued)} to {site['ClusterName']}{behind}{asked}"
