"""The cells' parameters, each under its config key: as Arrow columns, as ranks and in pandas."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decisionsim.common.arrays import Bools, Ints
from decisionsim.contract.params import show
from decisionsim.contract.task import PEOPLE
from decisionsim.results.catalog import Catalog
from decisionsim.store.parts import Block, Parts, column_name, renumbered
from decisionsim.store.plan import APP_SEED, GROUPS

if TYPE_CHECKING:  # `aggregate` does without it
    import pandas as pd

_TAKEN = {
    *("output", "step", "n", "mean", "sem", "low", "high", "across", "replicates", "failed"),
    *("uneven", "first", "second", "difference", "paired", "t", "df", "p", "parameter", "order"),
    *("against", "row"),
}


def typed_column(values: list[Any]) -> pa.Array:
    """Two agents may use one key for different types; then all values become text."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) < 2 or kinds in ({int, float}, {list, tuple}):
        with suppress(pa.ArrowException):  # a list may hold mixed types too
            column = pa.array(values, pa.string() if not kinds else None)
            if "struct" not in str(column.type):
                return column
    return pa.array([None if value is None else show(value) for value in values], pa.string())


def _cell_names(ids: Ints) -> pa.Array:
    """``cell_name`` of each."""
    digits = pa.py_buffer(ids.astype(">u8").tobytes().hex().encode())
    return pa.Array.from_buffers(pa.binary(16), len(ids), [None, digits]).cast(pa.string())


class _Column(NamedTuple):
    values: pa.Array
    places: Callable[[Ints], Ints]  # of some cells' values
    cells: int

    def take(self, rows: Ints) -> pa.Array:
        if len(rows) > self.cells:  # as for replicates: each cell's place is then found once
            return self.take(np.arange(self.cells)).take(rows)
        return self.values.take(self.places(rows))


class _Kind(NamedTuple):
    """Parts with one name and the same columns. A column with one value has it for them all."""

    name: str
    parameters: Collection[str]  # as columns are named, but without the entries of dicts
    columns: dict[str, list[Any]]


class _Group:
    """The cells' tasks, agents or environments. Cell i has ``row[i]`` of ``kinds[kind[i]]``.

    Kinds are in the order of their first parts, and -1 is none.
    """

    def __init__(self, catalog: Catalog, name: str) -> None:
        self.name = name
        self.kinds: list[_Kind] = []
        self.kind, self.row = np.full((2, len(catalog.ids)), -1, np.intc)
        neutral = {name: x for plan in catalog.plans for name, x in plan.neutral.items()}
        for at, plan in enumerate(catalog.plans):
            cells = np.flatnonzero(catalog.plan == at)
            used, part = renumbered(plan.cells[name][catalog.row[cells]], len(plan.parts))
            kind, row = self._add(plan.parts.take(used), neutral)
            self.kind[cells], self.row[cells] = np.r_[kind, -1][part], np.r_[row, -1][part]

    def _add(self, parts: Parts, neutral: Mapping[str, dict[str, Any]]) -> tuple[Ints, Ints]:
        """Returns each part's kind and row."""
        kinds: list[_Kind] = []
        kind, row = parts.order.copy(), parts.rows.copy()
        for at, block in enumerate(parts.blocks):
            # A part from before a parameter was added has it at the value that changes nothing.
            for key, value in neutral.get(block.name, {}).items():
                block.columns.setdefault(key, [value])
            own = np.flatnonzero(parts.order == at)
            flat = self._flattened(block, len(own))
            kind[own], row[own] = len(kinds) + flat.order, flat.rows
            parameters = {f"{self.name}.{key}" for key in block.columns}
            kinds += [_Kind(each.name, parameters, each.columns) for each in flat.blocks]
        order = np.argsort(np.unique(kind, return_index=True)[1])
        kind = len(self.kinds) + np.argsort(order)[kind]
        self.kinds += [kinds[at] for at in order]
        return kind, row

    def _flattened(self, block: Block, size: int) -> Parts:
        """Under the columns' names. The dicts in one block may differ in their entries."""
        if any(dict in set(map(type, column)) for column in block.columns.values()):
            parts = map(block.part, range(size))
            return Parts(part._replace(values=part.columns(self.name)) for part in parts)
        columns = {column_name(self.name, key): x for key, x in block.columns.items()}
        return Parts.of_blocks([block._replace(columns=columns)], np.zeros(size, np.intc))

    def names(self) -> _Column:
        return self._column([[each.name] for each in self.kinds])

    def columns(self) -> dict[str, _Column]:
        keys = {key: None for each in self.kinds for key in each.columns}
        return {k: self._column([each.columns.get(k, [None]) for each in self.kinds]) for k in keys}

    def _column(self, columns: list[list[Any]]) -> _Column:
        """From a list for each kind."""
        values: list[Any] = []
        for column in [*columns, [None]]:
            values += column
        sizes = np.array([*map(len, columns), 1], np.intc)
        first, varies = sizes.cumsum(dtype=np.intc) - sizes, sizes > 1

        def places(rows: Ints) -> Ints:
            kind = self.kind[rows]
            return np.asarray(first[kind] + self.row[rows] * varies[kind])

        return _Column(typed_column(values), places, len(self.kind))

    def varying(self, rows: Sequence[int] | Ints) -> list[str]:
        kind, row = self.kind[rows], self.row[rows]
        used = renumbered(kind, len(self.kinds))[0]
        names = Counter(self.kinds[at].name for at in used)
        first: dict[str, Any] = {}
        differing, entries = set[str](), Counter[tuple[str, str]]()
        for at in used:
            (name, parameters, columns), own = self.kinds[at], row[kind == at]
            for key, column in columns.items():
                chosen = own.data if len(column) > 1 else [0]
                value = first.setdefault(key, column[chosen[0]])
                if any(column[each] != value for each in chosen):
                    differing.add(key)
            entries.update((name, key) for key in columns if key not in parameters)
        # An app's key or a dict's entry also varies if only some of a model's cells have it.
        differing.update(key for (name, key), count in entries.items() if count < names[name])
        return [*([self.name] if len(names) > 1 else []), *(k for k in first if k in differing)]


