"""Cells as a command's argument names them: the start of an id, or KEY=VALUE pairs."""

import re
from typing import Any

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import show
from decisionsim.results.sweep import Results
from decisionsim.store.plan import cell_name


def cells_matching(results: Results, wanted: str) -> Ints:
    """Rows of the cell table; at least one."""
    table = results.cells.table
    if "=" not in wanted:
        keep = np.array([cell_name(id_).startswith(wanted) for id_ in results.cells.ids], bool)
    else:
        keep = np.ones(len(table), bool)
        for pair in re.split(r"[,\s]+(?=[\w.]+=)", wanted.strip()):
            key, _, text = pair.partition("=")
            if key not in table.column_names:
                raise InputError(f"no cell has the key {key}: {suggest(key, table.column_names)}")
            keep &= [_is_written(text.strip("'\""), value) for value in table[key].to_pylist()]
    if not keep.any():
        raise InputError(f"{wanted} matches 0 cells")
    return np.flatnonzero(keep)


def cell_matching(results: Results, wanted: str) -> int:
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
