"""Choosing stored replicates of users' code to compute again: quick ones, from across the grid."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Ints, Records
from decisionsim.contract.code.frozen import Code
from decisionsim.contract.code.input_watch import variable_digests
from decisionsim.engine import targets
from decisionsim.engine.batches import Batcher
from decisionsim.engine.duplicates import disagreements
from decisionsim.engine.row_comparison import Row, rows_of
from decisionsim.store import shards
from decisionsim.store.coverage import Coverage, Index, distinct, ranges
from decisionsim.store.discovered import Discovered
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import GROUPS, Plan, cell_name
from decisionsim.store.shards import DamagedShard, Shard
from decisionsim.store.superseding import superseded

SECONDS = 0.3
"""For a check's replicates. With a worker's start, that makes about a second."""
SLOWEST_SECONDS = 1.0
"""One replicate may take so long, if none is quicker."""
SHARE_OF_NEW_WORK = 0.015
FEWEST, MOST, MOST_ASKED = 16, 256, 100_000
"""Replicates. Between the first two, each cell has one. The last holds if the user sets a time."""
SHARD_BYTES = 30_000_000
"""Read for each ``SECONDS`` of a check."""
COMPARED_BYTES_PER_SECOND = 20_000_000

_CANDIDATE = np.dtype(
    [("shard", int), ("row", int), ("cell", int), ("replicate", int), ("seconds", float)]
)


class StoredReplicate(NamedTuple):
    """A stored replicate, with all that it takes to compute it again and to compare."""

    cell: int  # its row in the plan
    replicate: int
    seconds: float
    stored: Row
    needed: Sequence[dict[str, list[Any]]] = ()
    origins: Sequence[Mapping[str, Any]] = ()

    def key(self, plan: Plan) -> str:
        """Its name in a verdict."""
        return f"{cell_name(plan.cells['id'][self.cell])}:{self.replicate}"


class Sample(NamedTuple):
    """``probes`` are in the order of their worth. ``names`` are those of all the code with rows.

    ``earlier`` are samples from other plans, for code of which only they have rows.
    """

    probes: list[StoredReplicate]
    names: list[str]
    is_complete: bool  # the plan lacks no row
    earlier: Sequence[tuple[Plan, "Sample"]] = ()

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to compute."""
        return not (self.probes or any(each.probes for _, each in self.earlier))

    def part(self, number: int, parts: int) -> "Sample":
        """For one of several machines: a small check of its own, and its part of the rest."""
        spent = np.cumsum([probe.seconds for probe in self.probes[:MOST]])
        first = max(1, int(np.searchsorted(spent, SECONDS)))
        return self._replace(
            probes=self.probes[:first] + self.probes[first + number :: parts],
            earlier=[(plan, each.part(number, parts)) for plan, each in self.earlier],
        )


def users_code(plan: Plan, cell: int) -> dict[str, Code]:
    """The user's task, agent and environment among those of a cell, by name."""
    parts = (at for group in GROUPS if (at := plan.cells[group][cell]) >= 0)
    names = (plan.parts.blocks[plan.parts.order[at]].code for at in parts)
    return {name: plan.code[name] for name in names if name and plan.code[name].is_users}


def users_cells(plan: Plan) -> Bools:
    """Which of the cells that a plan wants run a user's code."""
    is_users: Bools = _models(plan) > 0
    return is_users


def _models(plan: Plan) -> Ints:
    """For each cell, a number for its combination of code; 0 if none of it is the user's."""
    names = ["", *plan.code]
    of_block = np.array([names.index(block.code) for block in plan.parts.blocks])
    of_part = np.r_[of_block[plan.parts.order], 0]
    is_users = np.array([False, *(code.is_users for code in plan.code.values())])
    codes = [of_part[plan.cells[group]] for group in GROUPS]
    is_wanted = is_users[codes].any(axis=0) & (plan.cells["replicates"] > 0)
    models: Ints = np.ravel_multi_index(codes, [len(names)] * len(GROUPS)) * is_wanted
    return models


