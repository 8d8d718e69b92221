"""Importing and running a user's code so that all its draws follow from the cell and replicate.

The global generators, and those that the code keeps, are seeded before each replicate. So are the
processes that it starts. What a module draws while it is imported follows from the module's name.
"""

import importlib.util
import os
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.contents import text_digest
from decisionsim.common.sources import is_library
from decisionsim.contract import kept_generators, seeding, setup_cache
from decisionsim.contract.kept_generators import Named, token_of
from decisionsim.contract.task import Cell, Rows

ATTEMPTS = 4
"""Code that keeps further generators in each of so many runs of a replicate always does."""
_MOST_BLOCKS = 2_000
"""Of 624 draws. Beyond them a generator is taken to have been seeded."""
_SEEDING = vars(seeding)

Site = tuple[tuple[int, int], ...]
"""The calls that led to a generator being made."""


class DrawsGlobally(Exception):
    """A call of several replicates drew from a global generator: each must be seeded alone."""


class _Import(NamedTuple):
    tokens: list[weakref.ref[Any]]  # of the generators that it has made
    starts: dict[Any, Any]  # the states of the global generators that were seeded for it


class _Imported(NamedTuple):
    """A module, as its import left it."""

    name: str
    generators: list[tuple[str, Any, Any]]  # with their names and states
    is_late: bool  # a replicate imported it


@cache
def the_seeder() -> "Seeder":
    """Its hooks stay, so a process has one. They change no draw outside imports and replicates."""
    return Seeder()


