"""Work stealing: which chunks a task works on.

It takes its own, then those that others have not begun, then those of dead and slow tasks. Two
tasks may end up with one chunk, and its rows still count once.
"""

import time
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from decisionsim.backends.slurm.claim_files import ClaimFiles, Listing, TaskReport
from decisionsim.backends.slurm.task_folder import TaskFolder
from decisionsim.common.arrays import Ints, Records
from decisionsim.store.activity import SILENT_SECONDS
from decisionsim.store.coverage import SPAN, Coverage, Index
from decisionsim.store.failures import Failed

ALL_WATCHED = 33
"""In a larger array, a task watches those at a distance of 1, 2, 4 and so on."""
REPORT_SECONDS = 30
POLL_SECONDS = 0.5, 20.0
SLOWNESS, LEAST_PATIENCE_SECONDS = 3, 5.0
"""A live task's chunk is taken once it has lasted that many of one's own, and that long besides."""

ChunkId = tuple[int, int]  # its owner, and its number


def watched_by(task: int, tasks: int) -> list[int]:
    """The other tasks whose chunks ``task`` may take."""
    steps = [sign << power for power in range(tasks.bit_length()) for sign in (1, -1)]
    others = ((task + step) % tasks for step in (range(tasks) if tasks <= ALL_WATCHED else steps))
    return [each for each in dict.fromkeys(others) if each != task]


