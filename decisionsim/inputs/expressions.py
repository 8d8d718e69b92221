"""The language of ``where``, ``env.rows`` and derived columns: a small part of Python's syntax.

It runs no code. Numbers are decimals, so 0.1 + 0.2 == 0.3. A name stands for one value or for a
``Column``, and each operation is then done once for each distinct combination of its operands.
"""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError

UNDECIDED = object()
"""The value of a name that has none, and of all that depends on it."""
FAILED = object()
"""The value of an operation that its operands do not allow, such as 1 / 0 or 'a' < 1."""
MAX_LENGTH = 2000
ADVICE = "compare numbers with numbers and text with 'text', and test for null or 0 first"

_ARITHMETIC: dict[type, Callable[..., Any]] = {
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
_QUOTED_OR_NAME = re.compile(
    r"""'[^']*'|"[^"]*"|((?:\b\w+\.)?`[^`]+`)|(?<![\w.])([^\W\d]\w*(?:\.\w+)+)"""
)
_ERRORS = (TypeError, ValueError, ArithmeticError, LookupError)


@dataclass(frozen=True, slots=True)
class Column:
    """A value for each of many rows: row i has ``values[index[i]]``."""

    values: Sequence[Any]
    index: Ints


Lookup = Callable[[str, bool], Any]
"""Gives a name's ``exact`` value or ``Column``. It is told whether that is compared with text."""
_Term = Callable[[Lookup], Any]


class Expression:
    """The parsed value of the key ``setting``. ``names`` are those that it uses."""

    def __init__(self, setting: str, text: str) -> None:
        self.setting, self.text = setting, text.strip()
        self.tests_null = False
        self.labels: dict[str, set[str]] = {}
        """For a name, the texts that it is compared with."""
        self._stand_ins: dict[str, str] = {}
        self._names: set[str] = set()
        try:
            tree = self._parse(self.text)
            if isinstance(tree, ast.Constant) and isinstance(tree.value, str):  # quoted for Hydra
                tree = self._parse(tree.value.strip())
            self._term = self._compile(tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.error(
                f"use {'keys' if setting == 'where' else 'columns'}, numbers, 'text', lists, "
                "+ - * / % **, < <= == != >= >, in, and, or, "
                f"not, if else, and {', '.join(_FUNCTIONS)}"
            ) from None
        self.names = sorted(self._names)
        self.is_name = isinstance(tree, ast.Name) and bool(self.names)

    def error(self, problem: str) -> InputError:
        """An error that quotes the setting."""
        return InputError(f"{self.setting}={' '.join(self.text.split())} is not allowed: {problem}")

    def value(self, lookup: Lookup) -> Any:
        """One value or a ``Column``. Any value may be ``UNDECIDED`` or ``FAILED``."""
        try:
            return self._term(lookup)
        except RecursionError:
            return FAILED

    def _parse(self, text: str) -> ast.expr:
        def stand_in(match: re.Match[str]) -> str:  # even agent.lambda becomes one name
            if not (name := match[1] or match[2]):
                return match[0]
            self._stand_ins[own := f"_name_{len(self._stand_ins)}_"] = name.replace("`", "")
            return own

        if len(text) > MAX_LENGTH:
            raise SyntaxError
        return ast.parse(f"({_QUOTED_OR_NAME.sub(stand_in, text)})", mode="eval").body

    def _compile(self, node: ast.expr, labels: Sequence[str] = ()) -> _Term:
        match node:
            case ast.Name(id=word) if word.lower() not in _CONSTANTS:
                self._names.add(name := self._stand_ins.get(word, word))
                self.labels.setdefault(name, set()).update(labels)
                return lambda lookup: lookup(name, bool(labels))
            case ast.Name(id=word):
                return self._compile(ast.Constant(_CONSTANTS[word.lower()]))
            case ast.Constant():
                value = exact(node.value)
                self.tests_null |= value is None
                return lambda lookup: value
            case ast.Compare():
                pairs = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
                tests = [self._comparison(op, *sides) for op, sides in pairs]
                return tests[0] if len(tests) == 1 else _term(partial(_first, False), tests)
        function, operands = _operation(node)
        return _term(function, [self._compile(each) for each in operands])

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> _Term:
        sides = [self._compile(left, _labels(right)), self._compile(right, _labels(left))]
        is_membership = isinstance(op, ast.In | ast.NotIn)
        return _term(partial(_compare, _COMPARISONS[type(op)], is_membership), sides)


def exact(value: Any) -> Any:
    """``value`` as expressions compute with it."""
    if isinstance(value, list):
        return list(map(exact, value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Decimal(repr(value))
    return value.as_posix() if isinstance(value, Path) else value


def truth(value: Any) -> Any:
    """True, false or ``UNDECIDED``; anything else has ``FAILED``."""
    return value if value is UNDECIDED or isinstance(value, bool) else FAILED


def _labels(node: ast.expr) -> list[str]:
    """The texts that ``node`` is, or lists; none if it holds anything else."""
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    texts = [x.value for x in items if isinstance(x, ast.Constant) and isinstance(x.value, str)]
    return texts if len(texts) == len(items) else []


def _operation(node: ast.expr) -> tuple[Callable[..., Any], list[ast.expr]]:
    match node:
        case ast.BoolOp():
            return partial(_first, isinstance(node.op, ast.Or)), node.values
        case ast.IfExp():
            return _either, [node.test, node.body, node.orelse]
        case ast.UnaryOp(op=ast.Not()):
            return lambda value: _either(value, False, True), [node.operand]
        case ast.UnaryOp() if type(node.op) in _ARITHMETIC:
            return partial(_compute, _ARITHMETIC[type(node.op)]), [node.operand]
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            return partial(_compute, _ARITHMETIC[type(node.op)]), [node.left, node.right]
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _FUNCTIONS:
            return partial(_call, lambda *parts: exact(_FUNCTIONS[name](*parts))), node.args
        case ast.Subscript():
            return partial(_call, lambda items, at: items[int(at)]), [node.value, node.slice]
        case ast.List() | ast.Tuple():
            return partial(_call, lambda *parts: list(parts)), node.elts
    raise SyntaxError


def _term(function: Callable[..., Any], operands: list[_Term]) -> _Term:
    def value(lookup: Lookup) -> Any:
        parts = [each(lookup) for each in operands]
        return _over_rows(function, parts) if Column in map(type, parts) else function(*parts)

    return value


def _over_rows(function: Callable[..., Any], parts: list[Any]) -> Column:
    first, *others = (part for part in parts if isinstance(part, Column))
    index, rows = first.index, None
    for other in others:
        combined = index * len(other.values) + other.index
        _, rows, index = np.unique(combined, return_index=True, return_inverse=True)

    def operand(part: Any) -> Any:
        if not isinstance(part, Column):
            return repeat(part)
        if rows is None:
            return part.values
        return map(part.values.__getitem__, part.index[rows].tolist())

    values = list(map(function, *map(operand, parts)))
    if not set(map(type, values)) <= {bool, object}:
        return Column(values, index)
    places = {value: at for at, value in enumerate(set(values))}  # a test has few results
    return Column(list(places), np.fromiter(map(places.__getitem__, values), np.int64)[index])


def _call(function: Callable[..., Any], *parts: Any) -> Any:
    if object in map(type, parts):
        return FAILED if any(part is FAILED for part in parts) else UNDECIDED
    try:
        return function(*parts)
    except _ERRORS:
        return FAILED


def _compute(function: Callable[..., Any], *parts: Any) -> Any:
    if type(parts[0]) is type(parts[-1]) is Decimal or object in map(type, parts):
        return _call(function, *parts)
    if all(isinstance(part, Decimal | bool) for part in parts):  # true counts as 1
        return _call(function, *map(Decimal, parts))
    return FAILED


def _compare(function: Callable[..., Any], is_membership: bool, left: Any, right: Any) -> Any:
    if type(left) is type(right) is Decimal:  # the usual case, in a third of the time
        try:
            return function(left, right)
        except _ERRORS:
            return FAILED
    for other in right if is_membership and isinstance(right, list) else [right]:
        if {type(left), type(other)} in ({str, Decimal}, {str, bool}):  # '7' is never 7
            return FAILED
    return _call(function, left, right)


def _either(test: Any, chosen: Any, otherwise: Any) -> Any:
    return (chosen if test else otherwise) if isinstance(test, bool) else truth(test)


def _first(deciding: bool, *values: Any) -> Any:
    """``deciding`` as soon as one of ``values`` is that; else the opposite, unless undecided."""
    result: Any = not deciding
    for value in map(truth, values):
        if value is deciding or value is FAILED:
            return value
        if value is UNDECIDED:
            result = UNDECIDED
    return result
