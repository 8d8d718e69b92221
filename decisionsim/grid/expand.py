"""From a grid to its cells. Each value is checked once, and each distinct part is built once."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING
from operator import itemgetter
from typing import Any

from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import Field
from decisionsim.contract.task import Cell, offered
from decisionsim.contract.views import Kind
from decisionsim.grid.axes import UNSET, Axis
from decisionsim.grid.cell_table import Entry
from decisionsim.grid.designs import Sampled
from decisionsim.grid.grids import Grid, is_backend
from decisionsim.grid.interpolation import Resolver, is_expression, mentioned
from decisionsim.grid.models import Model
from decisionsim.grid.settings import Repeats, Settings
from decisionsim.store.plan import GROUPS


def fields_of(group: str, kind: Kind) -> dict[str, Field]:
    return {f"{group}.{key}": field for key, field in kind.fields().items()}


class Expansion:
    """The cells of one grid."""

    def __init__(self, grid: Grid, model: Model) -> None:
        self.grid, self.model = grid, model
        self.fields = dict(Repeats.fields())
        for group, kind in model.classes.items():
            self.fields |= fields_of(group, kind)
        self.written = {
            key: value
            for key, value in model.values.items()
            if not is_backend(key) and key not in Settings.fields()
        }
        defaults = {key: f.default for key, f in self.fields.items() if f.default is not MISSING}
        self._base = defaults | self.written

        # A key that is no parameter still counts if an expression refers to it.
        expressions = [value for value in self._base.values() if is_expression(value)]
        expressions += [x for a in grid.axes for row in a.rows for x in row if is_expression(x)]
        self._interpolates = bool(expressions)
        named = {*self._base, *(key for axis in grid.axes for key in axis.keys)}
        helpers = [key for key in named if key.partition(".")[0] not in GROUPS]
        self.known = {*self.fields, *mentioned(helpers, expressions)}

        self.design: dict[str, Any] | None = None
        self._axes = [self._checked(axis) for axis in grid.axes]
        self.size = math.prod(map(len, self._axes))

    def _check(self, key: str, value: Any) -> Any:
        field = self.fields.get(key)
        if isinstance(value, Sampled | Entry):
            value = value.value(field)
        if value is MISSING:
            raise InputError(f"{key} needs a value" + (f": use {field.allowed}" if field else ""))
        return field.check(key, value) if field and not is_expression(value) else value

    def _checked(self, axis: Axis) -> list[dict[str, Any]]:
        """The distinct rows of an axis, over the keys that this grid's cells have."""
        columns = [(at, key) for at, key in enumerate(axis.keys) if key in self.known]
        rows = [
            {
                key: self._check(key, self._base.get(key, MISSING) if row[at] is UNSET else row[at])
                for at, key in columns
            }
            for row in (axis.rows if columns else axis.rows[:1])
        ]
        if columns and isinstance(axis.rows[0][0], Sampled):
            self.design = {"keys": list(rows[0]), "points": [list(row.values()) for row in rows]}
        return list({repr(tuple(row.values())): row for row in rows}.values())

    def cells(self) -> Iterator[tuple[Cell, int]]:
        """Each cell, with its number of replicates."""
        swept = {key for axis in self._axes if len(axis) > 1 for key in axis[0]}
        base = self._base | {
            k: v for axis in self._axes if len(axis) == 1 for k, v in axis[0].items()
        }
        base |= {k: self._check(k, base.get(k, MISSING)) for k in self.fields if k not in swept}
        computed = [key for key in self.fields if is_expression(base.get(key)) and key not in swept]
        varying = [key for key in self.fields if key in swept or key in computed]
        task, agent, env = (self._builder(group, base, varying) for group in GROUPS)
        resolver, start = Resolver(base), {key: base[key] for key in computed}
        for rows in itertools.product(*(axis for axis in self._axes if len(axis) > 1)):
            point = dict(start)
            for row in rows:
                point.update(row)
            if self._interpolates:
                point |= {
                    key: self._check(key, resolver.resolve(key, point))
                    for key in varying
                    if is_expression(point[key])
                }
            seed = point["seed"] if "seed" in point else base["seed"]
            count = point["replicates"] if "replicates" in point else base["replicates"]
            yield Cell(task(point), agent(point), env(point), seed), count

    def _builder(
        self, group: str, base: Mapping[str, Any], varying: list[str]
    ) -> Callable[[Mapping[str, Any]], Any]:
        kind = self.model.classes.get(group)
        if kind is None:
            return lambda point: None
        fixed = {key: base.get(f"{group}.{key}") for key in kind.fields()}
        own = {key: key.partition(".")[2] for key in varying if key.startswith(f"{group}.")}
        pick: Callable[[Any], Any] = itemgetter(*own) if own else lambda point: None
        built: dict[Any, Any] = {}

        def build(point: Mapping[str, Any]) -> Any:
            which = pick(point)
            if which not in built:
                built[which] = kind.assemble(fixed | {leaf: point[k] for k, leaf in own.items()})
            return built[which]

        return build


def refuse_unknown_keys(expansions: list[Expansion]) -> None:
    """A typed key must belong to some cell. A file's may also belong to an agent not chosen."""
    used = {key for each in expansions for key in each.known}
    possible = set(used)
    for each in expansions:
        task: Any = each.model.classes["task"]
        for group in ("agent", "env"):
            possible.update(key for kind in offered(task, group) for key in fields_of(group, kind))
    for each in expansions:
        keys = dict.fromkeys(each.written, False)
        keys |= {key: axis.typed for axis in each.grid.axes for key in axis.keys}
        for key, typed in keys.items():
            if key in (used if typed else possible):
                continue
            if key == "task.device":
                raise InputError("device=cuda is not allowed: only task=gridworld can use a GPU")
            if key in possible:
                group = key.partition(".")[0]
                chosen = {
                    e.model.classes[group].name for e in expansions if group in e.model.classes
                }
                raise InputError(
                    f"{key} is not a parameter of {group}={','.join(sorted(chosen))}, "
                    f"so no cell has it: choose another {group}, or drop it"
                )
            names = {*used, *Settings.fields(), *GROUPS, "backend", "experiment"}
            related = {name for name in names if name.startswith(key.partition(".")[0] + ".")}
            hint = suggest(key, names)
            hint = suggest(key, related) if related and "choose from" in hint else hint
            raise InputError(f"no cell has the key {key}: {hint}")
