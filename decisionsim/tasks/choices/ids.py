"""Whose each row is: the participant that a column names, or else its file."""

import re
from collections.abc import Iterator

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.inputs import folders, frames
from decisionsim.inputs.sheets import Sheet, folded, numbered
from decisionsim.tasks.choices.table_format import Format

USUAL_NAMES = ("subjID", "participant", "subject")
ID_NAMES = (*USUAL_NAMES, "participant_id", "subject_id", "subj_idx", "Participant Private ID")
FROM_FILE = "id in the file's name"
_LIKE_AN_ID = re.compile(r"[ps]?id|pp[nt]?|vp|sub(id|n.*)?|(subj|partic|worker|prolific|person).*")
LEAST_RUN = 10


def with_ids(sheet: Sheet, form: Format) -> tuple[Sheet, str]:
    """The sheet with a column of ids, and its name.

    In a folder, a file that has one id has it in all rows, and one that has none goes by its name.
    """
    column = _id_column(sheet, form)
    if column and not sheet.files:
        return sheet, column
    ids = list(sheet.texts(column)) if column else [""] * len(sheet)
    for start, stop in _files(sheet):
        entries = set(ids[start:stop])
        if not (known := entries - {"", "null"}):
            if form.id != folders.FILE:
                _require_one_person(sheet, form, start, stop)
            known = {folders.id_in(folders.name_of(sheet, start))}
        if len(known) == 1 and known != entries:
            ids[start:stop] = [*known] * (stop - start)
    return sheet.with_column(column or FROM_FILE, ids), column or FROM_FILE


def _files(sheet: Sheet) -> Iterator[tuple[int, int]]:
    starts = np.unique(sheet.file, return_index=True)[1].tolist() or [0]
    return zip(starts, [*starts[1:], len(sheet)], strict=True)


def _id_column(sheet: Sheet, form: Format) -> str | None:
    is_named = sheet.files or folders.entities(sheet.path.name)
    if form.id == folders.FILE and (is_named or form.id not in sheet):
        return None
    if form.id:
        return sheet.find(form.id, " (env.id)")
    found = [sheet.find(name) for name in USUAL_NAMES if name in sheet]
    if len(found := found or [sheet.find(name) for name in ID_NAMES if name in sheet]) > 1:
        raise InputError(
            f"{sheet.path.name} has both {found[0]} and {found[1]}: choose with env.id"
        )
    if not found and frames.NAME.fullmatch(sheet.path.name):  # a frame has no name
        return sheet.find(ID_NAMES[0], " (env.id)")
    return next(iter(found), None)


def _require_one_person(sheet: Sheet, form: Format, start: int, stop: int) -> None:
    """A file is not taken for one participant's if a column may tell several apart."""
    is_alone = len(sheet.files) < 2 and not folders.entities(folders.name_of(sheet, start))
    used = {*map(folded, (form.response_columns | form.other_columns).values()), "block"}
    for name, texts in sheet.columns.items():
        is_like = bool(_LIKE_AN_ID.fullmatch(folded(name)))
        if folded(name) in used or not (is_like or is_alone):
            continue
        entries, rows = numbered([text for text in texts[start:stop] if text])
        in_runs = (np.diff(rows) >= 0).all() and len(rows) >= LEAST_RUN * len(entries)
        if len(entries) > 1 and (is_like or in_runs):
            raise InputError(
                f"{sheet.path_of(start)} has no column {form.id or ID_NAMES[0]}: if {name} holds "
                f"the participants' ids, set 'env.id={name}'; if the file is one participant's, "
                "set env.id=file"
            )
