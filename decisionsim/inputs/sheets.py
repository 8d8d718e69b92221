"""``Sheet``: a table's columns of text, with methods that read them as ids or numbers."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.inputs import numerals

_NOT_PLAIN = re.compile(r"[^0-9.eE+-]")
_SEPARATORS = re.compile(r"[\s_.-]+")
_WHOLE = re.compile(r"(\d+)(?:[.,]0+)?")


def folded(name: str) -> str:
    """A name without case or separators, so that ``sub_num``, ``Sub Num`` and ``sub.num`` agree."""
    return _SEPARATORS.sub("", name).casefold()


def loose(label: str) -> str:
    """A label without its slips of typing: case, accents, width, spacing and a closing stop."""
    letters = unicodedata.normalize("NFKD", label.casefold())
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(bare.split()).rstrip(".,;:") or label


def natural_order(name: str) -> list[int | str]:
    """A key that sorts the id s2 before s10, and 01 before 1."""
    parts = re.split(r"(\d+)", name)
    return [*(int(part) if at % 2 else part for at, part in enumerate(parts)), -1, name]


def numbered(texts: Sequence[str]) -> tuple[list[str], Ints]:
    """The distinct entries in order of appearance, and each row's index among them."""
    index = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    return list(index), np.fromiter(map(index.__getitem__, texts), np.int64, len(texts))


