"""Axes: what Hydra's override syntax says about one key, or about several that move together."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, RangeSweep
from hydra.errors import HydraException

from decisionsim.common.errors import InputError

MAX_CELLS = 2_000_000
UNSET = object()
"""In a row of an axis: leave this key at its configured value."""


class Interval(NamedTuple):
    low: float
    high: float
    log: bool


class Axis(NamedTuple):
    """``rows`` holds a value for each key. ``typed`` marks an axis from the command line."""

    keys: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    typed: bool = False


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def parse(text: str) -> Override:
    key, _, value = text.partition("=")
    if re.fullmatch(r"\$\{\w+:[^']*\$\{[^']*\}", value):  # Hydra wants nested expressions quoted
        text = f"{key}='{value}'"
    try:
        override = _parser().parse_overrides([text])[0]
    except HydraException as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"cannot read {text} ({reason}): write key=value, and put a value with spaces or "
            "special characters in quotes, as in \"key='a b'\""
        ) from None
    if override.is_delete() or override.package:
        raise InputError(f"{text} is not allowed: set each parameter with key=value")
    return override


def axes_of(
    overrides: Iterable[Override], options: Callable[[str], list[str]], *, typed: bool = False
) -> dict[str, Axis]:
    """An axis per key; the last override of a key wins. ``options`` lists a config group."""
    axes = {}
    for override in overrides:
        key, values = override.key_or_group, _values(override, options)
        if not values:
            raise InputError(f"{override.input_line} has no values")
        if any(isinstance(value, dict) and value for value in values):
            rows = [flatten(v, f"{key}.") if isinstance(v, dict) else {key: v} for v in values]
            keys = tuple({name: None for row in rows for name in row})
            table = [tuple(row.get(name, UNSET) for name in keys) for row in rows]
            axes[key] = Axis(keys, table, typed)
        else:
            axes[key] = Axis((key,), [(value,) for value in values], typed)
    return axes


def _values(override: Override, options: Callable[[str], list[str]]) -> list[Any]:
    value: Any = override.value()
    if isinstance(value, IntervalSweep):
        return [Interval(value.start or 0, value.end or 0, "log" in value.tags)]
    if isinstance(value, RangeSweep):
        return _clean_range(value, str(override.input_line))
    if isinstance(value, Glob):
        return value.filter(options(override.key_or_group))
    if override.is_sweep_override():
        return [Override._convert_value(each) for each in value.list]
    return [value]


def _clean_range(sweep: Any, text: str) -> list[Any]:
    """Counted in decimal, so that ``range(0,1,0.1)`` neither drifts nor overshoots."""
    limits = (sweep.start, sweep.stop, sweep.step)
    if not sweep.step or not all(map(math.isfinite, limits)):
        raise InputError(f"{text} is not allowed: use finite limits and a step other than 0")
    start, stop, step = (Decimal(str(limit)) for limit in limits)
    count = math.ceil((stop - start) / step)
    if count > MAX_CELLS:
        raise InputError(f"{text} has {count:,} values: a plan holds at most {MAX_CELLS:,} cells")
    if isinstance(sweep.start, int) and isinstance(sweep.step, int):
        return [sweep.start + sweep.step * index for index in range(count)]
    return [float(start + step * index) for index in range(count)]


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def zipped(members: list[Axis]) -> Axis:
    keys = tuple(key for axis in members for key in axis.keys)
    if len({len(axis.rows) for axis in members}) > 1:
        lengths = ", ".join(f"{axis.keys[0]} has {len(axis.rows)}" for axis in members)
        raise InputError(f"zipped axes need equally many values, but {lengths}")
    rows = [sum(row, ()) for row in zip(*(axis.rows for axis in members), strict=True)]
    return Axis(keys, rows)
