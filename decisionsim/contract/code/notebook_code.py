"""Pickling functions and classes that live only in a script or a notebook.

Values that the script has assigned in the user's modules travel with them. This machine's paths and
secrets do not.
"""

import base64
import dataclasses
import functools
import importlib
import inspect
import io
import marshal
import os
import pickle
import sys
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from decisionsim.common.errors import InputError, RunError
from decisionsim.common.privacy import masked, secret_variables
from decisionsim.common.sources import is_library
from decisionsim.contract import secrets
from decisionsim.contract.code import stored_data
from decisionsim.contract.code.frozen import (
    SCRIPT,
    Code,
    copy_folder,
    place_of,
    write_copies,
)
from decisionsim.contract.code.object_digest import (
    CACHED,
    PLAIN,
    Description,
    Named,
    Place,
    is_live,
)
from decisionsim.contract.seeding import NUMPY, PYTHON

MAX_BYTES = 50_000_000

_SINGLETONS = {"missing": dataclasses.MISSING, "numpy": NUMPY, "random": PYTHON}
_SINGLETONS |= {"environ": os.environ, "environb": os.environb}
"""A worker has its own of each."""
_UNSENDABLE = (TypeError, ValueError, AttributeError, RecursionError, pickle.PicklingError)


class Changes(NamedTuple):
    """How the caller's modules differ from their files."""

    assignments: list[tuple[Place, Any]] = []
    imported: list[str] = []  # before the assignments, which did not reach what they copied
    unchanged: dict[int, Place] = {}  # by their ids, objects that must not be copied


_NO_CHANGES = Changes()


class PickledCode(NamedTuple):
    pickled: str
    digest: str
    modules: list[str]  # that it imports
    names: set[str]  # that it may use in them
    notes: dict[str, list[str]]  # on the data that it holds


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves this machine's paths and secrets out."""

    def __init__(
        self,
        file: io.BytesIO,
        script: str = "",
        known: Mapping[int, Place] = {},
        cut: Mapping[int, Any] = {},
    ) -> None:
        super().__init__(file)
        self.script, self._known, self._cut = script, known, cut
        self._secrets = secret_variables()
        self._own_words = {"secret", "variable", *self._secrets.values()}
        self._singletons = {id(each): name for name, each in _SINGLETONS.items()}
        self._sets: dict[int, tuple[Any, Any]] = {}

    def persistent_id(self, thing: Any) -> Any:
        if id(thing) in self._singletons:
            return self._singletons[id(thing)]
        if id(thing) in self._known:
            return "variable", self._known[id(thing)]
        is_text = type(thing) in (str, bytes) and thing not in self._own_words
        if is_text and (rest := secrets.cut_out(thing, self._secrets)):
            return "secret", *rest
        if type(thing) in (set, frozenset) and all(map(_is_plain, thing)):
            # The order of filling a set shows in its own, and here it differs from run to run.
            key = "set", len(self._sets), type(thing), sorted(thing, key=repr)
            return self._sets.setdefault(id(thing), (key, thing))[0]
        if thing is _Pickler:
            return "folder"
        return "script" if type(thing) is str and thing and thing == self.script else None

    def reducer_override(self, thing: Any) -> Any:
        if self._cut.get(id(thing), thing) is not thing:
            return self._cut[id(thing)].__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        if isinstance(thing, types.CodeType) and not is_library(thing.co_filename):
            name = _file_name(thing)
            return _code_in, (_Pickler, name, marshal.dumps(_moved(thing, name)))
        if isinstance(thing, types.CodeType) and os.path.isabs(thing.co_filename):
            return marshal.loads, (marshal.dumps(_moved(thing, "<frozen wrapper>")),)
        if type(thing) is functools.cached_property:  # in Python 3.11, it holds a lock
            return functools.cached_property, (thing.func,), {"attrname": thing.attrname}
        if isinstance(thing, typing.ForwardRef):  # from Python 3.14 on, it holds all the globals
            return typing.ForwardRef, (thing.__forward_arg__,)
        if isinstance(thing, types.ModuleType) and type(thing) is not types.ModuleType:
            return importlib.import_module, (thing.__name__,)
        if isinstance(thing, CACHED) and is_live(thing):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def _is_plain(value: Any) -> bool:
    return type(value) in PLAIN or (type(value) is tuple and all(map(_is_plain, value)))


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
        name: masked("".join(lines.get(number, "\n") for number in range(1, max(lines) + 1)))
        for name, lines in files.items()
    }


def script_of(thing: Any) -> str:
    """The file that defines it; nothing for a notebook's."""
    module = sys.modules.get(getattr(thing, "__module__", None) or "__main__")
    return getattr(module, "__file__", None) or ""