def _of_people(catalog: Catalog, columns: Mapping[str, _Column]) -> dict[str, _Column]:
    """Each participant's covariates, from the latest plan that joined any to their table."""
    tables = {label: own for plan in catalog.plans for label, own in plan.people.items()}
    names = dict.fromkeys(name for own in tables.values() for name in own)
    if not names or "env.participant" not in columns:
        return {}
    cells = np.arange(len(catalog.ids))
    data, ids = (columns[key].take(cells).to_pylist() for key in ("env.data", "env.participant"))
    found = {}
    for name in names:
        own = {label: table.get(name, {}) for label, table in tables.items()}
        values = [own.get(label, {}).get(who) for label, who in zip(data, ids, strict=True)]
        found[PEOPLE + name] = _Column(typed_column(values), lambda rows: rows, len(cells))
    return found


class CellParameters:
    """Every parameter of the catalog's cells, as columns. Row i describes cell i."""

    def __init__(self, catalog: Catalog) -> None:
        self.ids = catalog.ids
        self._groups = {name: _Group(catalog, name) for name in GROUPS}
        columns = {name: group.names() for name, group in self._groups.items()}
        for group in self._groups.values():
            columns |= group.columns()  # an app may have a key named as a group
        columns |= _of_people(catalog, columns)
        first_row = np.cumsum([0] + [len(plan.cells) for plan in catalog.plans])[catalog.plan]
        seeds = np.concatenate([plan.cells["seed"] for plan in catalog.plans])
        self._seeds = seeds[first_row + catalog.row]
        self._seed = APP_SEED if "seed" in columns else "seed"
        for key, values in (
            (self._seed, pa.array(self._seeds)),
            ("cell_id", _cell_names(self.ids)),
        ):
            columns[key] = _Column(values, lambda rows: rows, len(values))
        self._columns = columns
        self.schema = pa.schema({key: column.values.type for key, column in columns.items()})
        tasks = self._groups["task"]
        kinds = pc.unique(pa.array(tasks.kind)).to_pylist()
        self.tasks = list(dict.fromkeys(tasks.kinds[at].name for at in kinds))

    @cached_property
    def table(self) -> pa.Table:
        """All the columns as one table. It is made late: most values are the same in every cell."""
        return pa.table({key: self.take(key, np.arange(len(self.ids))) for key in self._columns})

    def convert(self, key: str, function: Callable[[pa.Array], pa.Array]) -> None:
        """Replace each value of ``key`` by another of the same type."""
        self._columns[key] = self._columns[key]._replace(values=function(self._columns[key].values))
        vars(self).pop("table", None)

    def take(self, key: str, rows: Ints) -> pa.Array:
        """One parameter's value in each of the cells ``rows``."""
        return self._columns[key].take(np.asarray(rows, int))

    def coded(self, key: str) -> Callable[[Ints], pa.Array]:
        """``take`` for one key, giving a dictionary of its values."""
        column = self._columns[key]
        return column._replace(values=pc.dictionary_encode(column.values)).take

    def key_type(self, key: str) -> pa.DataType:
        """A parameter's type in a summary, where a list is text."""
        kind = self.schema.field(key).type
        return pa.string() if pa.types.is_nested(kind) else kind

    def key_values(self, key: str, rows: Ints) -> pa.Array:
        """A parameter of some cells, in its ``key_type``."""
        values = self.take(key, rows)
        if values.type == self.key_type(key):
            return values
        return pa.array([None if x is None else show(x) for x in values.to_pylist()], pa.string())

    def frame(self, rows: Ints, keys: Sequence[str]) -> "pd.DataFrame":
        """Some parameters of some cells in pandas, indexed by ``rows``, with lists as text."""
        return frame_of({key: self.key_values(key, rows) for key in keys}, rows)

    def of_task(self, task: str) -> Ints:
        """The rows of one task's cells."""
        tasks = self._groups["task"]
        return np.flatnonzero(np.array([each.name == task for each in tasks.kinds])[tasks.kind])

    def have(self, key: str, rows: Ints) -> Bools:
        """Which cells have a parameter, even if it is null. A habit has no search budget."""
        have: Bools = self.take(key, rows).is_valid().to_numpy(zero_copy_only=False)
        if group := self._groups.get(key.partition(".")[0]):
            declared = [key in each.parameters for each in group.kinds]
            have |= np.array([*declared, False])[group.kind[rows]]
        return have

    def varying(self, rows: Sequence[int] | Ints) -> list[str]:
        """The keys that differ among the cells, of ``rows``, that have them."""
        keys = [key for group in self._groups.values() for key in group.varying(rows)]
        seeds = self._seeds[rows]
        return [*keys, self._seed] if (seeds != seeds[:1]).any() else keys


