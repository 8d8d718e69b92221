"""A copy of the working folder, for a program that writes its files under fixed names.

The program finds all that it would find when run by hand, and what it writes is taken out
afterwards. A process keeps one copy, and renews only the entries that differ.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from decisionsim.common.cache import worker_scratch
from decisionsim.common.contents import SWEEP_MARKER

MOST_ENTRIES, MOST_BYTES = 1_000, 50_000_000
"""Folders and files beyond these are linked, not copied."""
_NOT_ENTERED = {SWEEP_MARKER, "pyvenv.cfg"}
_BYTECODE = "__pycache__"
_LINK, _FOLDER = "link", "folder"

_State = str | tuple[int, int]
"""``_LINK``, ``_FOLDER``, or a file's size and time of change."""


def _state(entry: os.DirEntry[str] | Path) -> _State:
    if entry.is_symlink():
        return _LINK
    return _FOLDER if entry.is_dir() else ((facts := entry.stat()).st_size, facts.st_mtime_ns)


def _entries(folder: str, most: int | None = None) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in islice(entries, most) if entry.name != _BYTECODE]


def _layout(results: str) -> dict[str, _State]:
    """What the copy should hold, by path from ``./``. A folder comes before its content."""
    layout, folders, room = dict[str, _State](), ["."], MOST_BYTES
    for folder in folders:
        is_needed = results.startswith(f"{folder}/")
        with suppress(OSError):  # it stays a link
            left = max(MOST_ENTRIES - len(layout), 0)
            entries = _entries(folder, None if is_needed else left + 2)
            if is_needed or (len(entries) <= left and not _NOT_ENTERED & {x.name for x in entries}):
                layout[folder] = _FOLDER
                layout |= {entry.path: _LINK for entry in entries}
                files = (x for x in entries if x.is_file(follow_symlinks=False))
                for file in sorted(islice(files, left), key=lambda x: x.stat().st_size):
                    if file.stat().st_size <= room and os.access(file, os.R_OK):
                        layout[file.path], room = _state(file), room - file.stat().st_size
                folders += [
                    x.path
                    for x in entries
                    if results.startswith(f"{x.path}/")
                    or (x.is_dir(follow_symlinks=False) and not x.name.startswith("."))
                ]
    return {path: state for path, state in layout.items() if path not in (".", results)}


class WorkingCopy:
    """The folders above it hold links, so that a path with ``..`` leads where it did."""

    def __init__(self, source: Path) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="decisionsim-job-", dir=worker_scratch())
        self._source, self._root = source, Path(self._scratch.name, *source.parts[1:])
        self._held: dict[str, tuple[_State, _State]] = {}  # the original's state, and the copy's
        self._root.mkdir(parents=True, exist_ok=True)
        for real, ours in zip(source.parents, self._root.parents, strict=False):
            with suppress(OSError):  # it may not be listed
                for name in set(os.listdir(real)) - set(os.listdir(ours)):
                    (ours / name).symlink_to(real / name)

    @contextmanager
    def writing_to(self, folder: Path, results: str) -> Iterator[Path]:
        """The copy, without the file ``results``. What is written in it ends up in ``folder``."""
        self._renew(_layout(f"./{os.path.normpath(results)}"))
        try:
            yield self._root
        finally:
            self._held = {path: self._held[path] for path in self._unchanged(".", folder)}

    def _renew(self, layout: dict[str, _State]) -> None:
        for path in [x for x, (state, _) in reversed(self._held.items()) if layout.get(x) != state]:
            remove = shutil.rmtree if self._held.pop(path)[1] == _FOLDER else os.unlink
            remove(self._root / path)
        for path in [path for path in layout if path not in self._held]:
            real, ours = self._source / path, self._root / path
            with suppress(FileNotFoundError):  # it has just been deleted
                if layout[path] == _FOLDER:
                    ours.mkdir()
                elif layout[path] == _LINK:
                    ours.symlink_to(real)
                else:
                    shutil.copy2(real, ours)
                self._held[path] = layout[path], _state(ours)

    def _unchanged(self, within: str, folder: Path) -> Iterator[str]:
        """The paths that the program left as they were. The others are moved to ``folder``."""
        for entry in _entries(f"{self._root}/{within}"):
            path, state = f"{within}/{entry.name}", _state(entry)
            if path in self._held and self._held[path][1] == state:
                yield path
                yield from self._unchanged(path, folder) if state == _FOLDER else ()
            else:
                (folder / within).mkdir(parents=True, exist_ok=True)
                shutil.move(entry.path, folder / path)


working_copy = lru_cache(1)(WorkingCopy)
"""This process's copy of a working folder."""
