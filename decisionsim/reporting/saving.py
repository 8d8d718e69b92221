"""Saving each finding's files beside the report's page: pictures and CSV."""

import base64
import html
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg

from decisionsim.reporting import legends, look
from decisionsim.reporting.findings import Claim, Figure, Note, Table
from decisionsim.reporting.finishing import finish
from decisionsim.results.formatting import entry, estimate, number
from decisionsim.results.output_files import write_csv

PAGE = "index.html"
SHOWN_ROWS = 40
LEAST_P = 0.0001
PAGE_DPI = 300  # at most
PAGE_PIXELS = 135  # for each inch of a figure
NO_LAYOUT: Any = {"figure.autolayout": False, "figure.constrained_layout.use": False}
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
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 80vh; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(page)}"></iframe>'


def unlisted_files(folder: Path) -> list[str]:
    """The page that release 0.1 wrote, and the files to which it links."""
    page = (folder / PAGE).read_text("utf-8", "replace") if (folder / PAGE).is_file() else ""
    if SIGNATURE not in page or " · decisionsim</title>" not in page:
        return []
    return [PAGE, *re.findall(r'href="(\w+\.(?:png|pdf|csv))"', page)]


class ShownFigure(NamedTuple):
    """What the page shows of a figure."""

    name: str
    title: str
    caption: str
    image: str  # a PNG in base 64
    width: int
    files: list[str]  # their endings


class ShownTable(NamedTuple):
    """What the page shows of a table."""

    name: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    more: int


class LongTable(NamedTuple):
    """A table that need not fit into memory: its first rows, and then frames of the others."""

    first: Table
    rest: Iterator[pd.DataFrame]


class Files:
    """Writes findings into ``folder``, under names that ``is_free`` allows."""

    def __init__(self, folder: Path, is_free: Callable[[str], bool]) -> None:
        self._folder, self._is_free = folder, is_free
        self._taken: set[str] = set()

    def _name(self, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:100] or "figure"
        while name.lower() in self._taken or not all(
            self._is_free(f"{name}.{kind}") for kind in (*look.current().formats, "csv")
        ):
            name += "_"
        self._taken.add(name.lower())
        return name

    def figure(self, finding: Figure) -> ShownFigure | Note:
        """Save a figure in each format, with its numbers. One that is empty becomes a note."""
        figure, formats = finding.figure, list(look.current().formats)
        if not finish(figure, letters=finding.letters):
            return Note(f"{finding.title}: this sweep has no data for the figure.")
        name, dpi = self._name(finding.name), matplotlib.rcParams["savefig.dpi"]
        dpi = figure.dpi if dpi == "figure" else dpi
        if layout := figure.get_layout_engine():  # once, as it takes longer than drawing
            FigureCanvasAgg(figure)
            layout.execute(figure)
            with matplotlib.rc_context(NO_LAYOUT):
                figure.set_layout_engine(None)
        figure.savefig(png := io.BytesIO(), format="png", dpi=min(dpi, PAGE_DPI))
        for kind in formats:
            path = self._folder / f"{name}.{kind}"
            if kind == "png" and dpi <= PAGE_DPI:
                path.write_bytes(png.getvalue())
            elif kind == "tiff":
                figure.savefig(path, pil_kwargs={"compression": "tiff_lzw"})
            else:
                figure.savefig(path)
        if finding.data is not None:
            write_csv(_flat(finding.data), self._folder / f"{name}.csv")
            formats.append("csv")
        image = base64.b64encode(png.getvalue()).decode()
        width = round(figure.get_figwidth() * PAGE_PIXELS)
        caption = " ".join([finding.caption, *legends.remarks.get(figure, ())])
        return ShownFigure(name, finding.title, caption, image, width, formats)

    def table(self, finding: Table) -> ShownTable:
        """Save a table as CSV, and return its first rows for the page."""
        name, data = self._name(finding.name), _flat(finding.data)
        write_csv(data, self._folder / f"{name}.csv")
        shown = _readable(data[:SHOWN_ROWS])
        rows = [list(map(_shown, row)) for row in shown.itertuples(index=False)]
        more = len(data) - len(rows)
        return ShownTable(name, finding.title, finding.caption, list(shown), rows, more)

    def long_table(self, finding: LongTable) -> ShownTable:
        """As ``table``."""
        shown = self.table(finding.first)
        for frame in finding.rest:
            write_csv(frame, self._folder / f"{shown.name}.csv", append=True)
            shown = shown._replace(more=shown.more + len(frame))
        return shown

    def scorecard(self, title: str, claims: list[Claim]) -> str:
        """Save a study's claims and verdicts as CSV, and return the file's stem."""
        name = self._name(f"scorecard_{title.partition(' ')[0].lower()}")
        rows = [
            (c.text, c.published, c.margin, *c.ours, c.verdict, *c.target, c.source, c.withheld)
            for c in claims
        ]
        columns = ["claim", "published", "published_margin", "ours", "low", "high", "verdict"]
        columns += ["target_low", "target_high", "source", "withheld"]
        write_csv(pd.DataFrame(rows, columns=columns), self._folder / f"{name}.csv")
        return name


def _flat(data: pd.DataFrame) -> pd.DataFrame:
    """With the labels that a ``groupby`` left in the index as columns."""
    frame = pd.DataFrame(data)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _readable(data: pd.DataFrame) -> pd.DataFrame:
    """With each interval in its value's column, and a bound for the smallest p-values."""
    numbers, data = data.select_dtypes(float), data.copy()
    for name in numbers.columns.drop_duplicates(keep=False):
        if {*(ends := [f"{name}_low", f"{name}_high"])} <= {*numbers}:
            data[name] = [estimate(*row) for row in numbers[[name, *ends]].to_numpy()]
            data = data.drop(columns=ends)
        elif name in ("p", "p_holm") and ("t" in data or "F" in data or "statistic" in data):
            data[name] = [f"< {LEAST_P}" if p < LEAST_P else p for p in numbers[name]]
    return data


def _shown(value: object) -> str:
    return number(value) if isinstance(value, float) and not np.isnan(value) else entry(value)
