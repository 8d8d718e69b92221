"""The worker: a batch goes in, rows come out. It touches no sweep folder."""

import inspect
import socket
import sys
import time
import traceback
from typing import Any

import pyarrow as pa

from decisionsim.common.errors import RunError
from decisionsim.common.sources import file_digest
from decisionsim.contract import code as model_code
from decisionsim.contract.function import as_task
from decisionsim.contract.task import Cell, Rows
from decisionsim.engine.columns import Chunk, check_shape, table_of
from decisionsim.engine.messages import Batch, CellSpec, Refusal, Result
from decisionsim.store.folder import Failure
from decisionsim.store.plan import Code, Part

MAX_BATCH_ROWS = 200_000
MAX_CALL_ROWS = 50_000
CALL_GROWTH = 8


def load_model(name: str, code: Code) -> Any:
    """The class that a plan was made with. ``RunError`` if this machine has another version."""
    try:
        kind = as_task(model_code.import_target(code.target, code.sources))
    except Exception as error:
        raise RunError(
            f"{socket.gethostname()} cannot import {code.target}: {type(error).__name__}: {error}"
        ) from None
    installed = str(getattr(kind, "version", 1))
    if installed != code.version.partition("+")[0]:
        raise RunError(
            f"the plan was made with model version {code.version} of {name}, but "
            f"{socket.gethostname()} has version {installed}: install the release that made the "
            "plan, or repeat the sweep's command to compute it anew"
        )
    return kind


def fingerprint(name: str, code: Code) -> str:
    """A digest of a packaged model's source files. A user's code travels in the plan instead."""
    if code.sources:
        return ""
    kind = load_model(name, code)
    return file_digest(kind.__module__, inspect.getfile(kind))


def build_cell(spec: CellSpec, classes: dict[str, Any], built: dict[Any, Any]) -> Cell:
    """``classes`` holds the plan's loaded code; ``built`` remembers parts between cells."""
    task = classes[spec.task.code]

    def class_for(part: Part | None, own: Any) -> Any:
        return part and (classes.get(part.code) or next(k for k in own if k.name == part.name))

    def made(part: Part | None, kind: Any) -> Any:
        if part is None:
            return None
        if (id(part), kind) not in built:
            later = {k: f.neutral for k, f in kind.fields().items() if k not in part.values}
            built[id(part), kind] = kind.build(later | part.values)
        return built[id(part), kind]

    names = task, spec.agent and spec.agent.name, spec.env and spec.env.name
    if names not in built:
        built[names] = task.kinds(
            class_for(spec.agent, task.agents), class_for(spec.env, task.envs)
        )
    agent, env = built[names]
    parts = made(spec.task, task), made(spec.agent, agent), made(spec.env, env)
    return Cell(*parts, spec.seed, spec.inputs)


def _failure(error: BaseException) -> Failure:
    message = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
    return Failure(message[:500], "".join(traceback.format_exception(error))[-20_000:])


class Worker:
    def __init__(self) -> None:
        self._classes: dict[tuple[str, str], Any] = {}
        _forget_pandas()

    def run(self, batch: Batch) -> Result | Refusal:
        try:
            classes = {name: self._load(name, code, batch) for name, code in batch.code.items()}
        except RunError as error:
            return Refusal(str(error))
        job = _Job(batch, classes)
        job.run_on_gpu()
        job.run_in_turn()
        return job.finish()

    def _load(self, name: str, code: Code, batch: Batch) -> Any:
        key = code.target, code.version
        if key not in self._classes:
            kind = load_model(name, code)
            if fingerprint(name, code) != batch.fingerprints.get(name, ""):
                raise RunError(
                    f"the code of {name} on {socket.gethostname()} has changed since the command "
                    "was given, or differs from the driver's: use one release, and resume"
                )
            self._classes[key] = kind
        return self._classes[key]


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
