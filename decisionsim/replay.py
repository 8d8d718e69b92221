"""Animate one stored episode as a GIF. It is played again, to recover what was not stored.

  decisionsim replay runs/paper 9d5feeca 3
  decisionsim replay runs/paper agent.simulations=5000,env.entropy=0.5,env.map=2,env.spawn=0 3

CELL is the start of a cell_id, or enough KEY=VALUE pairs to pick one cell.
"""

import re
import sys
from pathlib import Path

import numpy as np

from decisionsim.common import cli
from decisionsim.common.atomic import publish
from decisionsim.common.errors import InputError
from decisionsim.common.sources import is_ours
from decisionsim.engine.batches import Batcher
from decisionsim.engine.loading import build_cell, load_model
from decisionsim.grid import axes
from decisionsim.results.loading import rows_where
from decisionsim.results.sweep import Results
from decisionsim.store.plan import cell_name


def _find(results: Results, wanted: str) -> int:
    if "=" in wanted:
        pairs = map(axes.parse, re.split(r",(?=[\w.]+=)", wanted))
        rows = rows_where(results, {pair.key_or_group: [pair.value()] for pair in pairs})
    else:
        rows = np.flatnonzero([cell_name(id_).startswith(wanted) for id_ in results.cells.ids])
    if len(rows) != 1:
        differing = f"; they differ in {', '.join(results.cells.varying(rows))}" * bool(len(rows))
        raise InputError(f"{wanted} matches {len(rows)} cells, not one{differing}")
    return int(rows[0])


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("replay", __doc__)
    parser.add_argument("folder")
    parser.add_argument("cell")
    parser.add_argument("replicate", type=int)
    parser.add_argument("--episode", type=int, default=0, help="within a habit's or hybrid's run")
    parser.add_argument("--to", type=Path, help="a folder, or a file ending in .gif")
    options = parser.parse_args(arguments)
    results = Results(options.folder, inputs_too=True)
    catalog, row = results.catalog, _find(results, options.cell)
    stored = None
    for _, _, chunk in results.chunks(cells=[row]):
        numbers = chunk["replicate"].to_pylist()
        if options.replicate in numbers:
            stored = chunk.slice(numbers.index(options.replicate), 1).to_pylist()[0]
    if stored is None:
        done = catalog.coverage.done[row]
        raise InputError(
            f"replicate {options.replicate} is not stored: the cell has {done}, from 0"
        )

    plan, index = catalog.plans[catalog.plan[row]], int(catalog.row[row])
    batcher = Batcher(plan, {})
    if batcher.read_needs(np.array([index]), catalog.shards):
        raise InputError("the rows that this cell read are missing: resume the sweep")
    spec = batcher.specs([index])[0]
    code = plan.code[spec.task.code]
    # A folder may come from anyone, so the code in it is not run here.
    task = None if code.sources or not is_ours(code.target) else load_model(spec.task.name, code)
    if not hasattr(task, "replay"):
        raise InputError(f"task={spec.task.name} has no episodes to animate")
    cell = build_cell(spec, {spec.task.code: task}, {})
    gif = cell.task.replay(cell, options.replicate, options.episode, spec.needed, stored)

    path = options.to
    if not (path and path.suffix == ".gif"):
        name = f"{cell_name(spec.id)}-{options.replicate}-{options.episode}.gif"
        path = cli.output_folder(catalog.folders[0].path, options.to, "replays") / name
    publish(path, gif)
    print(f"Wrote {path}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
