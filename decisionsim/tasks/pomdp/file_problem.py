"""A problem from a file in Cassandra's format. All such files share their compiled code."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.contract.params import param
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Input
from decisionsim.inputs.text import read_text
from decisionsim.kernels import random
from decisionsim.solvers.model import Theta
from decisionsim.solvers.tables import Tables, drawn_outcome, drawn_state, outcomes_of, tables_of
from decisionsim.tasks.pomdp import cassandra
from decisionsim.tasks.pomdp.model import Pomdp

MAX_BYTES = 100_000_000

_parsed = shared_setup(cassandra.parse)


class PomdpFile(Pomdp):
    """A problem that a file gives as tables, in Cassandra's format."""

    name = "pomdp_file"
    path: Path = param("the file")
    discount: float | None = param(  # type: ignore[assignment]
        "factor on rewards for each step of delay; null is the file's", default=None, min=0, max=1
    )

    def filled(self, text: Input) -> "FileProblem":
        """The problem itself, given what ``read_file`` found."""
        discount = _parsed(text.value).discount if self.discount is None else self.discount
        return FileProblem(text=text.value, discount=discount, max_steps=self.max_steps)


def read_file(path: Path) -> dict[str, Input]:
    """The text of a file, once it has been checked."""
    text = read_text(path, MAX_BYTES)
    try:
        _parsed(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return {"text": Input(text)}


class FileTheta(NamedTuple):
    """A record's type would hold the tables' sizes, so this stands in for it."""

    tables: Tables
    discount: float
    max_steps: int
    action_count: int


class FileProblem(Pomdp):
    """A ``PomdpFile`` with its text."""

    name = "pomdp_file"
    text: str = param("in Cassandra's format")

    @cached_property
    def contents(self) -> cassandra.Contents:
        """What the text says."""
        return _parsed(self.text)

    @property
    def actions(self) -> int:
        """How many the file has."""
        return len(self.contents.names["actions"])

    @property
    def observations(self) -> int:
        """How many the file has."""
        return len(self.contents.names["observations"])

    def as_theta(self) -> FileTheta:
        """What ``initial`` and ``step`` read."""
        start, outcomes = self.contents.start, self.contents.outcomes
        tables = tables_of(start, np.ones((len(start), self.actions), bool), outcomes)
        return FileTheta(tables, float(self.discount), self.max_steps, self.actions)

    @staticmethod
    def initial(theta: Theta, rng: random.Rng) -> int:
        return drawn_state(theta.tables.start, rng)

    @staticmethod
    def step(
        theta: Theta, state: int, action: int, rng: random.Rng
    ) -> tuple[int, int, float, bool]:
        drawn = drawn_outcome(outcomes_of(theta.tables, state, action), rng)
        return drawn.after, drawn.observation, drawn.reward, False
