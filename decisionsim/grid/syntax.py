"""Hydra's override syntax, read so that unquoted values keep their text, and written again."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Any

from antlr4 import CommonTokenStream, InputStream
from hydra.core.override_parser import overrides_parser, overrides_visitor
from hydra.core.override_parser.types import (
    ChoiceSweep,
    Glob,
    IntervalSweep,
    Quote,
    QuotedString,
    RangeSweep,
)
from hydra.errors import HydraException
from hydra.grammar.gen.OverrideLexer import OverrideLexer
from hydra.grammar.gen.OverrideParser import OverrideParser

from decisionsim.common.errors import InputError
from decisionsim.contract.hydra_adapter import FunctionCall, Functions
from decisionsim.contract.values import Text, natural, show
from decisionsim.grid.axes import Interval, entries_of, exact_range

_KEY = re.compile(r"\+{0,2}[\w$-]+([./][\w$-]+)*")
_WORD = r"""\s*[^\s,=\[\]{}()'"\\][^,=\[\]{}()'"\\]*"""
_WORDS = re.compile(rf"{_WORD}(,{_WORD})*")
_NESTED_EXPRESSION = re.compile(r"\$\{\w+:[^']*\$\{[^']*\}")  # Hydra would want it quoted


class GlobMatch(str):
    """An option that a glob found, and that the user did not name."""


def split(override: str) -> tuple[str, str]:
    """An override's key, with any plus signs, and the text of its values."""
    key, equals, text = override.partition("=")
    if key.startswith("~") or "@" in key:
        raise InputError(f"{override} is not allowed: set each parameter with key=value")
    if not equals or not _KEY.fullmatch(key):
        raise InputError(f"cannot read {override}: write key=value")
    return key, text


def is_choice(text: str) -> bool:
    """Whether values are written as ``choice(a,b)``, and not as ``a,b``."""
    return bool(re.match(r"\s*(\w+\((\w+,\s*)*)*choice\(", text))


def values_in(key: str, text: str, options: Callable[[str], list[str]]) -> Sequence[Any]:
    """The values that ``text`` gives ``key``: one, or a sweep. ``options`` lists a config group."""
    text = text.strip()
    if not text or _NESTED_EXPRESSION.fullmatch(text):
        return [text]
    if _WORDS.fullmatch(text):  # unlike Hydra's grammar, this takes ~ and letters such as é
        return [Text(word.strip()) for word in text.split(",")]
    try:
        parsed = _parse(text)
        if isinstance(parsed, Glob):
            parsed = ChoiceSweep(list=list(map(GlobMatch, parsed.filter(options(key)))))
        values = _swept(parsed)
    except (HydraException, RecursionError) as error:
        if isinstance(error.__cause__, InputError):
            raise InputError(f"{key}={text} is not allowed: {error.__cause__}") from None
        if text.endswith(","):  # the shell has cut the values apart
            raise InputError(
                f"cannot read {key}={text} as it ends in a comma: put no space between the values"
            ) from None
        reason = str(error).splitlines()[0].partition(" expecting ")[0]
        raise InputError(
            f"cannot read {key}={text} ({reason}): write key=value, and put a "
            "value with special characters in quotes, as in \"key='a (b)'\""
        ) from None
    except InputError as error:
        raise InputError(f"{key}={text} is not allowed: {error}") from None
    if not values:
        raise InputError(f"{key}={text} has no values")
    return values


def _parse(text: str) -> Any:
    lexer = OverrideLexer(InputStream(f"key={text}"))
    parser: Any = OverrideParser(CommonTokenStream(lexer))
    for stage in (lexer, parser):
        stage.removeErrorListeners()
        stage.addErrorListener(overrides_visitor.HydraErrorListener())
    return _KeepingText(_Functions()).visitValue(parser.override().value())


def interval_of(parsed: IntervalSweep) -> Interval:
    """An interval, from Hydra's reading of it."""
    if other := parsed.tags - {"log"}:
        raise InputError(f"an interval's only tag is log, and not {min(other)}")
    is_whole = isinstance(parsed.start, int) and isinstance(parsed.end, int)
    return Interval(parsed.start or 0, parsed.end or 0, "log" in parsed.tags, is_whole)


def _swept(parsed: Any) -> Sequence[Any]:
    if isinstance(parsed, IntervalSweep):
        return [interval_of(parsed)]
    if isinstance(parsed, RangeSweep):
        return exact_range(parsed.start or 0, parsed.stop or 0, parsed.step)
    return list(parsed.list) if isinstance(parsed, ChoiceSweep) else [parsed]


class _KeepingText(overrides_visitor.HydraOverrideVisitor):
    def visitPrimitive(self, ctx: Any) -> str:
        value = super().visitPrimitive(ctx)
        if isinstance(value, QuotedString):
            return value.text
        return value if isinstance(value, str) else Text(ctx.getText().strip())

    def visitDictKey(self, ctx: Any) -> str:
        return str(self.visitPrimitive(ctx))


class _Functions(Functions):
    """Hydra's functions. Those that only pass values on leave their text alone."""

    def eval(self, func: FunctionCall) -> Any:
        named = {name: natural(value) for name, value in func.kwargs.items()}
        given = func.args or [x for name, x in func.kwargs.items() if name in ("sweep", "list")]
        several = len(given) > 1 or (len(given) == 1 and func.name == "choice")
        subject = ChoiceSweep(list=given) if several else next(iter(given), None)
        is_sweep = isinstance(subject, ChoiceSweep | RangeSweep)
        if func.name == "choice" and several:
            return subject
        if func.name == "sort" and (is_sweep or isinstance(subject, list)):
            # Hydra's own sort gives other values for a range whose steps do not end at its stop.
            items = subject if isinstance(subject, list) else _swept(subject)
            ordered = sorted(items, key=natural, reverse=bool(named.get("reverse")))
            return ChoiceSweep(list=ordered) if is_sweep else ordered
        if func.name == "shuffle" and is_sweep:
            return subject
        if func.name == "shuffle":
            raise InputError("a shuffled list would differ each time, so it could not be resumed")
        if func.name == "str" and isinstance(subject, str):
            return str(subject)
        if func.name == "str" and isinstance(subject, ChoiceSweep):
            return ChoiceSweep(list=list(map(show, subject.list)))
        if func.name == "tag" and given and isinstance(given[-1], ChoiceSweep):
            return given[-1]
        arguments = [
            replace(x, list=natural(x.list)) if isinstance(x, ChoiceSweep) else natural(x)
            for x in func.args
        ]
        return overrides_parser.create_functions().eval(FunctionCall(func.name, arguments, named))


def override_text(value: Any) -> str:
    """The text that gives ``value`` on the command line."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | range):
        return f"[{','.join(map(override_text, value))}]"
    if (parts := entries_of(value)) is not None:
        entries = (f"{_escaped(str(key))}:{override_text(each)}" for key, each in parts.items())
        return "{" + ",".join(entries) + "}"
    if callable(value) and hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__.rpartition('>.')[2].strip('<>')}"
    if isinstance(value, Enum) or not isinstance(value, str | Path):
        return show(value)
    text = str(value)
    is_bare = re.fullmatch(r"[\w./-]+", text, re.ASCII) and isinstance(Text(text).natural, str)
    return text if is_bare else QuotedString(text, Quote.single).with_quotes()


def _escaped(key: str) -> str:
    return re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", key)
