"""One parameter: checking a value against its type and limits, and giving it back to the model."""

import dataclasses
import inspect
import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from decisionsim.common.errors import InputError
from decisionsim.contract.hints import ANY, Hint, declared, default_of, hint_of
from decisionsim.contract.values import YES_OR_NO, Frozen, Text, show

Scale = Literal["linear", "log", "logit", "asinh"]
LONGEST_SHOWN = 200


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

    @cached_property
    def hint(self) -> Hint:
        """What its annotation asks for."""
        return hint_of(self.type)._replace(optional=self.optional)

    @property
    def allowed(self) -> str:
        """What the parameter accepts, in words."""
        or_null = self.optional and self.hint.form != "any"
        return self._describe(self.hint) + (", or null" if or_null else "")

    def check(self, key: str, value: Any) -> Any:
        """``value`` as a plan stores it, so that ``1`` and ``1.0`` are one cell.

        Text is read as the type asks: ``1.10`` is a number for a float, and stays text for an id.
        """
        try:
            if type(value) is self.type and self.hint.form == "scalar":
                return self._scalar(self.type, value)  # as for each value of a long range
            return self._stored(self.hint, value)
        except (ValueError, OverflowError):
            shown = " ".join(show(value).splitlines())
            shown = shown if len(shown) <= LONGEST_SHOWN else f"{shown[:LONGEST_SHOWN]}..."
            advice = "; to take a file, declare it as a Path" if isinstance(value, Path) else ""
            raise InputError(f"{key}={shown} is not allowed: use {self.allowed}{advice}") from None

    def revive(self, stored: Any) -> Any:
        """A stored value in the declared type. Each call makes new lists, dicts and dataclasses."""
        value = _revived(self.hint, stored)
        is_untyped_tuple = self.hint.form == "any" and isinstance(self.default, tuple)
        return tuple(value) if is_untyped_tuple and isinstance(value, list) else value

    def entry(self, path: Sequence[str]) -> "Field | None":
        """The part of a dict or dataclass that ``path`` names, as a parameter of its own."""
        hint: Hint | None = self.hint
        for name in path:
            hint = hint and hint.entry(name)
        if hint is None:
            return None
        return dataclasses.replace(self, type=hint.type, optional=hint.optional, default=MISSING)

    def _stored(self, hint: Hint, value: Any) -> Any:
        if hasattr(value, "tolist"):  # numpy's arrays and scalars
            value = value.tolist()
        is_null = value is None or (isinstance(value, Text) and value.natural is None)
        if is_null and hint.optional:
            return None
        if hint.form == "choice":
            return _chosen(hint, value)
        if is_null:
            raise ValueError(value)
        if hint.form == "scalar":
            return self._scalar(hint.type, value)
        if hint.form == "any":
            return self._untyped(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {field.name: getattr(value, field.name) for field, _ in declared(type(value))}
        if hint.form == "dataclass" and isinstance(value, Mapping):
            given = {field.name: default_of(field) for field, _ in declared(hint.origin)} | {
                **value
            }
            if given.keys() == hint.members.keys():
                return Frozen({k: self._stored(part, given[k]) for k, part in hint.members.items()})
        if hint.form == "mapping" and isinstance(value, Mapping):
            keys, values = hint.items
            return Frozen({_key(keys, k): self._stored(values, x) for k, x in value.items()})
        if hint.form in ("tuple", "list") and _is_list(value):
            items = hint.items if hint.form == "tuple" else hint.items * len(value)
            if items or not _needs_an_item(hint):
                return tuple(self._stored(*pair) for pair in zip(items, value, strict=True))
        raise ValueError(value)

    def _scalar(self, kind: Any, value: Any) -> Any:
        if kind is bool:
            value = YES_OR_NO.get(value.lower()) if isinstance(value, str) else value
            if isinstance(value, bool):
                return value
        elif kind is str or kind is Path:
            if _is_number(value) or isinstance(value, str | Path):
                return str(value) if kind is str else Path(os.path.expanduser(str(value)))
        else:
            value = _number_in(value) if isinstance(value, str) else value
            if _is_number(value) and math.isfinite(value) and self._within(value):
                if kind is float:
                    return float(value) + 0.0  # the sum turns -0.0 into 0.0
                if value == int(value) and abs(value) < 2**63:
                    return int(value)
        raise ValueError(value)

    def _untyped(self, value: Any) -> Any:
        value = value.natural if isinstance(value, Text) else value
        if isinstance(value, Enum):
            raise ValueError(value)
        if isinstance(value, Path) and isinstance(self.default, str):
            return str(value)
        if isinstance(value, Mapping):
            return Frozen({_key(ANY, key): self._stored(ANY, x) for key, x in value.items()})
        if _is_list(value):
            return tuple(self._stored(ANY, each) for each in value)
        for kind in (bool, int, float, str):
            if isinstance(value, kind):
                return self._scalar(kind, value)
        raise ValueError(value)

    def _within(self, value: float) -> bool:
        return (
            (self.min is None or value >= self.min)
            and (self.max is None or value <= self.max)
            and (self.above is None or value > self.above)
            and (self.below is None or value < self.below)
        )

    def _describe(self, hint: Hint) -> str:
        if hint.type is int or hint.type is float:
            limits = {
                "at least": self.min,
                "above": self.above,
                "at most": self.max,
                "below": self.below,
            }
            bounds = " and ".join(f"{word} {x}" for word, x in limits.items() if x is not None)
            noun = "a whole number" if hint.type is int else "a number"
            return f"{noun}, {bounds}" if bounds else noun
        if hint.form == "choice":
            return " or ".join(hint.options)
        each = " then ".join(dict.fromkeys(map(self._describe, hint.items)))
        if hint.form == "tuple":
            return f"a list of {len(hint.items)} items, each {each}"
        if hint.form == "list":
            return f"a list of {'one or more ' if _needs_an_item(hint) else ''}items, each {each}"
        if hint.form == "mapping":
            keys = "whole numbers" if hint.items[0].type is int else "text"
            return f"a mapping with {keys} for keys, each value {self._describe(hint.items[1])}"
        if hint.form == "dataclass":
            return f"a mapping with the keys {', '.join(hint.members)}"
        words = {bool: "true or false", str: "text", Path: "a path"}
        return words.get(hint.type, "a finite number, text, true, false, null, a list or a mapping")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | numbers.Real) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _needs_an_item(hint: Hint) -> bool:
    return hint.origin is tuple and hint.type is not tuple


