"""Finding the files in the working folder that several replicates write."""

import os
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from decisionsim.contract.code.input_watch import the_watch

LISTED_CALLS = 3
"""A file that changes during each of a worker's first calls is theirs, whoever opened it."""
MOST_FILES = 2_000


class Write(NamedTuple):
    """A replicate has written the file ``name``, which is relative to the working folder."""

    task: str
    name: str
    replicate: tuple[int, int]  # its cell's id, and its number


class WrittenFiles:
    """A worker's record of who wrote each file. Two replicates are enough."""

    def __init__(self) -> None:
        self._writers: dict[str, set[tuple[int, int]]] = {}
        self._listed: list[tuple[int, int]] = []  # the first calls
        self._before: dict[str, int] = {}
        self._always: set[str] = set()
        self._news: list[Write] = []

    def before_call(self) -> None:
        """Only the first calls pay for a listing."""
        if len(self._listed) < LISTED_CALLS:
            self._before = _changed_at()

    def after_call(self, task: str, replicate: tuple[int, int]) -> None:
        """Note what the watch saw being written, and what the listings show."""
        for path in the_watch().written_in_call:
            self._note(task, path, replicate)
        if len(self._listed) < LISTED_CALLS:
            changed = {path for path, _ in _changed_at().items() - self._before.items()}
            self._always = changed & self._always if self._listed else changed
            self._listed.append(replicate)
            for path in self._always if len(self._listed) == LISTED_CALLS else ():
                for each in self._listed:
                    self._note(task, path, each)

    def _note(self, task: str, path: str, replicate: tuple[int, int]) -> None:
        if len(self._writers.get(path, ())) > 1 or len(self._writers) > MOST_FILES:
            return
        self._writers.setdefault(path, set()).add(replicate)
        name = os.path.relpath(path)
        is_visible = "/." not in f"/{name}" and "__pycache__" not in name  # ../ is not
        if is_visible and not name.endswith(".log"):
            self._news.append(Write(task, name, replicate))

    def take(self) -> list[Write]:
        """Those since the last time."""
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
