"""Tables whose columns have types: Parquet and Feather files, and data frames in memory."""

import hashlib
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decisionsim.common.atomic import publishing
from decisionsim.common.cache import cache_folder
from decisionsim.common.errors import InputError
from decisionsim.inputs.text import require_file

if TYPE_CHECKING:
    import pyarrow as pa

PARQUET = (".parquet", ".pq")
SUFFIXES = (*PARQUET, ".feather", ".arrow")
Columns = tuple[list[str], list[list[str]], list[bool]]
"""Names, each column's entries as text, and whether it was stored as numbers."""


def read_columns(path: Path) -> Columns:
    import pyarrow as pa
    from pyarrow import feather, parquet

    require_file(path)
    try:
        with path.open("rb") as file:
            is_parquet = path.suffix.lower() in PARQUET
            table = parquet.ParquetFile(file).read() if is_parquet else feather.read_table(file)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet or Feather: {error}") from None
    return _columns(table)


def _columns(table: "pa.Table") -> Columns:
    import pyarrow as pa

    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return (
        [re.sub(r"^__index_level_\d+__$", "", name) for name in table.column_names],
        [_texts(column) for column in table.columns],
        [any(test(kind) for test in numeric) for kind in table.schema.types],
    )


def _texts(column: "pa.ChunkedArray") -> list[str]:
    """A float's text is the shortest that gives the same float back."""
    import pyarrow as pa

    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        column = column.cast(pa.string())
    return ["" if entry is None else str(entry) for entry in column.to_pylist()]


def is_frame(value: object) -> bool:
    """Whether ``value`` is a table of pandas, polars, Arrow or their like."""
    has_columns = hasattr(value, "columns") and not isinstance(value, type)
    return has_columns and hasattr(value, "__arrow_c_stream__")


def as_path(frame: Any) -> Path:
    """A Parquet file in the user's private cache that holds ``frame``, named by its content."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        table = _from_pandas(frame) if hasattr(frame, "iloc") else pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"the data frame cannot be read: {error}") from None
    name = hashlib.blake2b(json.dumps(_columns(table)).encode(), digest_size=8).hexdigest()
    path = cache_folder() / "frames" / f"frame-{name}.parquet"
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with publishing(path) as draft:
            parquet.write_table(table, draft)
    return path


def _from_pandas(frame: Any) -> "pa.Table":
    """Named levels of the index are columns. A column of mixed types is text."""
    import pyarrow as pa

    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    arrays = []
    for _, column in frame.items():
        if column.dtype == object and column.dropna().map(type).nunique() > 1:
            column = column.map(str, na_action="ignore")
        arrays.append(pa.array(column, from_pandas=True))
    return pa.table(arrays, names=list(map(str, frame.columns)))
