"""How much memory and time a plan's replicates need, by what has been measured."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.atomic import publish
from decisionsim.common.cache import cache_folder
from decisionsim.store import shards
from decisionsim.store.plan import Plan
from decisionsim.store.shards import Shard


class MeasuredCost(NamedTuple):
    """The memory and time that replicates are expected to take."""

    megabytes: float  # of the largest cell measured; 0 if there is none
    is_sure: bool  # whether every cell in question was measured
    seconds: float = 0.0  # of a typical replicate; 0 if there is no measure


def _note(plan: Plan) -> Path:
    return cache_folder() / "memory" / plan.id


def remember(plan: Plan, megabytes: float, seconds: float) -> None:
    """Keep a dry run's figures for the submission that follows it, outside the sweep folder."""
    with contextlib.suppress(OSError):
        publish(_note(plan), f"{megabytes:.0f} {seconds}".encode())


def of(plan: Plan, found: list[Shard], ids: Ints) -> MeasuredCost:
    """The cost of the cells ``ids``, from the stored rows of the plan's tasks and its dry run."""
    usage = shards.usage_of([shard for shard in found if shard.task in plan.tasks])
    own = np.isin(usage["cell"], ids)
    each = usage["seconds"] / usage["replicates"]
    if len(ids) and np.count_nonzero(own) == len(ids):
        return MeasuredCost(
            float(usage["megabytes"][own].max(initial=0)), True, float(each[own].mean())
        )
    megabytes, seconds = float(usage["megabytes"].max(initial=0)), 0.0
    if (
        own.any() and np.count_nonzero(own) >= len(ids) / 2
    ):  # other cells say too little about these
        seconds = float(each[own].mean())
    elif plan.search and (tried := np.isin(usage["cell"], plan.cells["id"])).any():
        seconds = float(each[tried].mean())
    with contextlib.suppress(OSError, ValueError):
        sampled, seconds = map(float, _note(plan).read_text().split())
        megabytes = max(megabytes, sampled)
    return MeasuredCost(megabytes, False, seconds)
