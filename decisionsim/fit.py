"""Fit models of choices from Python, and get the result as a data frame."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from decisionsim.common.errors import InputError, RunError, suggest, warn
from decisionsim.contract.task import PEOPLE
from decisionsim.fitting.sessions import FitError
from decisionsim.fitting.trial_model import RowModel
from decisionsim.results.reader import Results
from decisionsim.sweep import planned
from decisionsim.tasks.choices.params import ChoiceTable
from decisionsim.tasks.choices.task import Fit

Model = type[RowModel] | str
_KEYS = {
    **{name: f"env.{name}" for name in ChoiceTable.fields() if name != "data"},
    **{name: f"task.{name}" for name in Fit.fields()},
    **{name: name for name in ("seed", "replicates", "backend", "where")},
}


def fit(
    models: Model | Sequence[Model],
    data: pd.DataFrame | str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    recover: bool = False,
    out: str | Path | None = None,
    **keys: Any,
) -> pd.DataFrame:
    """A row for each participant and model: scores, estimates, and standard errors as ``NAME_se``.

        fit([Learner, "wsls"], frame, {"agent.fix.alpha": 0.5}, id="subjID")
        fit(Learner, frame, pool="group", effects="group + age", out="runs/patients")

    ``data`` is a frame, a file, a folder or a pattern. ``keys`` are ``where``, and those of
    ``task=fit`` and its environment without ``task.`` or ``env.``. ``columns`` maps a model's names
    to the table's columns, or to formulas of them. ``recover`` adds predictive checks and recovery.
    ``attrs["out"]`` is the sweep folder, for ``report``, ``load`` and ``posterior``. A fit that
    failed has its message in ``error``; only if all fail is ``RunError`` raised.
    """
    if unknown := [key for key in keys if key not in _KEYS]:
        raise InputError(f"fit has no keyword {unknown[0]}: {suggest(unknown[0], _KEYS)}")
    given = models if isinstance(models, list | tuple) else [models]
    request = {
        "task": ["fit", "fit_check", "fit_recovery"] if recover else "fit",
        "agent": list(given),
        "env.data": data,
        **{_KEYS[key]: value for key, value in keys.items()},
        **{f"env.columns.{name}": theirs for name, theirs in (columns or {}).items()},
        **(overrides or {}),
    }
    sweep, stopped = planned(request, out=out), None
    try:
        sweep.run()
    except RunError as error:
        stopped = error
        if sweep.plan.id not in (plan.id for plan in sweep.folder.plans()):
            raise
    results = Results(sweep.folder.path, sweep.plan.id)
    fits = _frame(results)
    if stopped:
        rows, catalog = results.cells.of_task("fit"), results.catalog
        if fits["nll"].isna().all() or (catalog.coverage.missing > catalog.failed)[rows].any():
            raise stopped
        warn(str(stopped))
    fits.attrs["out"] = str(sweep.folder.path)
    return fits


def _frame(results: Results) -> pd.DataFrame:
    rows = results.cells.of_task("fit")
    cells = results.cells.frame(rows, results.cells.table.column_names)
    # A key tells rows apart only if it varies among those of one agent.
    varies = cells.groupby("agent").nunique(dropna=False).max() > 1
    varies |= varies.index.str.startswith(PEOPLE)
    keys = [key for key in varies.index[varies] if key not in ("cell_id", "env.participant")]
    fits = cells[["agent", "env.participant", *keys]].rename(
        columns={"env.participant": "participant", "env.condition": "condition"}
    )
    outputs = results.frame([name for name in Fit.outputs if "." not in name], cells=rows)
    fits = fits.join(outputs.set_index("cell"))
    unused = [name for name in ("ibic", "loo", "pareto_k", "nll_se") if fits[name].isna().all()]
    fits = fits.drop(columns=unused)
    counts, flags = ("trials", "missed", "free"), ("at_edge", "converged")
    fits = fits.astype(dict.fromkeys(counts, "Int64") | dict.fromkeys(flags, "boolean"))
    ours = f"{FitError.__module__}.{FitError.__name__}: "
    errors = {x.cell: x.failure.message.removeprefix(ours) for x in results.catalog.failures}
    fits["error"] = pd.Series(errors, dtype=object).reindex(rows)
    estimates = results.frame(["name", "estimate", "se"], "parameters", rows).set_index("cell")
    for name, own in estimates.groupby("name", sort=False):
        column = f"{name}_estimate" if name in fits else name
        fits[column], fits[f"{name}_se"] = own["estimate"], own["se"]
    fits["error"] = fits.pop("error")
    return fits.reset_index(drop=True)
