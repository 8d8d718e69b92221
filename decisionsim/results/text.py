"""Numbers and values as they are shown to people."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from decisionsim.contract.params import show

if TYPE_CHECKING:  # `aggregate` does without it
    import pandas as pd

UNEVEN = "averages over fewer settings than another row does, so the two do not compare."


def number(value: float) -> str:
    if not math.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def estimate(value: float, low: float = math.nan, high: float = math.nan) -> str:
    """With as many decimals as the interval's width calls for."""
    if not math.isfinite(high - low):
        return number(value)
    if high - low <= 1e-12 * abs(value):
        return f"{value:.6g}"
    decimals = max(0, 1 - math.floor(math.log10(high - low)))
    return f"{value:z,.{decimals}f} [{low:z,.{decimals}f}, {high:z,.{decimals}f}]"


def shown(value: object) -> str:
    """A parameter's value."""
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else show(value)


def entry(value: object) -> str:
    """The same, for an entry of a frame."""
    return "" if _is_missing(value) else shown(value.item() if hasattr(value, "item") else value)


def _is_missing(value: object) -> bool:
    from pandas import isna

    return isna(value) is True


def settings(cells: "pd.DataFrame", most: int = 3) -> str:
    """The first cells' parameters, as `` (a=1 b=2; a=3 b=2)``, or '' if they have none."""
    texts = [
        " ".join(f"{k}={entry(v)}" for k, v in zip(cells, row, strict=True) if not _is_missing(v))
        for row in cells[:most].itertuples(index=False)
    ]
    if not any(texts):
        return ""
    return f" ({'; '.join([*texts, '...'] if len(cells) > most else texts)})"


def labels(
    frame: "pd.DataFrame",
    keys: Sequence[str],
    setting: Callable[[str, str], str] = lambda key, value: f"{key.split('.', 1)[-1]} {value}",
) -> list[str]:
    """Each row's values of ``keys``, as a legend would name them."""

    def name(key: str, value: object) -> str:
        is_choice = key in ("task", "agent", "env")
        return entry(value) if is_choice else setting(key, entry(value))

    @cache
    def label(*row: object) -> str:
        names = (name(k, v) for k, v in zip(keys, row, strict=True) if not _is_missing(v))
        return ", ".join(names) or "null"

    rows = frame[list(keys)].itertuples(index=False) if keys else [()] * len(frame)
    return [label(*row) for row in rows]
