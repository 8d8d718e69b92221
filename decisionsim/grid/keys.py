"""The keys that a grid's cells have, and the check of a value given to one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING
from typing import Any

from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import Field, is_missing
from decisionsim.contract.views import Kind
from decisionsim.grid.axes import UNSET, Listed, depth_of, entries_of
from decisionsim.grid.cell_table import TableEntry
from decisionsim.grid.designs import DesignValue
from decisionsim.grid.interpolation import is_expression
from decisionsim.grid.settings import Repeats
from decisionsim.store.parts import column_name


def fields_of(group: str, kind: Kind) -> dict[str, Field]:
    """The parameters of a task, agent or environment, by dotted key."""
    return {column_name(group, key): field for key, field in kind.fields().items()}


def parents(key: str) -> list[str]:
    """``a`` and ``a.b``, for ``a.b.c``."""
    return [key[:at] for at, mark in enumerate(key) if mark == "."]


def _entry_of(value: Any, path: list[str]) -> Any:
    for name in path:
        value = {str(key): x for key, x in (entries_of(value) or {}).items()}.get(name, MISSING)
    return value


class Keys:
    """The keys of one grid. ``fields`` has the parameters, and the named entries of dicts."""

    def __init__(self, classes: Mapping[str, Kind]) -> None:
        self.fields = dict(Repeats.fields())
        for group, kind in classes.items():
            self.fields |= fields_of(group, kind)
        self._branches = {parent for key in self.fields for parent in parents(key)}
        self.entries: dict[str, tuple[str, list[str]]] = {}
        """For an entry's key, its parameter's key and the path within that."""

    def has_parts(self, key: str) -> bool:
        """Whether ``key`` stands for several parameters, as ``env.predator`` does."""
        return key in self._branches and key not in self.fields

    def add_entries(self, keys: Iterable[str], within: Mapping[str, Any] | None = None) -> None:
        """Make fields of the ``keys`` that name a dict's entry; with ``within``, one set there."""
        for key in keys:
            owner = next((parent for parent in parents(key) if parent in self.fields), None)
            if owner and key not in self.fields:
                path = key.removeprefix(f"{owner}.").split(".")
                field = self.fields[owner].entry(path)
                if field and (within is None or _entry_of(within.get(owner), path) is not MISSING):
                    self.fields[key], self.entries[key] = field, (owner, path)

    def check(self, key: str, value: Any) -> Any:
        """A checked value. An expression is left for later, as is a key that is no parameter."""
        field = self.fields.get(key)
        if isinstance(value, DesignValue | TableEntry):
            value = value.value(key, field)
        if is_missing(value):
            raise InputError(f"{key} needs a value" + (f": use {field.allowed}" if field else ""))
        if field is None:
            return value
        may_wait = isinstance(value, str) or field.hint.form not in ("scalar", "choice")
        return value if may_wait and is_expression(value) else field.check(key, value)

    def check_all(self, key: str, values: Sequence[Any], base: Mapping[str, Any]) -> list[Any]:
        """Check an axis's values. ``UNSET`` stands for the value in ``base``."""
        field = self.fields.get(key)
        return [
            field.check(key, value)
            if field and type(value) in (int, float)
            else self.check(key, self.configured(key, base) if value is UNSET else value)
            for value in values
        ]

    def configured(self, key: str, base: Mapping[str, Any]) -> Any:
        """The value of ``key`` in ``base``, by itself or within its dict; else ``MISSING``."""
        if key in base or key not in self.entries:
            return base.get(key, MISSING)
        owner, path = self.entries[key]
        return _entry_of(base.get(owner), path)

    def is_one_value(self, key: str, listed: Listed, base: Mapping[str, Any]) -> bool:
        """Whether the parameter is a list itself: by its type, or else by its configured value."""
        field = self.fields.get(key)
        if field and field.hint.form != "any":
            return listed.depth <= field.hint.depth
        return listed.depth <= depth_of(self.configured(key, base))

    def refuse_new_entry(self, key: str, base: Mapping[str, Any], added: Collection[str]) -> None:
        """Refuse a new entry in a dict that has entries, unless ``+key=value`` added it."""
        owner = self.entries[key][0]
        if key in added or self.fields[owner].hint.form == "dataclass":
            return
        if self.configured(key, base) is MISSING and not any(key in parents(k) for k in base):
            known = [name for name in base if owner in parents(name)]
            known += [f"{owner}.{name}" for name in entries_of(base.get(owner)) or {}]
            if known:
                raise InputError(
                    f"{owner} has no entry {key}: {suggest(key, known)}; +{key} adds it"
                )
