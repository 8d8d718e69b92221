"""A progress bar on a terminal, a changing line in a notebook, and a line a minute in a log."""

import math
import sys
import time
from typing import Any

from decisionsim.engine.worker_state import Call
from decisionsim.store.labels import numbered

LOG_SECONDS = 60
FIRST_NOTE_SECONDS = 5
"""An overdue replicate is logged this soon after it is noticed."""
COMPILING = "compiling, which only a first run needs"


def duration(seconds: float) -> str:
    """Seconds in words, such as ``4.2 s`` or ``3 min``."""
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def running_line(label: str, call: Call, seconds: float, calls: int = 1) -> str:
    """Names the longest of ``calls`` calls."""
    text = f"running for {duration(seconds)}: {numbered([call[1:]])} of {label}"
    return text if calls == 1 else f"{text}, and {calls - 1:,} more"


class Progress:
    def __init__(self) -> None:
        self._due = time.monotonic() + LOG_SECONDS
        self._note_due, self._has_noted = math.inf, False
        self._bar: Any = None
        self._is_inline = type(sys.stdout).__module__.startswith(("ipykernel", "google.colab"))
        self._line = ""
        if sys.stderr.isatty() and not self._is_inline:
            from rich import console, progress

            self._bar = progress.Progress(
                "Replicates",
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TextColumn("{task.fields[text]}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
            )
            self._task = self._bar.add_task("", total=None, text="")
            self._bar.start()

    def update(
        self, done: int, total: int, seconds_left: float, note: str = "", is_compiling: bool = False
    ) -> None:
        """A ``note`` on an overdue replicate replaces the estimate, which it has made void."""
        estimate = f"about {duration(seconds_left)} left" if seconds_left < math.inf else ""
        text = note or (COMPILING if is_compiling else estimate)
        if self._bar:
            self._bar.update(self._task, completed=done, total=total, text=text)
            return
        if self._is_inline:
            self._show(f"Replicates: {done:,} of {total:,}" + (f"; {text}" if text else ""))
            return
        now, is_first_note = time.monotonic(), bool(note) and not self._has_noted
        if is_first_note:  # a note lapses while its call is interrupted, and is logged when back
            self._note_due = min(self._note_due, now + FIRST_NOTE_SECONDS)
        if now > self._due or (is_first_note and now > self._note_due):
            self._due, self._has_noted = now + LOG_SECONDS, self._has_noted or bool(note)
            print(f"Replicates: {done:,} of {total:,}; {text}", file=sys.stderr, flush=True)

    def _show(self, line: str) -> None:
        """A notebook overwrites a line after a carriage return; rich's bar would need widgets."""
        if line != self._line:
            print(f"\r{line:<{len(self._line)}}", end="", flush=True)
            self._line = line

    def close(self) -> None:
        """Remove the bar or the line."""
        if self._line:  # the summary that follows takes its place
            self._show("")
            print("\r", end="", flush=True)
        if self._bar:
            self._bar.stop()
