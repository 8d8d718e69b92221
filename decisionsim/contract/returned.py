"""From whatever a function returns to a row, with the columns learnt from its first result."""

import dataclasses
import numbers
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from operator import eq
from typing import Any

import numpy as np

from decisionsim.contract.task import RESERVED, Output

STEP = "step"
UNKNOWN = "unknown"
"""The type of a column that has held only None so far."""
_TYPE_OF_KIND = {"b": "bool", "i": "int", "u": "int", "f": "float"}
_EXACT_TYPES: dict[type, str | None] = {
    **{type(None): UNKNOWN, bool: "bool", np.bool_: "bool", int: "int", np.int64: "int"},
    **{str: "str", dict: None, list: None, np.ndarray: None},
}
_PLAIN_TYPES = {
    **{bool: "bool", int: "int", float: "float", str: "str"},
    **{np.bool_: "bool", np.int64: "int", np.float64: "float"},
}
_OTHER_SCALARS = (str, "str"), (numbers.Integral, "int"), (numbers.Real, "float"), (bytes, "bytes")
_ONE_BY_ONE = "return it as one data frame, or each part under a name of its own in a dict"

Columns = Mapping[str, str]
"""Each output's type, by name."""


def outputs_of(columns: Columns) -> dict[str, Output]:
    """The declarations of columns that were learnt. All are optional."""
    outputs = {}
    for name, kind in columns.items():
        is_step = name.endswith(f".{STEP}")
        stored: Any = "float" if kind == UNKNOWN else kind
        outputs[name] = Output(stored, optional=True, index=is_step)
    return outputs


def widened(known: Columns, found: Columns) -> dict[str, str]:
    """The types that hold both. Raises ``ValueError`` if the two disagree."""
    if known.keys() != found.keys():
        raise ValueError(
            f"it returned {_names(found)}, but the first result had {_names(known)}: "
            "return the same names each time, with None for a missing value and [] for a missing "
            "series"
        )
    columns = {}
    for name, kind in known.items():
        kinds = {kind, found[name]} - {UNKNOWN} or {UNKNOWN}
        if len(kinds) > 1 and kinds != {"int", "float"}:
            raise ValueError(f"its {name} is of type {found[name]}, but was {kind} at first")
        columns[name] = min(kinds)  # float before int
    return columns


def _names(columns: Columns) -> str:
    return ", ".join(name for name in columns if not name.endswith(f".{STEP}")) or "nothing"


