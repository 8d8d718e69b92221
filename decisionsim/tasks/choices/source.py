"""From the files of ``env.data`` to one sheet: the rows that count, with all named columns."""

import contextlib
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError
from decisionsim.contract.task import PEOPLE
from decisionsim.inputs import derived, folders, other_formats
from decisionsim.inputs.expressions import Expression
from decisionsim.inputs.people import People, typed_column
from decisionsim.inputs.sheets import Sheet
from decisionsim.inputs.tables import read_sheet
from decisionsim.tasks.choices.ids import FROM_FILE, ID_NAMES, with_ids
from decisionsim.tasks.choices.table_format import Format

NEXT = "next."
"""Before a column's name, it takes the entry in the row below."""
AND = ":"
"""Between columns in ``env.by`` or ``env.id``, and between their values."""
MOST_SHOWN = 6


class Source(NamedTuple):
    """A sheet in which each column of a ``Format`` is found by the text of its setting."""

    sheet: Sheet
    id_column: str
    operands: dict[str, list[str]]  # the columns from which each derived one was made
    notes: list[str]


def crossed(sheet: Sheet, by: str) -> list[str]:
    """The columns that a setting joins, as in ``drug:day``; or else that setting alone."""
    parts = [part.strip() for part in by.split(AND)]
    return parts if all(part in sheet for part in parts) else [by]


def read_files(
    path: Path, key: str, response: str, id_column: str | None, people: Path | None
) -> folders.Joined:
    """The files that have the column, or the formula's columns, that ``key`` names."""
    return folders.read_files(
        path, partial(_read_file, key, response, id_column), [people] if people else []
    )


def _read_file(key: str, response: str, id_column: str | None, path: Path) -> Sheet:
    names = [response, *([id_column] if id_column else ID_NAMES)]
    with contextlib.suppress(InputError):
        names += Expression(key, response).names
    sheet = read_sheet(path, names, f"the column {response} ({key})")
    formula = derived.formula_in(sheet, key, response)
    for name in formula.names if formula else [response]:
        if name not in sheet and not name.startswith((PEOPLE, NEXT)):
            own = next((sheet.find(x) for x in (id_column or "", *ID_NAMES) if x in sheet), None)
            other_formats.refuse_wide(sheet, name, own)
            sheet.find(name, f" ({key})")
    return sheet


def source_of(joined: folders.Joined, form: Format, people: People | None) -> Source:
    """Apply ``env.id``, ``env.rows`` and the formulas."""
    sheet = joined.sheet
    if form.id and form.id not in sheet and len(parts := crossed(sheet, form.id)) > 1:
        ids = zip(*map(sheet.ids, parts), strict=True)
        sheet = sheet.with_column(form.id, list(map(AND.join, ids)))
    sheet, id_column = with_ids(sheet, form)
    notes = _about_files(joined, id_column)
    if form.by and form.by not in sheet and len(parts := crossed(sheet, form.by)) > 1:
        rows = zip(*(typed_column(sheet, part) for part in parts), strict=True)
        labels = ["" if None in row else AND.join(map(str, row)) for row in rows]
        sheet = sheet.with_column(form.by, labels)
    settings = form.response_columns | form.other_columns
    formulas = {key: derived.formula_in(sheet, key, text) for key, text in settings.items()}
    names = {key: x.names if (x := formulas[key]) else [text] for key, text in settings.items()}
    test = None if form.rows is None else Expression("env.rows", form.rows)
    wanted = [name for own in (*names.values(), test.names if test else ()) for name in own]
    sheet = _with_next(sheet, wanted)
    if test:
        sheet = _with_people(sheet, id_column, people, test.names)
        lacks = [names[key] for key in form.response_columns]
        sheet = _kept(sheet, id_column, test, lacks, notes)
    sheet = _with_people(sheet, id_column, people, wanted)
    for key, formula in formulas.items():
        if formula:
            texts = derived.derived_column(sheet, formula)
            if key in form.response_columns and not formula.tests_null:  # a missed trial stays one
                lacking = derived.unanswered(sheet, formula.names, form.missed or ())
                texts = ["" if gap else x for x, gap in zip(texts, lacking.tolist(), strict=True)]
            sheet = sheet.with_column(settings[key], texts, typed=True)
        elif key.startswith("env.columns.") and settings[key] not in sheet:
            try:
                sheet.find(settings[key], f" ({key})")
            except InputError as error:
                raise InputError(f"{error} (or derive it, as in '{key}=gain + loss')") from None
    operands = {settings[key]: formula.names for key, formula in formulas.items() if formula}
    return Source(sheet, id_column, operands, notes)


