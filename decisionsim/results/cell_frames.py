"""Cells' parameters in pandas, for picking and grouping. The index is the row of the cell table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.results.levels import column_of as column_of
from decisionsim.results.levels import key_values
from decisionsim.results.sweep import Results


def cell_frame(results: Results, rows: Ints, keys: Sequence[str]) -> pd.DataFrame:
    """Some parameters of some cells, with lists as text and integers kept whole."""
    return frame_of({key: key_values(results, rows, key) for key in keys}, rows)


def frame_of(columns: Mapping[str, pa.Array], index: Ints | range) -> pd.DataFrame:
    if not columns:
        return pd.DataFrame(index=index)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return pa.table(columns).to_pandas(types_mapper=nullable.get).set_axis(index)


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
