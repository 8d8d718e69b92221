"""Ranges that decide a fit: many estimates rest on an end that is no limit of their parameter."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.results.cell_parameters import combined, ranks
from decisionsim.results.formatting import shown
from decisionsim.results.reader import Results

MANY = 0.2
"""Of the participants."""
MOST_LINES = 8
MAY_DECIDE = "A range that was searched may decide this comparison."
_COLUMNS = ["parameters.name", "parameters.wider_low", "parameters.wider_high"]


def narrow_ranges(results: Results, cells: Ints | None = None) -> list[str]:
    """A line for each such range, with the one to try, among all fits or those of ``cells``."""
    lines: list[str] = []
    for task in results.tasks:
        outputs, own = results.outputs(task), results.cells.of_task(task)
        is_recovery = "parameters.true" in outputs
        if outputs.keys() >= set(_COLUMNS) and not is_recovery:
            lines += _of_task(results, task, own if cells is None else np.intersect1d(own, cells))
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"The same holds for {len(lines) - MOST_LINES:,} more ranges."]
    return lines


def _of_task(results: Results, task: str, cells: Ints) -> Iterator[str]:
    chunks = list(results.stream_table(task, cells, _COLUMNS))
    if not chunks:
        return
    cell, table = np.concatenate([x for x, _ in chunks]), pa.concat_tables(x for _, x in chunks)
    names, low, high = table[_COLUMNS[0]], *(table[name].to_numpy() for name in _COLUMNS[1:])
    if not (rests := np.isfinite(low)).any():
        return
    agents, apart = ranks(results.cells.take("agent", cells)), results.sampling_axes(task)
    varying = (results.cells.varying(cells[agents == each]) for each in range(agents.max() + 1))
    keys = list({key: None for own in varying for key in own if key not in apart})
    values = {key: results.cells.key_values(key, cell) for key in ("agent", *keys)}
    group = combined(map(ranks, [*values.values(), names.combine_chunks()]), len(cell))
    for number in np.flatnonzero(np.bincount(group, rests) / np.bincount(group) >= MANY):
        (rows,) = (group == number).nonzero()
        agent, *setting = (column[rows[0]].as_py() for column in values.values())
        name = names[rows[0]].as_py()
        pairs = zip(keys, setting, strict=True)
        where = " ".join(f"{key}={shown(value)}" for key, value in pairs if value is not None)
        yield (
            f"{f'{agent} ({where})' if where else agent}: {name} rests on an end of its range for "
            f"{rests[rows].sum():,} of {len(rows):,} participants, and that end is no limit of it. "
            f"Try 'agent.box.{name}=[{np.nanmin(low[rows]):g},{np.nanmax(high[rows]):g}]'."
        )