def draw(folder: Folder, plan: Plan) -> Sample | None:
    """``None`` unless the folder has rows of the plan's versions of users' code."""
    current = {code.key: code for code in plan.code.values() if code.is_users}
    if not current:
        return None
    found, ids = folder.shards(verify=True), plan.cells["id"]
    counts = targets.to_run(plan, found, folder.failures() if plan.precision else ())
    missing = int(Coverage(ids, counts, all_spans(found)).missing.sum())
    missing += plan.search.replicates_left if plan.search else 0
    sample, earlier = _drawn(folder, plan, found, missing), []
    unseen = current.keys() - {plan.code[name].key for name in sample.names}
    # Results show new cells beside those of earlier commands, so these must hold too.
    plans = folder.plans(skip_damaged=True) if unseen and found else []
    for other in reversed(plans):
        if unseen & {code.key for code in other.code.values()} and other.id != plan.id:
            other = _with_present_code(other.without(superseded(other, plans)), plan, current)
            own = _drawn(folder, other, found, missing)
            if shown := unseen & {other.code[name].key for name in own.names}:
                earlier.append((other, own))
                unseen -= shown
    return sample._replace(earlier=earlier) if sample.names or earlier else None


def _with_present_code(other: Plan, plan: Plan, current: Mapping[str, Code]) -> Plan:
    """An earlier plan, under this command's settings, without the cells of other users' code."""
    gone = {name for name, x in other.code.items() if x.is_users and x.key not in current}
    is_gone = np.r_[
        np.array([x.code in gone for x in other.parts.blocks])[other.parts.order], False
    ]
    other = other.without(np.any([is_gone[other.cells[group]] for group in GROUPS], axis=0))
    other.code = {name: current.get(code.key, code) for name, code in other.code.items()}
    other.check, other.keeps_old_rows = plan.check, plan.keeps_old_rows
    other.created, other.variables = plan.created, plan.variables or variable_digests()
    return other


def _drawn(folder: Folder, plan: Plan, found: list[Shard], missing: int) -> Sample:
    models, stored = _models(plan), all_spans(found)
    done = Coverage(plan.cells["id"], plan.cells["replicates"], stored).done
    with_rows = np.flatnonzero(done * models)
    examples = with_rows[np.unique(models[with_rows], return_index=True)[1]].tolist()
    names = sorted({name for cell in examples for name in users_code(plan, cell)})
    sample = Sample([], names, not missing)
    if names and plan.check != 0:
        with suppress(DamagedShard, FileNotFoundError):  # another command has packed the folder
            drawing = _Drawing(plan, found, models, folder.discovered(), missing)
            sample.probes.extend(drawing.probes())
    return sample


