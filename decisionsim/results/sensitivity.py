"""Sobol indices from a Saltelli design."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import stats

from decisionsim.common.errors import InputError, suggest
from decisionsim.results.cell_frames import group_numbers
from decisionsim.results.loading import open_results
from decisionsim.results.summary import Tally
from decisionsim.results.sweep import Folders

RESAMPLES = 300
COLUMNS = ["parameter", "order", "mean", "low", "high", "n"]


def _indices(values: Any) -> Any:
    """``values[block, point]`` holds the blocks A, B, and A with each column taken from B."""
    blocks = {"f_A": values[None, 0], "f_B": values[None, 1], "f_AB": values[2:, None]}
    result = stats.sobol_indices(func=blocks, n=values.shape[1])
    return np.r_[np.atleast_1d(result.first_order), np.atleast_1d(result.total_order)]


def sobol_table(tally: Tally, rows: Any, design: dict[str, Any], output: str) -> Any:
    """First-order and total indices with bootstrap intervals, per setting of the other axes."""
    keys, results = design["keys"], tally.results
    cells = tally.means().loc[rows]
    ignored = {*keys, *results.sampling_axes(tally.task)}
    by = [
        key
        for key in results.cells.varying(rows)
        if key not in ignored and cells[key].nunique() <= 32
    ]
    points, table = pd.DataFrame(design["points"], columns=keys), []
    for _, group in cells.groupby(group_numbers(cells, by)):
        means = group.groupby(keys)[output].mean().reset_index()
        values = points.merge(means, how="left")[output].to_numpy(float).reshape(len(keys) + 2, -1)
        if np.isnan(values).any() or not np.ptp(values):
            continue
        draws = np.random.default_rng(0).integers(
            values.shape[1], size=(RESAMPLES, values.shape[1])
        )
        limits = np.quantile([_indices(values[:, draw]) for draw in draws], [0.025, 0.975], axis=0)
        names = [(key, order) for order in ("first", "total") for key in keys]
        for name, *numbers in zip(names, _indices(values), *limits, strict=True):
            table.append([*group[by].iloc[0], *name, *numbers, values.shape[1]])
    return pd.DataFrame(table, columns=[*by, *COLUMNS])


def sobol_indices(out: Folders, output: str, *, plan: str = "latest") -> pa.Table:
    """The Sobol indices of ``output``'s cell means. Noise in these means inflates total indices."""
    results = open_results(out, plan)
    design = results.catalog.plans[0].design
    if not design or design["method"] != "saltelli":
        raise InputError("Sobol indices need a sweep with design=saltelli")
    if results.catalog.coverage.missing.any():
        raise InputError("Sobol indices need every point of the design: finish the sweep")
    tally = Tally.of(results, results.tasks[0])
    if output not in tally.moments:
        raise InputError(f"{output} is not a numeric output: {suggest(output, tally.moments)}")
    return pa.Table.from_pandas(sobol_table(tally, tally.rows, design, output))