def _number_in(text: str) -> float:
    """Whole numbers stay exact, and 010 is ten."""
    if isinstance(text, Text) and _is_number(text.natural):
        return text.natural  # type: ignore[no-any-return]
    return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)


def _key(hint: Hint, key: Any) -> str:
    """JSON's keys are text, so numbers come back as such only where they are declared."""
    if hint.type is int:
        return str(int(str(key)))
    if not isinstance(key, str):
        raise ValueError(key)
    return str(key)


def _chosen(hint: Hint, value: Any) -> Any:
    """An ``Enum`` is stored by its name, and may be given by its name or its value."""
    if isinstance(value, Enum) and hint.origin is not Literal and type(value) is not hint.type:
        raise ValueError(value)
    by_value = {show(x.value): x for x in hint.options.values() if isinstance(x, Enum)}
    options = by_value | {**hint.options}
    text = show(value)
    if isinstance(value, Text) and text not in options:
        text = show(value.natural)
    if value is None or text not in options:
        raise ValueError(value)
    return options[text].name if by_value else options[text]


def _revived(hint: Hint, stored: Any) -> Any:
    if stored is None or hint.form == "scalar":
        return stored
    if hint.form == "choice":
        return stored if hint.origin is Literal else hint.options[stored]
    if hint.form == "dataclass":
        return hint.origin(**{key: _revived(x, stored[key]) for key, x in hint.members.items()})
    if hint.form == "tuple":
        return tuple(map(_revived, hint.items, stored))
    is_concrete = hint.form != "any" and not inspect.isabstract(hint.origin)
    if isinstance(stored, Mapping):
        keys, values = hint.items or (ANY, ANY)
        plain = {int(k) if keys.type is int else k: _revived(values, x) for k, x in stored.items()}
        return hint.origin(plain) if is_concrete else plain
    if _is_list(stored):
        items = [_revived((*hint.items, ANY)[0], each) for each in stored]
        return hint.origin(items) if is_concrete else items
    return stored
