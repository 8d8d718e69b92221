"""A folder's plans without their superseded cells, and without all that only those cells used."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from decisionsim.common.arrays import Bools
from decisionsim.store.parts import renumbered
from decisionsim.store.plan import GROUPS, Plan
from decisionsim.store.superseding import Currency


def current_plans(plans: Sequence[Plan]) -> list[Plan]:
    """A plan that loses cells gets another id, and one that loses them all is left out."""
    stale = Currency(plans).stale
    if not any(each.any() for each in stale):
        return list(plans)
    current = [
        _only(plan, ~own) if own.any() else replace(plan)
        for plan, own in zip(plans, stale, strict=True)
        if plan.cells["asked"][~own].any()
    ]
    covariates = _covariates(plans, current)
    is_order_lost = any(each.any() for each in Currency(current).stale)  # with an edit's undoing
    for plan in current:
        plan.people = covariates if plan is current[-1] else {}
        plan.follows = [] if is_order_lost else plan.follows
    return current


def _covariates(plans: Sequence[Plan], current: list[Plan]) -> dict[str, dict[str, dict[str, Any]]]:
    """The latest ones, which results show, of the participants who have a current cell."""
    columns = [block.columns for plan in current for block in plan.parts.blocks]
    labels, people = (
        {str(x) for own in columns for x in own.get(k, ())} for k in ("data", "participant")
    )
    return {
        label: {k: {who: x for who, x in own.items() if who in people} for k, own in table.items()}
        for plan in plans
        for label, table in plan.people.items()
        if label in labels
    }


def _only(plan: Plan, kept: Bools) -> Plan:
    """Its notes go too, as they may speak of any participant."""
    cells, position = plan.cells[kept], (kept.cumsum() - 1).tolist()
    used, ranks = renumbered(np.stack([cells[group] for group in GROUPS]), len(plan.parts))
    for group, rank in zip(GROUPS, ranks, strict=True):
        cells[group] = rank
    parts = plan.parts.take(used)
    used, cells["inputs"] = renumbered(cells["inputs"], len(plan.input_sets))
    input_sets = [plan.input_sets[at] for at in used]
    digests = {digest for each in input_sets for digest in each.values()}
    old_inputs = {digest for each in plan.input_sets for digest in each.values()} - digests
    old_code = {x.code for x in plan.parts.blocks} - {x.code for x in parts.blocks}
    files = {k: x for k, x in plan.files.items() if not (x and old_inputs.issuperset(x))}
    old_labels = set(map(plan.file_label, plan.files)) - set(map(plan.file_label, files))
    return replace(
        plan,
        cells=cells,
        parts=parts,
        code={name: x for name, x in plan.code.items() if name not in old_code},
        tasks={name: x for name, x in plan.tasks.items() if name not in old_code},
        needs={
            position[reader]: [(position[cell], count, columns) for cell, count, columns in needs]
            for reader, needs in plan.needs.items()
            if kept[reader]
        },
        inputs={digest: x for digest, x in plan.inputs.items() if digest not in old_inputs},
        input_sets=input_sets,
        files=files,
        homes={name: x for name, x in plan.homes.items() if name not in old_labels},
        notes={},
        search=None,
    )
