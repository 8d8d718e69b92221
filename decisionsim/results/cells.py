"""The table of cells: every parameter under its config key."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.contract.params import show
from decisionsim.results.catalog import Catalog
from decisionsim.store.plan import APP_SEED, GROUPS, Part, Plan, cell_name


def _column(values: list[Any]) -> pa.Array:
    """Two agents may use one key for different types; then all values become text."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) < 2 or kinds in ({int, float}, {list, tuple}):
        with suppress(pa.ArrowException):  # a list may hold mixed types too
            column = pa.array(values, pa.string() if not kinds else None)
            if "struct" not in str(column.type):
                return column
    return pa.array([None if value is None else show(value) for value in values], pa.string())


def _completed(plans: Sequence[Plan]) -> list[Part]:
    """All parts. One from before a parameter was added has it at the value that changes nothing."""
    neutral = {name: values for plan in plans for name, values in plan.neutral.items()}
    parts = [part for plan in plans for part in plan.parts]
    for at, part in enumerate(parts if neutral else ()):
        if added := {k: x for k, x in neutral.get(part.name, {}).items() if k not in part.values}:
            parts[at] = part._replace(values=part.values | added)
    return parts


class Cells:
    """Row i describes cell i of the catalog. ``part[group][i]`` indexes ``parts``."""

    def __init__(self, catalog: Catalog) -> None:
        self.ids = catalog.ids
        self.parts = _completed(catalog.plans)
        first_part = np.cumsum([0] + [len(plan.parts) for plan in catalog.plans])[catalog.plan]
        first_row = np.cumsum([0] + [len(plan.cells) for plan in catalog.plans])[catalog.plan]
        rows = np.concatenate([plan.cells for plan in catalog.plans])[first_row + catalog.row]
        self.part = {g: np.where(rows[g] < 0, -1, rows[g] + first_part) for g in GROUPS}

        self._columns: dict[int, dict[str, Any]] = {}
        columns = dict.fromkeys(GROUPS)
        for group in GROUPS:
            used, which = np.unique(self.part[group], return_inverse=True)
            parts = [self.parts[index] if index >= 0 else None for index in used.tolist()]
            if columns[group] is None:  # unless an app has a key of that name
                columns[group] = _column([part and part.name for part in parts]).take(which)
            own: list[dict[str, Any]] = [part.columns(group) if part else {} for part in parts]
            self._columns |= zip(used.tolist(), own, strict=True)
            for key in {key: None for each in own for key in each}:
                columns[key] = _column([each.get(key) for each in own]).take(which)
        self._seed = APP_SEED if "seed" in columns else "seed"
        names = pa.array(list(map(cell_name, self.ids.tolist())), pa.string())
        self.table = pa.table(columns | {self._seed: pa.array(rows["seed"]), "cell_id": names})

    def of_task(self, task: str) -> Ints:
        """The rows of one task's cells."""
        return np.flatnonzero(np.array(self.table["task"]) == task)

    def varying(self, rows: Sequence[int] | Ints) -> list[str]:
        """The keys that differ among the cells, of ``rows``, that have them."""
        keys = []
        for group in GROUPS:
            used = [index for index in np.unique(self.part[group][rows]).tolist() if index >= 0]
            names = Counter(self.parts[index].name for index in used)
            if len(names) > 1:
                keys.append(group)
            first: dict[str, Any] = {}
            differing, entries = set[str](), Counter[tuple[str, str]]()
            for index in used:
                part, columns = self.parts[index], self._columns[index]
                differing.update(k for k, x in columns.items() if first.setdefault(k, x) != x)
                entries.update(
                    (part.name, key)
                    for key in columns
                    if not key.startswith(f"{group}.") or key[len(group) + 1 :] not in part.values
                )
            # An app's key or a dict's entry also varies if only some of a model's cells have it.
            differing.update(key for (name, key), count in entries.items() if count < names[name])
            keys += [key for key in first if key in differing]
        if len(np.unique(self.table[self._seed].to_numpy()[rows])) > 1:
            keys.append(self._seed)
        return keys
