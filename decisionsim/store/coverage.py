"""Which replicates exist: set arithmetic on ranges, without a row per replicate."""

import numpy as np

from decisionsim.common.arrays import Ints, Records

SPAN = np.dtype([("cell", "<u8"), ("start", "<i8"), ("stop", "<i8")])
"""Replicates ``start`` to ``stop`` - 1 of a cell."""


_AT_ONCE = 100_000


def spans_of(cell: Ints, start: Ints, stop: Ints) -> Records:
    """Spans from their three columns."""
    spans = np.empty(len(cell), SPAN)
    spans["cell"], spans["start"], spans["stop"] = cell, start, stop
    return spans


def spans_in(cell: Ints, replicate: Ints) -> Records:
    """The spans of some rows: one for each run of consecutive replicates."""
    breaks = (cell[1:] != cell[:-1]) | (replicate[1:] != replicate[:-1] + 1)
    first = np.flatnonzero(np.r_[True, breaks])
    last = np.r_[first[1:], len(cell)] - 1
    return spans_of(cell[first], replicate[first], replicate[last] + 1)


def distinct(values: Ints) -> Ints:
    """Sorted. ``np.unique`` hashes first, which takes ten times as long."""
    values = np.sort(values)
    return values[np.r_[True, values[1:] != values[:-1]]] if len(values) else values


def ranges(start: Ints, length: Ints) -> Ints:
    """The numbers of many ranges, end to end."""
    numbers: Ints = np.repeat(start - (length.cumsum() - length), length)
    numbers += np.arange(len(numbers))
    return numbers


class Index:
    """Finds cell ids in a list of them."""

    def __init__(self, ids: Ints) -> None:
        self._order = np.argsort(ids)
        self._sorted = ids[self._order]

    def find(self, ids: Ints) -> Ints:
        """The position of each id, or -1."""
        if not len(self._sorted):
            return np.full(len(ids), -1)
        order = np.argsort(ids)  # in order, a million are found in a third of the time
        found = np.empty(len(ids), np.int64)
        for some in np.array_split(order, len(ids) // _AT_ONCE + 1):
            at = np.minimum(np.searchsorted(self._sorted, ids[some]), len(self._sorted) - 1)
            found[some] = np.where(self._sorted[at] == ids[some], self._order[at], -1)
        return found


class Coverage:
    """How much of the first ``counts`` replicates of each cell ``spans`` cover.

    The cells' replicates are laid end to end on one line, a gap apart, so that merging and
    complementing ranges are single array operations. ``cell`` is each span's position in ``ids``,
    if that is known already.
    """

    def __init__(self, ids: Ints, counts: Ints, spans: Records, cell: Ints | None = None) -> None:
        self.counts = counts
        self.offsets = np.cumsum(counts + 1) - (counts + 1)
        if cell is None:
            cell = Index(ids).find(spans["cell"]) if len(spans) else np.empty(0, int)
        if not len(ids):
            spans, cell = spans[:0], cell[:0]

        def on_line(side: str, gaps: Ints) -> Ints:
            places = np.minimum(spans[side], counts[cell]) + self.offsets[cell]
            line: Ints = np.concatenate([places[cell >= 0], gaps])
            line.sort()
            return line

        # The gaps count as covered. A hole is where all ranges that have started have stopped.
        start = on_line("start", self.offsets + counts)
        reach = on_line("stop", np.r_[0, self.offsets + counts + 1])
        stored = int((reach[1:] - start).sum()) - len(counts)
        reach = reach[:-1]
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
