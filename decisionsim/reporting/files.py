"""The report's files: their names, each finding's own, and the path that a notebook shows."""

import base64
import html
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from decisionsim.reporting.findings import Claim, Figure, Table
from decisionsim.results.export import write_csv
from decisionsim.results.text import entry, estimate, number

PAGE = "index.html"
SHOWN_ROWS = 40
SIGNATURE = "This page was made by decisionsim"

if TYPE_CHECKING:
    LocalPath = Path
else:
    LocalPath = type(Path())  # before Python 3.12, Path itself takes no subclass


class Report(LocalPath):
    """The path of a report's page."""

    def _repr_html_(self) -> str | None:
        if self.name != PAGE or not self.is_file():  # a path made from this one, such as its parent
            return None
        page = self.read_text(encoding="utf-8")
        page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)  # for its own links
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def unlisted_files(folder: Path) -> list[str]:
    """The page that release 0.1 wrote, and the files to which it links."""
    page = (folder / PAGE).read_text("utf-8", "replace") if (folder / PAGE).is_file() else ""
    if SIGNATURE not in page or " · decisionsim</title>" not in page:
        return []
    return [PAGE, *re.findall(r'href="(\w+\.(?:png|pdf|csv))"', page)]


class ShownFigure(NamedTuple):
    name: str
    title: str
    caption: str
    image: str  # a PNG in base 64
    width: int
    has_data: bool


class ShownTable(NamedTuple):
    name: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    more: int


class Scorecard(NamedTuple):
    name: str
    rows: list[tuple[str, str, str, str]]


class Files:
    """Writes findings into ``folder``, under names that ``is_free`` allows."""

    def __init__(self, folder: Path, is_free: Callable[[str], bool]) -> None:
        self._folder, self._is_free = folder, is_free
        self._taken: set[str] = set()

    def _name(self, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:100] or "figure"
        while name.lower() in self._taken or not all(
            self._is_free(f"{name}.{kind}") for kind in ("png", "pdf", "csv")
        ):
            name += "_"
        self._taken.add(name.lower())
        return name

    def figure(self, finding: Figure) -> ShownFigure:
        name, figure = self._name(finding.name), finding.figure
        if finding.data is not None:
            write_csv(_flat(finding.data), self._folder / f"{name}.csv")
        figure.savefig(self._folder / f"{name}.png")
        figure.set_layout_engine("none")  # laying out takes longer than drawing
        figure.savefig(self._folder / f"{name}.pdf")
        image = base64.b64encode((self._folder / f"{name}.png").read_bytes()).decode()
        width, has_data = round(figure.get_figwidth() * 105), finding.data is not None
        return ShownFigure(name, finding.title, finding.caption, image, width, has_data)

    def table(self, finding: Table) -> ShownTable:
        name, data = self._name(finding.name), _flat(finding.data)
        write_csv(data, self._folder / f"{name}.csv")
        rows = [list(map(_shown, row)) for row in data[:SHOWN_ROWS].itertuples(index=False)]
        more = len(data) - len(rows)
        return ShownTable(name, finding.title, finding.caption, list(data), rows, more)

    def scorecard(self, title: str, claims: list[Claim]) -> Scorecard:
        name = self._name(f"scorecard_{title.partition(' ')[0].lower()}")
        rows = [(c.text, c.published, c.margin, *c.ours, c.verdict) for c in claims]
        columns = ["claim", "published", "published_margin", "ours", "low", "high", "verdict"]
        write_csv(pd.DataFrame(rows, columns=columns), self._folder / f"{name}.csv")
        shown = [(c.text, published_text(c), estimate(*c.ours), c.verdict) for c in claims]
        return Scorecard(name, shown)


def _flat(data: pd.DataFrame) -> pd.DataFrame:
    """With the labels that a ``groupby`` left in the index as columns."""
    frame = pd.DataFrame(data)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def published_text(claim: Claim) -> str:
    if claim.published is None:
        return f"{'above' if claim.direction > 0 else 'below'} {claim.null:g}"
    return f"{claim.published:g} ± {claim.margin:.2g}" if claim.margin else f"{claim.published:g}"


def _shown(value: object) -> str:
    return number(value) if isinstance(value, float) and not np.isnan(value) else entry(value)
