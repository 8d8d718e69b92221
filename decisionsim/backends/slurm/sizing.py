"""How many tasks an array has, and how much memory each asks for."""

import math
import os
import re

from decisionsim.backends.measured_cost import MeasuredCost
from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm.sbatch import own_options
from decisionsim.engine import gpus

UNMEASURED_TASKS = 32
MOST_TASKS = 1_000
"""Unless the user asks for more."""
PART_OF_LIMIT = 1 / 6
TASK_SECONDS = 120, 1800
"""A task is sized to last that part of its time limit, within these bounds."""
LEAST_WORKER_MEGABYTES = 500
DRIVER_MEGABYTES = 500
MARGIN, MARGIN_OF_A_SAMPLE = 1.5, 2.0
_MEMORY_OPTIONS = {"mem", "mem-per-cpu", "mem-per-gpu", "exclusive"}
_MEMORY_VARIABLES = {"SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU"}


def site_limit(site: dict[str, str], stages: int = 1) -> int:
    """The most tasks in one array. Half of the controller's places are left to other users."""
    limits = [int(site["MaxArraySize"]), int(site["MaxJobCount"]) // (2 * stages)]
    limits += map(int, re.findall(r"max_array_tasks=(\d+)", site.get("SchedulerParameters", "")))
    return max(1, min(limits))


def wanted_tasks(backend: Slurm, seconds: float, gpu_replicates: int = 0) -> int:
    """The array's size for ``seconds`` of work on one CPU, which is 0 if that is not known.

    Work for GPUs gets no more cards than it can fill, as a card that is not full is no quicker.
    """
    if backend.workers:
        return math.ceil(backend.workers / backend.cpus_per_task)
    if backend.array_size:
        return backend.array_size
    each = min(max(backend.seconds * PART_OF_LIMIT, TASK_SECONDS[0]), TASK_SECONDS[1])
    tasks = math.ceil(seconds / each / backend.cpus_per_task) or UNMEASURED_TASKS
    return min(tasks, math.ceil(gpu_replicates / gpus.BATCH_REPLICATES) or MOST_TASKS, MOST_TASKS)


def default_megabytes(need: MeasuredCost, backend: Slurm, site: dict[str, str]) -> int | None:
    """The memory to ask for a task; ``None`` if the user has asked, or nothing is measured."""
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