@dataclass(eq=False)
class Sheet:
    """Stripped text by column, under the file's own spelling of each name.

    Methods take a name in any spelling that is the same when ``folded``. ``lines`` gives each
    row's number in the file. ``typed`` names the columns that were stored as numbers, not as text.
    A workbook has no ``separator``. A sheet that was joined from the files of the folder ``path``
    has each of them in ``files``, and each row's index among them, ascending, in ``file``.
    """

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    separator: str = ","
    typed: Collection[str] = ()
    files: Sequence["Sheet"] = ()
    file: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    _marks: dict[str, tuple[set[str], set[str]]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return folded(name) in map(folded, self.columns)

    def find(self, name: str, advice: str = "") -> str:
        """The file's spelling of ``name``. ``advice`` joins the message if there is none."""
        if name in self.columns:
            return name
        found = [own for own in self.columns if folded(own) == folded(name)]
        if not found:
            hint = suggest(name, self.columns)
            raise InputError(f"{self.path} has no column {name}{advice}: {hint}")
        if len(found) > 1:
            raise InputError(f"{self.path} has two columns named {name}: {' and '.join(found)}")
        return found[0]

    def only(self, rows: Bools) -> "Sheet":
        """Some of the rows, which keep their numbers in messages."""
        kept, file = rows.tolist(), self.file[rows] if self.files else self.file
        columns = {name: list(compress(texts, kept)) for name, texts in self.columns.items()}
        return replace(self, columns=columns, lines=list(compress(self.lines, kept)), file=file)

    def with_column(self, name: str, texts: list[str], *, typed: bool = False) -> "Sheet":
        """A copy with a column added or replaced."""
        own = {*self.typed, name} if typed else self.typed
        return replace(self, columns=self.columns | {name: texts}, typed=own)

    def path_of(self, row: int) -> Path:
        """The file that holds a row."""
        return self.files[self.file[row]].path if self.files else self.path

    def where(self, name: str, row: int) -> str:
        """An entry's file, row and column, for a message."""
        return f"{self.path_of(row)}, row {self.lines[row]}, column {self.find(name)}"

    def texts(self, name: str) -> list[str]:
        """A column's entries, as text."""
        return self.columns[self.find(name)]

    def is_blank(self, name: str, row: int) -> bool:
        """Whether the entry is empty, or a word for that such as NA or NaN."""
        return self.texts(name)[row].lower() in numerals.BLANKS

    def blanks(self, name: str) -> Bools:
        """``is_blank`` for each row of a column."""
        texts = self.texts(name)
        words = {text for text in set(texts) if text.lower() in numerals.BLANKS}
        return np.fromiter(map(words.__contains__, texts), bool, len(texts))

    def refuse(self, name: str, bad: Bools, problem: str) -> None:
        """Raise for the first ``bad`` row, if any. ``problem`` follows the entry's text."""
        if bad.any():
            row = int(bad.argmax())
            raise InputError(f"{self.where(name, row)}: {self.texts(name)[row]} {problem}")

    def refuse_lookalikes(self, name: str) -> None:
        """Raise if a column of labels has one word in two spellings, such as Gain and gain."""
        texts, first = self.texts(name), dict[str, str]()
        for text in dict.fromkeys(texts):
            if len(text) > 2 and (other := first.setdefault(loose(text), text)) != text:
                raise InputError(
                    f"{self.where(name, texts.index(text))}: {text} and {other} may be one label "
                    "or two; spell each in one way"
                )

    def ids(self, name: str) -> list[str]:
        """Participants' ids as typed, so 1.1 is not 1.10. Where all are whole, 7.0 is 7."""
        texts = self.texts(name)
        distinct = dict.fromkeys(texts)
        blank = [text for text in distinct if text.lower() in numerals.BLANKS]
        wholes = {text: _WHOLE.fullmatch(text) for text in distinct if text not in blank}
        if "" in blank or (blank and all(wholes.values())):  # among words, NA may be initials
            row = texts.index("" if "" in blank else blank[0])
            raise InputError(f"{self.where(name, row)}: the participant's id is missing")
        if texts[-1].lower().rstrip("s:") in ("total", "grand total", "sum", "mean", "average"):
            raise InputError(f"{self.where(name, -1)}: remove this row of totals")
        are_whole = all(wholes.values())
        short = {text: match[1] for text, match in wholes.items() if match and are_whole}
        first: dict[str, str] = {}
        for text in distinct:
            other = first.setdefault(short.get(text) or unicodedata.normalize("NFC", text), text)
            if other != text:
                raise InputError(
                    f"{self.where(name, texts.index(text))}: {text} and {other} may be "
                    "one participant or two; spell each id in one way"
                )
        return list(map(short.__getitem__, texts)) if short else texts

    def number(self, name: str, row: int) -> float:
        """One entry. A number that could have either decimals or thousands is refused."""
        name = self.find(name)
        value = self._value(name, self.columns[name][row])
        if math.isnan(value):
            raise InputError(self.why_no_number(name, row))
        return value

    def numbers(self, name: str, *, blanks: bool = False) -> Floats:
        """A whole column. With ``blanks``, empty entries are allowed, and are NaN."""
        values = self.numbers_or_nan(name)
        bad = np.isnan(values)
        if blanks and bad.any():
            bad &= ~self.blanks(name)
        if bad.any():
            raise InputError(self.why_no_number(name, int(bad.argmax())))
        return values

    def wholes(self, name: str, least: int, most: int) -> Ints:
        """A column of whole numbers from ``least`` to ``most``."""
        values = self.numbers(name)
        bad = (values != np.floor(values)) | (values < least) | (values > most)
        self.refuse(name, bad, f"is not a whole number from {least} to {most}")
        return values.astype(np.int64)

    def numbers_or_nan(self, name: str) -> Floats:
        """A whole column, with NaN for each entry that is blank or cannot be read as a number."""
        name = self.find(name)
        texts = self.columns[name]
        if not self.files or name in self.typed:
            return self._numbers(name, texts)
        stops = self.file.searchsorted(np.arange(len(self.files) + 1)).tolist()
        parts = zip(self.files, stops, stops[1:], strict=False)  # each has its own decimal mark
        return np.concatenate([own._numbers(name, texts[start:stop]) for own, start, stop in parts])

    def _numbers(self, name: str, texts: list[str]) -> Floats:
        joined = "".join(texts)
        if not _NOT_PLAIN.search(joined) and (
            "." not in joined or name in self.typed or self._marks_of(name)[0] == {"."}
        ):
            filled = [text or "nan" for text in texts] if "" in texts else texts
            with contextlib.suppress(ValueError):  # such as 1.2.3, which is found below
                values = np.fromiter(map(float, filled), float, len(texts))
                return np.where(np.isfinite(values), values, np.nan)
        known = {text: self._value(name, text) for text in set(texts)}
        return np.fromiter(map(known.__getitem__, texts), float, len(texts))

    def why_no_number(self, name: str, row: int) -> str:
        """The message for an entry that ``numbers_or_nan`` gave as NaN."""
        text = self.texts(name)[row]
        if numerals.EITHER.fullmatch(text.replace("\N{MINUS SIGN}", "-")):
            return (
                f"{self.where(name, row)}: {text} could be a decimal or a number of thousands; "
                "save the file with decimal points and without thousands separators"
            )
        return f"{self.where(name, row)}: {text!r} is not a number"

    def _value(self, name: str, text: str) -> float:
        either = numerals.EITHER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
        if not either or name in self.typed:
            return numerals.number_in(text)
        decimal, thousands = self._marks_of(name)
        if either[1] in thousands and either[1] not in decimal:
            return numerals.number_in(text, thousands=True)
        return numerals.number_in(text) if decimal == {either[1]} else math.nan

    def _marks_of(self, name: str) -> tuple[set[str], set[str]]:
        """The column's marks for decimals and thousands. Failing its own, the file's decide."""
        if name not in self._marks:
            texts = self.columns.get(name, [])
            thousands = numerals.thousands_marks(texts)
            decimal = numerals.decimal_marks(texts) or self._decimal_marks - thousands
            self._marks[name] = decimal, thousands
        return self._marks[name]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        written = (texts for name, texts in self.columns.items() if name not in self.typed)
        marks = {mark for texts in written for mark in numerals.decimal_marks(texts)}
        return marks or (set() if self.separator in (";", "") else {"."})
