"""Seeding the generators that a user's code may draw from without being handed them.

These are numpy's, Python's, numba's and torch's global ones, and any that a module keeps in a
variable. Left alone, each worker would start them alike and repeat the others' replicates.
"""

import random
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_DEEPEST, _MOST_MEMBERS = 5, 1_000
_GOLDEN = 0x9E3779B1
_REMEMBERED = 8192  # replicates; later ones would be forgotten before the next cell came


def _entropy(key: int, replicate: int) -> Any:
    if 2**32 <= key < 2**64 and 0 <= replicate < 2**32:  # numpy's own words, in half the time
        return np.array([key & 0xFFFFFFFF, key >> 32, replicate], np.uint32)
    return [key, replicate]


def generator(key: int, replicate: int) -> np.random.Generator:
    """numpy's generator for one replicate of a stream, such as ``cell.world_stream()``."""
    return np.random.Generator(np.random.PCG64(_entropy(key, replicate)))


class _SharedSeeds(np.random.SeedSequence):
    """Remembers the state that it gave, which takes most of the time of making a generator."""

    _given: Any = None, None

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if self._given[0] != (n_words, dtype):
            self._given = (n_words, dtype), super().generate_state(n_words, dtype)
        return self._given[1].copy()


@lru_cache(maxsize=_REMEMBERED)
def _shared_seeds(key: int, replicate: int) -> _SharedSeeds:
    return _SharedSeeds(_entropy(key, replicate))


def shared_generator(key: int, replicate: int) -> np.random.Generator:
    """``generator``, but quicker for a stream that many cells take in turn, unless one spawns."""
    if replicate < _REMEMBERED and not (seeds := _shared_seeds(key, replicate)).n_children_spawned:
        return np.random.Generator(np.random.PCG64(seeds))
    return generator(key, replicate)


def seed_of(key: int, replicate: int) -> int:
    """A seed of 31 bits, which every library takes. No two replicates of a cell share one."""
    return (key + replicate * _GOLDEN) % 2**31


def kept_generators(namespaces: Iterable[Mapping[str, Any]]) -> list[tuple[str, Any]]:
    """Those in globals, and in the classes, objects, default arguments and containers there."""
    spaces = list(namespaces)
    own = {space.get("__name__") for space in spaces}
    level = [(k, x) for space in spaces for k, x in space.items() if not k.startswith("__")]
    found: dict[int, tuple[str, Any]] = {}
    seen = {id(np.random.random.__self__), id(random.random.__self__)}  # type: ignore[attr-defined]
    for _ in range(_DEEPEST):
        fresh = {id(value): (name, value) for name, value in level if id(value) not in seen}
        seen |= fresh.keys()
        found |= {k: pair for k, pair in fresh.items() if issubclass(type(pair[1]), GENERATORS)}
        level = [
            (f"{name}.{key}", member)
            for name, value in fresh.values()
            for key, member in islice(_members(value, own), _MOST_MEMBERS)
        ]
    return [pair for pair in found.values() if not isinstance(pair[1], random.SystemRandom)]


def _members(value: Any, own: set[Any]) -> Iterable[tuple[Any, Any]]:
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


def seed_globals(key: int, replicate: int, kept: Iterable[tuple[str, Any]] = ()) -> None:
    # numpy and numba share an algorithm, so their seeds differ; and from the ``seed`` argument.
    seed = seed_of(key >> 1, replicate) + 2**31
    np.random.seed(seed)
    random.seed(seed)
    if helpers := sys.modules.get("numba._helperlib"):
        helpers.rnd_seed(helpers.rnd_get_np_state_ptr(), seed_of(key >> 2, replicate))
        helpers.rnd_seed(helpers.rnd_get_py_state_ptr(), seed_of(key >> 3, replicate))
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed_of(key >> 4, replicate))
    for name, each in kept:
        entropy = [key, replicate, *name.encode()]
        if isinstance(each, np.random.Generator):
            each.bit_generator.state = type(each.bit_generator)(entropy).state
        elif isinstance(each, np.random.RandomState):
            each.seed(np.random.SeedSequence(entropy).generate_state(4))
        else:
            each.seed(repr(entropy))


def global_state(kept: Iterable[tuple[str, Any]] = ()) -> list[Any]:
    """Something that changes whenever one of the generators is drawn from or seeded."""
    states: list[Any] = [random.getstate(), _legacy_state(np.random)]
    if helpers := sys.modules.get("numba._helperlib"):
        pointers = helpers.rnd_get_np_state_ptr(), helpers.rnd_get_py_state_ptr()
        states += map(helpers.rnd_get_state, pointers)
    for _, each in kept:
        if isinstance(each, np.random.Generator):
            states.append(repr(each.bit_generator.state))
        else:
            states.append(
                each.getstate() if isinstance(each, random.Random) else _legacy_state(each)
            )
    return states


def _legacy_state(source: Any) -> tuple[Any, ...]:
    _, words, *rest = source.get_state()
    return words.tobytes(), *rest