def row_of(result: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The value and the type of each output."""
    if type(result) is dict and (plain := _plain_row(result)):
        return plain
    row, columns = {}, {}
    for name, value, kind in () if result is None else _outputs("", result):
        if name in row:
            raise ValueError(f"two parts of the result would both be called {name}")
        row[name], columns[name] = value, kind
    if row and all(isinstance(value, float) and value != value for value in row.values()):
        raise ValueError("it returned nothing but NaN")
    return {
        k: None if columns[k] == UNKNOWN and "." not in k else x for k, x in row.items()
    }, columns


def _plain_row(result: dict[Any, Any]) -> tuple[dict[str, Any], dict[str, str]] | None:
    """The usual result, a dict of numbers under good names, needs no converting."""
    columns = _plain_columns(tuple(result), tuple(map(type, result.values())))
    values = result.values()
    return (result.copy(), columns.copy()) if columns and all(map(eq, values, values)) else None


@lru_cache(maxsize=100)
def _plain_columns(names: tuple[Any, ...], types: tuple[type, ...]) -> dict[str, str] | None:
    are_free = all(type(name) is str and name and _free(name) == name for name in names)
    if not are_free or not _PLAIN_TYPES.keys() >= set(types):
        return None
    return {name: _PLAIN_TYPES[kind] for name, kind in zip(names, types, strict=True)}


def _outputs(name: str, value: Any) -> Iterator[tuple[str, Any, str]]:
    if (kind := _scalar_type(value)) is not None:
        yield _free(name or "value"), value.item() if isinstance(value, np.generic) else value, kind
    elif (members := _members(value)) is not None:
        for key, member in members.items():
            yield from _outputs(f"{name}_{key}" if name else str(key), member)
    elif hasattr(value, "dims") and hasattr(value, "coords"):
        yield from _labelled(name, value)
    elif (frame := _frame(value)) is not None:
        yield from _table(_free(name or "table"), frame)
    elif hasattr(value, "__array__") and not np.ndim(value):
        yield from _outputs(name, np.asarray(value).item())
    elif _depth(value) > 1:
        yield from _array(_free(name or "value"), value, {})
    elif isinstance(value, Sequence) or hasattr(value, "__array__"):
        name = _free(name or "value")
        steps = {STEP: value.index.to_numpy()} if hasattr(value, "reset_index") else {}
        yield from _table(name, steps | {f"result_{STEP}" if name == STEP else name: value})
    else:
        raise TypeError(
            f"{name or 'the result'} is a {type(value).__name__}: return numbers, text, "
            "arrays or data frames, alone or in a dict"
        )


def _scalar_type(value: Any) -> str | None:
    if type(value) in _EXACT_TYPES:
        return _EXACT_TYPES[type(value)]
    if isinstance(value, float):
        return "float" if value == value else UNKNOWN
    return next((name for kind, name in _OTHER_SCALARS if isinstance(value, kind)), None)


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):  # as an xarray Dataset is
        return value
    if isinstance(value, complex) or getattr(getattr(value, "dtype", 0), "kind", "") == "c":
        return {"real": value.real, "imag": value.imag}
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and any(map(_has_items, value)):
        return {f"value_{place}": each for place, each in enumerate(value)}
    if (
        hasattr(value, "to_frame")
        and hasattr(value, "index")
        and value.index.inferred_type == "string"
    ):  # a named series
        return dict(value.items())
    return None


def _has_items(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple) or bool(getattr(value, "shape", ()))


def _frame(value: Any) -> dict[Any, Any] | None:
    """The columns of a pandas, polars or Arrow table, or of a list of dicts."""
    if hasattr(value, "reset_index") and hasattr(value, "columns"):
        is_numbering = not any(value.index.names) and value.index.dtype.kind in "iu"
        return {name: _plain(each) for name, each in value.reset_index(drop=is_numbering).items()}
    if hasattr(value, "schema") and hasattr(value, "columns"):
        names = getattr(value, "column_names", value.columns)
        return {name: value[name].to_numpy() for name in names}
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        return {key: [each.get(key) for each in value] for key in {k: 0 for x in value for k in x}}
    return None


def _plain(series: Any) -> Any:
    """A pandas column as an array, with None in place of pandas' own marks for missing values."""
    if series.hasnans and series.dtype != float:
        return series.to_numpy(object, na_value=None)
    return series.to_numpy()


def _depth(value: Any) -> int:
    """The dimensions of an array, or of lists in lists."""
    if isinstance(value, list | tuple):
        return 1 + (_depth(value[0]) if value else 0)
    return int(getattr(value, "ndim", 0))


def _labelled(name: str, array: Any) -> Iterator[tuple[str, Any, str]]:
    """An xarray DataArray. A coordinate that is no dimension's is an output of its own."""
    name = _free(name or str(array.name or "value"))
    if array.dims:
        labels = {dim: array[dim].values for dim in array.dims}
        yield from _array(name, array.values, labels)
    else:
        yield from _outputs(name, _without_times(array.values))
    for key, coordinate in array.coords.items():
        if key not in array.dims:
            yield from _labelled(f"{name}_{key}", coordinate.reset_coords(drop=True))


def _array(name: str, values: Any, labels: Mapping[Any, Any]) -> Iterator[tuple[str, Any, str]]:
    """A table with a row for each element, and a column for each dimension."""
    try:
        array = values if _is_masked(values) else np.asarray(values)
    except ValueError:
        raise TypeError(f"{name} holds lists or tables of unequal sizes: {_ONE_BY_ONE}") from None
    labels = labels or {f"dim_{at}": np.arange(size) for at, size in enumerate(array.shape)}
    for (dim, own), at in zip(labels.items(), np.indices(array.shape, sparse=True), strict=True):
        own, kind = _column(dim, _without_times(own))
        if len(set(own)) < len(own):
            raise ValueError(f"{name} has a label twice along {dim}: make its labels distinct")
        dim = _free(str(dim))
        is_taken = dim == name or (dim == STEP and (array.ndim > 1 or kind != "int"))
        places = np.broadcast_to(np.asarray(own)[at], array.shape).ravel()
        yield f"{name}.{f'result_{dim}' if is_taken else dim}", places, kind
    yield f"{name}.{name}", *_column(name, _without_times(array.ravel()))


def _without_times(array: Any) -> Any:
    """A date becomes text, and a duration seconds."""
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    return np.asarray(np.datetime_as_string(array)) if array.dtype.kind == "M" else array


def _table(table: str, frame: Mapping[Any, Any]) -> Iterator[tuple[str, Any, str]]:
    """A whole-number column called step is the table's own; otherwise its rows are numbered."""
    columns = {_free(str(name)): _column(name, values) for name, values in frame.items()}
    named = next((name for name in columns if name.lower() == STEP), None)
    if named and (columns[named][1] == "int" or not len(columns[named][0])):
        steps = columns.pop(named)[0]
    else:
        steps = np.arange(max((len(values) for values, _ in columns.values()), default=0))
    yield f"{table}.{STEP}", steps, "int"
    for name, (values, kind) in columns.items():
        yield f"{table}.{f'result_{STEP}' if name == STEP else name}", values, kind


def _column(name: Any, values: Any) -> tuple[Any, str]:
    if _is_masked(values):
        values = values.tolist()  # with None for what is masked
    try:
        array = np.array(values, object if _is_mixed(values) else None)
    except ValueError:
        raise TypeError(f"{name} holds lists or tables of unequal sizes: {_ONE_BY_ONE}") from None
    if array.ndim != 1:
        raise TypeError(f"{name} has {array.ndim} dimensions: {_ONE_BY_ONE}")
    if not len(array):
        return [], UNKNOWN
    if array.dtype.kind in "biuf":
        return array, _TYPE_OF_KIND[array.dtype.kind]
    items = [None if isinstance(x, float) and x != x else x for x in array.tolist()]
    kinds = {_scalar_type(each) for each in items} - {UNKNOWN}
    if kinds <= {"int", "float"} or kinds in ({"bool"}, {"bytes"}):
        return items, min(filter(None, kinds), default=UNKNOWN)
    return [None if each is None else str(each) for each in items], "str"


def _is_masked(values: Any) -> bool:
    return isinstance(values, np.ndarray) and hasattr(values, "mask")


def _is_mixed(values: Any) -> bool:
    """numpy would turn the numbers among some text into text, and cut the zeros off bytes."""
    return isinstance(values, Sequence) and any(isinstance(x, str | bytes) for x in values)


def _free(name: str) -> str:
    """A name that is no other column's, and has no dot, which would make it a table."""
    name = name.replace(".", "_")
    return f"result_{name}" if name in RESERVED else name


class ColumnLearner:
    """Keeps ``outputs`` in step with the results that it has seen."""

    def __init__(self) -> None:
        self.columns: Columns | None = None
        self.outputs: dict[str, Output] = {}

    def know(self, columns: Columns | None) -> None:
        """Take these as the columns from now on."""
        if columns != self.columns:
            self.columns = columns
            self.outputs.clear()
            self.outputs |= outputs_of(columns or {})

    @property
    def untyped(self) -> list[str]:
        """The columns that have held nothing yet. They are not stored."""
        return [name for name, kind in (self.columns or {}).items() if kind == UNKNOWN]

    def row(self, result: Any, tables: Mapping[str, Mapping[str, Any]] = {}) -> dict[str, Any]:
        """``tables`` are stored beside the result, and have no steps."""
        row, columns = row_of(result)
        for table, own in tables.items():
            for name, values in own.items():
                row[f"{table}.{name}"], columns[f"{table}.{name}"] = _column(name, values)
        if columns != self.columns:
            self.know(columns if self.columns is None else widened(self.columns, columns))
        return row
