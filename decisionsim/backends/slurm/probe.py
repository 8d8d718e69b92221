"""One tiny job that reports what a node sees, and asks to be requeued."""

import json
import os
import platform
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.backends import allocation
from decisionsim.backends.settings import Slurm
from decisionsim.backends.slurm.entry import AGAIN, REFUSED
from decisionsim.backends.slurm.queue import live_tasks, slurm
from decisionsim.backends.slurm.sbatch import remote_cluster, submit_array
from decisionsim.common.atomic import publish
from decisionsim.common.cache import cache_folder
from decisionsim.common.durations import backoff
from decisionsim.common.errors import RunError
from decisionsim.common.release import __version__

POLL_SECONDS = 1.0, 15.0


def facts() -> dict[str, Any]:
    """This machine's name, library versions, CPUs and memory, as ``doctor`` shows them."""
    versions = {"Python": platform.python_version(), "decisionsim": __version__}
    return {
        "host": socket.gethostname(),
        "versions": versions | {name: version(name) for name in ("numpy", "numba", "pyarrow")},
        "cpus": allocation.cpus(),
        "given_cpus": int(os.environ.get("SLURM_JOB_CPUS_PER_NODE", "0").partition("(")[0]),
        "memory": allocation.memory(),
        "workers": allocation.workers(),
        "keeps_cache": not cache_folder().name.startswith("decisionsim-"),
    }


@dataclass(frozen=True)
class ProbeJob:
    """The job: it writes its node's ``facts``, and notes whether it was restarted."""

    logs: Path

    def __call__(self) -> None:
        if REFUSED in os.environ:
            return
        if int(os.environ.get("SLURM_RESTART_COUNT", 0)):
            publish(self.logs / "restarted", b"")
            return
        publish(self.logs / "facts.json", json.dumps(facts()).encode())
        raise SystemExit(AGAIN)


class ProbeResult(NamedTuple):
    """What the job found and printed."""

    facts: dict[str, Any] | None  # if the job got that far
    requeues: bool
    log: str


def try_site(backend: Slurm, folder: Path, seconds: float) -> ProbeResult:
    """Submit the job and wait for it. ``RunError`` if it is refused or takes over ``seconds``."""
    logs, cluster = folder / "logs" / f"decisionsim-{secrets.token_hex(5)}", remote_cluster(backend)
    logs.mkdir(parents=True)
    give_up = time.monotonic() + seconds
    try:
        job = submit_array(ProbeJob(logs), 1, logs, backend)
        print(f"Waiting for job {job}.", flush=True)
        for pause in backoff(*POLL_SECONDS):
            has_run = "facts.json" in os.listdir(logs)
            states = [state for _, state in live_tasks([logs.name], cluster)]
            if not states or (has_run and states == ["PENDING"]):
                break
            if time.monotonic() > give_up:
                raise RunError(
                    f"job {job} is still {states[0].lower()}: try a less busy backend.partition, "
                    "a shorter backend.time, or a longer --wait"
                )
            time.sleep(pause)
    finally:
        with suppress(RunError):
            slurm("scancel", f"--name={logs.name}", cluster=cluster)
    names = os.listdir(logs)  # asking for a name too early would make NFS remember its absence
    found = json.loads((logs / "facts.json").read_text()) if "facts.json" in names else None
    log = "".join(path.read_text(errors="replace") for path in logs.glob("*.out"))
    return ProbeResult(found, bool(states) or "restarted" in names, log)
