"""Finding the files in the working folder that several replicates write."""

import os
from collections import Counter
from contextlib import suppress
from itertools import islice

from decisionsim.contract.code.input_watch import the_watch

LISTED_CALLS = 3
"""A file that changes during each of a worker's first calls is theirs, whoever opened it."""
MOST_FILES = 2_000


class WrittenFiles:
    """A worker's count of the calls that wrote each file. It stops at two."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str]]()
        self._calls = 0
        self._before: dict[str, int] = {}
        self._always: set[str] = set()
        self._news: list[tuple[str, str]] = []

    def before_call(self) -> None:
        """Only the first calls pay for a listing."""
        if self._calls < LISTED_CALLS:
            self._before = _changed_at()

    def after_call(self, task: str) -> None:
        """Note what the watch saw being written, and what the listings show."""
        paths = [*the_watch().written_in_call]
        if self._calls < LISTED_CALLS:
            changed = {path for path, _ in _changed_at().items() - self._before.items()}
            self._always = changed & self._always if self._calls else changed
            self._calls += 1
            paths += [*self._always] * 2 if self._calls == LISTED_CALLS else []
        for path in paths if len(self._counts) < MOST_FILES else ():
            name = os.path.relpath(path)
            is_visible = "/." not in f"/{name}" and "__pycache__" not in name  # nor is ../
            if self._counts.get((task, name), 0) < 2 and is_visible and not name.endswith(".log"):
                self._counts[task, name] += 1
                self._news.append((task, name))

    def take(self) -> list[tuple[str, str]]:
        """A task and a file's name, for each call that was counted since the last time."""
        news, self._news = self._news, []
        return news


def _changed_at() -> dict[str, int]:
    """Of the files in the working folder, but for those that take a command's output."""
    times = {}
    with suppress(OSError), os.scandir(os.getcwd()) as entries:
        for entry in islice(entries, MOST_FILES):
            with suppress(OSError):
                if entry.is_file() and not entry.name.endswith((".out", ".err")):
                    times[entry.path] = entry.stat().st_mtime_ns
    return times


def in_words(title: str, names: list[str]) -> str:
    """What the user is told."""
    return (
        f"Several replicates of {title} write {', '.join(names)}, and so overwrite each other. "
        "If one reads it back, it may get another's. Give each its own folder: the argument "
        "own_folder of a function, or {own_folder} in a command."
    )
