"""``where``: a test of a cell's keys.

A comparison that names a key which a cell lacks is undecided, and such a cell is kept.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from decisionsim.contract.values import Text, natural, show
from decisionsim.inputs.expressions import ADVICE, FAILED, UNDECIDED, Expression, exact, truth


class Condition:
    """One parsed ``where`` expression. ``keys`` are those that it names."""

    def __init__(self, text: str) -> None:
        self._expression = Expression("where", text)
        self.text, self.keys = text, self._expression.names
        self._known: dict[str, bool] = {}

    def keeps(self, values: Mapping[str, Any]) -> bool:
        """Whether a cell stays. ``values`` has those of ``keys`` that the cell has."""
        fingerprint = repr(values)
        if fingerprint not in self._known:
            own = {key: exact(natural(value)) for key, value in values.items()}
            found = truth(self._expression.value(lambda key, _: own.get(key, UNDECIDED)))
            if found is FAILED:
                cell = ", ".join(f"{key}={show(value)}" for key, value in values.items())
                raise self._expression.error(
                    f"it is neither true nor false{f' for {cell}' if cell else ''}; {ADVICE}"
                )
            self._known[fingerprint] = found is not False
        return self._known[fingerprint]


def conditions_in(layers: Iterable[Mapping[str, Any]]) -> list[Condition]:
    """The ``where`` of each layer. All apply, so a command can only narrow an experiment."""
    texts = [layer.get("where") for layer in layers]
    given = [x for x in texts if x is not None and not (isinstance(x, Text) and x.natural is None)]
    return [Condition(show(text)) for text in given]
