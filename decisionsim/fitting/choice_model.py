"""What a model of choices is: parameters, and a few functions that numba can compile.

class Learner(ChoiceModel):
    alpha: float = param("learning rate", default=0.3, fit=(0, 1))
    beta: float = param("inverse temperature", default=3.0, fit=(0, 50), scale="log")
    options, columns = 2, ("outcome",)

    @staticmethod
    def policy(theta, memory, trial, p):
        softmax(memory, theta.beta, p)

    @staticmethod
    def learn(theta, memory, trial, choice):
        memory[choice] += theta.alpha * (trial.outcome - memory[choice])
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.contract.compiled_model import check_declarations
from decisionsim.fitting.model import CognitiveModel, Memory, Theta

Trial = Any
"""A record with a model's columns as attributes."""
MAX_OPTIONS = 1000
OUTCOME = "outcome"
"""The column that depends on the choice, so that a simulation has to supply it."""


class ChoiceModel(CognitiveModel):
    """``trial`` has the ``columns`` as attributes, each a float. Options count from 0."""

    options: ClassVar[int | tuple[str, ...] | None] = None
    """How many there are, or their names in order. ``None`` takes the number from the data."""

    columns: ClassVar[tuple[str, ...]] = ()
    """What the model reads of a trial. ``env.columns`` maps these names to a table's."""

    exogenous: ClassVar[bool] = False
    """Whether no column depends on the choices, so that a learner needs no ``outcome``."""

    _required = ("policy",)

    @staticmethod
    def start(theta: Theta, memory: Memory) -> None:
        """Set ``memory`` for a session or block. It arrives as the method ``memory`` made it."""

    @staticmethod
    def policy(theta: Theta, memory: Memory, trial: Trial, p: Floats) -> None:
        """Put each option's probability in ``p``, which arrives filled with zeros."""

    @staticmethod
    def learn(theta: Theta, memory: Memory, trial: Trial, choice: int) -> None:
        """Change ``memory`` after a choice."""

    @staticmethod
    def outcome(theta: Theta, memory: Memory, trial: Trial, choice: int, rng: Ints) -> float:
        """The world's answer to a simulated choice. ``learn`` then sees it as ``trial.outcome``."""
        return math.nan

    @classmethod
    def option_count(cls) -> int | None:
        """The number of options, unless the data decide it."""
        return len(cls.options) if isinstance(cls.options, tuple | list) else cls.options


def softmax(values: Floats | Sequence[float], beta: float, p: Floats) -> None:
    """Set ``p[i]`` in proportion to ``exp(beta * values[i])``, without overflow.

    ``values`` is an array or a tuple, and may be ``p`` itself. Entries past ``len(p)`` are ignored.
    """
    if len(p) == 2:  # one exponential in place of two
        lead = beta * (values[1] - values[0])
        odds = math.exp(-abs(lead))
        likelier = 1 / (1 + odds)
        p[0] = odds * likelier if lead > 0 else likelier
        p[1] = likelier if lead > 0 else odds * likelier
        return
    top, total = -math.inf, 0.0
    for option in range(len(p)):
        top = max(top, beta * values[option])
    for option in range(len(p)):
        p[option] = math.exp(beta * values[option] - top)
        total += p[option]
    for option in range(len(p)):
        p[option] /= total


def check_choice_model(model: type[ChoiceModel]) -> None:
    """``check_declarations``, and that of its options and columns."""
    check_declarations(model)
    name, count, columns = model.__name__, model.option_count(), model.columns
    if count is not None and not (isinstance(count, int) and 2 <= count <= MAX_OPTIONS):
        raise InputError(
            f"{name}.options is not allowed: use a number from 2 to {MAX_OPTIONS}, or names"
        )
    if (
        not isinstance(columns, tuple | list)
        or not all(isinstance(column, str) and column.isidentifier() for column in columns)
        or len(set(columns)) < len(columns)
    ):
        raise InputError(
            f'{name}.columns is not allowed: use a tuple of different names, such as ("outcome",)'
        )
    if model.defines("outcome") and OUTCOME not in columns:
        raise InputError(f'{name} has an outcome method, so its columns must include "outcome"')
