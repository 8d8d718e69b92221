"""The one reader of tables: delimited text, JSON, workbooks, Parquet and Feather.

Only titles above the header, empty rows, repeats of the header, E-Prime's flags and Gorilla's last
line are passed over. Whatever else cannot be placed is refused.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.common.gc_control import no_collection
from decisionsim.inputs import frames, json_tables, numerals, other_formats, raw_rows
from decisionsim.inputs.raw_rows import SEPARATORS, Page
from decisionsim.inputs.sheets import Sheet, folded
from decisionsim.inputs.text import read_text, without_fence

HEADER_WITHIN = 200
Expected = Callable[[str], bool]
GORILLA_END = "END OF FILE"
_TYPE = r'"?(?:STRING|INTEGER|LONG|FLOAT|SINGLE|DOUBLE|DATE|TIME)"?'
_EPRIME_FLAGS = re.compile(rf"(.*\n)??{_TYPE}(?:[\t,;]{_TYPE})+\s*\n.*(?:EXPNAME|VARIABLE).*\n.*\n")


@no_collection()
def read_sheet(path: Path, expected: Collection[str] | Expected, what: str = "") -> Sheet:
    """The table in ``path``. Its header is the first line with the most ``expected`` names.

    ``expected`` lists names, in any spelling, or tests one. ``what`` describes them for the message
    if the file has none. Which columns must be there is for the caller to say, by ``Sheet.find``.
    """
    names: set[str] = set()
    if callable(expected):
        is_expected = expected
    else:
        names = set(map(folded, expected))
        what = what or f"the columns {', '.join(expected)}"

        def is_expected(name: str) -> bool:
            return folded(name) in names

    other_formats.refuse_by_suffix(path)
    if path.suffix.lower() in frames.SUFFIXES:
        return _from_columns(path, *frames.read_columns(path))
    if raw_rows.is_workbook(path):
        sheet = _from_workbook(path, is_expected)
    else:
        sheet = _from_text(path, is_expected, names)
    if sheet is None:
        raise InputError(f"{path} has no header that names {what}")
    return sheet


def _from_columns(
    path: Path, header: list[str], columns: list[list[str]], typed: list[bool]
) -> Sheet:
    lines = list(range(1, len(columns[0]) + 1)) if columns else []
    return _sheet(path, header, columns, lines, ",", typed)


def _score(row: Sequence[str], is_expected: Expected) -> int:
    return sum(map(is_expected, {cell.strip() for cell in row}))


def _from_text(path: Path, is_expected: Expected, names: set[str]) -> Sheet | None:
    """``names`` are the expected ones, folded, if they are known: other lines need no splitting."""
    text = without_fence(read_text(path))
    if not text.strip():
        raise InputError(f"{path} is empty")
    if json_tables.is_json(text):
        found = json_tables.read_columns(path, text, is_expected)
        return _from_columns(path, *found) if _score(found[0], is_expected) else None
    other_formats.refuse_by_text(path, text)
    if flags := _EPRIME_FLAGS.match(text):
        text = "\n" * flags[0].count("\n") + text[flags.end() :]
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    # Spaces part the columns only where nothing else does as well.
    candidates = [
        ((_score(row, is_expected), mark != " ", len(row)), number, mark)
        for number, line in enumerate(top)
        if not names or any(map(folded(line).__contains__, names))
        for mark in SEPARATORS + " "
        if mark in line.strip() or mark == ";"
        for row in [raw_rows.split_line(line, mark)]
    ]
    (score, _, width), skip, separator = max(
        candidates, key=itemgetter(0), default=((0, 0, 0), 0, "")
    )
    if not score:
        return None
    below = next((line for line in top[skip + 1 :] if line.strip()), "")
    if width == 1 and (named := re.match(r'"\d+"([ ,\t])', below)):
        separator = named[1]  # one column and R's row names
    page = raw_rows.split_text(path, text.split("\n", skip)[-1], separator, skip + 1)
    above = [raw_rows.split_line(line, separator) for line in top[:skip]]
    _require_one_header(path, above, is_expected)
    _drop_row_names(page, quoted=below.startswith('"'))
    _require_even_rows(path, page, separator)
    return _below_header(path, above, page, separator if width > 1 else ",")


def _from_workbook(path: Path, is_expected: Expected) -> Sheet | None:
    pages = raw_rows.read_workbook(path)
    scores = {
        name: [_score(row, is_expected) for row in page.rows[:HEADER_WITHIN]]
        for name, page in pages.items()
    }
    best = max(map(max, scores.values()), default=0)
    if not best:
        return None
    name, *others = (name for name in pages if best in scores[name])
    if others:
        raise InputError(
            f"{path} has such a table on both the sheets {name} and {others[0]}: "
            "put the rows that count on one sheet, in a file of its own"
        )
    (rows, lines), skip = pages[name], scores[name].index(best)
    _require_one_header(path, rows[:skip], is_expected)
    return _below_header(path, rows[:skip], Page(rows[skip:], lines[skip:]), "")


def _require_one_header(path: Path, above: list[list[str]], is_expected: Expected) -> None:
    """A table above the best header is no title."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in above]
    for line, (names, entries) in enumerate(pairwise(filled), 1):
        is_data = 2 * sum(map(_is_number, entries)) >= len(names) >= len(entries) > 0
        if is_data and _score(names, is_expected):
            raise InputError(
                f"{path} has a header in row {line} and another in row {len(above) + 1}: "
                "put all rows below one header"
            )


