"""Means and 95 % intervals per group of cells.

A group's unit is the outermost sampling axis that varies in it. Each unit counts once, as the mean
of its cells' means. Without such an axis each cell counts once, and the unit is the replicate.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.task import Output
from decisionsim.results import estimates
from decisionsim.results.cell_frames import cell_frame
from decisionsim.results.grouping import Grouping
from decisionsim.results.sweep import Results

STATISTICS = pa.schema(
    {"output": pa.string(), "n": pa.int64()}
    | dict.fromkeys(("mean", "sem", "low", "high"), pa.float64())
    | {"across": pa.string(), "replicates": pa.int64(), "failed": pa.int64(), "uneven": pa.bool_()}
)


class Summary(NamedTuple):
    task: str
    by: list[str]
    averaged_over: list[str]
    frame: pd.DataFrame  # the columns of ``by``, then STATISTICS


def numeric_outputs(results: Results, task: str) -> list[str]:
    """Those that a summary shows, other than series."""
    outputs = results.outputs(task).items()
    return [name for name, each in outputs if each.summary and each.is_number and "." not in name]


def check_numeric(results: Results, task: str, name: str) -> None:
    known = [
        key for key, each in results.outputs(task).items() if each.is_number and "." not in key
    ]
    if name not in known:
        hint = suggest(name, known) if known else "it has none"
        raise InputError(f"{name} is not a numeric output of task={task}: {hint}")


def long_frame(grouping: Grouping, found: Mapping[str, Mapping[str, NDArray[Any]]]) -> pd.DataFrame:
    """A row per group and output, from each output's columns, of which one is ``group``."""
    if not found:
        return grouping.labels[:0].join(STATISTICS.empty_table().to_pandas())
    parts = list(found.values())
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    output = np.repeat(np.arange(len(parts)), [len(part["group"]) for part in parts])
    order = np.argsort(columns["group"], kind="stable")
    columns = {name: values[order] for name, values in columns.items()}
    group = columns.pop("group")
    frame = grouping.labels.take(group).reset_index(drop=True)
    frame = frame.assign(
        output=pd.Series(list(found)).array.take(output[order]),
        across=grouping.across.take(group),
        failed=grouping.failed[group],
        **columns,
    )
    others = [name for name in columns if name not in STATISTICS.names]
    return frame[[*grouping.labels, *others, *STATISTICS.names]]


class Tally:
    """Each cell's moments of a task's numeric outputs, indexed as the cell table is."""

    def __init__(self, results: Results, task: str, outputs: Sequence[str] | None = None) -> None:
        self.results, self.task = results, task
        self.rows: Ints = results.cells.of_task(task)
        names = numeric_outputs(results, task) if outputs is None else outputs
        declared, cells = results.outputs(task), len(results.cells.ids)
        self.outputs: dict[str, Output] = {name: declared[name] for name in names}
        self.moments = {k: estimates.empty_moments(v, cells) for k, v in self.outputs.items()}

    @classmethod
    def of(
        cls,
        results: Results,
        task: str,
        outputs: Sequence[str] | None = None,
        cells: Ints | None = None,
    ) -> "Tally":
        tally = cls(results, task, outputs)
        if columns := estimates.columns_for(tally.outputs):
            for cell, chunk in results.stream(
                task, tally.rows if cells is None else cells, columns
            ):
                tally.add(cell, chunk)
        return tally

    def add(self, cell: Ints, chunk: pa.Table) -> None:
        for name, output in self.outputs.items():
            if chunk[name].null_count < len(chunk):
                rows = estimates.rows_of(cell, chunk, {name: output})
                estimates.add_to(self.moments[name], rows, name, output)

    def read(self, cells: Ints, names: Sequence[str]) -> Iterator[estimates.Rows]:
        """The numbers of some cells again."""
        outputs = {name: self.outputs[name] for name in names}
        for cell, chunk in self.results.stream(self.task, cells, estimates.columns_for(outputs)):
            yield estimates.rows_of(cell, chunk, outputs)

    @property
    def repeats_itself(self) -> bool:
        """Whether cells have several replicates, and yet no output ever differs among them."""
        several = [each.squares[each.n > 2] for each in self.moments.values()]
        return any(map(len, several)) and not any(squares.any() for squares in several)

    def means(self) -> pd.DataFrame:
        """A row per cell, indexed as the cell table: its parameters, and its outputs' means."""
        keys = self.results.cells.table.column_names
        means = {k: np.where(m.n > 0, m.mean, np.nan)[self.rows] for k, m in self.moments.items()}
        return cell_frame(self.results, self.rows, keys).assign(**means)

    def grouping(self, by: Sequence[str] | None = None, rows: Ints | None = None) -> Grouping:
        """``rows`` picks cells of the cell table; ``by`` defaults to all but the sampling axes."""
        return Grouping(self.results, self.task, self.rows if rows is None else rows, by)

    def summary(self, grouping: Grouping, outputs: Sequence[str] | None = None) -> Summary:
        """A group with no value of an output has no row for it, unless all its work failed."""
        chosen = {k: v for k, v in self.outputs.items() if outputs is None or k in outputs}
        moments = {name: self.moments[name].take(grouping.rows) for name in chosen}
        place = np.zeros(len(self.results.cells.ids), int)
        place[grouping.rows] = np.arange(len(grouping.rows))

        def read(places: Ints) -> Iterator[estimates.Rows]:
            for rows in self.read(grouping.rows[places], list(chosen)):
                yield rows._replace(cell=place[rows.cell])

        all_failed, found = grouping.is_empty & (grouping.failed > 0), {}
        groups = estimates.estimate_groups(chosen, moments, grouping.layout, len(grouping), read)
        for name, each in groups.items():
            shown = np.flatnonzero((each.cells > 0) | all_failed)
            columns = {**each.columns(), "uneven": grouping.uneven(moments[name].n > 0)}
            found[name] = {"group": shown} | {key: x[shown] for key, x in columns.items()}
        frame = long_frame(grouping, found)
        return Summary(self.task, list(grouping.labels), grouping.averaged_over, frame)
