"""The dry run: what is missing, and what it would cost, from a few seconds of sampled cells."""

import random
import time
from contextlib import closing

import numpy as np
import pyarrow as pa

from decisionsim.backends.local import LocalPool
from decisionsim.common.errors import RunError
from decisionsim.engine import gpus, targets
from decisionsim.engine.batches import Batcher, fingerprints
from decisionsim.engine.messages import Batch, Piece, Refusal, Result
from decisionsim.engine.progress import duration
from decisionsim.store import shards
from decisionsim.store.coverage import Coverage
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan

SAMPLE_SECONDS = 4.0
CELL_SECONDS = 0.01
MOST_CELLS = 1_000
ON_GPU = "No estimate is made for device=cuda: single cells say nothing about a full GPU."


def _ask(pool: LocalPool, batch: Batch) -> Result | None:
    answer = pool.ask(batch)
    if isinstance(answer, Refusal):
        raise RunError(answer.reason)
    return answer if isinstance(answer, Result) and not answer.failures else None


def dry_run(folder: Folder, plan: Plan) -> list[str]:
    """Lines for the user. Nothing is written to the folder."""
    found = folder.shards() if folder.exists() else []
    coverage = Coverage(plan.cells["id"], targets.to_run(plan, found), all_spans(found))
    missing, unfinished = coverage.missing, np.flatnonzero(coverage.missing)
    lines = [
        f"{len(plan.cells):,} cells, {coverage.counts.sum():,} replicates; "
        f"{missing.sum():,} replicates in {len(unfinished):,} cells are missing from {folder.path}."
    ]
    batcher = Batcher(plan, fingerprints(plan))
    waiting = batcher.read_needs(unfinished, found)
    ready = [cell for cell in unfinished.tolist() if cell not in waiting]
    if ready:
        lines += [ON_GPU] if gpus.wanted_by(plan) else _extrapolate(batcher, ready, missing)
    if waiting:
        lines.append(f"Not estimated: {len(waiting):,} cells that read results not yet computed.")
    if plan.precision:
        lines.append("Running to a precision may add further rounds.")
    return lines


def _extrapolate(batcher: Batcher, ready: list[int], missing: np.ndarray) -> list[str]:
    costs, weights, broken, sampling = [], [], 0, 0.0
    tables: dict[str, list[pa.Table]] = {}
    warm: set[tuple[str, ...]] = set()
    with closing(LocalPool(1)) as pool:
        for cell in random.Random(0).sample(ready, min(len(ready), MOST_CELLS)):
            batch = batcher.batch([Piece(cell, 0, int(missing[cell]), 1)], CELL_SECONDS)
            kind = tuple(part.name for part in batch.cells[0][1:4] if part)
            if kind not in warm:  # its first call may compile
                warm.add(kind)
                _ask(pool, batch._replace(seconds=0))
            began = time.perf_counter()
            result = _ask(pool, batch)
            if result and result.reached[0] == 1 < missing[cell]:
                # That replicate may have paid for set-up, which the others will share.
                result = _ask(pool, batcher.batch([Piece(cell, 1, int(missing[cell]), 1)], 0))
                result = result and result._replace(reached=[1])
            sampling += time.perf_counter() - began
            if result is None:
                broken += 1
            else:
                costs.append(result.seconds[0] / result.reached[0])
                weights.append(missing[cell])
                for task, table in result.tables.items():
                    tables.setdefault(task, []).append(table)
            if sampling > SAMPLE_SECONDS:
                break
    lines = [f"{broken} of the sampled cells failed: run one to see why."] * bool(broken)
    if costs:
        total = missing[ready].sum()
        seconds = total * np.average(costs, weights=weights)
        rows = {task: pa.concat_tables(each) for task, each in tables.items()}
        size = sum(
            shards.encode(task, table, []).size - shards.encode(task, table[:1], []).size
            for task, table in rows.items()
        ) / max(sum(map(len, rows.values())) - len(rows), 1)
        lines.append(
            f"Estimate from {len(costs)} sampled cells: {seconds / 3600:.3g} core-hours "
            f"({duration(seconds)} on one core) and {total * size / 1e6:.3g} MB of disk."
        )
    return lines
