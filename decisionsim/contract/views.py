"""An agent's or environment's parameters as a task presents them.

A fit shows a model with ranges in place of its fitted values, for example. A ``View`` stands where
the class would, and a ``Viewed`` where its instance would, so no class is made at run time.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from decisionsim.contract.params import Field, Params, checked


class Viewed:
    """Values of a view's parameters, by dotted key. A subclass may check and interpret them."""

    def __init__(self, view: "View", flat: dict[str, Any]) -> None:
        self.view, self.flat, self.name = view, flat, view.name

    def fields(self) -> Mapping[str, Field]:
        """The view's parameters, by dotted key."""
        return self.view.fields()

    def but(self, **changes: Any) -> Self:
        """A copy with some values changed."""
        return type(self)(self.view, checked(self.fields(), self.flat | changes))

    def original(self, **values: Any) -> Any:
        """An instance of the class itself, with ``values`` for the parameters left out."""
        return self.view.of.assemble(self.flat | values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Viewed) and (self.view.of, self.flat) == (
            other.view.of,
            other.flat,
        )

    def __hash__(self) -> int:
        return hash((self.view.of, *self.flat.values()))


@dataclass(frozen=True, eq=False)
class View:
    """The class ``of``, with the parameters ``leaves`` in place of its own."""

    of: type[Params]
    leaves: Mapping[str, Field]
    holder: type[Viewed] = Viewed

    @property
    def name(self) -> str:
        """That of the class."""
        return self.of.name

    def fields(self) -> Mapping[str, Field]:
        """The parameters, by dotted key."""
        return self.leaves

    def build(self, values: Mapping[str, Any], prefix: str = "") -> Viewed:
        """As ``Params.build``."""
        return self.assemble(checked(self.leaves, values, prefix))

    def assemble(self, values: Mapping[str, Any]) -> Viewed:
        """As ``Params.assemble``."""
        return self.holder(self, {key: values[key] for key in self.leaves})


Kind = type[Params] | View
"""What makes a cell's task, agent or environment from values."""


def kind_of(part: Params | Viewed) -> Kind:
    """The class or view that made ``part``."""
    return part.view if isinstance(part, Viewed) else type(part)


def class_of(kind: Kind) -> type[Params]:
    """The class itself, or the one behind a view."""
    return kind.of if isinstance(kind, View) else kind
