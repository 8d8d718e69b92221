"""Which stored cells later work has replaced."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from decisionsim.store.plan import GROUPS, Plan


def superseded(plan: Plan, plans: Sequence[Plan]) -> Any:
    """Which cells of ``plan`` used code or input that a later plan has replaced."""
    versions = {key: code.version for each in plans for key, code in each.code.items()}
    files = {label: digests for each in plans for label, digests in each.files.items()}
    gone = {digest for digests in plan.files.values() for digest in digests}
    gone -= {digest for label in plan.files for digest in files[label]}
    old_code = {key for key, code in plan.code.items() if code.version != versions[key]}
    stale = np.zeros(len(plan.cells), bool)
    if gone or old_code:
        old_part = np.array([part.code in old_code for part in plan.parts] + [False])
        old_input = np.array([not gone.isdisjoint(each.values()) for each in plan.input_sets])
        stale = old_input[plan.cells["inputs"]]
        for group in GROUPS:
            stale |= old_part[plan.cells[group]]
        for index, needs in sorted(plan.needs.items()):  # a cell comes after those it reads
            stale[index] |= any(stale[need[0]] for need in needs)
    return stale
