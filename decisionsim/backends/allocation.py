"""How many workers fit into what this process was given, which may be far less than the machine."""

import os
from pathlib import Path

WORKER_BYTES = 400_000_000
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
HASH_SEED = {"PYTHONHASHSEED": "0"}
"""Gives a set of text the same order in every worker."""
CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
NO_LIMIT = 2**60
"""Version 1 of cgroups writes a huge number, or -1, where version 2 writes ``max``."""


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _cgroups(controller: str) -> list[Path]:
    """This process's groups of either version, and all above them: a login quota is a parent's."""
    groups = [CGROUP]
    for line in _words(MEMBERSHIP):
        controllers, _, place = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(place.lstrip("/"))
            groups += [CGROUP / controllers / each for each in (own, *own.parents)]
    return groups


def _limits(group: Path, *names: str) -> list[int]:
    """The numbers in a group's files, or none if they set no limit."""
    words = [word for name in names for word in _words(group / name)]
    return list(map(int, words)) if all(x.isdigit() and int(x) < NO_LIMIT for x in words) else []


def _slurm_number(*names: str) -> list[int]:
    return [int(os.environ[name]) for name in names if os.environ.get(name, "").isdigit()][:1]


def cpus() -> int:
    """The CPUs that this process may use, by its affinity, its cgroups and Slurm."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [usable or 1, *_slurm_number("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")]
    for group in _cgroups("cpu"):
        if quota := _limits(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            limits.append(quota[0] // quota[1])
    return max(1, min(limits))


def memory() -> int | None:
    """The memory limit in bytes, by cgroups and Slurm, if there is one."""
    megabytes = _slurm_number("SLURM_MEM_PER_NODE")
    megabytes += [each * cpus() for each in _slurm_number("SLURM_MEM_PER_CPU")]
    limits = [mb << 20 for mb in megabytes if mb]
    for group in _cgroups("memory"):
        limits += _limits(group, "memory.max", "memory.limit_in_bytes")
    return min(limits, default=None)


def workers() -> int:
    """One for each CPU, or fewer if the memory limit would not hold them."""
    limit = memory()
    return max(1, min(cpus(), limit // WORKER_BYTES)) if limit else cpus()
