"""Axes: the values of one key, or of several keys that move together."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from decisionsim.common.errors import InputError

MAX_CELLS = 2_000_000
UNSET = object()
"""Among an axis's values: leave this key at its configured value."""


@dataclasses.dataclass(frozen=True)
class Interval:
    """``interval(low,high)``: a span that a design samples."""

    low: float
    high: float
    log: bool
    is_whole: bool = False  # as ``int(interval(a,b))`` asks


@dataclasses.dataclass(frozen=True, eq=False)
class Listed:
    """A list from Python or YAML: an axis, unless the parameter proves to be a list itself."""

    items: Sequence[Any]

    @property
    def depth(self) -> int:
        """How deeply lists nest in it."""
        return depth_of(self.items)


class LazyValues(Sequence[Any]):
    """Values that are made only when they are read, so that a huge grid is refused at no cost."""

    def __init__(self, count: int, value_at: Callable[[int], Any]) -> None:
        self._count, self._value_at = count, value_at

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return map(self._value_at, range(self._count))

    def __getitem__(self, index: Any) -> Any:
        return self._value_at(range(self._count)[index])


class Axis(NamedTuple):
    """Equally many values for each key. ``typed`` marks an axis that no config file gave."""

    columns: dict[str, Sequence[Any]]
    typed: bool = False
    is_design: bool = False
    is_choice: bool = False  # written as ``choice(a,b)``, which a search searches

    @property
    def size(self) -> int:
        """How many values each key has."""
        return len(next(iter(self.columns.values())))


def refuse_too_many(cells: int) -> None:
    """Refuse a sweep of more cells than a plan holds."""
    if cells > MAX_CELLS:
        raise InputError(f"the sweep has {cells:,} cells: a plan holds at most {MAX_CELLS:,}")


def depth_of(value: Any) -> int:
    """How deeply lists nest in ``value``."""
    if isinstance(value, range):
        return 1
    if hasattr(value, "ndim"):
        return int(value.ndim)
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list | tuple) else 0


def exact_range(start: float, stop: float, step: float) -> Sequence[float]:
    """The values of a range, counted exactly: ``range(0,1,0.1)`` neither drifts nor overshoots."""
    if not step or not all(map(math.isfinite, (start, stop, step))):
        raise InputError("use finite limits and a step other than 0")
    first, end, stride = (Fraction(str(limit)) for limit in (start, stop, step))
    count = max(0, math.ceil((end - first) / stride))
    if count > MAX_CELLS:
        raise InputError(f"it has {count:,} values, and a plan holds at most {MAX_CELLS:,} cells")
    if isinstance(start, int) and isinstance(step, int):
        return range(start, start + count * step, step)
    unit = math.lcm(first.denominator, stride.denominator)
    base, rise = int(first * unit), int(stride * unit)
    return LazyValues(count, lambda index: (base + rise * index) / unit)


def entries_of(value: Any) -> Mapping[str, Any] | None:
    """The entries of a mapping, or the fields of a dataclass."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Interval | Listed):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return value if isinstance(value, Mapping) else None


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted key. A parameter's mapping stays whole if dotted keys would not show it."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        if not isinstance(value, dict) or (prefix and _would_be_lost(value)):
            flat[name] = value
        else:
            flat |= flatten(value, f"{name}.")
    return flat


def _would_be_lost(mapping: Mapping[Any, Any]) -> bool:
    return not mapping or any("." in str(key) for key in mapping)


def spread(key: str, value: Any, has_parts: Callable[[str], bool]) -> dict[str, Any]:
    """``value`` by dotted key, taken apart wherever ``has_parts`` says so of a key."""
    parts = entries_of(value) if has_parts(key) else None
    if parts is None:
        return {key: value}
    return {
        inner: each
        for name, part in parts.items()
        for inner, each in spread(f"{key}.{name}", part, has_parts).items()
    }


def spread_axis(axis: Axis, has_parts: Callable[[str], bool]) -> Axis:
    """``axis`` with its mappings taken apart as ``spread`` does."""
    columns: dict[str, Sequence[Any]] = {}
    for key, values in axis.columns.items():
        if isinstance(values, list) and has_parts(key):
            columns |= columns_of([spread(key, value, has_parts) for value in values])
        else:
            columns[key] = values
    return axis._replace(columns=columns)


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, Sequence[Any]]:
    """Rows as columns, with ``UNSET`` where a row lacks a key."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: [row.get(key, UNSET) for row in rows] for key in keys}


def as_axis(key: str, listed: Listed) -> Sequence[Any]:
    """The items of a list, as the values of an axis. Refuses an empty one."""
    if not listed.items:
        raise InputError(f"{key} has no values")
    return listed.items


def zipped(members: Iterable[Axis]) -> Axis:
    """One axis whose keys move together. A list among ``members`` is always an axis."""
    columns = {
        key: as_axis(key, values[0]) if isinstance(values[0], Listed) else values
        for axis in members
        for key, values in axis.columns.items()
    }
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in columns.items())
        raise InputError(f"zipped axes need equally many values, but {lengths}")
    return Axis(columns)
