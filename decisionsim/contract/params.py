"""Typed, bounded, documented parameters.

A ``Params`` subclass is a frozen dataclass. Nested ``Params`` give dotted keys such as
``predator.chase``. The class holds types and limits; the values come from YAML, or from the
field's default where the YAML has none.
"""

import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from functools import cache, cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, dataclass_transform

from decisionsim.common.errors import InputError

Scale = Literal["linear", "log", "logit"]


def param(
    doc: str,
    *,
    default: Any = MISSING,
    min: float | None = None,
    max: float | None = None,
    above: float | None = None,
    below: float | None = None,
    neutral: Any = MISSING,
    output_switch: bool = False,
    fit: tuple[float, float] | None = None,
    scale: Scale = "linear",
) -> Any:
    """Declare a parameter.

    ``min`` and ``max`` are inclusive limits, ``above`` and ``below`` exclusive ones; for a list
    they apply to each item. ``neutral`` is for a parameter added after results were stored: at
    that value it stays out of identities and random streams. An ``output_switch`` only chooses
    what is recorded, so it stays out of the streams. ``fit`` is the range that fitting searches,
    and ``scale`` how it spreads its points there: ``log`` crowds them at the lower end, and
    ``logit`` at both ends.
    """
    if scale not in typing.get_args(Scale):
        raise InputError(f"scale={scale!r} is not allowed: use linear, log or logit")
    limits = {"min": min, "max": max, "above": above, "below": below, "fit": fit, "scale": scale}
    return dataclasses.field(
        default=default,
        metadata={"doc": doc, "neutral": neutral, "output_switch": output_switch, **limits},
    )


