"""From a grid to its cells. Each value is checked once, and each distinct part is built once."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import MISSING
from functools import cached_property
from operator import itemgetter
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field, is_missing
from decisionsim.contract.task import PEOPLE, Cell, Reader, Task
from decisionsim.contract.values import with_entry
from decisionsim.grid.axes import Axis, Listed, as_axis, spread, spread_axis
from decisionsim.grid.axis_sources import is_setting
from decisionsim.grid.grids import Grid
from decisionsim.grid.interpolation import Resolver, is_expression, mentioned
from decisionsim.grid.keys import Keys, parents
from decisionsim.grid.models import Selection
from decisionsim.store.parts import column_name
from decisionsim.store.plan import GROUPS

Point = dict[str, Any]
"""The values by which a cell differs from the rest of its grid."""


class Expansion:
    """The cells of one grid. Its ``size`` is known before any value is made or checked."""

    def __init__(self, grid: Grid, model: Selection) -> None:
        self.grid, self.model = grid, model
        self._keys = keys = Keys(model.classes)
        self.written = {
            key: value
            for name, tree in model.values.items()
            if not is_setting(name)
            for key, value in spread(name, tree, keys.has_parts).items()
        }
        keys.add_entries(self.written)
        self._base = self._defaults() | self.written
        self.lists: set[str] = set()
        """The keys whose list proved to be one value, and not an axis."""
        keys.add_entries(key for axis in grid.axes for key in axis.columns)
        self.axes = [spread_axis(self._unlisted(axis), keys.has_parts) for axis in grid.axes]
        on_axes = {key for axis in self.axes for key in axis.columns}
        keys.add_entries(on_axes)
        # The entries to set, in the files' order. An axis of whole dicts replaces the files' own.
        kept = [key for key in self.written if not on_axes.intersection(parents(key))]
        self._entries = {k: keys.entries[k] for k in (*kept, *sorted(on_axes)) if k in keys.entries}
        for key in sorted(on_axes & keys.entries.keys()):
            if not on_axes.intersection(parents(key)):
                keys.refuse_new_entry(key, self._base, grid.added)

        # A key that is no parameter still counts if an expression or a condition refers to it.
        columns = [xs for axis in self.axes for xs in axis.columns.values() if isinstance(xs, list)]
        expressions = list(filter(is_expression, itertools.chain(self._base.values(), *columns)))
        self._interpolates = bool(expressions)
        self.tested = {key for condition in grid.conditions for key in condition.keys}
        keys.add_entries(self.tested, within=self._base)
        helpers = {key for key in (*self._base, *on_axes) if key.partition(".")[0] not in GROUPS}
        self.known = {*keys.fields, *mentioned(helpers, expressions), *(helpers & self.tested)}
        self.size = math.prod(axis.size for axis in self.axes if self.known & axis.columns.keys())

    def _defaults(self) -> dict[str, Any]:
        """A dict that a config file sets replaces the default; so it does when set key by key."""
        replaced = {owner for owner, _ in self._keys.entries.values()}
        return {
            key: field.default
            for key, field in self._keys.fields.items()
            if field.default is not MISSING
            and (key not in replaced or field.hint.form == "dataclass")
        }

    def _unlisted(self, axis: Axis) -> Axis:
        columns = dict(axis.columns)
        for key, values in axis.columns.items():
            if isinstance(values, list) and isinstance(listed := values[0], Listed):
                if self._keys.is_one_value(key, listed, self._base):
                    self.lists.add(key)
                    columns[key] = [list(listed.items)]
                else:
                    columns[key] = as_axis(key, listed)
        return axis._replace(columns=columns)

    @cached_property
    def columns(self) -> list[dict[str, list[Any]]]:
        """Each axis's checked values, for the keys that this grid's cells have."""
        return [
            {
                key: self._keys.check_all(key, values, self._base)
                for key, values in axis.columns.items()
                if key in self.known
            }
            for axis in self.axes
        ]

    @property
    def design(self) -> dict[str, Any] | None:
        """The keys and points of the grid's sampled axis, if it has one."""
        for axis, columns in zip(self.axes, self.columns, strict=True):
            if axis.is_design and columns:
                points = zip(*columns.values(), strict=True)
                return {"keys": list(columns), "points": list(map(list, points))}
        return None

    @cached_property
    def _distinct(self) -> list[list[Point]]:
        """Each axis's rows, without repeats."""
        axes = []
        for columns in filter(None, self.columns):
            rows: Iterable[tuple[Any, ...]] = zip(*columns.values(), strict=True)
            if self._are_typed(columns):
                rows = dict.fromkeys(rows)
            else:
                rows = {repr(row): row for row in rows}.values()
            axes.append([dict(zip(columns, row, strict=False)) for row in rows])
        return axes

    def _are_typed(self, keys: Iterable[str]) -> bool:
        """Without a type, 1, 1.0 and true are three values, though Python finds them equal."""
        fields = self._keys.fields
        return all(key in fields and fields[key].hint.form in ("scalar", "choice") for key in keys)

    def cells(self) -> Iterator[tuple[Cell, int]]:
        """Each cell that the grid's conditions keep, with its number of replicates."""
        axes = [rows for rows in self._distinct if len(rows) > 1]
        swept = {key for rows in axes for key in rows[0]}
        base = self._fixed(swept)
        computed = [k for k in self._keys.fields if is_expression(base.get(k)) and k not in swept]
        varying = [key for key in self._keys.fields if key in swept or key in computed]
        task, agent, env = (self._builder(group, base, varying, axes) for group in GROUPS)
        resolver, start = Resolver(base), {key: base[key] for key in computed}
        for rows in itertools.product(*axes):
            point = start.copy()
            for row in rows:
                point.update(row)
            if self.grid.conditions and not self._holds(self._tested_values(point, base, resolver)):
                continue
            if self._interpolates:
                point |= {
                    key: self._keys.check(key, resolver.resolve(key, point))
                    for key in varying
                    if is_expression(point[key])
                }
            seed = point["seed"] if "seed" in point else base["seed"]
            count = point["replicates"] if "replicates" in point else base["replicates"]
            yield Cell(task(point), agent(point), env(point), seed), count

    def values_but(self, keys: set[str]) -> dict[str, Any]:
        """The checked values of a grid with one cell, but for ``keys``."""
        return {
            key: value
            for key, value in self._fixed(keys).items()
            if key not in keys and (key in self.known or key.partition(".")[0] in GROUPS)
        }

    def field(self, key: str) -> Field | None:
        """The parameter ``key``, if it is one."""
        return self._keys.fields.get(key)

    def prepared_size(self, read: Reader) -> int:
        """The ``size`` once each participant has a cell, unless conditions choose among those."""
        task: Any = self.model.classes["task"]
        if self._late or task.prepared_count is Task.prepared_count:
            return self.size
        return sum(cell.task.prepared_count(cell, read) for cell, _ in self.cells())

    def _fixed(self, swept: set[str]) -> dict[str, Any]:
        """The checked values that all the grid's cells share."""
        base = dict(self._base)
        for rows in self._distinct:
            if len(rows) == 1:
                base |= rows[0]
        idle = self._keys.entries.keys() - self._entries.keys()
        base = {key: value for key, value in base.items() if key not in idle}
        owners = {owner for owner, _ in self._entries.values()}
        for key in self._keys.fields:
            if key in owners and (base.get(key) is None or is_missing(base[key])):
                base[key] = {}
            elif key not in swept and key not in idle:
                base[key] = self._keys.check(key, base.get(key, MISSING))
        return base

    def _tested_values(self, point: Point, base: Point, resolver: Resolver) -> dict[str, Any]:
        """A sampling axis that is null is left out, since ``prepare`` may yet fill it in."""
        values = dict(self._names)
        for key in self._tested_keys:
            if key in point or key in base:
                value = point[key] if key in point else base[key]
            else:
                value = self._keys.configured(key, base | point)
            if is_expression(value):
                value = resolver.resolve(key, point)
            if value is not MISSING and (value is not None or key not in self._late):
                values[key] = value
        return values

    @cached_property
    def _names(self) -> dict[str, str]:
        return {group: kind.name for group, kind in self.model.classes.items()}

    @cached_property
    def _tested_keys(self) -> list[str]:
        return sorted(self.tested & self.known)

    @cached_property
    def _late(self) -> set[str]:
        axes = getattr(self.model.classes["task"], "sampling_axes", ())
        return {key for key in self.tested if key in axes or self.is_of_people(key)}

    def is_of_people(self, key: str) -> bool:
        """Whether ``key`` names a column of ``env.people``."""
        return key.startswith(PEOPLE) and "env.people" in self._keys.fields

    def _holds(self, values: Mapping[str, Any]) -> bool:
        return all(
            condition.keeps({key: values[key] for key in condition.keys if key in values})
            for condition in self.grid.conditions
        )

    def keeps(self, read: Reader, prepared: Cell) -> bool:
        """Whether the conditions hold of a cell that ``prepare`` made, say for one participant."""
        if not self._late:
            return True
        values: dict[str, Any] = {**self._names, "seed": prepared.seed}
        for group in self._names:
            values |= {f"{group}.{key}": x for key, x in getattr(prepared, group).flat.items()}
        for key in filter(self.is_of_people, self._late):
            if values["env.people"] is None:
                raise InputError(f"where names {key}, which needs a table: set env.people")
            known = read.people.get(values["env.data"])
            if known and (row := known.rows.get(values["env.participant"])) is not None:
                values[key] = known.people.column(key.removeprefix(PEOPLE))[row]
        # A cell for a whole group names no participant.
        unset = [key for key in self._late if key == "env.participant" and values[key] is None]
        return self._holds({key: x for key, x in values.items() if key not in unset})

    def _builder(
        self, group: str, base: Point, varying: list[str], axes: list[list[Point]]
    ) -> Callable[[Point], Any]:
        kind = self.model.classes.get(group)
        if kind is None:
            return lambda point: None
        leaves = {column_name(group, leaf): leaf for leaf in kind.fields()}
        fixed = {leaf: base.get(key) for key, leaf in leaves.items()}
        entries = {key: place for key, place in self._entries.items() if place[0] in leaves}
        changing = [key for key in varying if key in leaves or key in entries]
        own = {key: leaves[key] for key in changing if key not in entries}
        owners = {owner: leaves[owner] for owner, _ in entries.values()}
        pick: Callable[[Point], Any] = itemgetter(*changing) if changing else lambda point: None
        is_typed = self._are_typed(changing)
        built: dict[Any, Any] = {}

        def build(point: Point) -> Any:
            values = fixed.copy()
            for key, leaf in own.items():
                values[leaf] = point[key]
            if entries:
                for key, (owner, path) in entries.items():
                    value = point.get(key, base.get(key))
                    values[owners[owner]] = with_entry(values[owners[owner]], path, value)
                for owner, leaf in owners.items():
                    values[leaf] = self._keys.check(owner, values[leaf])
            return kind.assemble(values)

        def build_once(point: Point) -> Any:
            which = pick(point) if is_typed else repr(pick(point))
            if which not in built:
                built[which] = build(point)
            return built[which]

        is_new_in_each_cell = all(rows[0].keys() <= set(changing) for rows in axes)
        return build if is_new_in_each_cell else build_once
