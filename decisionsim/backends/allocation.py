"""How many workers fit into what this process was given, which may be far less than the machine."""

import os
from pathlib import Path

WORKER_BYTES = 400_000_000
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
CGROUP = Path("/sys/fs/cgroup")


def _cgroup_numbers(name: str) -> list[int]:
    try:
        words = (CGROUP / name).read_text().split()
    except OSError:
        return []
    return [] if "max" in words else list(map(int, words))


def _slurm_number(*names: str) -> list[int]:
    return [int(os.environ[name]) for name in names if os.environ.get(name, "").isdigit()][:1]


def cpus() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [usable or 1, *_slurm_number("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")]
    if quota := _cgroup_numbers("cpu.max"):
        limits.append(quota[0] // quota[1])
    return max(1, min(limits))


def memory() -> int | None:
    """The limit in bytes, if there is one."""
    megabytes = _slurm_number("SLURM_MEM_PER_NODE")
    megabytes += [each * cpus() for each in _slurm_number("SLURM_MEM_PER_CPU")]
    return min([mb << 20 for mb in megabytes if mb] + _cgroup_numbers("memory.max"), default=None)


def workers() -> int:
    limit = memory()
    return max(1, min(cpus(), limit // WORKER_BYTES)) if limit else cpus()
