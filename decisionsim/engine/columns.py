"""Turning what tasks return into Arrow rows, and refusing what is not as declared."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Bools, Ints
from decisionsim.common.errors import suggest
from decisionsim.contract.secrets import secret_in_bytes
from decisionsim.contract.task import Output, Rows
from decisionsim.store.shards import schema_of


class Chunk(NamedTuple):
    """The columns of ``size`` replicates."""

    size: int
    rows: Rows


def check_shape(rows: Rows, outputs: Mapping[str, Output], count: int) -> bool:
    """Returns whether all the columns are lists."""
    if type(rows) is not dict and not isinstance(rows, Mapping):
        raise TypeError(f"run must return a mapping of output columns, not {type(rows).__name__}")
    are_lists = True
    for name, column in rows.items():
        if name not in outputs:
            raise ValueError(f"{name} is not a declared output: {suggest(name, outputs)}")
        if type(column) is list and len(column) == count:
            continue
        if isinstance(column, str) or not hasattr(column, "__len__") or len(column) != count:
            raise ValueError(f"the output {name} needs one value for each of {count} replicates")
        are_lists = False
    return are_lists


def table_of(chunks: Sequence[Chunk], outputs: Mapping[str, Output]) -> pa.Table:
    """Whole batches are converted at once: per cell, that would cost more than a quick cell."""
    schema, arrays = schema_of(dict(outputs)), {}
    counts, answers = zip(*chunks, strict=True)
    returned = set().union(*answers)
    table_lengths: dict[str, Any] = {}
    for name, output in outputs.items():
        kind = schema.field(name).type
        given = [rows.get(name) for rows in answers] if name in returned else []
        try:
            if all(column is None for column in given):
                array = values = pa.nulls(sum(counts), kind)
            elif "." in name:
                absent = np.repeat([column is None for column in given], counts)
                items, sizes = _items([column for column in given if column is not None])
                lengths = np.zeros(len(absent), np.int32)
                lengths[~absent] = sizes
                _check_lengths(table_lengths, name.partition(".")[0], lengths, absent)
                values = _values(items, kind.value_type, output)
                offsets = pa.array(np.r_[0, lengths.cumsum()], pa.int32())
                array = pa.ListArray.from_arrays(offsets, values, mask=pa.array(absent))
            else:
                gap: Any = np.nan if output.is_number else None
                pairs = zip(given, counts, strict=True)
                columns = [np.full(count, gap) if x is None else x for x, count in pairs]
                array = values = _values(columns, kind, output)
        except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
            raise ValueError(f"the output {name} is not of type {output.type}: {error}") from None
        if not output.optional and (array.null_count or values.null_count):
            raise ValueError(f"the output {name} is missing, None or NaN, but is not optional")
        if output.type == "str" and (variable := _secret_in(values)):
            raise ValueError(
                f"the output {name} holds the value of {variable}, and no secret is stored: "
                "leave it out, or unset the variable if it is no secret"
            )
        arrays[name] = array
    return pa.table(arrays)


def _secret_in(values: pa.Array) -> str | None:
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    return secret_in_bytes(b"".join(chunk.buffers()[-1] or b"" for chunk in chunks))


def _items(columns: list[Any]) -> tuple[list[Any], list[int]]:
    """A nested table's values, and each replicate's number of them."""
    items, sizes = [], []
    for column in columns:
        if isinstance(column, np.ndarray) and column.ndim == 2:  # no need to take it apart
            items.append(column.ravel())
            sizes += [column.shape[1]] * len(column)
        else:
            items.extend(column)
            sizes += map(len, column)
    return items, sizes


def _check_lengths(known: dict[str, Any], table: str, lengths: Ints, absent: Bools) -> None:
    before = known.get(table, np.full(len(lengths), -1))
    if ((before != lengths) & (before >= 0) & ~absent).any():
        raise ValueError(f"the columns of the table {table} differ in length")
    known[table] = np.where(absent, before, lengths)


def _values(columns: list[Any], kind: pa.DataType, output: Output) -> pa.Array:
    if not output.is_number or not columns:
        return pa.array([value for column in columns for value in column], kind)
    are_lists = set(map(type, columns)) == {list}  # an array of each short one would be slow
    values = np.array(list(chain.from_iterable(columns))) if are_lists else np.concatenate(columns)
    if values.dtype == object:  # it holds None
        values = values.astype(float)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise TypeError("each value must be a single number")
    if np.isinf(values).any():
        raise ValueError("a value is infinite")
    missing = np.isnan(values)
    low, high = output.limits
    if ((values < low) | (values > high)).any():
        raise ValueError(f"a value lies outside {low:g} to {high:g}")
    if output.type == "int" and values.dtype.kind == "f" and (abs(values) >= 2**53).any():
        if (values % 1 > 0).any():
            raise ValueError("a value is not a whole number")
        # Beside a gap, whole numbers became floats, which have rounded them.
        given = (value for column in columns for value in column)
        pairs = zip(given, missing, strict=True)
        return pa.array([None if gap else int(value) for value, gap in pairs], kind)
    if output.type == "float":
        values = values.astype(float, copy=False)
    array = pa.array(values, mask=missing if missing.any() else None)
    if output.type == "bool" and values.dtype.kind == "f":
        array = array.cast(pa.int64())  # refuses fractions
    return array if array.type == kind else array.cast(kind)  # a cast imports pyarrow.compute
