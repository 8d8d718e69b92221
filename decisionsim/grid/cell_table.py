"""A table of cells: a config key per column, a cell per row."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field
from decisionsim.contract.values import Text, natural
from decisionsim.grid import syntax
from decisionsim.grid.axes import UNSET, Axis
from decisionsim.grid.interpolation import is_expression
from decisionsim.inputs import numerals
from decisionsim.inputs.sheets import Sheet
from decisionsim.inputs.tables import read_sheet
from decisionsim.store.plan import GROUPS

_EMPTY = ("", "NA", "<NA>")
_KEY = re.compile(rf"({'|'.join(GROUPS)})(\.\w[\w ]*)*|seed|replicates", re.IGNORECASE)
_MARGIN = re.compile(
    r"#.*|notes?|comments?|remarks?|description|unnamed: \d+|\.\.\.\d+", re.IGNORECASE
)


class TableEntry:
    """Text from the table, which is read only once the parameter's type is known."""

    def __init__(self, sheet: Sheet, column: str, row: int) -> None:
        self._sheet, self._column, self._row = sheet, column, row

    def value(self, key: str, field: Field | None) -> Any:
        """The entry as a checked value of ``field``. An error names its row and column."""
        text = self._sheet.columns[self._column][self._row]
        kind = field.type if field else Any
        value: Any = Text(text)
        if kind in (int, float, Any) and not re.fullmatch(r"[+-]?\d+", text):
            if not math.isnan(numerals.number_in(text)):
                value = self._sheet.number(self._column, self._row)
        elif field and field.hint.form == "choice" and text.lower() in field.hint.options:
            value = Text(text if text in field.hint.options else text.lower())
        try:
            if text[0] in "[{" and kind not in (str, Path):
                value, *more = syntax.values_in(key, text, lambda group: [])
                if more:
                    raise InputError(f"{key}={text} is not allowed: an entry holds one value")
            return field.check(key, value) if field else value
        except InputError as error:
            raise InputError(f"{self._sheet.where(self._column, self._row)}: {error}") from None


def read_cell_table(
    path: Path, options: Callable[[str], list[str]], bare: Collection[str] = ()
) -> Axis:
    """The table as one axis. ``options`` lists a config group; ``bare`` are a command's keys.

    An empty entry leaves its key at the configured value.
    """
    sheet = read_sheet(path, lambda x: x in bare or _is_key(x), "config keys such as agent.gamma")
    columns: dict[str, Sequence[Any]] = {}
    for name, texts in sheet.columns.items():
        if _MARGIN.fullmatch(name) and name not in bare:
            continue
        # Keys begin in lower case, so a capital there was added to the whole heading.
        key = name.lower().replace(" ", "_") if _is_key(name) and name[0].isupper() else name
        if key in columns:
            raise InputError(f"{path} has two columns named {key}")
        if key in GROUPS:
            names = options(key)
            columns[key] = [_option(text, names) for text in texts]
        else:
            columns[key] = [_entry(sheet, name, row) for row in range(len(texts))]
    return Axis(columns, typed=True)


def read_overrides(path: Path, is_key: Callable[[str], bool]) -> list[list[str]]:
    """An app's table, with each row as overrides. An empty entry gives none."""
    sheet = read_sheet(path, is_key, "the app's config keys")
    names = [name for name in sheet.columns if is_key(name) or not _MARGIN.fullmatch(name)]

    def word(name: str, row: int) -> str:
        value = natural(TableEntry(sheet, name, row).value(name, None))
        return f"{name}={syntax.override_text(value)}"

    return [
        [word(name, row) for name in names if sheet.columns[name][row] not in _EMPTY]
        for row in range(len(sheet))
    ]


def _is_key(name: str) -> bool:
    return bool(_KEY.fullmatch(name))


def _option(text: str, names: list[str]) -> Any:
    if text in _EMPTY:
        return UNSET
    return text if text in names or "." in text else text.lower()


def _entry(sheet: Sheet, column: str, row: int) -> Any:
    text = sheet.columns[column][row]
    if text in _EMPTY:
        return UNSET
    return text if is_expression(text) else TableEntry(sheet, column, row)
