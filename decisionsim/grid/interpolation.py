"""Resolving ``${...}`` per cell, cached by the axes that each expression can depend on."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from decisionsim.common.errors import InputError


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[..., float]:
    """In decimal, so that 0.55 + 0.05 is the same cell as 0.6."""
    return lambda *numbers: float(reduce(operation, (Decimal(str(x)) for x in numbers)))


for _name in ("add", "sub", "mul", "div"):
    if not OmegaConf.has_resolver(_name):
        _operation = getattr(operator, "truediv" if _name == "div" else _name)
        OmegaConf.register_new_resolver(_name, _arithmetic(_operation))


def is_expression(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(is_expression, value))
    return isinstance(value, str) and "${" in value


def mentioned(keys: Iterable[str], expression: Any) -> list[str]:
    """The keys that ``expression`` may refer to. Erring toward too many costs only time."""
    words = set(re.findall(r"\w+", str(expression)))
    return [key for key in keys if key.rpartition(".")[2] in words]


class Resolver:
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
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *parents, leaf = name.split(".")
        node = reduce(lambda node, parent: node.setdefault(parent, {}), parents, tree)
        node[leaf] = str(value) if isinstance(value, Path) else value
    try:
        value = OmegaConf.select(OmegaConf.create(tree), key)
        return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
    except (OmegaConfBaseException, RecursionError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{key}={values[key]} cannot be resolved: {reason}") from None
