"""The worker: a batch goes in, rows come out. It stores nothing but replicates' own folders."""

import importlib
import math
import os
import socket
import sys
import time
import traceback
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.errors import RunError
from decisionsim.common.no_pandas import forget_pandas
from decisionsim.common.privacy import Redactor
from decisionsim.common.provenance import libraries, processor
from decisionsim.contract.efforts import Efforts
from decisionsim.contract.task import Cell, Rows, Task
from decisionsim.engine import capture
from decisionsim.engine.clocks import shifted_clocks
from decisionsim.engine.code_loading import LoadedCode, build_cell
from decisionsim.engine.memory import Peak
from decisionsim.engine.messages import RETIRED, Batch, Piece, Refusal, Result
from decisionsim.engine.row_buffer import RowBuffer
from decisionsim.engine.user_calls import Caller, is_plumbing
from decisionsim.engine.worker_state import Call, CompilerWatch, WorkerState
from decisionsim.store.failures import Failure
from decisionsim.store.shards import USAGE

MAX_BATCH_BYTES = 8_000_000
"""Of rows and printed text. A batch that has so many returns early."""
MAX_CALL_ROWS = 50_000
CALL_GROWTH = 8
TRACEBACKS = 20
"""Kinds of failure in one batch that keep their traceback. Formatting one takes a millisecond."""
MEASURED_SECONDS = 0.002
"""A shorter piece cannot fill much memory, and reading its peak would slow it."""


class Worker:
    """``output`` is the open file to which this process prints."""

    def __init__(self, worker_state: WorkerState, output: int) -> None:
        self.worker_state, self.output, self.peak = worker_state, output, Peak()
        self.caller = Caller()
        self._models = LoadedCode(self.caller)
        self._versions: tuple[int, dict[str, str]] = 0, {}
        forget_pandas()
        sys.meta_path.insert(0, CompilerWatch(worker_state))

    def run(self, batch: Batch) -> Result | Refusal:
        """Compute a batch, or say why this machine cannot."""
        if batch.is_retest and not self.worker_state.is_blank:
            os._exit(RETIRED)  # every back end replaces a dead worker
        try:
            with shifted_clocks(self.worker_state) if batch.is_retest else nullcontext():
                return self._run(batch)
        except RunError as error:
            return Refusal(str(error))

    def _run(self, batch: Batch) -> Result:
        classes = self._models.of(batch)
        if batch.timeout and not batch.is_check:
            importlib.import_module("numba")  # or the first replicate might pay for it
        capture.take(self.output)  # what an import prints was shown when the sweep was planned
        self.peak.take()
        job = _Job(self, batch, classes)
        together = job.run_together()
        job.run_in_turn(skip=together)
        self.worker_state.begin()
        return job.finish()._replace(
            reads=self.caller.finish(),
            written=self.caller.written.take(),
            libraries=self._libraries(),
            cpu=processor(),
            ran_together=2 * len(together) > len(batch.pieces),
            efforts=job.efforts,
        )

    def _libraries(self) -> dict[str, str]:
        if self._versions[0] != len(sys.modules):
            self._versions = len(sys.modules), libraries()
        return self._versions[1]


