"""Maps: drawn in text or a spreadsheet, as a picture, in MovingAI's form, or as a list of cells.

Each gives rows of text, top row first: ``#`` blocked, ``.`` free, ``S`` start and ``G`` goal.
"""

import re
from pathlib import Path

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.inputs import images, numerals, raw_rows
from decisionsim.inputs.tables import read_sheet
from decisionsim.inputs.text import read_text, without_fence

MAX_BYTES = 10_000_000
Lines = dict[int, list[str]]
"""Each line's cells, by its number in the file."""
_MOVING_AI = re.compile(r"\s*type \w+\s+height (\d+)\s+width (\d+)\s+map\s", re.IGNORECASE)
_TERRAIN = str.maketrans("@OTWGS", "####..")  # there G is ground, and S is swamp
_NUMBERED = {0.0: "0", 1.0: "1"}


def is_cell_list(path: Path) -> bool:
    """Whether the file lists blocked cells under the headings X and Y, and so has no size."""
    if path.suffix.lower() in images.SUFFIXES:
        return False
    return any({"X", "Y"} <= set(row) for row in _lines(path).values())


def read_cell_list(path: Path, size: int) -> list[str]:
    """Read a map that lists its blocked cells, counting from 0 at the bottom left."""
    blocked = np.zeros((size, size), bool)
    if "X" not in [row for row in _lines(path).values() if any(row)][-1]:  # else it lists none
        sheet = read_sheet(path, ["x", "y"])
        blocked[sheet.wholes("y", 0, size - 1), sheet.wholes("x", 0, size - 1)] = True
    return ["".join(row) for row in np.where(blocked[::-1], "#", ".")]


def read_drawing(path: Path, longest: int) -> list[str]:
    """Read a drawn map of at most ``longest`` cells a side."""
    if path.suffix.lower() in images.SUFFIXES:
        dark = images.read_dark(path)
        _require_size(path, len(dark), len(dark[0]), longest, " (a pixel is one cell)")
        return ["".join(row) for row in np.where(dark, "#", ".")]
    if not raw_rows.is_workbook(path) and (found := _MOVING_AI.match(read_text(path, MAX_BYTES))):
        rows = found.string[found.end() :].translate(_TERRAIN).split()
        height, width = int(found[1]), int(found[2])
        if list(map(len, rows)) != [width] * min(height, len(rows) + 1):
            raise InputError(f"{path} does not hold the {width} by {height} cells that it declares")
        rows = _marks(path, dict(enumerate(map(list, rows), 5)))
    else:
        rows = _marks(path, _drawn_cells(path, _without_labels(_below_titles(path, _lines(path)))))
    _require_size(path, len(rows), len(rows[0]), longest)
    return rows


def _require_size(path: Path, height: int, width: int, longest: int, note: str = "") -> None:
    if max(height, width) > longest:
        raise InputError(f"{path} is {width} by {height}: the limit is {longest} a side{note}")


def _lines(path: Path) -> Lines:
    """In capitals. Text without separators is split at spaces, unless these are its free cells."""
    if raw_rows.is_workbook(path):
        pages = raw_rows.read_workbook(path)
        if len(pages) > 1:
            raise InputError(f"{path} has the sheets {', '.join(pages)}: keep only the map's")
        rows = next(iter(pages.values())).rows if pages else []
    else:
        texts = without_fence(read_text(path, MAX_BYTES)).split("\n")
        drawn = [text for text in texts if text.strip()]
        if _has_spaces_for_cells(drawn):
            rows = [list(t) if t.strip() or len(t) == len(drawn[-1]) else [] for t in texts]
        else:
            rows = list(map(_split, texts))
    return {n: [cell.strip().upper() for cell in row] for n, row in enumerate(rows, 1) if row}


def _split(text: str) -> list[str]:
    separator = next((mark for mark in ";\t,|" if mark in text), None)
    return raw_rows.split_line(text, separator) if separator else text.replace('"', "").split()


def _has_spaces_for_cells(texts: list[str]) -> bool:
    walls = [text for text in texts if set(text.upper()) <= set("#SG ")]
    return 2 * len(walls) > len(texts) and any(" " in text.strip() for text in walls)


def _symbol(cell: str) -> str:
    """0 and 1 also as floats are written: 0.0, or 1.000E+00."""
    return _NUMBERED.get(numerals.number_in(cell), cell) if re.match(r"[01][.,E]", cell) else cell


