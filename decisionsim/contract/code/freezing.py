"""Importing a user's code for a plan, and collecting every module and file that it uses.

A module is the user's unless it lies among the standard library or the installed packages. It is
found as Python finds it, so ``sys.path``, ``PYTHONPATH`` and editable installs all work.
"""

import ast
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple, Self

from decisionsim.common.contents import WRITTEN
from decisionsim.common.errors import InputError
from decisionsim.common.sources import is_library, is_ours
from decisionsim.contract.code.frozen import FINDER
from decisionsim.contract.code.input_watch import present_digest, the_watch
from decisionsim.contract.code.named_files import named_files
from decisionsim.contract.code.source_digest import (
    IMPORTS_BY_NAME,
    Statement,
    reachable,
    statements,
)

MAX_SOURCE_BYTES = 20_000_000


@dataclass
class _Module:
    file: str  # relative to the import path
    place: str
    text: str
    imported: set[str] = field(default_factory=set)  # while it ran
    reads: dict[str, str] = field(default_factory=dict)


class Collected(NamedTuple):
    sources: dict[str, str]
    places: dict[str, str]  # the first is that of the module asked for
    roots: list[str] | None
    kept: list[Statement]  # what the names ``roots`` can reach
    reads: dict[str, str]  # by absolute path
    live: str = ""  # the digest of what has no source file


class _WatchedLoader(importlib.machinery.SourceFileLoader):
    """Runs the text that was frozen, never Python's cache of an earlier one."""

    def __init__(self, name: str, module: _Module, freezer: "Freezer") -> None:
        super().__init__(name, module.place)
        self._module, self._freezer = module, freezer

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._module.text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        with self._freezer.running(self._module):
            super().exec_module(module)


