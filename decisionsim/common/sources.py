"""Source files, and digests of the code that they can reach."""

import ast
import glob
import hashlib
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path

from decisionsim.common.cache import cache_folder
from decisionsim.common.errors import InputError

PACKAGE = Path(__file__).parent.parent
MAX_SOURCE_BYTES = 5_000_000

Sources = Mapping[str, str]
"""Relative file name to text. Empty for decisionsim's own code."""


def is_ours(module: str) -> bool:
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


def closure(first: Path) -> Sources:
    root, sources, queue = first.parent, {}, [first]
    installed = root.name in ("site-packages", "dist-packages")
    for entry in queue:
        for path in sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]:
            text = importlib.util.decode_source(path.read_bytes())
            sources[path.relative_to(root).as_posix()] = text
            if sum(map(len, sources.values())) > MAX_SOURCE_BYTES:
                raise InputError(f"{first} has over {MAX_SOURCE_BYTES:,} bytes of source code")
            for name in () if installed else _imports(text, path):
                found = [p for p in (root / f"{name}.py", root / name) if p.exists()]
                if found and found[0] not in queue and not is_ours(name):
                    queue.append(found[0])
    return sources


def _imports(text: str, path: Path) -> Iterator[str]:
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def digest_of(sources: Sources) -> str:
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:20]


@cache
def file_digest(module: str, file: str) -> str:
    """A digest of all the code that a kernel defined in ``file`` can call."""
    path = Path(file)
    if is_ours(module):
        return digest_of(_our_sources([path.parent]))
    copies = cache_folder() / "code"
    if path.is_relative_to(copies):  # a plan's copy, whose folder is named by all that it holds
        theirs: Sources = {"frozen": path.relative_to(copies).parts[0]}
    else:
        depth = module.count(".") + (path.name == "__init__.py")
        theirs = closure(path.parents[depth - 1] if depth else path)
    ours = [PACKAGE / "solvers", PACKAGE / "fitting", *PACKAGE.glob("tasks/*/")]
    return digest_of({**_our_sources(ours), **theirs})


def _model_folders(text: str) -> list[Path]:
    """The folders of compiled code that ``text`` imports from."""
    names = re.findall(r"decisionsim\.(solvers|fitting|tasks\.\w+)", text)
    return [PACKAGE.joinpath(*name.split(".")) for name in dict.fromkeys(names)]


def _our_sources(folders: list[Path]) -> Sources:
    queue, sources = [PACKAGE / "kernels", *folders], {}
    for folder in queue:
        for path in folder.glob("*.py"):
            text = sources[path.relative_to(PACKAGE).as_posix()] = path.read_text(encoding="utf-8")
            queue += [each for each in _model_folders(text) if each not in queue]
    return sources
