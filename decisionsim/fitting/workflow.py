"""The steps that every kind of fit shares: fit each participant, check the fit, and recover.

A family of models, such as choices or foraging, derives one class from ``FittingTask``, which
supplies its participants, its ``Objective`` and its simulation. Each of its tasks then combines
that class with one of the three steps. Later steps read the rows of earlier ones:

    FitStep       the estimates that minimise the objective
    CheckStep     sessions simulated at those estimates
    RecoveryStep  a fit to one such session, of the same model or of another
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Protocol

from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Need, Output, Reader, Rows, Task

TRUTH = {
    "parameters.true": Output("float", "the generating value, in a model's own data", optional=True)
}
WIDER = {
    f"parameters.wider_{end}": Output(
        "float",
        f"{end} end of the range to try, if the estimate rests on an end that is not a limit",
        optional=True,
        summary=False,
    )
    for end in ("low", "high")
}


class FitResult(NamedTuple):
    """What a fit found. The first three have an item for each parameter."""

    names: Sequence[str]
    values: Iterable[float]
    at_edge: Sequence[bool]
    outputs: Mapping[str, Any]  # the scores, and whatever else this objective tells


class Objective(Protocol):
    """How badly a model accounts for one participant: ``MaximumLikelihood``, ``SimulatedError``."""

    def fit(self) -> FitResult:
        """Search the model's ranges for the least of it."""


class FittingTask(Task):
    """What a family of models supplies. In its cells, the agent is a ``SearchSpace``."""

    sampling_axes: ClassVar[Sequence[str]] = ("env.participant",)

    estimate_column: ClassVar[str] = "parameters.estimate"

    def session_columns(self, check: Cell) -> tuple[str, ...]:
        """The outputs of a ``check`` from which ``objective`` rebuilds a simulated session."""
        raise NotImplementedError

    def participants(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        """A cell for each participant, with their data."""
        raise NotImplementedError

    def objective(self, cell: Cell, simulated: Rows | None) -> Objective:
        """For the participant's data or, on their trials, for one ``simulated`` replicate."""
        raise NotImplementedError

    def simulate(self, cell: Cell, model: Any, replicates: range) -> Rows:
        """Sessions of ``model`` on the participant's trials."""
        raise NotImplementedError

    def fit_task(self, read: Reader) -> "FittingTask":
        """The family's ``FitStep``, with the search of this task."""
        raise NotImplementedError

    def check_task(self, read: Reader) -> "FittingTask":
        """Likewise its ``CheckStep``, set to store the ``session_columns``."""
        raise NotImplementedError

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        return self.participants(cell, read)

    def deterministic(self, cell: Cell) -> bool:
        return True

    def like(self, task: type["FittingTask"], read: Reader, *switches: str) -> "FittingTask":
        """Another task with the same search, and only the output ``switches`` on."""
        made: FittingTask = read.once(_with_search, task, self, switches)
        return made

    def _fit_of(self, cell: Cell, read: Reader) -> Need:
        fit = Cell(self.fit_task(read), cell.agent, cell.env, cell.seed)
        return Need(fit, 1, ("parameters.name", self.estimate_column))

    def _fitted(self, cell: Cell, found: FitResult) -> Rows:
        row = {
            "at_edge": any(found.at_edge),
            "parameters.name": found.names,
            self.estimate_column: found.values,
            "parameters.at_edge": found.at_edge,
        }
        wider = [
            (at_edge and cell.agent.wider(name, value)) or (math.nan, math.nan)
            for name, value, at_edge in zip(found.names, found.values, found.at_edge, strict=True)
        ]
        row |= {name: [ends[at] for ends in wider] for at, name in enumerate(WIDER)}
        return one_row({**row, **found.outputs})

    def estimates_in(self, rows: Rows) -> dict[str, float]:
        """By name, from the rows of a fit."""
        return dict(zip(rows["parameters.name"][0], rows[self.estimate_column][0], strict=True))


def one_row(row: Mapping[str, Any]) -> Rows:
    """The rows of a cell that has a single replicate."""
    return {name: [value] for name, value in row.items()}


def selected(key: str, wanted: str | None, known: list[str], data: object) -> list[str]:
    """Of the participants or conditions in the data, those that a key asks for. Null takes all."""
    if wanted is None:
        return known
    if wanted not in known:
        shown = ", ".join([*known[:12], "..."] if len(known) > 12 else known)
        hint = f"use {shown}" if known else "set env.by first"
        raise InputError(f"{key}={wanted} is not in {data}: {hint}")
    return [wanted]


def _with_search(task: type[Task], source: Task, switches: tuple[str, ...]) -> Task:
    search = {key: x for key, x in source.flat.items() if not source.fields()[key].output_switch}
    return task.build(search | dict.fromkeys(switches, True))


class FitStep(FittingTask):
    """Fit a model to each participant."""

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        return self._fitted(cell, self.objective(cell, None).fit())


class CheckStep(FittingTask):
    """Simulate each participant at their fitted parameters."""

    def deterministic(self, cell: Cell) -> bool:
        return False

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        return (self._fit_of(cell, read),)

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        return self.simulate(cell, cell.agent.at(self.estimates_in(needed[0])), replicates)


class RecoveryStep(FittingTask):
    """Fit a model to sessions simulated from each participant's fit of another, or of itself."""

    sampling_axes = ("env.participant", "task.dataset")

    generator: str | None = param("the model that makes the data; null is each agent", default=None)
    dataset: int = param("number of the simulated session", default=0, min=0, max=10_000)

    def datasets(self, cell: Cell, read: Reader) -> Iterable[int]:
        """The numbers of the sessions that each participant and generator give."""
        return (self.dataset,)

    def label(self, cell: Cell) -> str:
        """What ``generator`` calls the cell's agent."""
        return str(cell.agent.label)

    def source(self, cell: Cell, read: Reader) -> Cell | None:
        """The check whose sessions ``cell`` fits; ``None`` if the generator cannot make them."""
        agent = read.once(generators, self.name, read)[self.generator][0].agent
        return Cell(self.check_task(read), agent, cell.env, cell.seed)

    def prepare(self, cell: Cell, read: Reader) -> Iterator[Cell]:
        known = read.once(generators, self.name, read)
        labels = [x for x in sorted(known) if self.generator in (None, x, known[x][0].agent.name)]
        if not labels:
            hint = suggest(str(self.generator), known)
            raise InputError(f"task.generator={self.generator} must be among the agents: {hint}")
        own = list(self.participants(cell, read))
        for label in labels if own else ():
            for dataset in self.datasets(cell, read):
                task = self.but(generator=label, dataset=dataset)
                for each in (replace(each, task=task) for each in own):
                    if task.source(each, read):
                        yield each

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        source = self.source(cell, read)
        assert source
        session = Need(source, self.dataset + 1, self.session_columns(source))
        return [self._fit_of(source, read), session]

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        truth, sessions = needed
        simulated = {name: column[-1] for name, column in sessions.items()}
        rows = self._fitted(cell, self.objective(cell, simulated).fit())
        if self.generator == self.label(cell):
            return {**rows, "parameters.true": truth[self.estimate_column][:1]}
        return rows


def generators(task: str, read: Reader) -> dict[str, list[Cell]]:
    """The cells that the command chose for a recovery, by their agent's label."""
    cells: dict[str, list[Cell]] = {}
    for cell in read.chosen(task):
        cells.setdefault(cell.task.label(cell), []).append(cell)
    return cells
