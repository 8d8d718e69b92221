"""Parameters' values as they are typed, and as a plan stores them.

A stored value is JSON-like and hashable: null, a bool, a number, text, a tuple or a ``Frozen``.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, Self

_WHOLE = r"(0|[1-9](_?[0-9])*)"
_DIGITS = r"[0-9](_?[0-9])*"
_INT = re.compile(rf"[+-]?{_WHOLE}")
_FLOAT = re.compile(
    rf"[+-]?(({_WHOLE}\.?|{_WHOLE}?\.{_DIGITS})(e[+-]?{_DIGITS})?|inf|nan)", re.IGNORECASE
)
_WORDS = {"null": None, "true": True, "false": False}
YES_OR_NO = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Text(str):
    """Unquoted text, which the parameter's type will read: 1.10 may be a number or an id.

    ``natural`` is what it means where there is no type to ask, as Hydra would read it.
    """

    natural: Any

    def __new__(cls, text: str) -> Self:
        self = super().__new__(cls, text)
        if _FLOAT.fullmatch(text) and len(text) < 1000:
            self.natural = int(text) if _INT.fullmatch(text) else float(text)
        else:
            self.natural = _WORDS.get(text.lower(), str(text))
        return self


class Frozen(dict[str, Any]):
    """A stored mapping, which nothing changes."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    """``value`` as new lists and dicts, with everything else in them converted."""
    if isinstance(value, Mapping):
        return {key: mapped(each, convert) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [mapped(each, convert) for each in value]
    return convert(value)


def natural(value: Any) -> Any:
    """``value`` with all ``Text`` in it read as Hydra would."""
    return mapped(value, lambda each: each.natural if isinstance(each, Text) else each)


def with_entry(tree: Any, path: Sequence[str], value: Any) -> Any:
    """A copy of the mapping ``tree``, in which ``path`` leads to ``value``."""
    if not path:
        return value
    entries = tree if isinstance(tree, Mapping) else {}
    return {**entries, path[0]: with_entry(entries.get(path[0]), path[1:], value)}


def show(value: Any) -> str:
    """``value`` for a message or a label, much as it is typed on the command line."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list | tuple):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{show(each)}" for key, each in value.items()) + "}"
    return value.name if isinstance(value, Enum) else str(value)
