"""The report: one self-contained HTML page, with each figure's files beside it."""

import math
import shlex
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import warn
from decisionsim.common.release import __version__
from decisionsim.reporting import explorer
from decisionsim.reporting.findings import Claim, Figure, Note, Table
from decisionsim.reporting.generic_findings import GenericFindings
from decisionsim.reporting.glossary import Glossary
from decisionsim.reporting.look import Look
from decisionsim.reporting.palette import Palette
from decisionsim.reporting.privacy import held_data, without_paths
from decisionsim.reporting.saving import PAGE, Files, LongTable, ShownFigure, ShownTable
from decisionsim.reporting.study import Findings, Study, Sweep
from decisionsim.results.formatting import estimate, number
from decisionsim.results.run_status import failure_groups, plan_rows
from decisionsim.results.summary import Tally
from decisionsim.store.plan import Plan
from decisionsim.store.shards import merge_origins

MOST_PLANS = 8
SIMPLE_AXES = 4
BRIEF_FIGURES = 2


@dataclass
class Section:
    """A part of the page, for a study or for a task."""

    title: str
    text: str
    items: list[ShownFigure | ShownTable | Note] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    card: str = ""  # the name of the scorecard's file
    explored: dict[str, Any] | None = None  # its cells, for the explorer

    def add(self, files: Files, part: Callable[[], Findings]) -> None:
        """Add the findings of ``part``. If it fails, the page says so, and the rest go on."""
        try:
            for found in part():
                if isinstance(found, Claim):
                    self.claims.append(found)
                elif isinstance(found, Note):
                    self.items.append(Note(without_paths(found.text)))
                elif isinstance(found, Figure):
                    self.items.append(files.figure(found))
                elif isinstance(found, Table):
                    self.items.append(files.table(found))
                elif isinstance(found, LongTable):
                    self.items.append(files.long_table(found))
                elif isinstance(found, Iterator | list):
                    self.add(files, found.__iter__)
                else:
                    kind = type(found).__name__
                    raise TypeError(f"a finding is a Figure, Table, Note or Claim, not a {kind}")
        except Exception as error:
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                raise  # a full disk
            frames = traceback.extract_tb(error.__traceback__)
            place = frames[min(1, len(frames) - 1)]
            cause = f"{type(error).__name__}: {error}"
            where = f"{Path(place.filename).name}, line {place.lineno}"
            self.problems.append(without_paths(f"{place.name} ({where}): {cause}"))
            warn(f"part of the report could not be made: {self.problems[-1]}")

    @property
    def summary(self) -> str:
        """How many claims have each verdict."""
        counts = Counter(claim.verdict for claim in self.claims).most_common()
        return f"Verdicts: {', '.join(f'{verdict} {count}' for verdict, count in counts)}."

    @property
    def is_empty(self) -> bool:
        """Whether the section has nothing to show."""
        has_numbers = any(not math.isnan(claim.ours.value) for claim in self.claims)
        return not (self.items or self.problems or self.explored or has_numbers)


def _parts(tally: Tally) -> list[tuple[Ints, Plan]]:
    """The cells of each section, and their latest plan: all, or by plan if too many axes vary."""
    results, parts = tally.results, list[tuple[Ints, Plan]]()
    for plan in reversed(results.catalog.plans):
        rows = np.intersect1d(results.cells_of(plan), tally.rows, assume_unique=True)
        if len(rows) and not any(np.isin(rows, later).all() for later, _ in parts):
            parts.append((rows, plan))
    axes = set(results.cells.varying(tally.rows)) - set(results.sampling_axes(tally.task))
    if len(axes) <= SIMPLE_AXES and not any(plan.design or plan.search for _, plan in parts):
        return [(tally.rows, parts[0][1])]
    return parts[::-1]


def study_section(sweep: Sweep, files: Files, study: Study) -> Section:
    """Run a study, and save its findings and its scorecard."""
    section = Section(study.title, study.credit)
    section.add(files, partial(study.findings, sweep))
    if section.claims and not section.is_empty:
        section.claims = judged(sweep, section.claims)
        section.card = files.scorecard(study.title, section.claims)
    return section


def judged(sweep: Sweep, claims: list[Claim]) -> list[Claim]:
    """Withhold all verdicts of an unfinished sweep: its first replicates are no fair sample."""
    if not sweep.catalog.coverage.missing.any():
        return claims
    return [replace(claim, lacks=claim.lacks or "the sweep is unfinished") for claim in claims]


