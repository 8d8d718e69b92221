"""Sorting a task's cells into the groups of a summary."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from decisionsim.common.arrays import Bools, Ints
from decisionsim.results.cell_frames import cell_frame, column_of, group_numbers, has_key
from decisionsim.results.sweep import Results
from decisionsim.stats.moments import run_starts
from decisionsim.stats.pooling import Layout

REPLICATES = "replicates"


class Grouping:
    """``by`` defaults to all axes that vary but the sampling axes.

    ``rows`` are the cells in the order of ``layout``. ``labels``, ``across``, ``failed`` and
    ``is_empty`` have an entry per group.
    """

    def __init__(self, results: Results, task: str, rows: Ints, by: Sequence[str] | None) -> None:
        self._results = results
        varying = results.cells.varying(rows)
        sampling = [key for key in results.sampling_axes(task) if key in varying]
        self.by = [key for key in varying if key not in sampling] if by is None else list(by)
        self.averaged_over = [key for key in varying if key not in self.by]
        cells = cell_frame(results, rows, [*self.by, *self.averaged_over])
        group = group_numbers(cells, self.by)
        first = np.unique(group, return_index=True)[1]
        self.labels = cells[self.by].iloc[first].reset_index(drop=True).rename(columns=column_of)

        across, unit = np.zeros(len(first), int), np.full(len(rows), -1)
        for number, key in enumerate(reversed(sampling), 1):  # the outermost has the last word
            level = group_numbers(cells, [key])
            varies = np.bincount(group, level != level[first][group]) > 0
            across[varies], unit = number, np.where(varies[group], level, unit)
        self.across = pd.Series([REPLICATES, *reversed(sampling)]).array.take(across)

        setting: Ints = np.arange(len(rows))
        seed = np.zeros(len(rows), int)
        if "seed" in self.averaged_over:
            setting = group_numbers(cells, [key for key in varying if key != "seed"])
            seeds_by_group = pd.Series(group_numbers(cells, ["seed"])).groupby(group)
            seed = seeds_by_group.rank(method="dense").to_numpy(int) - 1
        longest, seeds = np.zeros((2, len(first)), int)
        np.maximum.at(longest, group, results.catalog.counts[rows])
        np.maximum.at(seeds, group, seed + 1)
        order = np.lexsort((setting, unit, group))
        trials = seed * longest[group], (seeds * longest)[group]
        self.layout = Layout(group, unit, setting, *trials).take(order)
        self.rows, self._settings = rows[order], cells[self.averaged_over].iloc[order]

        self.failed = np.bincount(group, results.catalog.failed[rows]).astype(int)
        self.is_empty = np.bincount(group, results.catalog.coverage.done[rows]) == 0
        self._uneven: dict[bytes, Bools] = {}

    def __len__(self) -> int:
        return len(self.labels)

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
            setting = group_numbers(self._settings[filled], shared)
            wanted = np.unique(setting[kind[group] == theirs])
            pairs = np.unique((group * len(filled) + setting)[np.isin(setting, wanted)])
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
            level = group_numbers(self._settings, [key])
            is_fixed = (level == level[first][self.layout.group]).all()
            if not (is_fixed and key.partition(".")[0] in self.by):
                has[key] = np.logical_or.reduceat(has_key(self._results, self.rows, key), first)
        table = pd.DataFrame(has, index=range(len(self)))
        kind = group_numbers(table, list(has))
        examples = np.unique(kind, return_index=True)[1]
        return [[key for key in has if has[key][at]] for at in examples], kind
