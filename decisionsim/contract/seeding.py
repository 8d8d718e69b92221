"""Random streams, and seeding the generators that a user's code may draw from unasked.

These are numpy's, Python's, numba's and torch's global ones, and any that the code keeps. Left
alone, each worker would start them alike and repeat the others' replicates.
"""

import copy
import pickle
import random
import sys
from collections.abc import Callable, Container, Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
NUMPY: np.random.RandomState = np.random.random.__self__  # type: ignore[attr-defined]
PYTHON: random.Random = random.random.__self__  # type: ignore[attr-defined]
LIBRARIES = ("numba", "torch")
"""They have global generators too, once they are imported."""
_seed_twister = super(random.Random, PYTHON).seed  # without its checks of the type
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


def seed_globals(key: int, replicate: int) -> None:
    """Seed the global generators of numpy, Python, numba and torch."""
    # numpy and numba share an algorithm, so their seeds differ; and from the ``seed`` argument.
    seed = seed_of(key >> 1, replicate) + 2**31
    NUMPY.seed(seed)
    _seed_twister(seed)
    PYTHON.gauss_next = None  # type: ignore[attr-defined]
    if "numba" in sys.modules or "torch" in sys.modules:
        seed_libraries(key, replicate)


def seed_libraries(key: int, replicate: int, libraries: Container[str] = LIBRARIES) -> None:
    """Seed the global generators of those ``libraries`` that have been imported."""
    if (helpers := sys.modules.get("numba._helperlib")) and "numba" in libraries:
        helpers.rnd_seed(helpers.rnd_get_np_state_ptr(), seed_of(key >> 2, replicate))
        helpers.rnd_seed(helpers.rnd_get_py_state_ptr(), seed_of(key >> 3, replicate))
    if (torch := sys.modules.get("torch")) and "torch" in libraries:
        torch.manual_seed(seed_of(key >> 4, replicate))


def seed_kept(key: int, replicate: int, kept: Iterable[tuple[str, Any]]) -> None:
    """Give each generator the stream of its name. It also decides what the generator spawns."""
    for name, each in kept:
        entropy = [key, replicate, *name.encode()]
        if isinstance(each, random.Random):
            each.seed(repr(entropy))
        elif isinstance(each, np.random.SeedSequence):  # it stays, but its children are others
            facts: Any = each.state | {"n_children_spawned": seed_of(key, replicate)}
            type(each).__init__(each, **facts)
        elif isinstance(each, np.random.RandomState) and _is_legacy(each):
            each.seed(np.random.SeedSequence(entropy).generate_state(4))
        else:
            bits = core_of(each)
            bits.__setstate__(type(bits)(entropy).__getstate__())
            if isinstance(each, np.random.RandomState):
                each.set_state(bits.state)  # drops a normal draw that it has kept


def _is_legacy(state: np.random.RandomState) -> bool:
    return isinstance(core_of(state), np.random.MT19937)


def core_of(kept: Any) -> Any:
    """What holds a generator's state: for numpy's, a bit generator that others may share."""
    return getattr(kept, "bit_generator", None) or getattr(kept, "_bit_generator", kept)


def state_of(kept: Any) -> Any:
    """All that a generator's next draws depend on."""
    if isinstance(kept, random.Random):
        return kept.getstate()
    if isinstance(kept, np.random.RandomState):
        return kept.get_state(legacy=False)
    if isinstance(kept, np.random.SeedSequence):
        return kept.state
    state, seeds = core_of(kept).__getstate__()
    return state, copy.copy(seeds)


def restore(kept: Any, state: Any) -> None:
    """Put a generator back to what ``state_of`` gave."""
    if isinstance(kept, random.Random):
        kept.setstate(state)
    elif isinstance(kept, np.random.RandomState):
        kept.set_state(state)
    else:
        core_of(kept).__setstate__((state[0], copy.copy(state[1])))


def library_states() -> list[tuple[Callable[[Any], None], Any]]:
    """The states of numba's and torch's global generators, each after the function that sets it."""
    states: list[tuple[Callable[[Any], None], Any]] = []
    if helpers := sys.modules.get("numba._helperlib"):
        for pointer in (helpers.rnd_get_np_state_ptr(), helpers.rnd_get_py_state_ptr()):
            states.append((partial(helpers.rnd_set_state, pointer), helpers.rnd_get_state(pointer)))
    if torch := sys.modules.get("torch"):
        states.append((torch.set_rng_state, torch.get_rng_state()))
    return states


def global_state(kept: Iterable[tuple[str, Any]] = ()) -> list[Any]:
    """Something that changes whenever one of the generators is drawn from or seeded."""
    states: list[Any] = [PYTHON.getstate(), pickle.dumps(state_of(NUMPY))]
    states += [np.asarray(x).tobytes() if hasattr(x, "shape") else x for _, x in library_states()]
    return states + [pickle.dumps(state_of(each)) for _, each in kept]
