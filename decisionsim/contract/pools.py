"""Giving each job of a process pool a random stream of its own.

Which process takes a job is a matter of timing, so seeding the processes would not be enough.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.pool import Pool, ThreadPool
from typing import Any, NamedTuple

Seed = Callable[[int, int], None]
"""Takes a key and the job's number. Pools send it by its name."""


class _Seeded(NamedTuple):
    """A function whose calls are numbered."""

    function: Callable[..., Any]
    seed: Seed
    key: int
    unpacks: bool

    def __call__(self, job: tuple[int, Any], /, **keywords: Any) -> Any:
        number, given = job
        self.seed(self.key, number)
        return self.function(*given, **keywords) if self.unpacks else self.function(given)


def seed_jobs(next_key: Callable[[], int | None], seed: Seed) -> None:
    """From now on, pools call ``seed`` before each job, unless ``next_key`` gives None."""

    def wrap(owner: type, name: str, numbered: Callable[..., Any]) -> None:
        method = getattr(owner, name)

        @functools.wraps(method)
        def seeded(pool: Any, *args: Any, **keywords: Any) -> Any:
            if isinstance(pool, ThreadPool) or not (key := next_key()):
                return method(pool, *args, **keywords)
            return numbered(functools.partial(method, pool), key, *args, **keywords)

        setattr(owner, name, seeded)

    def each(method: Any, key: int, /, func: Any, iterable: Any, *args: Any, **more: Any) -> Any:
        return method(_Seeded(func, seed, key, False), enumerate(iterable), *args, **more)

    def star(method: Any, key: int, /, func: Any, iterable: Any, *args: Any, **more: Any) -> Any:
        return method(_Seeded(func, seed, key, True), zip(enumerate(iterable)), *args, **more)

    def apply(method: Any, key: int, /, func: Any, args: Any = (), *rest: Any, **more: Any) -> Any:
        return method(_Seeded(func, seed, key, True), [(0, args)], *rest, **more)

    def submit(method: Any, key: int, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return method(_Seeded(function, seed, key, True), (0, args), **keywords)

    for name in ("map", "map_async", "imap", "imap_unordered"):
        wrap(Pool, name, each)
    for name in ("starmap", "starmap_async"):
        wrap(Pool, name, star)
    wrap(Pool, "apply_async", apply)
    wrap(ProcessPoolExecutor, "submit", submit)