class Freezer:
    """While entered, users' modules are imported anew. Afterwards the caller's own are back."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        self._folders = [str(folder) for folder in folders]
        self._modules: dict[str, _Module] = {}
        self._adopted: set[str] = set()  # installed packages that hold a model
        self._running: list[_Module] = []
        self._callers: dict[str, ModuleType] | None = None

    def __enter__(self) -> Self:
        self._path, self._finders = list(sys.path), list(sys.meta_path)
        return self

    def __exit__(self, *error: object) -> None:
        if self._callers is not None:
            sys.path[:] = self._path
            added = [each for each in sys.meta_path if each not in (*self._finders, self)]
            sys.meta_path[:] = [*self._finders, *added]
            self._set_aside()
            sys.modules.update(self._callers)

    def _set_aside(self) -> dict[str, ModuleType]:
        names = [name for name, module in list(sys.modules.items()) if self._is_users(name, module)]
        return {name: sys.modules.pop(name) for name in names}

    def _is_users(self, name: str, module: Any) -> bool:
        if name in ("__main__", "__mp_main__") or is_ours(name):
            return False
        known = getattr(module, "__dict__", {})
        place = known.get("__file__")
        if place is None and type(known.get("__path__")).__name__ == "_NamespacePath":
            place = next(iter(known["__path__"]._path), "") + "/__init__.py"
        return isinstance(place, str) and (self._freezes(name, place) or name in FINDER.loaders)

    def _freezes(self, name: str, place: str) -> bool:
        is_users = name.partition(".")[0] in self._adopted or not is_library(place)
        return place.endswith(".py") and is_users and not is_ours(name)

    @contextmanager
    def callers_modules(self) -> Iterator[None]:
        """For looking at the caller's objects, which belong to the caller's imports."""
        if self._callers is None:
            yield
            return
        ours = self._set_aside()
        sys.modules.update(self._callers)
        try:
            yield
        finally:
            self._set_aside()
            sys.modules.update(ours)

    def _begin(self) -> dict[str, ModuleType]:
        if self._callers is None:
            importlib.invalidate_caches()
            self._callers = self._set_aside()
            sys.meta_path[:] = [self, *(each for each in sys.meta_path if each is not FINDER)]
        return self._callers

    def look_first_in(self, folder: str) -> None:
        """Search ``folder`` for modules before any other."""
        self._folders.insert(0, folder)

    def users_among(self, names: Iterable[str]) -> list[str]:
        """Those that the caller has imported too, and not from another file of the same name."""
        callers = self._begin()

        def is_same(name: str) -> bool:
            theirs, ours = getattr(callers[name], "__file__", None), self._modules.get(name)
            return not (theirs and ours) or os.path.realpath(theirs) == os.path.realpath(ours.place)

        return [name for name in names if name in callers and is_same(name)]

    @contextmanager
    def script(self, path: Path) -> Iterator[CodeType]:
        """For running a script, whose name as a module is its stem."""
        self._begin()
        place, text = os.path.abspath(path), importlib.util.decode_source(path.read_bytes())
        if path.suffix != ".py" or "." in path.stem:
            raise InputError(f"{path} must be named NAME.py, with no other dot")
        statements(path.name, text)
        sys.path.insert(0, os.path.dirname(place))
        self._modules[path.stem] = _Module(path.name, place, text)
        with self.running(self._modules[path.stem]):
            yield compile(text, place, "exec", dont_inherit=True)

    def import_module(self, name: str) -> ModuleType:
        """Looks in the given folders first, and then where Python does."""
        callers, top = self._begin(), name.partition(".")[0]
        if top not in self._modules:
            spec = importlib.machinery.PathFinder.find_spec(top, self._folders)
            if not (spec and spec.origin):
                spec = self._locate(top, None) or spec
            if spec is None or not (spec.has_location or spec.submodule_search_locations):
                places = ", ".join(dict.fromkeys(self._folders))
                raise InputError(
                    f"no module {top} is installed, and there is no {top}.py in {places}"
                )
            place = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)])))
            if str(place.parent) in self._folders:
                sys.path.insert(0, str(place.parent))
            if top not in self._adopted and is_library(str(place)):
                self._adopted.add(top)
                for loaded in [each for each in sys.modules if each.partition(".")[0] == top]:
                    callers.setdefault(loaded, sys.modules.pop(loaded))
        return importlib.import_module(name)

    def _locate(self, name: str, path: Any) -> importlib.machinery.ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self)
        return next(filter(None, (finder.find_spec(name, path, None) for finder in others)), None)

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        """Python's import hook: a user's module is read once, and runs from that text."""
        spec = self._locate(name, path)
        if spec and self._keep(name, spec):
            spec.loader = _WatchedLoader(name, self._modules[name], self)
            if self._running:
                self._running[-1].imported.add(name)
        return spec

    def _keep(self, name: str, spec: importlib.machinery.ModuleSpec) -> bool:
        if not (spec.origin and self._freezes(name, spec.origin)):
            return False
        if name not in self._modules:
            is_package = spec.submodule_search_locations is not None
            file = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
            text = importlib.util.decode_source(Path(spec.origin).read_bytes())
            statements(file, text)  # refuses a syntax error, by file and line
            self._modules[name] = _Module(file, os.path.abspath(spec.origin), text)
        return True

    @contextmanager
    def running(self, module: _Module) -> Iterator[None]:
        """What is read meanwhile belongs to ``module``, and not to the one that imports it."""
        watch = the_watch()
        if self._running:
            self._running[-1].reads |= watch.end()
        self._running.append(module)
        watch.begin(only_files=True)
        try:
            yield
        finally:
            self._running.pop().reads |= watch.end()
            if self._running:
                watch.begin(only_files=True)

    def freeze(self, names: Iterable[str], roots: Iterable[str] | None) -> Collected:
        """The modules ``names`` with all that they import, and what the names ``roots`` mean."""
        self._begin()
        queue = list(dict.fromkeys(each for name in names for each in self._find(name)[::-1]))
        for name in queue:
            wanted = [each for other in self._imports(name) for each in self._find(other)]
            queue += [each for each in dict.fromkeys(wanted) if each not in queue]
        modules = [self._modules[name] for name in queue]
        sources = {each.file: each.text for each in modules}
        if sum(map(len, sources.values())) > MAX_SOURCE_BYTES:
            raise InputError(f"{queue[0]} imports over {MAX_SOURCE_BYTES:,} bytes of your code")
        roots = None if roots is None else sorted(roots)
        kept = reachable(sources, roots)
        loaded = {self._modules[x].file: vars(sys.modules[x]) for x in queue if x in sys.modules}
        reads = {path: present_digest(path) for path in named_files(kept, loaded)}
        for each in modules:
            reads |= each.reads
        own = {each.place for each in self._modules.values()}
        reads = {path: x for path, x in reads.items() if x != WRITTEN and path not in own}
        places = {each.file: each.place for each in modules}
        return Collected(sources, places, roots, kept, reads)

    def _imports(self, name: str) -> Iterator[str]:
        """The modules that one may import, at any time."""
        module = self._modules[name]
        yield from sorted(module.imported)
        package = name if module.file.endswith("__init__.py") else name.rpartition(".")[0]
        for statement in statements(module.file, module.text):
            if statement.uses & IMPORTS_BY_NAME and statement.defines == frozenset():
                yield from list(self._modules)  # it may have taken one that was loaded already
            for node in ast.walk(statement.node) if "__main__" not in statement.defines else ():
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + 1:
                    above = package.rsplit(".", node.level - 1)[0] if node.level else ""
                    base = ".".join(filter(None, (above, node.module)))
                    yield from (f"{base}.{alias.name}" for alias in node.names if base)

    def _find(self, dotted: str) -> list[str]:
        """The user's modules along a dotted name, found without running them."""
        found, name, path = [], "", None
        for part in dotted.split("."):
            name = f"{name}.{part}" if name else part
            if name in self._modules:
                is_package = self._modules[name].file.endswith("__init__.py")
                path = [os.path.dirname(self._modules[name].place)] if is_package else None
                found.append(name)
            else:
                loaded = getattr(sys.modules.get(name), "__spec__", None)
                spec = loaded or self._locate_below(name, path)
                if spec and self._keep(name, spec):
                    found.append(name)
                elif not spec or spec.origin:  # missing, or a library's
                    break
                path = spec.submodule_search_locations
            if not path:
                break
        return found

    def _locate_below(self, name: str, path: Any) -> importlib.machinery.ModuleSpec | None:
        try:
            return self._locate(name, path)
        except KeyError:  # a folder without __init__.py, whose parent is not imported yet
            return None
