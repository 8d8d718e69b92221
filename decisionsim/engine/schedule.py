"""Cutting missing work into batches that last about as long as asked.

Work goes out in rounds that double each cell's replicates, so that an unfinished sweep covers its
whole grid. A cell's cost is learnt from its first replicates. Until they return, and while one of
its replicates is overdue, the cell is *held*: it may never return, so its other work goes last.
"""

import random
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.engine.messages import Piece, Result
from decisionsim.engine.worker_state import Call
from decisionsim.store.coverage import Coverage

PROBES = 32
"""Cells from all over the grid that go first."""
LEAST_PIECE_SECONDS = 0.005
TOGETHER_GROWTH = 8
"""Replicates that run side by side are faster the fewer cells, and so tables, they belong to."""
MAX_PIECES = 5_000

_Span = tuple[int, int, int]  # as a Call, but quicker to make


class Schedule:
    def __init__(self, inputs: Ints) -> None:
        """``inputs`` has a number for each cell, the same for those that read the same."""
        self._inputs, cells = inputs, len(inputs)
        self.probes: list[int] = []
        self.left = np.zeros(cells, np.int64)  # replicates not settled, those in flight included
        self.cost = np.zeros(cells)  # seconds a replicate; 0 until measured
        self.runs_together = False  # whether the last batch did, side by side
        self._measured = [0] * cells  # replicates behind that figure
        self._typical = np.inf  # the cost assumed for a cell not yet measured
        self._pieces_seen = 0
        self._clear_ranges()
        self._fresh: Iterator[_Span] = iter(())
        self._returned: deque[_Span] = deque()
        self._alone: deque[list[Piece]] = deque()  # batches that go first, as they are
        self._held: set[int] = set()
        self._waiting: dict[int, deque[_Span]] = {}  # the work of held cells
        self._postponed: deque[Call] = deque()
        self._singly_until: dict[int, int] = {}
        self._printing: set[int] = set()  # their calls start small, to give output its number
        self._dropped: set[int] = set()
        self._estimate = 0.0, np.inf

    def _clear_ranges(self) -> None:
        self._starts = self._stops = np.empty(0, int)  # of the ranges not yet handed out
        self._first, self._end = np.zeros((2, len(self.left)), int)  # per cell, its place in those

    def add(self, coverage: Coverage) -> None:
        """Take on what ``coverage`` lacks. Only held work may be left from before."""
        self._starts, self._stops = coverage.start.copy(), coverage.stop
        sizes = np.bincount(coverage.cell, minlength=len(self.left))
        self._end = sizes.cumsum()
        self._first = self._end - sizes
        self.left += coverage.missing
        cells = np.flatnonzero(sizes)
        chosen = random.Random(0).sample(range(len(cells)), min(PROBES, len(cells)))
        self.probes = cells[chosen].tolist()
        self._fresh = self._rounds(np.r_[cells[chosen], np.delete(cells, chosen)], coverage.done)

    def _rounds(self, order: Ints, done: Ints) -> Iterator[_Span]:
        floor, gain = int(done[order].min()) if len(order) else 0, 1
        # Through a memoryview, single entries are Python's numbers, which are much quicker.
        arrays = done.copy(), self.cost, self._first, self._end, self._starts, self._stops
        given, costs, first, end, starts, stops = (each.data for each in arrays)
        while len(order):
            for cell in order.data:
                quota = floor + gain - given[cell]
                if quota > 0 and (cost := costs[cell]):
                    quota = max(quota, int(LEAST_PIECE_SECONDS / cost))
                while quota > 0 and (at := first[cell]) < end[cell]:
                    start, stop = starts[at], stops[at]
                    if stop - start > quota:
                        stop = starts[at] = start + quota
                    else:
                        first[cell] = at + 1
                    quota -= stop - start
                    given[cell] += stop - start
                    yield cell, start, stop
            has_more = self._first < self._end
            has_more[list(self._dropped)] = False
            order = np.flatnonzero(has_more)
            gain *= TOGETHER_GROWTH if self.runs_together else 2
            if self.runs_together:  # a batch then needs few tables, whatever the axes' order
                order = order[np.argsort(self._inputs[order], kind="stable")]
        self._clear_ranges()  # the last look at a large folder needs their memory

    def _next(self) -> _Span | None:
        while span := (self._returned.popleft() if self._returned else next(self._fresh, None)):
            if span[0] in self._dropped:
                continue
            if span[0] not in self._held:
                return span
            self._waiting.setdefault(span[0], deque()).append(span)
        return None

    @property
    def has_work(self) -> bool:
        """Whether ``take`` would give a batch."""
        if not self._alone and (span := self._next()):
            self._returned.appendleft(span)
        return bool(self._alone or self._returned)

    @property
    def has_held_work(self) -> bool:
        """Whether work waits behind a replicate that may never return."""
        return bool(self._waiting or self._postponed)

    @property
    def has_promising_work(self) -> bool:
        """Whether anything waits that is not expected to hang."""
        return self.has_work or any(self.cost[cell] for cell in self._waiting)

    @property
    def held_cells(self) -> list[int]:
        """The cells whose further work goes last."""
        return list(self._held - self._dropped)

    def held_work(self) -> list[_Span]:
        """The cell, start and stop of all that waits so."""
        return [*self._postponed, *(span for each in self._waiting.values() for span in each)]

    def take(self, seconds: float, replicates: int = 0) -> list[Piece]:
        """The next batch, of about ``seconds`` or, if given, of ``replicates``."""
        if self._alone:
            return self._alone.popleft()
        pieces: list[Piece] = []
        room, most = replicates or seconds, replicates or min(MAX_PIECES, 1 + 4 * self._pieces_seen)
        costs = self.cost.data
        while room > 0 and len(pieces) < most and (span := self._next()):
            cost = 1 if replicates else costs[span[0]] or self._typical
            if pieces and cost > seconds and not replicates:  # the others would wait for it
                self._returned.appendleft(span)
                break
            piece = self._cut(span, max(1, int(room / cost)), seconds / cost, self._returned)
            pieces.append(piece)
            room = room - cost * (piece.stop - piece.start) if piece.stop == span[2] else 0
        if not replicates:
            self._held.update([piece.cell for piece in pieces if not self._measured[piece.cell]])
        return pieces

    def take_held(self, seconds: float) -> list[Piece]:
        """A batch of one held cell, the cells taking turns; else a postponed replicate."""
        if not self._waiting:
            return [Piece(*self._postponed.popleft(), 1)]
        cell = next((c for c in self._waiting if self.cost[c]), next(iter(self._waiting)))
        spans = self._waiting.pop(cell)
        fitting = seconds / (float(self.cost[cell]) or np.inf)
        piece = self._cut(spans.popleft(), max(1, int(fitting)), fitting, spans)
        if spans:
            self._waiting[cell] = spans
        return [piece]

    def _cut(self, span: _Span, most: int, per_batch: float, rest: deque[_Span]) -> Piece:
        cell, start, stop = span
        if start + most < stop:
            rest.appendleft((cell, start + most, stop))
            stop = start + most
        # Replicates of one cell can differ a hundredfold, so a first call aims well short.
        chunk = 1
        if self._measured[cell] and cell not in self._printing:
            chunk = max(1, min(int(per_batch / 4), 64 * self._measured[cell]))
        return Piece(cell, start, stop, chunk, start < self._singly_until.get(cell, 0))

    def finished(self, pieces: list[Piece], result: Result) -> None:
        """Note a worker's answer, and take back what it left undone."""
        undone, total, self.runs_together = [], 0, result.ran_together
        left, measured = self.left.data, self._measured
        costs = cast("memoryview[float]", self.cost.data)
        for (cell, start, stop, _, _), reached, seconds in zip(
            pieces, result.reached, result.seconds, strict=True
        ):
            if reached < stop:
                undone.append((cell, reached, stop))
            if count := reached - start:
                total += count
                left[cell] -= count
                # A larger sample replaces the last, which may have included set-up.
                weight = measured[cell] if count < measured[cell] else 0
                costs[cell] = max((seconds + weight * costs[cell]) / (weight + count), 1e-9)
                measured[cell] = weight + count
            elif seconds:  # a long call raised: begin with one replicate, or it would again
                measured[cell] = 0
        self._printing.update(call.cell for call, _ in result.printed)
        self._free([piece.cell for piece in pieces])
        self._returned.extendleft(reversed(undone))
        self._pieces_seen += len(pieces) - len(undone) + 1
        if total:
            self._typical = max(sum(result.seconds) / total, 1e-9)

    def _free(self, cells: list[int]) -> None:
        self._held.difference_update(cells)
        for cell in sorted(self._waiting.keys() & cells, reverse=True):
            self._returned.extendleft(reversed(self._waiting.pop(cell)))

    def hold(self, cell: int) -> None:
        """Put a cell's further work last."""
        self._held.add(cell)

    def take_back(self, pieces: list[Piece], but: Call) -> None:
        """Hand out again all of ``pieces`` except the replicates ``but``."""
        spans = []
        for cell, start, stop, _, _ in pieces:
            if cell == but.cell and start <= but.start < stop:
                spans += [(cell, start, but.start), (cell, but.stop, stop)]
            else:
                spans.append((cell, start, stop))
        self._free([piece.cell for piece in pieces if piece.cell != but.cell])
        self._returned.extendleft(span for span in reversed(spans) if span[1] < span[2])

    def retry_singly(self, call: Call) -> None:
        """Hand out these replicates again, one to a call."""
        self._singly_until[call.cell] = max(call.stop, self._singly_until.get(call.cell, 0))
        self._returned.appendleft(call)

    def retry_alone(self, batches: Iterable[list[Piece]]) -> None:
        """Hand out these batches next, as they are."""
        self._alone.extend(batches)

    def postpone(self, call: Call) -> None:
        """Hand out this replicate after all other work."""
        self._postponed.append(call)

    def hurry(self, cell: int, replicates: int) -> None:
        """Put a cell's next replicates before all other work."""
        queues = self._waiting.get(cell, deque()), self._returned
        spans = [span for queue in queues for span in queue if span[0] == cell]
        fresh = range(self._first[cell], self._end[cell])
        spans += [(cell, int(self._starts[at]), int(self._stops[at])) for at in fresh]
        self._first[cell] = self._end[cell]
        self._waiting.pop(cell, None)
        self._returned = deque(span for span in self._returned if span[0] != cell)
        for _, start, stop in sorted(spans):
            cut = min(stop, start + replicates)
            self._alone.extend([Piece(cell, number, number + 1, 1)] for number in range(start, cut))
            replicates -= cut - start
            if cut < stop:
                self._waiting.setdefault(cell, deque()).append((cell, cut, stop))

    def drop(self, cell: int) -> None:
        """Hand out no more of a cell."""
        self._dropped.add(cell)
        self._waiting.pop(cell, None)
        self._postponed = deque(call for call in self._postponed if call.cell != cell)
        batches = ([piece for piece in each if piece.cell != cell] for each in self._alone)
        self._alone = deque(filter(None, batches))
        self.left[cell] = 0

    @property
    def seconds_left(self) -> float:
        """Estimated worker time, refreshed a few times a second."""
        if time.monotonic() > self._estimate[0] and self._typical < np.inf:
            known = self.cost > 0
            seconds = self.left.clip(0) @ np.where(known, self.cost, self.cost[known].mean())
            self._estimate = time.monotonic() + len(self.left) * 1e-6, float(seconds)
        return self._estimate[1]
