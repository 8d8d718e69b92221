"""What a search found: its candidates, and its winners with their values in fresh replicates."""

import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from decisionsim.common.cli import counted
from decisionsim.common.errors import InputError
from decisionsim.contract.values import natural, show
from decisionsim.results.cell_parameters import column_of, typed_column
from decisionsim.results.formatting import estimate, number
from decisionsim.results.loading import open_results
from decisionsim.results.reader import Folders, Plans
from decisionsim.store.objective import Objective
from decisionsim.store.plan import GROUPS, Plan, cell_name
from decisionsim.store.search import Candidate, Search
from decisionsim.store.shards import Shard

SHOWN = 20
EDGE = 0.02
"""A winner within this share of its range from an end is at that end."""


def _search(plan: Plan) -> Search:
    assert plan.search
    return plan.search


def settings_of(plan: Plan, candidate: Candidate) -> tuple[dict[str, Any], dict[str, Any]]:
    """A candidate's values of the axes that each get a search, and of those that are searched."""
    search, cell = _search(plan), dict(plan.values(candidate.cells[0])) if candidate.cells else {}
    chosen = search.template_of(candidate).chosen | candidate.values

    def shown(values: dict[str, Any]) -> dict[str, Any]:
        named = {key.lstrip("+"): value for key, value in values.items()}
        return {k: x if k in GROUPS else cell.get(k, x) for k, x in named.items()}

    return shown(search.studies[candidate.study].setting), shown(chosen)


def _row(plan: Plan, candidate: Candidate) -> dict[str, Any]:
    setting, values = settings_of(plan, candidate)
    cell = cell_name(plan.cells["id"][candidate.cells[0]]) if candidate.cells else None
    return {
        **{_column(key): value for key, value in (setting | values).items()},
        "candidate": candidate.number,
        "cell_id": cell,
        "objective": candidate.value,
    }


def _column(key: str) -> str:
    return f"task.{key}" if key in ("candidate", "cell_id", "objective") else column_of(key)


def _table(rows: list[dict[str, Any]]) -> pa.Table:
    keys = dict.fromkeys(key for row in rows for key in row)
    return pa.table({key: typed_column([row.get(key) for row in rows]) for key in keys})


def _latest(out: Folders, plan: Plans) -> tuple[Plan, list[Shard]]:
    catalog = open_results(out, plan).catalog
    if not catalog.searches:
        raise InputError(f"{catalog.folders[0].path} holds no current search: use best for a grid")
    return catalog.searches[-1], catalog.shards


def candidates(out: Folders, *, plan: Plans = None) -> pa.Table:
    """A row for each candidate of the latest search, with its ``objective``; null if it failed."""
    found, _ = _latest(out, plan)
    return _table(
        [_row(found, candidate) for candidate in _search(found).candidates if candidate.is_told]
    )


def winners(out: Folders, *, plan: Plans = None) -> pa.Table:
    """A row for each winner of the latest search, once that has ended.

    ``objective`` is the value with which it won, which luck has flattered. ``mean``, ``low`` and
    ``high`` are its value and 95 % interval in ``n`` fresh replicates.
    """
    found, shards = _latest(out, plan)
    if (best := _search(found).winners) is None:
        raise InputError(
            "the search has not ended, and so has no winner: resume it, or see candidates"
        )
    rows, none = [], {"mean": None, "low": None, "high": None, "n": 0}
    for candidate in (_search(found).candidates[at] for at in best):
        fresh = Objective(found).confirmed(candidate, shards)
        rows.append(_row(found, candidate) | (fresh._asdict() if fresh else none))
    return _table(rows)


def search_lines(plan: Plan, shards: list[Shard]) -> Iterator[str]:
    """A search's outcome in words."""
    search = _search(plan)
    told = [candidate for candidate in search.candidates if candidate.is_told]
    aim = f"{search.direction} {search.objective}"
    if search.winners is None:
        planned = search.samples * len(search.studies)
        yield f"The search to {aim} has run {len(told):,} of {counted(planned, 'candidate')}."
        return
    failed = sum(bool(candidate.cells) and candidate.value is None for candidate in told)
    refused = sum(not candidate.cells for candidate in told)
    counts = [counted(len(told), "candidate"), f"{failed:,} without a value" if failed else ""]
    counts.append(f"{refused:,} refused by where or by the model" if refused else "")
    yield f"Search to {aim}: {', '.join(filter(None, counts))}."
    for candidate in (search.candidates[at] for at in search.winners[:SHOWN]):
        setting, values = (" ".join(map(_word, x.items())) for x in settings_of(plan, candidate))
        yield f"Best{f' at {setting}' if setting else ''}: {values}"
        yield f"  {_measured(plan, candidate, shards)}"
        if edges := _at_edges(search, candidate):
            yield f"  At an end of its range, so a better value may lie beyond: {', '.join(edges)}"
    if len(search.winners) > SHOWN:
        yield f"... and {len(search.winners) - SHOWN:,} more, in decisionsim.winners."


def _word(pair: tuple[str, Any]) -> str:
    return f"{pair[0]}={show(natural(pair[1]))}"


def _measured(plan: Plan, candidate: Candidate, shards: list[Shard]) -> str:
    assert candidate.value is not None
    won = f"{number(candidate.value)} in candidate {candidate.number}"
    search = _search(plan)
    if fresh := Objective(plan).confirmed(candidate, shards):
        text = estimate(fresh.mean, fresh.low, fresh.high) if fresh.n else "no value"
        count = counted(search.confirm, "fresh replicate")
        if 0 < fresh.n < search.confirm:
            count = f"{fresh.n:,} of {count}, as the others have a missing value"
        return f"{text} in {count}; it won with {won}"
    if not search.confirm:
        return f"{won}, which luck has flattered if the model is random"
    if plan.cells["asked"][candidate.cells].max() <= search.template_of(candidate).replicates:
        return f"{won}; the model is deterministic"
    return f"{won}, which luck has flattered: its fresh replicates are unfinished or failed"


def _at_edges(search: Search, candidate: Candidate) -> list[str]:
    edges = []
    for key, (low, high, log, _, choices) in search.template_of(candidate).space.items():
        if not choices and low < high:
            scale = math.log if log else float
            share = (scale(candidate.values[key]) - scale(low)) / (scale(high) - scale(low))
            edges += [] if EDGE < share < 1 - EDGE else [key.lstrip("+")]
    return edges
