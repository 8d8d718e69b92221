"""The mean of a group of cells, in which every cell weighs the same, and its standard error.

Cells may share their trials, so the independent thing is the trial: a seed and a replicate number.
A group's error is therefore summed by trial, as in a cluster-robust variance. With equal replicates
that is Student's interval on each trial's mean over the cells.
"""

from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.stats.moments import AnyMoments, Moments, run_starts


class Layout(NamedTuple):
    """Where each cell belongs. Cells are sorted by group, then by unit, then by setting."""

    group: Ints
    unit: Ints  # its place on the sampling axis that varies in the group; -1 if none does
    setting: Ints  # the same for cells that differ only in their seed
    first_trial: Ints  # the number, within the group, of the trial of its replicate 0
    trials: Ints  # an upper bound on the group's trial numbers

    def take(self, cells: Ints) -> "Layout":
        """The layout of some of the cells."""
        return Layout(*(each[cells] for each in self))


def _runs(group: Ints, within: Ints) -> Ints:
    """For each cell, the number of its run of equal ``group`` and ``within``."""
    changes = (np.diff(group, prepend=-1) != 0) | (np.diff(within, prepend=within[:1]) != 0)
    return np.asarray(np.cumsum(changes) - 1)


def _means(run: Ints, values: Floats) -> Moments:
    moments = Moments(int(run.max(initial=-1)) + 1)
    moments.add(run, values)
    return moments


def across_units(layout: Layout, means: Floats, groups: int) -> Moments:
    """Per group, the moments of its units, each of which is the mean of its cells' means."""
    unit, moments = _runs(layout.group, layout.unit), Moments(groups)
    first = run_starts(unit)
    moments.add(layout.group[first], means if len(first) == len(unit) else _means(unit, means).mean)
    return moments


class AcrossTrials:
    """The standard errors of some groups' means, from a second pass over their rows.

    ``groups`` lists them. A setting with a single value has no known variance, and gives NaN.
    ``unseen`` is the variance that cells of only zeros, or only ones, may be hiding.
    """

    def __init__(self, layout: Layout, moments: AnyMoments) -> None:
        first = run_starts(layout.group)
        sizes = np.diff(np.r_[first, len(layout.group)])
        group, cells = np.repeat(np.arange(len(first)), sizes), np.repeat(sizes, sizes)
        setting, n = _runs(group, layout.setting), moments.n
        self.groups = layout.group[first]
        self._starts = np.cumsum(layout.trials[first]) - layout.trials[first]
        self._place = self._starts[group] + layout.first_trial
        self._sums = np.zeros(layout.trials[first].sum())
        self._seen = np.zeros(len(self._sums), bool)

        self._centre = _means(setting, moments.mean).mean[setting]
        size = np.bincount(setting) ** 2 / np.bincount(setting, 1 / n)  # Kish's effective n
        freedom = np.where(size > 1, size - 1, np.nan)
        unbias = (size / freedom)[setting]
        self._scale = np.sqrt(unbias) / (cells * moments.weight)
        squares = moments.squares + n * (moments.mean - self._centre) ** 2
        # A small cell of zeros and ones may show no variance by chance: smooth its share.
        share = (n * moments.mean + 1) / (n + 2)
        self.unseen = np.bincount(group, (squares == 0) * share * (1 - share) / n / cells**2)
        is_binary = np.logical_and.reduceat(moments.binary, first)[group]
        squares = np.where(is_binary, n * share * (1 - share), squares)
        variance = np.bincount(setting, unbias * squares / n**2).astype(float)
        self.df = _satterthwaite(group[run_starts(setting)], variance, freedom)

    def add(self, cell: Ints, replicate: Ints, values: Floats, weights: Floats | float) -> None:
        """Add rows that have a value, of the cells in the layout."""
        trial = self._place[cell] + replicate
        np.add.at(self._sums, trial, self._scale[cell] * weights * (values - self._centre[cell]))
        self._seen[trial] = True

    @property
    def n(self) -> Ints:
        """Each group's number of trials."""
        return np.add.reduceat(self._seen, self._starts, dtype=int)

    @property
    def sem(self) -> Floats:
        """The standard error of each group's mean."""
        return np.sqrt(np.add.reduceat(self._sums**2, self._starts))


def _satterthwaite(group: Ints, variance: Floats, freedom: Floats) -> Floats:
    """Degrees of freedom per group, from those of settings that share their first trials.

    With w as a setting's share of the variance, 1 / df sums w_i w_j / max(df_i, df_j) over pairs.
    """
    order = np.lexsort((freedom, group))
    variance, freedom = np.nan_to_num(variance[order]), freedom[order]
    total, sizes = np.bincount(group, variance)[group], np.bincount(group)[group]
    share = np.where(total > 0, variance / np.where(total > 0, total, 1), 1 / sizes)
    before = np.cumsum(share) - share - group  # each earlier group's shares sum to 1
    return np.asarray(1 / np.bincount(group, share * (share + 2 * before) / freedom))
