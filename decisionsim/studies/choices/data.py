"""A sweep's fits, parted into settings. Within one, only models and participants differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from decisionsim.contract.task import PEOPLE
from decisionsim.reporting import Sweep, entry
from decisionsim.results.group_fits import group_cells
from decisionsim.studies.recovery import RecoverySection

TASKS = ("fit", "fit_check", "fit_recovery")
WITHIN = ("env.participant", "task.generator", "task.dataset")
_NO_SETTING = ("task", "agent", "env", "cell_id", "task.trials", "env.people", *WITHIN)
_SINCE_FORMAT_3 = ("loo", "pareto_k")
_OF_GROUP = ("task.effects", "task.prior_", "env.condition")
_OF_MODEL = ("agent.", "env.columns.")


@dataclass(frozen=True, kw_only=True)
class FitSetting(RecoverySection):
    """The cells of one setting."""

    sweep: Sweep
    cells: pd.DataFrame  # indexed as the sweep's, with the task, the keys WITHIN and a suffix

    def rows(self, task: str, columns: Sequence[str], table: str | None = None) -> pd.DataFrame:
        """Outputs, with ``model``, ``participant``, and a recovery's generator and data set."""
        cells = self.cells[self.cells["task"] == task]
        at, stored = cells.index.to_numpy(), self.sweep.output_schema(table).names
        known = [name for name in columns if name in stored or name not in _SINCE_FORMAT_3]
        models = self.sweep.frame(["model"], cells=at).groupby("cell")["model"].first()
        if models.empty:
            return pd.DataFrame(columns=[*columns, "model", "participant"])
        cells = cells.loc[models.index.to_numpy()]  # without those that failed or have not run
        keys = cells.assign(model=models + cells["suffix"]).drop(columns=["task", "suffix"])
        keys.columns = [key.rpartition(".")[2] for key in keys.columns]
        return (
            self.sweep.frame(known, table, at)
            .reindex(columns=[*columns, "cell"])
            .join(keys, on="cell")
            .sort_values("cell", kind="stable")
        )


def settings(sweep: Sweep, *, to_compare: bool = False) -> list[FitSetting]:
    """The sweep's fits, by the keys that vary and belong to no model or participant.

    ``to_compare`` takes a group fit whole: with all conditions, and its formula as its model's.
    """
    tasks = [task for task in TASKS if task in sweep.tasks]
    if not tasks:
        return []
    cells = pd.concat([sweep.means(task).assign(task=task) for task in tasks]).sort_index()
    outputs = [name for task in tasks for name in sweep.outputs(task)]
    cells = cells.drop(columns=outputs, errors="ignore").dropna(axis=1, how="all")
    if "env.participant" not in cells:
        return []
    cells = cells.dropna(subset="env.participant")
    # Storing trials changes no number, so one of two such cells will do.
    cells = cells.drop_duplicates([key for key in cells if key not in ("cell_id", "task.trials")])
    cells["suffix"] = ""
    for key in (key for key in cells if key.startswith("env.columns.")):
        swept = cells.groupby("agent")[key].transform("nunique") > 1
        cells.loc[swept, "suffix"] += f" {key}=" + cells.loc[swept, key]
    if to_compare and (pooled := cells["task.pool"] == "group").any():
        for key in (key for key in cells if key.startswith(_OF_GROUP)):
            if not key.startswith("env.") and cells.loc[pooled, key].nunique(dropna=False) > 1:
                given = pooled & cells[key].notna()
                cells.loc[given, "suffix"] += f" {key}=" + cells.loc[given, key].map(entry)
            cells[key] = cells[key].mask(pooled)
    cells["responses"] = _responses(sweep, cells)
    keys = [
        key
        for key in cells.columns.drop("suffix")
        if key not in _NO_SETTING and not key.startswith((*_OF_MODEL, PEOPLE))
        if cells[key].nunique(dropna=False) > 1
    ]
    kept = ["task", "suffix", *(key for key in WITHIN if key in cells)]
    groups: Any = cells.groupby(keys, dropna=False) if keys else [((), cells)]
    return [
        FitSetting(
            f"choices_{{}}_{number}" if keys else "choices_{}",
            ", ".join(f"{key}={entry(x)}" for key, x in zip(keys, values, strict=True)),
            simulated_at="at draws from their posterior"
            if _is_sampled(sweep, own)
            else "at their estimates",
            sweep=sweep,
            cells=own[kept],
        )
        for number, (values, own) in enumerate(groups, 1)
    ]


def _is_sampled(sweep: Sweep, cells: pd.DataFrame) -> bool:
    """Group fits of release 0.2.0 were by empirical Bayes, and had no chains."""
    return bool((cells["task.pool"] == "group").any()) and len(group_cells(sweep)) > 0


def _responses(sweep: Sweep, cells: pd.DataFrame) -> pd.Series:
    """The table's columns that each cell's model explains. Scores compare only if they agree."""
    found = pd.Series(None, cells.index, object)
    keys = ["agent", *(key for key in cells if key.startswith(("env.choice", "env.columns.")))]
    for _, own in cells.groupby(keys, dropna=False):
        sessions = (sweep.input(cell, "session") for cell in own.index)
        stored = next((each for each in sessions if "problem" not in each), None)
        if stored:
            given = own.iloc[0].dropna()
            names = [given.get(f"env.columns.{x}", x) for x in stored.get("responses", ["choice"])]
            names = [given["env.choice"] if name == "choice" else name for name in names]
            found[own.index] = " and ".join(sorted(names))
    return found.ffill().bfill()  # a model that could read no one has no rows to compare


def criterion(fits: pd.DataFrame) -> tuple[str, str]:
    """The column by which models are ranked, and its name in words."""
    pooled = ("loo", "LOO"), ("ibic", "integrated BIC")
    return next((x for x in pooled if x[0] in fits and fits[x[0]].notna().all()), ("bic", "BIC"))


def use_scale(set_scale: Callable[..., None], values: pd.Series, scale: str) -> None:
    """A logarithmic axis for a parameter that has such a scale. It may reach 0."""
    if scale == "log" and values.max() > 8 * max(values.quantile(0.1), 0):
        least = max(values.quantile(0.1), values.max() * 1e-4)
        set_scale("symlog", linthresh=10.0 ** np.floor(np.log10(least)), linscale=0.4)


def listed(names: Sequence[str]) -> str:
    """The first few names, for a sentence."""
    shown = ", ".join(names[:8])
    return f"{shown} and {len(names) - 8} more" if len(names) > 8 else shown
