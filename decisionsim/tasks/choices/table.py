"""Reading a table of choices into an input for each participant and condition.

A fault in one participant's rows becomes that input's ``problem``, so it costs no other fit.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.contract.task import Input, digest
from decisionsim.fitting.sessions import packed
from decisionsim.inputs.sheets import Sheet, natural_order
from decisionsim.tasks.choices import coding
from decisionsim.tasks.choices.bad_rows import BadRows
from decisionsim.tasks.choices.coding import MISSED, UNKNOWN, numbered
from decisionsim.tasks.choices.ordering import Order, changes, order_of
from decisionsim.tasks.choices.responses import Response, Responses, read_responses

ID_NAMES = ("subjID", "participant", "subject")
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class Format(NamedTuple):
    """How a model reads a table: the parameters of ``ChoiceTable``, and the model's own needs."""

    id: str | None
    choice: str
    trial: str | None
    order: str
    block: str | None
    by: str | None
    options: tuple[str, ...] | None
    missed: tuple[str, ...] | None
    columns: tuple[tuple[str, str], ...]  # the model's name for each, and the table's
    wanted: int | tuple[str, ...] | None  # the model's options
    learns: bool
    responses: tuple[Response, ...] = ()  # of a TrialModel, which has no use for ``choice``


Key = tuple[str, str | None]
"""A participant and a condition."""


class Parsed(NamedTuple):
    """``stamps`` has a digest of each session's part of each column that was read.

    Models read a table differently, but stamp it alike. So after an edit, a fit of any model
    supersedes the fits that other models made of the old rows.
    """

    sessions: dict[Key, Input]
    stamps: dict[str, dict[Key, Input]]
    notes: list[str]


def sessions_in(sheet: Sheet, form: Format) -> Parsed:
    """``InputError`` if no participant's rows can be read in this form."""
    names, people = numbered(sheet.ids(_id_column(sheet, form)))
    bad_rows, notes = BadRows(sheet), list[str]()
    responses = _responses(sheet, form, people, bad_rows, notes)
    (options, choices, _), answered = responses.lead, responses.answered
    values = responses.values | {
        own: _column(sheet, sheet.find(theirs, f" (env.columns.{own})"), answered, bad_rows)
        for own, theirs in form.columns
    }
    conditions, condition = _labels(sheet, form.by, "env.by", answered, bad_rows)
    blocks, block = _labels(sheet, form.block, "env.block", answered, bad_rows)
    session = people * len(conditions) + condition
    order = _order(sheet, form, session, block, answered, bad_rows, notes)

    sessions, lines = {}, np.array(sheet.lines)
    stamped = {f"column {sheet.find(theirs)}": values[own] for own, theirs in form.columns}
    stamped |= responses.stamped
    stamps: dict[str, dict[Key, Input]] = {column: {} for column in stamped}
    numbers = np.array([choices, order.trials, *values.values()]) + 0.0  # which turns -0.0 into 0.0
    for rows in np.split(order.rows, np.flatnonzero(changes(session[order.rows]))[1:]):
        name, label = names[people[rows[0]]], conditions[condition[rows[0]]]
        who = f"participant {name}" + (f" with {form.by} {label}" if label else "")
        kept, problem = rows[answered[rows]], bad_rows.first_of(rows)
        if form.by and label is None and not len(kept):
            continue  # trials without a choice need no condition
        in_file = np.sort(rows)
        for column, whole in stamped.items():
            stamps[column][name, label] = _stamp(f"{name}\n{label}\n{column}", whole[in_file])
        if not problem and len(kept) < 2:
            problem = (
                f"row {lines[rows[0]]}: {'only one' if len(kept) else 'no'} trial has a choice"
            )
        if problem:
            sessions[name, label] = Input({"problem": f"{who}, {problem}"})
            notes.append(f"not fitted: {who}, {problem}")
            continue
        starts = np.flatnonzero(changes(block[kept])) if form.block else np.zeros(1, int)
        stored = {
            "who": who,
            "options": options,
            "starts": starts.tolist(),
            "blocks": [blocks[at] for at in block[kept[starts]]],
            "missed": len(rows) - len(kept),
            "columns": list(values),
            **({"responses": responses.options} if form.responses else {}),
            **packed(numbers[:, kept]),
        }
        sessions[name, label] = _input(stored, lines[kept].tolist())
    ranked = sorted(sessions, key=lambda key: (natural_order(key[0]), natural_order(key[1] or "")))
    return Parsed({key: sessions[key] for key in ranked}, stamps, notes)


def _responses(
    sheet: Sheet, form: Format, people: Ints, bad_rows: BadRows, notes: list[str]
) -> Responses:
    def code(column: str, wanted: int | tuple[str, ...], is_first: bool) -> coding.Coding:
        own = form._replace(
            choice=column, wanted=wanted, options=form.options if is_first else None
        )
        return _choices(sheet, own, people, bad_rows, notes)

    def numbers(column: str, answered: Bools) -> Floats:
        return _column(sheet, column, answered, bad_rows)

    if form.responses:
        found = read_responses(sheet, form.responses, form.missed, code, numbers)
    else:
        coded = _choices(sheet, form, people, bad_rows, notes)
        stamped = {f"choices in {sheet.find(form.choice)}": coded.entries.astype(float)}
        found = Responses(coded, coded.choices != MISSED, {}, {}, stamped)
    if missed := (~found.answered).sum():
        lack = "lack a response" if form.responses else "have no choice"
        notes.append(f"{missed:,} of {len(sheet):,} trials {lack}, and are skipped")
    return found


