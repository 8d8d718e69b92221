"""The table of cells: every parameter under its config key."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.contract.params import show
from decisionsim.results.catalog import Catalog
from decisionsim.store.plan import GROUPS, Part, cell_name


def _column(values: list[Any]) -> pa.Array:
    """Two agents may use one key for different types; then all values become text."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 and kinds != {int, float}:
        values = [None if value is None else show(value) for value in values]
    return pa.array(values, pa.string() if not kinds else None)


class Cells:
    """Row i describes cell i of the catalog. ``part[group][i]`` indexes ``parts``."""

    def __init__(self, catalog: Catalog) -> None:
        self.ids = catalog.ids
        self.parts: list[Part] = [part for plan in catalog.plans for part in plan.parts]
        first_part = np.cumsum([0] + [len(plan.parts) for plan in catalog.plans])[catalog.plan]
        first_row = np.cumsum([0] + [len(plan.cells) for plan in catalog.plans])[catalog.plan]
        rows = np.concatenate([plan.cells for plan in catalog.plans])[first_row + catalog.row]
        self.part = {g: np.where(rows[g] < 0, -1, rows[g] + first_part) for g in GROUPS}

        columns = dict.fromkeys(GROUPS)
        for group in GROUPS:
            used, which = np.unique(self.part[group], return_inverse=True)
            parts = [self.parts[index] if index >= 0 else None for index in used.tolist()]
            columns[group] = _column([part and part.name for part in parts]).take(which)
            for key in {key: None for part in parts if part for key in part.values}:
                values = [part and part.values.get(key) for part in parts]
                columns[f"{group}.{key}"] = _column(values).take(which)
        names = pa.array(list(map(cell_name, self.ids.tolist())), pa.string())
        self.table = pa.table(columns | {"seed": pa.array(rows["seed"]), "cell_id": names})

    def of_task(self, task: str) -> Any:
        """The rows of one task's cells."""
        return np.flatnonzero(np.array(self.table["task"]) == task)

    def varying(self, rows: Sequence[int] | Any) -> list[str]:
        """The keys that differ among the cells, of ``rows``, that have them."""
        keys = []
        for group in GROUPS:
            parts = [self.parts[i] for i in np.unique(self.part[group][rows]).tolist() if i >= 0]
            keys += [group] * (len({part.name for part in parts}) > 1)
            first: dict[str, Any] = {}
            differing = {
                key: None
                for part in parts
                for key, value in part.values.items()
                if first.setdefault(key, value) != value
            }
            keys += [f"{group}.{key}" for key in first if key in differing]
        return keys + ["seed"] * (len(np.unique(self.table["seed"].to_numpy()[rows])) > 1)
