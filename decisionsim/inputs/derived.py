"""Expressions over a table's columns: tests that keep rows, and derived columns."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np

from decisionsim.common.arrays import Bools
from decisionsim.common.errors import InputError
from decisionsim.inputs import numerals
from decisionsim.inputs.expressions import ADVICE, Column, Expression
from decisionsim.inputs.sheets import Sheet, loose, numbered

_POINT_ZERO = re.compile(r"(?<=\d)\.0$")


def kept_rows(sheet: Sheet, test: Expression, needed: Bools) -> Bools:
    """The rows that pass ``test``. One that it cannot judge is refused if it is ``needed``."""
    found = _evaluate(sheet, test)
    verdicts = np.array([_verdict(value) for value in found.values])[found.index]
    if (failed := (verdicts < 0) & needed).any():
        row = int(failed.argmax())
        entries = f", where {_entries(sheet, test, row)}" if test.names else ""
        raise test.error(
            f"it is neither true nor false for {sheet.path_of(row)}, row {sheet.lines[row]}"
            f"{entries}; {ADVICE}"
        )
    return np.asarray(verdicts > 0)


def derived_column(sheet: Sheet, formula: Expression) -> list[str]:
    """The formula's value in each row, as text. Where it has none, the text shows its operands.

    It has none where all its columns are empty, unless it tests for null.
    """
    found = _evaluate(sheet, formula)
    distinct = np.array([_text_of(value) for value in found.values], object)
    texts = distinct[found.index]
    is_empty = np.full(len(sheet), not formula.tests_null)
    for name in formula.names:
        gaps = {x for x in set(sheet.texts(name)) if x.lower() in numerals.NO_WORD}
        is_empty &= bool(gaps) and np.fromiter(map(gaps.__contains__, sheet.texts(name)), bool)
    for row in np.flatnonzero(np.equal(texts, np.array(None)) & ~is_empty).tolist():
        texts[row] = f"no value, as {_entries(sheet, formula, row)}"
    texts[is_empty] = ""
    return list(texts)


def unanswered(sheet: Sheet, names: Collection[str], codes: Collection[str]) -> Bools:
    """``[row]``: whether each of the columns ``names`` is blank, or holds one of ``codes``."""
    numbers = [numerals.number_in(code) for code in codes]
    found = np.full(len(sheet), bool(names))
    for name in names:
        entries, rows = numbered(sheet.texts(name))
        is_gap = np.array([x.lower() in numerals.BLANKS or x in codes for x in entries])[rows]
        found &= is_gap | np.isin(sheet.numbers_or_nan(name), numbers) if codes else is_gap
    return found


def formula_in(sheet: Sheet, setting: str, text: str) -> Expression | None:
    """The expression that ``text`` is, unless it is, or is meant as, a column's name."""
    if text in sheet.columns:
        return None
    try:
        formula = Expression(setting, text)
    except InputError:
        if text in sheet or not re.search(r"[=<>*/+(]", text):
            return None
        raise
    is_spelling = text in sheet and not all(name in sheet for name in formula.names)
    return None if formula.is_name or is_spelling or not formula.names else formula


def _evaluate(sheet: Sheet, expression: Expression) -> Column:
    names = {name: sheet.find(name, f" ({expression.setting})") for name in expression.names}
    for name, labels in expression.labels.items():
        _refuse_near_misses(sheet, names[name], labels, expression.setting)
    found = expression.value(lambda name, as_text: _column(sheet, names[name], as_text))
    return found if isinstance(found, Column) else Column([found], np.zeros(len(sheet), np.int64))


def _refuse_near_misses(sheet: Sheet, name: str, labels: set[str], setting: str) -> None:
    """A test for 'main' must not pass over Main, nor one for '7' over 07."""
    meant, texts = {loose(label).lstrip("0"): label for label in labels}, sheet.columns[name]
    for entry in dict.fromkeys(texts) if labels else ():
        label = meant.get(loose(entry).lstrip("0"))
        if label and entry and _POINT_ZERO.sub("", entry) not in labels:
            raise InputError(
                f"{sheet.where(name, texts.index(entry))}: {entry!r} is nearly the {label!r} of "
                f"{setting}; spell it in one way, or name both there"
            )


def _column(sheet: Sheet, name: str, as_text: bool) -> Column:
    """Each entry is a number, true or false, null or text; beside text, each is text."""
    texts = sheet.columns[name]
    if as_text:
        entries, index = numbered(texts)
        return Column([_POINT_ZERO.sub("", entry) for entry in entries], index)
    numbers, index = sheet.numbers_or_nan(name), np.empty(len(sheet), np.int64)
    is_word = np.isnan(numbers)
    distinct, index[~is_word] = np.unique(numbers[~is_word], return_inverse=True)
    words, places = numbered([texts[row] for row in np.flatnonzero(is_word).tolist()])
    index[is_word] = places + len(distinct)
    meanings = [
        None if word.lower() in numerals.BLANKS else numerals.TRUTH.get(word.lower(), word)
        for word in words
    ]
    return Column([*map(Decimal, map(repr, distinct.tolist())), *meanings], index)


def _verdict(value: Any) -> int:
    return int(value) if isinstance(value, bool | Decimal) and value in (0, 1) else -1


def _text_of(value: Any) -> str | None:
    if isinstance(value, Decimal | bool):
        return repr(float(value)).removesuffix(".0")
    return "" if value is None else value if isinstance(value, str) else None


def _entries(sheet: Sheet, expression: Expression, row: int) -> str:
    return " and ".join(f"{x} is {sheet.texts(x)[row] or 'empty'}" for x in expression.names)
