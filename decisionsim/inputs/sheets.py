"""Reading a table as people save it: CSV with any usual separator, TSV or Parquet."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from decisionsim.common.errors import InputError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
_BLANKS = {"", "na", "n/a", "nan", "null", "none", "#n/a", "-"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+([eE][+-]?\d+)?")


@dataclass(eq=False)
class Sheet:
    """Stripped text by lower-case column name. ``lines`` gives each row's number in the file."""

    path: Path
    separator: str
    columns: dict[str, list[str]]
    lines: list[int]

    def where(self, column: str, row: int) -> str:
        return f"{self.path}, row {self.lines[row]}, column {column}"

    def is_blank(self, column: str, row: int) -> bool:
        return self.columns[column][row].lower() in _BLANKS

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that the file shows to be decimal: in 0,5 or 12.25, but not in 1,234."""
        texts = {text for column in self.columns.values() for text in column}
        marks = {m[1] for t in texts if (m := _DECIMAL.fullmatch(t)) and not _GROUPED.fullmatch(t)}
        return marks or ({"."} if self.separator != ";" else set())

    def number(self, column: str, row: int) -> float:
        """A number with a decimal point or comma. One that could mean thousands is refused."""
        text = self.columns[column][row]
        if text.isdecimal():
            return int(text)
        if _GROUPED.fullmatch(text) and self._decimal_marks != {text[-4]}:
            raise InputError(
                f"{self.where(column, row)}: {text} could be a decimal or a number of thousands; "
                "save the file with decimal points and without thousands separators"
            )
        try:
            value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or "_" in text:
            raise InputError(f"{self.where(column, row)}: {text!r} is not a number")
        return value


def plain_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def read_sheet(path: Path, is_expected: Callable[[str], bool], expected: str) -> Sheet:
    """The header is the early line, under any separator, with the most expected names."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    text = read_text(path)
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    try:
        score, _, _, separator, skip = max(
            (sum(map(is_expected, map(plain_name, cells))), len(cells), -order, mark, number)
            for order, mark in enumerate(SEPARATORS)
            for number, line in reversed(list(enumerate(top)))
            for cells in csv.reader([line], delimiter=mark, skipinitialspace=True)
        )
        if not score:
            raise InputError(f"{path} has no header that names {expected}")
        body = io.StringIO(text.split("\n", skip)[-1])
        reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
        header = next(reader)
        return _sheet(path, separator, header, ((skip + reader.line_num, row) for row in reader))
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from None


def _sheet(
    path: Path, separator: str, header: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]
) -> Sheet:
    names = [plain_name(name) for name in header]
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(f"{path} has two columns named {name}")
    kept, lines = [], []
    for line, row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, row {line}: it has {len(cells)} entries but the header has {len(names)}"
            )
        if any(cells) and [*map(plain_name, cells[:2])] != names[:2]:  # nor a repeated header
            kept.append(cells + [""] * (len(names) - len(cells)))
            lines.append(line)
    if not kept:
        raise InputError(f"{path} has no rows below its header")
    columns = {name: [row[at] for row in kept] for at, name in enumerate(names) if name}
    return Sheet(path, separator, columns, lines)


def _read_parquet(path: Path) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    columns = [["" if x is None else str(x) for x in column.to_pylist()] for column in table]
    return _sheet(path, ",", table.column_names, enumerate(zip(*columns, strict=True), 1))
