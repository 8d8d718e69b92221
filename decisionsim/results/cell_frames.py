"""Cells' parameters in pandas, for picking and grouping. The index is the row of the cell table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decisionsim.common.arrays import Bools, Ints
from decisionsim.contract.params import show
from decisionsim.results.sweep import Results

_TAKEN = {
    *("output", "step", "n", "mean", "sem", "low", "high", "across", "replicates", "failed"),
    *("uneven", "first", "second", "difference", "paired", "t", "df", "p", "parameter", "order"),
    *("against", "row"),
}


def column_of(key: str) -> str:
    """A key's column beside statistics, one of which may have the bare name of an app's key."""
    return f"task.{key}" if key in _TAKEN else key


def key_type(results: Results, key: str) -> pa.DataType:
    """Of a key in a summary, where a list is text."""
    kind = results.cells.table.schema.field(key).type
    return pa.string() if pa.types.is_nested(kind) else kind


def cell_frame(results: Results, rows: Ints, keys: Sequence[str]) -> pd.DataFrame:
    """Some parameters of some cells, with lists as text and integers kept whole."""
    if not keys:
        return pd.DataFrame(index=rows)
    table = results.cells.table.select(list(keys)).take(pa.array(rows, pa.int64()))
    for at, field in enumerate(table.schema):
        if field.type != key_type(results, field.name):
            texts = [None if value is None else show(value) for value in table[at].to_pylist()]
            table = table.set_column(at, field.name, pa.array(texts, pa.string()))
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return table.to_pandas(types_mapper=nullable.get).set_axis(rows)


def has_key(results: Results, rows: Ints, key: str) -> Bools:
    """Which cells have a parameter, even if its value is null. A habit has no search budget."""
    cells = results.cells
    has: Bools = cells.table[key].is_valid().to_numpy()[rows]
    group, _, name = key.partition(".")
    if name and group in cells.part and not has.all():
        used, which = np.unique(cells.part[group][rows], return_inverse=True)
        has |= np.array([at >= 0 and name in cells.parts[at].values for at in used])[which]
    return has


def at_setting(cells: pd.DataFrame, setting: Mapping[str, Any]) -> pd.DataFrame:
    """The cells with these values. One that lacks a key passes, and ``None`` asks for null."""
    for key, value in setting.items():
        if key in cells:
            is_absent = cells[key].isna()
            cells = cells[is_absent if value is None else is_absent | (cells[key] == value)]
    return cells


def group_numbers(frame: pd.DataFrame, keys: Sequence[str]) -> Ints:
    """For each row, the rank of its combination of ``keys``."""
    if not keys:
        return np.zeros(len(frame), int)
    return np.asarray(frame.groupby(list(keys), dropna=False, sort=True).ngroup())