class WorkStealer:
    """A driver's ``Share``. ``chunks_of`` gives the spans of a task's chunks."""

    def __init__(
        self,
        claim_files: ClaimFiles,
        folder: TaskFolder,
        task: int,
        tasks: int,
        chunks_of: Callable[[int], list[Records]],
        ids: Ints,
        stored: Records,
        fingerprints: dict[str, str],
    ) -> None:
        self._claim_files, self._folder, self._task = claim_files, folder, task
        self._chunks_of, self._index = cache(chunks_of), Index(ids)
        self._unfinished = [*watched_by(task, tasks), task]  # owners, as far as is known
        self._open: dict[ChunkId, Records] = {}
        self._tried: set[ChunkId] = set()
        self._began = self._worked_until = time.monotonic()
        self._done = 0
        self._search_due = self._check_due = 0.0
        self._refused: tuple[bytes, bool] | None = None  # the last request that found nothing
        self.stored, self.fingerprints = stored, fingerprints
        self.is_waiting = self.is_overtaken = False
        self.inherited: list[Failed] = []
        earlier = claim_files.report_of(task)
        self.is_restart, self.is_first = earlier is not None, task == 0
        if earlier:
            folder.carry_on(earlier.files)
            self.inherited = folder.failures_in(earlier.files)
        self._report = TaskReport(0.0, "running", False, {})
        self._add_report("running", has_spare=False)
        listing = claim_files.listing(task)
        self._own = [chunk for chunk in range(claim_files.chunks) if chunk not in listing.done]
        self._own_claims = listing.claims

    @property
    def spans(self) -> Records:
        """The work of the chunks that it has taken and not finished."""
        return np.concatenate([np.empty(0, SPAN), *self._open.values()])

    @property
    def answerable_for(self) -> Records:
        """The work that it has taken, and all of its own chunks."""
        return np.concatenate([self.spans, *self._chunks_of(self._task)])

    @property
    def _chunk_seconds(self) -> float:
        return (self._worked_until - self._began) / self._done if self._done else 0.0

    @property
    def _poll_seconds(self) -> float:
        seconds = self._chunk_seconds or time.monotonic() - self._began
        return min(max(seconds / 8, POLL_SECONDS[0]), POLL_SECONDS[1])

    def extend(self, seconds: float, avoiding: Ints, *, only_own: bool) -> bool:
        """Claim about ``seconds`` of work, with a cell outside ``avoiding``. ``False`` if none."""
        request = np.sort(avoiding).tobytes(), only_own
        if request == self._refused and time.monotonic() < self._search_due:
            return False

        def suits(chunk: ChunkId) -> bool:
            cells = self._chunks_of(chunk[0])[chunk[1]]["cell"] if len(avoiding) else ()
            return not len(cells) or not np.isin(cells, avoiding).all()

        before = len(self._open)
        wanted = min(int(seconds / self._chunk_seconds), self._done) if self._done else 1
        for number in [number for number in self._own if suits((self._task, number))]:
            self._own.remove(number)
            self._take_own(number)
            if len(self._open) - before >= max(wanted, 1):
                break
        if len(self._open) == before and not only_own:
            self.is_waiting = False
            any(self._take(chunk, attempts) for chunk, attempts in self._offers() if suits(chunk))
        is_extended = len(self._open) > before
        self._refused = None if is_extended else request
        self._search_due = time.monotonic() + self._poll_seconds
        return is_extended

    def _take_own(self, number: int) -> None:
        chunk, attempts = (self._task, number), self._own_claims.get(number, 0)
        if not attempts or self._claim_files.claimant(*chunk, attempts - 1).task == self._task:
            self._take(chunk, attempts)

    def _offers(self) -> Iterator[tuple[ChunkId, int]]:
        """Chunks that may be claimed, each with its number of claims. Sets ``is_waiting``."""
        listings = self._listings()
        every = range(self._claim_files.chunks)
        free = {
            owner: [n for n in every if n not in each.claims and n not in each.done]
            for owner, each in listings.items()
        }
        for owner in sorted(free, key=lambda owner: -len(free[owner])):
            yield from (((owner, number), 0) for number in reversed(free[owner]))
        report_of = cache(self._claim_files.report_of)
        for owner, listing in listings.items():
            for number, attempts in listing.claims.items():
                if number in listing.done or (owner, number) in self._tried:
                    continue
                holder, since = self._claim_files.claimant(owner, number, attempts - 1)
                report, age = report_of(holder), time.time() - since
                is_dead = not report.is_alive if report else age > SILENT_SECONDS
                if holder == self._task or is_dead:
                    yield (owner, number), attempts
                elif report and report.has_spare and attempts == 1 and self._done:
                    if age > SLOWNESS * self._chunk_seconds + LEAST_PATIENCE_SECONDS:
                        yield (owner, number), attempts
                    else:
                        self.is_waiting = True

    def _listings(self) -> dict[int, Listing]:
        found = {owner: self._claim_files.listing(owner) for owner in self._unfinished}
        self._unfinished = [
            x for x, each in found.items() if len(each.done) < self._claim_files.chunks
        ]
        return {owner: found[owner] for owner in self._unfinished}

    def _take(self, chunk: ChunkId, attempts: int) -> bool:
        holders = [self._claim_files.claimant(*chunk, attempt).task for attempt in range(attempts)]
        if holders[-1:] != [self._task] and not self._claim_files.claim(
            *chunk, attempts, self._task
        ):
            return False
        for other in {chunk[0], *holders} - {self._task}:
            if report := self._claim_files.report_of(other):
                known = set(self.inherited)
                self.inherited += [
                    x for x in self._folder.failures_in(report.files) if x not in known
                ]
                if other in holders:
                    self._folder.include_shards(report.files)
        self._open[chunk] = self._chunks_of(chunk[0])[chunk[1]]
        self._tried.add(chunk)
        return True

    def settle(self, coverage: Coverage) -> None:
        """Mark as done the chunks in which ``coverage`` has no hole."""
        for chunk, spans in list(self._open.items()):
            if not coverage.lacks_any(self._index.find(spans["cell"]), spans):
                self._claim_files.finish(*chunk)
                del self._open[chunk]
                self._done, self._worked_until = self._done + 1, time.monotonic()

    def report(self, *, has_spare: bool) -> None:
        """Renew the task's report, join its small files, and see if others have done its work."""
        replaced = self._folder.compact()
        is_due = time.time() - self._report.time > REPORT_SECONDS
        if is_due or (has_spare, self._folder.files_written) != self._report[2:]:
            self._add_report("running", has_spare=has_spare)
        for path in replaced:
            path.unlink(missing_ok=True)
        if self._open and time.monotonic() > self._check_due:
            self._check_due = time.monotonic() + 4 * self._poll_seconds
            listing = cache(self._claim_files.listing)
            if all(number in listing(owner).done for owner, number in self._open):
                mine = listing(self._task)
                self.is_overtaken = all(n in mine.done or n in mine.claims for n in self._own)

    def _add_report(self, state: str, *, has_spare: bool) -> None:
        self._report = TaskReport(time.time(), state, has_spare, self._folder.files_written)
        self._claim_files.add_report(self._task, self._report)

    def release(self, *, for_good: bool) -> None:
        """Let others take its chunks at once. A task that will not be back joins its shards."""
        replaced = self._folder.compact(wholly=True) if for_good else []
        self._add_report("left" if for_good else "stopped", has_spare=False)
        for path in replaced:
            path.unlink(missing_ok=True)

    def sees_all_done(self) -> bool:
        """Whether all chunks are done, of its own and of the tasks that it watches."""
        return not self._listings()
