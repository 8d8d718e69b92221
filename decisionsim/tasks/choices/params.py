"""The environments of a model of choices: a table of people's trials, or a plain bandit."""

from functools import cache
from pathlib import Path
from typing import Literal

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Field, Params, param
from decisionsim.contract.views import View

MAX_TRIALS = 1_000_000


class ChoiceTable(Params):
    """A table with a row for each choice. ``env.columns`` names those that the model reads."""

    name = "choice_table"
    data: Path | None = param(
        "a table, a folder or pattern of them, or 'example' for simulated participants",
        default=None,
    )
    participant: str | None = param("an id in the table; null takes them all", default=None)
    condition: str | None = param("a value of the column env.by; null takes them all", default=None)
    id: str | None = param(
        "column of the participant's id, or several as in group:subjID; null looks for the usual "
        "names, and file takes the file's name",
        default=None,
        output_switch=True,
    )
    choice: str = param("column of the choice", default="choice", output_switch=True)
    trial: str | None = param(
        "column of the trial's number; null takes the column trial, if there is one",
        default=None,
        output_switch=True,
    )
    order: Literal["trial", "file"] = param(
        "take trials in the order of their numbers, or as the rows stand", default="trial"
    )
    block: str | None = param(
        "column at whose every value the memory starts anew; none lets it run on", default=None
    )
    by: str | None = param(
        "column whose values are conditions, or several as in drug:day", default=None
    )
    options: tuple[str, ...] | None = param(
        "the table's choices, in the model's order; null takes them from the whole table",
        default=None,
    )
    missed: tuple[str, ...] | None = param(
        "choices that mark a missed trial, besides NA and an empty entry", default=None
    )
    rows: str | None = param(
        "a test of the columns that keeps rows, such as phase == 'main'",
        default=None,
        neutral=None,
        output_switch=True,
    )
    people: Path | None = param(
        "a table with a row for each participant, whose columns are named as people.NAME",
        default=None,
        neutral=None,
    )
    covariates: tuple[str, ...] | None = param(
        "the columns of env.people that are kept with the results",
        default=None,
        neutral=None,
        output_switch=True,
    )


@cache
def table_for(columns: tuple[str, ...]) -> View:
    """``ChoiceTable``, with a key under ``columns`` for each column that a model reads."""
    names = {
        f"columns.{name}": Field(
            str, False, name, f"column or formula that is read as trial.{name}", output_switch=True
        )
        for name in columns
    }
    return View(ChoiceTable, {**ChoiceTable.fields(), **names})


class BernoulliBandit(Params):
    """Options that each win or lose, with a chance of their own."""

    name = "bernoulli_bandit"
    n_trials: int = param("trials in one replicate", default=100, min=1, max=MAX_TRIALS)
    chances: tuple[float, ...] | None = param(
        "each option's chance to win; null leaves outcomes to a model that defines them, "
        "and else runs evenly from 0.8 to 0.2",
        default=None,
        min=0,
        max=1,
    )
    win: float = param("the outcome of a win", default=1.0)
    loss: float = param("the outcome of a loss", default=0.0)
    reverse_every: int | None = param(
        "trials after which the chances swap their order; null is never", default=None, min=1
    )

    def __post_init__(self) -> None:
        if self.chances and not 2 <= len(self.chances) <= 10 * MAX_TRIALS // self.n_trials:
            raise InputError(
                f"env.chances has {len(self.chances)} options: use 2 or more, and at most "
                f"{10 * MAX_TRIALS:,} divided by env.n_trials"
            )