def _levels(sweep: Sweep, names: Glossary, quantity: str) -> list[float]:
    """The numbers that the keys with this label take."""
    table = sweep.cells.table
    return [
        value
        for key in table.schema
        if key.type in (pa.int64(), pa.float64()) and names.label(key.name) == quantity
        for value in table[key.name].drop_null().unique().to_pylist()
    ]


def _sections(
    sweep: Sweep,
    files: Files,
    studies: Sequence[Study],
    compared: Sequence[str] | None,
    look: Look,
    labels: Mapping[str, str],
) -> Iterator[Section]:
    """The user's ``labels`` win over a study's, and an earlier study's over a later one's."""
    of_studies = {key: text for study in studies[::-1] for key, text in study.labels.items()}
    look.palette = Palette(lambda name: _levels(sweep, look.names, name), look.own_colours)
    most_figures = BRIEF_FIGURES  # for each of several plans
    for study in studies:
        look.names = Glossary({**of_studies, **study.labels, **labels}, sweep.names)
        yield (section := study_section(sweep, files, study))
        if section.claims and not any(claim.withheld for claim in section.claims):
            most_figures = 0  # the study's whole design has run, and it has drawn those plans
    look.names = Glossary({**of_studies, **labels}, sweep.names)
    for task, tally in sweep.tallies.items():
        parts, doc = _parts(tally), sweep.plan_of(task).tasks[task]["doc"]
        for rows, plan in parts[-MOST_PLANS:]:
            section, stem = Section(f"{task}: all outputs", doc), task
            if len(parts) > 1:
                section.title, stem = f"{task}: {' '.join(plan.command)[:80]}", f"{task}_{plan.id}"
                section.text += f" For every output of this plan, report with --plan {plan.id}."
            most = most_figures if len(parts) > 1 else None
            generic = GenericFindings(tally, rows, stem, most, plan.search)
            section.add(files, partial(generic.findings, plan.design, compared))
            section.explored = explorer.explored(section.title, tally, rows, plan)
            yield section
        if earlier := ", ".join(plan.id for _, plan in parts[:-MOST_PLANS]):
            note = Note(f"These plans have no figures here; report them with --plan: {earlier}.")
            yield Section(f"{task}: earlier plans", "", [note])


def write_report(
    sweep: Sweep,
    folder: Path,
    is_free: Callable[[str], bool],
    studies: Sequence[Study],
    compared: Sequence[str] | None,
    look: Look,
    labels: Mapping[str, str],
) -> None:
    """Write the page and all its files into ``folder``."""
    with look.applied():
        sections = list(_sections(sweep, Files(folder, is_free), studies, compared, look, labels))
    titles = [section.title for section in sections[: len(studies)] if not section.is_empty]
    catalog = sweep.catalog
    name = catalog.folders[0].path.resolve().name
    origins = merge_origins([origin for shard in catalog.shards for origin in shard.origins])
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["without_paths"] = without_paths
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    explored = [section.explored for section in sections if section.explored]
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    template = environment.from_string(source)
    html = template.render(
        title="; ".join(titles or sweep.tasks) or name,
        studies=len(titles),  # their sections come first, and then the explorer
        name=name,
        estimate=estimate,
        out=shlex.quote(f"out={name}"),
        reproduce=shlex.join(["decisionsim", "resume", name, "--all", "--to", f"{name}-again"]),
        opened=catalog.outside_files,
        libraries=catalog.libraries,
        completeness=catalog.completeness,
        finished=not (catalog.coverage.missing.any() or catalog.doubts),
        held_data=held_data(catalog),
        failures=failure_groups(catalog)[:20],
        plans=plan_rows(catalog),
        notes={k: v for plan in catalog.plans for k, v in plan.notes.items()},
        versions={k: code.version for plan in catalog.plans for k, code in plan.code.items()},
        hosts=sorted({origin["host"] for origin in origins}),
        releases=sorted({origin["release"] for origin in origins}),
        core_hours=number(sum(origin["seconds"] for origin in origins) / 3600),
        release=__version__,
        explored=explored,
        scripts=explorer.scripts() if explored else None,
        sections=[section for section in sections if not section.is_empty],
    )
    (folder / PAGE).write_text(html, encoding="utf-8")
