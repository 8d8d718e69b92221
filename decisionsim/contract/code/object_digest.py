"""The digest of an object from a script or a notebook, and an account of what it holds.

It covers the object's bytecode and every function, class and value that it can reach.
"""

import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import os
import sys
import types
import typing
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from decisionsim.common.sources import is_library
from decisionsim.contract import hints, secrets
from decisionsim.contract.code import stored_data
from decisionsim.contract.code.frozen import stem_of
from decisionsim.contract.seeding import GENERATORS

PLAIN = (type(None), bool, int, float, complex, str, bytes, types.EllipsisType)
CACHED = type(functools.cache(int))
_CODE: tuple[type, ...] = (type, types.ModuleType, types.FunctionType, types.CodeType, CACHED)
_CODE += (dataclasses.Field, *GENERATORS)
_CONTAINERS = ("collections", "types")
_BOOKKEEPING = {
    *("__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"),
    *("__static_attributes__", "_abc_impl", "__dataclass_params__", "__annotate_func__"),
    *("__annotations_cache__", "__annotations__"),
}

Place = tuple[str, ...]
"""A module's name, and the attributes that lead from it to a variable."""


class Named(NamedTuple):
    """Stands for a module's function or class, which is looked up after the assignments."""

    module: str
    name: str


def _is_unimportable(module: types.ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    stem = stem_of(file)
    is_misnamed = not stem.endswith("/" + module.__name__.replace(".", "/"))
    return module.__name__ == "__main__" or (bool(file) and not is_library(file) and is_misnamed)


def is_live(thing: Any) -> bool:
    """Whether a worker could not import a function or class by its name."""
    module = sys.modules.get(getattr(thing, "__module__", None) or "")
    if module is None or _is_unimportable(module):
        return True
    found: Any = module
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is not thing and not (isinstance(thing, type) and module.__name__ == "builtins")


class Description:
    """Feeds a hash with all that an object's behaviour can depend on."""

    def __init__(self, known: Mapping[int, Place] = {}, guessable: Mapping[str, str] = {}) -> None:
        """``known`` objects go by their places, and ``guessable`` secrets by their names."""
        self.hash = hashlib.blake2b(digest_size=8)
        self.modules: dict[str, None] = {}
        self.names: set[str] = set()
        self.functions: list[types.FunctionType] = []
        self.by_value: set[types.ModuleType] = set()
        self.variables: dict[str, stored_data.Contents] = {}
        self.mentions: Counter[int] = Counter()  # of each object, by its id
        self.as_global: dict[int, list[tuple[types.CodeType, str]]] = {}  # those by a function
        self.annotated: list[tuple[Any, dict[str, Any], dict[str, Any]]] = []  # written, resolved
        self._is_in_library = False  # within an object of one of its classes
        self._known = known
        self._guessable = guessable
        self._contents: stored_data.Contents | None = None  # of the variable that is being added
        self._seen: dict[int, tuple[int, Any]] = {}

    @contextmanager
    def variable(self, name: str | None) -> Iterator[None]:
        """What is added meanwhile is data that ``name`` holds; with None, no data."""
        outer = self._contents
        self._contents = self.variables.setdefault(name, stored_data.Contents()) if name else None
        try:
            yield
        finally:
            self._contents = outer

    def add(self, *things: Any) -> None:
        """Add objects, with all that they refer to."""
        for thing in things:
            if self._contents and id(thing) not in self._seen:
                self._contents.add(thing, is_setting=self._is_in_library)
            if self._contents and self._guessable and type(thing) in (str, bytes):
                self._mark(secrets.cut_out(thing, self._guessable) or thing)
            elif type(thing) in PLAIN:
                self._mark(thing)
            elif isinstance(thing, tuple) and not hasattr(thing, "_fields"):
                self._mark("tuple", len(thing))
                self.add(*thing)
            elif id(thing) in self._known:
                self._mark("variable", *self._known[id(thing)])
            elif id(thing) in self._seen:
                self.mentions[id(thing)] += 1
                self._mark("again", self._seen[id(thing)][0])
            else:
                self._seen[id(thing)] = len(self._seen), thing  # holding it keeps its id unique
                self._add_new(thing)

    def _mark(self, *plain: Any) -> None:
        for each in plain:
            self.hash.update(f"{each!r},".encode())

    def _add_new(self, thing: Any) -> None:
        if type(thing) is list:
            self._mark("list", len(thing))
            self.add(*thing)
        elif type(thing) in (dict, types.MappingProxyType):
            self._mark("dict")
            for key, value in thing.items():
                self._mark("tuple", 2)
                with self.variable(None) if _is_a_name(key) else nullcontext():
                    self.add(key)
                self.add(value)
        elif type(thing) in (set, frozenset):
            self._mark("set")
            self.add(*sorted(thing, key=repr))
        elif isinstance(thing, Named):
            self.modules[thing.module] = None
            self.names.add(thing.name)
            self._mark(*thing)
        elif isinstance(thing, os._Environ):
            self._mark("environ")  # workers note the variables that are read
        elif stored_data.is_table(thing):
            if self._contents:
                self._contents.tables.append(thing)
            with self.variable(None):
                self._add_state(thing)
        elif isinstance(thing, _CODE) or _is_descriptor(thing) or _is_compiled(thing):
            with self.variable(None):
                self._add_program(thing)
        elif isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            with self.variable(None):
                self.add(str(thing.dtype), thing.shape, hashlib.sha256(thing.tobytes()).hexdigest())
        else:
            outer, module = self._is_in_library, type(thing).__module__
            self._is_in_library |= not (module in _CONTAINERS or _is_users(type(thing)))
            self._add_state(thing)
            self._is_in_library = outer

    def _add_program(self, thing: Any) -> None:
        if isinstance(thing, types.ModuleType):
            self.modules[thing.__name__] = None
            self.add("module", thing.__name__)
        elif isinstance(thing, type | types.FunctionType | CACHED):
            self._add_definition(thing)
        elif isinstance(thing, types.CodeType):
            self._add_code(thing)
        elif _is_compiled(thing):
            self.add(thing.py_func, repr(thing.targetoptions))
        elif isinstance(thing, GENERATORS):
            self.add(type(thing))  # each replicate seeds it anew
        elif isinstance(thing, staticmethod | classmethod):
            self.add(type(thing), thing.__func__)
        elif isinstance(thing, property):
            self.add(thing.fget, thing.fset)
        elif isinstance(thing, functools.cached_property):
            self.add(thing.func)
        elif isinstance(thing, dataclasses.Field):
            limits = {key: value for key, value in thing.metadata.items() if key != "doc"}
            self.add(thing.name, thing.default, thing.default_factory, limits)
        else:
            self.add(type(thing).__name__, getattr(thing, "__name__", None))
            if _wraps_users_code(thing):
                self.add(
                    type(thing), {k: x for k, x in vars(thing).items() if k not in _BOOKKEEPING}
                )

    def _add_state(self, thing: Any) -> None:
        reducer = cloudpickle.Pickler.dispatch_table.get(type(thing))
        state = reducer(thing) if reducer else thing.__reduce_ex__(4)
        if isinstance(state, str):
            self.add(state)
        else:
            self.add(*state[:3], *(each and tuple(each) for each in state[3:5]))

    def _add_definition(self, thing: Any) -> None:
        self.add(thing.__qualname__)
        if not is_live(thing):
            self.modules[thing.__module__] = None
            self.names.add(thing.__qualname__.partition(".")[0])
            self.add(thing.__module__)
            return
        module = sys.modules.get(thing.__module__ or "")
        if module and _is_unimportable(module):
            self.by_value.add(module)
        if isinstance(thing, CACHED):
            self.add(thing.__wrapped__)
            return
        self.add(self._annotations(thing))
        if isinstance(thing, type):
            self.add(thing.__bases__)
            is_enum = issubclass(thing, enum.Enum)
            with self.variable(None if is_enum else f"the attributes of {thing.__name__}"):
                self.add(own_members(thing))
            return
        closure = tuple(cell.cell_contents for cell in thing.__closure__ or ())
        is_users = not is_library(thing.__code__.co_filename) and _has_source(thing)
        self.add(thing.__code__)
        with self.variable(f"what {thing.__name__} was defined with" if is_users else None):
            self.add(thing.__defaults__, thing.__kwdefaults__)
            self.add(tuple(each for each in closure if not _is_bookkeeping(thing, each)))
        if not is_library(thing.__code__.co_filename):
            self.functions.append(thing)
            self.add(vars(thing))
            for name in sorted(_global_names(thing.__code__) & thing.__globals__.keys()):
                value = "" if name == "__file__" else thing.__globals__[name]
                self.as_global.setdefault(id(value), []).append((thing.__code__, name))
                self.add(name)
                with self.variable(name if is_users else None):
                    self.add(value)

    def _annotations(self, thing: Any) -> dict[str, Any]:
        """Quoted ones are resolved, as a worker will not have the names that they mention."""
        own = hints.written(thing)
        if not any(isinstance(each, str | typing.ForwardRef) for each in own.values()):
            return own
        known = {}
        with suppress(TypeError, SyntaxError):
            known = {name: each for name, each in hints.resolved(thing).items() if name in own}
        self.annotated.append((thing, own, own | known))
        if known.keys() == own.keys():
            return own | known
        return own | {name: each for name, each in known.items() if "__main__" in repr(each)}

    def frames_cut(self) -> dict[int, Any]:
        """Global frames without their unused columns, by the ids of the whole ones."""
        if stored_data.finds_variables(self.names):
            return {}
        return {
            id(table): stored_data.used_columns(table, uses)
            for contents in self.variables.values()
            for table in contents.tables
            if len(uses := self.as_global.get(id(table), [])) == 1 + self.mentions[id(table)]
        }

    def _add_code(self, code: types.CodeType) -> None:
        self.names.update(code.co_names)
        self.add(code.co_varnames, code.co_argcount, code.co_kwonlyargcount)
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                self.modules[instruction.argval] = None
            if instruction.opname != "NOP":
                self.add(instruction.opname, instruction.argval)
        self.add(code.co_exceptiontable)


class _RoughDescription(Description):
    """Takes what cannot be sent to a worker, such as a lock or an open file, by its type alone."""

    def _add_new(self, thing: Any) -> None:
        try:
            super()._add_new(thing)
        except Exception:
            self._mark(type(thing).__name__)


def rough_digest(thing: Any) -> str:
    """For telling whether two imports of a module hold the same."""
    description = _RoughDescription()
    description.add(thing)
    return description.hash.hexdigest()


def own_members(kind: type) -> dict[str, Any]:
    """What a class's body defines, without the records that Python keeps beside it."""
    return {name: each for name, each in vars(kind).items() if name not in _BOOKKEEPING}


def _is_a_name(key: Any) -> bool:
    return isinstance(key, str) and key.isidentifier()


def _has_source(function: types.FunctionType) -> bool:
    """The methods that Python writes for a dataclass have none."""
    return function.__code__.co_filename != "<string>" or not function.__name__.startswith("__")


def _is_compiled(thing: Any) -> bool:
    return hasattr(type(thing), "get_call_template") and hasattr(thing, "py_func")  # numba's


def _is_descriptor(thing: Any) -> bool:
    """Newer Pythons count a partial as one."""
    is_one = inspect.isdatadescriptor(thing) or inspect.ismethoddescriptor(thing)
    return is_one and not isinstance(thing, functools.partial)


def _wraps_users_code(descriptor: Any) -> bool:
    """As a ``partialmethod`` does, or a decorator that is written as a class."""
    held = [type(descriptor), *getattr(descriptor, "__dict__", {}).values()]
    definitions = [each for each in held if isinstance(each, type | types.FunctionType)]
    return hasattr(descriptor, "__dict__") and any(map(_is_users, definitions))


def _is_users(definition: Any) -> bool:
    file = getattr(sys.modules.get(definition.__module__), "__file__", None)
    return definition.__module__ == "__main__" or bool(file and not is_library(file))


def _is_bookkeeping(function: types.FunctionType, value: Any) -> bool:
    """A library's wrapper may keep a set of what is running."""
    return isinstance(value, set) and is_library(function.__code__.co_filename)


def _global_names(code: types.CodeType) -> set[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {each.argval for each in dis.get_instructions(code) if each.opname in loads}
    return names.union(*(_global_names(x) for x in code.co_consts if isinstance(x, types.CodeType)))
