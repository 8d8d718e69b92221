"""Which replicates exist: set arithmetic on ranges, without a row per replicate."""

import numpy as np

from decisionsim.common.arrays import Ints, Records

SPAN = np.dtype([("cell", "<u8"), ("start", "<i8"), ("stop", "<i8")])
"""Replicates ``start`` to ``stop`` - 1 of a cell."""


def spans_of(cell: Ints, start: Ints, stop: Ints) -> Records:
    spans = np.empty(len(cell), SPAN)
    spans["cell"], spans["start"], spans["stop"] = cell, start, stop
    return spans


def spans_in(cell: Ints, replicate: Ints) -> Records:
    """The spans of some rows: one for each run of consecutive replicates."""
    breaks = (cell[1:] != cell[:-1]) | (replicate[1:] != replicate[:-1] + 1)
    first = np.flatnonzero(np.r_[True, breaks])
    last = np.r_[first[1:], len(cell)] - 1
    return spans_of(cell[first], replicate[first], replicate[last] + 1)


class Index:
    """Finds cell ids in a list of them."""

    def __init__(self, ids: Ints) -> None:
        self._order = np.argsort(ids)
        self._sorted = ids[self._order]

    def find(self, ids: Ints) -> Ints:
        """The position of each id, or -1."""
        if not len(self._sorted):
            return np.full(len(ids), -1)
        at = np.minimum(np.searchsorted(self._sorted, ids), len(self._sorted) - 1)
        return np.where(self._sorted[at] == ids, self._order[at], -1)


class Coverage:
    """How much of the first ``counts`` replicates of each cell ``spans`` cover.

    The cells' replicates are laid end to end on one line, a gap apart, so that merging and
    complementing ranges are single array operations.
    """

    def __init__(self, ids: Ints, counts: Ints, spans: Records) -> None:
        self.counts = counts
        self.offsets = np.cumsum(counts + 1) - (counts + 1)
        cell = Index(ids).find(spans["cell"])
        spans, cell = spans[cell >= 0], cell[cell >= 0]
        start = self.offsets[cell] + np.minimum(spans["start"], counts[cell])
        stop = self.offsets[cell] + np.minimum(spans["stop"], counts[cell])
        stored = int((stop - start).sum())

        ends = self.offsets + counts
        start, stop = np.r_[start, ends], np.r_[stop, ends + 1]  # the gaps count as covered
        order = np.argsort(start, kind="stable")
        start, reach = start[order], np.r_[0, np.maximum.accumulate(stop[order])][:-1]
        holes = start > reach
        self.cell = np.searchsorted(self.offsets, reach[holes], side="right") - 1
        self.start = reach[holes] - self.offsets[self.cell]
        self.stop = start[holes] - self.offsets[self.cell]
        """With ``cell`` and ``start``: the missing ranges, in order."""

        self.missing = np.bincount(self.cell, self.stop - self.start, len(ids)).astype(np.int64)
        self.done = counts - self.missing
        self.has_duplicates = stored > self.done.sum()

    def lacks_any(self, cell: Ints, spans: Records) -> bool:
        """Whether a missing replicate lies in ``spans``, whose cells are at positions ``cell``."""
        offset, count = self.offsets[cell], self.counts[cell]
        start, stop = (offset + np.minimum(spans[side], count) for side in ("start", "stop"))
        begun = np.searchsorted(self.offsets[self.cell] + self.start, stop)
        ended = np.searchsorted(self.offsets[self.cell] + self.stop, start, side="right")
        return bool(((begun > ended) & (start < stop)).any())

    @property
    def prefix(self) -> Ints:
        """Per cell, the number of replicates before its first missing one."""
        prefix = self.counts.copy()
        np.minimum.at(prefix, self.cell, self.start)
        return prefix
