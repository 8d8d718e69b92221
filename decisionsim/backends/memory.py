"""How much memory a plan's workers need, by what has been measured."""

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


class Need(NamedTuple):
    megabytes: float  # of the largest cell measured; 0 if there is none
    is_sure: bool  # whether every cell in question was measured


def _note(plan: Plan) -> Path:
    return cache_folder() / "memory" / plan.id


def remember(plan: Plan, megabytes: float) -> None:
    """Keep a dry run's figure for the submission that follows it, outside the sweep folder."""
    with contextlib.suppress(OSError):
        publish(_note(plan), f"{megabytes:.0f}".encode())


def need(plan: Plan, found: list[Shard], ids: Ints) -> Need:
    """For cells ``ids``, from the stored rows of the plan's tasks and from its dry run."""
    usage = shards.usage_of([shard for shard in found if shard.task in plan.tasks])
    own = np.isin(usage["cell"], ids)
    if np.count_nonzero(own) == len(ids):
        return Need(float(usage["megabytes"][own].max(initial=0)), is_sure=True)
    megabytes = float(usage["megabytes"].max(initial=0))
    with contextlib.suppress(OSError, ValueError):
        megabytes = max(megabytes, float(_note(plan).read_text()))
    return Need(megabytes, is_sure=False)
