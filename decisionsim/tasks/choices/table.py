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
from decisionsim.fitting.trial_model import OUTCOME
from decisionsim.inputs.numerals import TRUTH
from decisionsim.inputs.sheets import Sheet, natural_order, numbered
from decisionsim.tasks.choices import ambiguities, coding, steps
from decisionsim.tasks.choices.bad_rows import BadRows
from decisionsim.tasks.choices.coding import MISSED, UNKNOWN
from decisionsim.tasks.choices.ordering import Order, as_met, changes, order_of
from decisionsim.tasks.choices.responses import Responses, read_responses
from decisionsim.tasks.choices.source import Source
from decisionsim.tasks.choices.table_format import NO_BLOCKS, Format

AS_THEY_STAND = "env.order=file takes the rows as they stand"

Key = tuple[str, str | None]
"""A participant and a condition."""


class Parsed(NamedTuple):
    """``stamps`` has a digest of each session's part of each column that was read.

    Models read a table differently, but stamp it alike. So after an edit, a fit of any model
    supersedes the fits that other models made of the old rows.
    """

    sessions: dict[Key, Input]
    stamps: dict[str, dict[Key, Input]]
    rows: dict[Key, Ints]  # in the source, of each sound session's trials
    notes: list[str]
    outcomes: tuple[float, float]  # the least and the greatest; NaN if the model reads none


def sessions_in(source: Source, form: Format) -> Parsed:
    """``InputError`` if no participant's rows can be read in this form."""
    sheet = source.sheet
    names, people = numbered(sheet.ids(source.id_column))
    bad_rows, notes = BadRows(sheet), list(source.notes)
    responses = _responses(sheet, form, people, bad_rows, notes)
    (options, choices, _), answered = responses.lead, responses.answered
    needed = answered & (not form.episodes)  # ``read_steps`` knows which rows need a number
    values = responses.values | {
        own: _column(sheet, sheet.find(theirs, f" (env.columns.{own})"), needed, bad_rows)
        for own, theirs in form.columns
    }
    used = _used(form, values, answered, notes)
    if (used != answered).any():
        choices = np.where(answered, choices, MISSED)
        values |= {name: np.where(answered, x, np.nan) for name, x in responses.values.items()}
    conditions, condition, _ = _labels(sheet, form.by, "env.by", used, bad_rows)
    session = people * len(conditions) + condition
    ambiguities.refuse_practice(source, form, session, used)
    ambiguities.refuse_blocks(sheet, form, session, used)
    ambiguities.refuse_code_as_option(sheet, form, options, choices, values.get(OUTCOME))
    ambiguities.refuse_code_as_number(source, form, values, answered, used)
    block_column = None if form.block == NO_BLOCKS else form.block
    blocks, block, are_numbers = _labels(sheet, block_column, "env.block", used, bad_rows)
    trials = _trials(sheet, form, used, bad_rows)
    counts = trials if form.order == "trial" else None
    rank = block if are_numbers else as_met(session, block, counts)
    order = order_of(session, rank, trials, used, by_number=form.order == "trial")
    if form.learns and trials is not None:
        _report_order(sheet, form, order, bad_rows, notes)
    recurs = order.repeats | order.restarts
    if form.episodes:
        steps.refuse_unordered_actions(sheet, form, options)
        unit = session * len(blocks) + block
        values |= steps.read_steps(
            sheet, form, order, unit, answered, values["observation"], bad_rows
        )

    sessions, places, lines = {}, {}, np.array(sheet.lines)
    stamped = {f"column {sheet.find(theirs)}": values[own] for own, theirs in form.columns}
    stamped |= responses.stamped
    stamps: dict[str, dict[Key, Input]] = {column: {} for column in stamped}
    numbers = np.array([choices, order.trials, *values.values()]) + 0.0  # which turns -0.0 into 0.0
    content = numbers if trials is not None else np.delete(numbers, 1, axis=0)
    for rows in np.split(order.rows, np.flatnonzero(changes(session[order.rows]))[1:]):
        name, label = names[people[rows[0]]], conditions[condition[rows[0]]]
        who = f"participant {name}" + (f" with {form.by} {label}" if label else "")
        kept, problem = rows[used[rows]], bad_rows.first_of(rows)
        count = int(answered[rows].sum())
        if form.by and label is None and not len(kept):
            continue  # trials without a choice need no condition
        in_file = np.sort(rows)
        for column, whole in stamped.items():
            stamps[column][name, label] = _stamp(f"{name}\n{label}\n{column}", whole[in_file])
        if form.order == "trial":
            is_counted = trials is not None and bool(recurs[rows].any())
            problem = (
                ambiguities.in_two_files(sheet, kept, block, trials)
                or ambiguities.pasted_twice(
                    sheet, in_file, content[:, in_file], is_counted=is_counted
                )
                or problem
            )
        if not problem and count < 2:
            problem = f"row {lines[rows[0]]}: {'only one' if count else 'no'} trial has a choice"
        if problem:
            sessions[name, label] = Input({"problem": f"{who}, {problem}"})
            continue
        starts = np.flatnonzero(changes(block[kept])) if block_column else np.zeros(1, int)
        stored = {
            "who": who,
            "options": options,
            "starts": starts.tolist(),
            "blocks": [blocks[at] for at in block[kept[starts]]],
            "missed": len(rows) - count,
            "columns": list(values),
            **({"responses": responses.options} if form.responses else {}),
            **packed(numbers[:, kept]),
        }
        sessions[name, label], places[name, label] = _input(stored, lines[kept].tolist()), kept
    ranked = sorted(sessions, key=lambda key: (natural_order(key[0]), natural_order(key[1] or "")))
    outcomes = np.append(values[OUTCOME][used] if OUTCOME in values else [], np.nan)
    extremes = float(np.fmin.reduce(outcomes)), float(np.fmax.reduce(outcomes))
    return Parsed({key: sessions[key] for key in ranked}, stamps, places, notes, extremes)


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
        return read_responses(sheet, form.responses, form.missed, code, numbers)
    coded = _choices(sheet, form, people, bad_rows, notes)
    stamped = {f"choices in {sheet.find(form.choice)}": coded.entries.astype(float)}
    return Responses(coded, coded.choices != MISSED, {}, {}, stamped)


