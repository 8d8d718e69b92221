"""A summary as tables for a terminal."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from decisionsim.common import cli
from decisionsim.results.cell_frames import group_numbers
from decisionsim.results.summary import Summary
from decisionsim.results.text import UNEVEN, entry, estimate

SHOWN_ROWS = 60
SHOWN_OUTPUTS = 3
SHOWN_STEPS = 5


class Printout:
    """Keeps the little of each piece that is printed: the outputs ``show``, else the first few."""

    def __init__(self, show: Sequence[str] | None, order: Sequence[str]) -> None:
        self._show, self._order = show, {name: at for at, name in enumerate(order)}
        self._tables: dict[tuple[str, ...], tuple[Summary, list[str]]] = {}
        self._more: dict[tuple[str, ...], int] = {}
        self._hidden: dict[tuple[str, ...], list[str]] = {}

    def add(self, piece: Summary) -> None:
        frame = piece.frame
        present = sorted(frame["output"].unique(), key=self._order.__getitem__)
        outputs = [x for x in self._show if x in present] if self._show else present[:SHOWN_OUTPUTS]
        if not outputs:
            return
        frame, keys, name = frame[frame["output"].isin(outputs)], piece.by, (piece.task, "")
        if "step" in frame:
            steps = np.unique(frame["step"])
            shown = steps[np.linspace(0, len(steps) - 1, SHOWN_STEPS).round().astype(int)]
            frame, keys = frame[frame["step"].isin(shown)], [*keys, "step"]
            name = piece.task, outputs[0].partition(".")[0]
        row = group_numbers(frame, keys)
        rows = int(row.max()) + 1
        if name in self._tables:
            self._more[name] += rows
        else:
            frame = frame.assign(row=row)[row < SHOWN_ROWS]
            self._tables[name] = piece._replace(by=keys, frame=frame), outputs
            self._more[name] = max(rows - SHOWN_ROWS, 0)
            self._hidden[name] = [] if self._show else present[SHOWN_OUTPUTS:]

    def print(self) -> None:
        for name, (summary, outputs) in self._tables.items():
            _print(summary, outputs)
            if self._more[name]:
                print(f"... and {self._more[name]:,} more groups, in summary.csv.")
            if hidden := self._hidden[name]:
                names = textwrap.shorten(", ".join(hidden), 200, placeholder=" ...")
                print(f"Further outputs, for --show: {names}")


def _print(summary: Summary, outputs: list[str]) -> None:
    frame = summary.frame
    one_n = frame.groupby("row")["n"].nunique().max() == 1
    counts = [*(["n"] if one_n else []), *(["failed"] if frame["failed"].any() else [])]
    rows = []
    for _, group in frame.groupby("row"):
        found = {row["output"]: _entry(row, with_n=not one_n) for _, row in group.iterrows()}
        labels = [entry(group[key].iloc[0]) for key in summary.by]
        numbers = [f"{group[name].iloc[0]:,}" for name in counts]
        rows.append([*labels, *numbers, *(found.get(name, "") for name in outputs)])
    title = f"{summary.task}: mean [95 % interval across {' or '.join(frame['across'].unique())}]"
    if summary.averaged_over:
        title += f", averaged over {', '.join(summary.averaged_over)}"
    cli.print_table([*summary.by, *counts, *outputs], rows, title)
    if frame["uneven"].any():
        print(f"* {UNEVEN}")


def _entry(row: pd.Series, *, with_n: bool) -> str:
    text = estimate(row["mean"], row["low"], row["high"])
    if with_n:
        text += f" n={row['n']:,}"
    return f"{text} *" if row["uneven"] else text
