"""The data that a script's or notebook's code takes into a plan, and telling the user of them."""

import dis
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np

MANY_VALUES = 10
"""Fewer are taken for settings."""
_ADDRESS = re.compile(r"[\w.+-]@[\w-]+\.\w")
_FINDS_VARIABLES = {"globals", "eval", "exec", "query", "_getframe", "f_globals", "__globals__"}
_ADVICE = "Whoever gets the folder can read that. To keep it out, take a file as a Path argument."


@dataclass
class Contents:
    """What one variable holds."""

    values: int = 0
    has_address: bool = False
    tables: list[Any] = field(default_factory=list)

    def add(self, thing: Any, *, is_setting: bool) -> None:
        """Count one object, without what it refers to. A library's settings are no data."""
        if isinstance(thing, np.ndarray):
            self.values += thing.size
        elif isinstance(thing, str | bytes | int | float | complex) and not is_setting:
            self.values += 1 + (len(thing) // 100 if isinstance(thing, str | bytes) else 0)
        self.has_address |= isinstance(thing, str) and bool(_ADDRESS.search(thing))


def is_table(thing: Any) -> bool:
    """Whether it is a frame or series of pandas, or a table of polars or Arrow."""
    kind = type(thing)
    return hasattr(kind, "shape") and (hasattr(kind, "columns") or hasattr(kind, "to_frame"))


def notices(
    owner: str, variables: Mapping[str, Contents], cut: Mapping[int, Any]
) -> dict[str, Any]:
    """As ``Plan.notes``. ``cut`` has what is stored in place of some frames, by their ids."""
    notes = {}
    for name, contents in variables.items():
        held = list(dict.fromkeys(_described(cut.get(id(x), x)) for x in contents.tables))
        if contents.values >= MANY_VALUES or contents.has_address:
            held.append(
                "e-mail addresses" if contents.has_address else f"{contents.values:,} values"
            )
        if held:
            shown = "; ".join(held[:5]) + ("; and more" if held[5:] else "")
            notes[f"The folder stores {name}, which {owner} uses: {shown}."] = [_ADVICE]
    return notes


def _described(table: Any) -> str:
    frame = table if hasattr(table, "columns") else table.to_frame()
    index = getattr(frame, "index", None)
    names = [name for name in getattr(index, "names", ()) if name is not None]
    if not names and getattr(index, "inferred_type", "integer") not in ("integer", "empty"):
        names = ["row labels"]
    names += list(getattr(frame, "column_names", frame.columns))
    shown = ", ".join(map(str, names[:40])) + (f" and {len(names) - 40} more" if names[40:] else "")
    return f"a table of {len(frame):,} rows with the columns {shown}"


def used_columns(frame: Any, uses: Iterable[tuple[CodeType, str]]) -> Any:
    """``frame`` without the columns that no code can get at, as each only takes some by name.

    ``uses`` has each function that names it as a global, with that name.
    """
    pandas = sys.modules.get("pandas")
    if not pandas or type(frame) is not pandas.DataFrame or frame.columns.nlevels > 1:
        return frame
    taken = {column for code, name in uses for column in _columns_taken(code, name, frame)}
    is_plain = taken and taken <= set(frame.columns)
    return frame.loc[:, frame.columns.isin(taken)].copy() if is_plain else frame


def finds_variables(names: set[str]) -> bool:
    """Whether code with these names may reach a global without naming it."""
    return bool(names & _FINDS_VARIABLES)


def _columns_taken(code: CodeType, name: str, frame: Any) -> Iterator[Any]:
    """For each mention, the ``x`` of ``name["x"]`` or ``name.x``; for any other, no column."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for at, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval == name:
            first, second = (*steps[at + 1 : at + 3], step, step)[:2]
            is_item = second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"
            if (first.opname == "LOAD_ATTR" and not hasattr(type(frame), first.argval)) or (
                first.opname == "LOAD_CONST" and type(first.argval) is str and is_item
            ):
                yield first.argval
            else:
                yield object()
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _columns_taken(inner, name, frame)
