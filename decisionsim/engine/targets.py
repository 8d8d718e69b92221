"""How many replicates a plan wants of each cell, given the rows so far.

That is a fixed number, unless the plan runs to a precision. Then a cell's count doubles whenever
replicates 0 to n - 1 have all run, and their rows leave its interval too wide. Nothing else enters,
so every process reaches the same counts, whatever the order of the work.
"""

from collections.abc import Sequence

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.stats.intervals import interval
from decisionsim.stats.moments import Moments, floats
from decisionsim.store import failures, rows
from decisionsim.store.coverage import Coverage
from decisionsim.store.failures import Failed
from decisionsim.store.folder import all_spans
from decisionsim.store.plan import Plan
from decisionsim.store.shards import Shard, integers


def asked(plan: Plan, found: list[Shard], failed: Sequence[Failed] = ()) -> Ints:
    """The replicates that results should show."""
    first: Ints = plan.cells["asked"]
    if plan.precision is None:
        return first
    output, width, most = plan.precision
    ids = plan.cells["id"]
    types = {name: task["outputs"].get(output, {}).get("type") for name, task in plan.tasks.items()}
    kind = np.array([types.get(block.name) or "" for block in plan.parts.blocks])
    kind = kind[plan.parts.order[plan.cells["task"]]]
    growing = (first > 1) & (kind != "")  # a deterministic cell has one replicate
    stored = all_spans(found)
    tried = failures.spans(each for each in failed if each.failure.cause != "untried")
    ready = Coverage(ids, np.where(growing, most, 0), np.concatenate([stored, tried])).prefix
    growing &= Coverage(ids, first, stored).done > 0  # more of nothing but failures tells nothing

    rounds = int(np.ceil(np.log2(max(most / first[growing].min(initial=most), 1)))) + 1
    by_round = Moments(len(ids) * rounds)
    for cell, table in rows.stream(found, ids, ready, [output]):
        number = np.frexp(integers(table["replicate"]) // first[cell])[1]  # the bit length
        by_round.add(cell * rounds + number, floats(table[output]))

    counts, total, everyone = first.copy(), Moments(len(ids)), np.arange(len(ids))
    for number in range(rounds):
        at = everyone * rounds + number
        total.merge(everyone, *(x[at] for x in vars(by_round).values()))
        wilson = total.binary & np.isin(kind, ["bool", "proportion"])
        _, low, high = interval(total.n, total.mean, total.squares, wilson)
        # Equal values so far say nothing about a rare different one, so they never stop a cell.
        narrow = (high - low < width) & (wilson | (total.squares > 0))
        growing &= (ready >= counts) & ~narrow & (counts < most)
        counts[growing] = np.minimum(2 * counts[growing], most)
    return counts


def to_run(plan: Plan, found: list[Shard], failed: Sequence[Failed] = ()) -> Ints:
    """The replicates to compute, with those that other cells read."""
    counts: Ints = np.maximum(asked(plan, found, failed), plan.cells["replicates"])
    return counts
