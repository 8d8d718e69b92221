"""Functions and classes that live only in a script or a notebook.

They travel as a cloudpickle. Their identity comes from the objects themselves: their bytecode and
every function, class and value that they can reach.
"""

import base64
import dataclasses
import dis
import functools
import hashlib
import inspect
import io
import marshal
import os
import pickle
import sys
import types
import typing
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from decisionsim.common.errors import InputError, RunError
from decisionsim.common.sources import is_library
from decisionsim.contract.code.frozen import (
    SCRIPT,
    Code,
    copy_folder,
    place_of,
    stem_of,
    write_copies,
)
from decisionsim.contract.seeding import GENERATORS

MAX_BYTES = 50_000_000

_PLAIN = (type(None), bool, int, float, complex, str, bytes, types.EllipsisType)
_CACHED = type(functools.cache(int))
_BOOKKEEPING = {
    *("__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"),
    *("__static_attributes__", "_abc_impl", "__dataclass_params__", "__annotate_func__"),
    *("__annotations_cache__", "__annotations__"),
}


class Snapshot(NamedTuple):
    pickled: str
    digest: str
    modules: list[str]  # that it imports
    names: set[str]  # that it may use in them


def _is_unimportable(module: types.ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    stem = stem_of(file)
    is_misnamed = not stem.endswith("/" + module.__name__.replace(".", "/"))
    return module.__name__ == "__main__" or (bool(file) and not is_library(file) and is_misnamed)


def _is_live(thing: Any) -> bool:
    module = sys.modules.get(getattr(thing, "__module__", None) or "")
    if module is None or _is_unimportable(module):
        return True
    found: Any = module
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is not thing and not (isinstance(thing, type) and module.__name__ == "builtins")


class _Description:
    """Feeds a hash with all that an object's behaviour can depend on."""

    def __init__(self) -> None:
        self.hash = hashlib.blake2b(digest_size=8)
        self.modules: dict[str, None] = {}
        self.names: set[str] = set()
        self.functions: list[types.FunctionType] = []
        self.by_value: set[types.ModuleType] = set()
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, *things: Any) -> None:
        for thing in things:
            if type(thing) in _PLAIN:
                self.hash.update(f"{thing!r},".encode())
            elif isinstance(thing, tuple) and not hasattr(thing, "_fields"):
                self.add("tuple", len(thing), *thing)
            elif id(thing) in self._seen:
                self.add("again", self._seen[id(thing)][0])
            else:
                self._seen[id(thing)] = len(self._seen), thing  # holding it keeps its id unique
                self._add_new(thing)

    def _add_new(self, thing: Any) -> None:
        if type(thing) is list:
            self.add("list", len(thing), *thing)
        elif type(thing) in (dict, types.MappingProxyType):
            self.add("dict", *thing.items())
        elif type(thing) in (set, frozenset):
            self.add("set", *sorted(thing, key=repr))
        elif isinstance(thing, types.ModuleType):
            self.modules[thing.__name__] = None
            self.add("module", thing.__name__)
        elif isinstance(thing, type | types.FunctionType | _CACHED):
            self._add_definition(thing)
        elif isinstance(thing, types.CodeType):
            self._add_code(thing)
        elif hasattr(type(thing), "get_call_template") and hasattr(thing, "py_func"):  # numba's
            self.add(thing.py_func, repr(thing.targetoptions))
        elif isinstance(thing, GENERATORS):
            self.add(type(thing))  # each replicate seeds it anew
        elif isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            self.add(str(thing.dtype), thing.shape, hashlib.sha256(thing.tobytes()).hexdigest())
        elif isinstance(thing, staticmethod | classmethod):
            self.add(type(thing), thing.__func__)
        elif isinstance(thing, property):
            self.add(thing.fget, thing.fset)
        elif isinstance(thing, functools.cached_property):
            self.add(thing.func)
        elif isinstance(thing, dataclasses.Field):
            limits = {key: value for key, value in thing.metadata.items() if key != "doc"}
            self.add(thing.name, thing.default, thing.default_factory, limits)
        elif inspect.isdatadescriptor(thing) or inspect.ismethoddescriptor(thing):
            self.add(type(thing).__name__, getattr(thing, "__name__", None))
        else:
            self._add_state(thing)

    def _add_state(self, thing: Any) -> None:
        reducer = cloudpickle.Pickler.dispatch_table.get(type(thing))
        state = reducer(thing) if reducer else thing.__reduce_ex__(4)
        if isinstance(state, str):
            self.add(state)
        else:
            self.add(*state[:3], *(each and tuple(each) for each in state[3:5]))

    def _add_definition(self, thing: Any) -> None:
        self.add(thing.__qualname__)
        if not _is_live(thing):
            self.modules[thing.__module__] = None
            self.names.add(thing.__qualname__.partition(".")[0])
            self.add(thing.__module__)
            return
        module = sys.modules.get(thing.__module__ or "")
        if module and _is_unimportable(module):
            self.by_value.add(module)
        if isinstance(thing, _CACHED):
            self.add(thing.__wrapped__)
            return
        self.add(_resolved_annotations(thing))
        if isinstance(thing, type):
            members = {k: x for k, x in vars(thing).items() if k not in _BOOKKEEPING}
            self.add(thing.__bases__, members)
            return
        closure = tuple(cell.cell_contents for cell in thing.__closure__ or ())
        self.add(thing.__code__, thing.__defaults__, thing.__kwdefaults__)
        self.add(tuple(each for each in closure if not _is_bookkeeping(thing, each)))
        if not is_library(thing.__code__.co_filename):
            self.functions.append(thing)
            self.add(vars(thing))
            for name in sorted(_global_names(thing.__code__) & thing.__globals__.keys()):
                self.add(name, "" if name == "__file__" else thing.__globals__[name])

    def _add_code(self, code: types.CodeType) -> None:
        self.names.update(code.co_names)
        self.add(code.co_varnames, code.co_argcount, code.co_kwonlyargcount)
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                self.modules[instruction.argval] = None
            if instruction.opname != "NOP":
                self.add(instruction.opname, instruction.argval)
        self.add(code.co_exceptiontable)


