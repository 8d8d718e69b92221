"""Collecting cells into a plan: their identities, inputs and dependencies."""

import dataclasses
import hashlib
import inspect
import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import MISSING
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.contents import ABSENT, content_digest
from decisionsim.common.errors import InputError, suggest
from decisionsim.common.release import __version__
from decisionsim.common.sources import is_ours
from decisionsim.contract.code.frozen import WORKING_FOLDER, Code
from decisionsim.contract.compiled_model import version_of
from decisionsim.contract.params import Params
from decisionsim.contract.task import (
    APP_CONFIG,
    CONTENT,
    RESERVED,
    Cell,
    Input,
    Need,
    Reader,
    Task,
    check_outputs,
    digest,
)
from decisionsim.contract.views import Kind, class_of, kind_of
from decisionsim.grid.axes import MAX_CELLS
from decisionsim.grid.code_loader import Loader
from decisionsim.grid.versions import Versions
from decisionsim.inputs import frames
from decisionsim.store.parts import Parts
from decisionsim.store.plan import CELL, Plan

MAX_STAGES = 20
_HASH = hashlib.blake2b(digest_size=8)
_PLACED = "task", "agent", "env", "inputs", "seed"


def label(path: Path) -> str:
    """A file's name in a plan. One outside the working folder keeps only a digest of its place."""
    full = Path(os.path.abspath(frames.nominal_path(path)))
    if full.is_relative_to(Path.cwd()):
        return full.relative_to(Path.cwd()).as_posix()
    return f"{full.name}@{digest(str(full.parent))[:6]}"


@cache
def _special_keys(kind: Kind) -> tuple[list[str], list[str], dict[str, Any]]:
    """Those of paths; of the paths that a user has declared as inputs; and the neutral values."""
    fields, made = kind.fields(), class_of(kind)
    paths = [key for key, field in fields.items() if field.type is Path]
    base: Any = next(base for base in made.__mro__ if _is_packaged(base))
    packaged = {} if base is Params else base.fields()
    users = [key for key in paths if key not in packaged and not fields[key].output_switch]
    neutral = {key: field.neutral for key, field in fields.items() if field.neutral is not MISSING}
    return paths, [] if _is_packaged(made) else users, neutral


def _is_packaged(kind: Any) -> bool:
    is_made_up = "function" in vars(kind)  # for a user's function
    return is_ours(kind.__module__) and issubclass(kind, Params) and not is_made_up


@cache
def _version_of(kind: Any) -> int:
    """An agent or an environment may count its own versions, as a task does."""
    return 1 if "version" in kind.fields() else int(version_of(kind))


def _text_of(inputs: Mapping[str, Input]) -> str:
    return ",".join([f"{name}:{each.digest}" for name, each in sorted(inputs.items())])


def _id_of(identity: str) -> int:
    state = _HASH.copy()  # quicker than a new one
    state.update(identity.encode())
    return int.from_bytes(state.digest())


class _Known(NamedTuple):
    """A task, agent or environment that is in the plan."""

    at: int  # in ``Plan.parts``
    identity: str
    paths: dict[str, Path]  # those that a user's code may read
    reference: Any  # a weak one, which removes this entry before its id() can be reused