def column_of(key: str) -> str:
    """A key's column name in a summary: ``task.KEY`` if a statistic has the key's own name."""
    return f"task.{key}" if key in _TAKEN else key


def ranks(values: pa.Array) -> Ints:
    """Each value's place among the distinct ones, from 0. Null comes last."""
    coded = pc.dictionary_encode(values, null_encoding="encode")
    rank = pc.rank(coded.dictionary, tiebreaker="dense").to_numpy().astype(np.intc) - 1
    return np.asarray(rank[coded.indices.to_numpy()])


def combined(levels: Iterable[Ints], size: int) -> Ints:
    """For each of ``size`` rows, the rank of its combination of levels."""
    numbers: Ints = np.zeros(size, int)
    for level in levels:
        numbers = numbers * (level.max(initial=0) + 1) + level
        if (count := int(numbers.max(initial=0)) + 1) <= 8 * size:  # then no sorting is needed
            numbers = renumbered(numbers, count)[1].astype(int)
        else:
            numbers = np.unique(numbers, return_inverse=True)[1]
    return numbers


def firsts(numbers: Ints) -> Ints:
    """For each rank in ``numbers``, the first row that has it."""
    first = np.full(numbers.max(initial=-1) + 1, len(numbers))
    np.minimum.at(first, numbers, np.arange(len(numbers)))
    return first


def frame_of(columns: Mapping[str, pa.Array], index: Ints | range) -> "pd.DataFrame":
    """Arrow columns in pandas, where integers and booleans stay so beside a null."""
    import pandas as pd

    if not columns:
        return pd.DataFrame(index=index)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return pa.table(columns).to_pandas(types_mapper=nullable.get).set_axis(index)


def at_setting(cells: "pd.DataFrame", setting: Mapping[str, Any]) -> "pd.DataFrame":
    """The cells with these values. One that lacks a key passes, and ``None`` asks for null."""
    for key, value in setting.items():
        if key in cells:
            is_absent = cells[key].isna()
            cells = cells[is_absent if value is None else is_absent | (cells[key] == value)]
    return cells


def group_numbers(frame: "pd.DataFrame", keys: Sequence[str]) -> Ints:
    """For each row, the rank of its combination of ``keys``."""
    if not keys:
        return np.zeros(len(frame), int)
    return np.asarray(frame.groupby(list(keys), dropna=False, sort=True).ngroup())
