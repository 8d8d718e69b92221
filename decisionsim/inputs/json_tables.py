"""Tables in JSON: a list of records, a record on each line, or an object of columns.

The records may lie within an object, whose plain values then count in each of them. The members of
a nested object become columns such as ``response.Q0``.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.inputs.frames import Columns

_OPENING = re.compile(r'\s*(\[\s*)*(\{\s*["}]|\[\s*\]\s*$)')
_SPACE = re.compile(r"\s*")
Record = dict[str, Any]


def is_json(text: str) -> bool:
    """Whether ``text`` begins as a table in JSON does."""
    return bool(_OPENING.match(text))


def read_columns(path: Path, text: str, is_expected: Callable[[str], bool]) -> Columns:
    """The table in ``text``. Of several lists, it is the one that has expected names."""
    try:
        values = list(_values(text))
        whole = _by_column(values[0], is_expected) if len(values) == 1 else None
        records = list(_records(values if whole is None else whole, is_expected))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as a table in JSON: {error}") from None
    names = list({name: None for record in records for name in record})
    columns = [[record.get(name) for record in records] for name in names]
    typed = [str not in set(map(type, column)) for column in columns]
    return names, [list(map(_text_of, column)) for column in columns], typed


def _values(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(object_pairs_hook=_object), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = decoder.raw_decode(text, space.end())
        yield value


def _object(pairs: list[tuple[str, Any]]) -> Record:
    made = dict(pairs)
    if len(made) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"an object has two members named {max(names, key=names.count)}")
    return made


def _by_column(value: Any, is_expected: Callable[[str], bool]) -> list[Record] | None:
    """The records of an object whose members are columns: lists, or objects as pandas writes."""
    if not isinstance(value, dict) or _tables(value, is_expected):
        return None
    nested = {name: x for name, x in value.items() if isinstance(x, list | dict)}
    if not (model := next((x for name, x in nested.items() if is_expected(name)), None)):
        return None
    keys = list(model) if isinstance(model, dict) else range(len(model))
    columns = {k: x for k, x in nested.items() if type(x) is type(model) and len(x) == len(model)}
    if any(isinstance(x, dict) and x.keys() != set(keys) for x in columns.values()):
        raise ValueError("its columns differ in their rows")
    plain = {name: x for name, x in value.items() if name not in nested}
    return [plain | {name: column[key] for name, column in columns.items()} for key in keys]


def _tables(record: Record, is_expected: Callable[[str], bool]) -> list[str]:
    """The members that hold a list of records with an expected name, however deep."""

    def holds(value: Any) -> bool:
        if isinstance(value, dict):
            return bool(_tables(value, is_expected))
        return isinstance(value, list) and any(
            (isinstance(row, dict) and any(map(is_expected, row))) or holds(row) for row in value
        )

    return [name for name, x in record.items() if isinstance(x, list | dict) and holds(x)]


def _records(value: Any, is_expected: Callable[[str], bool]) -> Iterator[Record]:
    if isinstance(value, list):
        for each in value:
            yield from _records(each, is_expected)
    elif not isinstance(value, dict):
        raise ValueError(f"{json.dumps(value)[:40]} stands where a record should")
    elif not (tables := _tables(value, is_expected)):
        yield _flat(value)
    elif len(tables) > 1:
        raise ValueError(f"both {tables[0]} and {tables[1]} hold rows; put them in one list")
    else:
        shared = _flat({name: x for name, x in value.items() if name != tables[0]})
        yield from (shared | record for record in _records(value[tables[0]], is_expected))


def _flat(record: Record) -> Record:
    if dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for name, value in record.items():
        is_nested = isinstance(value, dict) and value
        flat |= {f"{name}.{k}": x for k, x in _flat(value).items()} if is_nested else {name: value}
    return flat


def _text_of(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        return json.dumps(value)
    return "" if value is None else str(value)
