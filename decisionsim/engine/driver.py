"""The driver: it finds what is missing, keeps a pool busy, and stores what comes back."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import RunError
from decisionsim.engine import gpus
from decisionsim.engine.batches import Batcher, fingerprints
from decisionsim.engine.check_sample import Sample
from decisionsim.engine.checker import Checker
from decisionsim.engine.checkpoints import Checkpoints
from decisionsim.engine.failure_policy import FailurePolicy
from decisionsim.engine.input_ledger import FirstResults, Ledger
from decisionsim.engine.messages import RETIRED, Answer, Batch, Pool, Refusal, Result
from decisionsim.engine.missing_work import Survey
from decisionsim.engine.progress import Progress, running_line
from decisionsim.engine.schedule import Schedule
from decisionsim.engine.signals import Stop
from decisionsim.engine.stalls import ActiveBatch, StallMonitor
from decisionsim.engine.work_share import Share
from decisionsim.engine.worker_state import Call, Death, Running
from decisionsim.engine.writer import Writer
from decisionsim.store.activity import Busy, Heartbeat
from decisionsim.store.coverage import Index
from decisionsim.store.failures import Failed, Failure
from decisionsim.store.folder import Folder
from decisionsim.store.labels import Labels
from decisionsim.store.plan import Plan
from decisionsim.store.printed import Printed
from decisionsim.store.shards import DamagedShard, integers

BATCH_SECONDS = 1.0, 10.0
SECONDS_PER_WORKER = 0.004
"""Batches grow with the pool, so that the driver handles a bounded number each second."""
TAIL_SECONDS = 0.02
TOGETHER_SECONDS = 5.0
"""A batch of replicates that run side by side returns after so long, with some only begun."""
TOGETHER_WORK = 24.0
"""It holds so many seconds of work, begun or not, to keep its lanes full."""
WATCH_SECONDS = 0.25
SPARE_REPLICATES = 4
"""For each worker. With fewer left, a helper would mostly repeat what is running."""
GRACE_SECONDS = 2.5
"""How long a stopping driver waits for batches in flight. Slurm may kill it after 5 s."""


class Driver:
    """Runs a plan, or a share of it. The pool is opened once there is work for it."""

    def __init__(
        self,
        folder: Folder,
        plan: Plan,
        open_pool: Callable[[], Pool],
        stop: Stop,
        share: Share | None = None,
        sample: Sample | None = None,
    ) -> None:
        """``sample`` has stored rows that must come out again, before any is added."""
        self._folder, self._stop, self._share = folder, stop, share
        self._open_pool, self._resources = open_pool, ExitStack()
        self._writer = Writer(folder)
        self._ledger = Ledger(folder, plan)
        self._sample = sample
        self._settled = self._total = 0  # replicates, for the progress bar
        self._watch_due = 0.0
        self.failed: list[Failed] = []
        self.computed = 0
        self._begin(plan, [])

    def _begin(self, plan: Plan, notes: list[str]) -> None:
        """Take on a plan: the first, or a search's next."""
        self._plan, share = plan, self._share
        self._ids: Ints = plan.cells["id"]
        for name in ("_batcher", "_index"):
            vars(self).pop(name, None)
        self._schedule = Schedule(plan.cells["inputs"])
        self._active = StallMonitor(
            self._schedule, waits_for_first=bool(share and share.is_restart)
        )
        self._policy = FailurePolicy(self._schedule)
        self.checker = Checker(plan, self._ledger, self._run_checks)
        self.checker.notes += notes
        self._answers = FirstResults(plan)
        self._labels = Labels(plan)
        self._checkpoints = Checkpoints()
        self._missing = self._schedule.left.copy()  # per cell, at the last look
        self._has_news = True  # since the last look at the folder
        self._results_matter = False  # whether they can bring further work
        self.finished = False

    @property
    def has_printed(self) -> bool:
        """Whether any replicate's printed text was kept."""
        return self._writer.has_printed

    @property
    def notes(self) -> list[str]:
        """Lines for the user, on what was found out about their code."""
        return [*self.checker.notes, *self._ledger.shared_file_notes()]

    @property
    def stalled(self) -> list[ActiveBatch]:
        """After a stop: the batches that were still in one long call."""
        return self._active.stalled

    @cached_property
    def _pool(self) -> Pool:
        return self._resources.enter_context(closing(self._open_pool()))

    @cached_property
    def _progress(self) -> Progress:
        return self._resources.enter_context(closing(Progress()))

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self._plan, self._prints)

    @cached_property
    def _prints(self) -> dict[str, str]:
        return self._share.fingerprints if self._share else fingerprints(self._plan)

    @cached_property
    def _index(self) -> Index:
        return Index(self._ids)

    @cached_property
    def _is_on_gpu(self) -> bool:
        return gpus.wanted_by(self._plan)

    def run(self, next_plan: Callable[[], Plan | None] = lambda: None) -> None:
        """Check stored rows, then compute until nothing is missing or a signal comes.

        The same workers then go on with each plan that ``next_plan`` gives.
        """
        with closing(Heartbeat(self._folder)) as self._heartbeat, self._resources:
            try:
                if self._sample:
                    self.checker.check_stored(self._sample)
                self._compute()
                while self.finished and (plan := next_plan()):
                    self._heartbeat.beat()
                    self._begin(plan, self.checker.notes)
                    self._compute()
            finally:
                self._writer.flush()

    def _compute(self) -> None:
        while not (self._stop.signal or self.finished):
            self.finished = not self._dispatch()
            if not (self.finished or self._stop.signal):
                self._collect()
        self._writer.flush()
        give_up = time.monotonic() + GRACE_SECONDS
        while self._active and time.monotonic() < give_up:
            self._collect()
        is_first = not self._share or self._share.is_first
        if self.computed and self.finished and is_first and not self._active:
            self.checker.check_new(self._pool.size)

    def _run_checks(self, checks: list[Batch]) -> list[Answer]:
        """Compute stored replicates side by side. After a signal, some have no answer."""
        batches = [each._replace(fingerprints=self._batcher.prints) for each in checks]
        waiting, answers = batches[::-1], dict[int, Answer]()
        while len(answers) < len(batches) and not self._stop.signal:
            while waiting and self._pool.has_room():
                self._pool.submit(waiting.pop())
            self._heartbeat.beat()
            if self._share:
                self._share.report(has_spare=False)
            for batch, news in self._pool.collect(timeout=0.1):
                if (
                    batch.is_retest
                    and isinstance(news, Death)
                    and news.reason == f"exit code {RETIRED}"
                ):
                    waiting.append(batch)
                elif not isinstance(news, Running):
                    answers[id(batch)] = news
        return [answers.get(id(batch), Refusal("it was interrupted")) for batch in batches]

    def _dispatch(self) -> bool:
        """Give free workers work, held work last. Returns whether any is left or under way."""
        schedule, active = self._schedule, self._active
        if self._share and self._share.is_overtaken:
            return False
        while not self._stop.signal:
            if schedule.has_work:
                if not self._pool.has_room():
                    break
                self._submit(is_held_work=False)
            elif active.release():
                continue
            elif self._share and self._may_have_more(self._share):
                self._look()
            elif not active.are_settled(results_matter=self._results_matter):
                break
            elif self._has_news and (
                self._results_matter or not (active or schedule.has_held_work)
            ):
                self._look()
            elif schedule.has_held_work and self._pool.has_room():
                self._submit(is_held_work=True)
            else:
                is_waiting = bool(self._share and self._share.is_waiting)
                return bool(active) or schedule.has_held_work or is_waiting
        return True

    def _may_have_more(self, share: Share) -> bool:
        """Extend the share for a free worker, or to get past calls that may never return."""
        schedule, has_room = self._schedule, self._pool.has_room()
        if has_room and self._has_news and self._results_matter:
            return True  # a further round comes first
        is_stuck = len(self._active.stalled) >= self._pool.size and not schedule.has_promising_work
        if not (has_room or is_stuck):
            return False
        held = schedule.held_cells if schedule.has_held_work or not has_room else []
        seconds = TOGETHER_WORK if schedule.runs_together else BATCH_SECONDS[0]
        is_extended = share.extend(seconds, self._ids[held], only_own=not has_room)
        self._has_news |= is_extended
        return is_extended

    def _look(self) -> None:
        """Schedule whatever the folder lacks and allows: a first stage, a next one, a round."""
        self._writer.flush()
        under_way = self._active.spans() + self._schedule.held_work()
        try:
            survey = Survey(self._folder, self._plan, self._share, self.failed)
            if survey.is_complete and not self._share:
                self._has_news = False
                return
            remaining = survey.remaining(self._batcher, under_way, self._policy.given_up)
        except DamagedShard as damage:
            self._folder.mark_damaged(damage.path)
            return
        for failed in remaining.untried:
            self._record(failed)
        if self._share:
            self._writer.flush()
            self._share.settle(survey.unsettled(remaining.untried))
        self._schedule.add(remaining.ready)
        self._policy.has_rows |= remaining.has_rows
        self._missing = remaining.ready.missing
        self._total = self._settled + int(self._schedule.left.clip(0).sum()) + remaining.waiting
        self._total += self._plan.search.replicates_left if self._plan.search else 0
        self._has_news = False
        self._results_matter = bool(self._plan.precision or remaining.waiting)

    def _submit(self, *, is_held_work: bool) -> None:
        schedule, workers = self._schedule, max(self._pool.size, 1)
        seconds = min(max(workers * SECONDS_PER_WORKER, BATCH_SECONDS[0]), BATCH_SECONDS[1])
        # Batches shrink toward the end, so that the workers finish together.
        target = min(seconds, max(schedule.seconds_left / (2 * workers), TAIL_SECONDS))
        if schedule.runs_together:
            seconds = TOGETHER_SECONDS
            self._writer.allow_for(TOGETHER_WORK)
            target = min(TOGETHER_WORK, max(schedule.seconds_left / workers, BATCH_SECONDS[0]))
        target = min(target, self._plan.timeout or target)
        if is_held_work:
            pieces = schedule.take_held(target)
        elif self._is_on_gpu:
            count = min(gpus.BATCH_REPLICATES, int(schedule.left.clip(0).sum()) // workers + 1)
            pieces = schedule.take(target, count)
        else:
            pieces = schedule.take(target)
        limit = BATCH_SECONDS[1] if self._is_on_gpu else min(seconds, 2 * target)
        batch = self._batcher.batch(pieces, limit)
        efforts, sweep = self._checkpoints.take(pieces), str(self._folder.path.absolute())
        batch = batch._replace(timeout=self._plan.timeout, efforts=efforts, sweep=sweep)
        self._active.start(batch, is_held_work=is_held_work)
        self._answers.expect(batch)
        self._pool.submit(batch)

    def _collect(self) -> None:
        self._writer.flush_if_due()
        if time.monotonic() > self._watch_due:
            self._watch_due = time.monotonic() + WATCH_SECONDS
            self._watch()
        for batch, news in self._pool.collect(timeout=0.1):
            if isinstance(news, Running):
                self._active.hear(batch, news)
            else:
                self._answers.add(batch, news)
        for batch, answer in self._answers.ready(now=bool(self._stop.signal)):
            self._receive(batch, answer)

    def _watch(self) -> None:
        """Say what takes long, and interrupt a call that is in the way."""
        stalled = sorted(self._active.stalled, key=lambda flight: flight.began)
        busy = [
            Busy(int(self._ids[f.call.cell]), f.call.start, f.call.stop, f.seconds)
            for f in stalled
            if f.call
        ]
        self._heartbeat.beat(busy)
        if self._share:
            spare = SPARE_REPLICATES * self._pool.size
            self._share.report(has_spare=bool(self._schedule.left.clip(0).sum() >= spare))
        overdue = [flight for flight in stalled if self._active.is_overdue(flight)]
        note, left = "", self._schedule.seconds_left / max(self._pool.size, 1)
        if overdue and (call := overdue[0].call):
            note = running_line(self._labels.of(call.cell), call, overdue[0].seconds, len(overdue))
        self._progress.update(self._settled, self._total, left, note, self._active.is_compiling)
        if not self._stop.signal and (flight := self._active.to_interrupt(self._pool.size)):
            assert flight.call
            self._pool.interrupt(flight.batch, flight.call)

    def _receive(self, batch: Batch, answer: Answer) -> None:
        if isinstance(answer, Refusal):
            raise RunError(answer.reason)
        if isinstance(answer, Result):
            self._ledger.note_reads(answer.reads)
            self._ledger.note_written(answer.written)
            if not self._ledger.accepts(answer.columns):  # its work is given out again
                starts = [piece.start for piece in batch.pieces]
                answer = Result({}, starts, answer.seconds, [], answer.host)
        flight = self._active.land(batch, answer if isinstance(answer, Result) else None)
        self._has_news = True
        if isinstance(answer, Result):
            self._checkpoints.add(batch, answer)
            self._store(flight, flight.own_part(answer))
        elif not self._stop.signal:
            self._investigate(flight, answer)
        if self.failed and not self._share and self._policy.is_hopeless(self._missing):
            count = sum(each.stop - each.start for each in self.failed)
            raise RunError(
                f"stopped early, as all of {count:,} replicates failed: "
                f"{self.failed[0].failure.message}"
            )

    def _store(self, flight: ActiveBatch, result: Result) -> None:
        self._writer.add(result)
        if flight.pieces is flight.batch.pieces:
            self.checker.note_new(flight.batch, result)
        self._schedule.finished(flight.pieces, result)
        rows = sum(map(len, result.tables.values()))
        self.computed, self._settled = self.computed + rows, self._settled + rows
        ids = [integers(table["cell_id"]) for table in result.tables.values()]
        self._policy.answered(self._index.find(np.concatenate([self._ids[:0], *ids])))
        # The signal that stops a sweep may have ended a task's subprocess too, and so failed it.
        failed = {} if self._stop.signal else dict(result.failures)
        for call, failure in failed.items():
            self._fail(call, failure)
        for call, text in result.printed:
            self._log(call, text, has_failed=call in failed)

    def _investigate(self, flight: ActiveBatch, death: Death) -> None:
        if verdict := self._policy.died(flight, death, self._pool.size):
            self._fail(*verdict)
            if death.printed:
                self._log(verdict[0], death.printed, has_failed=True)

    def _fail(self, call: Call, failure: Failure) -> None:
        self._settled += call.size
        self._record(Failed(int(self._ids[call.cell]), call.start, call.stop, failure))
        self._policy.note(call, failure)

    def _record(self, failed: Failed) -> None:
        self.failed.append(failed)
        self._writer.fail(failed)

    def _log(self, call: Call, text: str, *, has_failed: bool) -> None:
        entry = Printed(int(self._ids[call.cell]), call.start, call.stop, text)
        self._writer.log(entry, has_failed=has_failed)
