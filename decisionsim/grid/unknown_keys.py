"""Refusing a key that no cell has, with the nearest one that some cell has."""

from typing import Any

from decisionsim.common.errors import InputError, nearest, suggest
from decisionsim.contract.task import offered
from decisionsim.grid.axes import Axis
from decisionsim.grid.cell_table import TableEntry
from decisionsim.grid.expand import Expansion
from decisionsim.grid.keys import fields_of, parents
from decisionsim.grid.settings import Settings
from decisionsim.store.plan import GROUPS


def refuse_unknown_keys(expansions: list[Expansion]) -> None:
    """Refuse a typed key that no cell has. A file's may also belong to an agent not chosen."""
    used = {key for each in expansions for key in each.known}
    possible = set(used)
    dicts: set[str] = set()
    for each in expansions:
        task: Any = each.model.classes["task"]
        for group in ("agent", "env"):
            for kind in offered(task, group):
                fields = fields_of(group, kind)
                possible.update(fields)
                dicts.update(key for key, field in fields.items() if field.entry(["any"]))
    for each in expansions:
        for key in sorted(each.tested - possible - set(GROUPS)):
            if any(other.is_of_people(key) for other in expansions):
                continue
            if not dicts.intersection(parents(key)) or key.partition(".")[0] == "task":
                hint = _hint(key, used) if "." in key else f"for text, write '{key}'"
                raise InputError(f"where names {key}, which no cell has: {hint}")
        keys = dict.fromkeys(each.written, False)
        keys |= {key: axis.typed for axis in each.axes for key in axis.columns}
        for key, typed in keys.items():
            is_possible = key in possible or bool(dicts.intersection(parents(key)))
            if key in used or (is_possible and not typed):
                continue
            if key == "task.device":
                raise InputError(
                    "device=cuda is not allowed: only task=gridworld and pomdp use a GPU"
                )
            if is_possible:
                group = key.partition(".")[0]
                chosen = {
                    e.model.classes[group].name for e in expansions if group in e.model.classes
                }
                raise InputError(
                    f"{key} is not a parameter of {group}={','.join(sorted(chosen))}, "
                    f"so no cell has it: choose another {group}, or drop it"
                )
            hint = _hint(key, used)
            if not nearest(key, used):  # the task may be the default, and not the one meant
                hint += f" (for task={','.join(sorted({e.model.name for e in expansions}))})"
            if any(isinstance(x, TableEntry) for axis in each.axes for x in _listed(axis, key)):
                hint += f" (to keep it as a note, head the column #{key})"
            raise InputError(f"no cell has the key {key}: {hint}")


def _listed(axis: Axis, key: str) -> list[Any]:
    values = axis.columns.get(key)
    return values if isinstance(values, list) else []


def _hint(key: str, used: set[str]) -> str:
    names = {*used, *Settings.fields(), *GROUPS, "backend", "experiment"}
    related = {name for name in names if name.startswith(key.partition(".")[0] + ".")}
    return suggest(key, names if nearest(key, names) or not related else related)
