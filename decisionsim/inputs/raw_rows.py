"""The rows of a text file or a workbook as strings, before anything is known about headers."""

import csv
import io
import re
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from decisionsim.common.errors import InputError
from decisionsim.inputs import numerals
from decisionsim.inputs.text import require_file

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

SEPARATORS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LONGEST_ENTRY = 10_000_000


class Page(NamedTuple):
    """Rows of cells, with each one's number as a spreadsheet shows it."""

    rows: list[list[str]]
    lines: list[int]


def split_line(line: str, separator: str) -> list[str]:
    """The entries of one line of delimited text."""
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


def split_text(path: Path, text: str, separator: str, first: int = 1) -> Page:
    """Split ``text``, which begins at line ``first`` of ``path``. Quotes may hold line breaks."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ENTRY))
    if separator == " ":
        text = re.sub(r" +$", "", text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, lines, line = [], [], first
    try:
        for row in reader:
            rows.append(row)
            lines.append(line)
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, row {first + len(rows)}: it cannot be read: {error}") from None
    if line - first > len(rows):
        raw, marks = text.split("\n"), len(rows[0]) - 1
        for at, (row, (start, stop)) in enumerate(zip(rows, pairwise([*lines, line]), strict=True)):
            spanned = [each for each in raw[start - first : stop - first] if each.strip()]
            if len(spanned) > 1 and (
                len(row) <= marks or all(each.count(separator) >= marks for each in spanned)
            ):
                raise InputError(
                    f'{path}, row {first + at}: a quote (") that opens here takes in the rows '
                    "below; close it or remove it"
                )
        lines = list(range(first, first + len(rows)))
    return Page(rows, lines)


def is_workbook(path: Path) -> bool:
    """Whether a file's suffix is that of a spreadsheet."""
    return path.suffix.lower() in WORKBOOKS


def read_workbook(path: Path) -> dict[str, Page]:
    """Each sheet that holds anything, by name."""
    from python_calamine import CalamineError, load_workbook

    require_file(path)
    try:
        with path.open("rb") as file, load_workbook(file) as book:
            has_merges = path.suffix.lower() != ".ods"
            pages = {
                name: _page(book.get_sheet_by_name(name, load_merged_cells=has_merges), has_merges)
                for name in book.sheet_names
            }
    except (OSError, CalamineError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    return {name: page for name, page in pages.items() if page.rows}


def _page(sheet: "CalamineSheet", has_merges: bool) -> Page:
    """A merged cell's value counts in each of its places, and an error such as #REF! is text."""
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_text_of, row)) for row in values]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = [rows[top][left] for _ in row[left : right + 1]]
    return Page(rows, list(range(1, len(rows) + 1)))


class WorkbookNumber(str):
    """A number that a workbook held as one, though its text, such as 1.234, might be thousands."""


def _text_of(value: object) -> str:
    if not isinstance(value, float):
        return str(getattr(value, "value", value))
    text = repr(value).removesuffix(".0")
    return WorkbookNumber(text) if numerals.EITHER.fullmatch(text) else text
