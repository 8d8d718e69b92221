"""Try a site with one tiny job, before a large sweep. Each problem comes with its remedy.

decisionsim doctor
decisionsim doctor backend=mysite --folder /scratch/me
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.backends.allocation import WORKER_BYTES
from decisionsim.backends.settings import Ray, Slurm, backend_from
from decisionsim.backends.slurm import probe, sizing
from decisionsim.backends.slurm.queue import Refused, site_settings
from decisionsim.backends.slurm.records import LAST_LINES
from decisionsim.backends.slurm.sbatch import remote_cluster
from decisionsim.common import cli
from decisionsim.common.durations import seconds_in
from decisionsim.common.errors import InputError
from decisionsim.resume import backend_values


class Check(NamedTuple):
    """One line of the doctor's answer."""

    text: str
    remedy: str = ""  # for a problem


def _machine(facts: dict[str, Any], wanted_cpus: int) -> Iterator[Check]:
    versions = ", ".join(f"{name} {number}" for name, number in facts["versions"].items())
    yield Check(f"{facts['host']} has {versions}")
    memory = f"{facts['memory'] >> 20:,} MB" if facts["memory"] else "no memory limit"
    text = f"{facts['cpus']} CPUs and {memory} allow {facts['workers']} workers"
    if facts["workers"] < min(facts["cpus"], wanted_cpus):
        megabytes = (wanted_cpus + 1) * WORKER_BYTES // 10**6
        yield Check(text, f"set backend.memory={megabytes}M or more")
    elif facts["cpus"] < wanted_cpus:
        yield Check(text, f"set backend.cpus_per_task={facts['cpus']}")
    elif wanted_cpus and facts["given_cpus"] > 2 * wanted_cpus:  # a core may have two threads
        given = facts["given_cpus"]
        yield Check(f"{text}, but the job holds {given}", f"set backend.cpus_per_task={given}")
    else:
        yield Check(text)
    if not facts["keeps_cache"]:
        yield Check(
            "the cache folder cannot be written, so every task compiles anew",
            "set DECISIONSIM_CACHE_DIR to a folder that can, for Slurm in backend.setup",
        )


def _slurm(backend: Slurm, folder: Path, seconds: float) -> Iterator[Check]:
    site = site_settings(remote_cluster(backend))
    yield Check(
        f"Slurm {site.get('SLURM_VERSION', '')} on {site['ClusterName']} takes arrays of up to "
        f"{sizing.site_limit(site):,} tasks"
    )
    with tempfile.TemporaryDirectory(
        prefix=".decisionsim-doctor-", dir=folder, ignore_cleanup_errors=True
    ) as scratch:
        try:
            facts, requeues, log = probe.try_site(backend, Path(scratch).absolute(), seconds)
        except Refused as refusal:
            remedy = "check backend.partition, account, qos, time and memory against sinfo"
            yield Check(str(refusal), remedy)
            return
    if not log and not facts:
        remedy = "keep sweeps on a file system that the nodes share, and name it with --folder"
        yield Check(f"the job wrote nothing to {folder.absolute()}", remedy)
    elif not facts:
        lines = "".join(f"\n    {line}" for line in log.strip().splitlines()[-LAST_LINES:])
        remedy = "install where the nodes can see it, or mend backend.setup or backend.python"
        yield Check(f"Python did not start decisionsim on the node:{lines}", remedy)
    else:
        yield Check(f"the nodes can write to {folder.absolute()}")
        yield from _machine(facts, backend.cpus_per_task)
        if facts["versions"] != (here := probe.facts()["versions"]):
            remedy = "make backend.python and backend.setup lead to this environment"
            yield Check(f"this machine has other versions: {here}", remedy)
        if requeues:
            yield Check("jobs can requeue themselves")
        else:
            remedy = "choose a backend.time that a task can finish in, or it has to queue anew"
            yield Check("the job could not requeue itself", remedy)


@cli.command
def main(arguments: list[str]) -> int:
    """Run ``decisionsim doctor``."""
    parser = cli.Parser("doctor", __doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="backend keys")
    parser.add_argument("--folder", type=Path, default=Path(), help="where your sweeps will be")
    parser.add_argument("--wait", default="30m", metavar="TIME", help="for the job; default 30m")
    parser.add_config_dir()
    options = parser.parse_intermixed_args(arguments)
    if other := [x for x in options.overrides if not x.lstrip("+").startswith("backend")]:
        raise InputError(f"doctor takes only backend keys, not {other[0]}")
    if not options.folder.is_dir():
        raise InputError(f"--folder {options.folder} is not a folder")
    backend = backend_from(backend_values(options.overrides, options.config_dir))
    if isinstance(backend, Ray):
        raise InputError("doctor tries Slurm or this machine: try Ray with a small sweep")
    if isinstance(backend, Slurm):
        checks = _slurm(backend, options.folder, seconds_in("--wait", options.wait, least="1s"))
    else:
        checks = _machine(probe.facts(), wanted_cpus=0)
    problems = 0
    for text, remedy in checks:
        print(f"problem: {text}\n  remedy: {remedy}" if remedy else f"ok: {text}", flush=True)
        problems += bool(remedy)
    return int(problems > 0)


if __name__ == "__main__":
    sys.exit(main())
