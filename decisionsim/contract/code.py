"""Finding, freezing, identifying and importing model code.

A user's code is copied into the plan. Workers import that copy, so they need no access to the
user's folder and are unaffected by later edits.
"""

import ast
import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from decisionsim.common.atomic import publish
from decisionsim.common.cache import cache_folder
from decisionsim.common.errors import InputError
from decisionsim.common.sources import Sources, closure, digest_of, is_ours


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
    return closure(Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))))


def meaning(sources: Sources) -> str:
    """A digest that ignores comments and layout."""
    return digest_of({name: ast.unparse(ast.parse(text)) for name, text in sources.items()})


def import_target(target: str, sources: Sources) -> Any:
    """The object that ``module.name`` names, from the frozen ``sources`` if there are any."""
    module, _, name = target.rpartition(".")
    if sources:
        _install(sources)
    return getattr(importlib.import_module(module), name)


def _install(sources: Sources) -> None:
    folder = cache_folder() / "code" / digest_of(sources)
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
