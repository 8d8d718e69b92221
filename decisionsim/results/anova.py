"""``decisionsim.anova``: two-way analysis of variance over a stored sweep."""

import warnings
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError
from decisionsim.results.cell_parameters import group_numbers
from decisionsim.results.comparison import Replicates
from decisionsim.results.loading import one_task, open_results, rows_where
from decisionsim.results.reader import Folders, Plans
from decisionsim.results.summary import Tally, check_keys, check_numeric
from decisionsim.stats import anova as tests


def shares_trials(tally: Tally, axes: tuple[str, str]) -> bool:
    """Whether cells along one of the axes meet the same trials."""
    in_one_world = any(axis.partition(".")[0] not in ("env", "seed") for axis in axes)
    return in_one_world and tally.results.same_trials(tally.task)


def two_way(
    tally: Tally, rows: Ints, output: str, axes: tuple[str, str], *, paired: bool
) -> tuple[pd.DataFrame, int]:
    """The ANOVA table, and how many replicates were left out because some cell lacks them."""
    cells = tally.results.cells.frame(rows, axes)
    a, b = (group_numbers(cells, [axis]) for axis in axes)
    grid = np.full((a.max() + 1, b.max() + 1), -1)
    grid[a, b] = rows
    if (grid >= 0).sum() < len(rows):
        others = [key for key in tally.results.cells.varying(rows) if key not in axes]
        raise InputError(f"{', '.join(others)} also vary: fix them with filter=")
    moments = tally.moments[output].take(grid)
    if grid.min() < 0 or moments.n.min() == 0:
        raise InputError(
            f"an ANOVA needs values of {output} at every combination of {axes[0]} and {axes[1]}: "
            "filter, or finish the sweep"
        )
    if not paired:
        return tests.independent(moments.n, moments.mean, moments.squares, *axes), 0
    replicates = Replicates(tally, rows, output)
    common = reduce(np.intersect1d, map(replicates.numbers, rows.tolist()))
    values = np.column_stack([replicates.values(cell, common) for cell in grid.ravel().tolist()])
    table = tests.repeated(values.reshape(len(common), *grid.shape), *axes)
    return table, int(moments.n.sum()) - values.size


def anova(
    out: Folders,
    output: str,
    first: str,
    second: str,
    *,
    filter: Mapping[str, Any] | None = None,
    plan: Plans = None,
    paired: bool | None = None,
) -> pa.Table:
    """Two-way ANOVA of ``output`` over two axes, in which all cells weigh the same.

    If cells met the same trials, the replicate is a repeated measure. ``paired`` overrides that.
    """
    results = open_results(out, plan)
    check_keys(results, [first, second])
    if first == second:
        raise InputError(f"an ANOVA needs two different axes, not {first} twice")
    rows = rows_where(results, filter or {})
    task = one_task(results, rows)
    check_numeric(results, task, output)
    tally, axes = Tally.of(results, task, [output], rows), (first, second)
    paired = shares_trials(tally, axes) if paired is None else paired
    table, left_out = two_way(tally, rows, output, axes, paired=paired)
    if left_out:
        warnings.warn(f"Left out: {left_out:,} replicates that not every cell has.", stacklevel=2)
    return pa.Table.from_pandas(table)
