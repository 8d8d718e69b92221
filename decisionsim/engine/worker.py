"""The worker: a batch goes in, rows come out. It touches no sweep folder."""

import socket
import sys
import time
import traceback
from typing import Any

import pyarrow as pa

from decisionsim.common.errors import RunError
from decisionsim.contract.task import Cell, Rows
from decisionsim.engine.columns import Chunk, check_shape, table_of
from decisionsim.engine.loading import Models, build_cell
from decisionsim.engine.messages import Batch, Refusal, Result
from decisionsim.store.folder import Failure

MAX_BATCH_ROWS = 200_000
MAX_CALL_ROWS = 50_000
CALL_GROWTH = 8


def _failure(error: BaseException) -> Failure:
    message = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
    return Failure(message[:500], "".join(traceback.format_exception(error))[-20_000:])


class Worker:
    def __init__(self) -> None:
        self._models = Models()
        _forget_pandas()

    def run(self, batch: Batch) -> Result | Refusal:
        try:
            classes = self._models.of(batch)
        except RunError as error:
            return Refusal(str(error))
        job = _Job(batch, classes)
        job.run_on_gpu()
        job.run_in_turn()
        return job.finish()


class _Job:
    """One batch, while it is being worked on."""

    def __init__(self, batch: Batch, classes: dict[str, Any]) -> None:
        self._batch, self._classes = batch, classes
        self._built: dict[Any, Any] = {}
        self._chunks: dict[str, list[Chunk]] = {}
        self._on_gpu: set[int] = set()
        self._room = MAX_BATCH_ROWS
        starts = [piece.start for piece in batch.pieces]
        self._result = Result({}, starts, [0.0] * len(starts), {}, socket.gethostname())

    def _cell(self, position: int) -> Cell:
        return build_cell(self._batch.cells[position], self._classes, self._built)

    def _keep(self, position: int, count: int, rows: Rows, seconds: float) -> None:
        spec, first = self._batch.cells[position], self._result.reached[position]
        check_shape(rows, self._classes[spec.task.code].outputs, count)
        chunk = Chunk(position, spec.id, range(first, first + count), rows)
        self._chunks.setdefault(spec.task.code, []).append(chunk)
        self._result.reached[position] += count
        self._result.seconds[position] += seconds
        self._room -= count

    def run_on_gpu(self) -> None:
        by_task: dict[Any, dict[int, tuple[Cell, range]]] = {}
        for position, (piece, spec) in enumerate(
            zip(self._batch.pieces, self._batch.cells, strict=True)
        ):
            if spec.task.values.get("device") == "cuda":
                cell = self._cell(position)
                if cell.task.uses_gpu(cell):
                    by_task.setdefault(cell.task, {})[position] = (
                        cell,
                        range(piece.start, piece.stop),
                    )
        for task, work in by_task.items():
            self._on_gpu.update(work)
            began = time.perf_counter()
            try:
                answers = task.run_together(list(work.values()), self._batch.seconds)
                counts = [len(next(iter(rows.values()), ())) for rows in answers]
                cost = (time.perf_counter() - began) / sum(counts)
                for position, count, rows in zip(work, counts, answers, strict=True):
                    if count:
                        self._keep(position, count, rows, count * cost)
            except Exception as error:
                self._result.failures.update(dict.fromkeys(work, _failure(error)))

    def run_in_turn(self) -> None:
        """Calls grow as their cost becomes known, and none starts after the batch's time is up."""
        deadline, reached = time.perf_counter() + self._batch.seconds, self._result.reached
        for position, piece in enumerate(self._batch.pieces):
            if position in self._on_gpu:
                continue
            try:
                cell, size = self._cell(position), piece.chunk
                while count := min(piece.stop - reached[position], size, MAX_CALL_ROWS):
                    replicates = range(reached[position], reached[position] + count)
                    began = time.perf_counter()
                    rows = cell.task.run(cell, replicates, self._batch.cells[position].needed)
                    now = time.perf_counter()
                    self._keep(position, count, rows, now - began)
                    if now > deadline or self._room <= 0:
                        return
                    fitting = count * (deadline - now) / max(now - began, 1e-9)
                    size = max(1, min(int(fitting), CALL_GROWTH * count))
            except (Exception, SystemExit) as error:
                self._result.failures[position] = _failure(error)
                if time.perf_counter() > deadline:
                    return

    def finish(self) -> Result:
        for task, chunks in self._chunks.items():
            if tables := _convert(chunks, self._classes[task].outputs, self._result):
                self._result.tables[task] = pa.concat_tables(tables)
        return self._result


def _convert(chunks: list[Chunk], outputs: Any, result: Result) -> list[pa.Table]:
    """The chunks as tables. One that does not convert is found by halving, and fails alone."""
    try:
        return [table_of(chunks, outputs)]
    except ValueError as error:
        if len(chunks) == 1:
            result.failures[chunks[0].position] = _failure(error)
            return []
    half = len(chunks) // 2
    return _convert(chunks[:half], outputs, result) + _convert(chunks[half:], outputs, result)


class _NoPandas:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _forget_pandas() -> None:
    """pyarrow looks for pandas once, at its first array. Finding it costs half a second."""
    sys.meta_path.insert(0, _NoPandas())
    try:
        pa.array([])
    finally:
        del sys.meta_path[0]
