"""One legend for a whole figure, which names every colour and line style in it."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from decisionsim.reporting import look
from decisionsim.reporting.palette import INK
from decisionsim.reporting.scales import LETTER_WIDTH, line_height, shortened, wrapped

ABOVE: Any = "outside upper center"
HANDLE = 7  # an entry's line and the space around it, in letters

_named = WeakKeyDictionary[Figure, dict[tuple[str, str], Mapping[str, Any] | None]]()
remarks = WeakKeyDictionary[object, dict[str, None]]()
"""For each figure, what its caption must say about how it was drawn."""
dashed = WeakKeyDictionary[object, dict[object, None]]()
"""For each figure, the values that have a line style, in the order of the styles."""


def note(figure: Figure, quantity: str, name: str, line: Mapping[str, Any] | None = None) -> None:
    """Remember what a series is a value of, and the style of its ``line`` if it has one."""
    _named.setdefault(figure, {}).setdefault((quantity, name), line)


def remark(axis: Axes, sentence: str) -> None:
    """Add a sentence to the caption of the figure that holds ``axis``."""
    remarks.setdefault(axis.figure, {})[sentence] = None


def is_number(text: str) -> bool:
    """Whether a legend's entry is a bare number."""
    return text.lstrip("-")[:1].isdigit() and " " not in text


def _letters(line: str) -> float:
    return len(line) + 0.3 * sum(map(str.isupper, line))  # capitals are wider


def legend(figure: Figure, title: str = "", extra: Mapping[str, Mapping[str, Any]] = {}) -> None:
    """One legend for all panels, above them. ``extra`` names further line styles."""
    drawn: dict[str, Any] = {}
    for axis in figure.axes:
        handles, names = axis.get_legend_handles_labels()
        for name, handle in zip(names, handles, strict=True):
            drawn.setdefault(name, handle)
    noted = _named.get(figure, {})
    quantities = list(dict.fromkeys(quantity for quantity, _ in noted))
    entries: dict[str, Any] = {}
    for quantity, name in sorted(noted, key=lambda each: quantities.index(each[0])):
        line = noted[quantity, name]
        is_bare = is_number(name) or name in ("true", "false", "null")
        is_shared = sum(name == other for _, other in noted) > 1
        is_vague = len(quantities) > 1 and quantity and (is_bare or is_shared)
        if sample := Line2D([], [], **line) if line else drawn.get(name):
            entries[f"{quantity} = {name}" if is_vague else name] = sample
    entries |= {k: v for k, v in drawn.items() if all(k != name for _, name in noted)}
    entries |= {name: Line2D([], [], **{"color": INK, **line}) for name, line in extra.items()}
    if not entries:
        return
    font, glossary = matplotlib.rcParams["font.size"], look.current().names
    room = int(figure.get_figwidth() / (LETTER_WIDTH * font))
    title = title or (quantities[0] if len(quantities) == 1 else "")
    title = wrapped(glossary.readable(title), room)
    texts = [shortened(glossary.value(name), 80) for name in entries]
    texts = [wrapped(text, max(room - HANDLE, 10)) for text in texts]
    widths = sorted((max(map(_letters, text.split("\n"))) + HANDLE for text in texts), reverse=True)
    columns = max(n for n in range(1, len(texts) + 1) if n == 1 or sum(widths[:n]) <= room)
    rows = -(-len(texts) // columns)
    lines = rows + bool(title) + sum(text.count("\n") for text in [title, *texts])
    figure.set_figheight(figure.get_figheight() + lines * line_height())
    columns = -(-len(texts) // rows)
    figure.legend(list(entries.values()), texts, loc=ABOVE, ncols=columns, title=title)
