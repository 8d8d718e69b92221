"""Whether a replicate's row has come out again, apart from rounding."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.contents import text_digest

Row = dict[str, Any]
"""By output, a value or a nested table's list. Outputs that hold nothing are left out."""

TOLERANCE = 1e-6, 0.0
OTHER_CPU_TOLERANCE = 1e-4, 1e-10
"""Relative and absolute. Another CPU adds in another order, maybe in single precision."""


def rows_of(table: pa.Table) -> list[Row]:
    """Each file of an app counts as an output, but for its logs, which tell the time."""
    rows = table.drop_columns(["cell_id", "replicate"]).to_pylist() or [{}] * len(table)
    for row in rows:
        if "files.name" in row and "files.content" in row:
            files = zip(row.pop("files.name") or (), row.pop("files.content") or (), strict=True)
            row |= {f"the file {k}": content for k, content in files if not k.endswith(".log")}
    return [{name: x for name, x in row.items() if not _is_empty(x)} for row in rows]


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, list) and value.count(None) == len(value))


def differing(first: Row, second: Row, *, is_other_cpu: bool = False) -> set[str]:
    """The outputs in which two rows differ."""
    tolerance = OTHER_CPU_TOLERANCE if is_other_cpu else TOLERANCE
    names = first.keys() | second.keys()
    return {name for name in names if not _agree(first.get(name), second.get(name), *tolerance)}


def _agree(first: Any, second: Any, relative: float, absolute: float) -> bool:
    if first == second:
        return True
    kinds = {type(x) for each in (first, second) for x in (each if type(each) is list else [each])}
    if float not in kinds or kinds - {float, int, type(None)}:
        return False
    a, b = np.array(first, float), np.array(second, float)
    # A step of a series that is nearly zero keeps the rounding of its larger neighbours.
    absolute += relative**2 * np.nan_to_num(abs(a)).max(initial=0)
    return a.shape == b.shape and np.allclose(a, b, relative, absolute, equal_nan=True)


def row_digest(row: Row, without: Collection[str]) -> str:
    """Of the exact values of all but some outputs."""
    return text_digest(repr(sorted(pair for pair in row.items() if pair[0] not in without)))
