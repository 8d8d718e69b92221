"""Which entries of a table's column of choices are the options, and in what order."""

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError
from decisionsim.inputs.numerals import BLANKS, number_in
from decisionsim.inputs.sheets import natural_order, numbered

MISSED, UNKNOWN = -1, -2
RARE = 0.2
"""An entry is no option by itself if its share is below this part of an equal share."""


class Coding(NamedTuple):
    """A column of choices, as indices of options."""

    options: list[str]
    choices: Ints  # [row] an option's index, MISSED or UNKNOWN
    entries: Ints  # [row] a checksum of its entry, which is the same whatever the model


def spelling(text: str) -> str:
    """One spelling for 1, 1.0 and 1,0. Other text stays as it is."""
    number = number_in(text)
    return text if math.isnan(number) else repr(number + 0.0).removesuffix(".0")


def in_order(entries: Sequence[str]) -> list[str]:
    """By value if all are numbers, and otherwise in natural order."""
    if any(math.isnan(number_in(entry)) for entry in entries):
        return sorted(entries, key=natural_order)
    return sorted(entries, key=number_in)


def code(
    texts: Sequence[str],
    people: Ints,
    wanted: int | Sequence[str] | None,
    given: Sequence[str] | None,
    missed: Sequence[str] | None,
) -> Coding:
    """``wanted`` is a model's ``options``. ``given`` and ``missed`` are the user's word."""
    written, rows = numbered(texts)
    entries, merged = numbered([spelling(text) for text in written])
    rows = merged[rows]
    count = wanted if isinstance(wanted, int | None) else len(wanted)
    names = [] if isinstance(wanted, int | None) else list(wanted)
    options = [spelling(text) for text in given or ()]
    if len(set(options)) < len(options) or (
        given and len(options) != (count or max(2, len(given)))
    ):
        raise InputError(f"env.options must list {count or 'two or more'} different choices")
    gaps = {spelling(text) for text in missed or ()}
    gaps |= {x for x in entries if x.lower() in BLANKS and x not in (*options, *names)}
    if not options:
        usual, rare = _by_frequency(entries, rows, people, gaps)
        options = _named(usual + rare, names) or _inferred(usual, rare, count, names)
    index = [
        MISSED if x in gaps else options.index(x) if x in options else UNKNOWN for x in entries
    ]
    checksums = np.array([zlib.crc32(entry.encode()) for entry in entries])
    return Coding(options, np.array(index)[rows], checksums[rows])


def _by_frequency(
    entries: list[str], rows: Ints, people: Ints, gaps: set[str]
) -> tuple[list[str], list[str]]:
    """The entries that most people use fairly often, and the others; the most frequent first.

    Thus one participant's slip cannot change what everyone's options are.
    """
    uses = np.bincount(rows) * [entry not in gaps for entry in entries]
    users = np.bincount(np.unique(people * len(entries) + rows) % len(entries))
    widespread = (uses > 0) & (2 * users > people.max() + 1)
    is_usual = widespread & (uses * widespread.sum() >= RARE * uses[widespread].sum())
    ranked = [at for at in np.argsort(-uses, kind="stable") if uses[at]]
    return [entries[at] for at in ranked if is_usual[at]], [
        entries[at] for at in ranked if not is_usual[at]
    ]


def _named(entries: list[str], names: list[str]) -> list[str]:
    """The model's own names, as the table spells them, if its most frequent entry is one."""
    spelt = {entry.casefold(): entry for entry in reversed(entries)}
    if entries and entries[0].casefold() in map(str.casefold, names):
        return [spelt.get(name.casefold(), name) for name in names]
    return []


def _inferred(usual: list[str], rare: list[str], count: int | None, names: list[str]) -> list[str]:
    """Numbers from 0, or numbers from 1, or else the entries in their natural order."""
    entries = usual + rare
    if not entries:
        raise InputError("the column of choices holds none")
    needed = set(usual or entries[:1])
    readings = []
    for first in 0, 1:
        size = count or _span(needed, set(entries), first)
        options = [str(first + at) for at in range(size)]
        if needed <= set(options):
            readings.append(((-size, [entry in options for entry in entries]), options))
    readings.sort(reverse=True)  # the better one has fewer options, or the more frequent
    if len(readings) == 1 or (readings and readings[0][0] != readings[1][0]):
        return readings[0][1]
    size = count or max(2, len(usual))
    chosen = in_order(entries[:size])
    are_numbers = not any(math.isnan(number_in(entry)) for entry in chosen)
    if not readings and len(usual) <= size == len(chosen) and (are_numbers or not names):
        return chosen
    shown = ", ".join(in_order(entries[:12])) + (", ..." if len(entries) > 12 else "")
    order = f" in the order {', '.join(names)}" if names else ""
    raise InputError(
        f"the choices are {shown}, which does not show the model's {count or 'number of'} options: "
        f"list them{order} with env.options=[...], and any code for a missed trial with "
        "env.missed=[...]"
    )


def _span(needed: set[str], entries: set[str], first: int) -> int:
    """The number of options, if they count without a gap from ``first`` to the last needed."""
    size = 0
    while str(first + size) in entries and not needed <= {str(first + n) for n in range(size)}:
        size += 1
    return max(size, 2) if size or str(first + 1) in needed else 0