class Seeder:
    """Makes the imports and calls of one process to users' code."""

    def __init__(self) -> None:
        from decisionsim.contract import pools

        self._stream: tuple[int, int] | None = None  # the key and replicate that are running
        self._children = 0  # streams that have been derived from it
        self._deriving = threading.Lock()
        self._imports: list[_Import] = []  # under way
        self._imported: list[_Imported] = []
        self._is_late = False  # whether a replicate began the imports under way
        self._made: dict[weakref.ref[Any], Site] = {}  # outside imports, and not yet looked for
        self._passing: set[Site] = set()  # no later replicate uses what is made there
        self._adopted: weakref.WeakSet[Any] = weakref.WeakSet()  # tokens of those in ``_late``
        self._late: Named = []  # made outside imports
        self._are_in_parts = False  # whether a task, agent or environment has held any of them
        self._early: dict[Any, Named] = {}  # made by imports, as each kind of cell names them
        self._cell: Cell | None = None
        self._modules: tuple[str, ...] = ()  # of the cell's code
        self._kept: Named = []  # all that the cell may draw from
        self._singly: set[tuple[type, ...]] = set()
        self._forking: int | None = None
        kept_generators.listen(self._note, self._derived_key)
        pools.seed_jobs(self._derived_key, _seed_job)
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        sys.meta_path.insert(0, _AfterImport(self))

    def run(
        self, cell: Cell, replicates: range, needed: Sequence[Rows], modules: tuple[str, ...]
    ) -> Rows:
        """``Task.run``. Raises ``DrawsGlobally`` if the replicates must be asked for one by one.

        ``modules`` are those of the cell's code. A call that makes a generator and keeps it is
        repeated with that one seeded, as it is for all later calls.
        """
        if cell is not self._cell or self._made:
            self._turn_to(cell, modules)
        attempt, first, is_several = 0, replicates.start, len(replicates) > 1
        if is_several and _kinds(cell) in self._singly:
            raise DrawsGlobally
        while True:
            attempt += 1
            self.seed(cell.own_stream, first)
            before = seeding.global_state(self._kept) if is_several else None
            try:
                rows: Rows = cell.task.run(cell, replicates, needed)
            except Exception:
                if not (self._made and self._adopt_after(attempt, cell, first)):
                    raise
            else:
                if not (self._made and self._adopt_after(attempt, cell, first)):
                    break
            finally:
                self._stream = None
        if before:
            after = seeding.global_state(self._kept)
            if before != after or self._children:
                if len(before) == len(after):  # otherwise something has only just been imported
                    self._singly.add(_kinds(cell))
                raise DrawsGlobally
        return rows

    @property
    def has_run(self) -> bool:
        """Whether this process, or one that it was forked from, has been given a cell."""
        return self._cell is not None

    def seed(self, key: int, replicate: int) -> None:
        """Start the streams of one replicate."""
        self._stream, self._children = (key, replicate), 0
        seeding.seed_globals(key, replicate)
        if self._kept:
            seeding.seed_kept(key, replicate, self._kept)

    def seed_library(self, name: str) -> None:
        """For numba or torch, once an import or a replicate has imported it."""
        if self._stream:
            seeding.seed_libraries(*self._stream, [name])

    def _derived_key(self) -> int | None:
        """The next of the running replicate's or import's further streams."""
        with self._deriving:  # two threads must not get the same
            self._children += 1
            return self._stream and _key_of(*self._stream, self._children)

    def _before_fork(self) -> None:
        self._forking = self._derived_key()

    def _after_fork(self) -> None:
        self._deriving = threading.Lock()
        if self._forking:
            self.seed(self._forking, 0)

    def _note(self, token: Any, maker: FrameType) -> None:
        if self._imports:
            if not _is_importing_library(maker):
                self._imports[-1].tokens.append(weakref.ref(token))
        elif maker.f_globals is not _SEEDING and (site := _site(maker)) not in self._passing:
            self._made[weakref.ref(token, self._made.pop)] = site

    def _turn_to(self, cell: Cell, modules: tuple[str, ...]) -> None:
        last, self._cell, self._modules = self._cell, cell, modules
        is_other_code = self._adopted and not (last and _kinds(last) == _kinds(cell))
        if self._made or self._are_in_parts or is_other_code:  # building a cell may make some
            self._adopt(cell)
        self._gather(cell)

    def _gather(self, cell: Cell) -> None:
        key = type(cell.task), self._modules
        if key not in self._early:
            self._early[key] = self._name_early(type(cell.task))
        self._kept = self._early[key] + self._late

    def _name_early(self, task: Any) -> Named:
        """Which modules a replicate has imported so far differs by worker, so those name none."""
        late = {each.name: each.is_late for each in self._imported}
        modules = [name for name in self._modules if name in sys.modules and not late.get(name)]
        own = getattr(getattr(task, "function", task.run), "__globals__", {})
        named = kept_generators.in_variables([own, *(vars(sys.modules[x]) for x in modules)])
        named = [pair for pair in named if token_of(pair[1]) not in self._adopted]
        known = {id(token_of(each)) for _, each in named}
        hidden = [
            (name, each)
            for module in self._imported
            for name, each, _ in module.generators
            if id(token_of(each)) not in known
        ]
        return _told_apart(named) + hidden

    def _adopt(self, cell: Cell) -> dict[Site, list[str]]:
        """Look for the generators made outside imports. Returns the new ones' names."""
        made = {id(token()): site for token, site in self._made.copy().items()}
        roots = _variables_of(self._modules)
        roots += [("setup", setup_cache.results())]
        roots += [("call", getattr(type(cell.task), "call", None))]
        roots += [(f"/{part}", getattr(cell, part)) for part in ("task", "agent", "env")]
        new: dict[Site, list[str]] = {}
        late = {}
        for name, each in kept_generators.reachable(roots):
            token = token_of(each)
            if id(token) in made:
                new.setdefault(made[id(token)], []).append(name)
                self._adopted.add(token)
            if token in self._adopted:
                late[id(token)] = name, each
                self._are_in_parts |= name.startswith("/")
        self._late = _told_apart(late.values())
        self._made.clear()
        self._early.clear()
        return new

    def _adopt_after(self, attempt: int, cell: Cell, replicate: int) -> bool:
        """Returns whether the call has kept a generator that it would find again if repeated."""
        self._stream = None
        sites, known = set(self._made.copy().values()), {name for name, _ in self._late}
        new, own_seed = self._adopt(cell), str(seeding.seed_of(cell.own_stream, replicate))
        self._gather(cell)
        lasting = {
            site
            for site, names in new.items()
            if attempt < ATTEMPTS
            and not (attempt > 1 and known >= set(names))  # each call replaces them
            and not all(own_seed in name for name in names)  # cached for this replicate alone
        }
        self._passing |= sites - lasting
        return bool(lasting)

    @contextmanager
    def importing(self, module: str) -> Iterator[None]:
        """Meanwhile draws follow from the name ``module``, and not from what ran before.

        A module that seeds a global generator itself does so for those that follow it too.
        """
        outer = self._imports[-1] if self._imports else None
        stream, children, libraries = self._stream, self._children, seeding.library_states()
        absent = [name for name in seeding.LIBRARIES if name not in sys.modules]
        saved = {each: seeding.state_of(each) for each in (seeding.NUMPY, seeding.PYTHON)}
        self._stream, self._children = (key := _key_of(module), 0), 0
        if outer:
            saved = {x: saved[x] for x, start in outer.starts.items() if _follows(start, saved[x])}
        for each in saved:
            each.seed(seeding.seed_of(key, 0))
        self._imports.append(begun := _Import([], {x: seeding.state_of(x) for x in saved}))
        if not outer:
            seeding.seed_libraries(key, 0)
            for _, each, state in [x for old in self._imported for x in old.generators]:
                saved[each] = seeding.state_of(each)
                seeding.restore(each, state)
        self._is_late = self._is_late if outer else stream is not None
        known = {id(each) for _, each in self._kept}
        try:
            yield
        finally:
            self._imports.pop()
            self._stream, self._children = stream, children
            made = kept_generators.alive(begun.tokens).items()
            generators = [(f"{module}#{n}", each, seeding.state_of(each)) for n, each in made]
            self._imported.append(_Imported(module, generators, self._is_late))
            self._early.clear()
            for each, state in saved.items():
                if not outer or _follows(begun.starts[each], seeding.state_of(each)):
                    seeding.restore(each, state)
            if not outer:
                for set_state, state in libraries:
                    set_state(state)
                if stream and self._cell:
                    self._gather(self._cell)
                    seeding.seed_libraries(*stream, absent)
                    seeding.seed_kept(*stream, [x for x in self._kept if id(x[1]) not in known])
                else:
                    self._cell = None


