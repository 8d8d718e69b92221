"""One participant's trials, as a plan stores them and as kernels read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.fitting.choice_model import OUTCOME


class FitError(ValueError):
    """A participant's data, or a model on them, cannot be fitted. Other fits go on."""


@dataclass(frozen=True)
class Session:
    who: str  # for messages, such as "participant 7"
    options: Sequence[str]  # as the table spells them
    columns: tuple[str, ...]
    values: Floats  # [trial, column]
    choices: Ints  # [trial]
    starts: Sequence[int]  # the first trial of each block
    rows: Sequence[int] = ()  # [trial] its row in the file, if there is one

    def __len__(self) -> int:
        return len(self.choices)

    @classmethod
    def of(cls, stored: Mapping[str, Any], columns: Sequence[str]) -> "Session":
        """From a participant's input. ``FitError`` if their rows had a fault."""
        if "problem" in stored:
            raise FitError(stored["problem"])
        values = np.zeros((len(stored["choices"]), max(len(columns), 1)))
        for at, name in enumerate(columns):
            values[:, at] = stored["columns"][name]
        choices, rest = np.array(stored["choices"], np.int64), (stored["starts"], stored["rows"])
        return cls(stored["who"], stored["options"], tuple(columns), values, choices, *rest)

    @property
    def trials(self) -> Records:
        """``values``, with each trial as a record. The two share their memory."""
        return self.values.view(_trial_type(self.columns)).reshape(-1)

    @property
    def opens(self) -> Bools:
        """``[trial]``: whether a block begins here."""
        opens = np.zeros(len(self), bool)
        opens[self.starts] = True
        return opens

    @property
    def outcomes(self) -> Floats | None:
        return self.values[:, self.columns.index(OUTCOME)] if OUTCOME in self.columns else None

    def copy(self, **changes: Any) -> "Session":
        return replace(replace(self, values=self.values.copy()), **changes)

    def where(self, trial: int) -> str:
        place = f"row {self.rows[trial]}" if self.rows else f"trial {trial + 1}"
        return f"{self.who}, {place}"

    def stops(self, folds: int) -> Ints:
        """How many trials each fold trains on, and last the number of all trials.

        A fold is tested on the trials from its stop to the next, so it never trains on the future.
        The later half of the blocks is tested or, in a single block, the later half of the trials.
        """
        units = self.starts if len(self.starts) > 1 else range(len(self))
        tested = len(units) // 2
        folds = min(folds, tested)
        firsts = (len(units) - tested + fold * tested // folds for fold in range(folds))
        return np.array([*(units[first] for first in firsts), len(self)], np.int64)


@cache
def _trial_type(columns: tuple[str, ...]) -> np.dtype[Any]:
    return np.dtype((np.record, [(name, np.float64) for name in columns or ("unused",)]))
