"""Resolving ``${...}`` per cell, cached by the axes that each expression can depend on."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum
from functools import reduce
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from decisionsim.common.errors import InputError
from decisionsim.contract.values import Text, mapped, show, with_entry

MAX_REFERENCES = 2000
MAX_CHAIN = 200


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[..., float]:
    """In decimal, so that 0.55 + 0.05 is the same cell as 0.6."""
    return lambda *numbers: float(reduce(operation, (Decimal(str(x)) for x in numbers)))


def _register_arithmetic() -> None:
    """At each use, since loading an app clears the resolvers."""
    for name in ("add", "sub", "mul", "div"):
        if not OmegaConf.has_resolver(name):
            operation = getattr(operator, "truediv" if name == "div" else name)
            OmegaConf.register_new_resolver(name, _arithmetic(operation))


def is_expression(value: Any) -> bool:
    """Whether ``value`` holds a ``${...}`` anywhere."""
    if isinstance(value, str):
        return "${" in value
    if isinstance(value, list | dict):
        return any(map(is_expression, value.values() if isinstance(value, dict) else value))
    return False


def mentioned(keys: Iterable[str], expression: Any) -> list[str]:
    """The keys that ``expression`` may refer to. Erring toward too many costs only time."""
    text = str(expression)
    words, branches = set(re.findall(r"\w+", text)), set(re.findall(r"(\w+)\s*}", text))
    return [k for k in keys if k.rpartition(".")[2] in words or branches.intersection(k.split("."))]


class Resolver:
    """Resolves the expressions of one grid, whose cells share the values ``base``."""

    def __init__(self, base: Mapping[str, Any]) -> None:
        self._base = base
        self._uses: dict[str, list[str]] = {}
        self._known: dict[str, Any] = {}

    def resolve(self, key: str, point: Mapping[str, Any]) -> Any:
        """The value of ``key``, where ``point`` holds the values that differ from the base."""
        values = {key: point[key] if key in point else self._base[key]}
        queue = [key]
        for name in queue:
            if is_expression(values[name]):
                text = str(values[name])
                if text not in self._uses:
                    self._uses[text] = mentioned({**self._base, **point}, text)
                for used in self._uses[text]:
                    if used not in values:
                        values[used] = point[used] if used in point else self._base[used]
                        queue.append(used)
        fingerprint = repr(values)
        if fingerprint not in self._known:
            self._known[fingerprint] = _evaluate(key, values)
        return self._known[fingerprint]


def _evaluate(key: str, values: Mapping[str, Any]) -> Any:
    if key != "out" and re.search(r"\$\{\s*(now|hydra):", str(list(values.values()))):
        raise InputError(
            f"{key}={values[key]} is not allowed: a parameter cannot depend on the time or on "
            "Hydra's state, or a sweep could not be resumed"
        )
    if _references(key, values, {}) > MAX_REFERENCES:
        raise InputError(f"{key}={values[key]} expands into over {MAX_REFERENCES:,} references")
    _register_arithmetic()
    tree: dict[str, Any] = {}
    texts: dict[str, Text] = {}
    for name in sorted(values, key=len):  # a dict before its entries
        tree = with_entry(tree, name.split("."), _for_omegaconf(values[name], texts))
    try:
        value = OmegaConf.select(OmegaConf.create(tree), key)
        if OmegaConf.is_config(value):
            value = OmegaConf.to_container(value, resolve=True)
    except (OmegaConfBaseException, RecursionError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{key}={values[key]} cannot be resolved: {reason}") from None
    return mapped(value, lambda each: texts.get(each, each) if isinstance(each, str) else each)


def _for_omegaconf(value: Any, texts: dict[str, Text]) -> Any:
    """Text that would not come back as it was, such as 1.10, stays text and joins ``texts``."""

    def plain(each: Any) -> Any:
        if isinstance(each, Text):
            if show(each.natural) == each and not isinstance(each.natural, bool):
                return each.natural
            texts[str(each)] = each
        return show(each) if isinstance(each, Text | Path | Enum) else each

    return mapped(value, plain)


def _references(key: str, values: Mapping[str, Any], counts: dict[str, int]) -> int:
    """How many references are followed, at most, to resolve ``key``."""
    if key not in counts:
        counts[key] = 1  # OmegaConf refuses a circle by itself
        if is_expression(values[key]) and len(counts) < MAX_CHAIN:
            for target in re.findall(r"\$\{\s*\.*([\w.]+)", str(values[key])):
                named = [name for name in values if f".{target}." in f".{name}."]
                counts[key] += sum(_references(name, values, counts) for name in named)
    return counts[key]