def _choices(
    sheet: Sheet, form: Format, people: Ints, bad_rows: BadRows, notes: list[str]
) -> coding.Coding:
    column = sheet.find(form.choice, " (env.choice)")
    try:
        coded = coding.code(sheet.texts(column), people, form.wanted, form.options, form.missed)
    except InputError as error:
        raise InputError(f"{sheet.path}, column {column}: {error}") from None
    bad_rows.add(
        column,
        coded.choices == UNKNOWN,
        f"is none of the options {', '.join(coded.options)}; list it in env.missed=[...] if it "
        "marks a missed trial, or list all options in env.options=[...]",
    )
    names = form.wanted if isinstance(form.wanted, tuple) else range(len(coded.options))
    pairs = [f"{entry} as {name}" for entry, name in zip(coded.options, names, strict=True)]
    notes.append(f"models see {column} {', '.join(pairs)}")
    return coded


def _order(
    sheet: Sheet,
    form: Format,
    session: Ints,
    block: Ints,
    answered: Bools,
    bad_rows: BadRows,
    notes: list[str],
) -> Order:
    if form.trial is None and ("trial" not in sheet or form.order == "file"):
        return order_of(session, block, None, by_number=False)
    column = sheet.find(form.trial or "trial", " (env.trial)")
    trials, advice = sheet.numbers_or_nan(column), "env.order=file takes the rows as they stand"
    bad_rows.add_numbers(column, np.isnan(trials) & answered, f"; {advice}")
    order = order_of(session, block, trials, by_number=form.order == "trial")
    if form.learns:
        remedy = "name the column that tells the two apart with env.block or env.by"
        bad_rows.add(column, order.repeats, f"comes twice: {remedy}, or {advice}")
    if form.learns and order.restarts.any():
        notes.append(
            f"{column} starts anew within {order.restarts.sum():,} sessions, and the memory runs "
            "on; to restart it too, name the column of blocks with env.block"
        )
    return order


def _stamp(what: str, numbers: Floats) -> Input:
    stamp = Input(None)
    content = what.encode() + numbers.astype("<f8").tobytes()
    stamp.digest = hashlib.blake2b(content, digest_size=8).hexdigest()
    return stamp


def _input(stored: Mapping[str, Any], rows: list[int]) -> Input:
    """Row numbers serve only messages, so an edit above these rows changes no identity."""
    in_one_run = rows == list(range(rows[0], rows[0] + len(rows)))
    made = Input({**stored, "rows": rows[0] if in_one_run else rows})
    made.digest = digest(stored)
    return made


def _id_column(sheet: Sheet, form: Format) -> str:
    found = [sheet.find(name) for name in ID_NAMES if name in sheet]
    if form.id is None and len(found) > 1:
        raise InputError(
            f"{sheet.path.name} has both {found[0]} and {found[1]}: choose with env.id"
        )
    return sheet.find(form.id or (found or ID_NAMES)[0], " (env.id)")


def _column(sheet: Sheet, name: str, answered: Bools, bad_rows: BadRows) -> Floats:
    """Numbers, where true and yes count as 1, and false and no as 0."""
    values = sheet.numbers_or_nan(name)
    if np.isnan(values).all():
        entries, rows = numbered(sheet.texts(name))
        values = np.array([TRUTH.get(entry.lower(), np.nan) for entry in entries])[rows]
    if np.isnan(values[answered]).all() and answered.any():
        why = sheet.why_no_number(name, int(answered.argmax()))
        raise InputError(f"{why}; a model reads only numbers, so code this column as such")
    bad_rows.add_numbers(name, np.isnan(values) & answered)
    return values


def _labels(
    sheet: Sheet, name: str | None, key: str, answered: Bools, bad_rows: BadRows
) -> tuple[list[str | None], Ints]:
    """A column's distinct values, and each row's. Numbers are in order; text is as it comes."""
    if name is None:
        return [None], np.zeros(len(sheet), np.int64)
    column = sheet.find(name, f" ({key})")
    written, rows = numbered(sheet.texts(column))
    blank = sheet.blanks(column)
    if not np.isnan(sheet.numbers_or_nan(column)[~blank]).any():
        spelt = [coding.spelling(text) for text in written]
        known = coding.in_order(list({spelt[at] for at in np.unique(rows[~blank])}))
    else:  # among words, "none" is one of them
        spelt, known = written, [text for text in written if text not in ("", "NA", "NaN")]
    index = {label: at for at, label in enumerate(known)}
    rows = np.array([index.get(text, len(known)) for text in spelt])[rows]
    missing = rows == len(known)
    bad_rows.add(column, missing & answered, f"is no value for {key}")
    return [*known, None], rows