def _drop_row_names(page: Page, *, quoted: bool) -> None:
    """R's ``write.table`` starts each row with its name, and gives that column no heading."""
    header, *rows = page.rows
    if any(len(row) != len(header) + 1 and "".join(row).strip() for row in rows):
        return
    rows = [row for row in rows if len(row) == len(header) + 1]
    names = [row[0] for row in rows]
    counted = names == [str(number) for number in range(1, len(rows) + 1)]
    if any(row[-1].strip() for row in rows):
        are_names = counted or (quoted and len(set(names)) == len(names))
    else:  # more likely a separator at the end of each row
        are_names = counted and quoted
    if are_names:
        header.insert(0, "")


def _require_even_rows(path: Path, page: Page, separator: str) -> None:
    """Give every row the header's length, unless its entries may have slipped sideways."""
    width, lengths = len(page.rows[0]), Counter(map(len, page.rows))
    if len(lengths) == 1:
        return
    usual = max(width, lengths.most_common(1)[0][0])
    # An empty entry too many is harmless, unless it may be the last column's, pushed along.
    may_end_empty = any(len(row) == width and not row[-1].strip() for row in page.rows)
    for row, line in zip(page.rows, page.lines, strict=True):
        if len(row) == width:
            continue
        if (
            "".join(row[width:]).strip()
            or (len(row) > usual and may_end_empty and row[width - 1].strip())
            or (separator == " " and "".join(row))
        ):
            raise InputError(
                f"{path}, row {line}: it has {len(row)} entries but the header has {width}"
            )
        row[:] = row[:width] + [""] * (width - len(row))


def _below_header(path: Path, above: list[list[str]], page: Page, separator: str) -> Sheet:
    header, *rows = page.rows
    columns = [map(itemgetter(at), rows) for at in range(len(header))]  # stripped in one pass
    is_workbook = raw_rows.is_workbook(path)
    typed = [is_workbook and _is_typed([row[at] for row in rows]) for at in range(len(header))]
    sheet = _sheet(path, header, columns, page.lines[1:], separator, typed)
    named = [at for at, name in enumerate(header) if name.strip()]
    shape = [_is_number(column[0]) for column in sheet.columns.values()]
    for line, row in enumerate(above, 1):
        entries = [row[at].strip() for at in named if at < len(row) and row[at].strip()]
        if 2 * sum(shape) > len(shape) and list(map(_is_number, entries)) == shape:
            raise InputError(
                f"{path}, row {line}: it looks like data, but the header is below it, in row "
                f"{page.lines[0]}; move the header to the top"
            )
    return sheet


def _is_number(text: str) -> bool:
    return not math.isnan(numerals.number_in(text))


def _is_typed(column: list[str]) -> bool:
    doubtful = [text for text in column if numerals.EITHER.fullmatch(text.strip())]
    return all(isinstance(text, raw_rows.WorkbookNumber) for text in doubtful)


def _sheet(
    path: Path,
    header: Sequence[str],
    columns: Sequence[Iterable[str]],
    lines: list[int],
    separator: str,
    typed: Sequence[bool],
) -> Sheet:
    """Columns without a heading are margins: row numbers, or notes."""
    names = [name.strip() for name in header]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{path} has two columns named {name}")
    table = {n: list(map(str.strip, column)) for n, column in zip(names, columns, strict=True) if n}
    sheet = Sheet(path, table, lines, separator, set(compress(names, typed)))
    heading, first = list(map(folded, table)), next(iter(table.values()), [])
    if suspects := {"", GORILLA_END, next(iter(table), "")}.intersection(first):
        kept = np.ones(len(sheet), bool)
        for row in compress(range(len(first)), map(suspects.__contains__, first)):
            entries = [column[row] for column in table.values()]
            is_empty = "".join(entries) in ("", GORILLA_END)
            kept[row] = not is_empty and list(map(folded, entries)) != heading
        sheet = sheet.only(kept)
    if not sheet.lines or not table:
        raise InputError(f"{path} has no rows below its header")
    return sheet
