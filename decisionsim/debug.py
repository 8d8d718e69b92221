"""Run one replicate in this process, so that breakpoint(), a profiler and --pdb work.

  decisionsim debug runs/a --pdb
  decisionsim debug runs/a task.rate=0.1 3

CELL is the start of a cell_id, or enough KEY=VALUE pairs to pick one cell. Without REPLICATE it
is the first that failed or is still running. Nothing is stored.
"""

import bdb
import os
import pdb
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from decisionsim.backends.allocation import HASH_SEED
from decisionsim.common import cli
from decisionsim.common.errors import InputError
from decisionsim.contract.code.frozen import WORKING_FOLDER, borrowed_imports, is_edited
from decisionsim.contract.params import show
from decisionsim.contract.task import Cell, GpuTask
from decisionsim.engine.batches import Batcher
from decisionsim.engine.code_loading import build_cell, load_model
from decisionsim.engine.columns import Chunk, check_shape, table_of
from decisionsim.engine.messages import CellSpec
from decisionsim.engine.user_calls import Caller, is_plumbing
from decisionsim.results.catalog import Catalog
from decisionsim.results.loading import cell_matching
from decisionsim.results.reader import Results
from decisionsim.store.activity import activities
from decisionsim.store.labels import Labels

SHOWN_CHARACTERS = 200


def debug(
    folder: str | Path,
    cell: str | None = None,
    replicate: int | None = None,
    *,
    frozen: bool = False,
) -> dict[str, Any]:
    """Compute one replicate here and return its outputs. Whatever it raises is raised.

    Your files are used as they are now, so that edits take effect; with ``frozen``, or where they
    are not at hand, the plan's copies are. Like ``resume``, this runs code from the folder.
    """
    with _prepared(folder, cell, replicate, frozen) as compute:
        return compute()


@contextmanager
def _prepared(
    folder: str | Path, cell: str | None, replicate: int | None, frozen: bool
) -> Iterator[Callable[[], dict[str, Any]]]:
    results = Results(folder, inputs_too=True)
    catalog = results.catalog
    chosen = None if cell is None else cell_matching(results, cell)
    at, number = _troubled(catalog, chosen)
    number = number if replicate is None else replicate
    if not 0 <= number < catalog.counts[at]:
        raise InputError(f"there is no replicate {number}: use 0 to {catalog.counts[at] - 1}")
    plan, row = catalog.plans[catalog.plan[at]], int(catalog.row[at])
    batcher = Batcher(plan, {})
    if waiting := batcher.read_needs(np.array([row]), catalog.shards):
        source = Labels(plan).of(waiting[row])
        raise InputError(f"it reads rows that {source} lacks: debug or resume that first")
    spec = batcher.specs([row])[0]
    print(f"Running replicate {number} of {Labels(plan).of(row)}", file=sys.stderr)
    codes = {x.code: plan.code[x.code] for x in (spec.task, spec.agent, spec.env) if x and x.code}
    if not frozen and any(map(is_edited, codes.values())):
        print("with your edits since the sweep; --frozen leaves them out", file=sys.stderr)
    if sys.flags.hash_randomization and any(code.is_users for code in codes.values()):
        print("sets have the sweep's order only with PYTHONHASHSEED=0", file=sys.stderr)
    place, caller = plan.places.get(WORKING_FOLDER, ""), Caller()
    with chdir(place if os.path.isdir(place) else os.curdir), borrowed_imports():
        classes = {name: load_model(name, code, edited=not frozen) for name, code in codes.items()}
        caller.expect(codes)
        yield partial(_compute, caller, build_cell(spec, classes, {}), spec, number)


def _compute(caller: Caller, cell: Cell, spec: CellSpec, number: int) -> dict[str, Any]:
    replicates = range(number, number + 1)
    if isinstance(cell.task, GpuTask):  # a debugger cannot follow it onto a card
        cell = replace(cell, task=cell.task.but(device="cpu"))
    rows = caller.run(cell, spec, replicates)
    check_shape(rows, cell.task.outputs, 1)
    table = table_of([Chunk(1, rows)], cell.task.outputs)
    return {name: values[0] for name, values in table.to_pydict().items()}


def _troubled(catalog: Catalog, chosen: int | None) -> tuple[int, int]:
    """The first replicate that failed or runs long, of the ``chosen`` cell if there is one."""
    failures = sorted(catalog.failures, key=lambda each: each.failure.cause == "untried")
    found = [(each.cell, each.start) for each in failures]
    for each in activities(catalog.folders[0]):
        cells = catalog.index.find(np.array([call.cell_id for call in each.busy], np.uint64))
        found += [
            (int(at), call.start) for at, call in zip(cells, each.busy, strict=True) if at >= 0
        ]
    if chosen is not None:
        return next((each for each in found if each[0] == chosen), (chosen, 0))
    if not found:
        raise InputError("no replicate has failed: name a cell; see decisionsim debug --help")
    return found[0]


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("debug", __doc__)
    parser.add_replicate()
    parser.add_argument("--pdb", action="store_true", help="debug an error or Ctrl-C on the spot")
    parser.add_argument("--frozen", action="store_true", help="the plan's code, without your edits")
    options = parser.parse_intermixed_args(arguments)
    is_the_command = sys.orig_argv[-len(arguments) :] == arguments
    if is_the_command and not os.environ.items() >= HASH_SEED.items():  # Python reads it only once
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | HASH_SEED)
    with _prepared(options.folder, options.cell, options.replicate, options.frozen) as compute:
        try:
            outputs = compute()
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            if isinstance(error, bdb.BdbQuit):
                return 1
            frames = error.__traceback__
            while frames and frames.tb_next and is_plumbing(frames):
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
            if options.pdb:
                pdb.post_mortem(frames)
            return cli.INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    for name, value in outputs.items():
        text = show(value)
        print(name, "=", text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}...")
    return 0


if __name__ == "__main__":
    sys.exit(main())
