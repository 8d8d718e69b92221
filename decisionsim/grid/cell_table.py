"""A table of cells: a config key per column, a cell per row."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field
from decisionsim.grid import axes
from decisionsim.grid.axes import UNSET, Axis
from decisionsim.inputs.sheets import Sheet
from decisionsim.inputs.tables import read_sheet
from decisionsim.store.plan import GROUPS


class Entry(NamedTuple):
    """Text from the table, which is read only once the parameter's type is known."""

    sheet: Sheet
    row: int
    key: str

    def value(self, field: Field | None) -> Any:
        text = self.sheet.columns[self.key][self.row]
        if field is not None and field.type in (str, Path):
            return text
        try:
            if field is not None and field.type in (int, float) and text.lower() != "null":
                return field.check(self.key, self.sheet.number(self.key, self.row))
            value = axes.parse(f"value={text.lower()}").value()
            return field.check(self.key, value) if field else value
        except InputError as error:
            where = self.sheet.where(self.key, self.row)
            raise InputError(f"{where}: {str(error).removeprefix(where + ': ')}") from None


def _is_key(name: str) -> bool:
    return name.lower().partition(".")[0] in (*GROUPS, "seed", "replicates")


def read_cell_table(path: Path, options: Callable[[str], list[str]]) -> Axis:
    """An empty entry leaves its key at the configured value. ``options`` lists a config group."""
    sheet = read_sheet(path, _is_key, "config keys such as agent.gamma")
    sheet.columns = {name.lower(): texts for name, texts in sheet.columns.items()}
    keys, names = tuple(sheet.columns), {group: options(group) for group in GROUPS}

    def entry(key: str, row: int) -> Any:
        text = sheet.columns[key][row]
        if text and key in GROUPS:
            return text if text in names[key] else text.lower()
        return Entry(sheet, row, key) if text else UNSET

    rows = [tuple(entry(key, row) for key in keys) for row in range(len(sheet.lines))]
    return Axis(keys, rows, typed=True)
