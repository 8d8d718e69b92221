"""The report: one self-contained HTML page, with each figure's files beside it."""

import base64
import io
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd

from decisionsim.common.atomic import publish
from decisionsim.common.errors import warn
from decisionsim.common.release import __version__
from decisionsim.reporting import generic, plots
from decisionsim.reporting.findings import Claim, Figure, Finding, Note, Table
from decisionsim.reporting.study import Findings, Study, Sweep
from decisionsim.results.export import write_csv
from decisionsim.results.overview import failure_groups, plan_rows
from decisionsim.results.summary import Tally
from decisionsim.results.text import entry, estimate, number
from decisionsim.store.shards import merge_origins

SHOWN_ROWS = 40
MOST_PLANS = 8
SIMPLE_AXES = 4


def _views(tally: Tally) -> Iterator[tuple[str, Any, Any]]:
    """All of a task's cells at once, or each plan's if together they have too many axes."""
    results, catalog = tally.results, tally.results.catalog
    views: list[tuple[Any, Any]] = []
    for plan in reversed(catalog.plans):
        ids = plan.cells["id"][plan.cells["asked"] > 0]
        rows = np.intersect1d(catalog.index.find(ids), tally.rows)
        if len(rows) and not any(np.isin(rows, later).all() for _, later in views):
            views.append((plan, rows))
    axes = set(results.cells.varying(tally.rows)) - set(results.sampling_axes(tally.task))
    if len(views) == 1 or (len(axes) <= SIMPLE_AXES and not any(plan.design for plan, _ in views)):
        yield "", tally.rows, views[0][0].design
    else:
        yield from ((plan.id, rows, plan.design) for plan, rows in views[:MOST_PLANS][::-1])


class _Page:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sections: list[dict[str, Any]] = []
        self._names: set[str] = set()

    def section(self, title: str, text: str, parts: Iterable[Iterable[Finding]]) -> None:
        """A part that fails is named on the page, and spares the others."""
        items, claims, problems = [], [], []
        for part in parts:
            try:
                for finding in part:
                    if isinstance(finding, Claim):
                        claims.append(finding)
                    elif isinstance(finding, Note):
                        text += f" {finding.text}"
                    else:
                        items.append(self._item(finding))
            except OSError:
                raise
            except Exception as error:
                problems.append(f"{getattr(part, '__name__', title)}: {error!r}")
                warn(f"part of the report could not be made: {problems[-1]}")
        if items or problems:
            card = self._scorecard(title, claims) if claims else None
            self.sections.append(
                {"title": title, "text": text, "items": items, "card": card, "problems": problems}
            )

    def _name(self, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:100]
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _item(self, finding: Figure | Table) -> dict[str, Any]:
        name, data = self._name(finding.name), finding.data
        item: dict[str, Any] = {"name": name, "title": finding.title, "caption": finding.caption}
        if data is not None:
            write_csv(data, self.folder / f"{name}.csv")
        if isinstance(finding, Table):
            rows = [
                list(map(_shown, row)) for row in finding.data[:SHOWN_ROWS].itertuples(index=False)
            ]
            return item | {
                "header": list(finding.data),
                "rows": rows,
                "more": len(finding.data) - len(rows),
            }
        for kind in ("png", "pdf"):
            buffer = io.BytesIO()
            finding.figure.savefig(buffer, format=kind)
            finding.figure.set_layout_engine("none")  # laying out takes longer than drawing
            publish(self.folder / f"{name}.{kind}", buffer.getvalue())
            item.setdefault("image", base64.b64encode(buffer.getvalue()).decode())
        return item | {"width": round(finding.figure.get_figwidth() * 105)}

    def _scorecard(self, title: str, claims: list[Claim]) -> dict[str, Any]:
        name = self._name(f"scorecard_{title.split()[0].lower()}")
        rows = [(c.text, c.published, c.margin, *c.ours, c.verdict) for c in claims]
        columns = ["claim", "published", "published_margin", "ours", "low", "high", "verdict"]
        write_csv(pd.DataFrame(rows, columns=columns), self.folder / f"{name}.csv")
        shown = [(c.text, published_text(c), estimate(*c.ours), c.verdict) for c in claims]
        return {"name": name, "rows": shown}


def published_text(claim: Claim) -> str:
    if claim.published is None:
        return f"{'above' if claim.direction > 0 else 'below'} {claim.null:g}"
    return f"{claim.published:g}" + f" ± {claim.margin:.2g}" * bool(claim.margin)


def _shown(value: Any) -> str:
    return number(value) if isinstance(value, float) and not np.isnan(value) else entry(value)


def _parts(study: Study, sweep: Sweep) -> list[Iterable[Finding]]:
    found: Findings = study.findings(sweep)
    return [[each] if isinstance(each, Finding) else each for each in found]


def write_report(results: Sweep, folder: Path, studies: Iterable[Study]) -> Path:
    catalog, page = results.catalog, _Page(folder)
    tallies = results.tallies
    with matplotlib.rc_context(plots.STYLE):
        for study in studies:
            page.section(study.title, study.credit, _parts(study, results))
        plans = plan_rows(catalog)
        commands = {plan["id"]: plan["overrides"] for plan in plans}
        for task, tally in tallies.items():
            for plan_id, rows, design in _views(tally):
                title = f"{task}: {commands[plan_id][:80]}" if plan_id else f"{task}: all outputs"
                stem = "_".join(filter(None, (task, plan_id)))
                about = results.plan_of(task).tasks[task]["doc"]
                if plan_id:
                    about += f" For every output of this plan, report with --plan {plan_id}."
                found = generic.findings(tally, rows, design, stem, brief=bool(plan_id))
                page.section(title, about, [found])

    name = catalog.folders[0].path.resolve().name
    origins = merge_origins([origin for shard in catalog.shards for origin in shard.origins])
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    html = environment.from_string(template).render(
        name=name,
        out=shlex.quote(f"out={name}"),
        completeness=catalog.completeness,
        finished=not catalog.coverage.missing.any(),
        failures=failure_groups(catalog)[:20],
        plans=plans,
        notes={k: v for plan in catalog.plans for k, v in plan.notes.items()},
        versions={k: code.version for plan in catalog.plans for k, code in plan.code.items()},
        hosts=sorted({origin["host"] for origin in origins}),
        releases=sorted({origin["release"] for origin in origins}),
        core_hours=number(sum(origin["seconds"] for origin in origins) / 3600),
        release=__version__,
        sections=page.sections,
    )
    publish(folder / "index.html", html.encode())
    return folder / "index.html"
