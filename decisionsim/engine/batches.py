"""Turning pieces of a plan into batches that need nothing else to run."""

from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.contract.code.frozen import WORKING_FOLDER
from decisionsim.contract.task import Input
from decisionsim.engine.code_loading import fingerprint
from decisionsim.engine.messages import Batch, CellSpecs, Needed, Piece
from decisionsim.store import rows
from decisionsim.store.coverage import Coverage, distinct
from decisionsim.store.folder import all_spans
from decisionsim.store.parts import Parts
from decisionsim.store.plan import GROUPS, Plan
from decisionsim.store.shards import Shard


def fingerprints(plan: Plan) -> dict[str, str]:
    """Of the code that the plan's unsuperseded cells use. Refuses another model version."""
    tasks = plan.cells["task"][plan.cells["replicates"] > 0]
    names = {block.code for block in plan.parts.blocks_at(tasks)}
    return {name: fingerprint(name, code) for name, code in plan.code.items() if name in names}


def _place(parts: Parts, plan: Plan) -> None:
    """Replace the labels of files outside the working folder by their paths."""
    places = {label: place for label, place in plan.places.items() if label != WORKING_FOLDER}
    for block in parts.blocks if places else ():
        for key, column in block.columns.items():
            block.columns[key] = [places.get(x, x) if isinstance(x, str) else x for x in column]


class Batcher:
    def __init__(self, plan: Plan, prints: dict[str, str]) -> None:
        self._plan, self.prints = plan, prints
        stored = {digest: Input(value) for digest, value in plan.inputs.items()}
        for digest, each in stored.items():
            each.digest = digest
        self._inputs = [{k: stored[v] for k, v in each.items()} for each in plan.input_sets]
        self._needed: dict[int, pa.Table] = {}

    def read_needs(self, cells: Ints, found: list[Shard]) -> dict[int, int]:
        """Load the rows that ``cells`` read. Returns those that must wait, and for which cell."""
        plan, ids = self._plan, self._plan.cells["id"]
        readers = cells[np.isin(cells, list(plan.needs))].tolist()
        needs = {cell: plan.needs[cell] for cell in readers}
        if not needs:
            return {}
        counts, columns = np.zeros(len(ids), np.int64), set()
        for source, count, names in (need for each in needs.values() for need in each):
            counts[source] = max(counts[source], count)
            columns.update(names)
        ready = Coverage(ids, counts, all_spans(found)).prefix
        self._needed = {}
        for task in {shard.task for shard in found}:
            cell, table = rows.gather([s for s in found if s.task == task], ids, ready, [*columns])
            for source, first in zip(*np.unique(cell, return_index=True), strict=True):
                self._needed[int(source)] = table.slice(first, ready[source])  # type: ignore[union-attr]
        return {
            cell: source
            for cell, each in needs.items()
            for source, count, _ in each
            if ready[source] < count
        }

    def specs(self, cells: list[int], needed: Needed | None = None) -> CellSpecs:
        """``needed`` has the rows that they read, if ``read_needs`` has not loaded those."""
        plan, answers = self._plan, {}

        def answer(source: int, count: int, columns: list[str]) -> Any:
            key = source, count, *columns
            if key not in answers:
                answers[key] = self._needed[source].select(columns).slice(0, count).to_pydict()
            return answers[key]

        found = plan.cells[cells]
        used = distinct(np.concatenate([found[group][found[group] >= 0] for group in GROUPS]))
        for group in GROUPS:
            found[group] = np.where(found[group] < 0, -1, np.searchsorted(used, found[group]))
        _place(parts := plan.parts.take(used), plan)
        inputs = {at: self._inputs[at] for at in distinct(found["inputs"]).tolist()}
        if needed is None:
            needed = {
                position: [answer(*need) for need in plan.needs.get(cells[position], ())]
                for position in np.flatnonzero(found["stage"]).tolist()
            }
        return CellSpecs(found, parts, inputs, needed)

    def batch(self, pieces: list[Piece], seconds: float, needed: Needed | None = None) -> Batch:
        """A batch that returns after ``seconds``, with the code that its cells use."""
        specs = self.specs([piece.cell for piece in pieces], needed)
        code = {x.code: self._plan.code[x.code] for x in specs.parts.blocks if x.code}
        return Batch(pieces, specs, seconds, code, self.prints)
