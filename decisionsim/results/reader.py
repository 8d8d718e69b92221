"""``Results`` streams a sweep's stored rows. It is all that reports and studies see of a folder."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.task import Output
from decisionsim.results.catalog import Catalog
from decisionsim.results.cell_parameters import CellParameters
from decisionsim.stats.moments import run_starts
from decisionsim.store import rows, shards
from decisionsim.store.coverage import distinct
from decisionsim.store.plan import Plan

if TYPE_CHECKING:
    import pandas as pd

Folders = str | Path | Sequence[str | Path]
Plans = str | Sequence[str] | None


class Results:
    """The current cells of some folders, their parameters, and their stored rows."""

    def __init__(self, folders: Folders, plan: Plans = None, *, inputs_too: bool = False) -> None:
        self._opened = folders, plan
        paths = [folders] if isinstance(folders, str | Path) else list(folders)
        self.catalog = Catalog(paths, plan, inputs_too=inputs_too, verify=True)
        self.catalog.check_consistent()
        self.cells = CellParameters(self.catalog)
        self._outputs: dict[str, dict[str, Output]] = {}
        self.tasks: list[str] = self.cells.tasks

    @cached_property
    def with_inputs(self) -> "Results":
        """The same, with the cells that ran only as another's input."""
        return Results(*self._opened, inputs_too=True)

    def plan_of(self, task: str) -> Plan:
        """The latest plan with ``task``, which describes its current outputs."""
        return next(plan for plan in reversed(self.catalog.plans) if task in plan.tasks)

    def outputs(self, task: str) -> dict[str, Output]:
        """A task's outputs, over all plans with current cells of it. The latest describes them."""
        if task not in self._outputs:
            outputs = self._outputs[task] = {}
            for at in distinct(self.catalog.plan[self.cells.of_task(task)])[::-1].tolist():
                for name, output in self.catalog.plans[at].outputs(task).items():
                    if name in self.cells.schema.names:  # an app returned one of its keys
                        name = f"result_{name}"
                    if (outputs.setdefault(name, output).type, output.type) == ("int", "float"):
                        outputs[name] = output
            outputs.update({} if outputs else self.plan_of(task).outputs(task))
        return self._outputs[task]

    def sampling_axes(self, task: str) -> list[str]:
        """A task's keys that sample a population, such as maps or people; the outermost first."""
        return list(self.plan_of(task).tasks[task]["sampling_axes"])

    def same_trials(self, task: str) -> bool:
        """Whether agents in one environment meet the same trials in a replicate."""
        return bool(self.plan_of(task).tasks[task]["same_trials"])

    def cells_of(self, plan: Plan) -> Ints:
        """The rows of the cell table that a plan asked for."""
        at = self.catalog.index.find(plan.cells["id"][plan.cells["asked"] > 0])
        return distinct(at[at >= 0])

    def input(self, cell: int, name: str) -> Any:
        """The value of an input of the cell in row ``cell``."""
        plan = self.catalog.plans[self.catalog.plan[cell]]
        return plan.inputs[plan.input_sets[plan.cells["inputs"][self.catalog.row[cell]]][name]]

    @cached_property
    def tables(self) -> list[str]:
        """The names of the nested tables, beside the replicate table."""
        names = (name for task in self.tasks for name in self.outputs(task) if "." in name)
        return list(dict.fromkeys(name.partition(".")[0] for name in names))

    def stream(self, task: str, cells: Ints, columns: list[str]) -> Iterator[tuple[Ints, pa.Table]]:
        """Chunks of stored outputs of some rows of the cell table, with each replicate's row."""
        catalog, declared = self.catalog, shards.schema_of(self.outputs(task))
        # A user's task takes the name of its config option, so its rows may lie under any.
        is_users = self.plan_of(task).code[task].is_users
        is_own = [is_users or shard.task == task for shard in catalog.shards]
        stock = catalog.stock(cells, is_own)
        keys = self.cells.schema.names
        renamed = {key: f"result_{key}" for key in keys if f"result_{key}" in columns}
        stored = [*columns, *renamed]
        ids, counts = catalog.ids[cells], catalog.counts[cells]
        is_prefix = np.array_equal(cells, np.arange(len(cells)))
        for at, chunk in rows.stream(catalog.shards, ids, counts, stored, stock):
            chunk = chunk.rename_columns([renamed.get(name, name) for name in chunk.column_names])
            for name in columns:
                if name not in chunk.column_names:  # an output added since this was stored
                    chunk = chunk.append_column(
                        name, pa.nulls(len(chunk), declared.field(name).type)
                    )
            yield at if is_prefix else cells[at], chunk

    def stream_table(
        self, task: str, cells: Ints, columns: list[str]
    ) -> Iterator[tuple[Ints, pa.Table]]:
        """As ``stream``, for columns of one nested table, with a row for each of its rows."""
        for cell, chunk in self.stream(task, cells, columns):
            if all(chunk[name].null_count == len(chunk) for name in columns):
                continue
            sizes = [pc.list_value_length(chunk[name]).fill_null(0).to_numpy() for name in columns]
            for start, stop in slices(np.max(sizes, axis=0), rows.CHUNK_ROWS):
                part = slice(start, stop)
                yield _unnest(cell[part], chunk[part], columns, [each[part] for each in sizes])

    def output_schema(self, table: str | None) -> pa.Schema:
        """The outputs of all tasks, in the replicate table or a further one."""
        if table is not None and table not in self.tables:
            hint = suggest(table, self.tables) if self.tables else "it has only the replicate table"
            raise InputError(f"this sweep has no table {table}: {hint}")
        types: dict[str, pa.DataType] = {}
        for task in self.tasks:
            for field in list(shards.schema_of(self.outputs(task)))[2:]:
                owner, _, name = field.name.rpartition(".")
                if owner == (table or ""):
                    kind = field.type.value_type if table else field.type
                    if types.setdefault(name, kind) != kind:
                        is_text = {pa.string(), pa.binary()} & {kind, types[name]}
                        types[name] = pa.string() if is_text else pa.float64()
        return pa.schema(types)

    def schema(self, table: str | None = None, columns: Sequence[str] | None = None) -> pa.Schema:
        """A table's parameters, ``replicate`` and outputs, or its ``columns``, which must exist."""
        fields = [*self.cells.schema, pa.field("replicate", pa.int64())]
        schema = pa.schema([*fields, *self.output_schema(table)])
        for name in columns or ():
            if name not in schema.names:
                raise InputError(f"this sweep has no column {name}: {suggest(name, schema.names)}")
        return schema if columns is None else pa.schema([schema.field(name) for name in columns])

    def chunks(
        self,
        table: str | None = None,
        columns: Sequence[str] | None = None,
        cells: ArrayLike | None = None,
    ) -> Iterator[tuple[str, Ints, pa.Table]]:
        """Outputs and replicate numbers, a row per replicate or per row of a nested table.

        A chunk comes with its task and its places in the cell table, which ``cells`` picks.
        """
        outputs = self.output_schema(table)
        wanted = [name for name in outputs.names if columns is None or name in columns]
        prefix = f"{table}." if table else ""
        for task in self.tasks:
            own = self.outputs(task)
            stored = [prefix + name for name in wanted if prefix + name in own]
            if table:  # a table's length shows in whichever of its columns are present
                stored = [name for name in own if name.startswith(prefix)]
                if not stored:
                    continue
            chosen = self.cells.of_task(task)
            chosen = chosen if cells is None else np.intersect1d(chosen, cells)
            for cell, chunk in (self.stream_table if table else self.stream)(task, chosen, stored):
                arrays = {"replicate": chunk["replicate"]}
                for field in map(outputs.field, wanted):
                    is_there = prefix + field.name in stored
                    values = chunk[prefix + field.name] if is_there else pa.nulls(len(cell))
                    arrays[field.name] = _cast(values, field)
                yield task, cell, pa.table(arrays)

    def widen(self, cell: Ints, chunk: pa.Table, schema: pa.Schema) -> pa.Table:
        """A chunk with its cells' parameters beside it, as ``schema`` lists them."""
        own = set(chunk.column_names)
        arrays = [chunk[n] if n in own else self.cells.take(n, cell) for n in schema.names]
        return pa.Table.from_arrays(arrays, schema=schema)

    def frame(
        self, columns: Sequence[str], table: str | None = None, cells: ArrayLike | None = None
    ) -> "pd.DataFrame":
        """Some columns as a pandas frame, with each row's place in the cell table as ``cell``."""
        schema = self.schema(table, columns)
        empty = schema.empty_table().append_column("cell", pa.array([], pa.int64()))
        parts = [
            self.widen(cell, chunk, schema).append_column("cell", pa.array(cell))
            for _, cell, chunk in self.chunks(table, columns, cells)
        ]
        whole = pa.concat_tables([empty, *parts])
        frame = whole.to_pandas()
        for field in schema:  # beside a null, pandas makes an integer a float, which may round it
            if field.type == pa.int64() and frame[field.name].abs().max() >= 2**53:
                exact = whole[field.name].to_pandas(integer_object_nulls=True)
                frame[field.name] = exact.astype("Int64")
        return frame


def slices(cost: Ints, most: int) -> list[tuple[int, int]]:
    """Consecutive ranges of items that each cost about ``most``, or as much as one item does."""
    starts = run_starts((np.cumsum(cost) - cost) // most).tolist()
    return list(zip(starts, [*starts[1:], len(cost)], strict=False))


def _cast(values: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return values.cast(field.type)
    except pa.ArrowInvalid:
        raise InputError(
            f"tasks give {field.name} different types, and no one type holds all their values: "
            "read one plan at a time, or rename the output"
        ) from None


def _unnest(
    cell: Ints, chunk: pa.Table, names: list[str], own: list[Ints]
) -> tuple[Ints, pa.Table]:
    """``own`` holds each column's lengths. One that is absent from a replicate gives nulls."""
    lengths = np.max(own, axis=0)
    parent = np.repeat(np.arange(len(cell)), lengths)
    arrays = {"replicate": chunk["replicate"].take(parent)}
    for name, length in zip(names, own, strict=True):
        values, present = pc.list_flatten(chunk[name]), length[parent] > 0
        if not present.all():
            values = values.take(pa.array(present.cumsum() - 1, mask=~present))
        arrays[name] = values
    return cell[parent], pa.table(arrays)
