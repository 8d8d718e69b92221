"""Deciding which replicates have failed, and when trying more of them is pointless."""

from collections import Counter

import numpy as np

from decisionsim.common.arrays import Bools, Ints
from decisionsim.common.errors import RunError
from decisionsim.engine.messages import Piece
from decisionsim.engine.progress import duration
from decisionsim.engine.schedule import PROBES, Schedule
from decisionsim.engine.stalls import ActiveBatch
from decisionsim.engine.worker_state import Call, Death
from decisionsim.store.failures import Failure

LIVES = 3
"""A worker can be killed from outside, so one death proves nothing about a replicate."""
FALSE_STARTS = 3
UNPLACED_DEATHS = 8
"""Outside any one replicate, as on a GPU. Halving a large batch to its end could take hours."""
STRIKES = {"error": 1_000, "death": 16, "timeout": 16}
"""A cell without any row is given up after this many failures. The last two kinds are dear."""
WITNESS_REPLICATES = 100


class FailurePolicy:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.has_rows: Bools = np.zeros(len(schedule.left), bool)
        self.given_up: dict[int, Failure] = {}
        self._deaths: Counter[Call] = Counter()
        self._strikes: Counter[tuple[int, str]] = Counter()
        self._false_starts = self._unplaced_deaths = 0
        self._failures: Counter[int] = Counter()
        self._witness: tuple[int, int] | None = None

    def died(self, active: ActiveBatch, death: Death, workers: int) -> tuple[Call, Failure] | None:
        """Hand out a dead worker's batch again. Returns a replicate that is proved the cause."""
        schedule, call = self._schedule, death.call
        if death.cause == "start":
            self._false_starts += 1
            if self._false_starts > FALSE_STARTS + workers:
                last = death.printed.strip().rpartition("\n")[2]
                raise RunError(f"workers end as they start ({death.reason}): {last}")
            schedule.retry_alone([active.pieces])
            return None
        if call is None or active.position_of(call) is None:
            self._unplaced_deaths += 1
            if self._unplaced_deaths > UNPLACED_DEATHS + workers and not self.has_rows.any():
                last = death.printed.strip().rpartition("\n")[2]
                raise RunError(f"workers keep dying before any result ({death.reason}): {last}")
            if halves := _halves(active.pieces):
                schedule.retry_alone(halves)
                return None
            call = Call(*active.pieces[0][:3])
        schedule.take_back(active.pieces, but=call)
        if call.size > 1:
            schedule.retry_singly(call)
        elif death.cause == "interruption":
            schedule.postpone(call)
        elif failure := self._verdict(call, death, active.batch.timeout):
            schedule.left[call.cell] -= 1
            return call, failure
        else:
            schedule.retry_alone([[Piece(*call, 1, singly=True)]])
        return None

    def _verdict(self, call: Call, death: Death, timeout: float | None) -> Failure | None:
        if death.cause == "timeout" and timeout:
            return Failure(
                f"it ran past the timeout of {duration(timeout)}", death.stack, "timeout"
            )
        self._deaths[call] += 1
        is_known_killer = death.call and self._strikes[call.cell, "death"]
        if self._deaths[call] < LIVES and not is_known_killer:
            return None
        hint = "; it may need more memory" if death.reason == "signal Killed" else ""
        return Failure(f"it kills its worker ({death.reason}){hint}", death.stack, "death")

    def answered(self, cells_with_rows: Ints) -> None:
        """Note that a worker has returned a result, with rows for these cells."""
        self._false_starts = 0
        self.has_rows[cells_with_rows] = True

    def note(self, call: Call, failure: Failure) -> None:
        """Count a failure against its cell, which may be given up."""
        cell, cause = call.cell, failure.cause
        self._failures[cell] += call.size
        self._strikes[cell, cause] += call.size
        is_out = self._strikes[cell, cause] >= STRIKES[cause]
        if is_out and not self.has_rows[cell] and cell not in self.given_up:
            why = f"its cell has no row after {STRIKES[cause]:,} failures ({failure.message})"
            self.given_up[cell] = Failure(f"not tried, as {why}", failure.traceback, "untried")
            self._schedule.drop(cell)

    def is_hopeless(self, missing: Ints) -> bool:
        """Whether a large grid fails all over, and not only in its first replicates."""
        probes = self._schedule.probes
        if len(self._failures) < PROBES or not all(self._failures[cell] for cell in probes):
            return False
        if self.has_rows.any() or np.count_nonzero(missing) <= PROBES:
            return False
        if self._witness is None:
            cell = max(probes, key=lambda each: missing[each])
            self._witness = cell, min(WITNESS_REPLICATES, int(missing[cell]))
            self._schedule.hurry(cell, WITNESS_REPLICATES)
        cell, enough = self._witness
        return self._failures[cell] >= enough or cell in self.given_up


def _halves(pieces: list[Piece]) -> list[list[Piece]]:
    """None of a single replicate."""
    if len(pieces) > 1:
        return [pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]]
    piece = pieces[0]._replace(singly=True)
    middle = (piece.start + piece.stop) // 2
    if middle == piece.start:
        return []
    return [[piece._replace(stop=middle)], [piece._replace(start=middle)]]
