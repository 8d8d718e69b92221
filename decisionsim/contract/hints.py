"""What a parameter's type annotation asks for."""

import dataclasses
import inspect
import sys
import types
import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from decisionsim.common.errors import InputError

ALLOWED = (
    "bool, int, float, str, Path, Literal[...], an Enum, a tuple, list, dict or dataclass of "
    "these (but not of Path), or Any; add '| None' if it may be null"
)


class Hint(NamedTuple):
    """``type`` is the annotation without its ``| None``.

    ``options`` gives a choice's values by their text. ``items`` has the hints of a tuple's places,
    of a list's items, or of a mapping's keys and values. ``members`` has a dataclass's.
    """

    form: Literal["scalar", "choice", "tuple", "list", "mapping", "dataclass", "any"]
    type: Any
    optional: bool
    options: Mapping[str, Any] = {}
    items: tuple["Hint", ...] = ()
    members: Mapping[str, "Hint"] = {}

    @property
    def origin(self) -> Any:
        """The type without its arguments: ``list`` of ``list[int]``."""
        return typing.get_origin(self.type) or self.type

    @property
    def is_stored_as_is(self) -> bool:
        """Whether a plan's form of a value is also the one that the model's code wants."""
        if self.origin is tuple:
            return all(item.is_stored_as_is for item in self.items)
        return self.form == "scalar" or self.origin is Literal

    @property
    def depth(self) -> int:
        """How deeply its lists are declared to nest."""
        return 1 + max(item.depth for item in self.items) if self.form in ("tuple", "list") else 0

    def entry(self, name: str) -> "Hint | None":
        """The hint of what a dotted key names within a value, if it can have such a part."""
        if self.form == "dataclass":
            return self.members.get(name)
        return {"mapping": self.items[-1:], "any": (ANY,)}.get(self.form, (None,))[0]


ANY = Hint("any", Any, optional=True)


def is_dataclass_type(kind: Any) -> bool:
    """Whether it is a dataclass itself, and not an instance of one."""
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def written(thing: Any) -> dict[str, Any]:
    """A function's or class's own annotations. Those that name something undefined are text."""
    try:
        return inspect.get_annotations(thing)
    except (NameError, AttributeError):  # from Python 3.14 on, they are evaluated when asked for
        if sys.version_info < (3, 14):
            raise
        else:
            from annotationlib import Format, get_annotations

            return get_annotations(thing, format=Format.STRING)


def signature(function: Any) -> inspect.Signature:
    """``inspect.signature``, also where an annotation names something undefined."""
    if sys.version_info < (3, 14):
        return inspect.signature(function)
    else:
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)


def resolved(thing: Any) -> dict[str, Any]:
    """With a class's inherited ones, and without those that only a type checker can resolve."""
    found: dict[str, Any] = {}
    for owner in reversed(thing.__mro__) if isinstance(thing, type) else [thing]:
        module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
        names = getattr(owner, "__globals__", None) or {**getattr(owner, "__dict__", {}), **module}
        for name, hint in written(owner).items():
            holder = type("Holder", (), {"__annotations__": {name: hint}})
            with suppress(NameError, AttributeError):
                found |= typing.get_type_hints(holder, names, names)
    return found


@cache
def declared(cls: Any) -> list[tuple[dataclasses.Field[Any], Any]]:
    """The fields that a dataclass is made from, each with its annotation."""
    annotations, fields = resolved(cls), dataclasses.fields(cls)
    for field in fields:
        if field.init and field.name not in annotations:
            raise InputError(
                f"the type of {cls.__name__}.{field.name} names something that is not defined "
                "when the code runs: import it outside TYPE_CHECKING"
            )
    return [(field, annotations[field.name]) for field in fields if field.init]


def default_of(field: dataclasses.Field[Any]) -> Any:
    """A field's default, made anew if it has a factory."""
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()


def hint_of(annotation: Any) -> Hint:
    """Raises ``TypeError`` for a type that a parameter cannot have."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    members = typing.get_args(annotation) if is_union else (annotation,)
    kind, *others = [each for each in members if each is not types.NoneType] or [Any]
    optional = types.NoneType in members
    if others:
        if {kind, *others} == {str, Path}:
            return Hint("scalar", Path, optional)
        for each in (kind, *others):
            if _inner(each).form == "dataclass":
                raise TypeError(annotation)
        return ANY
    if kind is Any or kind is object:
        return ANY
    if kind in (bool, int, float, str, Path):
        return Hint("scalar", kind, optional)
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is Literal:
        options = {_text_of(each): each for each in arguments if each is not None}
        return Hint("choice", kind, optional or None in arguments, options)
    if not inspect.isclass(origin):
        raise TypeError(annotation)
    if issubclass(origin, Enum):
        return Hint("choice", kind, optional, dict(origin.__members__))
    if is_dataclass_type(origin):
        parts = {field.name: _inner(each) for field, each in declared(kind)}
        return Hint("dataclass", kind, optional, members=parts)
    if origin is tuple and arguments and ... not in arguments:
        return Hint("tuple", kind, optional, items=tuple(map(_inner, arguments)))
    if issubclass(origin, Mapping) and (*arguments, str)[0] in (str, int, Any):
        key, value = arguments or (Any, Any)
        return Hint("mapping", kind, optional, items=(_inner(key), _inner(value)))
    if issubclass(origin, Sequence) and origin is not bytes and not hasattr(origin, "_fields"):
        return Hint("list", kind, optional, items=(_inner((*arguments, Any)[0]),))
    raise TypeError(annotation)


def _inner(annotation: Any) -> Hint:
    """A file is known by its content only where it is a parameter of its own."""
    hint = hint_of(annotation)
    if hint.type is Path:
        raise TypeError(annotation)
    return hint


def _text_of(option: Any) -> str:
    if not isinstance(option, str | int):
        raise TypeError(option)
    return str(option).lower() if isinstance(option, bool) else str(option)
