"""Sorting a task's cells into the groups of a summary."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from decisionsim.common.arrays import Bools, Ints
from decisionsim.results.levels import column_of, combined, firsts, key_values, ranks
from decisionsim.results.sweep import Results
from decisionsim.stats.moments import run_starts
from decisionsim.stats.pooling import Layout
from decisionsim.store.coverage import distinct

if TYPE_CHECKING:
    import pandas as pd

REPLICATES = "replicates"


def _laid_out(
    group: Ints, unit: Ints, counts: Ints, seeds: Ints | None, others: list[Ints]
) -> tuple[Ints, Layout]:
    """The cells' order, and their layout. ``seeds`` and ``others`` are levels of what varies."""
    if seeds is None:
        setting: Ints = np.arange(len(group), dtype=np.intc)
        seed: Ints = np.zeros(len(group), np.intc)
    else:
        setting, seed = combined(others, len(group)), combined([group, seeds], len(group))
        seed = seed - np.searchsorted(group[firsts(seed)], group)  # from 0 in each group
    order = np.lexsort((setting, unit, group))
    group, seed = group[order], seed[order]
    starts = run_starts(group)
    longest = np.maximum.reduceat(counts[order], starts)[group]
    trials = (np.maximum.reduceat(seed, starts)[group] + 1) * longest
    return order, Layout(group, unit[order], setting[order], seed * longest, trials)


class Grouping:
    """``by`` defaults to all axes that vary but the sampling axes.

    ``rows`` are the cells in the order of ``layout``. ``failed``, ``is_empty``, each column of
    ``keys`` and ``unit``, which indexes ``units``, have an entry per group.
    """

    def __init__(self, results: Results, task: str, rows: Ints, by: Sequence[str] | None) -> None:
        self._results, self.task = results, task
        varying = results.cells.varying(rows)
        sampling = [key for key in results.sampling_axes(task) if key in varying]
        self.by = [key for key in varying if key not in sampling] if by is None else list(by)
        self.averaged_over = [key for key in varying if key not in self.by]
        levels = {k: ranks(key_values(results, rows, k)) for k in (*self.by, *self.averaged_over)}
        group = combined((levels[key] for key in self.by), len(rows))
        first = firsts(group)
        self.keys = {column_of(key): key_values(results, rows[first], key) for key in self.by}

        self.units = [REPLICATES, *reversed(sampling)]
        self.unit, unit = np.zeros(len(first), np.intc), np.full(len(rows), -1, np.intc)
        for number, key in enumerate(reversed(sampling), 1):  # the outermost has the last word
            level = levels[key]
            varies = np.bincount(group, level != level[first][group]) > 0
            self.unit[varies], unit = number, np.where(varies[group], level, unit)

        others = [levels[key] for key in varying if key != "seed"]
        seeds = levels["seed"] if "seed" in self.averaged_over else None
        order, self.layout = _laid_out(group, unit, results.catalog.counts[rows], seeds, others)
        self.rows = rows[order]
        self._levels = {key: levels[key][order] for key in self.averaged_over}

        self.failed = np.bincount(group, results.catalog.failed[rows]).astype(int)
        self.is_empty = np.bincount(group, results.catalog.coverage.done[rows]) == 0
        self._uneven: dict[bytes, Bools] = {}

    def __len__(self) -> int:
        return len(self.unit)

    @cached_property
    def labels(self) -> "pd.DataFrame":
        """``keys`` as a frame."""
        from decisionsim.results.cell_frames import frame_of

        return frame_of(self.keys, range(len(self)))

    def uneven(self, filled: Bools) -> Bools:
        """Which groups lack a setting that another one averages over, among the cells ``filled``.

        Two groups are held to the axes that both have.
        """
        if not self.averaged_over or len(self) < 2:
            return np.zeros(len(self), bool)
        if (known := np.packbits(filled).tobytes()) in self._uneven:
            return self._uneven[known]
        kinds, kind = self._kinds
        group, uneven = self.layout.group[filled], np.zeros(len(self), bool)
        for ours, theirs in np.ndindex(len(kinds), len(kinds)):
            shared = [key for key in kinds[ours] if key in kinds[theirs]]
            setting = combined((self._levels[key][filled] for key in shared), len(group))
            wanted = distinct(setting[kind[group] == theirs])
            pairs = distinct((group * len(filled) + setting)[np.isin(setting, wanted)])
            covered = np.bincount(pairs // len(filled), minlength=len(self))
            uneven |= (kind == ours) & (covered < len(wanted))
        self._uneven[known] = uneven
        return uneven

    @cached_property
    def _kinds(self) -> tuple[list[list[str]], Ints]:
        """The distinct lists of averaged axes that groups have, and each group's."""
        first, has = run_starts(self.layout.group), {}
        for key in self.averaged_over:
            # Two agents' own fixed values of a parameter are part of what these agents are.
            level = self._levels[key]
            is_fixed = (level == level[first][self.layout.group]).all()
            if not (is_fixed and key.partition(".")[0] in self.by):
                has[key] = np.logical_or.reduceat(self._results.cells.have(key, self.rows), first)
        kind = combined(has.values(), len(self))
        return [[key for key in has if has[key][at]] for at in firsts(kind)], kind