def _value_at(place: Place) -> Any:
    return functools.reduce(getattr, place[1:], importlib.import_module(place[0]))


def _assign(place: Place, value: Any) -> None:
    setattr(_value_at(place[:-1]), place[-1], value)


def _last(*values: Any) -> Any:
    return values[-1]


class _Call:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> Any:
        return self._reduced


def can_be_sent(value: Any) -> bool:
    """Whether a plan could hold it."""
    try:
        _Pickler(buffer := io.BytesIO()).dump(value)
    except _UNSENDABLE:
        return False
    return buffer.tell() <= MAX_BYTES


def snapshot(thing: Any, name: str, changes: Changes = _NO_CHANGES) -> PickledCode:
    """``thing`` as a plan holds it. Unpickling it first makes the ``changes``."""
    assignments, imported, known = changes if changes.assignments else _NO_CHANGES
    script = "" if isinstance(thing, Named) else script_of(thing)
    description, buffer = Description(known, secrets.guessable()), io.BytesIO()
    registered = cloudpickle.list_registry_pickle_by_value()
    for place, value in assignments:
        if not can_be_sent(value):
            raise InputError(
                f"{'.'.join(place)} differs from what its file sets, and cannot be sent to a "
                "worker: set it in the file, or make it an argument"
            )
    try:
        with description.variable(f"the arguments of {name}"):
            description.add(thing)
        for place, value in assignments:
            description.add(place)
            with description.variable(".".join(place)):
                description.add(value)
        for module in description.by_value:
            cloudpickle.register_pickle_by_value(module)
        for each, _, resolved in description.annotated:
            each.__annotations__ = resolved
        pickle.dump((sys.version_info[:2], _texts(description.functions)), buffer)
        steps = [_Call(_value_at, (module,)) for module in imported]
        steps += [_Call(_assign, *each) for each in assignments]
        last = _Call(_value_at, tuple(thing)) if isinstance(thing, Named) else thing
        cut = description.frames_cut()
        _Pickler(buffer, script, known, cut).dump(_Call(_last, *steps, last) if steps else last)
    except _UNSENDABLE as error:
        raise InputError(
            f"{name} uses something that cannot be sent to a worker ({error}): "
            "make that inside the function"
        ) from error
    finally:
        for each, written, _ in description.annotated:
            each.__annotations__ = written
        for added in cloudpickle.list_registry_pickle_by_value() - registered:
            cloudpickle.unregister_pickle_by_value(sys.modules[added])
    if buffer.tell() > MAX_BYTES:
        raise InputError(
            f"{name} uses {buffer.tell() / 1e6:,.0f} MB of global values, and the limit is "
            f"{MAX_BYTES / 1e6:.0f} MB: save them in a file, and take that as a Path argument"
        )
    secrets.refuse_in_bytes(buffer.getvalue(), name)
    pickled = base64.b64encode(buffer.getvalue()).decode()
    notes = stored_data.notices(name, description.variables, cut)
    modules = list(description.modules)
    return PickledCode(pickled, description.hash.hexdigest(), modules, description.names, notes)


def thaw(code: Code) -> Any:
    """What ``snapshot`` took, for running it."""
    from decisionsim.contract.seeder import the_seeder

    version, texts = pickle.loads(base64.b64decode(code.pickled))
    if version != sys.version_info[:2]:
        raise RunError(f"it came from a script or notebook of Python {version[0]}.{version[1]}")
    folder = copy_folder(code)
    write_copies(folder, texts)
    sys.path.append(str(folder))  # tracebacks name files relative to it
    with the_seeder().importing(code.target):
        return unpickled(code.pickled, folder, place_of(code, SCRIPT))


def unpickled(pickled: str, folder: Path = Path(), script: str = "") -> Any:
    """``folder`` has the texts of its functions, and ``script`` is their ``__file__``."""
    buffer = io.BytesIO(base64.b64decode(pickled))
    pickle.load(buffer)  # the version and the texts
    known: dict[Any, Any] = {**_SINGLETONS, "folder": folder, "script": script}

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            is_ours = module == "decisionsim.contract.code.live"  # this module's name in format 2
            return super().find_class(__name__ if is_ours else module, name)

        def persistent_load(self, key: Any) -> Any:
            if isinstance(key, str):
                return known[key]
            if key[0] == "variable":
                return _value_at(key[1])
            if key[0] == "secret":
                return secrets.put_back(*key[1:])
            _, number, kind, members = key
            return known.setdefault(number, kind(members))

    return Unpickler(buffer).load()