def listed(names: Collection[str]) -> str:
    """The first few names, for a note."""
    more = f" and {len(names) - MOST_SHOWN:,} more" if len(names) > MOST_SHOWN else ""
    return ", ".join(list(names)[:MOST_SHOWN]) + more


def _about_files(joined: folders.Joined, id_column: str) -> list[str]:
    notes = [f"read {len(joined.sheet.files):,} files"] if len(joined.sheet.files) > 1 else []
    if joined.passed_over:
        notes.append(f"no trials were read from {listed(joined.passed_over)}")
    return notes + ["participants are named by their files"] * (id_column == FROM_FILE)


def _kept(
    sheet: Sheet, id_column: str, test: Expression, responses: list[list[str]], notes: list[str]
) -> Sheet:
    """A row without a response need not be one that the test can judge."""
    lacking = np.any(
        [derived.unanswered(sheet, [x for x in own if x in sheet], ()) for own in responses], axis=0
    )
    rows = derived.kept_rows(sheet, test, ~lacking)
    if not rows.any():
        held = [f"{x} holds {listed(dict.fromkeys(sheet.texts(x)))}" for x in test.names]
        raise test.error("; ".join([f"it keeps no row of {sheet.path}", *held]))
    if sheet.files and not test.tests_null:
        _refuse_unmarked_files(sheet, test, np.setdiff1d(sheet.file[~lacking], sheet.file[rows]))
    kept = sheet.only(rows)
    notes.append(f"env.rows keeps {len(kept):,} of {len(sheet):,} rows")
    left = set(kept.texts(id_column))
    if gone := [
        name for name in dict.fromkeys(sheet.texts(id_column)) if name and name not in left
    ]:
        notes.append(f"env.rows leaves out the participants {listed(gone)}")
    return kept


def _refuse_unmarked_files(sheet: Sheet, test: Expression, dropped: Ints) -> None:
    """A file must not drop out merely because it lacks a column that the test reads."""
    for name in test.names if len(dropped) else ():
        for file in np.setdiff1d(dropped, sheet.file[~sheet.blanks(name)]):
            raise InputError(
                f"{sheet.files[file].path} has nothing in the column {name}, so env.rows would "
                f"drop it whole: fill that in, or add and {name} != null to the test"
            )


def _with_next(sheet: Sheet, names: Iterable[str]) -> Sheet:
    for name in names:
        if name.startswith(NEXT) and name not in sheet.columns:
            inner = name.removeprefix(NEXT)
            sheet = _with_next(sheet, [inner])
            sheet = sheet.with_column(name, _below(sheet, inner), typed=inner in sheet.typed)
    return sheet


def _below(sheet: Sheet, name: str) -> list[str]:
    texts = [*sheet.texts(name)[1:], ""]
    for last in np.flatnonzero(np.diff(sheet.file)).tolist():
        texts[last] = ""
    return texts


def _with_people(
    sheet: Sheet, id_column: str, people: People | None, names: Iterable[str]
) -> Sheet:
    for name in names:
        if name.startswith(PEOPLE) and name not in sheet.columns:
            if people is None:
                raise InputError(f"{name} needs a table of participants: set env.people")
            ids, values = sheet.ids(id_column), people.column(name.removeprefix(PEOPLE))
            rows = people.rows_of(dict.fromkeys(ids))
            texts = {who: "" if values[at] is None else str(values[at]) for who, at in rows.items()}
            sheet = sheet.with_column(name, list(map(texts.__getitem__, ids)), typed=True)
    return sheet
