"""Means and 95 % intervals per group, from one pass over the rows.

A group's unit is the outermost sampling axis that varies in it. Each unit counts once, as the mean
of its cells' means, and the interval is Student's across units. Without such an axis the unit is
the replicate, and a proportion within one cell has Wilson's interval.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from decisionsim.common.errors import InputError, suggest
from decisionsim.results.cell_frames import cell_frame, group_numbers
from decisionsim.results.sweep import Results
from decisionsim.stats.intervals import interval
from decisionsim.stats.moments import Moments, WeightedMoments, floats

STATISTICS = ["output", "n", "mean", "sem", "low", "high", "across", "replicates"]


class Summary(NamedTuple):
    task: str
    by: list[str]
    averaged_over: list[str]
    frame: Any  # the columns of ``by``, then STATISTICS


def numeric_outputs(results: Results, task: str) -> list[str]:
    return [
        name
        for name, output in results.outputs(task).items()
        if output.summary and output.type not in ("str", "bytes") and "." not in name
    ]


class Tally:
    """Each cell's moments of each numeric output of a task."""

    def __init__(self, results: Results, task: str) -> None:
        self.results, self.task = results, task
        self.rows = results.cells.of_task(task)
        cells = len(results.cells.ids)
        self._weights = {name: output.weight for name, output in results.outputs(task).items()}
        self.moments: dict[str, Any] = {
            name: WeightedMoments(cells) if self._weights[name] else Moments(cells)
            for name in numeric_outputs(results, task)
        }

    def add(self, cell: Any, chunk: pa.Table) -> None:
        for name, moments in self.moments.items():
            if chunk[name].null_count < len(chunk):
                moments.add(
                    cell, *(floats(chunk[key]) for key in (name, self._weights[name]) if key)
                )

    @classmethod
    def of(cls, results: Results, task: str) -> "Tally":
        tally = cls(results, task)
        for cell, chunk in results.stream(task, tally.rows, list(tally.moments)):
            tally.add(cell, chunk)
        return tally

    def means(self) -> Any:
        """A row per cell, indexed as the cell table: its parameters, and its outputs' means."""
        keys = self.results.cells.table.column_names
        means = {k: np.where(m.n > 0, m.mean, np.nan)[self.rows] for k, m in self.moments.items()}
        return cell_frame(self.results, self.rows, keys).assign(**means)

    def summary(
        self, by: Sequence[str] | None = None, rows: Any = None, outputs: Sequence[str] = ()
    ) -> Summary:
        """``rows`` picks cells of the cell table; ``by`` defaults to all but the sampling axes."""
        rows = self.rows if rows is None else np.asarray(rows)
        varying = self.results.cells.varying(rows)
        sampling = [key for key in self.results.sampling_axes(self.task) if key in varying]
        by = [key for key in varying if key not in sampling] if by is None else list(by)
        cells = cell_frame(self.results, rows, list(dict.fromkeys([*by, *sampling])))
        group = group_numbers(cells, by)
        labels = cells[by].iloc[np.unique(group, return_index=True)[1]].reset_index(drop=True)

        across, unit = np.full(len(labels), "replicates", object), np.zeros(len(rows), int)
        for key in reversed(sampling):  # so that the outermost has the last word
            level = group_numbers(cells, [key])
            varies = pd.Series(level).groupby(group).nunique().to_numpy() > 1
            across[varies], unit = key, np.where(varies[group], level, unit)
        frames = []
        for name in outputs or self.moments:
            statistics = self._statistics(name, rows, group, unit, across != "replicates")
            frame = labels.assign(output=name, across=across, **statistics)
            frames.append(frame[frame["n"] > 0])
        frame = pd.concat(frames or [labels[:0].reindex(columns=[*by, *STATISTICS])])
        frame = frame.sort_index(kind="stable").reset_index(drop=True)[[*by, *STATISTICS]]
        return Summary(self.task, by, [key for key in varying if key not in by], frame)

    def _statistics(self, name: str, rows: Any, group: Any, unit: Any, pooled: Any) -> Any:
        moments, groups = self.moments[name], len(pooled)
        filled = moments.n[rows] > 0
        rows, group, unit = rows[filled], group[filled], unit[filled]
        n, mean = moments.n[rows], moments.mean[rows]
        replicates, cells = np.bincount(group, n, groups), np.bincount(group, minlength=groups)

        levels = unit.max(initial=0) + 1
        units, which = np.unique(group * levels + unit, return_inverse=True)
        by_unit = Moments(groups)
        by_unit.add(units // levels, np.bincount(which, mean) / np.bincount(which))
        overall = np.bincount(group, mean * (n / replicates[group]), groups)
        spread = moments.squares[rows] + n * (mean - overall[group]) ** 2

        count = np.where(pooled, by_unit.n, replicates)
        centre = np.where(pooled, by_unit.mean, overall)
        squares = np.where(pooled, by_unit.squares, np.bincount(group, spread, groups))
        is_share = self.results.outputs(self.task)[name].type in ("proportion", "bool")
        binary = np.bincount(group, ~moments.binary[rows], groups) == 0
        wilson = is_share & binary & ~pooled & (cells == 1) & (count > 1)
        sem, low, high = interval(count, centre, squares, wilson)
        if is_share:
            low, high = np.clip(low, 0, 1), np.clip(high, 0, 1)
        whole = {"n": count.astype(int), "replicates": replicates.astype(int)}
        return whole | {"mean": centre, "sem": sem, "low": low, "high": high}


def check_keys(results: Results, by: Sequence[str] | None) -> None:
    names = results.cells.table.column_names
    for key in by or ():
        if key not in names:
            raise InputError(f"cannot group by {key}: {suggest(key, names)}")


def combine(summaries: Sequence[Summary]) -> pa.Table:
    """One long table for all tasks."""
    keys = dict.fromkeys(["task", *(key for summary in summaries for key in summary.by)])
    frames = [summary.frame.assign(task=summary.task) for summary in summaries]
    frame = pd.concat(frames, ignore_index=True)[[*keys, *STATISTICS]]
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
