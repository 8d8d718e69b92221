"""A progress bar on a terminal, and a line a minute in a log."""

import sys
import time
from typing import Any

LOG_SECONDS = 60


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    def __init__(self, title: str, total: int) -> None:
        self._title, self._total = title, total
        self._due = time.monotonic() + LOG_SECONDS
        self._bar: Any = None
        if sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                "{task.description}",
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                "{task.fields[left]}",
                console=console.Console(stderr=True),
                transient=True,
            )
            self._task = self._bar.add_task(title, total=total, left="")
            self._bar.start()

    def update(self, done: int, seconds_left: float) -> None:
        left = f"about {duration(seconds_left)} left" if seconds_left < float("inf") else ""
        if self._bar:
            self._bar.update(self._task, completed=done, left=left)
        elif time.monotonic() > self._due:
            self._due = time.monotonic() + LOG_SECONDS
            print(
                f"{self._title}: {done:,} of {self._total:,}; {left}", file=sys.stderr, flush=True
            )

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
