"""A laptop's commands on a large folder. Its rows are random numbers, written as shards."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from timing import command, measure, plan, released

from decisionsim.store import shards
from decisionsim.store.folder import Folder

CELLS, SHARD_CELLS, ROWS = 1000, 100, 20_000_000
GRID = "task=beads env.q=range(0.5,1,0.005) env.c_draw=range(0,1,0.1)"


def fabricate(name, count):
    """A folder with ``count`` shards."""
    made = plan(f"{GRID} replicates={ROWS // CELLS}")
    folder, rng = Folder(name), np.random.default_rng(0)
    folder.add_plan(made)
    schema, rows = shards.schema_of(made.outputs("beads")), ROWS // count
    replicates = rows // SHARD_CELLS
    for first in range(0, ROWS // CELLS, replicates):
        for ids in made.cells["id"].reshape(-1, SHARD_CELLS):
            columns = {field.name: pa.nulls(rows, field.type) for field in schema}
            columns["cell_id"] = ids.repeat(replicates)
            columns["replicate"] = first + np.arange(rows) % replicates
            for output in ("mean_reward", "mean_draws", "accuracy"):
                columns[output] = rng.integers(101, size=rows) / 100
            shards.write(folder.shard_folder, "beads", pa.table(columns, schema), [])


def as_released(name):
    """The same shards beside a plan of release 0.1.0, which a sweep with nothing to do writes."""
    shutil.copytree(f"{name}/shards", f"released{name}/shards", copy_function=os.link)
    Path(f"released{name}/decisionsim.json").write_text('{"format": 1}')
    released(f"sweep -m {GRID} replicates={ROWS // CELLS} out=released{name}")


def figures():
    peer = [sys.executable, str(Path(__file__).with_name("polars_peer.py"))]
    for count in (100, 2000):
        fabricate(name := f"rows{count}", count)
        polars, ours = measure([*peer, name]), command(f"aggregate {name} --summary-only")
        beside = f"goal: no slower than polars, {polars}; {ours.cpu / polars.cpu:.2f} times"
        if os.environ.get("DECISIONSIM_BASELINE"):
            as_released(name)
            beside += f"; 0.1.0: {released(f'aggregate released{name} --summary-only')}"
        yield f"20 million rows in {count:,} shards: --summary-only", str(ours), beside
    for verb, goal in (("aggregate", ""), ("status", "goal: 3 s"), ("report", ""), ("pack", "")):
        yield f"  {verb}", str(command(f"{verb} {name}")), goal
