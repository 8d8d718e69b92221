"""Dealing missing work to Slurm tasks, so that they finish together without talking."""

from typing import Any

import numpy as np

from decisionsim.store.coverage import spans_of

MOST_HANDS = 1_000_000
"""Every task works out the whole deal, so cells are cut no finer than this allows."""


def hands(missing: Any, tasks: int, *, whole_cells: bool) -> Any:
    """Cut spans so that every task gets a slice of every cell, as far as the replicates go."""
    lengths = missing["stop"] - missing["start"]
    cuts = 1 if whole_cells else min(tasks, max(1, MOST_HANDS // len(missing)))
    counts = np.minimum(lengths, cuts)
    span = np.repeat(np.arange(len(missing)), counts)
    number = np.arange(len(span)) - np.repeat(counts.cumsum() - counts, counts)
    start, length, count = missing["start"][span], lengths[span], counts[span]
    return spans_of(
        missing["cell"][span],
        start + number * length // count,
        start + (number + 1) * length // count,
    )


def share(missing: Any, tasks: int, task: int, *, whole_cells: bool = False) -> Any:
    """The spans of one task.

    Hands go round the table, and each round starts at a scrambled seat. A plain rotation would
    give one task all the dear cells whenever the grid's period divides the number of tasks.
    """
    dealt = hands(missing, tasks, whole_cells=whole_cells)
    turn, seat = np.divmod(np.arange(len(dealt), dtype=np.uint64), np.uint64(tasks))
    scrambled = (turn + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    scrambled = (scrambled ^ scrambled >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return dealt[(seat + (scrambled >> np.uint64(40))) % np.uint64(tasks) == task]
