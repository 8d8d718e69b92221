"""Submitting a plan to Slurm, as one job array per dependency stage."""

import io
import pickle
import secrets
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from decisionsim.backends import measured_cost
from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm import records, sizing, stage_snapshot
from decisionsim.backends.slurm.claim_files import ClaimFiles
from decisionsim.backends.slurm.queue import NoSlurm, Refused, live_arrays, site_settings, slurm
from decisionsim.backends.slurm.sbatch import gpu_options, remote_cluster, submit_array
from decisionsim.backends.slurm.search_job import SearchJob
from decisionsim.backends.slurm.shares import chunk_count, slices
from decisionsim.backends.slurm.stage_snapshot import FolderIndex
from decisionsim.backends.slurm.task import SAMPLE_FILE, ArrayTask, check_only
from decisionsim.common.arrays import Records
from decisionsim.common.atomic import publish
from decisionsim.common.errors import RunError
from decisionsim.contract.code.input_watch import variable_digests
from decisionsim.engine import gpus, targets
from decisionsim.engine.batches import fingerprints
from decisionsim.engine.check_sample import Sample
from decisionsim.store import failures
from decisionsim.store.coverage import SPAN, Coverage, spans_of
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan


def _missing_by_stage(folder: Folder, plan: Plan, index: FolderIndex) -> dict[int, Records]:
    ids, found = plan.cells["id"], index.shards
    settled = np.concatenate([all_spans(found), failures.spans(index.failed_since(folder))])
    counts = targets.to_run(plan, found, folder.failures() if plan.precision else ())
    holes = Coverage(ids, counts, settled)
    cell, start, stop = holes.cell, holes.start, holes.stop
    if plan.precision:  # a cell has one owner, which adds rounds as needed
        cell = np.unique(cell)
        stop = np.maximum(plan.precision.max, plan.cells["replicates"][cell])
        start = np.zeros_like(stop)
    spans, stage = spans_of(ids[cell], start, stop), plan.cells["stage"][cell]
    return {int(number): spans[stage == number] for number in np.unique(stage)}


def submit(
    folder: Folder,
    plan: Plan,
    backend: Slurm,
    rerun: list[str],
    sample: Sample | None = None,
    earlier: FolderIndex | None = None,
) -> str:
    """Submit what the folder lacks of the plan. Returns what was queued, in words, or ``""``.

    The tasks check ``sample`` first; if nothing is missing, one task does only that. A task passes
    the index of its own submission as ``earlier``. Then failures are not retried, and nothing is
    queued unless that submission got something done.
    """
    index = FolderIndex.of(folder, plan, earlier)
    stages = _missing_by_stage(folder, plan, index)
    probes = sample.probes if sample and not earlier else []
    is_searching = bool(plan.search and plan.search.replicates_left)
    if not (stages or probes or is_searching) or (earlier and index.settled <= earlier.settled):
        return ""
    plan.variables = plan.variables or variable_digests()
    if remote := remote_cluster(backend):  # a variable may have named it, which jobs do not get
        backend = replace(backend, sbatch=(*(backend.sbatch or ()), f"--clusters={remote}"))
    site = site_settings(remote)
    if not shutil.which("srun"):
        raise NoSlurm("Slurm is not available here: srun is not on PATH")
    cluster = site["ClusterName"]
    after = sorted(live_arrays([s for s in folder.records("jobs") if s["cluster"] == cluster]))
    missing = np.concatenate([np.empty(0, SPAN), *stages.values()])
    cells = np.r_[missing["cell"], plan.cells["id"][[probe.cell for probe in probes]]]
    need = measured_cost.of(plan, index.shards, np.unique(cells))
    replicates, on_gpu = int((missing["stop"] - missing["start"]).sum()), gpus.wanted_by(plan)
    most = sizing.wanted_tasks(backend, need.seconds * replicates, replicates if on_gpu else 0)
    most = min(most, sizing.site_limit(site, len(stages) or 1))
    is_whole = bool(plan.precision)
    sizes = {n: min(most, len(slices(x, most, whole_cells=is_whole))) for n, x in stages.items()}
    megabytes = sizing.default_megabytes(need, backend, site)

    # Some sites allow no memory request, or few jobs a user, and only a refusal shows that.
    submission = _Submission(folder, plan, backend, rerun, cluster, index, stages, after, sample)
    refusals: list[Refused] = []
    for halvings in range(max(sizes.values(), default=1).bit_length()):
        tasks = {stage: min(size, max(sizes.values()) >> halvings) for stage, size in sizes.items()}
        for request in dict.fromkeys([megabytes, None]):
            options = gpu_options(backend) if on_gpu else {}
            options |= {"mem": f"{request}M"} if request else {}
            try:
                queued = submission.queue(tasks, options)
            except Refused as refusal:
                refusals.append(refusal)
                continue
            text = f"{', then '.join(queued)} to {cluster}"
            text += f", behind job {', '.join(after)}" if after else ""
            text += f", with {request:,} MB a task as measured" if request else ""
            return text + (" (Slurm refused a larger array)" if halvings else "")
    raise refusals[-1]


