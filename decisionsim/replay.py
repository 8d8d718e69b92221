"""Animate a stored episode of the gridworld or the food task as a GIF, by playing it again.

  decisionsim replay runs/paper 9d5feeca 3
  decisionsim replay runs/paper agent.simulations=5000,env.entropy=0.5,env.map=2,env.spawn=0 3

CELL is the start of a cell_id, or enough KEY=VALUE pairs to pick one cell.
"""

import sys
from pathlib import Path

import numpy as np

from decisionsim.common import cli
from decisionsim.common.atomic import publish
from decisionsim.common.errors import InputError
from decisionsim.contract.code.frozen import borrowed_imports
from decisionsim.engine.batches import Batcher
from decisionsim.engine.code_loading import build_cell, load_model
from decisionsim.results.loading import cell_matching
from decisionsim.results.reader import Results
from decisionsim.store.plan import cell_name


@cli.command
def main(arguments: list[str]) -> int:
    """Run ``decisionsim replay``."""
    parser = cli.Parser("replay", __doc__)
    parser.add_argument("folder")
    parser.add_argument("cell")
    parser.add_argument("replicate", type=int)
    parser.add_argument("--episode", type=int, default=0, help="of a replicate that has several")
    parser.add_argument("--to", type=Path, help="a folder, or a file ending in .gif")
    parser.add_argument(
        "--run-code", action="store_true", help="allow users' own code in the folder to run"
    )
    options = parser.parse_args(arguments)
    results = Results(options.folder, inputs_too=True)
    catalog, row = results.catalog, cell_matching(results, options.cell)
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
    codes = {x.code: plan.code[x.code] for x in (spec.task, spec.agent, spec.env) if x and x.code}
    theirs = [code.target for code in codes.values() if code.is_users]
    if theirs and not options.run_code:
        raise InputError(
            f"replaying this cell runs {' and '.join(theirs)}, code that came with the folder: "
            "add --run-code if you trust it"
        )
    with borrowed_imports():
        classes = {name: load_model(name, code) for name, code in codes.items()}
        cell = build_cell(spec, classes, {})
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
