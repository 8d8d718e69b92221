"""Finding the random generators that a user's code keeps from one replicate to the next.

Each generator is noted as it is made, so one that is still alive later is kept, whatever holds it.
Its name then decides its stream, and must be the same in every process.
"""

import _thread
import functools
import gc
import random
import re
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import islice, pairwise
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from decisionsim.common.sources import is_library
from decisionsim.contract import seeding

Named = list[tuple[str, Any]]
Members = Callable[[Any], Iterable[tuple[Any, Any]]]

_KINDS = (*seeding.GENERATORS, np.random.BitGenerator, np.random.SeedSequence)
_CACHED = type(functools.cache(int))
_DEEPEST, _MOST_MEMBERS = 5, 1_000
_ADDRESS = re.compile(r" at 0x\w+")


def listen(made: Callable[[Any, FrameType], None], entropy: Callable[[], int | None]) -> None:
    """From now on, call ``made`` with the token of each new generator and the frame that made it.

    ``entropy`` may give the seed for a generator that a user's code makes without one.
    """
    module: Any = np.random.bit_generator
    lock_name = "RLock" if hasattr(module, "RLock") else "Lock"
    new_lock = _thread.RLock if lock_name == "RLock" else module.Lock
    system_bits = module.randbits
    initialise: Any = random.Random.__init__

    def seed_for(frame: FrameType) -> int | None:
        return None if is_library(frame.f_code.co_filename) else entropy()

    def lock() -> Any:  # numpy's compiled classes look up these two functions on each use
        made(token := new_lock(), sys._getframe(1))
        return token

    def bits(count: int) -> int:
        return seed_for(sys._getframe(1)) or int(system_bits(count))

    def __init__(self: random.Random, x: Any = None) -> None:
        frame = sys._getframe(1)
        initialise(self, seed_for(frame) if x is None else x)
        is_for_names = frame.f_globals.get("__name__") == "tempfile"
        if not (is_for_names or isinstance(self, random.SystemRandom)) and isinstance(
            self, Hashable
        ):
            made(self, frame)

    setattr(module, lock_name, lock)
    module.randbits = bits
    random.Random.__init__ = __init__  # type: ignore[method-assign]


def token_of(generator: Any) -> Any:
    """What lives as long as a generator. numpy's take no weak references, but their locks do."""
    if isinstance(generator, random.Random | np.random.SeedSequence):
        return generator
    return seeding.core_of(generator).lock


def alive(tokens: list[weakref.ref[Any]]) -> dict[int, Any]:
    """The generators that have not been thrown away, by their places among ``tokens``."""
    if not any(token() for token in tokens):
        return {}
    gc.collect()
    left = {place: each for place, token in enumerate(tokens) if (each := token())}
    holders = [x for x in (*left.values(), *gc.get_referrers(*left.values())) if _is_generator(x)]
    holders.sort(key=lambda each: isinstance(each, np.random.RandomState))  # it has more state
    by_token = {id(token_of(each)): each for each in holders}
    return {place: by_token[id(each)] for place, each in left.items() if id(each) in by_token}


def in_variables(namespaces: Iterable[Mapping[str, Any]]) -> Named:
    """Those in globals, and in the classes, objects, default arguments and containers there.

    They are named after their variables, so other edits of the file leave their streams alone.
    """
    spaces = list(namespaces)
    own = {space.get("__name__") for space in spaces}
    roots = [(k, x) for space in spaces for k, x in space.items() if not k.startswith("__")]
    found = _walk(roots, lambda value: islice(_variables(value, own), _MOST_MEMBERS), _DEEPEST)
    return [(name, each) for name, each in found if not isinstance(each, np.random.BitGenerator)]


def reachable(roots: Named) -> Named:
    """All that ``roots`` refer to, however indirectly, each named after the way to it."""
    return _walk(roots, _referents, sys.maxsize)


def _walk(level: Named, members: Members, depth: int) -> Named:
    seen: dict[int, Any] = {id(each): each for each in (seeding.NUMPY, seeding.PYTHON)}
    found = []
    while level and depth:
        fresh = {id(value): (name, value) for name, value in level if id(value) not in seen}
        seen |= fresh  # holding a value keeps its id unique
        found += [pair for pair in fresh.values() if _is_generator(pair[1])]
        level = [
            (f"{name}.{key}", member)
            for name, value in fresh.values()
            if not _is_generator(value)
            for key, member in members(value)
        ]
        depth -= 1
    return found


def _is_generator(value: Any) -> bool:
    return issubclass(type(value), _KINDS) and not isinstance(value, random.SystemRandom)


def _variables(value: Any, own: set[Any]) -> Iterable[tuple[Any, Any]]:
    """What ``value`` holds. Modules, and libraries' classes and functions, are not entered."""
    if type(value) in (list, tuple):
        return enumerate(value)
    if type(value) is dict:
        return ((key, x) for key, x in value.items() if isinstance(key, str | int))
    if type(value) is FunctionType and value.__module__ in own:
        return enumerate([*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()])
    if issubclass(type(value), type):
        return vars(value).items() if value.__module__ in own else ()
    if issubclass(type(value), ModuleType | FunctionType) or not type(value).__dictoffset__:
        return ()
    return list(getattr(value, "__dict__", {}).items())


def _referents(value: Any) -> Iterator[tuple[str, Any]]:
    """As the garbage collector sees them. What a cache holds goes by its key, not by its place."""
    kind, held = type(value), gc.get_referents(value)
    pairs: Iterable[tuple[Any, Any]]
    if issubclass(kind, ModuleType | FrameType) or _is_librarys_class(value):
        pairs = ()
    elif issubclass(kind, dict):
        pairs = () if _is_a_modules(value) else list(dict.items(value))
    elif issubclass(kind, list | tuple):
        pairs = enumerate(held[::-1])
    elif kind is np.ndarray:
        pairs = enumerate(value.flat) if value.dtype == object else ()
    elif kind is _CACHED and value.cache_parameters()["maxsize"]:  # each key precedes its result
        pairs = [("function", value.__wrapped__), *_cached_results(held)]
    else:
        attributes = [vars(value)] if kind.__dictoffset__ and not isinstance(value, type) else []
        pairs = ((type(each).__name__, each) for each in (*attributes, *gc.get_referents(value)))
    for key, member in pairs:
        if gc.is_tracked(member) or type(member) in (np.ndarray, dict, tuple):
            yield _ADDRESS.sub("", repr(key)), member


def _cached_results(held: list[Any]) -> list[tuple[Any, Any]]:
    keys = {id(key) for each in held if type(each) is dict for key in each}
    return [(key, result) for key, result in pairwise(held) if id(key) in keys]


def _is_a_modules(names: dict[Any, Any]) -> bool:
    """The globals of what came from a script belong to no module."""
    name = dict.get(names, "__name__")
    module = sys.modules.get(name) if isinstance(name, str) and name != "__main__" else None
    return getattr(module, "__dict__", None) is names


def _is_librarys_class(value: Any) -> bool:
    if not issubclass(type(value), type):
        return False
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    return value.__module__ != "__main__" and (file is None or is_library(file))
