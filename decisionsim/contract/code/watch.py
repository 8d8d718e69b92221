"""Seeing which files a user's code opens by itself, and which folders it lists.

Python reports both to an audit hook. Files that only compiled libraries or other processes open are
not reported; ``named_files`` finds those that the source names in a call that reads.
"""

import ast
import importlib.util
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from decisionsim.common.cache import cache_folder
from decisionsim.common.contents import (
    ABSENT,
    SWEEP_MARKER,
    WRITTEN,
    content_digest,
    listing_digest,
)
from decisionsim.common.errors import InputError
from decisionsim.common.sources import is_library
from decisionsim.contract.code.meaning import Statement, last_name, meaning, statements

_EVENTS = frozenset(("open", "os.listdir", "os.scandir", "sqlite3.connect"))
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib")
_CLOCK_TICK = 0.02
_READS = re.compile(r"read|load|scan_|open|File$|^[Dd]ataset$")
_OPENS = re.compile(r"open|read_\w+|load(txt|mat)|genfromtxt|fromfile|i?glob|listdir|iterdir")
_WRITE_MODE = re.compile(r"(r\+|[wax]\+?)[bt]?\+?")


def present_digest(path: str) -> str:
    """Of a file or, if ``path`` ends in a slash, of a folder's list of names."""
    if path.endswith("/"):
        return listing_digest(path)
    if path.endswith(".py") and os.path.isfile(path):
        with suppress(InputError, ValueError, SyntaxError):
            return meaning(statements("", importlib.util.decode_source(Path(path).read_bytes())))
    return content_digest(path)


class Watch:
    """Between ``begin`` and ``end``, notes the digest of each file as it is opened."""

    def __init__(self) -> None:
        self._excused: tuple[str, ...] = ()
        self._reads: dict[str, str] | None = None
        self._written: set[str] = set()
        self._began = 0.0
        self._home = os.path.expanduser("~/.")
        sys.addaudithook(self._hear)

    def begin(self, excused: tuple[str, ...] = ()) -> None:
        """``excused`` are files and folders whose content is accounted for elsewhere."""
        self._reads, self._began, self._excused = {}, time.time(), excused

    def end(self) -> dict[str, str]:
        """By absolute path. A file that is gone again was the code's own."""
        reads, self._reads = self._reads, None
        if not reads:
            return {}
        return {p: x for p, x in reads.items() if x in (ABSENT, WRITTEN) or os.path.exists(p)}

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and self._reads is not None:
            reads, self._reads = self._reads, None  # taking a digest opens the file too
            try:
                if not isinstance(arguments[0], int):
                    self._note(event, arguments, reads, sys._getframe(1))
            except (OSError, ValueError, TypeError):
                pass  # the code's own call will meet the same trouble
            finally:
                self._reads = reads

    def _note(
        self, event: str, arguments: tuple[Any, ...], reads: dict[str, str], frame: FrameType
    ) -> None:
        path = os.path.abspath(os.fsdecode(arguments[0] or "."))
        if path.endswith(".pyc"):
            path = importlib.util.source_from_cache(path)
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            for each in (path, os.path.join(os.path.dirname(path), "")):
                self._written.add(each)
                if each in reads:
                    reads[each] = WRITTEN
            return
        is_listing = event.startswith("os.")
        if self._is_excused(os.path.join(path, "")) or (os.path.isdir(path) and not is_listing):
            return
        is_direct, is_importing = _caller(frame)
        path = os.path.join(path, "") if is_listing else path
        if is_importing and not path.endswith((".py", ".so")):
            return
        if not is_direct and (is_listing or not os.path.isfile(path)):
            return  # a library that is looking for its own settings
        if path not in reads and not self._is_new(path):
            reads[path] = WRITTEN if path in self._written else present_digest(path)

    def _is_excused(self, folder: str) -> bool:
        if folder.startswith((*_SYSTEM, *self._excused, str(cache_folder()))):
            return True
        is_setting = folder.startswith(self._home) and not os.getcwd().startswith(self._home)
        return is_setting or is_library(folder) or _is_in_a_sweep(os.path.dirname(folder))

    def _is_new(self, path: str) -> bool:
        """Whether it was made just now, by a library or a process that the code called."""
        if not os.path.isfile(path):
            return False
        return self._began - _CLOCK_TICK < os.path.getmtime(path) < time.time() + _CLOCK_TICK


@cache
def the_watch() -> Watch:
    """An audit hook cannot be removed, so a process has one."""
    return Watch()


def _is_in_a_sweep(path: str) -> bool:
    """Only the parts that a running sweep changes count: ``load`` of another folder is a read."""
    return any(
        os.path.exists(os.path.join(parent, SWEEP_MARKER)) and _is_running(parent)
        for parent in (Path(path), *Path(path).parents[:2])
    )


def _is_running(folder: Path) -> bool:
    return any(folder.glob("running/*.json"))


def _caller(frame: FrameType | None) -> tuple[bool, bool]:
    """Whether the user's code called through the standard library alone; and through an import."""
    is_direct, is_importing = True, False
    while frame and is_library(frame.f_code.co_filename):
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        is_direct &= module in sys.stdlib_module_names
        is_importing |= "importlib" in module or module in ("pkgutil", "linecache", "tokenize")
        frame = frame.f_back
    return is_direct, is_importing


def named_files(kept: list[Statement], names: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """The files that these statements name in calls that read, and in no call that may write.

    ``names`` has the globals of each source file.
    """
    read, other = set(), set()
    for each in kept:
        for call in ast.walk(each.node):
            if isinstance(call, ast.Call):
                texts = _texts(call, names.get(each.file, {}))
                writes = any(map(_WRITE_MODE.fullmatch, texts))
                if texts and _READS.search(last_name(call)) and not writes:
                    read.add(texts[0])
                elif last_name(call) not in ("Path", "print", "str", "exists", "is_file"):
                    other.update(texts)
    return (os.path.abspath(path) for path in sorted(read - other) if os.path.isfile(path))


def opens_unnamed_files(kept: list[Statement], names: Mapping[str, Mapping[str, Any]]) -> bool:
    """Whether a function reads a file whose name only running it would show."""
    for each in kept:
        is_definition = isinstance(each.node, ast.FunctionDef | ast.ClassDef)
        for call in ast.walk(each.node) if is_definition else ():
            if isinstance(call, ast.Call) and (
                _OPENS.fullmatch(last_name(call)) or ast.unparse(call.func) == "np.load"
            ):
                texts = _texts(call, names.get(each.file, {}))
                if not any(_WRITE_MODE.fullmatch(text) or os.path.isfile(text) for text in texts):
                    return True
    return False


def _texts(call: ast.Call, names: Mapping[str, Any]) -> list[str]:
    """The arguments whose values are known."""
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    if isinstance(call.func, ast.Attribute):  # as in Path("a.txt").read_text()
        given.insert(0, call.func.value)
    return list(filter(None, (_text(each, names) for each in given)))


def _text(node: ast.expr, names: Mapping[str, Any]) -> str:
    """The value of a constant, a global or a path that is joined from them; else ''."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        left, right = _text(node.left, names), _text(node.right, names)
        return os.path.join(left, right) if left and right else ""
    if isinstance(node, ast.Attribute) and node.attr == "parent":
        return os.path.dirname(_text(node.value, names))
    if isinstance(node, ast.Call) and last_name(node) in ("Path", "str") and len(node.args) == 1:
        return _text(node.args[0], names)
    value = names.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)
    return str(value) if isinstance(value, str | Path) else ""
