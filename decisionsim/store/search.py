"""What a plan holds of a search: its objective, what may be tried, and the candidates so far.

A search's plan grows. All that a further candidate needs is frozen in it, as for any other cell.
"""

from typing import Any, NamedTuple


class Dimension(NamedTuple):
    """What a searched key may be: one of ``choices``, or else a number from ``low`` to ``high``."""

    low: float = 0
    high: float = 0
    log: bool = False
    step: float | None = None  # an int makes the numbers whole
    choices: list[Any] | None = None


class Template(NamedTuple):
    """A cell without the values of its searched keys."""

    chosen: dict[str, str]  # the options of the config groups that are searched
    space: dict[str, Dimension]
    replicates: int
    recipe: dict[str, Any]  # all else that makes the cell


class Study(NamedTuple):
    """The search at one setting of the other axes."""

    setting: dict[str, Any]
    seed: int
    templates: list[Template]


class Candidate(NamedTuple):
    """One proposal. It has no cells if ``where`` or the model refused it."""

    study: int
    number: int  # within its study
    template: int
    values: dict[str, Any]
    cells: list[int]  # rows of the plan
    is_told: bool = False  # whether the sampler has been given its value
    value: float | None = None  # of the objective; None if it failed


class Search(NamedTuple):
    """``candidates`` are in order of proposal. ``winners`` index them, once all have run."""

    objective: str
    direction: str  # minimise or maximise
    sampler: dict[str, Any]  # its class as _target_, and its arguments
    batch: int
    studies: list[Study]
    samples: int
    confirm: int  # fresh replicates of a winner
    basis: str = ""  # digest of all that the proposals follow from, which ``samples`` is not
    candidates: list[Candidate] = []
    winners: list[int] | None = None

    @property
    def replicates_left(self) -> int:
        """At most so many are yet to be planned; 0 only once the search has ended."""
        if self.winners is not None:
            return 0
        each = max(x.replicates for study in self.studies for x in study.templates)
        candidates = len(self.studies) * self.samples - len(self.candidates)
        return max(candidates * each + len(self.studies) * self.confirm, 1)

    def template_of(self, candidate: Candidate) -> Template:
        """The template that a candidate filled in."""
        return self.studies[candidate.study].templates[candidate.template]

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Search":
        """From what a plan stores."""
        search = cls(*stored)
        studies = [
            Study(setting, seed, [_template(*each) for each in templates])
            for setting, seed, templates in search.studies
        ]
        return search._replace(
            studies=studies, candidates=list(map(Candidate._make, search.candidates))
        )


def _template(chosen: Any, space: dict[str, Any], replicates: int, recipe: Any) -> Template:
    return Template(chosen, {k: Dimension(*x) for k, x in space.items()}, replicates, recipe)
