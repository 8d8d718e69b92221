"""A study: a module that adds figures, tables and claims to a report.

It defines ``findings(sweep)`` and may define ``TITLE``, ``CREDIT`` and ``LABELS``. The packaged
studies are such modules too.
"""

import contextlib
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decisionsim.common.errors import InputError, suggest
from decisionsim.reporting.findings import Finding
from decisionsim.reporting.privacy import make_public, public_command
from decisionsim.results.formatting import entry
from decisionsim.results.reader import Folders, Plans, Results
from decisionsim.results.series import series_of, shown_name
from decisionsim.results.summary import NameList, Tally, check_keys, listed, summarised

Findings = Iterable[Finding | Iterable[Finding]]
"""What ``findings`` gives. If one inner generator fails, the others still show."""


class Sweep(Results):
    """A sweep as a study sees it, in pandas. ``frame`` gives its rows, and ``input`` its inputs."""

    def __init__(self, folders: Folders, plan: Plans = None) -> None:
        super().__init__(folders, plan)
        make_public(self.cells)
        for each in self.catalog.plans:
            each.command = public_command(each.command)

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """For each task, its cells' means and variances."""
        return {task: Tally.of(self, task) for task in self.tasks}

    @cached_property
    def names(self) -> list[str]:
        """Every config key and output, as figures know them."""
        outputs = {
            shown: None
            for task in self.tasks
            for name in self.outputs(task)
            for shown in (shown_name(name), name.rpartition(".")[2])
        }
        return [*self.cells.schema.names, *outputs]

    def has_value(self, text: str) -> bool:
        """Whether some key of some cell has this text as its value."""
        return any(text in each.to_pylist() for each in self.cells.table if each.type == "string")

    def tally(self, task: str | None) -> Tally:
        """The tally of one task, which need not be named if the sweep has no other."""
        if task is None and len(self.tasks) > 1:
            raise InputError(f"this sweep has several tasks: give task= one of {self.tasks}")
        if task is not None and task not in self.tasks:
            raise InputError(f"this sweep has no task {task}: {suggest(task, self.tasks)}")
        return self.tallies[task or self.tasks[0]]

    def means(self, task: str | None = None) -> pd.DataFrame:
        """A row per cell: its parameters and its outputs' means. ``cells=`` takes its index."""
        return self.tally(task).means()

    def summary(
        self,
        by: NameList = None,
        outputs: NameList = None,
        *,
        cells: ArrayLike | None = None,
        task: str | None = None,
    ) -> pd.DataFrame:
        """What ``summarise`` gives, for one task or some of its cells. Series must be named."""
        tally, by, outputs = self.tally(task), listed(by), listed(outputs) or None
        check_keys(self, by)
        summarised(self, outputs)
        grouping = tally.grouping(by, None if cells is None else np.intersect1d(cells, tally.rows))
        frames = [tally.frame(grouping, outputs)]
        for series in series_of(self, tally.task, outputs or ()):
            frames += series.frames(grouping)
        return pd.concat([each for each in frames if len(each)] or frames, ignore_index=True)

    def lacks(
        self,
        cells: pd.DataFrame,
        design: Mapping[str, int | Iterable[object]] = {},
        replicates: int = 0,
    ) -> str:
        """How some rows of ``means`` fall short of a design, or ''. It is for ``Claim(lacks=)``.

        ``design`` gives each column's values, or their least number. Each column must have them
        within every combination of the columns before it.
        """
        if cells.empty:
            return "the sweep has no data for it"
        outer: list[str] = []
        for key, wanted in design.items():
            column = cells[key].map(entry) if key in cells else pd.Series("", cells.index)
            if isinstance(wanted, int | np.integer):
                count, keep = int(wanted), column != ""
            else:
                names = {entry(value) for value in wanted}
                count, keep = len(names), column.isin(names)
            groups = [cells[each] for each in outer] or [np.zeros(len(cells))]
            found = int(column.where(keep).groupby(groups, dropna=False).nunique().min())
            if found < count:
                return f"the run has {found:,} of the design's {count:,} values of {key}"
            cells, outer = cells[keep], [*outer, key]
        if replicates and (done := self.catalog.coverage.done[cells.index].min()) < replicates:
            return f"the run has {done:,} of the design's {replicates:,} replicates"
        return ""


class Study(NamedTuple):
    """A study's module, once it is loaded."""

    title: str
    credit: str
    findings: Callable[[Sweep], Findings]
    labels: Mapping[str, str] = {}


StudyName = str | Path | ModuleType | Callable[[Sweep], Findings]


def load_study(study: StudyName) -> Study:
    """Load a study from a module, its name or its file, or from a ``findings`` function."""
    if callable(study):
        return Study(getattr(study, "__name__", "Study"), study.__doc__ or "", study)
    module = study if isinstance(study, ModuleType) else _imported(str(study))
    if not callable(findings := getattr(module, "findings", None)):
        raise InputError(f"the study {module.__name__} needs a function findings(sweep)")
    title = getattr(module, "TITLE", Path(module.__file__ or module.__name__).stem)
    return Study(title, getattr(module, "CREDIT", ""), findings, getattr(module, "LABELS", {}))


def _imported(name: str) -> ModuleType:
    """A file is run afresh each time, so that a notebook sees edits to it."""
    path = Path(name if name.endswith(".py") else f"{name}.py").expanduser()
    try:
        with _importing_from(path.parent):
            if not name.endswith(".py") and not path.is_file():
                return importlib.import_module(name)
            unique = f"{path.stem}_{hashlib.sha256(bytes(path.absolute())).hexdigest()[:6]}"
            spec = importlib.util.spec_from_file_location(unique, path)
            assert spec and spec.loader
            module = sys.modules[unique] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"the study {name} cannot be imported: {cause}") from error


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, place := str(folder.absolute()))
    try:
        yield
    finally:
        sys.path.remove(place)
