"""A table with a row for each participant, such as BIDS's ``participants.tsv``."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.inputs import numerals
from decisionsim.inputs.sheets import Sheet
from decisionsim.inputs.tables import read_sheet


class People:
    """What is known of each participant. Its id column is the first of ``id_names`` that it has."""

    def __init__(self, path: Path, id_names: Sequence[str]) -> None:
        self.sheet = read_sheet(path, id_names, f"a column of ids, such as {id_names[0]}")
        own = next((name for name in id_names if name in self.sheet), id_names[0])
        self.id_column = self.sheet.find(own, " (env.people)")
        self._rows: dict[str, int] = {}
        self._alike: dict[str, list[int]] = {}
        self._columns: dict[str, list[Any]] = {}
        for row, name in enumerate(self.sheet.ids(self.id_column)):
            if self._rows.setdefault(name, row) != row:
                raise InputError(
                    f"{self.sheet.where(self.id_column, row)}: {name} comes twice; env.people "
                    "needs one row for each participant"
                )
            self._alike.setdefault(_bare(name), []).append(row)

    def rows_of(self, participants: Collection[str]) -> dict[str, int]:
        """Each one's row. ``7``, ``07`` and ``sub-07`` match, where that leaves no doubt."""
        owners: dict[int, str] = {}
        for name in participants:
            rows = [self._rows[name]] if name in self._rows else self._alike.get(_bare(name), [])
            if len(rows) != 1 or owners.setdefault(rows[0], name) != name:
                raise InputError(
                    f"{self.sheet.path} has no row for the participant {name} (env.people): add "
                    "one with that id, or leave the participant out with env.rows"
                )
        return {name: row for row, name in owners.items()}

    def column(self, name: str) -> list[Any]:
        """Its ``typed_column``."""
        if name not in self._columns:
            self._columns[name] = typed_column(self.sheet, self.sheet.find(name, " (env.people)"))
        return self._columns[name]


def typed_column(sheet: Sheet, name: str) -> list[Any]:
    """By row: all numbers, all true or false, or all text. A blank entry is ``None``."""
    texts, blank = sheet.texts(name), sheet.blanks(name)
    is_number = ~np.isnan(sheet.numbers_or_nan(name))
    either = {text for text in set(texts) if numerals.EITHER.fullmatch(text)}
    is_number |= [text in either for text in texts]
    if 2 * is_number.sum() > (~blank).sum():
        numbers = sheet.numbers(name, blanks=True)
        known = numbers[~blank]
        kind = int if ((known == known.round()) & (abs(known) < 2**53)).all() else float
        return [None if gap else kind(x) for x, gap in zip(numbers, blank, strict=True)]
    words = [None if text.lower() in numerals.NO_WORD else text for text in texts]
    if all(word is None or word.lower() in ("true", "false") for word in words):
        return [word and word.lower() == "true" for word in words]
    sheet.refuse_lookalikes(name)
    return words


class Covariates(NamedTuple):
    """``People`` joined to the participants of one table of trials."""

    people: People
    rows: dict[str, int]  # of each participant
    kept: list[str]  # the columns that are stored with the results

    def keep(self, name: str) -> None:
        """Have a column stored."""
        self.people.column(name)
        if name not in self.kept:
            self.kept.append(name)

    def column(self, name: str) -> dict[str, Any]:
        """Each participant's value."""
        values = self.people.column(name)
        return {participant: values[row] for participant, row in self.rows.items()}


def _bare(name: str) -> str:
    return re.sub(r"^(sub-)?0*(?=.)", "", name)
