"""``decisionsim.sobol_indices``: the sensitivity analysis of a Saltelli design."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.results.cell_parameters import column_of, group_numbers
from decisionsim.results.formatting import settings
from decisionsim.results.loading import open_results
from decisionsim.results.reader import Folders, Plans
from decisionsim.results.summary import Tally, check_numeric
from decisionsim.stats import sobol

BATCHES = 32  # replicates are summed into at most so many, to keep memory to the cells
COLUMNS = ["parameter", "order", "mean", "low", "high", "n"]


def _noise(tally: Tally, rows: Ints, output: str) -> Floats:
    """``[cell, batch]``: what each batch of replicates adds to the error of the cell's mean."""
    moments, batches = tally.moments[output], min(BATCHES, tally.results.catalog.counts[rows].max())
    errors, shares = np.zeros((2, len(rows), batches))
    mean, weight = moments.mean, moments.weight
    for chunk in tally.read(rows, [output]) if batches > 1 else ():
        cell, replicate, values, weights = chunk.present(output, tally.outputs[output])
        at, share = (np.searchsorted(rows, cell), replicate % batches), weights / weight[cell]
        np.add.at(errors, at, share * (values - mean[cell]))
        np.add.at(shares, at, share)
    kept = 1 - (shares**2).sum(axis=1, keepdims=True)  # of the variance, about its own mean
    return np.asarray(errors / np.sqrt(np.where(kept > 1e-9, kept, np.inf)))


def _other_axes(cells: pd.DataFrame, fixed: list[str]) -> list[str]:
    """The keys that vary by themselves, and do not merely follow from the ``fixed`` ones."""
    by: list[str] = []
    for key in sorted(cells.columns.drop(fixed), key=lambda key: cells[key].nunique()):
        known = [*fixed, *by]
        if group_numbers(cells, [*known, key]).max() > group_numbers(cells, known).max():
            by.append(key)
    return [key for key in cells if key in by]


def sobol_table(
    tally: Tally, rows: Ints, design: Mapping[str, Any], output: str
) -> tuple[pd.DataFrame, list[str]]:
    """The indices per setting of the other axes, and why any setting has none."""
    results, keys, rows = tally.results, list(design["keys"]), np.sort(rows)
    varying = results.cells.varying(rows)
    sampling = [key for key in results.sampling_axes(tally.task) if key in varying]
    cells = results.cells.frame(rows, list(dict.fromkeys([*keys, *varying]))).reset_index(drop=True)
    names = [name for name in ("agent", "env") if name in varying]
    by = [*names, *_other_axes(cells, list(dict.fromkeys([*keys, *sampling, *names])))]
    moments = tally.moments[output].take(rows)
    numbers = np.column_stack([moments.mean, _noise(tally, rows, output)])
    points, table, causes = pd.DataFrame(design["points"], columns=keys), [], []
    for _, group in cells.groupby(group_numbers(cells, by)):
        own, where = [key for key in keys if group[key].notna().any()], settings(group[by][:1])
        if not own:
            continue
        if lacking := np.count_nonzero(moments.n[group.index] == 0):
            causes.append(
                f"{lacking:,} of {len(group):,} cells have no value of {output}{where}, and "
                "Sobol indices need every point of the design"
            )
            continue
        point = group_numbers(group, own)
        at = points[own].merge(group[own].assign(point=point).drop_duplicates(), how="left")[
            "point"
        ]
        if at.isna().any():
            causes.append(f"{at.isna().sum():,} points of the design are not in the sweep{where}")
            continue
        values = pd.DataFrame(numbers[group.index]).groupby(point).mean().to_numpy()
        values = values[at.to_numpy(int)].reshape(len(keys) + 2, -1, numbers.shape[1])
        if (found := sobol.indices(values[..., 0], values[..., 1:])) is None:
            causes.append(f"{output} varies no more than its sampling noise{where}")
            continue
        labels = [(key, order) for order in ("first", "total") for key in keys]
        for (key, order), index in zip(labels, found, strict=True):
            if key in own:
                setting = (group[axis].iloc[0] for axis in by)
                table.append([*setting, key, order, *index, values.shape[1]])
    frame = pd.DataFrame(table, columns=[*map(column_of, by), *COLUMNS])
    return frame.astype({column_of(key): cells[key].dtype for key in by}), causes


def sobol_indices(out: Folders, output: str, *, plan: Plans = None) -> pa.Table:
    """The Sobol indices of ``output``'s expected value, from the latest Saltelli design."""
    results = open_results(out, plan)
    designs = [p for p in results.catalog.plans if p.design and p.design["method"] == "saltelli"]
    if not designs or not len(rows := results.cells_of(designs[-1])):
        raise InputError("Sobol indices need a sweep with design=saltelli")
    tasks = [task for task in results.tasks if task in designs[-1].tasks]
    task = next((task for task in tasks if output in results.outputs(task)), tasks[0])
    check_numeric(results, task, output)
    rows = np.intersect1d(rows, results.cells.of_task(task))
    tally = Tally.of(results, task, [output], rows)
    table, causes = sobol_table(tally, rows, designs[-1].design or {}, output)
    if table.empty:
        raise InputError(causes[0] if causes else f"task={task} has none of the design's axes")
    for cause in causes:
        warnings.warn(cause, stacklevel=2)
    return pa.Table.from_pandas(table)
