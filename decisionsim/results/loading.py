"""``decisionsim.load`` and ``decisionsim.summarise``."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decisionsim.common.errors import InputError, suggest
from decisionsim.results.sweep import Folders, Results


def open_results(out: Folders, plan: str | None) -> Results:
    results = Results(out, plan)
    if results.catalog.coverage.missing.any() or results.catalog.superseded:
        warnings.warn(results.catalog.completeness, stacklevel=3)
    return results


def _options(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | range) else [value]


def _expression(results: Results, table: str | None, wanted: Mapping[str, Any]) -> Any:
    expression = pc.scalar(True)
    for key, value in wanted.items():
        results.schema(table, [key])  # refuses a misspelt key
        options = _options(value)
        either = pc.field(key).is_null() if None in options else pc.scalar(False)
        if present := [option for option in options if option is not None]:
            either |= pc.field(key).isin(present)
        expression &= either
    return expression


def _binds(expression: Any, schema: pa.Schema) -> bool:
    try:
        schema.empty_table().filter(expression)
    except pa.ArrowInvalid:
        return False
    return True


def rows_where(results: Results, wanted: Mapping[str, Any] | Any) -> Any:
    """The rows of the cell table that match a filter on parameters."""
    cells = results.cells.table
    if isinstance(wanted, Mapping):
        keep = np.ones(len(cells), bool)
        for key, value in wanted.items():
            if key not in cells.column_names:
                raise InputError(f"no cell has the key {key}: {suggest(key, cells.column_names)}")
            options = _options(value)
            keep &= [each in options or each == value for each in cells[key].to_pylist()]
        return np.flatnonzero(keep)
    return cells.append_column("row", [np.arange(len(cells))]).filter(wanted)["row"].to_numpy()


def load(
    out: Folders,
    table: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    filter: Mapping[str, Any] | Any = None,
    plan: str | None = None,
) -> pa.Table:
    """One row per replicate, or per row of the further ``table``, in the order of the grid.

    ``filter`` is a mapping such as ``{"agent": "planner", "env.entropy": [0.4, 0.5]}``, or a
    ``pyarrow.compute`` expression. An unfinished sweep gives its rows so far, with a warning.
    """
    results = open_results(out, plan)
    schema = read = results.schema(table, columns)
    cells = None
    if isinstance(filter, Mapping):
        parameters = {k: v for k, v in filter.items() if k in results.cells.table.column_names}
        others = {key: value for key, value in filter.items() if key not in parameters}
        cells = rows_where(results, parameters)
        filter = _expression(results, table, others) if others else None
    elif filter is not None and _binds(filter, results.cells.table.schema):
        cells, filter = rows_where(results, filter), None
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


def summarise(
    out: Folders, by: Sequence[str] | None = None, *, plan: str | None = None
) -> pa.Table:
    """The summary that ``aggregate`` writes: a row per group and output."""
    from decisionsim.results.summary import Tally, check_keys, combine

    results = open_results(out, plan)
    by = by.split(",") if isinstance(by, str) else by
    check_keys(results, by)
    return combine([Tally.of(results, task).summary(by) for task in results.tasks])
