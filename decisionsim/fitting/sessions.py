"""One participant's trials, as a plan stores them and as kernels read them."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Numbers, Records
from decisionsim.fitting.trial_model import OUTCOME, Trials


class FitError(ValueError):
    """A participant's data, or a model on them, cannot be fitted. Other fits go on."""


@dataclass(frozen=True)
class Session:
    """One participant's trials, in order.

    For a ``TrialModel``, the ``columns`` begin with its responses, and ``choices`` repeats the
    first of them that has options. A trial that is only learnt from has a negative choice, and NaN
    as its responses.
    """

    who: str  # for messages, such as "participant 7"
    options: Sequence[str]  # as the table spells them
    columns: tuple[str, ...]
    values: Floats  # [trial, column]
    choices: Ints  # [trial]
    starts: Sequence[int]  # the first trial of each block
    rows: Sequence[int] = ()  # [trial] its row in the file, if there is one
    responses: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each one's options

    def __len__(self) -> int:
        return len(self.choices)

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Session":
        """From a participant's input. ``FitError`` if their rows had a fault."""
        if "problem" in stored:
            raise FitError(stored["problem"])
        columns, numbers, rows = tuple(stored["columns"]), unpacked(stored), stored["rows"]
        values = numbers[2:].T if columns else np.zeros((numbers.shape[1], 1))
        return cls(
            stored["who"],
            stored["options"],
            columns,
            values.astype(np.float64, order="C"),
            numbers[0].astype(np.int64),
            stored["starts"],
            range(rows, rows + len(values)) if isinstance(rows, int) else rows,
            {
                name: stored["responses"][name]
                for name in columns[: len(stored.get("responses", ()))]
            },
        )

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
    def answered(self) -> Bools:
        """``[trial]``: whether it has its responses."""
        return self.choices >= 0

    def counted(self, stops: Ints | int) -> Any:
        """How many trials before each stop have their responses."""
        return np.flatnonzero(self.answered).searchsorted(stops)

    @property
    def outcomes(self) -> Floats | None:
        """``[trial]``: a view of the column ``outcome``, if the model reads one."""
        return self.values[:, self.columns.index(OUTCOME)] if OUTCOME in self.columns else None

    def arrays(self) -> Trials:
        """Copies of the answered trials' columns, as a model's ``statistics`` gets them."""
        own = self.answered
        named: dict[str, Any] = {"first": np.diff(self.opens.cumsum()[own], prepend=0) > 0}
        named |= {} if self.responses else {"choice": self.choices[own]}
        return SimpleNamespace(
            **named | dict(zip(self.columns, self.values[own].T.copy(), strict=False))
        )

    def copy(self, **changes: Any) -> "Session":
        """With ``values`` of its own."""
        return replace(replace(self, values=self.values.copy()), **changes)

    def where(self, trial: int) -> str:
        """A trial's place, for a message."""
        place = f"row {self.rows[trial]}" if self.rows else f"trial {trial + 1}"
        return f"{self.who}, {place}"

    def stops(self, folds: int) -> Ints:
        """How many trials each fold trains on, and last the number of all trials.

        A fold is tested on the trials from its stop to the next, so it never trains on the future.
        The later half of the blocks is tested or, in a single block, the later half of the trials.
        """
        rows, starts = np.flatnonzero(self.answered), np.array(self.starts, np.int64)
        units = starts[np.diff(rows.searchsorted([*starts, len(self)])) > 0]
        units = units if len(units) > 1 else rows
        tested = len(units) // 2
        folds = min(folds, tested)
        firsts = (len(units) - tested + fold * tested // folds for fold in range(folds))
        return np.array([*(units[first] for first in firsts), len(self)], np.int64)


def packed(numbers: Floats) -> dict[str, str]:
    """``[:, trial]``: the choice, the trial's number and each column, as text for a plan.

    As lists, they cost a sixth of a quick fit to write, send and read.
    """
    small = np.nan_to_num(numbers).clip(-(2**15), 2**15 - 1).astype("<i2")
    exact = small if (small == numbers).all() else numbers.astype("<f8")
    return {"type": exact.dtype.str, "numbers": base64.b64encode(exact.tobytes()).decode()}


def unpacked(stored: Mapping[str, Any]) -> Numbers:
    """The reverse of ``packed``."""
    flat = np.frombuffer(base64.b64decode(stored["numbers"]), stored["type"])
    return flat.reshape(2 + len(stored["columns"]), -1)


@cache
def _trial_type(columns: tuple[str, ...]) -> np.dtype[Any]:
    return np.dtype((np.record, [(name, np.float64) for name in columns or ("unused",)]))
