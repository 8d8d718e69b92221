"""Reading the responses of a ``TrialModel`` from a table. A row that lacks one is missed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats
from decisionsim.fitting.trial_model import Options, TrialModel
from decisionsim.inputs.numerals import BLANKS
from decisionsim.inputs.sheets import Sheet, numbered
from decisionsim.tasks.choices.coding import MISSED, Coding, spelling


class Response(NamedTuple):
    """One response, as a model wants it."""

    name: str
    column: str  # of the table
    options: Options | None  # if it is a choice


class Responses(NamedTuple):
    """All responses of a table. Each dictionary has the model's names for them."""

    lead: Coding  # of the first that is a choice; without one, all rows have option 0
    answered: Bools  # [row]
    values: dict[str, Floats]
    options: dict[str, list[str]]  # as the table spells them; none for a number
    stamped: dict[str, Floats]  # what each column holds, whatever the model


def responses_of(model: type[TrialModel], env: Mapping[str, Any]) -> tuple[Response, ...]:
    """``env.choice`` serves a response called choice too, unless that has its own setting."""
    found = []
    for name in model.responses:
        column, options = env[f"columns.{name}"], model.options.get(name)
        column = env["choice"] if name == column == "choice" else column
        found.append(
            Response(name, column, tuple(options) if isinstance(options, list) else options)
        )
    return tuple(found)


def read_responses(
    sheet: Sheet,
    responses: Sequence[Response],
    missed: Sequence[str] | None,
    code: Callable[[str, Options, bool], Coding],
    numbers: Callable[[str, Bools], Floats],
) -> Responses:
    """``code`` reads a column of choices, and is told if it is the first; ``numbers``, others."""
    columns = {x.name: sheet.find(x.column, f" (env.columns.{x.name})") for x in responses}
    gaps = {spelling(text) for text in missed or ()}
    answered, coded = np.ones(len(sheet), bool), dict[str, Coding]()
    for name, _, options in responses:
        if options:
            coded[name] = code(columns[name], options, not coded)
            answered &= coded[name].choices != MISSED
        else:
            entries, rows = numbered(sheet.texts(columns[name]))
            lacks = [x.lower() in BLANKS or (bool(gaps) and spelling(x) in gaps) for x in entries]
            answered &= ~np.array(lacks)[rows]
    values, stamped = {}, {}
    for name, column in columns.items():
        if name in coded:
            values[name] = coded[name].choices.astype(float)
            stamped[f"choices in {column}"] = coded[name].entries.astype(float)
        else:
            values[name] = stamped[f"column {column}"] = numbers(column, answered)
    none = np.zeros(len(sheet), np.int64)
    labels = {name: coded[name].options if name in coded else [] for name in columns}
    lead = next(iter(coded.values()), Coding([], none, none))
    return Responses(lead, answered, values, labels, stamped)
