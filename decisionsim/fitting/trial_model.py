"""What a model of any responses is: a density, a simulator, or both, for one row of a table.

class Rater(TrialModel):
    alpha: float = param("learning rate", default=0.3, fit=(0, 1))
    noise: float = param("SD of a rating", default=1.0, fit=(0.01, 100), scale="log")
    responses, columns = ("rating",), ("outcome",)

    @staticmethod
    def log_density(theta, memory, trial):
        z = (trial.rating - memory[0]) / theta.noise
        return -z * z / 2 - math.log(theta.noise * math.sqrt(2 * math.pi))

    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.rating = memory[0] + theta.noise * distributions.normal(rng)

    @staticmethod
    def learn(theta, memory, trial):
        memory[0] += theta.alpha * (trial.outcome - memory[0])
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError
from decisionsim.contract.compiled_model import check_declarations
from decisionsim.fitting.model import CognitiveModel, Memory, Theta

Trial = Any
"""A record with a model's responses and columns as attributes."""
Trials = Any
"""A session, with an array for each of those, and ``first``, which marks where blocks begin."""
Options = int | tuple[str, ...]
"""How many there are, or their names in order."""
MAX_OPTIONS = 1000
OUTCOME = "outcome"
"""The column that follows the responses, and depends on them."""
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


class RowModel(CognitiveModel):
    """What ``TrialModel`` and ``ChoiceModel`` share: both go through a table row by row."""

    columns: ClassVar[tuple[str, ...]] = ()
    """What the model reads of a trial. ``env.columns`` maps these names to a table's."""

    exogenous: ClassVar[bool | tuple[str, ...]] = False
    """The columns that do not depend on the responses, or ``True`` for all."""

    group_priors: ClassVar[Mapping[str, Mapping[str, float]]] = {}
    """By parameter, for ``task.pool=group``: the ``median`` that is expected of the typical person,
    and the widths of the priors of its ``intercept``, of an ``effect`` and of its ``sd``."""

    @staticmethod
    def start(theta: Theta, memory: Memory) -> None:
        """Set ``memory`` for a session or block. It arrives as the method ``memory`` made it."""

    def statistics(self, trials: Trials, /) -> Mapping[str, float]:
        """What a predictive check compares, for one real or simulated session.

        Names such as "Panel: label" share a panel of the report. NaN marks one that is undefined.
        """
        return {}

    @classmethod
    def trial_fields(cls) -> tuple[str, ...]:
        """The attributes of ``trial``."""
        return tuple(cls.columns)

    @classmethod
    def table_columns(cls) -> tuple[str, ...]:
        """What is read of a table, to give the ``columns``."""
        return tuple(cls.columns)

    @classmethod
    def has_likelihood(cls) -> bool:
        """Whether it can be computed. Otherwise it is estimated by simulation."""
        return True

    @classmethod
    def is_exogenous(cls, column: str) -> bool:
        """Whether the class declares that a column does not depend on the responses."""
        declared = cls.exogenous
        return column in declared if isinstance(declared, tuple | list) else bool(declared)


class TrialModel(RowModel):
    """A model of any responses, by their density, their simulator or both.

    ``trial`` has the ``responses`` and ``columns`` as attributes, each a float.
    """

    responses: ClassVar[tuple[str, ...]] = ()
    """What the participant did on a trial. ``env.columns`` maps these names too."""

    options: ClassVar[Mapping[str, Options]] = {}
    """The responses that are choices. However a table spells them, they count from 0."""

    @staticmethod
    def log_density(theta: Theta, memory: Memory, trial: Trial) -> float:
        """The logarithm of the probability, or of the density, of this row's responses."""
        return math.nan

    @staticmethod
    def respond(theta: Theta, memory: Memory, trial: Trial, rng: Ints) -> None:
        """Write simulated responses into ``trial``, and the columns that depend on them."""

    @staticmethod
    def learn(theta: Theta, memory: Memory, trial: Trial) -> None:
        """Change ``memory`` after a trial."""

    def statistics(self, trials: Trials, /) -> Mapping[str, float]:
        """Each option's share and how often it repeats; of other responses, their distribution."""
        found = {}
        later = np.flatnonzero(~trials.first)
        for name in self.responses:
            values = getattr(trials, name)
            steps = values[later] - values[later - 1] if len(later) else np.full(1, np.nan)
            if name in self.options:
                for at, label in enumerate(option_names(self.options[name])):
                    found[f"{name}: option {label}"] = float((values == at).mean())
                found[f"{name}: repeats"] = float(1 - np.sign(abs(steps)).mean())
                continue
            found[f"{name}: mean"], found[f"{name}: SD"] = values.mean(), values.std()
            found[f"{name}: step"] = abs(steps).mean()
            for share, value in zip(QUANTILES, np.quantile(values, QUANTILES), strict=True):
                found[f"Quantiles of {name}: {share}"] = value
        return found

    @classmethod
    def trial_fields(cls) -> tuple[str, ...]:
        return (*cls.responses, *cls.columns)

    @classmethod
    def has_likelihood(cls) -> bool:
        return cls.defines("log_density")


def option_names(options: Options) -> list[str]:
    """The names that a model gives its options, or else their numbers."""
    return list(map(str, range(options) if isinstance(options, int) else options))


def check_options(what: str, options: object) -> None:
    """``InputError`` unless it is a number of options, or their names."""
    count = len(options) if isinstance(options, tuple | list) else options
    if not (isinstance(count, int) and 2 <= count <= MAX_OPTIONS):
        raise InputError(f"{what} is not allowed: use a number from 2 to {MAX_OPTIONS}, or names")


def check_names(what: str, names: object, example: str) -> None:
    """``InputError`` unless these can be attributes of ``trial``."""
    if (
        not isinstance(names, tuple | list)
        or not all(isinstance(name, str) and name.isidentifier() for name in names)
        or len(set(names)) < len(names)
    ):
        raise InputError(
            f'{what} is not allowed: use a tuple of different names, such as ("{example}",)'
        )


def check_row_model(model: type[RowModel]) -> None:
    """``check_declarations``, and that of its columns."""
    check_declarations(model)
    name, declared = model.__name__, model.exogenous
    check_names(f"{name}.columns", model.columns, OUTCOME)
    is_list = isinstance(declared, tuple | list)
    if isinstance(declared, str) or (is_list and not all(x in model.columns for x in declared)):  # type: ignore[union-attr]
        raise InputError(f"{name}.exogenous is not allowed: use True, or a tuple of its columns")


def check_trial_model(model: type[TrialModel]) -> None:
    """``check_row_model``, and that of its responses."""
    check_row_model(model)
    name = model.__name__
    check_names(f"{name}.responses", model.responses or None, "rating")
    if both := [each for each in model.responses if each in model.columns]:
        raise InputError(f"{name} has {both[0]} among its responses, so take it out of its columns")
    if not isinstance(model.options, Mapping) or not set(model.options) <= set(model.responses):
        raise InputError(
            f'{name}.options is not allowed: name responses, as in {{"{model.responses[0]}": 2}}'
        )
    for response, options in model.options.items():
        check_options(f"{name}.options[{response!r}]", options)
    if not (model.defines("log_density") or model.defines("respond")):
        raise InputError(
            f"{name} needs a static method log_density(theta, memory, trial), or "
            "respond(theta, memory, trial, rng), or both"
        )
