"""``decisionsim.load``, and picking cells by a filter or by a command's argument."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import show
from decisionsim.results.group_fits import group_cells
from decisionsim.results.reader import Folders, Plans, Results
from decisionsim.store.plan import cell_name


def open_results(out: Folders, plan: Plans) -> Results:
    """Open a sweep, with a warning if it is unfinished or if rows are left out or mixed."""
    results = Results(out, plan)
    catalog = results.catalog
    if (
        catalog.coverage.missing.any()
        or catalog.superseded
        or catalog.mixed_libraries
        or catalog.doubts
    ):
        warnings.warn(catalog.completeness, stacklevel=3)
    return results


def allowed_values(value: Any) -> list[Any]:
    """The values that one entry of a filter allows."""
    return list(value) if isinstance(value, list | tuple | set | range) else [value]


def _expression(results: Results, table: str | None, wanted: Mapping[str, Any]) -> pc.Expression:
    expression = pc.scalar(True)
    for key, value in wanted.items():
        results.schema(table, [key])  # refuses a misspelt key
        allowed = allowed_values(value)
        either = pc.field(key).is_null() if None in allowed else pc.scalar(False)
        if present := [option for option in allowed if option is not None]:
            either |= pc.field(key).isin(present)
        expression &= either
    return expression


def _binds(expression: pc.Expression, schema: pa.Schema) -> bool:
    try:
        schema.empty_table().filter(expression)
    except pa.ArrowInvalid:
        return False
    return True


def rows_where(results: Results, wanted: Mapping[str, Any] | pc.Expression) -> Ints:
    """The rows of the cell table that match a filter on parameters."""
    rows = np.arange(len(results.cells.ids))
    if not isinstance(wanted, Mapping):
        numbered = results.cells.table.append_column("row", [rows])
        return np.asarray(numbered.filter(wanted)["row"].to_numpy())
    keep = np.ones(len(rows), bool)
    for key, value in wanted.items():
        allowed = allowed_values(value)
        keep &= [each in allowed or each == value for each in _values_of(results, key)]
    return rows[keep]


def _values_of(results: Results, key: str) -> list[Any]:
    if key not in (names := results.cells.schema.names):
        raise InputError(f"no cell has the key {key}: {suggest(key, names)}")
    return list(results.cells.table[key].to_pylist())


def one_task(results: Results, rows: Ints) -> str:
    """The task of the cells ``rows``. Cells of several tasks are refused."""
    tasks = pc.unique(results.cells.take("task", rows)).to_pylist()
    if len(tasks) != 1:
        raise InputError(f"the filter must leave cells of one task, but leaves {len(tasks)} tasks")
    return str(tasks[0])


def load(
    out: Folders,
    table: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    filter: Mapping[str, Any] | pc.Expression | None = None,
    plan: Plans = None,
) -> pa.Table:
    """One row per replicate, or per row of the nested ``table``, in the order of the grid.

    ``filter`` is a mapping such as ``{"agent": "planner", "env.entropy": [0.4, 0.5]}``, or a
    ``pyarrow.compute`` expression. An unfinished sweep gives its rows so far, with a warning.
    """
    results = open_results(out, plan)
    groups = None
    if table not in (None, *results.tables) and len(found := group_cells(results)):
        results, groups = results.with_inputs, found  # such as the table effects
    schema = read = results.schema(table, columns)
    cells = None
    if isinstance(filter, Mapping):
        parameters = {k: v for k, v in filter.items() if k in results.cells.schema.names}
        others = {key: value for key, value in filter.items() if key not in parameters}
        cells = rows_where(results, parameters)
        filter = _expression(results, table, others) if others else None
    elif filter is not None and _binds(filter, results.cells.schema):
        cells, filter = rows_where(results, filter), None
    if groups is not None:
        cells = groups if cells is None else np.intersect1d(cells, groups)
    if filter is not None:
        used = [name for name in results.schema(table).names if name in str(filter)]
        read = results.schema(table, list(dict.fromkeys([*schema.names, *used])))

    order = pa.schema([(" cell", pa.int64()), (" replicate", pa.int64())])
    parts = [pa.unify_schemas([schema, order]).empty_table()]
    for _, cell, chunk in results.chunks(table, read.names, cells):
        wide = results.widen(cell, chunk, read).append_column(" cell", [cell])
        wide = wide.append_column(" replicate", chunk["replicate"])
        parts.append(
            (wide if filter is None else wide.filter(filter)).select(parts[0].column_names)
        )
    whole = pa.concat_tables(parts)
    if len(parts) > 2:
        whole = whole.sort_by([(name, "ascending") for name in order.names])
    return whole.select(schema.names)


def cells_matching(results: Results, wanted: str) -> Ints:
    """The rows of the cells that an argument names: the start of an id, or KEY=VALUE pairs."""
    if "=" not in wanted:
        keep = np.array([cell_name(id_).startswith(wanted) for id_ in results.cells.ids], bool)
    else:
        keep = np.ones(len(results.cells.ids), bool)
        for pair in re.split(r"[,\s]+(?=[\w.]+=)", wanted.strip()):
            key, _, text = pair.partition("=")
            keep &= [_is_written(text.strip("'\""), value) for value in _values_of(results, key)]
    if not keep.any():
        raise InputError(f"{wanted} matches 0 cells")
    return np.flatnonzero(keep)


def cell_matching(results: Results, wanted: str) -> int:
    """The row of the one cell that an argument names."""
    rows = cells_matching(results, wanted)
    if len(rows) > 1:
        differing = ", ".join(results.cells.varying(rows))
        raise InputError(f"{wanted} matches {len(rows)} cells, not one; they differ in {differing}")
    return int(rows[0])


def _is_written(text: str, value: Any) -> bool:
    """The value's type decides how the text is read: 1.10 is the number 1.1, but not that text."""
    if text == show(value):
        return True
    try:
        return type(value) in (int, float) and float(text) == value
    except ValueError:
        return False
