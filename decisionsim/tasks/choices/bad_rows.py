"""The bad rows of a table, kept so that each costs only its own participant's fits."""

from collections.abc import Callable

import numpy as np

from decisionsim.common.arrays import Bools, Ints
from decisionsim.inputs.folders import name_of
from decisionsim.inputs.sheets import Sheet


class BadRows:
    """The first fault of each row. Its message is written only when it is asked for."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._kind = np.full(len(sheet), -1)
        self._messages: list[Callable[[int], str]] = []

    @property
    def rows(self) -> Bools:
        """``[row]``: whether it has a fault."""
        return self._kind >= 0

    def add(self, column: str, bad: Bools, problem: str) -> None:
        """``problem`` follows the entry's text in the message."""
        sheet, texts = self._sheet, self._sheet.texts(column)
        self._add(bad, lambda row: f"{sheet.where(column, row)}: {texts[row]!r} {problem}")

    def add_numbers(self, column: str, bad: Bools, advice: str = "") -> None:
        """For entries that had to be numbers."""
        self._add(bad, lambda row: self._sheet.why_no_number(column, row) + advice)

    def _add(self, bad: Bools, message: Callable[[int], str]) -> None:
        self._kind[bad & ~self.rows] = len(self._messages)
        self._messages.append(message)

    def first_of(self, rows: Ints) -> str | None:
        """What is wrong with the topmost bad one of ``rows``."""
        bad = rows[self._kind[rows] >= 0]
        if not len(bad):
            return None
        row, sheet = int(bad.min()), self._sheet
        message = self._messages[self._kind[row]](row).removeprefix(f"{sheet.path_of(row)}, ")
        return f"{name_of(sheet, row)}, {message}" if sheet.files else message