class _Job:
    """One batch, while it is being worked on."""

    def __init__(self, worker: Worker, batch: Batch, classes: dict[str, Any]) -> None:
        self._state, self._output, self._peak = worker.worker_state, worker.output, worker.peak
        self._batch, self._classes, self._caller = batch, classes, worker.caller
        self._specs = batch.cells.listed
        self._built: dict[Any, Any] = {}
        tasks = {x.code for x in batch.cells.parts.blocks_at(batch.cells.cells["task"])}
        self._answers = {task: RowBuffer(classes[task].outputs) for task in sorted(tasks)}
        self._reached = [piece.start for piece in batch.pieces]
        self._seconds = [0.0] * len(batch.pieces)
        self._megabytes = [0.0] * len(batch.pieces)
        self._failures: list[tuple[Call, Failure]] = []
        self._kinds_of_failure: dict[tuple[Any, ...], Failure] = {}
        self._printed: list[tuple[Call, str]] = []
        self.efforts: dict[int, Efforts] = {}
        self._room = MAX_BATCH_BYTES
        self._deadline = time.monotonic() + batch.seconds

    @cached_property
    def _redact(self) -> Redactor:
        return Redactor()

    def _fail(self, position: int, replicates: range, error: BaseException) -> None:
        frames = error.__traceback__
        while frames and is_plumbing(frames):
            frames = frames.tb_next
        message = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
        kind = message, *((frame.f_code, line) for frame, line in traceback.walk_tb(frames))
        if kind not in self._kinds_of_failure and len(self._kinds_of_failure) < TRACEBACKS:
            lines = traceback.format_exception(type(error), error, frames)
            trace = self._redact("".join(lines))[-20_000:]
            self._kinds_of_failure[kind] = Failure(self._redact(message)[:500], trace)
        failure = self._kinds_of_failure.get(kind) or Failure(self._redact(message)[:500])
        cell = self._batch.pieces[position].cell
        self._failures.append((Call(cell, replicates.start, replicates.stop), failure))
        self._reached[position] = max(self._reached[position], replicates.stop)

    def run_together(self) -> set[int]:
        """Run the pieces that their tasks take side by side, and return their positions."""
        own = {name for name, kind in self._classes.items() if _may_run_together(kind)}
        by_task: dict[Task, dict[int, tuple[Cell, range]]] = {}
        for position, piece in enumerate(self._batch.pieces if own else ()):
            if self._specs[position].task.code in own and not piece.singly:
                try:
                    cell = build_cell(self._specs[position], self._classes, self._built)
                except Exception:
                    continue  # it fails again in its turn
                is_timed = self._batch.timeout and not cell.task.uses_gpu(cell)
                if cell.task.runs_together(cell) and not is_timed:
                    replicates = range(piece.start, piece.stop)
                    by_task.setdefault(cell.task, {})[position] = cell, replicates
        for work in by_task.values():
            self._state.begin()
            specs = [self._specs[position] for position in work]
            efforts = [dict(self._batch.efforts.get(position, {})) for position in work]
            earlier = _seconds_in(efforts)
            try:
                answers = self._caller.run_together(
                    list(work.values()), specs, self._batch.seconds, efforts
                )
                unnoted = self._state.seconds() - (_seconds_in(efforts) - earlier)
                self._share_out(work, answers, efforts, max(unnoted, 0))
            except Exception:
                work.clear()  # in their turn, only the replicates at fault will fail
            capture.take(self._output)  # it belongs to no one replicate
        return {position for work in by_task.values() for position in work}

    def _share_out(
        self,
        work: dict[int, tuple[Cell, range]],
        returned: list[Rows],
        efforts: list[Efforts],
        unnoted: float,
    ) -> None:
        """A row costs the seconds of its effort, and an equal part of the ``unnoted`` ones."""
        counts = [len(next(iter(rows.values()), ())) for rows in returned]
        cost, megabytes = unnoted / max(sum(counts), 1), self._peak.take()
        for position, count, rows, begun in zip(work, counts, returned, efforts, strict=True):
            if done := work[position][1][:count]:
                answers = self._answers[self._specs[position].task.code]
                self._room -= answers.add(position, done, rows)
                self._reached[position] = done.stop
                noted = sum(begun.pop(number).seconds for number in done if number in begun)
                self._seconds[position], self._megabytes[position] = noted + count * cost, megabytes
            if begun:
                self.efforts[position] = begun

    def run_in_turn(self, skip: set[int]) -> None:
        for position, piece in enumerate(self._batch.pieces):
            if position in skip:
                continue
            has_time = self._run_piece(position, piece)
            is_long = self._seconds[position] > MEASURED_SECONDS
            self._megabytes[position] = self._peak.take() if is_long else self._peak.present
            if not has_time:
                return

    def _run_piece(self, position: int, piece: Piece) -> bool:
        """Returns whether the batch goes on. No call starts after its time is up.

        Calls grow as their cost becomes known. One that raises is repeated in halves, until a
        single replicate is to blame.
        """
        (row, first, stop, size, singly), spec = piece, self._specs[position]
        try:
            cell = build_cell(spec, self._classes, self._built)
        except Exception as error:
            self._fail(position, range(first, stop), error)
            return True
        worker_state, answers, suspect_until = self._state, self._answers[spec.task.code], 0
        most = 1 if singly or cell.task.one_replicate_per_call else MAX_CALL_ROWS
        size = size if size < most else most
        while first < stop:
            end = first + size if first + size < stop else stop
            replicates, taken = range(first, end), 0
            worker_state.begin(row, first, end)
            try:
                taken = answers.add(position, replicates, self._caller.run(cell, spec, replicates))
                self._reached[position] = end
            except BaseException as error:
                if len(replicates) == 1:
                    self._fail(position, replicates, error)
            seconds, text = worker_state.seconds(), capture.take(self._output)
            self._seconds[position] += seconds
            self._room -= taken
            if text and self._reached[position] > first:
                self._printed.append((Call(row, first, end), text))
                self._room -= len(text)
            left, first = self._deadline - time.monotonic(), self._reached[position]
            if left < 0 or self._room <= 0:
                return False
            if not taken:
                size = max(1, len(replicates) // 2)
                suspect_until = end if len(replicates) > 1 else 0
            elif text:
                size = 1  # so that what a replicate prints has its own number
            elif most > 1 and suspect_until <= end < stop:
                room = min(left, (self._batch.timeout or math.inf) / 4) / max(seconds, 1e-9)
                growth = min(room, self._room / taken, CALL_GROWTH)
                size = min(max(1, int(len(replicates) * growth)), most)
        return True

    def finish(self) -> Result:
        tables, columns = {}, {}
        for task, answers in self._answers.items():
            if converted := answers.tables(self._batch.cells.cells["id"], self._fail):
                tables[task] = pa.concat_tables(converted)
                if (learner := self._classes[task].learner) and learner.columns is not None:
                    columns[task] = learner.columns
                    tables[task] = tables[task].drop_columns(learner.untyped)
        usage = np.empty(len(self._reached), USAGE)
        usage["cell"] = self._batch.cells.cells["id"]
        usage["replicates"] = np.subtract(self._reached, [p.start for p in self._batch.pieces])
        usage["seconds"], usage["megabytes"] = self._seconds, self._megabytes
        host = socket.gethostname()
        return Result(
            tables,
            self._reached,
            self._seconds,
            self._failures,
            host,
            self._printed,
            usage,
            (),
            columns,
        )


def _seconds_in(efforts: list[Efforts]) -> float:
    return sum(effort.seconds for each in efforts for effort in each.values())


def _may_run_together(kind: Any) -> bool:
    """Whether a class overrides either hook. Cells of other tasks are spared the question."""
    hooks = "runs_together", "uses_gpu"
    return issubclass(kind, Task) and any(getattr(kind, x) is not getattr(Task, x) for x in hooks)
