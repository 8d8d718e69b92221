"""Which lots a task works on: its own, then those that others have not begun, then those of dead
and slow tasks. Two tasks may end up with one lot, and its rows still count once."""

import time
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from decisionsim.backends.slurm.board import SILENT_SECONDS, Board, Listing, Pulse
from decisionsim.backends.slurm.view import View
from decisionsim.common.arrays import Ints, Records
from decisionsim.store.coverage import SPAN, Coverage, Index
from decisionsim.store.failures import Failed

ALL_WATCHED = 33
"""In a larger array, a task watches those at a distance of 1, 2, 4 and so on."""
PULSE_SECONDS = 30
POLL_SECONDS = 0.5, 20.0
SLOWNESS, LEAST_PATIENCE_SECONDS = 3, 5.0
"""A live task's lot is taken once it has lasted that many of one's own, and that long besides."""

Lot = tuple[int, int]  # its owner, and its number


def watched_by(task: int, tasks: int) -> list[int]:
    steps = [sign << power for power in range(tasks.bit_length()) for sign in (1, -1)]
    others = ((task + step) % tasks for step in (range(tasks) if tasks <= ALL_WATCHED else steps))
    return [each for each in dict.fromkeys(others) if each != task]


class Claims:
    """A driver's ``Share``. ``lots_of`` gives the spans of a task's lots."""

    def __init__(
        self,
        board: Board,
        view: View,
        task: int,
        tasks: int,
        lots_of: Callable[[int], list[Records]],
        ids: Ints,
        stored: Records,
        fingerprints: dict[str, str],
    ) -> None:
        self._board, self._view, self._task = board, view, task
        self._lots_of, self._index = cache(lots_of), Index(ids)
        self._unfinished = [*watched_by(task, tasks), task]  # owners, as far as is known
        self._open: dict[Lot, Records] = {}
        self._tried: set[Lot] = set()
        self._began = self._worked_until = time.monotonic()
        self._done = 0
        self._search_due = self._check_due = 0.0
        self._refused: tuple[bytes, bool] | None = None  # the last request that found nothing
        self.stored, self.fingerprints = stored, fingerprints
        self.is_waiting = self.is_overtaken = False
        self.inherited: list[Failed] = []
        earlier = board.pulse(task)
        self.is_restart = earlier is not None
        if earlier:
            view.carry_on(earlier.files)
            self.inherited = view.failures_in(earlier.files)
        self._pulse = Pulse(0.0, "running", False, {})
        self._beat("running", has_spare=False)
        listing = board.listing(task)
        self._own = [lot for lot in range(board.lots) if lot not in listing.done]
        self._own_claims = listing.claims

    @property
    def spans(self) -> Records:
        return np.concatenate([np.empty(0, SPAN), *self._open.values()])

    @property
    def answerable_for(self) -> Records:
        """All that it has taken, and all that it was dealt."""
        return np.concatenate([self.spans, *self._lots_of(self._task)])

    @property
    def _lot_seconds(self) -> float:
        return (self._worked_until - self._began) / self._done if self._done else 0.0

    @property
    def _poll_seconds(self) -> float:
        seconds = self._lot_seconds or time.monotonic() - self._began
        return min(max(seconds / 8, POLL_SECONDS[0]), POLL_SECONDS[1])

    def extend(self, seconds: float, avoiding: Ints, *, only_own: bool) -> bool:
        request = np.sort(avoiding).tobytes(), only_own
        if request == self._refused and time.monotonic() < self._search_due:
            return False

        def suits(lot: Lot) -> bool:
            cells = self._lots_of(lot[0])[lot[1]]["cell"] if len(avoiding) else ()
            return not len(cells) or not np.isin(cells, avoiding).all()

        before = len(self._open)
        wanted = min(int(seconds / self._lot_seconds), self._done) if self._done else 1
        for number in [number for number in self._own if suits((self._task, number))]:
            self._own.remove(number)
            self._take_own(number)
            if len(self._open) - before >= max(wanted, 1):
                break
        if len(self._open) == before and not only_own:
            self.is_waiting = False
            any(self._take(lot, turns) for lot, turns in self._offers() if suits(lot))
        is_extended = len(self._open) > before
        self._refused = None if is_extended else request
        self._search_due = time.monotonic() + self._poll_seconds
        return is_extended

    def _take_own(self, number: int) -> None:
        lot, turns = (self._task, number), self._own_claims.get(number, 0)
        if not turns or self._board.claimant(*lot, turns - 1).task == self._task:
            self._take(lot, turns)

    def _offers(self) -> Iterator[tuple[Lot, int]]:
        """Lots to be had, with the number of their claims so far. It notes any worth a wait."""
        listings = self._listings()
        every = range(self._board.lots)
        free = {
            owner: [n for n in every if n not in each.claims and n not in each.done]
            for owner, each in listings.items()
        }
        for owner in sorted(free, key=lambda owner: -len(free[owner])):
            yield from (((owner, number), 0) for number in reversed(free[owner]))
        pulse_of = cache(self._board.pulse)
        for owner, listing in listings.items():
            for number, turns in listing.claims.items():
                if number in listing.done or (owner, number) in self._tried:
                    continue
                holder, since = self._board.claimant(owner, number, turns - 1)
                pulse, age = pulse_of(holder), time.time() - since
                is_dead = not pulse.is_alive if pulse else age > SILENT_SECONDS
                if holder == self._task or is_dead:
                    yield (owner, number), turns
                elif pulse and pulse.has_spare and turns == 1 and self._done:
                    if age > SLOWNESS * self._lot_seconds + LEAST_PATIENCE_SECONDS:
                        yield (owner, number), turns
                    else:
                        self.is_waiting = True

    def _listings(self) -> dict[int, Listing]:
        found = {owner: self._board.listing(owner) for owner in self._unfinished}
        self._unfinished = [x for x, each in found.items() if len(each.done) < self._board.lots]
        return {owner: found[owner] for owner in self._unfinished}

    def _take(self, lot: Lot, turns: int) -> bool:
        holders = [self._board.claimant(*lot, turn).task for turn in range(turns)]
        if holders[-1:] != [self._task] and not self._board.claim(*lot, turns, self._task):
            return False
        for other in {lot[0], *holders} - {self._task}:
            if pulse := self._board.pulse(other):
                known = set(self.inherited)
                self.inherited += [x for x in self._view.failures_in(pulse.files) if x not in known]
                if other in holders:
                    self._view.include_shards(pulse.files)
        self._open[lot] = self._lots_of(lot[0])[lot[1]]
        self._tried.add(lot)
        return True

    def settle(self, coverage: Coverage) -> None:
        for lot, spans in list(self._open.items()):
            if not coverage.lacks_any(self._index.find(spans["cell"]), spans):
                self._board.finish(*lot)
                del self._open[lot]
                self._done, self._worked_until = self._done + 1, time.monotonic()

    def report(self, *, has_spare: bool) -> None:
        replaced = self._view.compact()
        is_due = time.time() - self._pulse.time > PULSE_SECONDS
        if is_due or (has_spare, self._view.files_written) != self._pulse[2:]:
            self._beat("running", has_spare=has_spare)
        for path in replaced:
            path.unlink(missing_ok=True)
        if self._open and time.monotonic() > self._check_due:
            self._check_due = time.monotonic() + 4 * self._poll_seconds
            listing = cache(self._board.listing)
            if all(number in listing(owner).done for owner, number in self._open):
                mine = listing(self._task)
                self.is_overtaken = all(n in mine.done or n in mine.claims for n in self._own)

    def _beat(self, state: str, *, has_spare: bool) -> None:
        self._pulse = Pulse(time.time(), state, has_spare, self._view.files_written)
        self._board.beat(self._task, self._pulse)

    def release(self, *, for_good: bool) -> None:
        """Others may take its lots at once. A task that will not be back joins its shards."""
        replaced = self._view.compact(wholly=True) if for_good else []
        self._beat("left" if for_good else "stopped", has_spare=False)
        for path in replaced:
            path.unlink(missing_ok=True)

    def sees_all_done(self) -> bool:
        """Of the tasks that it watches."""
        return not self._listings()
