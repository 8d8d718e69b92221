"""Turning pieces of a plan into batches that need nothing else to run."""

from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Ints
from decisionsim.contract.code.frozen import WORKING_FOLDER
from decisionsim.contract.task import Input
from decisionsim.engine.loading import fingerprint
from decisionsim.engine.messages import Batch, CellSpec, Piece
from decisionsim.store import rows
from decisionsim.store.coverage import Coverage
from decisionsim.store.folder import all_spans
from decisionsim.store.plan import GROUPS, Part, Plan
from decisionsim.store.shards import Shard


def fingerprints(plan: Plan) -> dict[str, str]:
    """Of the code that the plan's unsuperseded cells use. Refuses another model version."""
    cells = plan.cells[plan.cells["replicates"] > 0]
    names = {plan.parts[part].code for part in np.unique(cells["task"]).tolist()}
    return {name: fingerprint(name, code) for name, code in plan.code.items() if name in names}


def _placed(plan: Plan) -> list[Part]:
    """The parts, with the labels of files outside the working folder replaced by their paths."""
    places = {label: place for label, place in plan.places.items() if label != WORKING_FOLDER}

    def placed(value: Any) -> Any:
        return places.get(value, value) if isinstance(value, str) else value

    if not places:
        return plan.parts
    return [x._replace(values={k: placed(v) for k, v in x.values.items()}) for x in plan.parts]


class Batcher:
    def __init__(self, plan: Plan, prints: dict[str, str]) -> None:
        self._plan, self._prints = plan, prints
        self._parts: list[Any] = [*_placed(plan), None]  # index -1 is "none"
        stored = {digest: Input(value) for digest, value in plan.inputs.items()}
        for digest, each in stored.items():
            each.digest = digest
        self._inputs = [{k: stored[v] for k, v in each.items()} for each in plan.input_sets]
        self._needed: dict[int, pa.Table] = {}

    def read_needs(self, cells: Ints, found: list[Shard]) -> dict[int, int]:
        """Load the rows that ``cells`` read. Returns those that must wait, and for which cell."""
        plan, ids = self._plan, self._plan.cells["id"]
        needs = {cell: plan.needs[cell] for cell in cells.tolist() if cell in plan.needs}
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

    def specs(self, cells: list[int]) -> list[CellSpec]:
        parts, answers = self._parts, {}

        def answer(source: int, count: int, columns: list[str]) -> Any:
            key = source, count, *columns
            if key not in answers:
                answers[key] = self._needed[source].select(columns).slice(0, count).to_pydict()
            return answers[key]

        found = self._plan.cells[cells][["id", *GROUPS, "seed", "inputs"]].tolist()
        return [
            CellSpec(
                cell_id,
                parts[task],
                parts[agent],
                parts[env],
                seed,
                self._inputs[inputs],
                [answer(*need) for need in self._plan.needs.get(cell, ())],
            )
            for cell, (cell_id, task, agent, env, seed, inputs) in zip(cells, found, strict=True)
        ]

    def batch(self, pieces: list[Piece], seconds: float) -> Batch:
        specs = self.specs([piece.cell for piece in pieces])
        keys = {part.code for spec in specs for part in (spec.task, spec.agent, spec.env) if part}
        code = {key: self._plan.code[key] for key in keys if key}
        return Batch(pieces, specs, seconds, code, self._prints)
