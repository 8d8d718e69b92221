"""Failed replicates. A failure stands only while its replicate has no row."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints, Records
from decisionsim.common.privacy import Redactor
from decisionsim.store.coverage import SPAN, Coverage, Index
from decisionsim.store.plan import cell_name

Cause = Literal["error", "death", "timeout", "untried"]
"""``untried`` replicates did not run, as when a cell that they read had failed."""

WHOLE_CELL = 2**62
"""Format 1 names no replicates, so its failures reach to this number."""


class Failure(NamedTuple):
    message: str
    traceback: str = ""
    cause: Cause = "error"


class Failed(NamedTuple):
    """Replicates ``start`` to ``stop`` - 1 of a cell."""

    cell_id: int
    start: int
    stop: int
    failure: Failure


def spans(failed: Iterable[Failed]) -> Records:
    """The replicates of these failures."""
    return np.array([each[:3] for each in failed], SPAN)


def to_record(failed: Iterable[Failed]) -> list[dict[str, Any]]:
    """Failures as they are stored: grouped by cause, and without private paths."""
    groups: dict[Failure, dict[str, list[tuple[int, int]]]] = {}
    for cell_id, start, stop, failure in failed:
        ranges = groups.setdefault(failure, {}).setdefault(cell_name(cell_id), [])
        if ranges and ranges[-1][1] == start:
            start = ranges.pop()[0]
        ranges.append((start, stop))
    redact = Redactor()
    return [
        {"message": redact(message), "traceback": redact(trace), "cause": cause, "cells": cells}
        for (message, trace, cause), cells in groups.items()
    ]


def from_record(record: list[dict[str, Any]]) -> list[Failed]:
    """The failures in a stored record of any format."""
    failed = []
    for entry in record:
        message, trace, cells = entry["message"], entry["traceback"], entry["cells"]
        if isinstance(cells, list):  # format 1, which also kept absolute paths
            redact = Redactor()
            failure = Failure(redact(message), redact(trace), "untried")
            cells = {name: [(0, WHOLE_CELL)] for name in cells}
        else:
            failure = Failure(message, trace, entry["cause"])
        for name, ranges in cells.items():
            failed += [Failed(int(name, 16), start, stop, failure) for start, stop in ranges]
    return failed


class Standing(NamedTuple):
    """Replicates ``start`` to ``stop`` - 1 of the cell at position ``cell`` of a list of ids."""

    cell: int
    start: int
    stop: int
    failure: Failure


def standing(failed: Sequence[Failed], ids: Ints, coverage: Coverage) -> list[Standing]:
    """The latest failure of each replicate that is still missing, by cell and number."""
    if not failed:
        return []
    stored = spans(failed)
    cell = Index(ids).find(stored["cell"])
    known = np.flatnonzero(cell >= 0)
    if not len(known) or not len(coverage.cell):
        return []
    # On the coverage's line, cut wherever a failure or a hole begins or ends.
    offset, count = coverage.offsets[cell[known]], coverage.counts[cell[known]]
    ends = [offset + np.minimum(stored[side][known], count) for side in ("start", "stop")]
    holes = [coverage.offsets[coverage.cell] + side for side in (coverage.start, coverage.stop)]
    cuts = np.unique(np.concatenate([*ends, *holes]))
    latest = np.full(len(cuts), -1)
    for number, first, last in zip(known, *np.searchsorted(cuts, ends), strict=True):
        latest[first:last] = number
    hole = np.searchsorted(holes[0], cuts, side="right") - 1
    kept = np.flatnonzero((latest >= 0) & (hole >= 0) & (cuts < holes[1][hole]))
    owner = cell[latest[kept]]
    start, stop = cuts[kept] - coverage.offsets[owner], cuts[kept + 1] - coverage.offsets[owner]
    causes = [failed[at].failure for at in latest[kept].tolist()]
    return list(map(Standing, owner.tolist(), start.tolist(), stop.tolist(), causes))