class PlanBuilder:
    """Collects cells, each once, and makes the plan of them."""

    def __init__(self, loader: Loader, versions: Versions | None, reader: Reader) -> None:
        self._loader, self._versions, self._reader = loader, versions, reader
        self._versioned: dict[Kind, tuple[str, Code | None, int]] = {}
        self._contents: dict[Path, Input] = {}
        self.names: dict[type, str] = {}
        """What tasks are called in results, where that is not their own ``name``."""
        self.plan = Plan(
            np.empty(0, CELL), Parts(), {}, {}, {}, {}, [], {}, {}, None, None, [], __version__
        )
        self.plan.places[WORKING_FOLDER] = os.getcwd()
        self.forget_cells()

    def forget_cells(self) -> None:
        """Begin anew, but for the code and the files that have been seen."""
        self._ids: list[int] = []
        self._placed: list[int] = []  # the fields _PLACED of each cell in turn
        self._asked: list[int] = []
        self._replicates: list[int] = []
        self._stages: dict[int, int] = {}  # of the cells that read others
        self._row_of: dict[int, int] = {}
        self._known_parts = {id(None): _Known(-1, "", {}, None)}
        self._part_of: dict[tuple[str, ...], dict[int, int]] = {}  # by name and files, then digest
        self._input_set_of: dict[str, int] = {}
        self.plan.parts, self.plan.needs, self.plan.input_sets = Parts(), {}, []

    def add(self, cell: Cell, replicates: int, keeps: Callable[[Cell], bool]) -> list[int]:
        """Ask for the cells that ``prepare`` makes and ``keeps`` accepts. Returns their rows."""
        rows, self._reader.keeps = [], keeps
        for prepared in cell.task.prepare(cell, self._reader):
            if keeps(prepared):
                row, count = self._insert(prepared, replicates, 0)
                rows.append(self._ask(row, count))
        return rows

    def add_job(
        self,
        task: type[Task],
        values: dict[str, Any],
        inputs: Mapping[str, Input],
        seed: int,
        count: int,
    ) -> int:
        """A cell of an app. Of its inputs, only the resolved config is part of its identity."""
        key, code = self._task_code(task)
        text = f"{code.version} {seed} {inputs[APP_CONFIG].digest}"
        if _id_of(text) not in self._row_of:
            self.plan.parts.append(key, values, key)
        parts = len(self.plan.parts) - 1, -1, -1
        return self._ask(self._row(text, parts, inputs, _text_of(inputs), seed, count, []), count)

    def _ask(self, row: int, count: int) -> int:
        if count > self._asked[row]:
            self._asked[row] = count
        return row

    def ids_of(self, rows: list[int]) -> list[int]:
        """The ids of some cells."""
        return [self._ids[row] for row in rows]

    def _insert(self, cell: Cell, replicates: int, depth: int) -> tuple[int, int]:
        count = 1 if cell.task.deterministic(cell) else replicates
        needs: list[tuple[int, int, list[str]]] = []
        for need in cell.task.needs(cell, self._reader):
            needs += self._need(need, depth)
        known = self._known_parts.get
        task = known(id(cell.task)) or self._part(cell.task)
        agent = known(id(cell.agent)) or self._part(cell.agent)
        env = known(id(cell.env)) or self._part(cell.env)
        inputs = cell.inputs
        if task.paths or agent.paths or env.paths:
            inputs = {**inputs, **self._contents_of(task=task, agent=agent, env=env)}
        listed = _text_of(inputs) if inputs else ""
        text = f"{task.identity} {agent.identity} {env.identity} {cell.seed} {listed}"
        for row, wanted, _ in needs:
            text += f" {self._ids[row]}:{wanted}"
        parts = task.at, agent.at, env.at
        return self._row(text, parts, inputs, listed, cell.seed, count, needs), count

    def _row(
        self,
        identity: str,
        parts: tuple[int, int, int],
        inputs: Mapping[str, Input],
        listed: str,
        seed: int,
        count: int,
        needs: list[tuple[int, int, list[str]]],
    ) -> int:
        cell_id = _id_of(identity)
        row = self._row_of.setdefault(cell_id, size := len(self._ids))
        if row < size:
            self._replicates[row] = max(self._replicates[row], count)
            return row
        if row == MAX_CELLS:
            raise InputError(f"a plan holds at most {MAX_CELLS:,} cells: split the sweep")
        if needs:
            self.plan.needs[row] = needs
            self._stages[row] = 1 + max(self._stages.get(need[0], 0) for need in needs)
        if listed not in self._input_set_of:
            self._input_set_of[listed] = len(self.plan.input_sets)
            self.plan.input_sets.append({name: each.digest for name, each in inputs.items()})
            self.plan.inputs |= {each.digest: each.value for each in inputs.values()}
        self._ids.append(cell_id)
        self._placed += (*parts, self._input_set_of[listed], seed)
        self._asked.append(0)
        self._replicates.append(count)
        return row

    def _contents_of(self, **parts: _Known) -> dict[str, Input]:
        """A file that the task has not parsed stays where it is, and is known by name and bytes."""
        return {
            f"{CONTENT}{group}.{key}": self._content(f"{group}.{key}", path)
            for group, part in parts.items()
            for key, path in part.paths.items()
            if path not in self._reader.parsed
        }

    def _content(self, key: str, path: Path) -> Input:
        if path not in self._contents:
            if (found := content_digest(str(path))) == ABSENT:
                raise InputError(
                    f"{key}={path} does not exist. A Path is an input; give a place to write to "
                    "as a str"
                )
            self._contents[path] = Input([label(path), found])
            self.plan.files.setdefault(label(path), []).append(self._contents[path].digest)
        return self._contents[path]

    def label(self, path: Path) -> str:
        """A file's name in the plan, which notes where it lies."""
        is_near = Path(os.path.abspath(path)).is_relative_to(self.plan.places[WORKING_FOLDER])
        if frames.nominal_path(path) != path or not is_near:
            self.plan.places[label(path)] = os.path.abspath(path)
        return label(path)

    def _need(self, need: Need, depth: int) -> list[tuple[int, int, list[str]]]:
        task = need.cell.task
        if depth == MAX_STAGES:
            raise InputError(f"cells of task={task.name} read each other over {MAX_STAGES} deep")
        for column in set(need.columns) - set(task.outputs):
            raise InputError(f"{task.name} has no output {column}: {suggest(column, task.outputs)}")
        return [
            (*self._insert(prepared, need.replicates, depth + 1), list(need.columns))
            for prepared in task.prepare(need.cell, self._reader)
        ]

    def _part(self, params: Params) -> _Known:
        """Add a task, agent or environment that is not yet known."""
        kind = kind_of(params)
        paths, unparsed, neutral = _special_keys(kind)
        values = counted = params.flat
        if paths or neutral:
            # A file enters identity as an input: by its parsed content, or else by its bytes.
            values = values | {key: self.label(values[key]) for key in paths if values[key]}
            counted = {
                key: value
                for key, value in values.items()
                if key not in paths and neutral.get(key, MISSING) != value
            }
        if kind not in self._versioned:
            key, code = self.code_of(class_of(kind))
            self._versioned[kind] = key, code, 1 if code else _version_of(class_of(kind))
        key, code, version = self._versioned[kind]
        stated = code.version if code else version if version > 1 else None
        identity = digest([params.name, stated, counted])
        name = key if isinstance(params, Task) else params.name
        labels = [str(values[key]) for key in paths] if paths else ()
        alike, size = self._part_of.setdefault((name, *labels), {}), len(self.plan.parts)
        if (index := alike.setdefault(int(identity, 16), size)) == size:
            self.plan.parts.append(name, values, key, version)
            if neutral:
                self.plan.neutral[name] = neutral
        own = {key: params.flat[key] for key in unparsed if params.flat[key]} if unparsed else {}
        reference = weakref.ref(params, partial(self._known_parts.pop, id(params)))
        known = self._known_parts[id(params)] = _Known(index, identity, own, reference)
        return known

    def code_of(self, kind: type[Params]) -> tuple[str, Code | None]:
        """Add a class's code, if it has its own. Returns that, after its key in ``Plan.code``."""
        if issubclass(kind, Task):
            return self._task_code(kind)
        if self._loader.has_code(kind):
            return self._keep_code(f"own {kind.name}", kind)
        return "", None

    def _task_code(self, task: type[Task]) -> tuple[str, Code]:
        key = self.names.get(task, task.name)
        if key not in self.plan.tasks:
            self.plan.tasks[key] = _describe(task)
        return self._keep_code(key, task)

    def _keep_code(self, key: str, kind: type[Params]) -> tuple[str, Code]:
        code = self._loader.code_of(kind, self._versions)
        if (other := self.plan.code.setdefault(key, code)) is not code and other.key != code.key:
            raise InputError(
                f"{code.target} and {other.target} are both called {kind.name}: rename one"
            )
        return key, code

    def finish(self) -> Plan:
        """The plan of all that was added. Refuses one with no cells."""
        if not self._ids:
            raise InputError("the sweep has no cells: none is left that where= would keep")
        self._row_of, self._part_of = {}, {}  # their memory is needed for the array
        return self._completed(self.plan)

    def snapshot(self) -> Plan:
        """The plan so far, which further cells will leave as it is."""
        parts = self.plan.parts.take(np.arange(len(self.plan.parts)))
        parts.blocks = [
            block._replace(columns={key: list(x) for key, x in block.columns.items()})
            for block in parts.blocks
        ]
        files = {name: list(digests) for name, digests in self.plan.files.items()}
        needs, input_sets = dict(self.plan.needs), list(self.plan.input_sets)
        return self._completed(
            dataclasses.replace(
                self.plan, parts=parts, files=files, needs=needs, input_sets=input_sets
            )
        )

    def _completed(self, plan: Plan) -> Plan:
        cells = plan.cells = np.zeros(len(self._ids), CELL)
        cells["id"], cells["asked"], cells["replicates"] = self._ids, self._asked, self._replicates
        for at, name in enumerate(_PLACED):
            cells[name] = self._placed[at :: len(_PLACED)]
        cells["stage"][list(self._stages)] = list(self._stages.values())
        plan.notes = self._reader.notes
        for path, known in self._reader.people.items():
            plan.people[label(path)] = {name: known.column(name) for name in known.kept}
        for path, options, parts in self._reader.files:
            name = self.label(path) + (f" {digest(repr(options))[:6]}" if options else "")
            plan.files.setdefault(name, []).extend(part.digest for part in parts.values())
        return plan


def _describe(task: type[Task]) -> dict[str, Any]:
    """What a laptop needs to know about a task without importing it."""
    check_outputs(task.outputs)
    doc = (inspect.getdoc(task) or "").partition("\n")[0]
    for name in task.outputs:
        if {name.partition(".")[0], name.rpartition(".")[2]} & set(RESERVED):
            raise InputError(f"rename the output {name} of task={task.name}: that name is taken")
    return {
        "doc": "" if doc.startswith(f"{task.__name__}(") else doc,  # a dataclass's own lists values
        "outputs": {name: dataclasses.asdict(output) for name, output in task.outputs.items()},
        "sampling_axes": list(task.sampling_axes),
        "same_trials": task.same_trials,
        "learns": task.learner is not None,
    }
