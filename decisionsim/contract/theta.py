"""Parameters and tables as one record, which compiled functions know as ``theta``."""

import math
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from decisionsim.common.arrays import Records
from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field, Params


def theta_of(params: Params, tables: Mapping[str, Any] = {}) -> Records:
    """An array of one record, with each parameter and table as an attribute.

    An option is its index in the ``Literal``, and a list is an array. Null is NaN, or -1 in place
    of a whole number. Text, paths and lists that may be null are left out.
    """
    owner = type(params).__name__
    values = {
        key: _number(field, params.flat[key])
        for key, field in params.fields().items()
        if _is_numeric(field)
    }
    for name, table in tables.items():
        array = np.asarray(table)
        if name in params.fields() or not str(name).isidentifier():
            raise InputError(f"{owner} cannot have a table called {name}: choose another name")
        if array.dtype.kind not in "biuf" or not array.size:
            raise InputError(f"{owner}'s table {name} must be an array of one or more numbers")
        values[name] = array
    thetas = np.zeros(1, (np.record, _layout(values or {"unused": 0})))
    for key, value in values.items():
        field = thetas
        for name in key.split("."):
            field = field[name]
        field[0] = value
    return thetas


def _is_numeric(field: Field) -> bool:
    if typing.get_origin(field.type) is tuple:
        return not field.optional and field.type.__args__[0] in (bool, int, float)
    return field.type not in (str, Path)


def _number(field: Field, value: Any) -> Any:
    if value is None:
        return math.nan if field.type is float else -1
    if typing.get_origin(field.type) is Literal:
        return field.type.__args__.index(value)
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
