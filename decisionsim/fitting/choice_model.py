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
from typing import ClassVar

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.fitting.model import Memory, Theta
from decisionsim.fitting.trial_model import OUTCOME as OUTCOME
from decisionsim.fitting.trial_model import RowModel, check_options, check_row_model
from decisionsim.fitting.trial_model import Trial as Trial


class ChoiceModel(RowModel):
    """A model whose one response is a choice, so that ``policy`` is its density and its simulator.

    ``trial`` has the ``columns`` as attributes, each a float. Options count from 0.
    """

    options: ClassVar[int | tuple[str, ...] | None] = None
    """How many there are, or their names in order. ``None`` takes the number from the data."""

    _required = ("policy",)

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
    """``check_row_model``, and that of its options."""
    check_row_model(model)
    name, columns = model.__name__, model.columns
    if model.options is not None:
        check_options(f"{name}.options", model.options)
    if model.defines("outcome") and OUTCOME not in columns:
        raise InputError(f'{name} has an outcome method, so its columns must include "outcome"')
