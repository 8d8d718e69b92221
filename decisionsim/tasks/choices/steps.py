"""What a table must hold if its rows are the steps of a problem's episodes."""

import zlib

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.inputs.sheets import Sheet
from decisionsim.tasks.choices.bad_rows import BadRows
from decisionsim.tasks.choices.coding import spelling
from decisionsim.tasks.choices.ordering import Order, changes
from decisionsim.tasks.choices.table_format import Format


def refuse_unordered_actions(sheet: Sheet, form: Format, options: list[str]) -> None:
    """An action means something in its problem, so the alphabet cannot say which one it is."""
    names, count = form.responses[0].options, len(options)
    known = [list(map(str, range(first, first + count))) for first in (0, 1)]
    known += [[name.casefold() for name in names]] if isinstance(names, tuple) else []
    if not form.options and [option.casefold() for option in options] not in known:
        raise InputError(
            f"{sheet.path}, column {form.choice}: the actions are {', '.join(options)}: list them "
            "in the problem's order with env.options=[...]"
        )


def read_steps(
    sheet: Sheet,
    form: Format,
    order: Order,
    block: Ints,
    answered: Bools,
    observations: Floats,
    bad_rows: BadRows,
) -> dict[str, Floats]:
    """The observations, and a number for each episode. ``block`` differs between sessions too."""
    observed, named = (sheet.find(theirs) for _, theirs in form.columns)
    labels = np.array([zlib.crc32(spelling(text).encode()) for text in sheet.texts(named)])
    bad_rows.add(named, sheet.blanks(named) & answered, "names no episode")

    rows, taken = order.rows, order.rows[answered[order.rows]]
    following = np.zeros(len(rows), np.int64)  # the next row with an action, or else -1
    following[rows] = np.append(taken, -1)[np.cumsum(answered[rows])]
    goes_on = (following >= 0) & (block[following] == block) & (labels[following] == labels)
    bad_rows.add_numbers(observed, np.isnan(observations) & answered & goes_on)

    is_repeated = order.trials[following] == order.trials
    action = sheet.find(form.choice)
    bad_rows.add(
        action,
        goes_on & ~answered & ~is_repeated,
        "is no action, yet the episode goes on. If no step was taken, leave out such rows with "
        "env.rows; if the problem moved on, leave out the rest of the episode too",
    )

    firsts = taken[changes(block[taken], labels[taken])]
    _, once = np.unique(np.c_[block[firsts], labels[firsts]], axis=0, return_index=True)
    bad_rows.add(
        named,
        np.isin(np.arange(len(rows)), np.delete(firsts, once)),
        "comes back after another episode: sort the rows by episode, or name the column that "
        "tells the two apart with env.block",
    )
    return {"observation": np.nan_to_num(observations), "episode": labels.astype(float)}
