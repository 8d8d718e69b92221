"""A laptop's commands on a large folder. Its rows are random numbers, written as shards."""

import numpy as np
import pyarrow as pa
from timing import command, plan

from decisionsim.store import shards
from decisionsim.store.folder import Folder

CELLS, SHARD_CELLS, SHARD_REPLICATES = 1000, 100, 100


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


def figures():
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
