"""One table from a file, from a folder of files, or from those that match a pattern."""

import glob
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decisionsim.common.contents import files_below
from decisionsim.common.errors import InputError
from decisionsim.inputs import frames, other_formats, raw_rows
from decisionsim.inputs.sheets import Sheet, folded, natural_order

FILE = "file"
"""The column that holds each row's file, unless the files have one of that name."""
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".json", ".jsonl", ".ndjson")
_TABLES = (*_TEXT, *raw_rows.WORKBOOKS, *frames.SUFFIXES, *other_formats.CONVERSIONS)
_COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4)$", re.IGNORECASE)
_ENTITY = re.compile(r"(?:^|[_/])(sub|ses|task|run)-([a-zA-Z0-9]+)(?=[_/.]|$)")
_BIDS_TRIALS = re.compile(r"sub-.*_(events|beh)\.tsv(\.gz)?")
_NO_TRIALS = re.compile(r"(~\$.*|participants|readme|changes|license)(\..*)?", re.IGNORECASE)


class Joined(NamedTuple):
    """The table, and the files that gave it no rows, by name."""

    sheet: Sheet
    faulty: dict[str, str]  # those of the same type as the others, each with its fault
    passed_over: list[str]


def read_files(path: Path, read: Callable[[Path], Sheet], other: Collection[Path] = ()) -> Joined:
    """Join what ``read`` makes of each file, but for the ``other`` ones.

    The columns ``file`` and, for BIDS names, ``sub``, ``ses``, ``task`` and ``run`` are added.
    """
    if path.is_file() or not (path.is_dir() or glob.has_magic(str(path))):
        sheet = read(path)
        return Joined(_with_name(sheet, path.name) if entities(path.name) else sheet, {}, [])
    root, files = _listed(path, other)
    sheets: dict[str, Sheet] = {}
    errors: dict[str, InputError] = {}
    for file in files:
        name = file.relative_to(root).as_posix()
        try:
            sheets[name] = read(file)
        except InputError as error:
            errors[name] = error
    if not sheets:
        raise next(iter(errors.values()))
    _refuse_copies(list(sheets.values()))
    types = set(map(_suffix, sheets))
    faulty = {
        name: str(error).replace(str(root / name), name)
        for name, error in errors.items()
        if _suffix(name) in types
    }
    joined = _joined(root, [_with_name(sheet, name) for name, sheet in sheets.items()])
    return Joined(joined, faulty, [name for name in errors if name not in faulty])


def entities(name: str) -> dict[str, str]:
    """What a BIDS name says, such as ``{"sub": "07", "run": "2"}``. Other names say nothing."""
    found = dict(_ENTITY.findall(name))
    return found if "sub" in found else {}


def name_of(sheet: Sheet, row: int) -> str:
    """A row's file, by its name within the folder."""
    path = sheet.path_of(row)
    return path.relative_to(sheet.path).as_posix() if sheet.files else path.name


def id_in(name: str) -> str:
    """The participant that a file's name stands for: ``sub-07``, or the name without its type."""
    label = entities(name).get("sub")
    return f"sub-{label}" if label else os.path.splitext(_COMPRESSED.sub("", name))[0]


def _suffix(name: str) -> str:
    return os.path.splitext(_COMPRESSED.sub("", name))[1].lower()


def _listed(path: Path, other: Collection[Path]) -> tuple[Path, list[Path]]:
    """The folder that the files share, and the files in natural order."""
    if path.is_dir():
        root, names = path, [x for x in files_below(str(path)) if _suffix(x) in _TABLES]
        names = [x for x in names if _BIDS_TRIALS.fullmatch(os.path.basename(x))] or names
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        names = list(filter(os.path.isfile, glob.glob(str(path), recursive=True)))
    taken = set(map(os.path.realpath, other))
    files = [Path(x) for x in sorted(names, key=natural_order) if os.path.realpath(x) not in taken]
    if not (files := [file for file in files if not _NO_TRIALS.fullmatch(file.name)]):
        raise InputError(f"{path} {'holds no table' if path.is_dir() else 'matches no file'}")
    return root, files


def _refuse_copies(sheets: Sequence[Sheet]) -> None:
    seen: dict[int, Sheet] = {}
    for sheet in sheets:
        first = seen.setdefault(hash(tuple(map(tuple, sheet.columns.values()))), sheet)
        if first is not sheet and first.columns == sheet.columns:
            raise InputError(
                f"{first.path} and {sheet.path} hold the same rows: remove one, or give env.data "
                "a pattern that leaves it out"
            )


def _with_name(sheet: Sheet, name: str) -> Sheet:
    said = {FILE: name, **entities(name)}
    added = {key: [value] * len(sheet) for key, value in said.items() if key not in sheet}
    return replace(sheet, columns=sheet.columns | added)


def _joined(root: Path, sheets: list[Sheet]) -> Sheet:
    """A column has the first file's spelling, and is blank in the files that lack it."""
    spelt: dict[str, str] = {}
    files = []
    for sheet in sheets:
        usual = {name: spelt.setdefault(folded(name), name) for name in sheet.columns}
        alike = list(usual.values())
        new = {name: x if alike.count(x) == 1 else name for name, x in usual.items()}
        columns = {new[name]: texts for name, texts in sheet.columns.items()}
        files.append(replace(sheet, columns=columns, typed={new.get(x, x) for x in sheet.typed}))
    columns = {
        name: list(chain.from_iterable(x.columns.get(name) or [""] * len(x) for x in files))
        for name in dict.fromkeys(name for sheet in files for name in sheet.columns)
    }
    lines = list(chain.from_iterable(sheet.lines for sheet in files))
    file = np.arange(len(files)).repeat(list(map(len, files)))
    return Sheet(root, columns, lines, files=files, file=file)
