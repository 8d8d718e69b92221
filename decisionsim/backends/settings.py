"""The ``backend.*`` parameters. Their defaults live here, so that resuming needs no config tree."""

import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from decisionsim.common.durations import seconds_in
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import Params, param


class Backend(Params):
    workers: int | None = param(
        "workers that run at once; null is one for each CPU allowed",
        default=None,
        min=1,
        max=100_000,
    )


class Local(Backend):
    """Processes on this machine."""

    def __post_init__(self) -> None:
        if self.workers and self.workers > 1024:
            raise InputError(f"backend.workers={self.workers} is not allowed: use at most 1024")


class Ray(Backend):
    """Long-lived Ray actors, in a private Ray on this machine or on a running cluster."""

    address: str | None = param("HOST:PORT of a cluster's head, or auto", default=None)


class Slurm(Backend):
    """Job arrays, submitted with submitit. The command returns at once."""

    workers: int | None = param(
        "CPUs of all array tasks together; if set, it decides array_size",
        default=None,
        min=1,
        max=1_000_000,
    )
    partition: str | None = param("sbatch --partition", default=None)
    account: str | None = param("sbatch --account", default=None)
    qos: str | None = param("sbatch --qos", default=None)
    constraint: str | None = param("sbatch --constraint", default=None)
    time: str = param("time limit of one array task, such as 4h; it then requeues", default="1h")
    memory: str | None = param(
        "memory of one array task, such as 4G; null follows what was measured", default=None
    )
    cpus_per_task: int = param("workers in one array task", default=1, min=1, max=1024)
    array_size: int | None = param(
        "the largest number of array tasks; null follows the estimate and the time limit",
        default=None,
        min=1,
        max=100_000,
    )
    throttle: int | None = param("array tasks that may run at once", default=None, min=1)
    setup: tuple[str, ...] | None = param("shell lines that each task runs first", default=None)
    python: str | None = param(
        "the command that starts Python on a node, such as 'apptainer exec x.sif python'; "
        "null is this Python, in its Apptainer image if it has one",
        default=None,
    )
    sbatch: tuple[str, ...] | None = param(
        "further sbatch options, each as '--key=value'", default=None
    )

    def __post_init__(self) -> None:
        seconds_in("backend.time", self.time, least="1m")
        if self.memory is not None and not re.fullmatch(r"\d+[KMGT]B?", self.memory.upper()):
            raise InputError(
                f"backend.memory={self.memory} is not allowed: use a unit, such as 800M or 4G"
            )
        try:
            shlex.split(self.python or "")
        except ValueError as error:
            raise InputError(f"backend.python={self.python} is not a command: {error}") from None
        for option in self.sbatch or ():
            if not re.fullmatch(r"--[a-z-]+(=.+)?", option):
                raise InputError(f"backend.sbatch holds {option}: write --key or --key=value")

    @property
    def seconds(self) -> int:
        """The time limit of one task."""
        return math.ceil(seconds_in("backend.time", self.time, least="1m"))


BACKENDS: dict[str, type[Backend]] = {kind.name: kind for kind in (Local, Ray, Slurm)}


def backend_from(values: Mapping[str, Any]) -> Backend:
    """The back end with ``values``: its ``name``, and any parameters without ``backend.``."""
    name = values.get("name")
    if name not in BACKENDS:
        raise InputError(f"a backend profile needs one of the names {', '.join(BACKENDS)}")
    kind = BACKENDS[name]
    if unknown := values.keys() - kind.fields().keys() - {"name"}:
        key = min(unknown)
        owners = [other for other, each in BACKENDS.items() if key in each.fields()]
        hint = f"add backend={owners[0]}" if owners else suggest(key, kind.fields())
        raise InputError(f"backend={name} has no key backend.{key}: {hint}")
    values = {key: None if value == [] else value for key, value in values.items()}
    return kind.build(values, "backend.")