@dataclass(frozen=True, eq=False)
class Field:
    """One leaf parameter."""

    type: Any
    optional: bool
    default: Any
    doc: str = ""
    min: float | None = None
    max: float | None = None
    above: float | None = None
    below: float | None = None
    neutral: Any = dataclasses.field(default_factory=lambda: MISSING)
    output_switch: bool = False
    fit: tuple[float, float] | None = None
    scale: Scale = "linear"

    @property
    def allowed(self) -> str:
        """What the parameter accepts, in words."""
        return self._describe(self.type) + (", or null" if self.optional else "")

    def check(self, key: str, value: Any) -> Any:
        """``value`` in the field's own type, so that ``1`` and ``1.0`` are one cell."""
        if value is None and self.optional:
            return None
        try:
            return self._convert(self.type, value)
        except (ValueError, OverflowError):
            raise InputError(f"{key}={show(value)} is not allowed: use {self.allowed}") from None

    def _convert(self, kind: Any, value: Any) -> Any:
        is_number = isinstance(value, int | float | numbers.Real) and not isinstance(value, bool)
        if kind is int or kind is float:
            if is_number and math.isfinite(value) and self._within(value):
                if kind is float:
                    return float(value) + 0.0  # the sum turns -0.0 into 0.0
                if value == int(value) and abs(value) < 2**63:
                    return int(value)
        elif kind is bool:
            if isinstance(value, bool):
                return value
        elif kind is str or kind is Path:
            if is_number or isinstance(value, str | Path):
                return str(value) if kind is str else Path(os.path.expanduser(str(value)))
        elif typing.get_origin(kind) is Literal:
            if isinstance(value, str) and value in kind.__args__:
                return value
        elif isinstance(value, list | tuple):
            item, *rest = kind.__args__
            if len(value) > 0 if rest == [...] else len(value) == len(kind.__args__):
                return tuple(self._convert(item, each) for each in value)
        raise ValueError(value)

    def _within(self, value: float) -> bool:
        return (
            (self.min is None or value >= self.min)
            and (self.max is None or value <= self.max)
            and (self.above is None or value > self.above)
            and (self.below is None or value < self.below)
        )

    def _describe(self, kind: Any) -> str:
        if kind is int or kind is float:
            limits = {
                "at least": self.min,
                "above": self.above,
                "at most": self.max,
                "below": self.below,
            }
            bounds = " and ".join(f"{word} {x}" for word, x in limits.items() if x is not None)
            return ("a whole number" if kind is int else "a number") + (bounds and f", {bounds}")
        if typing.get_origin(kind) is Literal:
            return " or ".join(kind.__args__)
        if typing.get_origin(kind) is tuple:
            count = "one or more" if ... in kind.__args__ else len(kind.__args__)
            return f"a list of {count} items, each {self._describe(kind.__args__[0])}"
        return {bool: "true or false", str: "text", Path: "a path"}[kind]


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(param,))
class Params:
    """Base of every task, agent, environment and back end."""

    name: ClassVar[str] = ""
    """What it is called in configs and results: the class's name in lower case, unless set."""

    if typing.TYPE_CHECKING:  # classes key caches, which mypy allows only with this

        def __hash__(*self: Any) -> int: ...

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or cls.__name__.lower()
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def fields(cls) -> Mapping[str, Field]:
        """The leaf parameters, by dotted key."""
        return _leaves(cls)

    @classmethod
    def build(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """An instance from dotted keys, each checked; missing keys take the field's default."""
        return cls.assemble(checked(cls.fields(), values, prefix))

    @classmethod
    def assemble(cls, values: Mapping[str, Any], within: str = "") -> Self:
        """An instance from a complete set of checked values."""
        return cls(
            **{
                name: nested.assemble(values, f"{within}{name}.")
                if nested
                else values[within + name]
                for name, nested in _members(cls)
            }
        )

    @cached_property
    def flat(self) -> dict[str, Any]:
        """The values, by dotted key."""
        return {key: get(self) for key, get in _getters(type(self))}

    def but(self, **changes: Any) -> Self:
        """A copy with some values changed; write a dotted key as ``**{"a.b": 1}``."""
        fields = self.fields()
        return self.assemble(self.flat | {k: fields[k].check(k, v) for k, v in changes.items()})


def checked(
    fields: Mapping[str, Field], values: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    """A value for each field, in its type; missing keys take the field's default."""
    complete = {}
    for key, field in fields.items():
        value = values.get(key, field.default)
        if value is MISSING:
            raise InputError(f"{prefix}{key} needs a value: use {field.allowed}")
        complete[key] = field.check(prefix + key, value)
    return complete


def show(value: Any) -> str:
    """``value`` as it is typed on the command line."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list | tuple):
        return f"[{','.join(map(show, value))}]"
    return str(value)


@cache
def _members(cls: Any) -> list[tuple[str, Any]]:
    """Each field's name, with its class if it is a nested ``Params``."""
    hints = typing.get_type_hints(cls)
    kinds = {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    return [
        (name, kind if isinstance(kind, type) and issubclass(kind, Params) else None)
        for name, kind in kinds.items()
    ]


@cache
def _leaves(cls: Any) -> dict[str, Field]:
    hints = typing.get_type_hints(cls)
    leaves: dict[str, Field] = {}
    for (name, nested), declared in zip(_members(cls), dataclasses.fields(cls), strict=True):
        if nested:
            leaves |= {f"{name}.{key}": leaf for key, leaf in _leaves(nested).items()}
            continue
        kind = hints[name]
        optional = typing.get_origin(kind) in (types.UnionType, typing.Union)
        if optional:
            kind, *others = (each for each in kind.__args__ if each is not types.NoneType)
            kind = None if others else kind
        if kind not in (bool, int, float, str, Path) and typing.get_origin(kind) not in (
            Literal,
            tuple,
        ):
            raise InputError(
                f"{cls.__name__}.{name} has the type {hints[name]}: use bool, int, float, str, "
                "Path, Literal[...] or tuple[...], with '| None' if it may be null"
            )
        leaves[name] = Field(kind, optional, declared.default, **declared.metadata)
    return leaves


@cache
def _getters(cls: Any) -> list[tuple[str, Any]]:
    return [(key, attrgetter(key)) for key in _leaves(cls)]
