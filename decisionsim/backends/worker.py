"""The worker: a batch goes in, rows come out. It touches no sweep folder."""

import inspect
import socket
import sys
import time
import traceback
from typing import Any

import pyarrow as pa

from decisionsim.backends.columns import Chunk, check_shape, table_of
from decisionsim.backends.messages import Batch, CellSpec, Refusal, Result
from decisionsim.errors import RunError
from decisionsim.store.folder import Failure
from decisionsim.store.plan import Code, Part
from decisionsim.tasks import code as model_code
from decisionsim.tasks.contract import Cell
from decisionsim.tasks.function import as_task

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
    return model_code.file_digest(kind.__module__, inspect.getfile(kind))


def build_cell(spec: CellSpec, classes: dict[str, Any], built: dict[Any, Any]) -> Cell:
    """``classes`` holds the plan's loaded code; ``built`` remembers parts between cells."""

    def params(part: Part | None, kinds: Any, adopt: Any = lambda kind: kind) -> Any:
        if part is not None and (id(part), spec.task.name) not in built:
            by_name = {kind.name: kind for kind in kinds}
            kind = adopt(classes[part.code]) if part.code else by_name[part.name]
            later = {k: f.neutral for k, f in kind.fields().items() if k not in part.values}
            built[id(part), spec.task.name] = kind.build(later | part.values)
        return part and built[id(part), spec.task.name]

    task = params(spec.task, ())
    agent, env = (
        params(spec.agent, task.agents, task.adopt),
        params(spec.env, task.envs, task.adopt),
    )
    return Cell(task, agent, env, spec.seed, spec.inputs)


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
        result = Result({}, [], [], {}, socket.gethostname())
        chunks: dict[str, list[Chunk]] = {}
        built: dict[Any, Any] = {}
        deadline, room = time.perf_counter() + batch.seconds, MAX_BATCH_ROWS
        for position, (piece, spec) in enumerate(zip(batch.pieces, batch.cells, strict=True)):
            reached, size, spent, in_time = piece.start, piece.chunk, 0.0, True
            try:
                cell = build_cell(spec, classes, built)
                while reached < piece.stop and in_time:
                    replicates = range(reached, min(piece.stop, reached + min(size, MAX_CALL_ROWS)))
                    began = time.perf_counter()
                    rows = cell.task.run(cell, replicates, spec.needed)
                    now = time.perf_counter()
                    check_shape(rows, cell.task.outputs, len(replicates))
                    chunk = Chunk(position, spec.id, replicates, rows)
                    chunks.setdefault(spec.task.code, []).append(chunk)
                    reached, spent, room = (
                        replicates.stop,
                        spent + now - began,
                        room - len(replicates),
                    )
                    in_time = now < deadline and room > 0
                    fitting = len(replicates) * (deadline - now) / max(now - began, 1e-9)
                    size = max(1, min(int(fitting), CALL_GROWTH * len(replicates)))
            except (Exception, SystemExit) as error:
                result.failures[position] = _failure(error)
            result.reached.append(reached)
            result.seconds.append(spent)
            if not in_time:
                break
        for task, found in chunks.items():
            if tables := _convert(found, classes[task].outputs, result):
                result.tables[task] = pa.concat_tables(tables)
        return result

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
