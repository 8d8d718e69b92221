"""Parameters and tables as one record, which compiled functions know as ``theta``."""

import math
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, cast

import numpy as np

from decisionsim.common.arrays import Numbers, Records
from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field, Params

Theta = Any
"""A record with a model's parameters as attributes."""


class _FieldsFirst(np.record):  # type: ignore[misc]
    """Without numba, a plain record would give its own ``size`` in place of a field's."""

    def __getattribute__(self, name: str) -> Any:
        is_field = name in (np.void.__getattribute__(self, "dtype").names or ())
        return self[name] if is_field else super().__getattribute__(name)


def theta_of(params: Params, tables: Mapping[str, Any] = {}) -> Records:
    """An array of one record, with each parameter and table as an attribute.

    A choice of words is its index in the ``Literal``, and a list of numbers is an array. Null is
    NaN, or -1 in place of a whole number. Whatever else is no number, such as text, is left out.
    """
    owner = type(params).__name__
    given = {key: _number(field, params.flat[key]) for key, field in params.fields().items()}
    values = {key: value for key, value in given.items() if _is_numeric(value)}
    for name, table in tables.items():
        if name in params.fields() or not str(name).isidentifier():
            raise InputError(f"{owner} cannot have a table called {name}: choose another name")
        if not _is_numeric(table):
            raise InputError(f"{owner}'s table {name} must be an array of one or more numbers")
        values[name] = np.asarray(table)
    for name, value in values.items():
        if np.ndim(value) and np.asarray(value).dtype == bool:
            raise InputError(
                f"{owner}'s {name} is an array of booleans, which numba cannot keep in theta: "
                "give 0 and 1 instead, as .astype(int) does"
            )
    thetas = np.zeros(1, (_FieldsFirst, _layout(values or {"unused": 0})))
    for key, value in values.items():
        column_of(thetas, key)[0] = value
    return thetas


@contextmanager
def unchanged(params: Params, thetas: Records) -> Iterator[None]:
    """Refuse and undo writes into ``theta``, which would reach whatever replicate came next."""
    live = np.asarray(thetas).view(np.uint8)
    before = live.copy()
    try:
        yield
        if not np.array_equal(live, before):
            raise InputError(
                f"{type(params).__name__} writes into theta, which all episodes share: keep what "
                "changes in the state or the memory, and copy a table before you change it"
            )
    finally:
        live[:] = before


def numeric_options(field: Field) -> tuple[Any, ...]:
    """The options of a ``Literal`` that has nothing but numbers, and perhaps null."""
    options = [each for each in _options(field) if each is not None]
    return tuple(options) if all(isinstance(each, int | float) for each in options) else ()


def column_of(thetas: Records, key: str) -> Numbers:
    """A view of a parameter, whose key may be dotted, in each of ``thetas``."""
    column: Any = thetas
    for name in key.split("."):
        column = column[name]
    return cast(Numbers, column)


def _options(field: Field) -> tuple[Any, ...]:
    return typing.get_args(field.type) if typing.get_origin(field.type) is Literal else ()


def _is_numeric(value: object) -> bool:
    try:
        array = np.asarray(value)
    except ValueError:  # lists of unequal lengths
        return False
    return array.dtype.kind in "biuf" and array.size > 0


def _number(field: Field, value: Any) -> Any:
    """A parameter's type in ``theta`` must not depend on its value."""
    options = _options(field)
    if field.type is float:
        return math.nan if value is None else float(value)
    if value is None:
        return -1 if options or field.type in (int, bool) else None
    if options:
        return value if numeric_options(field) else options.index(value)
    return int(value) if field.type is bool and field.optional else value


def _layout(values: Mapping[str, Any]) -> np.dtype[Any]:
    fields: list[Any] = []
    for name in dict.fromkeys(key.partition(".")[0] for key in values):
        if name in values:
            fields.append((name, np.asarray(values[name]).dtype, np.shape(values[name])))
        else:
            inner = {k.partition(".")[2]: v for k, v in values.items() if k.startswith(f"{name}.")}
            fields.append((name, _layout(inner)))
    return np.dtype(fields, align=True)  # as an np.record, a nested one would lose its alignment
