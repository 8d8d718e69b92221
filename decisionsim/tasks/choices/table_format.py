"""``Format``: the settings by which one model reads a table."""

from typing import NamedTuple

from decisionsim.tasks.choices.responses import Response

NO_BLOCKS = "none"
"""The value of ``env.block`` by which the memory runs on through a column of blocks."""


class Format(NamedTuple):
    """The parameters of ``ChoiceTable``, and the model's own needs."""

    id: str | None
    choice: str
    trial: str | None
    order: str
    block: str | None
    by: str | None
    options: tuple[str, ...] | None
    missed: tuple[str, ...] | None
    columns: tuple[tuple[str, str], ...]  # the model's name for each, and the table's
    wanted: int | tuple[str, ...] | None  # the model's options
    learns: bool
    responses: tuple[Response, ...] = ()  # of a TrialModel, which has no use for ``choice``
    rows: str | None = None
    episodes: bool = False  # whether the rows are steps in a problem

    def __repr__(self) -> str:
        """Stored plans know a reading by this text, so a field at its default stays out of it."""
        shown = [
            pair for pair in self._asdict().items() if pair not in self._field_defaults.items()
        ]
        return f"Format({', '.join(f'{name}={value!r}' for name, value in shown)})"

    @property
    def response_columns(self) -> dict[str, str]:
        """The column of each response, by the key that names it."""
        own = {f"env.columns.{each.name}": each.column for each in self.responses}
        return own or {"env.choice": self.choice}

    @property
    def other_columns(self) -> dict[str, str]:
        """Likewise the other columns that are named, but for that of the ids."""
        block = None if self.block == NO_BLOCKS else self.block
        named = {"env.trial": self.trial, "env.block": block, "env.by": self.by}
        named |= {f"env.columns.{own}": theirs for own, theirs in self.columns}
        return {key: text for key, text in named.items() if text is not None}
