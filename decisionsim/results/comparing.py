"""Comparing agents within a stored sweep."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from decisionsim.common.errors import InputError
from decisionsim.results.cell_frames import cell_frame, group_numbers
from decisionsim.results.loading import open_results, rows_where
from decisionsim.results.sweep import Folders, Results
from decisionsim.stats.anova import anova_of
from decisionsim.stats.inference import Comparison, compare_samples, required_n


def is_agent_key(key: str) -> bool:
    return key.partition(".")[0] == "agent"


def _one_task(results: Results, rows: Any) -> str:
    tasks = set(results.cells.table["task"].take(rows).to_pylist())
    if len(tasks) != 1:
        raise InputError(f"the filter must leave cells of one task, but leaves {len(tasks)} tasks")
    return str(tasks.pop())


def compare_cells(results: Results, output: str, first: Any, second: Any) -> Any:
    """Cells ``first`` against ``second``: a row for each setting of the other axes."""
    rows = np.union1d(first, second)
    task = _one_task(results, rows)
    within = [results.cells.varying(side) for side in (first, second)]
    varying = results.cells.varying(rows)
    cells = cell_frame(results, rows, varying)
    sampling = [key for key in results.sampling_axes(task) if key in within[0] + within[1]]
    by = [key for key in varying if key in within[0] + within[1] and key not in sampling]
    # A side that lacks an axis, as a habit lacks a budget, is compared at each of its values.
    shared = [key for key in by if key in within[0] and key in within[1]]
    same_world = not any(key.startswith(("env", "seed")) for key in set(varying) - {*by, *sampling})
    same_trials = same_world and results.plan_of(task).tasks[task]["same_trials"]

    values = results.frame(["replicate", output], cells=rows).dropna().astype({output: float})
    values = values.join(cells[sampling[:1]], on="cell")
    by_cell = dict(list(values.groupby("cell")))

    def sample(chosen: Any) -> Any:
        found = pd.concat([by_cell[cell] for cell in chosen if cell in by_cell] or [values[:0]])
        if sampling:
            return found.groupby([sampling[0], "cell"])[output].mean().groupby(level=0).mean()
        return found.set_index("replicate")[output]

    def settings(side: Any, keys: list[str]) -> dict[int, list[Any]]:
        """By the setting of the shared axes, the side's groups of cells."""
        part = cells.loc[side].assign(shared=pd.Series(group_numbers(cells, shared), rows))
        groups: dict[int, list[Any]] = {}
        for _, group in part.groupby(group_numbers(part, [key for key in by if key in keys])):
            groups.setdefault(group["shared"].iloc[0], []).append(group.index)
        return groups

    table, seconds = [], settings(second, within[1])
    for setting, groups in settings(first, within[0]).items():
        for ours, theirs in ((a, b) for a in groups for b in seconds.get(setting, ())):
            x, y = sample(ours), sample(theirs)
            if paired := same_world if sampling else same_trials:
                x, y = x.align(y, join="inner")
            if min(len(x), len(y)) > 1:
                result = compare_samples(x, y, paired=paired)
                needed = required_n(result.d_paired if paired else result.d_pooled, paired=paired)
                labels = [cells.at[(ours if key in within[0] else theirs)[0], key] for key in by]
                table.append([*labels, sampling[0] if sampling else "replicates", *result, needed])
    frame = pd.DataFrame(table, columns=[*by, "across", *Comparison._fields, "n_for_power"])
    return frame.astype({"n_for_power": "Int64"})


def compare(
    out: Folders,
    output: str,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    *,
    plan: str | None = None,
) -> pa.Table:
    """``output`` in the cells that match ``first``, minus that in those that match ``second``.

    There is a row for each setting of the other axes. The test is paired across maps or
    participants if these vary, paired across replicates if both sides met the same trials, and
    Welch's otherwise. ``n_for_power`` is the sample size that gives 80 % power at this effect.
    """
    results = open_results(out, plan)
    sides = [rows_where(results, wanted) for wanted in (first, second)]
    for rows, wanted in zip(sides, (first, second), strict=True):
        if not len(rows):
            raise InputError(f"no cell matches {dict(wanted)}")
    if len(np.intersect1d(*sides)):
        raise InputError("some cells match both sides of the comparison")
    return pa.Table.from_pandas(compare_cells(results, output, *sides), preserve_index=False)


def anova(
    out: Folders,
    output: str,
    first: str,
    second: str,
    *,
    filter: Mapping[str, Any] | None = None,
    plan: str | None = None,
) -> pa.Table:
    """Two-way ANOVA of ``output`` over two axes, with replicates as independent observations."""
    results = open_results(out, plan)
    rows = rows_where(results, filter or {})
    _one_task(results, rows)
    frame = results.frame([first, second, output], cells=rows)
    if (frame.groupby([first, second])["cell"].nunique() > 1).any():
        others = [key for key in results.cells.varying(rows) if key not in (first, second)]
        raise InputError(f"{', '.join(others)} also vary: fix them with filter=")
    return pa.Table.from_pandas(anova_of(frame, output, first, second))
