"""What a script or notebook has changed in the user's modules since it imported them.

A sweep runs the modules' files. So that it gives what a direct call would, the caller's variables
are compared with those of a new import, and the ones that differ travel with the plan.
"""

import ast
import importlib
import os
import re
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from decisionsim.contract.code.freezing import Collected, Freezer
from decisionsim.contract.code.frozen import module_of
from decisionsim.contract.code.notebook_code import Changes, can_be_sent
from decisionsim.contract.code.object_digest import Place, own_members, rough_digest

_LOOKUPS = {"getattr", "attrgetter", "globals", "vars", "dir", "eval", "__dict__"}
_CACHE = re.compile(r"(\w*_)?(cache|memo)", re.IGNORECASE)
_VALUES = (type(None), bool, int, float, complex, str, bytes, tuple, frozenset)
"""Equal ones may or may not be one object."""
_ABSENT = "absent"

_imported_as: weakref.WeakKeyDictionary[ModuleType, tuple[Any, dict[Place, str]]]
_imported_as = weakref.WeakKeyDictionary()
"""The spec of each of the caller's modules, which a reload replaces, and its variables' digests
as its import left them. They tell a later edit of the file from an assignment."""


class _Variable(NamedTuple):
    value: Any
    digest: str


class ModuleComparison:
    """Make it with the freezer's modules in place, and ask it with the caller's."""

    def __init__(self, freezer: Freezer, frozen: Collected) -> None:
        self.notes: dict[str, list[str]] = {}
        self._names = _used_names(frozen)
        self._rebound = {
            name
            for each in frozen.kept
            for node in ast.walk(each.node)
            if isinstance(node, ast.Global)
            for name in node.names
        }
        for name in (imported := freezer.users_among(map(module_of, frozen.sources))):
            importlib.import_module(name)
        self._imports = {name: list(freezer.freeze([name], []).sources) for name in imported}
        self._fresh = _variables(imported, self._names)

    def changes(self) -> Changes:
        """What the caller has changed, of all that the code may use."""
        theirs = _variables(self._imports, self._names)
        changes = Changes([], list(self._imports), {})
        edited = {name for name in self._imports if _is_edited(sys.modules[name])}
        for place, (value, digest) in theirs.items():
            fresh = self._fresh.get(place, _Variable(None, _ABSENT))
            is_stale = bool(edited & set(map(module_of, self._imports[place[0]])))
            first = _first_digests(place[0]).setdefault(place, digest if is_stale else fresh.digest)
            if digest not in (first, fresh.digest) and not self._is_working_store(place, value):
                changes.assignments.append((place, value))
                continue
            if len(place) == 2 and not isinstance(value, _VALUES):
                changes.unchanged.setdefault(id(value), place)
            if first == digest != fresh.digest and isinstance(value, (*_VALUES, dict, list)):
                heading = "As a file was edited since its import, these are taken from the file:"
                self.notes.setdefault(heading, []).append(".".join(place))
        for place, _ in changes.assignments:
            heading = "These differ from what their files set, and are taken as they are here:"
            self.notes.setdefault(heading, []).append(".".join(place))
        return changes

    def _is_working_store(self, place: Place, value: Any) -> bool:
        """Whether it began empty, and the module fills it by itself."""
        began = self._fresh.get(place, _Variable(None, _ABSENT)).value
        if not (began is None or (isinstance(began, dict | list | set) and not began)):
            return False
        if _CACHE.fullmatch(place[-1]) and not isinstance(value, bool | int | float | str | Path):
            return True
        is_its_own = place[-1].startswith("_") or place[-1] in self._rebound
        return is_its_own and not can_be_sent(value)


def _first_digests(name: str) -> dict[Place, str]:
    module = sys.modules[name]
    if module not in _imported_as or _imported_as[module][0] is not module.__spec__:
        _imported_as[module] = module.__spec__, {}
    return _imported_as[module][1]


def _used_names(frozen: Collected) -> set[str] | None:
    """The words in all that the code may run; None if it looks names up as it runs."""
    names, size = set(frozen.roots or ()), -1
    statements = [_targets_and_words(each.node) for each in frozen.kept]
    while len(names) > size:
        size = len(names)
        names.update(*(words for targets, words in statements if not targets or targets & names))
    return None if frozen.roots is None or names & _LOOKUPS else names


def _targets_and_words(node: ast.stmt) -> tuple[set[str], set[str]]:
    """An assignment matters only if one of its targets does. Other statements have none."""
    targets: set[str] = set()
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        left = node.targets if isinstance(node, ast.Assign) else [node.target]
        targets = set(re.findall(r"\w+", " ".join(map(ast.unparse, left))))
        return targets, set(re.findall(r"\w+", ast.unparse(node.value)))
    return targets, set(re.findall(r"\w+", ast.unparse(node)))


def _variables(modules: Iterable[str], names: set[str] | None) -> dict[Place, _Variable]:
    """With the attributes of their classes and functions."""
    found, first_places = {}, dict[int, Place]()
    for module in modules:
        own = {k: x for k, x in vars(sys.modules[module]).items() if not k.startswith("__")}
        used = {k: x for k, x in own.items() if names is None or k in names}
        for place, value in _attributes((module,), used):
            if isinstance(value, ModuleType) and value.__name__ == ".".join(place):
                continue  # a package gains its modules as they are imported
            same = None if isinstance(value, _VALUES) else first_places.setdefault(id(value), place)
            described = _home(value) or (value, same)
            found[place] = _Variable(value, rough_digest(described))
    return found


def _attributes(owner: Place, members: Mapping[str, Any]) -> Iterator[tuple[Place, Any]]:
    for name, value in members.items():
        yield (place := (*owner, name)), value
        if _home(value) != place:
            continue
        if isinstance(value, type):
            yield from _attributes(place, own_members(value))
        elif isinstance(value, FunctionType):
            given = {"__defaults__": value.__defaults__, "__kwdefaults__": value.__kwdefaults__}
            own = {key: x for key, x in vars(value).items() if not key.startswith("__")}
            yield from (((*place, key), x) for key, x in (given | own).items())


def _home(value: Any) -> Place | None:
    """Where a function or class is defined, if it is still found there."""
    value = value.fget if isinstance(value, property) else value
    value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
    if not callable(value) or not isinstance(path := getattr(value, "__qualname__", None), str):
        return None
    module = getattr(value, "__module__", None) or ""
    found: Any = None if module == "__main__" else sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    inner = getattr(found, "fget", None) or getattr(found, "__func__", None)
    return (module, *path.split(".")) if value is found or value is inner else None


def _is_edited(module: Any) -> bool:
    """Whether its file has changed since it was imported, by Python's record of that."""
    try:
        recorded, facts = Path(module.__spec__.cached).read_bytes()[4:16], os.stat(module.__file__)
    except (OSError, TypeError, AttributeError):
        return False
    present = (int(each) & 0xFFFFFFFF for each in (0, facts.st_mtime, facts.st_size))
    is_dated = not any(recorded[:4])
    return is_dated and recorded != b"".join(each.to_bytes(4, "little") for each in present)