def _below_titles(path: Path, lines: Lines) -> Lines:
    """Titles are words. A row of unknown symbols is no title, and is refused later."""
    texts = {number: "".join(row).replace(" ", "") for number, row in lines.items() if any(row)}
    if not texts:
        raise InputError(f"{path} is empty: draw the map with # . S and G")
    width, last_title = len(texts[max(texts)]), 0
    for number, text in list(texts.items())[:-1]:
        other = re.sub(r"[#.SG01]", "", text)
        is_words = len(set(other)) > 1 and re.search(r"[^\W\d]", other)
        could_be_a_row = len(text) == width and (len(set(other)) < 3 or re.search(r"[.#@]", text))
        entries = [_symbol(cell) for cell in lines[number] if cell]
        symbols = sum(entry in set("#.SG01") for entry in entries)
        is_cells = symbols > 0 and 2 * symbols >= len(entries)
        if not is_words or could_be_a_row or is_cells or 3 * len(other) < len(text):
            break
        last_title = number
    return {number: row for number, row in lines.items() if number > last_title}


def _without_labels(lines: Lines) -> Lines:
    """Without the numbers that pandas, R or a person put above the columns and before the rows."""

    def count(labels: list[str]) -> bool:
        runs = [[str(n + first) for n in range(len(labels))] for first in (0, 1)]
        return len(labels) > 2 and (labels in runs or labels[::-1] in runs)

    top = next(number for number, row in lines.items() if any(row))
    if count([cell for cell in lines[top] if cell]) and top < max(lines):
        lines = {number: row for number, row in lines.items() if number > top}
    if count([row[0] for row in lines.values() if any(row)]):
        lines = {number: row[1:] for number, row in lines.items()}
    return lines


def _drawn_cells(path: Path, lines: Lines) -> Lines:
    """One symbol a cell. Empty cells are free, unless they only surround a complete drawing."""
    lines = {number: list(map(_symbol, row)) for number, row in lines.items()}
    entries = {cell for row in lines.values() for cell in row} - {""}
    if any(len(cell) > 1 for cell in entries):  # each entry holds a stretch of a row
        filled = {n: [cell for cell in row if cell] for n, row in lines.items() if any(row)}
        stretches = {number: tuple(map(len, row)) for number, row in filled.items()}
        uneven = [n for n, lengths in stretches.items() if len(lengths) > 1 and max(lengths) > 1]
        if uneven and len(set(stretches.values())) > 1:
            raise InputError(
                f"{path}, line {uneven[0]} has a gap or a word: draw each cell as one of # . S G"
            )
        return {n: list("".join(row).replace(" ", "")) for n, row in filled.items()}

    used = {number: [at for at, cell in enumerate(row) if cell] for number, row in lines.items()}
    used = {number: places for number, places in used.items() if places}
    if not used:
        raise InputError(f"{path} is empty: draw the map with # . S and G")
    left, right = min(p[0] for p in used.values()), max(p[-1] for p in used.values()) + 1
    drawing = {number: lines[number][left:right] for number in used}
    if entries & {".", "0"} and all(map(all, drawing.values())):
        return drawing
    if left or right < max(map(len, lines.values())) or {min(lines), max(lines)} - set(used):
        raise InputError(
            f"{path} has empty cells all along one edge, which may be free cells or a margin: "
            "start the map in the first row and column, and put a . in its free corners"
        )
    return lines


def _marks(path: Path, lines: Lines) -> list[str]:
    everything = "".join(cell for row in lines.values() for cell in row)
    is_numbered = sum(map(everything.count, "01")) > sum(map(everything.count, ".#"))
    free, blocked = "01" if is_numbered else ".#"
    meaning = {free: ".", blocked: "#", "S": "S", "G": "G"}
    if "0" not in everything:  # among zeros, an empty cell is a missing value
        meaning[""] = "."
    first = min(lines)
    for number, row in lines.items():
        if stray := [cell for cell in row if cell not in meaning]:
            raise InputError(
                f"{path}, line {number} holds {stray[0]!r}: use only {blocked} for blocked, "
                f"{free} for free, S and G"
            )
        if len(row) != len(lines[first]):
            raise InputError(
                f"{path}, line {number} has {len(row)} cells but line {first} has "
                f"{len(lines[first])}"
            )
    return ["".join(meaning[cell] for cell in row) for row in lines.values()]
