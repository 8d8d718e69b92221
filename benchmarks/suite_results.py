"""A laptop's commands on a large folder. Its rows are random numbers, written as shards."""

import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
from timing import command, plan

from decisionsim.grid.composer import Composer
from decisionsim.grid.grids import Request
from decisionsim.grid.planning import make_plan
from decisionsim.store import shards
from decisionsim.store.folder import Folder

CELLS, SHARD_CELLS, SHARD_REPLICATES = 1000, 100, 100
STEPS, LAB = 1000, Path(__file__).parent.parent / "tests" / "lab" / "conf"


def fabricate(name, count):
    replicates = count * SHARD_CELLS * SHARD_REPLICATES // CELLS
    made = plan(
        f"task=beads env.q=range(0.5,1,0.005) env.c_draw=range(0,1,0.1) replicates={replicates}"
    )
    folder, rng = Folder(name), np.random.default_rng(0)
    folder.add_plan(made)
    schema, rows = shards.schema_of(made.outputs("beads")), SHARD_CELLS * SHARD_REPLICATES
    for first in range(0, replicates, SHARD_REPLICATES):
        for ids in made.cells["id"].reshape(-1, SHARD_CELLS):
            columns = {field.name: pa.nulls(rows, field.type) for field in schema}
            columns["cell_id"] = ids.repeat(SHARD_REPLICATES)
            columns["replicate"] = first + np.arange(rows) % SHARD_REPLICATES
            for output in ("mean_reward", "mean_draws", "accuracy"):
                columns[output] = rng.integers(101, size=rows) / 100
            shards.write(folder.shard_folder, "beads", pa.table(columns, schema), [])


def fabricate_series(name, cells):
    """Each cell has 50 replicates of a series."""
    words = shlex.split(f"task=lab agent=a,b env.level=range({cells // 2}) replicates=50")
    folder, rng = Folder(name), np.random.default_rng(0)
    folder.add_plan(made := make_plan(Request(words, Composer([LAB])), []))
    schema, rows = shards.schema_of(made.outputs("lab")), 10 * cells
    offsets = np.arange(rows + 1) * STEPS
    for first in range(0, 50, 10):
        columns = {field.name: pa.nulls(rows, field.type) for field in schema}
        columns["cell_id"] = made.cells["id"].repeat(10)
        columns["replicate"] = first + np.arange(rows) % 10
        columns["loss.step"] = pa.ListArray.from_arrays(offsets, np.tile(np.arange(STEPS), rows))
        columns["loss.loss"] = pa.ListArray.from_arrays(offsets, rng.random(rows * STEPS))
        for part in pa.table(columns, schema).to_batches(500):
            shards.write(folder.shard_folder, "lab", pa.table(part), [])


def figures():
    for cells in (100, 1000):
        fabricate_series(name := f"series{cells}", cells)
        size = f"a series of {STEPS:,} steps, {cells:,} cells, 50 replicates"
        yield f"{size}: --summary-only", str(command(f"aggregate {name} --summary-only")), ""
        yield "  report", str(command(f"report {name}")), ""
    for count, aggregate, status in (
        (500, "", ""),
        (5000, "target: 30 s, 1,000 MB", "target: 3 s"),
    ):
        fabricate(name := f"rows{count}", count)
        yield (
            f"{count // 100} million rows in {count:,} shards: aggregate",
            str(command(f"aggregate {name}")),
            aggregate,
        )
        yield "  with --summary-only", str(command(f"aggregate {name} --summary-only")), ""
        yield "  status", str(command(f"status {name}")), status
        yield "  report", str(command(f"report {name}")), ""
    yield "  pack", str(command(f"pack {name}")), ""