def _is_bookkeeping(function: types.FunctionType, value: Any) -> bool:
    """A library's wrapper may keep a set of what is running."""
    return isinstance(value, set) and is_library(function.__code__.co_filename)


def _global_names(code: types.CodeType) -> set[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {each.argval for each in dis.get_instructions(code) if each.opname in loads}
    return names.union(*(_global_names(x) for x in code.co_consts if isinstance(x, types.CodeType)))


def _resolved_annotations(thing: Any) -> dict[str, Any]:
    """Quoted annotations are replaced, as a worker will not have the names that they mention."""
    own = inspect.get_annotations(thing)
    if any(isinstance(each, str | typing.ForwardRef) for each in own.values()):
        with suppress(NameError, TypeError):
            hints = typing.get_type_hints(thing)
            own = thing.__annotations__ = {name: hints[name] for name in own}
    return own


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves this machine's paths out."""

    script = ""

    def persistent_id(self, thing: Any) -> str | None:
        if thing is dataclasses.MISSING:
            return "missing"
        if thing is _Pickler:
            return "folder"
        return "script" if type(thing) is str and thing and thing == self.script else None

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType) and not is_library(thing.co_filename):
            name = _file_name(thing)
            return _code_in, (_Pickler, name, marshal.dumps(_moved(thing, name)))
        if isinstance(thing, types.CodeType) and os.path.isabs(thing.co_filename):
            return marshal.loads, (marshal.dumps(_moved(thing, "<frozen wrapper>")),)
        if isinstance(thing, _CACHED) and _is_live(thing):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def _file_name(code: types.CodeType) -> str:
    name = os.path.basename(code.co_filename).strip("<>").removesuffix(".py")
    return f"{name}.py" if os.path.isfile(code.co_filename) else f"cell-{name}.py"


def _moved(code: types.CodeType, file: str) -> types.CodeType:
    inner = (_moved(x, file) if isinstance(x, types.CodeType) else x for x in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def _code_in(folder: Path, name: str, code: bytes) -> types.CodeType:
    return _moved(marshal.loads(code), str(folder / name))


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _texts(functions: list[types.FunctionType]) -> dict[str, str]:
    """For tracebacks: the functions' own lines at their numbers, and nothing else of the file."""
    files: dict[str, dict[int, str]] = {}
    for function in functions:
        with suppress(OSError, TypeError):
            lines, first = inspect.getsourcelines(function.__code__)
            files.setdefault(_file_name(function.__code__), {}).update(enumerate(lines, first))
    return {
        name: "".join(lines.get(number, "\n") for number in range(1, max(lines) + 1))
        for name, lines in files.items()
    }


def script_of(thing: Any) -> str:
    module = sys.modules.get(getattr(thing, "__module__", None) or "__main__")
    return getattr(module, "__file__", None) or ""


def snapshot(thing: Any, name: str) -> Snapshot:
    description, buffer = _Description(), io.BytesIO()
    registered = cloudpickle.list_registry_pickle_by_value()
    try:
        description.add(thing)
        for module in description.by_value:
            cloudpickle.register_pickle_by_value(module)
        pickle.dump((sys.version_info[:2], _texts(description.functions)), buffer)
        pickler = _Pickler(buffer)
        pickler.script = script_of(thing)
        pickler.dump(thing)
    except (TypeError, ValueError, AttributeError, RecursionError, pickle.PicklingError) as error:
        raise InputError(
            f"{name} uses something that cannot be sent to a worker ({error}): "
            "make that inside the function"
        ) from error
    finally:
        for added in cloudpickle.list_registry_pickle_by_value() - registered:
            cloudpickle.unregister_pickle_by_value(sys.modules[added])
    if buffer.tell() > MAX_BYTES:
        raise InputError(
            f"{name} uses {buffer.tell() / 1e6:,.0f} MB of global values, and the limit is "
            f"{MAX_BYTES / 1e6:.0f} MB: save them in a file, and take that as a Path argument"
        )
    pickled = base64.b64encode(buffer.getvalue()).decode()
    modules = list(description.modules)
    return Snapshot(pickled, description.hash.hexdigest(), modules, description.names)


def thaw(code: Code) -> Any:
    buffer = io.BytesIO(base64.b64decode(code.pickled))
    version, texts = pickle.load(buffer)
    if version != sys.version_info[:2]:
        raise RunError(f"it came from a script or notebook of Python {version[0]}.{version[1]}")
    folder = copy_folder(code)
    write_copies(folder, texts)
    sys.path.append(str(folder))  # tracebacks name files relative to it
    known = {"missing": dataclasses.MISSING, "folder": folder, "script": place_of(code, SCRIPT)}

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: str) -> Any:
            return known[key]

    return Unpickler(buffer).load()
