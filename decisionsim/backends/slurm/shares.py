"""Dividing missing work among Slurm tasks, and each task's share into chunks."""

import numpy as np

from decisionsim.common.arrays import Records
from decisionsim.store.coverage import spans_of

MOST_SLICES = 1_000_000
"""Every task works out the whole division, so cells are cut no finer than this allows."""
MOST_CHUNKS = 32
ROUNDS = 4
"""A share is worked through in this many passes over its cells, so that part of it covers all."""


def slices(missing: Records, tasks: int, *, whole_cells: bool) -> Records:
    """Cut spans so that every task gets a slice of every cell, as far as the replicates go."""
    lengths = missing["stop"] - missing["start"]
    cuts = 1 if whole_cells else min(tasks, max(1, MOST_SLICES // len(missing)))
    counts = np.minimum(lengths, cuts)
    span = np.repeat(np.arange(len(missing)), counts)
    number = np.arange(len(span)) - np.repeat(counts.cumsum() - counts, counts)
    start, length, count = missing["start"][span], lengths[span], counts[span]
    return spans_of(
        missing["cell"][span],
        start + number * length // count,
        start + (number + 1) * length // count,
    )


def share(missing: Records, tasks: int, task: int, *, whole_cells: bool = False) -> Records:
    """The spans of one task.

    Slices are assigned round-robin, and each round starts at a hashed offset. A plain rotation
    would give one task all the dear cells whenever the grid's period divides the number of tasks.
    """
    spans = slices(missing, tasks, whole_cells=whole_cells)
    round_, place = np.divmod(np.arange(len(spans), dtype=np.uint64), np.uint64(tasks))
    hashed = (round_ + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    hashed = (hashed ^ hashed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    mine: Records = spans[(place + (hashed >> np.uint64(40))) % np.uint64(tasks) == task]
    return mine


def chunk_count(missing: Records, tasks: int, *, whole_cells: bool) -> int:
    """Into how many chunks each task's share is cut."""
    units = len(missing) if whole_cells else int((missing["stop"] - missing["start"]).sum())
    return min(MOST_CHUNKS, -(-units // tasks))


def chunks(spans: Records, count: int, *, whole_cells: bool = False) -> list[Records]:
    """``count`` parts of a share, alike in size and in their mix of cells. Some may be empty."""
    if not len(spans):
        return [spans] * count
    cuts = max(ROUNDS, -(-count // len(spans)))
    pieces = slices(spans, cuts, whole_cells=whole_cells)
    is_first = np.r_[True, pieces["cell"][1:] != pieces["cell"][:-1]]
    position = np.arange(len(pieces))
    round_ = position - np.maximum.accumulate(position * is_first)
    mixed = pieces["cell"] * np.uint64(0x9E3779B97F4A7C15)
    return np.array_split(pieces[np.lexsort((mixed, round_))], count)
