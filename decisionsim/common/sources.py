"""Whose a source file is: decisionsim's, a library's or the user's."""

import glob
import os
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

PACKAGE = Path(__file__).parent.parent

Sources = Mapping[str, str]
"""Relative file name to text. Empty for decisionsim's own code."""


def is_ours(module: str) -> bool:
    """Whether a module belongs to decisionsim."""
    return module.partition(".")[0] == "decisionsim"


def is_library(path: str) -> bool:
    """Whether a file or folder belongs to Python, to an installed package or to decisionsim."""
    if path.startswith("<"):  # no file: a notebook's cell, or code that Python made itself
        return path.startswith("<frozen")
    return _is_library_folder(os.path.dirname(path))


@lru_cache(maxsize=10_000)
def _is_library_folder(folder: str) -> bool:
    parent, name = os.path.split(folder)
    if folder in _library_roots() or name in ("site-packages", "dist-packages"):
        return True
    if parent == folder or not folder:
        return False
    # `pip install --target` fills any folder, but leaves its records there.
    return any(Path(parent).glob(f"{glob.escape(name)}-*.dist-info")) or _is_library_folder(parent)


@cache
def _library_roots() -> set[str]:
    roots = {sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")}
    roots |= {str(PACKAGE), os.path.join(sys.prefix, "share"), os.path.dirname(os.__file__)}
    return roots | set(map(os.path.realpath, roots))
