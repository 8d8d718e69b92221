"""A sweep's group fits, which run as inputs of their members' cells, and their effects in words."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.results.formatting import shown
from decisionsim.results.reader import Results

TASK = "fit_group"
MOST_FITS = 8
PRIOR = "The prior has a large part in this."


class GroupFit(NamedTuple):
    """One posterior."""

    cell: int  # its row in the cell table of ``Results.with_inputs``
    model: str
    setting: dict[str, Any]  # the keys by which it differs from other fits of its agent
    effects: list[dict[str, Any]]  # the rows of that table
    warnings: list[str]


def group_cells(results: Results) -> Ints:
    """The posteriors of real data on which current cells rest, as rows of ``with_inputs``."""
    catalog, ids = results.catalog, list[int]()
    for at, plan in enumerate(catalog.plans):
        if "draws" in plan.tasks.get(TASK, {}).get("outputs", ()):
            rows = catalog.row[catalog.plan == at].tolist()
            read = {need[0] for row in rows for need in plan.needs.get(row, ())}
            ids += plan.cells["id"][[*rows, *read]].tolist()
    if not ids:
        return np.empty(0, np.int64)
    cells = results.with_inputs.cells
    rows = cells.of_task(TASK)
    is_real = [x is None for x in cells.take("task.generator", rows).to_pylist()]
    return np.array(rows[np.isin(cells.ids[rows], np.array(ids, cells.ids.dtype)) & is_real])


def group_fits(results: Results) -> list[GroupFit]:
    """Those that have been computed."""
    if not len(cells := group_cells(results)):
        return []
    whole, found = results.with_inputs, []
    effects = [name for name in whole.outputs(TASK) if name.startswith("effects.")]
    agents = np.array(whole.cells.take("agent", cells).to_pylist())
    keys = {x: whole.cells.varying(cells[agents == x]) for x in agents.tolist()}
    for own, chunk in whole.stream(TASK, cells, ["model", "warnings.text", *effects]):
        for cell, row in zip(own.tolist(), chunk.to_pylist(), strict=True):
            table = {name.partition(".")[2]: row[name] or () for name in effects}
            rows = [dict(zip(table, x, strict=True)) for x in zip(*table.values(), strict=True)]
            setting = {
                key: whole.cells.take(key, np.array([cell]))[0].as_py()
                for key in keys[agents[cells == cell][0]]
                if not key.startswith("agent.")  # which the model's label has
            }
            found.append(GroupFit(cell, row["model"], setting, rows, row["warnings.text"] or []))
    return sorted(found, key=lambda fit: fit.cell)


def title_of(fit: GroupFit) -> str:
    """The model, with any setting."""
    setting = " ".join(f"{key}={shown(x)}" for key, x in fit.setting.items() if x is not None)
    return f"{fit.model} ({setting})" if setting else fit.model


def is_effect(term: str) -> bool:
    """Whether a term is neither an intercept nor an SD."""
    return term not in ("intercept", "sd") and not term.startswith("sd of ")


def sentence(row: Mapping[str, Any]) -> str:
    """What a row of the table of effects says, in the parameter's own units."""
    name, term = row["parameter"], row["term"]
    interval = f"(95 % interval {row['value_low']:.3g} to {row['value_high']:.3g})"
    prior = f" {PRIOR}" if row["prior_decides"] else ""
    if term == "intercept":
        return f"The typical person's {name} is {row['value']:.3g} {interval}.{prior}"
    side, chance = max(
        ("positive", row["p_positive"]), ("negative", 1 - row["p_positive"]), key=lambda x: x[1]
    )
    sure = "above 0.999" if chance > 0.999 else f"{chance:.3f}"
    subject = term if term.endswith("]") else f"{term}, for each SD,"
    return (
        f"The effect of {subject} on {name} is {row['value']:+.3g} {interval}, and is {side} with "
        f"probability {sure}.{prior}"
    )


def sentences(fit: GroupFit) -> list[str]:
    """One for each effect or, if there are none, for each intercept."""
    rows = [row for row in fit.effects if is_effect(row["term"])]
    return list(map(sentence, rows or (x for x in fit.effects if x["term"] == "intercept")))


def group_lines(results: Results) -> Iterator[str]:
    """For a command to print. Of many fits, it has only the warnings."""
    fits = group_fits(results)
    for fit in fits:
        if len(fits) <= MOST_FITS and fit.effects:
            yield "\n  ".join([f"{title_of(fit)}:", *sentences(fit)])
        yield from (f"{title_of(fit)}: {text}" for text in fit.warnings)
