"""Cutting missing work into batches that last about as long as asked.

Work goes out in rounds that double each cell's replicates, so that an unfinished sweep covers its
whole grid. A cell's cost is learnt from its first replicates.
"""

import random
import time
from collections import Counter, deque
from collections.abc import Iterator

import numpy as np

from decisionsim.engine.messages import Piece, Result
from decisionsim.store.coverage import Coverage

PROBES = 32
"""Cells from all over the grid that go first. If all of them fail, the rest would too."""
LIVES = 3
LEAST_PIECE_SECONDS = 0.005
MAX_PIECES = 5_000


class Schedule:
    def __init__(self, coverage: Coverage) -> None:
        self._ranges: dict[int, list[tuple[int, int]]] = {}  # per cell, the lowest last
        holes = (x[::-1].tolist() for x in (coverage.cell, coverage.start, coverage.stop))
        for cell, start, stop in zip(*holes, strict=True):
            self._ranges.setdefault(cell, []).append((start, stop))
        self._given: list[int] = coverage.done.tolist()
        self.left = coverage.missing.copy()  # replicates not finished, those in flight included
        self._cost = np.zeros(len(self.left))  # seconds a replicate; 0 until measured
        self._measured = [0] * len(self.left)  # replicates behind that figure
        self._typical = np.inf  # the cost assumed for a cell not yet measured
        self._pieces_seen = 0
        self._failed: set[int] = set()
        self._returned: deque[tuple[int, int, int]] = deque()
        self._suspects: deque[list[Piece]] = deque()
        self._deaths: Counter[tuple[int, int]] = Counter()
        count = min(PROBES, len(self._ranges))
        self._probes = random.Random(0).sample(sorted(self._ranges), count)
        self._fresh = self._rounds()
        self._estimate = 0.0, np.inf

    def _rounds(self) -> Iterator[tuple[int, int, int]]:
        cells = sorted(self._ranges)
        floor, gain = min(self._given[cell] for cell in cells), 1
        order = list(dict.fromkeys([*self._probes, *cells]))
        while order:
            for cell in order:
                ranges, quota = self._ranges[cell], floor + gain - self._given[cell]
                if quota > 0 and (cost := self._cost[cell]):
                    quota = max(quota, int(LEAST_PIECE_SECONDS / cost))
                while quota > 0 and ranges:
                    start, stop = ranges.pop()
                    if stop - start > quota:
                        ranges.append((start + quota, stop))
                        stop = start + quota
                    quota -= stop - start
                    self._given[cell] += stop - start
                    yield cell, start, stop
            order = cells = [c for c in cells if self._ranges[c] and c not in self._failed]
            gain *= 2

    def take(self, seconds: float, replicates: int = 0) -> list[Piece]:
        """The next batch, of about ``seconds`` or, if given, of ``replicates``.

        It is empty if all remaining work is in flight.
        """
        while self._suspects:
            if pieces := [p for p in self._suspects.popleft() if p.cell not in self._failed]:
                return pieces
        pieces, room = [], replicates or seconds
        while room > 0 and len(pieces) < (replicates or min(MAX_PIECES, 1 + 4 * self._pieces_seen)):
            item = self._returned.popleft() if self._returned else next(self._fresh, None)
            if item is None:
                break
            cell, start, stop = item
            if cell in self._failed:
                continue
            cost = 1 if replicates else float(self._cost[cell]) or self._typical
            fitting = max(1, int(room / cost))
            if start + fitting < stop:
                self._returned.appendleft((cell, start + fitting, stop))
                stop, room = start + fitting, 0
            # Replicates of one cell can differ a hundredfold, so a first call aims well short.
            chunk = max(1, min(int(seconds / 4 / cost), 64 * self._measured[cell]))
            pieces.append(Piece(cell, start, stop, chunk))
            room -= cost * (stop - start)
        return pieces

    def finished(self, pieces: list[Piece], result: Result) -> int:
        """Note a worker's answer and take back what it left undone. Returns replicates done."""
        undone, total = [], 0
        for position, (cell, start, stop, _) in enumerate(pieces):
            reached = result.reached[position]
            if position in result.failures:
                self.fail(cell)
                continue
            if reached < stop:
                undone.append((cell, reached, stop))
            if count := reached - start:
                total += count
                self.left[cell] -= count * (cell not in self._failed)
                # A larger sample replaces the last, which may have included compiling or set-up.
                weight = self._measured[cell] if count < self._measured[cell] else 0
                seconds = result.seconds[position] + weight * self._cost[cell]
                self._cost[cell] = max(seconds / (weight + count), 1e-9)
                self._measured[cell] = weight + count
        self._returned.extendleft(reversed(undone))
        self._pieces_seen += len(pieces) - len(undone) + 1
        if total:
            self._typical = max(sum(result.seconds) / total, 1e-9)
        return total

    def died(self, pieces: list[Piece]) -> int | None:
        """Retry a dead worker's batch in halves. Returns a cell that proves to be the cause."""
        cell, start, stop, _ = pieces[0]
        if len(pieces) > 1:
            self._suspects.extend((pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]))
            return None
        self._deaths[cell, start] += 1
        if self._deaths[cell, start] < LIVES:
            self._suspects.append([Piece(cell, start, stop, 1)])
            return None
        self.fail(cell)
        return cell

    def fail(self, cell: int) -> None:
        self._failed.add(cell)
        self.left[cell] = 0

    @property
    def is_hopeless(self) -> bool:
        return self._failed.issuperset(self._probes) and len(self._failed) < len(self._ranges)

    @property
    def seconds_left(self) -> float:
        """Estimated worker time, refreshed a few times a second."""
        if time.monotonic() > self._estimate[0] and self._typical < np.inf:
            known = self._cost > 0
            usual = self._cost[known].mean()
            seconds = self.left @ np.where(known, self._cost, usual)
            self._estimate = time.monotonic() + len(self.left) * 1e-6, float(seconds)
        return self._estimate[1]
