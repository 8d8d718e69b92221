"""A parameter whose value names a place with many inputs, each of which makes a cell."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field, show
from decisionsim.contract.task import BARE, Cell, Input, Reader

_CHOSEN = "input of "


class PlaceField(Field):
    """Such a parameter is a path at first, and then one input's entry ``parameters``."""

    def check(self, key: str, value: Any) -> Any:
        return str(value) if isinstance(value, str | Path) else super().check(key, value)


class InputAxis(ABC):
    """One of the inputs, as a replicate gets it."""

    @abstractmethod
    def __init__(self, stored: Mapping[str, Any]) -> None: ...

    @staticmethod
    @abstractmethod
    def inputs_in(path: Path) -> Mapping[str, Input]:
        """All the inputs, by their digests."""

    @abstractmethod
    def rows(self, table: str | None = None) -> Any:
        """One of its tables, as a pandas frame."""

    @classmethod
    def read(cls, key: str, place: Any, reader: Reader) -> Mapping[str, Input]:
        """``inputs_in`` the value of ``key``, once for a plan."""
        if not isinstance(place, str):
            raise InputError(f"{key}={show(place)} is not allowed: name a sweep folder")
        return reader.file(cls.inputs_in, Path(place).expanduser())

    @classmethod
    def cells_of(cls, cell: Cell, key: str, read: Reader) -> Iterator[Cell]:
        """``cell`` with each input of the place that its task's parameter ``key`` names.

        A search gives the place together with one input's digest.
        """
        value, name = cell.task.flat[key], key.removeprefix(BARE)
        place, *chosen = value if isinstance(value, tuple) and len(value) == 2 else [value]
        inputs = cls.read(name, place, read)
        if chosen and chosen[0] not in inputs:
            raise InputError(f"{place} has changed since the search began: repeat its command")
        for each in map(inputs.__getitem__, chosen or inputs):
            task = cell.task.but(**{key: each.value["parameters"]})
            yield replace(cell, task=task).reading(**{_CHOSEN + key: each})

    @classmethod
    def of(cls, cell: Cell, key: str) -> Self:
        """The input that ``cells_of`` gave ``cell``."""
        return cls(cell.inputs[_CHOSEN + key].value)
