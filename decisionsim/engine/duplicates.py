"""Replicates that are stored twice, as after a merge: their rows must agree."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.engine.row_comparison import differing, rows_of
from decisionsim.store import shards
from decisionsim.store.coverage import Index
from decisionsim.store.folder import all_spans
from decisionsim.store.shards import DamagedShard, Shard

MOST_PAIRS, MOST_SHARDS = 256, 8


class Disagreement(NamedTuple):
    """Two rows of one replicate of the cell at position ``cell`` of a list of ids."""

    cell: int
    replicate: int
    outputs: set[str]
    is_other_cpu: bool


def disagreements(found: list[Shard], ids: Ints) -> Iterator[Disagreement]:
    """Among a sample of the replicates of these cells that two shards hold."""
    spans = all_spans(found)
    lengths, counts = spans["stop"] - spans["start"], [len(each.spans) for each in found]
    shard = np.arange(len(found)).repeat(counts)
    first_row = lengths.cumsum() - lengths
    first_row -= first_row[np.searchsorted(shard, shard)]
    cell = Index(ids).find(spans["cell"])
    order = np.lexsort((spans["start"], cell))
    a, b = order[:-1], order[1:]
    overlap = (cell[a] >= 0) & (cell[a] == cell[b]) & (spans["start"][b] < spans["stop"][a])
    pairs = np.random.default_rng(0).permutation(np.c_[a, b][overlap])[:MOST_PAIRS]
    read, opened = cache(lambda at: shards.read(found[at].path)), set[int]()
    for pair in pairs.tolist():
        own, number = [found[at] for at in shard[pair]], int(spans["start"][pair[1]])
        if own[0].path.name == own[1].path.name or len(opened | {*shard[pair]}) > MOST_SHARDS:
            continue
        opened |= {*shard[pair]}
        with suppress(DamagedShard, FileNotFoundError):  # a running task has joined it
            places = zip(
                shard[pair], (first_row[pair] + number - spans["start"][pair]), strict=True
            )
            first, second = (rows_of(read(at).slice(row, 1))[0] for at, row in places)
            is_other_cpu = len({_machine(x) for each in own for x in each.origins}) > 1
            if outputs := differing(first, second, is_other_cpu=is_other_cpu):
                yield Disagreement(int(cell[pair[0]]), number, outputs, is_other_cpu)


def _machine(origin: dict[str, Any]) -> Any:
    return origin.get("cpu") or origin.get("host")
