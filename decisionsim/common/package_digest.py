"""Digests of the source files that a packaged model can reach."""

import ast
import hashlib
import importlib.util
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from decisionsim.common.cache import cache_folder
from decisionsim.common.errors import InputError
from decisionsim.common.sources import PACKAGE, Sources, is_ours

MAX_SOURCE_BYTES = 5_000_000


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
