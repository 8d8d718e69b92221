"""``where``: a test of a cell's keys, in a small part of Python's syntax. It runs no code.

A comparison that names a key which a cell lacks is undecided, and such a cell is kept. Numbers are
decimals, so 0.1 + 0.2 == 0.3.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.contract.values import Text, natural, show

UNDECIDED = object()
MAX_LENGTH = 2000
_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: (a / b).to_integral_value("ROUND_FLOOR"),
    ast.Mod: lambda a, b: a - b * (a / b).to_integral_value("ROUND_FLOOR"),
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"abs": abs, "min": min, "max": max, "len": len}
_FUNCTIONS["sum"] = sum
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_SYNTAX = (ast.Expression, ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.BinOp, ast.Load)
_SYNTAX_OF_VALUES = (ast.Compare, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Subscript)
_QUOTED_OR_KEY = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])([^\W\d]\w*(?:\.\w+)+)""")
_DOT = "\N{MIDDLE DOT}"  # Python allows it in a name, so even agent.lambda becomes one


class Condition:
    """One parsed ``where`` expression. ``keys`` are those that it names."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        tree = self._parse(self.text)
        if isinstance(tree, ast.Constant) and isinstance(tree.value, str):  # quoted for Hydra too
            tree = self._parse(tree.value.strip())
        self._tree = tree
        called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        names = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in called]
        self.keys = sorted({n.replace(_DOT, ".") for n in names if n.lower() not in _CONSTANTS})
        self._known: dict[str, bool] = {}

    def _parse(self, text: str) -> ast.expr:
        named = _QUOTED_OR_KEY.sub(lambda m: m[1].replace(".", _DOT) if m[1] else m[0], text)
        try:
            tree = ast.parse(f"({named})", mode="eval") if len(text) <= MAX_LENGTH else None
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            tree = None
        if tree is None or not all(map(_is_allowed, ast.walk(tree))):
            raise self._error(
                "use keys, numbers, 'text', lists, + - * / % **, < <= == != >= >, in, and, or, "
                f"not, and {', '.join(_FUNCTIONS)}"
            )
        return tree.body

    def _error(self, problem: str) -> InputError:
        return InputError(f"where={' '.join(self.text.split())} is not allowed: {problem}")

    def keeps(self, values: Mapping[str, Any]) -> bool:
        """Whether a cell stays. ``values`` has those of ``keys`` that the cell has."""
        fingerprint = repr(values)
        if fingerprint not in self._known:
            exact = {key.replace(".", _DOT): _exact(natural(x)) for key, x in values.items()}
            try:
                self._known[fingerprint] = _truth(_value(self._tree, exact)) is not False
            except (TypeError, ValueError, ArithmeticError, LookupError, RecursionError):
                cell = ", ".join(f"{key}={show(value)}" for key, value in values.items())
                raise self._error(
                    f"it is neither true nor false{f' for {cell}' if cell else ''}; compare "
                    "numbers with numbers and text with 'text', and test for null or 0 first"
                ) from None
        return self._known[fingerprint]


def conditions_in(layers: Iterable[Mapping[str, Any]]) -> list[Condition]:
    """The ``where`` of each layer. All apply, so a command can only narrow an experiment."""
    texts = [layer.get("where") for layer in layers]
    given = [x for x in texts if x is not None and not (isinstance(x, Text) and x.natural is None)]
    return [Condition(show(text)) for text in given]


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS
    return type(node) in (*_SYNTAX, *_SYNTAX_OF_VALUES, *_OPERATIONS, *_COMPARISONS)


def _exact(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_exact, value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Decimal(repr(value))
    return value.as_posix() if isinstance(value, Path) else value


def _truth(value: Any) -> Any:
    if value is UNDECIDED or isinstance(value, bool):
        return value
    raise TypeError(value)


def _value(node: ast.AST, values: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Constant):
        return _exact(node.value)
    if isinstance(node, ast.Name):
        return _CONSTANTS.get(node.id.lower(), values.get(node.id, UNDECIDED))
    if isinstance(node, ast.BoolOp):
        deciding = isinstance(node.op, ast.Or)
        return _first(deciding, (_truth(_value(each, values)) for each in node.values))
    operands = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    parts = [_value(each, values) for each in operands if isinstance(each, ast.expr)]
    if isinstance(node, ast.Compare):
        return _first(False, map(_compare, node.ops, parts, parts[1:]))
    if any(part is UNDECIDED for part in parts):
        return UNDECIDED
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _exact(_FUNCTIONS[node.func.id](*parts))
    if isinstance(node, ast.Subscript):
        return parts[0][int(parts[1])]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return not _truth(parts[0])
    if isinstance(node, ast.UnaryOp | ast.BinOp):
        if not all(isinstance(part, Decimal) for part in parts):
            raise TypeError(parts)
        return _OPERATIONS[type(node.op)](*parts)
    return parts


def _first(deciding: bool, truths: Iterable[Any]) -> Any:
    """``deciding`` as soon as one of ``truths`` is that; else the opposite, unless undecided."""
    result: Any = not deciding
    for truth in truths:
        if truth is deciding:
            return deciding
        if truth is UNDECIDED:
            result = UNDECIDED
    return result


def _compare(comparison: ast.cmpop, left: Any, right: Any) -> Any:
    if left is UNDECIDED or right is UNDECIDED:
        return UNDECIDED
    is_membership = isinstance(comparison, ast.In | ast.NotIn) and isinstance(right, list)
    for other in right if is_membership else [right]:
        if {type(left), type(other)} in ({str, Decimal}, {str, bool}):  # '7' is never 7
            raise TypeError(left, other)
    return _COMPARISONS[type(comparison)](left, right)
