"""The batches that workers have, and how the rest of a sweep gets past one that does not return.

Nobody can tell a hang from a slow replicate, so without a timeout neither is failed. Instead the
other work of its batch is handed out again, and if it keeps such work from having any worker, it
is interrupted and runs again last.
"""

import time
from dataclasses import dataclass

import pyarrow as pa

from decisionsim.engine.messages import Batch, Piece, Result
from decisionsim.engine.schedule import Schedule
from decisionsim.engine.worker_state import Call, Running
from decisionsim.store.shards import integers

STALL_SECONDS = 2.0
SURPRISE = 4
"""A call is overdue once it has taken this many times as long as experience suggests."""
PATIENCE_SECONDS = 5.0
"""Before an interruption. It doubles whenever one brings nothing, so little work is wasted."""
FIRST_PATIENCE_SECONDS = 60.0
"""While nothing at all has finished. This is tried once."""
FRUITLESS_INTERRUPTIONS = 4
INTERRUPTIONS = 32


@dataclass(eq=False)
class ActiveBatch:
    batch: Batch
    pieces: list[Piece]  # those that it still answers for
    is_held_work: bool
    is_first: bool  # it left before any answer had come
    call: Call | None = None  # the one that it was last seen in
    began: float = 0.0  # of that call
    is_interrupted: bool = False
    is_compiling: bool = False

    @property
    def seconds(self) -> float:
        """How long its present call has lasted."""
        return time.monotonic() - self.began

    def position_of(self, call: Call, pieces: list[Piece] | None = None) -> int | None:
        """The piece that holds ``call``, among its own or the given ones."""
        for position, (cell, start, stop, _, _) in enumerate(pieces or self.pieces):
            if cell == call.cell and start <= call.start and call.stop <= stop:
                return position
        return None

    def has_more_than(self, call: Call) -> bool:
        """Whether other replicates wait behind ``call``."""
        return self.position_of(call) is not None and [p[:3] for p in self.pieces] != [call]

    def own_part(self, result: Result) -> Result:
        """``result`` without the work that was handed out again."""
        if self.pieces is self.batch.pieces:
            return result
        kept = Call(*self.pieces[0][:3])
        at = self.position_of(kept, self.batch.pieces) or 0
        reached = min(max(result.reached[at], kept.start), kept.stop)

        def rows_of(table: pa.Table) -> pa.Table:
            number, ids = integers(table["replicate"]), integers(table["cell_id"])
            is_own = (ids == self.batch.cells[at].id) & (number >= kept.start) & (number < reached)
            return table.filter(is_own)

        usage = result.usage[at : at + 1].copy()
        usage["replicates"] = reached - kept.start
        tables = {task: rows_of(table) for task, table in result.tables.items()}
        return result._replace(
            tables={task: table for task, table in tables.items() if len(table)},
            reached=[reached],
            seconds=[result.seconds[at]],
            failures=[each for each in result.failures if self.position_of(each[0]) is not None],
            printed=[each for each in result.printed if self.position_of(each[0]) is not None],
            usage=usage,
        )


class StallMonitor:
    def __init__(self, schedule: Schedule, *, waits_for_first: bool) -> None:
        """With ``waits_for_first``, nothing is interrupted until some replicate has finished."""
        self._schedule = schedule
        self._all: dict[int, ActiveBatch] = {}
        self._stalled: dict[
            int, ActiveBatch
        ] = {}  # in one call, for longer than their batch's time
        self._has_answers = False
        self._longest = 0.0  # seconds of any finished piece
        self._interruptions, self._fruitless = 0, 0
        self._waits_for_first = waits_for_first

    def __len__(self) -> int:
        return len(self._all)

    @property
    def stalled(self) -> list[ActiveBatch]:
        """The batches that have been in one call for longer than their whole time."""
        return list(self._stalled.values())

    @property
    def is_compiling(self) -> bool:
        """Whether any worker is compiling."""
        return any(active.is_compiling for active in self._all.values())

    def spans(self) -> list[tuple[int, int, int]]:
        """The cell, start and stop of all work that workers have."""
        return [piece[:3] for active in self._all.values() for piece in active.pieces]

    def start(self, batch: Batch, *, is_held_work: bool) -> None:
        """Note a batch that has been handed out."""
        self._all[id(batch)] = ActiveBatch(batch, batch.pieces, is_held_work, not self._has_answers)

    def hear(self, batch: Batch, running: Running) -> None:
        """Note what a late batch is doing, and hold its cell if the call is overdue."""
        active, call = self._all[id(batch)], running.call
        active.call, active.began = call, time.monotonic() - running.seconds
        active.is_compiling = running.is_compiling
        if call and running.seconds > max(STALL_SECONDS, batch.seconds):
            self._stalled[id(batch)] = active
            if self.is_overdue(active):
                self._schedule.hold(call.cell)
        else:
            self._stalled.pop(id(batch), None)

    def is_overdue(self, active: ActiveBatch) -> bool:
        """Whether its call has taken far longer than the cell's earlier replicates."""
        call = active.call
        return bool(call and active.seconds > SURPRISE * call.size * self._schedule.cost[call.cell])

    def land(self, batch: Batch, result: Result | None) -> ActiveBatch:
        """Remove a batch that has returned, or whose worker has died."""
        self._has_answers = True
        if result:
            self._longest, self._fruitless = max(self._longest, *result.seconds, 1e-9), 0
        self._stalled.pop(id(batch), None)
        return self._all.pop(id(batch))

    def release(self) -> bool:
        """Take back all but the running call from stalled batches. Returns whether any had more."""
        released = False
        for active in self._stalled.values():
            call = active.call
            if call and active.pieces is active.batch.pieces and active.has_more_than(call):
                self._schedule.take_back(active.pieces, but=call)
                active.pieces, released = [Piece(*call, 1)], True
        return released

    def are_settled(self, *, results_matter: bool) -> bool:
        """Whether no batch is about to free other work, by its return or by its results."""
        return all(
            key in self._stalled or f.is_held_work or (len(f.pieces) == 1 and not results_matter)
            for key, f in self._all.items()
        )

    def to_interrupt(self, workers: int) -> ActiveBatch | None:
        """The batch that is in the way of other replicates, if one has been for long enough."""
        if not self._stalled or self._interruptions >= INTERRUPTIONS:
            return None
        if self._longest and self._fruitless < FRUITLESS_INTERRUPTIONS:
            patience = max(PATIENCE_SECONDS * 2**self._fruitless, SURPRISE * self._longest)
        elif not (self._interruptions or self._waits_for_first):
            patience = FIRST_PATIENCE_SECONDS
        else:
            return None
        batches = self.stalled
        if len(batches) < workers or not self._schedule.has_promising_work:
            # Then only a call of several replicates holds anything up: the rest of them.
            batches = [each for each in batches if each.call and each.call.size > 1]
            if not batches or self._schedule.has_work:
                return None
        youngest = max(batches, key=lambda each: each.began)
        if youngest.seconds < patience or any(each.is_interrupted for each in batches):
            return None
        youngest.is_interrupted = True
        self._interruptions, self._fruitless = self._interruptions + 1, self._fruitless + 1
        return youngest