def _used(form: Format, values: Mapping[str, Floats], answered: Bools, notes: list[str]) -> Bools:
    """The rows that a model sees. Ratings are often asked on only some trials, so a learner that
    makes no choices also sees those without a response, if they have all its columns.
    """
    used, rates = answered, form.responses and not any(x.options for x in form.responses)
    if rates and form.learns and form.columns:
        used = answered | np.isfinite([values[own] for own, _ in form.columns]).all(axis=0)
    lack = "lack a response" if form.responses else "have no choice"
    for rows, fate in (used & ~answered, "are only learnt from"), (~used, "are skipped"):
        if rows.any():
            notes.append(f"{rows.sum():,} of {len(rows):,} trials {lack}, and {fate}")
    return used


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


def _trials(sheet: Sheet, form: Format, answered: Bools, bad_rows: BadRows) -> Floats | None:
    if form.trial is None and ("trial" not in sheet or form.order == "file"):
        return None
    column = sheet.find(form.trial or "trial", " (env.trial)")
    trials = sheet.numbers_or_nan(column)
    bad_rows.add_numbers(column, np.isnan(trials) & answered, f"; {AS_THEY_STAND}")
    return trials


def _report_order(
    sheet: Sheet, form: Format, order: Order, bad_rows: BadRows, notes: list[str]
) -> None:
    column = sheet.find(form.trial or "trial")
    remedy = "name the column that tells the two apart with env.block or env.by"
    bad_rows.add(column, order.repeats, f"comes twice: {remedy}, or {AS_THEY_STAND}")
    if order.restarts.any() and form.block != NO_BLOCKS and not form.episodes:
        notes.append(
            f"{column} starts anew within {order.restarts.sum():,} sessions, and the memory runs "
            "on; to restart it too, name the column of blocks with env.block"
        )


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


def _column(sheet: Sheet, name: str, answered: Bools, bad_rows: BadRows) -> Floats:
    """Numbers, where true and yes count as 1, and false and no as 0."""
    values = sheet.numbers_or_nan(name)
    if np.isnan(values).all():
        entries, rows = numbered(sheet.texts(name))
        values = np.array([TRUTH.get(entry.lower(), np.nan) for entry in entries], float)[rows]
    if np.isnan(values[answered]).all() and answered.any():
        why = sheet.why_no_number(name, int(answered.argmax()))
        raise InputError(f"{why}; a model reads only numbers, so code this column as such")
    bad_rows.add_numbers(name, np.isnan(values) & answered)
    return values


def _labels(
    sheet: Sheet, name: str | None, key: str, answered: Bools, bad_rows: BadRows
) -> tuple[list[str | None], Ints, bool]:
    """A column's distinct values, each row's, and whether they are numbers, which are in order."""
    if name is None:
        return [None], np.zeros(len(sheet), np.int64), True
    column = sheet.find(name, f" ({key})")
    written, rows = numbered(sheet.texts(column))
    blank = sheet.blanks(column)
    if are_numbers := not np.isnan(sheet.numbers_or_nan(column)[~blank]).any():
        spelt = [coding.spelling(text) for text in written]
        known = coding.in_order(list({spelt[at] for at in np.unique(rows[~blank])}))
    else:  # among words, "none" is one of them
        sheet.refuse_lookalikes(column)
        spelt, known = written, [text for text in written if text not in ("", "NA", "NaN")]
    index = {label: at for at, label in enumerate(known)}
    rows = np.array([index.get(text, len(known)) for text in spelt])[rows]
    missing = rows == len(known)
    bad_rows.add(column, missing & answered, f"is no value for {key}")
    return [*known, None], rows, are_numbers
