"""Numbers, parameters and summaries as text for people."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from decisionsim.common import cli
from decisionsim.contract.params import show
from decisionsim.results.cell_parameters import combined
from decisionsim.results.group_means import Grouping, SummaryPiece
from decisionsim.store.coverage import distinct

if TYPE_CHECKING:
    import pandas as pd

UNEVEN = "averages over fewer settings than another row does, so the two do not compare."
SHOWN_ROWS = 60
SHOWN_OUTPUTS = 3
SHOWN_STEPS = 5


def number(value: float) -> str:
    """A number with three digits, or whole if it is large."""
    if not math.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def estimate(value: float, low: float = math.nan, high: float = math.nan) -> str:
    """``value [low, high]``, with as many decimals as the interval's width calls for."""
    if not math.isfinite(high - low):
        return number(value)
    if high - low <= 1e-12 * abs(value):
        return f"{value:.6g}"
    decimals = max(0, 1 - math.floor(math.log10(high - low)))
    return f"{value:z,.{decimals}f} [{low:z,.{decimals}f}, {high:z,.{decimals}f}]"


def shown(value: object) -> str:
    """A parameter's value as text."""
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else show(value)


def entry(value: object) -> str:
    """An entry of a pandas frame as text, or '' if it is missing."""
    return "" if _is_missing(value) else shown(value.item() if hasattr(value, "item") else value)


def _is_missing(value: object) -> bool:
    from pandas import isna

    return isna(value) is True


def settings(cells: "pd.DataFrame", most: int = 3) -> str:
    """The first cells' parameters, as `` (a=1 b=2; a=3 b=2)``, or '' if they have none."""
    texts = [
        " ".join(f"{k}={entry(v)}" for k, v in zip(cells, row, strict=True) if not _is_missing(v))
        for row in cells[:most].itertuples(index=False)
    ]
    if not any(texts):
        return ""
    return f" ({'; '.join([*texts, '...'] if len(cells) > most else texts)})"


def labels(
    frame: "pd.DataFrame",
    keys: Sequence[str],
    setting: Callable[[str, str], str] = lambda key, value: f"{key.split('.', 1)[-1]} {value}",
) -> list[str]:
    """Each row's values of ``keys``, as a legend would name them."""

    def name(key: str, value: object) -> str:
        is_choice = key in ("task", "agent", "env")
        return entry(value) if is_choice else setting(key, entry(value))

    @cache
    def label(*row: object) -> str:
        names = (name(k, v) for k, v in zip(keys, row, strict=True) if not _is_missing(v))
        return ", ".join(names) or "null"

    rows = frame[list(keys)].itertuples(index=False) if keys else [()] * len(frame)
    return [label(*row) for row in rows]


_Row = dict[str, dict[str, Any]]
"""For each output, its row of the summary."""


@dataclass
class _Table:
    grouping: Grouping
    outputs: list[str]
    hidden: list[str]  # the other outputs, unless the user chose
    rows: list[_Row]
    more: int  # rows that are not printed


class Printout:
    """Prints a summary in the terminal: the outputs ``show``, or else the first few."""

    def __init__(self, show: Sequence[str] | None, order: Sequence[str]) -> None:
        self._show, self._order = show, {name: at for at, name in enumerate(order)}
        self._tables: dict[tuple[str, ...], _Table] = {}

    def add(self, piece: SummaryPiece) -> None:
        """Keep the rows of ``piece`` that will be printed."""
        names = [piece.outputs[at] for at in np.flatnonzero(np.bincount(piece.output))]
        present = sorted(names, key=self._order.__getitem__)
        outputs = [x for x in self._show if x in present] if self._show else present[:SHOWN_OUTPUTS]
        if not outputs:
            return
        at = np.flatnonzero(np.isin(piece.outputs, outputs)[piece.output])
        keys, name = [piece.group], (piece.grouping.task, "")
        if (step := piece.numbers.get("step")) is not None:
            steps = distinct(step[at])
            steps = steps[np.linspace(0, len(steps) - 1, SHOWN_STEPS).round().astype(int)]
            at = at[np.isin(step[at], steps)]
            keys.append(np.searchsorted(steps, step))
            name = piece.grouping.task, outputs[0].partition(".")[0]
        row = combined((key[at] for key in keys), len(at))
        count = int(row.max()) + 1
        if name in self._tables:
            self._tables[name].more += count
            return
        rows: list[_Row] = [{} for _ in range(min(count, SHOWN_ROWS))]
        for number, each in zip(row[row < SHOWN_ROWS], at[row < SHOWN_ROWS], strict=True):
            numbers = {key: column[each].item() for key, column in piece.numbers.items()}
            rows[number][piece.outputs[piece.output[each]]] = numbers | {"group": piece.group[each]}
        hidden = [] if self._show else present[SHOWN_OUTPUTS:]
        self._tables[name] = _Table(piece.grouping, outputs, hidden, rows, count - len(rows))

    def print(self) -> None:
        """Print a table for each task and series."""
        for table in self._tables.values():
            _print(table)
            if table.more:
                print(f"... and {table.more:,} more groups, in summary.csv.")
            if table.hidden:
                names = textwrap.shorten(", ".join(table.hidden), 200, placeholder=" ...")
                print(f"Further outputs, for --show: {names}")


def _print(table: _Table) -> None:
    grouping, entries = table.grouping, [each for row in table.rows for each in row.values()]
    one_n = all(len({each["n"] for each in row.values()}) == 1 for row in table.rows)
    steps = ["step"] if "step" in entries[0] else []
    counts = [*(["n"] if one_n else []), *(["failed"] if any(x["failed"] for x in entries) else [])]
    rows = []
    for row in table.rows:
        first = next(iter(row.values()))
        keys = [column[first["group"]].as_py() for column in grouping.keys.values()]
        labels = map(shown, [*keys, *(first[name] for name in steps)])
        found = {name: _entry(each, with_n=not one_n) for name, each in row.items()}
        numbers = [f"{first[name]:,}" for name in counts]
        rows.append([*labels, *numbers, *(found.get(name, "") for name in table.outputs)])
    units = dict.fromkeys(grouping.units[grouping.unit[each["group"]]] for each in entries)
    title = f"{grouping.task}: mean [95 % interval across {' or '.join(units)}]"
    if grouping.averaged_over:
        title += f", averaged over {', '.join(grouping.averaged_over)}"
    cli.print_table([*grouping.keys, *steps, *counts, *table.outputs], rows, title)
    if any(each["uneven"] for each in entries):
        print(f"* {UNEVEN}")


def _entry(row: dict[str, Any], *, with_n: bool) -> str:
    text = estimate(row["mean"], row["low"], row["high"])
    if with_n:
        text += f" n={row['n']:,}"
    return f"{text} *" if row["uneven"] else text
