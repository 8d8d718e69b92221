"""Putting a table's rows in the order in which the trials were run."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints


class Order(NamedTuple):
    """The rows in the order of their trials, and what leaves that order in doubt."""

    rows: Ints  # by session, then block, then trial
    trials: Floats  # [row] its number
    repeats: Bools  # [row] whether its number came before in its block, so that the order is open
    restarts: Bools  # [row] whether it opens a block in which the numbers start anew now and then


def changes(*columns: Ints) -> Bools:
    """``[row]``: whether any column differs from the row before."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return changed


def as_met(session: Ints, block: Ints, trials: Floats | None) -> Ints:
    """``[row]``: a rank that puts each session's blocks in the order in which they were run.

    That is the order of their trials' numbers if no two blocks share a range, and else of the rows.
    """
    _, first, group = np.unique(
        session * (block.max() + 1) + block, return_index=True, return_inverse=True
    )
    start = first.astype(float)
    if trials is not None:
        low, high = np.full(len(first), np.inf), np.full(len(first), -np.inf)
        np.fmin.at(low, group, trials)
        np.fmax.at(high, group, trials)
        owner = session[first]
        order = np.lexsort((low, owner))
        overlaps = (low[order][1:] <= high[order][:-1]) & (np.diff(owner[order]) == 0)
        start = np.where(np.isin(owner, owner[order][1:][overlaps]), start, low)
    return np.asarray(np.lexsort((first, start)).argsort()[group])


def order_of(
    session: Ints, block: Ints, trials: Floats | None, answered: Bools, *, by_number: bool
) -> Order:
    """Arguments have a value for each row. Without ``trials``, rows are numbered as they stand.

    A missed trial may come again under the same number.
    """
    rows = np.lexsort((block, session))
    starts = np.flatnonzero(changes(session[rows], block[rows]))
    repeats, restarts = np.zeros((2, len(rows)), bool)
    if trials is None:
        trials = np.empty(len(rows))
        trials[rows] = np.arange(len(rows)) + 1 - starts.repeat(np.diff([*starts, len(rows)]))
    elif by_number:
        falls = np.setdiff1d(np.flatnonzero(~(np.diff(trials[rows]) > 0)) + 1, starts)
        spans = list(pairwise([*starts.tolist(), len(rows)]))
        for at in np.unique(starts.searchsorted(falls, "right") - 1):
            own = rows[slice(*spans[at])]
            ranked = own[np.argsort(trials[own], kind="stable")]
            counted = ranked[answered[ranked]]
            again = counted[1:][np.diff(trials[counted]) == 0]
            has_ties = (np.diff(trials[ranked]) == 0).any()
            if has_ties and _starts_anew(trials[own[answered[own]] if len(again) else own]):
                restarts[own[0]] = True
            elif len(again):
                repeats[again] = True
            else:
                own[:] = ranked
    return Order(rows, trials, repeats, restarts)


def _starts_anew(numbers: Floats) -> bool:
    """Whether the numbers rise, except where they fall back to their lower half."""
    numbers = numbers[~np.isnan(numbers)]
    falls = np.flatnonzero(np.diff(numbers) <= 0)
    middle = (numbers.min() + numbers.max()) / 2
    return bool((numbers[falls + 1] < np.minimum(numbers[falls], middle)).all())