def _leave_to_search(*_: Any, **__: Any) -> str:
    """What a search's array leaves undone is seen to by the job that waits for it."""
    return ""


class _Submission(NamedTuple):
    folder: Folder
    plan: Plan
    backend: Slurm
    rerun: list[str]
    cluster: str
    found: FolderIndex
    stages: dict[int, Records]
    after: list[str]
    sample: Sample | None

    def queue(self, tasks: dict[int, int], options: dict[str, Any]) -> list[str]:
        """Submit all stages, or leave nothing behind."""
        folder, plan, backend, rerun, cluster, found, stages, after, sample = self
        # The record comes first: jobs are found by name, so none can escape `status` or `cancel`.
        name, remote = f"decisionsim-{secrets.token_hex(5)}", remote_cluster(backend)
        prints, again = fingerprints(plan), partial(submit, backend=backend, rerun=rerun)
        rest = _leave_to_search if plan.search else again
        record = records.add(folder, name, cluster, rerun, remote=bool(remote))
        logs, queued = folder.path.absolute() / "logs" / name, []
        try:
            publish(logs / "plan.zip", plan.to_bytes(with_places=True))
            publish(logs / SAMPLE_FILE, pickle.dumps(sample))
            found.save(logs)
            is_searching = bool(plan.search and (stages or plan.search.replicates_left))
            if not stages and ((sample and sample.probes) or not is_searching):
                job = submit_array(partial(check_only, logs), 1, logs, backend, after, options)
                after = [job]
                queued.append(f"job {job}")
            for stage, missing in stages.items():
                buffer = io.BytesIO()
                np.save(buffer, missing)
                publish(logs / f"stage{stage}.npy", buffer.getvalue())
                chunks = chunk_count(missing, tasks[stage], whole_cells=bool(plan.precision))
                chunks = 1 if gpus.wanted_by(plan) else chunks  # a GPU needs large batches
                ClaimFiles(logs, stage, chunks).create(tasks[stage])
                stage_snapshot.place_of(logs, stage).mkdir()
                task = ArrayTask(logs, stage, tasks[stage], chunks, prints, backend, rest)
                after = [submit_array(task, task.tasks, logs, backend, after, options)]
                queued.append(f"job {after[0]} ({task.tasks} tasks)")
            if is_searching:
                call = SearchJob(logs, backend, again)
                job = submit_array(call, 1, logs, backend, after, options)
                queued.append(f"job {job} (the rest of the search)")
        except BaseException:
            with suppress(RunError):
                slurm("scancel", f"--name={name}", cluster=remote)
                shutil.rmtree(logs, ignore_errors=True)
                record.unlink()
            raise
        return queued
