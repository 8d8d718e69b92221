"""Typed, bounded, documented parameters.

A ``Params`` subclass is a frozen dataclass. Nested ``Params`` and dataclasses give dotted keys such
as ``predator.chase``. The class holds types and limits; the values come from YAML, or from the
field's default where the YAML has none.
"""

import copy
import dataclasses
import typing
from collections.abc import Callable, KeysView, Mapping
from dataclasses import MISSING, dataclass
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import Any, ClassVar, Self, dataclass_transform

from decisionsim.common.errors import InputError
from decisionsim.contract import hints
from decisionsim.contract.fields import Field as Field
from decisionsim.contract.fields import Scale as Scale
from decisionsim.contract.values import show as show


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
    and ``scale`` how it spreads its points there: ``log`` crowds them at the lower end,
    ``logit`` at both ends, and ``asinh`` around 0.
    """
    if scale not in typing.get_args(Scale):
        raise InputError(f"scale={scale!r} is not allowed: use linear, log, logit or asinh")
    limits = {"min": min, "max": max, "above": above, "below": below, "fit": fit, "scale": scale}
    return dataclasses.field(
        default=default,
        metadata={"doc": doc, "neutral": neutral, "output_switch": output_switch, **limits},
    )


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(param,))
class Params:
    """Base of every task, agent, environment and back end."""

    name: ClassVar[str] = ""
    """What it is called in configs and results: the class's name in lower case, unless set."""

    def __init_subclass__(cls) -> None:
        _declare_new_defaults(cls)
        cls.name = vars(cls).get("name") or cls.__name__.lower()
        for name in hints.written(cls).keys() & vars(cls).keys():
            _allow_mutable_default(cls, name)
        if not vars(cls).get("__hash__"):  # a dataclass's own would fail on a list
            cls.__hash__ = Params.__hash__  # type: ignore[method-assign]
        dataclass(frozen=True, kw_only=True)(cls)

    def __hash__(*self: Any) -> int:  # with the star, mypy lets classes key caches too
        return hash(tuple(self[0].flat.values()))

    @classmethod
    def fields(cls) -> Mapping[str, Field]:
        """The leaf parameters, by dotted key."""
        return _leaves(cls)

    @classmethod
    def build(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """An instance from dotted keys, each checked; missing keys take the field's default."""
        return cls.assemble(checked(cls.fields(), values, prefix))

    @classmethod
    def assemble(cls, values: Mapping[str, Any]) -> Self:
        """An instance from a complete set of checked values."""
        made: Self = _assemble(cls, values, "")
        vars(made)["flat"] = _flat(made)  # before a model's code can change a list in it
        return made

    @cached_property
    def flat(self) -> dict[str, Any]:
        """The values as a plan stores them, by dotted key."""
        return _flat(self)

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
        if is_missing(value):
            raise InputError(f"{prefix}{key} needs a value: use {field.allowed}")
        complete[key] = field.check(prefix + key, value)
    return complete


def is_missing(value: Any) -> bool:
    """Whether no value was given, or Hydra's ``???`` for one that must be."""
    return value is MISSING or (isinstance(value, str) and value == "???")


def _declare_new_defaults(cls: type) -> None:
    """A dataclass would ignore ``discount = 1.0`` for a parameter that it inherits."""
    inherited: dict[str, Any] = {}
    for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__[1:])):
        inherited |= {field.name: field.metadata for field in dataclasses.fields(base)}
    for name, value in list(vars(cls).items()):
        is_plain = name not in hints.written(cls) and not hasattr(value, "__get__")
        if name in inherited and is_plain:
            cls.__annotations__ = hints.written(cls) | {name: hints.resolved(cls)[name]}
            if not isinstance(value, dataclasses.Field):
                setattr(cls, name, dataclasses.field(default=value, metadata=inherited[name]))


def _allow_mutable_default(cls: type, name: str) -> None:
    """A dataclass refuses a list or a dict as a default, so give it a factory of copies."""
    given = vars(cls)[name]
    field = given if isinstance(given, dataclasses.Field) else dataclasses.field(default=given)
    is_shared = "ClassVar" in str(hints.written(cls)[name])
    if type(field.default).__hash__ is None and not is_shared:
        field.default, field.default_factory = MISSING, partial(copy.deepcopy, field.default)
        setattr(cls, name, field)


def _flat(params: Params) -> dict[str, Any]:
    keys, get, converted = _getters(type(params))
    values = dict(zip(keys, get(params), strict=False))
    for key, leaf in converted:
        values[key] = leaf.check(key, values[key])
    return values


def _assemble(cls: Any, values: Mapping[str, Any], within: str) -> Any:
    if not within and values.keys() == _plain_keys(cls):
        return cls(**values)
    arguments = {}
    for name, nested, revive in _members(cls):
        if nested:
            arguments[name] = _assemble(nested, values, f"{within}{name}.")
        else:
            value = values[within + name]
            arguments[name] = revive(value) if revive else value
    return cls(**arguments)


@cache
def _plain_keys(cls: Any) -> KeysView[str] | None:
    """The keys, if the class takes all their values as they are stored."""
    return None if any(any(each[1:]) for each in _members(cls)) else _leaves(cls).keys()


@cache
def _members(cls: Any) -> list[tuple[str, Any, Callable[[Any], Any] | None]]:
    """Each field's name, its class if it is a dataclass, and what revives it if it needs that."""
    members: list[tuple[str, Any, Callable[[Any], Any] | None]] = []
    for field, kind in hints.declared(cls):
        leaf = _leaves(cls).get(field.name)
        revive = leaf.revive if leaf and not leaf.hint.is_stored_as_is else None
        members.append((field.name, None if leaf else kind, revive))
    return members


@cache
def _leaves(cls: Any) -> dict[str, Field]:
    leaves: dict[str, Field] = {}
    for field, kind in hints.declared(cls):
        default = hints.default_of(field)
        if not hints.is_dataclass_type(kind):
            leaves[field.name] = _leaf(
                f"{cls.__name__}.{field.name}", kind, default, field.metadata
            )
            continue
        for key, leaf in _leaves(kind).items():
            if isinstance(default, kind):
                leaf = dataclasses.replace(leaf, default=attrgetter(key)(default))
            leaves[f"{field.name}.{key}"] = leaf
    return leaves


def _leaf(name: str, annotation: Any, default: Any, metadata: Mapping[Any, Any]) -> Field:
    try:
        hint = hints.hint_of(annotation)
    except (TypeError, RecursionError):
        raise InputError(f"{name} has the type {annotation}: use {hints.ALLOWED}") from None
    ours = metadata if "output_switch" in metadata else {}  # a plain dataclass may have its own
    leaf = Field(hint.type, hint.optional or default is None, default, **ours)
    if leaf.neutral is MISSING or hint.is_stored_as_is:
        return leaf
    return dataclasses.replace(leaf, neutral=leaf.check(name, leaf.neutral))


@cache
def _getters(cls: Any) -> tuple[list[str], Callable[[Any], Any], list[tuple[str, Field]]]:
    """The keys, what gets all their values, and the leaves whose values need converting."""
    leaves = _leaves(cls)
    converted = [(key, leaf) for key, leaf in leaves.items() if not leaf.hint.is_stored_as_is]
    return list(leaves), attrgetter(*leaves, "name", "name"), converted  # always gives a tuple
