"""The dry run: what is missing, and what it would cost, from a few seconds of sampled cells."""

import random
import time
from contextlib import closing

import numpy as np
import pyarrow as pa

from decisionsim.backends import measured_cost
from decisionsim.backends.local import LocalPool
from decisionsim.common.arrays import Ints
from decisionsim.common.cli import counted
from decisionsim.common.errors import RunError
from decisionsim.engine import gpus, targets
from decisionsim.engine.batches import Batcher, fingerprints
from decisionsim.engine.messages import Piece, Refusal, Result
from decisionsim.engine.progress import duration
from decisionsim.engine.worker_state import Death
from decisionsim.store import shards
from decisionsim.store.coverage import Coverage
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.labels import Labels
from decisionsim.store.plan import Plan

SAMPLE_SECONDS = 4.0
CELL_SECONDS = 0.01
LONGEST_SECONDS = 10.0
"""A replicate is abandoned after this, compiling aside, and the estimate is a lower bound."""
MOST_CELLS = 1_000
MOST_SLOW_CELLS = 2
ON_GPU = "No estimate is made for device=cuda: single cells say nothing about a full GPU."


def dry_run(folder: Folder, plan: Plan) -> list[str]:
    """Lines for the user. Nothing is written to the folder."""
    folder.check_adoptable()
    found = folder.shards() if folder.exists() else []
    counts = targets.to_run(plan, found, folder.failures() if found else ())
    coverage = Coverage(plan.cells["id"], counts, all_spans(found))
    missing, unfinished = coverage.missing, np.flatnonzero(coverage.missing)
    lines = [
        f"{counted(len(plan.cells), 'cell')}, {counted(coverage.counts.sum(), 'replicate')}; "
        f"{counted(missing.sum(), 'replicate')} in {counted(len(unfinished), 'cell')} "
        f"{'is' if missing.sum() == 1 else 'are'} missing from {folder.path}."
    ]
    batcher = Batcher(plan, fingerprints(plan))
    waiting = batcher.read_needs(unfinished, found)
    ready = [cell for cell in unfinished.tolist() if cell not in waiting]
    if ready and gpus.wanted_by(plan):
        lines.append(ON_GPU)
    elif ready:
        with closing(LocalPool(1)) as pool:
            sample = _Sample(plan, batcher, pool, missing)
            sample.draw(random.Random(0).sample(ready, min(len(ready), MOST_CELLS)))
        lines += sample.lines(int(missing[ready].sum()))
        if sample.megabytes:
            measured_cost.remember(plan, sample.megabytes, sample.seconds)
    if waiting:
        lines.append(f"Not estimated: {len(waiting):,} cells that read results not yet computed.")
    if plan.search and (left := plan.search.replicates_left):
        lines.append(f"Not estimated: up to {counted(left, 'further replicate')} of the search.")
    if plan.precision:
        lines.append("Running to a precision may add further rounds.")
    return lines


class _Sample:
    def __init__(self, plan: Plan, batcher: Batcher, pool: LocalPool, missing: Ints) -> None:
        self._plan, self._batcher, self._pool, self._missing = plan, batcher, pool, missing
        self._limit = min(plan.timeout or LONGEST_SECONDS, LONGEST_SECONDS)
        self._costs: dict[int, float] = {}  # seconds a replicate, by cell
        self._slow: list[int] = []
        self._broken: dict[int, str] = {}
        self._tables: dict[str, list[pa.Table]] = {}
        self.megabytes = 0.0

    def draw(self, cells: list[int]) -> None:
        warm, spent = set(), 0.0
        for cell in cells:
            kind = tuple(part.name for part in self._batcher.specs([cell])[0][1:4] if part)
            if kind not in warm and not self._ask(cell, 0, seconds=0):  # it may compile
                spent += CELL_SECONDS
            else:
                warm.add(kind)
                began = time.perf_counter()
                if self._measure(cell) or cell not in self._slow:
                    spent += time.perf_counter() - began
            is_stuck = len(self._slow) == MOST_SLOW_CELLS or len(self._broken) > MOST_CELLS / 50
            if spent > SAMPLE_SECONDS or is_stuck:
                return

    def _measure(self, cell: int) -> bool:
        result, first = self._ask(cell, 0, CELL_SECONDS), 0
        if result and result.reached[0] == 1 < self._missing[cell]:
            # That replicate may have paid for set-up, which the others will share.
            result, first = self._ask(cell, 1, seconds=0), 1
        if result:
            self._costs[cell] = result.seconds[0] / (result.reached[0] - first)
            for task, table in result.tables.items():
                self._tables.setdefault(task, []).append(table)
        return bool(result)

    def _ask(self, cell: int, start: int, seconds: float) -> Result | None:
        batch = self._batcher.batch([Piece(cell, start, int(self._missing[cell]), 1)], seconds)
        answer = self._pool.ask(batch._replace(timeout=self._limit))
        if isinstance(answer, Refusal):
            raise RunError(answer.reason)
        if isinstance(answer, Death):
            if answer.cause == "timeout":
                self._slow.append(cell)
                self._costs[cell] = self._limit
            else:
                self._broken[cell] = f"it kills its worker ({answer.reason})"
            return None
        self.megabytes = max(self.megabytes, float(answer.usage["megabytes"].max()))
        if answer.failures:
            self._broken[cell] = answer.failures[0][1].message
        return answer if answer.tables else None

    def _mean_cost(self) -> float:
        weights = self._missing[list(self._costs)]
        return float(np.average(list(self._costs.values()), weights=weights))

    @property
    def seconds(self) -> float:
        """Of a typical replicate; 0 if there is only a lower bound."""
        return self._mean_cost() if self._costs and not self._slow else 0.0

    def lines(self, replicates: int) -> list[str]:
        labels = Labels(self._plan)
        lines = [
            f"A replicate of {labels.of(cell)} had not finished after {duration(self._limit)}."
            for cell in self._slow
        ]
        if self._broken:
            cell, message = next(iter(self._broken.items()))
            count = len(self._broken)
            lines.append(f"{count} of the sampled cells failed, as {labels.of(cell)}: {message}")
        if self._costs:
            seconds = replicates * self._mean_cost()
            text = f"{seconds / 3600:.3g} core-hours ({duration(seconds)} on one core)"
            if self._slow:
                text = f"at least {text}"
            if self._tables:
                text += f" and {replicates * self._bytes_per_row() / 1e6:.3g} MB of disk"
            lines.append(f"Estimate from {len(self._costs)} sampled cells: {text}.")
        if self.megabytes:
            lines.append(f"A worker's peak memory in those cells was {self.megabytes:,.0f} MB.")
        return lines

    def _bytes_per_row(self) -> float:
        rows = {task: pa.concat_tables(each) for task, each in self._tables.items()}
        size = sum(
            shards.encode(task, table, []).size - shards.encode(task, table[:1], []).size
            for task, table in rows.items()
        )
        return float(size / max(sum(map(len, rows.values())) - len(rows), 1))
