"""Plan a grid of task x agent x environment, and run or submit what is missing.

  decisionsim sweep -m task=gridworld agent=planner,habit 'env.map=range(20)' out=runs/clutter
  decisionsim sweep -m +experiment=mugan_terrestrial backend=slurm backend.partition=short
  decisionsim sweep -m +experiment=mugan_terrestrial dry_run=true

Overrides are Hydra's. `decisionsim list` shows the tasks, experiments and parameters.
"""

import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from decisionsim.common import cli
from decisionsim.common.errors import RunError

if TYPE_CHECKING:
    from decisionsim.backends.settings import Backend
    from decisionsim.store.folder import Folder
    from decisionsim.store.plan import Plan


def run(
    overrides: str | Sequence[str] = (),
    out: str | Path | None = None,
    *,
    config_dir: str | Path | Sequence[str | Path] = (),
) -> Path:
    """Do what ``decisionsim sweep -m`` does, and return the sweep folder.

    Raises ``InputError`` for bad input, and ``RunError`` if cells failed or the sweep had to stop.
    """
    words = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    folders = [config_dir] if isinstance(config_dir, str | Path) else list(config_dir)
    return _sweep(["-m", *words, *(f"--config-dir={folder}" for folder in folders)], out)


def _sweep(arguments: list[str], out: str | Path | None = None) -> Path:
    parser = cli.Parser("sweep", __doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("-m", "--multirun", action="store_true", help="allow several values a key")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the first cell's config")
    parser.add_argument("--resolve", action="store_true", help="accepted: --cfg always resolves")
    parser.add_config_dir()
    options = parser.parse_intermixed_args(arguments)

    from decisionsim.backends.settings import backend_from
    from decisionsim.grid.composer import Composer
    from decisionsim.grid.grids import Request
    from decisionsim.grid.planning import default_folder, first_cell_as_yaml, make_plan
    from decisionsim.store.folder import Folder

    request = Request(options.overrides, Composer(options.config_dir))
    backend = backend_from(request.backend_values)
    config_dirs = [f"--config-dir={folder}" for folder in options.config_dir]
    command = [*options.overrides, *config_dirs]
    plan = make_plan(request, command, multirun=options.multirun or bool(options.cfg))
    folder = Folder(out or request.settings.out or default_folder(request, plan))
    if options.cfg:
        print(first_cell_as_yaml(plan, request.settings, backend), end="")
        return folder.path
    for heading, lines in plan.notes.items():
        print(heading, *lines, sep="\n  ")
    if request.settings.dry_run:
        from decisionsim.backends.estimate import dry_run

        print(*dry_run(folder, plan), sep="\n")
        return folder.path

    from decisionsim.backends.launch import check_devices, writing_to

    check_devices(plan, backend)
    with writing_to(folder):
        folder.add_plan(plan)
    placement = [word for word in options.overrides if word.lstrip("+").startswith("backend")]
    carry_out(folder, plan, backend, [*placement, *config_dirs] if placement else [])
    return folder.path


def carry_out(folder: "Folder", plan: "Plan", backend: "Backend", rerun: list[str]) -> None:
    """Run or submit a stored plan, and say what to do next."""
    from decisionsim.backends.launch import launch
    from decisionsim.engine.progress import duration

    began = time.monotonic()
    launched = launch(folder, plan, backend, rerun)
    if launched.submitted:
        print(f"Submitted {launched.submitted}. Next:")
        for words in (["status"], ["status", "--wait"], ["cancel"], ["resume", *rerun], ["report"]):
            print(" ", cli.hint(words[0], folder.path, *words[1:]))
        return
    took = duration(time.monotonic() - began)
    work = f"computed {launched.computed:,} replicates in {took}"
    print(f"{folder.path}: {len(plan.cells):,} cells; ", end="")
    print(f"{work if launched.computed or launched.failed else 'nothing was missing'}.")
    if launched.has_printed:
        print(f"What replicates printed is kept: {cli.hint('logs', folder.path)}")
    if failed := launched.failed:
        count, cells = sum(x.stop - x.start for x in failed), len({x.cell_id for x in failed})
        raise RunError(
            f"{count:,} replicates in {cells:,} of {len(plan.cells):,} cells failed "
            f"({failed[0].failure.message}); see {cli.hint('status', folder.path)}"
        )
    print(f"Next: {cli.hint('aggregate', folder.path)}")


@cli.command
def main(arguments: list[str]) -> int:
    _sweep(arguments)
    return 0


if __name__ == "__main__":
    sys.exit(main())
