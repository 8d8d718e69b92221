"""Findings that fit any sweep: each output against the axes that vary, and agents compared."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from decisionsim.common.arrays import Ints
from decisionsim.reporting import plots, series_figures, significance_tests, summary_figures
from decisionsim.reporting.explorer import MOST_STUDIES
from decisionsim.reporting.findings import Figure, Finding, Note, Table
from decisionsim.reporting.look import labels
from decisionsim.reporting.saving import LongTable
from decisionsim.reporting.study import Findings
from decisionsim.results.cell_parameters import column_of, group_numbers
from decisionsim.results.formatting import UNEVEN
from decisionsim.results.group_means import Grouping
from decisionsim.results.sensitivity import sobol_table
from decisionsim.results.series import series_of
from decisionsim.results.summary import Tally
from decisionsim.store.search import Search


class GenericFindings:
    """The findings of a task's cells ``rows``. ``stem`` starts their files' names.

    Only the first ``most`` outputs are plotted, unless that is ``None``. If they are the cells of a
    ``search``, each setting gets its own figures: a trend through several would mostly show where
    each had looked.
    """

    def __init__(
        self, tally: Tally, rows: Ints, stem: str, most: int | None, search: Search | None
    ) -> None:
        self._tally, self._rows, self._stem = tally, rows, stem
        self._most = most
        settings = (study.setting for study in search.studies) if search else ()
        self._apart = {column_of(key.lstrip("+")) for each in settings for key in each} - {"seed"}

    def findings(
        self, design: Mapping[str, Any] | None, compared: Sequence[str] | None
    ) -> Findings:
        """Sobol indices if the ``design`` has them, the outputs, the series, and the tests."""
        tally, stem = self._tally, self._stem
        grouping = tally.grouping(rows=self._rows)
        if design and design["method"] == "saltelli":
            yield self._sensitivity(design)
        yield self._outputs(grouping)
        for series in series_of(tally.results, tally.task):
            yield islice(series_figures.figures(series, grouping, stem), self._most)
        yield significance_tests.agents_compared(tally, grouping, compared, stem)
        yield significance_tests.analysis_of_variance(tally, grouping, stem)

    def _outputs(self, grouping: Grouping) -> Iterator[Any]:
        if not self._tally.outputs:
            return
        if len(grouping) > summary_figures.MANY_GROUPS:
            yield from self._outputs_of_many(grouping)
            return
        frame = self._tally.frame(grouping)
        if not grouping.by and grouping.averaged_over:  # only maps or participants vary: show them
            yield self._table("overall", frame)
            grouping = self._tally.grouping(grouping.averaged_over[:1], self._rows)
            frame = self._tally.frame(grouping)
        frames = (frame[frame["output"] == name] for name in self._tally.outputs)
        yield from islice(self._figures(frames, list(grouping.keys)), self._most)
        yield self._table("summary", frame)

    def _outputs_of_many(self, grouping: Grouping) -> Iterator[Figure | LongTable]:
        """The summary is never whole in memory, and only its own file has the figures' numbers."""
        tally = self._tally
        frames = (tally.frame(grouping, [name]) for name in tally.outputs)
        for figure in islice(self._figures(frames, list(grouping.keys)), self._most):
            caption = f"{figure.caption} The numbers are in the summary's CSV file."
            yield figure._replace(caption=caption, data=None)
        filled = (each.n[grouping.rows] > 0 for each in tally.moments.values())
        is_uneven = any(grouping.uneven(cells).any() for cells in filled)
        pieces = (piece.frame() for piece in tally.pieces(grouping))
        yield LongTable(self._table("summary", next(pieces), is_uneven=is_uneven), pieces)

    def _table(self, name: str, frame: pd.DataFrame, *, is_uneven: bool = False) -> Table:
        caption = "Means with 95 % intervals."
        if is_uneven or frame["uneven"].any():
            caption += f" Uneven: {UNEVEN}"
        return Table(f"{self._stem}_{name}", name.capitalize(), caption, frame)

    def _figures(self, frames: Iterable[pd.DataFrame], axes: list[str]) -> Iterator[Figure]:
        """``frames`` has the summary's rows for each output in turn."""
        for (name, output), frame in zip(self._tally.outputs.items(), frames, strict=True):
            drawn, label = (
                frame[np.isfinite(frame["mean"])],
                summary_figures.axis_label(name, output),
            )
            if not (keys := summary_figures.varying(drawn, axes)) or drawn["mean"].nunique() == 1:
                continue
            if apart := [key for key in keys if key in self._apart]:
                searches = [part for _, part in drawn.groupby(group_numbers(drawn, apart))]
                parts = [x for x in searches if summary_figures.varying(x, keys)][:MOST_STUDIES]
            else:
                parts = summary_figures.grids(drawn, keys)
            for number, part in enumerate(parts, 1):
                by = summary_figures.needed_keys(
                    part, varying := summary_figures.varying(part, keys)
                )
                if figure := summary_figures.grid_plot(part, by, label):
                    shown = "Colours are means." if figure.axes[0].images else ""
                else:
                    figure = summary_figures.marginal_plot(part, by, label)
                    shown = "A dot is a group's mean; dark points average neighbouring dots."
                caption = summary_figures.caption_of(output, frame, shown)
                if fixed := [k for k in keys if k not in varying and part[k].notna().any()]:
                    caption += f" At {labels(part[:1], fixed)[0]}."
                if tied := ", ".join(key for key in varying if key not in by):
                    caption += f" These vary along with what is shown, as in the CSV file: {tied}."
                file = f"{self._stem}_{name}" + (f"_{number}" if number > 1 else "")
                yield Figure(file, plots.label(name), caption, figure, part if apart else frame)

    def _sensitivity(self, design: Mapping[str, Any]) -> Iterator[Finding]:
        for output, moments in self._tally.moments.items():
            if not moments.n[self._rows].any():
                continue
            table, causes = sobol_table(self._tally, self._rows, design, output)
            if causes:
                yield Note(f"Sobol indices are missing: {'; '.join(causes[:3])}.")
            if table.empty:
                continue
            facets = list(table.columns[: table.columns.get_loc("parameter")])
            parts = list(table.groupby(np.array(labels(table, facets)), sort=False))
            parts = parts[: summary_figures.MOST_PANELS]
            figure, axes = plots.panels(len(parts), sharey=True, size=(4.2, 3))
            for axis, (title, part) in zip(axes, parts, strict=True):
                named = part.assign(parameter=part["parameter"].map(plots.label))
                plots.bars(axis, named, "parameter", "order", quantity="Sobol index")
                axis.set(ylabel="Share of the variance", title=title if facets else "")
            plots.legend(figure)
            caption = (
                "First-order and total indices of the cell means, less their sampling noise, with "
                "95 % bootstrap intervals."
            )
            name, title = f"{self._stem}_{output}_sobol", f"Sobol indices: {plots.label(output)}"
            yield Figure(name, title, caption, figure, table)
