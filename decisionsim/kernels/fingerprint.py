"""A digest of all that numba would compile for a function, taken from the live objects.

numba freezes whatever a function names: other functions, constants, arrays and attributes of
modules. So the digest follows bytecode and values, wherever they were defined or read from. Only
decisionsim's own functions are known by their source files, which also hold rules for LLVM.
"""

import contextlib
import dis
import enum
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

from decisionsim.common.package_digest import folder_digest
from decisionsim.common.sources import is_ours
from decisionsim.kernels.numba_internals import Dispatcher, options_of, overloads_of

_KNOWN_TO_NUMBA = ("builtins", "cmath", "heapq", "math", "numba", "numpy", "operator", "random")
"""What comes from these modules is fixed by its name and the versions of the tools."""
_PLAIN = (type(None), type(...), int, float, complex, str, bytes, range, slice, np.dtype, np.ufunc)


def _is_known_to_numba(module: str) -> bool:
    return module.partition(".")[0].lstrip("_") in _KNOWN_TO_NUMBA


class Fingerprint:
    """Of ``values``, which may be functions, numba's types or constants."""

    def __init__(self, *values: Any) -> None:
        self.is_complete = True
        """False if it met an object that it cannot see into, such as a ``jitclass``."""
        self.has_script_class = False
        """Whether it met a named tuple's class that another process cannot import."""
        self.dispatchers: list[Any] = []
        """The users' compiled functions that it met, each after those that it calls."""
        self._seen: dict[int, tuple[int, Any]] = {}  # holding each value keeps its id unique
        self.digest = hashlib.sha256(repr(self._describe(values)).encode()).hexdigest()[:24]

    def _describe(self, value: Any) -> Any:
        describe = self._describe
        if isinstance(value, enum.Enum):
            return describe(type(value)), value.name
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            content = hashlib.sha256(value.tobytes()).digest()
            return type(value).__name__, value.dtype, value.shape, value.strides, content
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, tuple):
            return hasattr(value, "_fields") and describe(type(value)), [*map(describe, value)]
        if isinstance(value, frozenset):
            return sorted(repr(describe(each)) for each in value)
        if isinstance(value, types.Type):  # its name leaves out the fields of a named tuple
            inner = value.value if isinstance(value, types.Omitted) else value.key
            return type(value).__name__, str(value), describe(inner)
        if isinstance(value, CodeType):
            shape = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames
            steps = value.co_code, value.co_exceptiontable, value.co_names, value.co_freevars
            return shape, steps, describe(value.co_consts)
        if id(value) in self._seen:
            return "seen", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._describe_named(value)

    def _describe_named(self, value: Any) -> Any:
        if isinstance(value, Dispatcher):
            described = options_of(value), self._describe(value.py_func)
            if not is_ours(_module_of(value.py_func)):
                self.dispatchers.append(value)
            return described
        if isinstance(value, ModuleType):  # ``_frozen_by`` has the attributes that are read
            return value.__name__
        name = _module_of(value), getattr(value, "__qualname__", None)
        if _is_known_to_numba(name[0]) and name[1]:
            return name
        if isinstance(value, FunctionType):
            if is_ours(name[0]):
                code = folder_digest(Path(value.__code__.co_filename).parent)
            else:
                code = self._describe((value.__code__, *_frozen_by(value), *overloads_of(value)))
            return name, code, self._describe((*_closed_over(value), value.__defaults__))
        if isinstance(value, enum.EnumType):
            members: Any = value.__members__.items()
            return name, self._describe(tuple((key, each.value) for key, each in members))
        if isinstance(value, type) and hasattr(value, "_fields"):
            is_named = getattr(sys.modules.get(name[0]), str(name[1]), None) is value
            self.has_script_class |= name[0] == "__main__" or not is_named
            return name, value._fields, self._describe(value.__new__.__defaults__)
        self.is_complete &= isinstance(value, type) and issubclass(value, BaseException)
        return name


def _module_of(value: Any) -> str:
    if isinstance(value, FunctionType):  # ``functools.wraps`` may have changed its ``__module__``
        return str(value.__globals__.get("__name__"))
    return getattr(value, "__module__", None) or type(value).__module__


def _closed_over(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a name that is not bound
            yield cell.cell_contents


def _frozen_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals that a function loads, and every attribute that it may read of a module."""
    codes, names, attributes = [function.__code__], set[str](), set[str]()
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL":
                names.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes.add(step.argval)
    space = function.__globals__
    found = [(name, space[name]) for name in sorted(names & space.keys())]
    found += [("", each) for each in _closed_over(function) if inspect.ismodule(each)]
    searched = set()
    for name, value in found:
        yield name, value
        if inspect.ismodule(value) and not (
            value in searched or _is_known_to_numba(value.__name__)
        ):
            searched.add(value)
            for attribute in sorted(attributes):
                with contextlib.suppress(Exception):  # a module's __getattr__ may raise anything
                    found.append((attribute, getattr(value, attribute)))
