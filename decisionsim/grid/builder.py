"""Collecting cells into a plan: their identities, inputs and dependencies."""

import dataclasses
import hashlib
import inspect
import os
from collections.abc import Callable
from dataclasses import MISSING
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from decisionsim.common.errors import InputError, suggest
from decisionsim.common.release import __version__
from decisionsim.contract.params import Params
from decisionsim.contract.task import Cell, Need, Reader, Task, check_outputs, digest
from decisionsim.contract.views import Kind, class_of, kind_of
from decisionsim.grid.axes import MAX_CELLS
from decisionsim.grid.models import Models
from decisionsim.store.plan import CELL, Code, Part, Plan

MAX_STAGES = 20
RESERVED = ("task", "agent", "env", "seed", "cell_id", "replicate")


def label(path: Path) -> str:
    """A file's name in a plan. One outside the working folder keeps only a digest of its place."""
    full = Path(os.path.abspath(path))
    if full.is_relative_to(Path.cwd()):
        return full.relative_to(Path.cwd()).as_posix()
    return f"{full.name}@{digest(str(full.parent))[:6]}"


@cache
def _special_keys(kind: Kind) -> tuple[list[str], dict[str, Any]]:
    fields = kind.fields()
    paths = [key for key, field in fields.items() if field.type is Path]
    return paths, {key: f.neutral for key, f in fields.items() if f.neutral is not MISSING}


class PlanBuilder:
    def __init__(self, models: Models, reader: Reader) -> None:
        self._models = models
        self._reader = reader
        self._rows: list[list[int]] = []  # the fields of CELL
        self._row_of: dict[int, int] = {}
        self._known_parts: dict[int, tuple[int, str, Any]] = {id(None): (-1, "", None)}
        self._part_of: dict[str, int] = {}
        self._input_set_of: dict[str, int] = {}
        self.plan = Plan(None, [], {}, {}, {}, {}, [], {}, {}, None, None, [], __version__)

    def add(self, cell: Cell, replicates: int, keeps: Callable[[Cell], bool]) -> None:
        for prepared in filter(keeps, cell.task.prepare(cell, self._reader)):
            row, count = self._insert(prepared, replicates, 0)
            self._rows[row][-2] = max(self._rows[row][-2], count)

    def _insert(self, cell: Cell, replicates: int, depth: int) -> tuple[int, int]:
        task = cell.task
        count = 1 if task.deterministic(cell) else replicates
        needs = [found for n in task.needs(cell, self._reader) for found in self._need(n, depth)]
        parts = self._part(task), self._part(cell.agent), self._part(cell.env)
        inputs = ",".join([f"{name}:{each.digest}" for name, each in sorted(cell.inputs.items())])
        text = f"{parts[0][1]} {parts[1][1]} {parts[2][1]} {cell.seed} {inputs}"
        for row, wanted, _ in needs:
            text += f" {self._rows[row][0]}:{wanted}"
        cell_id = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())

        row = self._row_of.setdefault(cell_id, len(self._rows))
        if row < len(self._rows):
            self._rows[row][-1] = max(self._rows[row][-1], count)
            return row, count
        if row == MAX_CELLS:
            raise InputError(f"a plan holds at most {MAX_CELLS:,} cells: split the sweep")
        stage = 0
        if needs:
            self.plan.needs[row] = needs
            stage = 1 + max(self._rows[need[0]][5] for need in needs)
        if inputs not in self._input_set_of:
            self._input_set_of[inputs] = len(self.plan.input_sets)
            self.plan.input_sets.append({name: x.digest for name, x in cell.inputs.items()})
            self.plan.inputs |= {each.digest: each.value for each in cell.inputs.values()}
        indices = parts[0][0], parts[1][0], parts[2][0], self._input_set_of[inputs]
        self._rows.append([cell_id, *indices, stage, cell.seed, 0, count])
        return row, count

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

    def _part(self, params: Params | None) -> tuple[int, str, Any]:
        """Its index in the plan, and its share of a cell's identity."""
        if id(params) not in self._known_parts:
            assert params is not None
            paths, neutral = _special_keys(kind_of(params))
            values = counted = params.flat
            if paths or neutral:
                # A file enters identity by its content, as an input, and never by its name.
                values = values | {key: label(values[key]) for key in paths if values[key]}
                counted = {
                    key: value
                    for key, value in values.items()
                    if key not in paths and neutral.get(key, MISSING) != value
                }
            key, code = self._code(params)
            identity = digest([params.name, code and code.version, counted])
            labels = [values[key] for key in paths]
            index = self._part_of.setdefault(f"{identity}{labels}", len(self.plan.parts))
            if index == len(self.plan.parts):
                self.plan.parts.append(Part(params.name, values, key))
            # Holding on to ``params`` keeps its id() from being reused.
            self._known_parts[id(params)] = index, identity, params
        return self._known_parts[id(params)]

    def _code(self, params: Params) -> tuple[str, Code | None]:
        if isinstance(params, Task):
            key, code = params.name, self._models.code_of(type(params))
            if key not in self.plan.tasks:
                self.plan.tasks[key] = _describe(type(params))
        elif (original := class_of(kind_of(params))) in self._models.code:
            key, code = f"own {params.name}", self._models.code[original]
        else:
            return "", None
        if self.plan.code.setdefault(key, code).target != code.target:
            raise InputError(f"{code.target} and {self.plan.code[key].target} have the same name")
        return key, code

    def finish(self) -> Plan:
        if not self._rows:
            raise InputError("the sweep has no cells: none is left that where= would keep")
        self.plan.cells = np.array(list(map(tuple, self._rows)), CELL)
        self.plan.notes = self._reader.notes
        for path, options, parts in self._reader.files:
            name = label(path) + (f" {digest(repr(options))[:6]}" if options else "")
            self.plan.files.setdefault(name, []).extend(part.digest for part in parts.values())
        return self.plan


def _describe(task: type[Task]) -> dict[str, Any]:
    """What a laptop needs to know about a task without importing it."""
    check_outputs(task.outputs)
    for name in task.outputs:
        if {name.partition(".")[0], name.rpartition(".")[2]} & set(RESERVED):
            raise InputError(f"rename the output {name} of task={task.name}: that name is taken")
    return {
        "doc": (inspect.getdoc(task) or "").partition("\n")[0],
        "outputs": {name: dataclasses.asdict(output) for name, output in task.outputs.items()},
        "sampling_axes": list(task.sampling_axes),
        "same_trials": task.same_trials,
    }
