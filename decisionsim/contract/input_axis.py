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
        """All the inputs, by any names."""

    @abstractmethod
    def rows(self, table: str | None = None) -> Any:
        """One of its tables, as a pandas frame."""

    @classmethod
    def cells_of(cls, cell: Cell, key: str, read: Reader) -> Iterator[Cell]:
        """``cell`` with each input of the place that its task's parameter ``key`` names."""
        if not isinstance(place := cell.task.flat[key], str):
            name = key.removeprefix(BARE)
            raise InputError(f"{name}={show(place)} is not allowed: name a sweep folder")
        for each in read.file(cls.inputs_in, Path(place).expanduser()).values():
            task = cell.task.but(**{key: each.value["parameters"]})
            yield replace(cell, task=task).reading(**{_CHOSEN + key: each})

    @classmethod
    def of(cls, cell: Cell, key: str) -> Self:
        """The input that ``cells_of`` gave ``cell``."""
        return cls(cell.inputs[_CHOSEN + key].value)
