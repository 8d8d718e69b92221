"""Numbers as people and spreadsheets write them: 0.5, 0,5, 1e3, 1,234.5 and 1 234,5."""

import math
import re
from collections.abc import Sequence

BLANKS = frozenset({"", "na", "n/a", "nan", "<na>", "null", "none", "#n/a", "-"})
NO_WORD = BLANKS - {"none", "-"}  # among words, those two may be words too
TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_EITHER = r"[+-]?[1-9]\d{0,2}([.,])\d{3}"  # 1,234 has decimals in Berlin and thousands in London
_GROUPED = r"[+-]?[1-9]\d{0,2}([.,'’ \xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?"
EITHER = re.compile(_EITHER)
GROUPED = re.compile(_GROUPED)


def decimal_marks(texts: Sequence[str]) -> set[str]:
    """The marks that ``texts`` show to be decimal: in 0,5 or 12.25, but not in 1,234."""
    lines = "\n".join(texts)
    return {
        mark
        for mark in ".,"
        if mark in lines
        and re.search(rf"^(?!{_EITHER}$)[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$", lines, re.MULTILINE)
    }


def thousands_marks(texts: Sequence[str]) -> set[str]:
    """The marks that ``texts`` show to part thousands: in 1,234.5 or 1.234.567."""
    lines = "\n".join(texts)
    if not re.search(r"[.,]\d{3}[.,]", lines):
        return set()
    return {m[1] for text in texts if (m := GROUPED.fullmatch(text)) and not EITHER.fullmatch(text)}


def number_in(text: str, thousands: bool = False) -> float:
    """The finite number in ``text``, or NaN. ``thousands`` says how to read 1,234 and 1.234."""
    text = text.replace("\N{MINUS SIGN}", "-")
    grouped = GROUPED.fullmatch(text)
    if grouped and (thousands or not EITHER.fullmatch(text)):
        text = text.replace(grouped[1], "")
    value = float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else math.nan
    return value if math.isfinite(value) else math.nan
