"""Finding, freezing, identifying and importing model code.

A user's code is copied into the plan. Workers import that copy, so they need no access to the
user's folder and are unaffected by later edits.
"""

import ast
import hashlib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from decisionsim.atomic import publish
from decisionsim.errors import InputError

SHARED_KERNELS = Path(__file__).parent / "kernels"
MAX_SOURCE_BYTES = 5_000_000

Sources = Mapping[str, str]
"""Relative file name to text. Empty for decisionsim's own code."""


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "decisionsim"


def gather(module: str, folders: Sequence[Path] = ()) -> Sources:
    """The files of a user's module or package, and of the modules beside it that it imports."""
    if is_ours(module):
        return {}
    top = module.partition(".")[0]
    importlib.invalidate_caches()
    spec = importlib.machinery.PathFinder.find_spec(top, [str(folder) for folder in folders])
    if not (spec and spec.origin):
        spec = importlib.util.find_spec(top) or spec
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        places = ", ".join(str(folder) for folder in folders)
        raise InputError(f"no module {top} is installed, and there is no {top}.py in {places}")
    return _closure(Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))))


def _closure(first: Path) -> Sources:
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


def meaning(sources: Sources) -> str:
    """A digest that ignores comments and layout."""
    return _digest({name: ast.unparse(ast.parse(text)) for name, text in sources.items()})


def _digest(sources: Sources) -> str:
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:20]


@cache
def file_digest(module: str, file: str) -> str:
    """A digest of all the code that a kernel defined in ``file`` can call."""
    path = Path(file)
    ours = [*SHARED_KERNELS.glob("*.py"), SHARED_KERNELS.with_name("records.py")]
    if is_ours(module):
        ours += path.parent.glob("*.py")
        theirs: Sources = {}
    else:
        ours += SHARED_KERNELS.parent.glob("*/*.py")  # a user's kernel may call any study's
        depth = module.count(".") + (path.name == "__init__.py")
        theirs = _closure(path.parents[depth - 1] if depth else path)
    texts = {f"{each.parent.name}/{each.name}": each.read_text(encoding="utf-8") for each in ours}
    return _digest({**texts, **theirs})


def import_target(target: str, sources: Sources) -> Any:
    """The object that ``module.name`` names, from the frozen ``sources`` if there are any."""
    module, _, name = target.rpartition(".")
    if sources:
        _install(sources)
    return getattr(importlib.import_module(module), name)


def _install(sources: Sources) -> None:
    folder = cache_folder() / "code" / _digest(sources)
    if str(folder) in sys.path:
        return
    for name, text in sources.items():
        path = folder / name
        if not path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"the plan holds a source file with the unsafe name {name}")
        if not path.exists():
            publish(path, text.encode())
    tops = {name.partition("/")[0].removesuffix(".py") for name in sources}
    for loaded in [key for key in sys.modules if key.partition(".")[0] in tops]:
        del sys.modules[loaded]
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


@contextmanager
def borrowed_imports() -> Iterator[None]:
    """Afterwards the caller's own ``import`` finds its files again, not frozen copies."""
    path, modules = list(sys.path), dict(sys.modules)
    try:
        yield
    finally:
        added = tuple(set(sys.path) - set(path))
        sys.path[:] = path
        for name, module in list(sys.modules.items()) if added else ():
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(added):
                del sys.modules[name]
        sys.modules.update(modules)


@cache
def cache_folder() -> Path:
    """``DECISIONSIM_CACHE_DIR``, else the user's cache folder, else a private temporary one."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("DECISIONSIM_CACHE_DIR") or home / "decisionsim").absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass  # compute nodes often mount the home folder read-only
    return Path(_scratch().name)


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="decisionsim-")