class _AfterImport:
    """An import hook that seeds numba and torch as soon as they are there."""

    def __init__(self, seeder: Seeder) -> None:
        self._seeder, self._is_finding = seeder, False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name not in seeding.LIBRARIES or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                self._seeder.seed_library(name)

            spec.loader.exec_module = exec_module
        return spec


def _seed_job(key: int, number: int) -> None:
    """In a pool's process. One that was spawned, not forked, has noted no generators."""
    the_seeder().seed(key, number)
    if not the_seeder().has_run:
        seeding.seed_kept(key, number, _in_users_modules(len(sys.modules)))


@lru_cache(maxsize=1)
def _in_users_modules(count: int) -> Named:
    """Looked for again whenever the ``count`` of modules changes."""
    files = {name: getattr(each, "__file__", None) for name, each in sys.modules.copy().items()}
    own = sorted(name for name, file in files.items() if file and not is_library(file))
    return _told_apart(kept_generators.reachable(_variables_of(own)))


def _variables_of(modules: Iterable[str]) -> Named:
    spaces = {name: vars(sys.modules[name]) for name in modules if name in sys.modules}
    return [
        (f"{module}:{name}", value)
        for module, space in spaces.items()
        for name, value in space.items()
        if not name.startswith("__")
    ]


def _key_of(*parts: object) -> int:
    return int(text_digest(repr(parts))[:15], 16) | 1 << 60


def _kinds(cell: Cell) -> tuple[type, ...]:
    return type(cell.task), type(cell.agent), type(cell.env)


def _told_apart(named: Iterable[tuple[str, Any]]) -> Named:
    """Two generators of one name would give the same draws."""
    counts: Counter[str] = Counter()
    apart = []
    for name, each in named:
        apart.append((f"{name}#{counts[name]}" if counts[name] else name, each))
        counts[name] += 1
    return apart


def _site(frame: FrameType | None) -> Site:
    calls = []
    while frame and frame.f_code is not Seeder.run.__code__:
        calls.append((id(frame.f_code), frame.f_lasti))
        frame = frame.f_back
    return tuple(calls)


def _is_importing_library(frame: FrameType | None) -> bool:
    while frame and is_library(frame.f_code.co_filename):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def _follows(start: Any, state: Any) -> bool:
    """Whether draws alone lead from one state of a Mersenne twister to the other."""
    first, last = (
        np.array(each[1][:-1] if type(each) is tuple else each["state"]["key"], np.uint32)
        for each in (start, state)
    )
    twister = np.random.MT19937(0)
    twister.state = {"bit_generator": "MT19937", "state": {"key": first, "pos": len(first)}}
    for _ in range(_MOST_BLOCKS):
        if np.array_equal(twister.state["state"]["key"], last):
            return True
        twister.random_raw(len(first), output=False)
    return False
