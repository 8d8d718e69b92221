"""What all figures of a report share: size, type, file formats, labels and colours."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
import pandas as pd

from decisionsim.common.errors import InputError, suggest
from decisionsim.reporting.glossary import Glossary
from decisionsim.reporting.palette import Palette
from decisionsim.results import formatting

INCHES = {"mm": 1 / 25.4, "cm": 1 / 2.54, "in": 1.0, "pt": 1 / 72}
COLUMNS = {"single": "89mm", "double": "183mm"}
WIDEST = 183 * INCHES["mm"]
"""Of a figure whose width is not set."""
FORMATS = ("png", "pdf", "svg", "tiff")
FONT_SIZE = 8
MOST_PIXELS = 10_000  # across a figure
STYLE = {
    "font.size": FONT_SIZE,
    "axes.titlesize": "medium",
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # text stays editable
    "svg.fonttype": "none",
    "savefig.dpi": 300,
    "text.parse_math": False,  # a user's text stays text, dollar signs included
}


@dataclass
class Look:
    """The style of one report's figures."""

    width: float | None = None  # in inches
    formats: Sequence[str] = FORMATS[:2]
    own_settings: Mapping[str, Any] = field(default_factory=dict)  # Matplotlib's, over STYLE
    names: Glossary = field(default_factory=Glossary)
    palette: Palette = field(default_factory=Palette)

    @classmethod
    def of(
        cls,
        width: str | None,
        font_size: float | None,
        formats: Sequence[str] | None,
        dpi: float | None,
        style: str | Path | None,
    ) -> "Look":
        """The style that a user's options ask for. Bad ones are refused."""
        inches, settings = None if width is None else _inches(width), _style(style)
        if font_size is not None:
            settings["font.size"] = _in_range("font size", font_size, 4, 24)
        if dpi is not None:
            settings["savefig.dpi"] = _in_range("dpi", dpi, 50, MOST_PIXELS // (inches or WIDEST))
        for kind in formats or ():
            if kind not in FORMATS:
                raise InputError(f"format {kind} is not allowed: use {', '.join(FORMATS)}")
        return cls(inches, list(dict.fromkeys(formats or FORMATS[:2])), settings)

    @property
    def own_colours(self) -> list[str]:
        """The colours of the user's Matplotlib style, if it sets any."""
        cycle = self.own_settings.get("axes.prop_cycle")
        return list(cycle.by_key().get("color", ())) if cycle else []

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Make this the ``current`` style, in Matplotlib too."""
        token = _current.set(self)
        settings: Any = {**STYLE, **self.own_settings, "savefig.bbox": "standard"}  # keep widths
        try:
            with matplotlib.rc_context(settings):
                yield
        finally:
            _current.reset(token)


_current = ContextVar[Look]("look")
_OUTSIDE_A_REPORT = Look()


def current() -> Look:
    """The style of the report that is being written."""
    return _current.get(_OUTSIDE_A_REPORT)


def labels(frame: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """Each row's values of ``keys``, as a legend or a panel's title names them."""
    names = current().names
    found = formatting.labels(frame, keys, lambda key, x: f"{names.label(key)} = {names.value(x)}")
    whole = {each: ", ".join(map(names.value, each.split(", "))) for each in set(found)}
    return [whole[each] for each in found]


def _in_range(what: str, value: float, least: float, most: float) -> float:
    if not isinstance(value, Real) or not least <= value <= most:
        raise InputError(f"{what} {value} is not allowed: use {least:g} to {most:g}")
    return value


def _inches(width: str) -> float:
    length = re.fullmatch(r"(\d+\.?\d*) ?(mm|cm|in|pt)", COLUMNS.get(width, str(width)))
    if not length or not 50 <= (inches := float(length[1]) * INCHES[length[2]]) * 25.4 <= 600:
        raise InputError(
            f"width {width} is not allowed: use single, double, or 50mm to 600mm with a unit "
            f"({', '.join(INCHES)})"
        )
    return inches


def _style(style: str | Path | None) -> dict[str, Any]:
    """The settings of one of Matplotlib's styles, or of a style file."""
    if style is None:
        return {}
    if str(style) in matplotlib.style.library:
        found = matplotlib.style.library[str(style)]
    elif not (path := Path(style).expanduser()).is_file():
        hint = suggest(str(style), matplotlib.style.available)
        raise InputError(f"style {style} is neither a file nor one of Matplotlib's: {hint}")
    else:
        try:
            found = matplotlib.rc_params_from_file(path, True, use_default_template=False)
        except ValueError as error:
            raise InputError(f"the style {style} cannot be read: {error}") from error
    return {str(key): found[key] for key in found if key != "backend"}
