"""The files that a program's command line names, and those that its scripts name in turn.

Python cannot see what another program opens, so these stand for its inputs.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from decisionsim.common.contents import SWEEP_MARKER, files_below

SCRIPTS = (".r", ".py", ".sh", ".jl", ".m", ".stan", ".js", ".pl", ".rb", ".nlogo", ".do")
LARGEST_SCRIPT_BYTES = 1_000_000
FOLDER_FILES, FOLDER_BYTES = 1_000, 200_000_000
"""A larger folder would take too long to hash."""
_COMMENT = re.compile(r"^\s*(#|%|//).*", re.MULTILINE)
_FILE_NAME = re.compile(r"""(?<=["'])[^"'\n]{1,200}\.\w+(?=["'])|(?<![\w./-])[\w./-]+\.sh\b""")
_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+)?import\s+(\([^)]*|.*)", re.MULTILINE)


def is_script(path: str) -> bool:
    """Whether it has the ending of source code, which no program changes as it runs."""
    return path.lower().endswith(SCRIPTS)


def named_paths(words: list[str], folder: str, search: str | None) -> Iterator[tuple[str, bool]]:
    """Absolute paths, which need not exist, and whether each stands where a program does.

    The command runs in ``folder``, and ``search`` is its ``PATH``.
    """
    folder, seen = os.path.abspath(folder), set[str]()
    waiting = list(_file_names(words))
    for word, is_program in waiting:
        found = is_program and "/" not in word and _which(word, search)
        path = os.path.normpath(os.path.join(folder, found or word))
        if path not in seen:
            seen.add(path)
            yield path, is_program
            if is_script(path) and os.path.isfile(path):
                waiting += [(name, False) for name in _names_in(path, os.stat(path).st_mtime_ns)]


_which = lru_cache(100)(lambda name, search: shutil.which(name, path=search))


def _file_names(words: list[str]) -> Iterator[tuple[str, bool]]:
    """A word may be a shell's whole line, ``--option=file``, or a module after ``-m``."""
    for at, word in enumerate(words):
        yield word, at == 0
        yield word.rpartition("=")[2], False
        if at and words[at - 1] == "-m":
            yield from ((name, False) for name in _module_files(f"{word}.__main__"))
        if (at == 0 and " " in word) or (at and words[at - 1] == "-c"):
            lexer, before = shlex.shlex(word, posix=True, punctuation_chars=True), ";"
            lexer.whitespace_split = True
            with suppress(ValueError):  # it is no shell's line
                for part in lexer:
                    yield part.rpartition("=")[2], before in (";", "&&", "||", "|")
                    before = part


@lru_cache(1_000)
def _names_in(script: str, changed: int) -> list[str]:
    """The files, in the working folder or beside it, that a script names or imports."""
    if os.path.getsize(script) > LARGEST_SCRIPT_BYTES:
        return []
    text = _COMMENT.sub("", Path(script).read_text(errors="replace"))
    names = _FILE_NAME.findall(text)
    if script.endswith(".sh"):  # a shell needs no quotes, and a name may follow $HERE/
        names += [word.lstrip("/") for word in re.findall(r"(?<=[)}])/[\w./-]+", text)]
        names += re.findall(r"(?:\$\w+/)?([\w./-]+)", text)
    for package, listed in _IMPORT.findall(text) if script.endswith(".py") else ():
        for name in re.findall(r"(?:^|[(,])\s*([\w.]+)", listed):
            names += _module_files(f"{package}.{name}")
    home = os.path.dirname(script)
    paths = dict.fromkeys(path for name in names for path in (name, os.path.join(home, name)))
    return [path for path in paths if os.path.isfile(path)]


def _module_files(name: str) -> Iterator[str]:
    """Where a dotted name, and each package above it, may lie."""
    parts = list(filter(None, name.split(".")))
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        yield from (f"{stem}.py", f"{stem}/__init__.py")


def is_small_folder(path: str) -> bool:
    """Whether it lies below the working folder, and is quick to hash."""
    is_sweep = os.path.exists(os.path.join(path, SWEEP_MARKER))
    if is_sweep or not path.startswith(os.path.join(os.getcwd(), "")):
        return False
    files = list(islice(files_below(path), FOLDER_FILES + 1))
    return len(files) <= FOLDER_FILES and sum(map(os.path.getsize, files)) <= FOLDER_BYTES
