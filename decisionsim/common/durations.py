"""Lengths of time as users type them. A unit is required, since YAML reads 4:00:00 as a number."""

import re
from collections.abc import Iterator

from decisionsim.common.errors import InputError

_UNITS = {"d": 86400, "h": 3600, "ms": 0.001, "m": 60, "s": 1}
_SPAN = rf"(\d{{1,9}}(?:\.\d+)?)({'|'.join(_UNITS)})"


def seconds_in(key: str, text: str, *, least: str) -> float:
    """The seconds of a duration such as 1d12h. ``key`` names it in a refusal."""
    if not re.fullmatch(f"({_SPAN})+", text) or _total(text) < _total(least):
        raise InputError(
            f"{key}={text} is not allowed: "
            f"use {least} or more, with a unit, such as 90m, 4h or 1d12h"
        )
    return _total(text)


def _total(text: str) -> float:
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, text))


def backoff(first: float, longest: float, factor: float = 1.2) -> Iterator[float]:
    """Seconds to wait between ever rarer polls."""
    while True:
        yield first
        first = min(factor * first, longest)