class _Drawing:
    """Shards are drawn first and rows from those, so that a large folder is not read whole."""

    def __init__(
        self, plan: Plan, found: list[Shard], models: Ints, known: Discovered, missing: int
    ) -> None:
        self._plan, self._found, self._models = plan, found, models
        self._rng = np.random.default_rng(plan.created)  # each command checks other rows
        self._index = Index(plan.cells["id"])
        self._most = MOST if plan.check is None else MOST_ASKED
        self._named, self._vouched_for = self._named_in_verdicts(known)
        self._candidates = np.concatenate([np.empty(0, _CANDIDATE), *self._from_shards()])
        usual = self._candidates["seconds"].mean() if len(self._candidates) else 0
        self._seconds = plan.check or max(SECONDS, SHARE_OF_NEW_WORK * missing * usual)

    def _named_in_verdicts(self, known: Discovered) -> tuple[list[tuple[int, int]], set[int]]:
        """The replicates that were found to differ; and the models whose rows were kept even so,
        of which only those replicates can be compared."""
        named, vouched_for = [], set()
        for verdict in map(known.verdict, self._plan.code.values()):
            pairs = [key.split(":") for key in verdict.rows]
            cells = self._index.find(np.array([int(name, 16) for name, _ in pairs], np.uint64))
            own = [(int(at), int(x[1])) for at, x in zip(cells, pairs, strict=True) if at >= 0]
            vouched_for |= {int(self._models[at]) for at, _ in own if verdict.state == "kept"}
            named += own
        users = np.flatnonzero(self._models)
        for at, replicate, outputs, _ in disagreements(self._found, self._plan.cells["id"][users]):
            code = users_code(self._plan, cell := int(users[at])).values()
            if outputs.difference(*(known.unrepeatable.get(each.key, ()) for each in code)):
                named += [(cell, replicate)]
        return list(dict.fromkeys(named)), vouched_for

    def _from_shards(self) -> Iterator[Records]:
        room, seen = SHARD_BYTES * max(1, (self._plan.check or 0) / SECONDS), set[int]()
        named = [cell for cell, _ in self._named]
        for at in self._rng.permutation(len(self._found)).tolist():
            cell = self._index.find(self._found[at].spans["cell"])
            models = set(distinct(self._models[cell[cell >= 0]]).tolist()) - {0}
            if models and (room > 0 or models - seen or np.isin(named, cell).any()):
                room -= max(self._found[at].path.stat().st_size, SHARD_BYTES / 32)
                seen |= models
                yield self._from_shard(at, cell)

    def _from_shard(self, at: int, cell: Ints) -> Records:
        """Some rows of each span, as many as a sample could take."""
        shard = self._found[at]
        start, stop = shard.spans["start"], shard.spans["stop"]
        wanted = np.minimum(stop, self._plan.cells["replicates"][cell]) - start
        wanted = wanted.clip(0) * (cell >= 0) * (self._models[cell] > 0)
        taken = np.minimum(wanted, -(-self._most // max(int(np.count_nonzero(wanted)), 1)))
        span = np.arange(len(cell)).repeat(taken)
        within = ranges(self._rng.integers(wanted - taken + 1), taken)
        for row, number in self._named:
            (holding,) = np.nonzero((cell == row) & (start <= number) & (number < start + wanted))
            span, within = np.r_[span, holding], np.r_[within, number - start[holding]]
        # Format 1 measured only whole shards.
        each = np.full(len(cell), sum(x["seconds"] for x in shard.origins) / (stop - start).sum())
        if len(usage := shards.usage_of([shard])):
            own = Index(usage["cell"]).find(shard.spans["cell"])
            each = np.where(own < 0, each, (usage["seconds"] / usage["replicates"])[own])
        row = ((stop - start).cumsum() - (stop - start))[span] + within
        columns = [np.full(len(span), at), row, cell[span], start[span] + within, each[span]]
        return np.rec.fromarrays(columns, _CANDIDATE)

    def _ordered(self) -> Records:
        """Named replicates first. Then models take turns and, within each, cells do; the quicker a
        cell, the likelier it comes early."""
        rows = self._candidates["shard"] << 32 | self._candidates["row"]
        found = self._candidates[np.unique(rows, return_index=True)[1]]
        keys = found["cell"] << 32 | found["replicate"]
        named = Index(np.array([c << 32 | n for c, n in self._named], np.int64)).find(keys)
        model = self._models[found["cell"]]
        is_allowed = (named >= 0) | ~np.isin(model, list(self._vouched_for))
        is_allowed &= (found["seconds"] <= max(self._seconds, SLOWEST_SECONDS)) | (named == 0)
        found, named, model = found[is_allowed], named[is_allowed], model[is_allowed]
        cells, of_row = np.unique(found["cell"], return_inverse=True)
        slowness = np.maximum(found["seconds"], self._seconds / self._most)
        chance = slowness * self._rng.exponential(size=len(cells))[of_row]
        turn = _ranks(found["cell"], self._rng.random(len(found)))
        turn = _ranks(model, _ranks(np.zeros(len(found), int), chance) + turn * len(found))
        count = self._most if self._plan.check else min(max(len(cells), FEWEST), MOST)
        return found[np.lexsort((chance, turn, np.where(named < 0, len(keys), named)))[:count]]

    def probes(self) -> Iterator[StoredReplicate]:
        chosen = self._ordered()
        fits, spent = np.zeros(len(chosen), bool), 0.0
        for position, seconds in enumerate(chosen["seconds"].tolist()):
            if not position or spent + seconds <= self._seconds:
                fits[position], spent = True, spent + seconds
        chosen, batcher = chosen[fits], Batcher(self._plan, {})
        waiting = batcher.read_needs(distinct(chosen["cell"]), self._found)
        chosen = chosen[~np.isin(chosen["cell"], list(waiting))]
        needed = batcher.specs(chosen["cell"].tolist()).needed if len(chosen) else {}
        rows: dict[int, Row] = {}
        room = self._seconds * COMPARED_BYTES_PER_SECOND
        for at in dict.fromkeys(chosen["shard"].tolist()):
            table = shards.read(self._found[at].path, verify=False)
            own = np.flatnonzero(chosen["shard"] == at)
            own = own[: max(int(room * len(table) / table.nbytes), not rows)]
            room -= len(own) * table.nbytes / len(table)
            rows |= zip(own.tolist(), rows_of(table.take(chosen["row"][own])), strict=True)
        for position in sorted(rows):
            at, _, cell, replicate, seconds = chosen[position].tolist()
            origins = self._found[at].origins
            yield StoredReplicate(
                cell, replicate, seconds, rows[position], needed.get(position, ()), origins
            )


def _ranks(groups: Ints, values: np.ndarray[Any, Any]) -> Ints:
    """Each value's place in the order of its group."""
    order = np.lexsort((values, groups))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
