"""Tables whose columns have types: Parquet and Feather files, and data frames in memory."""

import hashlib
import json
import re
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decisionsim.common.atomic import publishing
from decisionsim.common.cache import configured_cache
from decisionsim.common.errors import InputError, RunError
from decisionsim.inputs.text import require_file

if TYPE_CHECKING:
    import pyarrow as pa

PARQUET = (".parquet", ".pq")
SUFFIXES = (*PARQUET, ".feather", ".arrow")
NAME = re.compile(r"frame-[0-9a-f]{16}\.parquet")
Columns = tuple[list[str], list[list[str]], list[bool]]
"""Names, each column's entries as text, and whether it was stored as numbers."""

_own = threading.local()
"""Each thread has its own temporary ``folder``, so that none discards what another is reading."""


def read_columns(path: Path) -> Columns:
    """The columns of a Parquet or Feather file."""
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
    """A private, temporary Parquet file that holds ``frame``, named by its content.

    It lasts until it is discarded, or this process ends.
    """
    import pyarrow as pa
    from pyarrow import parquet

    try:
        table = _from_pandas(frame) if hasattr(frame, "iloc") else pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"the data frame cannot be read: {error}") from None
    name = hashlib.blake2b(json.dumps(_columns(table)).encode(), digest_size=8).hexdigest()
    if not hasattr(_own, "folder"):
        _own.folder = tempfile.TemporaryDirectory(prefix="decisionsim-frames-")
    path = Path(_own.folder.name, f"frame-{name}.parquet")
    try:
        with publishing(path) as draft:
            parquet.write_table(table, draft)
    except OSError as error:
        cause = error.strerror or error
        raise RunError(
            f"cannot write to {path.parent}: {cause}. Set TMPDIR to another place"
        ) from None
    return path


def is_temporary(path: Path) -> bool:
    """Whether ``as_path`` made this file."""
    return hasattr(_own, "folder") and path.parent == Path(_own.folder.name)


def nominal_path(path: Path) -> Path:
    """The path by which a plan knows a file. A frame's is fixed, as it enters cells' ids."""
    is_stored = path.parent.name == "frames" and NAME.fullmatch(path.name)  # in a sweep folder
    return configured_cache() / "frames" / path.name if is_temporary(path) or is_stored else path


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
