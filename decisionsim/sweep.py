"""Plan a grid of task x agent x environment, and run or submit what is missing.

  decisionsim sweep -m task=gridworld agent=planner,habit 'env.map=range(20)' out=runs/clutter
  decisionsim sweep -m task=model.simulate task.rate=0.1,0.2 replicates=100
  decisionsim sweep -m --app train.py lr=0.1,0.2 backend=slurm backend.partition=short
  decisionsim sweep -m --command 'Rscript sim.R --rate {rate} --seed {seed}' rate=0.1,0.2
  decisionsim sweep -m +experiment=mugan_terrestrial dry_run=true

Overrides are Hydra's. `decisionsim list` shows the tasks, experiments and parameters.
"""

import shlex
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decisionsim.common import cli
from decisionsim.common.errors import InputError, RunError
from decisionsim.common.gc_control import no_collection, rare_collection

if TYPE_CHECKING:
    from decisionsim.backends.settings import Backend
    from decisionsim.grid.app_script import Script
    from decisionsim.store.folder import Folder
    from decisionsim.store.plan import Plan

Overrides = str | Sequence[str] | Mapping[str, Any]
Folders = str | Path | Sequence[str | Path]


def run(
    overrides: Overrides | Callable[..., Any] = (),
    out: str | Path | Mapping[str, Any] | None = None,
    /,
    *,
    config_dir: Folders = (),
    app: str | Path | None = None,
    command: str | Sequence[str | Path] | None = None,
    results: str | None = None,
    **keys: Any,
) -> Path:
    """Do what ``decisionsim sweep -m`` does, and return the sweep folder.

        run("task=beads agent.gamma=0.55,0.99", out="runs/beads")
        run(simulate, {"task.rate": [0.1, 0.2]}, replicates=100, out="runs/a")
        run({"rate": [0.1, 0.2]}, command="Rscript sim.R {rate} {seed}", out="runs/r")

    First come the overrides, as text or as a mapping; or a function or ``Task`` and then its
    overrides. ``keys`` are further ones. In a mapping, a list is an axis. Raises ``InputError`` for
    bad input, and ``RunError`` if replicates failed or the sweep had to stop.
    """
    keys |= {key: x for key, x in {"command": command, "results": results}.items() if x is not None}
    return planned(overrides, out, config_dir=config_dir, app=app, **keys).run()


def planned(
    first: Any = (),
    second: Any = None,
    /,
    *,
    config_dir: Folders = (),
    app: Any = None,
    **keys: Any,
) -> "PlannedSweep":
    """Takes what ``run`` takes."""
    first = keys.pop("overrides", first)
    if callable(first):
        first, second, keys = second or (), None, {"task": first, **keys}
    elif isinstance(second, Mapping):
        first, second, keys = second, None, _task_or_words(first) | keys
    if isinstance(first, Mapping):
        first, keys = (), {**first, **keys}
    words = shlex.split(first) if isinstance(first, str) else list(first)
    folders = [config_dir] if isinstance(config_dir, str | Path) else list(config_dir)
    out = keys.pop("out", second)
    options = _parser().parse_intermixed_args(words)
    words, app, folders = options.overrides, app or options.app, [*folders, *options.config_dir]
    if app and not options.command:
        from decisionsim.grid.app_script import Script
        from decisionsim.grid.apps import as_overrides

        script = Script(
            Path(app), options.config_name, options.config_path, list(map(str, folders))
        )
        return PlannedSweep([*words, *as_overrides(keys)], script=script, out=out)
    command, results = keys.pop("command", options.command), keys.pop("results", options.results)
    keys |= _program(command, results, [*words, *keys], app)
    return PlannedSweep(words, keys, config_dirs=list(map(str, folders)), out=out)


def _program(command: Any, results: str | None, keys: Sequence[str], app: Any) -> dict[str, Any]:
    """The key ``task`` for a command, if there is one. ``keys`` may have their values."""
    if command is None:
        if results is not None:
            raise InputError("--results goes with --command")
        return {}
    if app or any(key.partition("=")[0] == "task" for key in keys):
        raise InputError("give only one of --command, --app and task=")
    from decisionsim.grid.commands import task_of
    from decisionsim.results.sweep_cell import SweepCell

    return {"task": task_of(command, results, SweepCell)}


def _task_or_words(task: Any) -> dict[str, Any]:
    if not isinstance(task, str) or "=" in task:
        raise InputError("give overrides as text or as a mapping, and the folder as out=")
    return {"task": task}


class PlannedSweep:
    """A command that has been planned, and has not yet touched its folder."""

    def __init__(
        self,
        words: Sequence[str],
        values: Mapping[str, Any] | None = None,
        *,
        config_dirs: Sequence[str] = (),
        script: "Script | None" = None,
        multirun: bool = True,
        out: str | Path | None = None,
    ) -> None:
        self._arguments = words, values, config_dirs, script, multirun, out
        self._make_plan()

    @no_collection()
    def _make_plan(self) -> None:
        from decisionsim.backends.settings import backend_from
        from decisionsim.grid.commands import require_program
        from decisionsim.grid.composer import Composer
        from decisionsim.grid.grids import Request
        from decisionsim.grid.planning import asked_tasks, folder_for, make_plan

        words, values, config_dirs, script, multirun, out = self._arguments
        flags = [
            f"--config-dir={folder}" for folder in (script.config_dirs if script else config_dirs)
        ]
        if script:
            from decisionsim.grid.app_planning import make_app_plan

            self.plan, request, words = make_app_plan(script, words, multirun=multirun, out=out)
            self.backend = backend_from(request.backend_values)
        else:
            request = Request(words, Composer(config_dirs), values)
            self.backend = backend_from(request.backend_values)
            if self.backend.name == "local":  # a cluster's nodes may have other programs
                require_program((values or {}).get("task"))
            self.plan = make_plan(request, [*words, *flags], multirun=multirun, out=out)
        self.settings = request.settings
        self.folder = folder_for(request, asked_tasks(self.plan), out)
        given = [*words, *request.given.as_overrides(())]
        placement = [word for word in given if word.lstrip("+").startswith("backend")]
        self._rerun = [*placement, *flags] if placement else []

    def run(self) -> Path:
        """Store the plan, and run or submit it. Returns the folder."""
        from decisionsim.backends.launch import check_devices, writing_to
        from decisionsim.engine.checker import RowsDiffer

        for heading, lines in self.plan.notes.items():
            print(heading, *lines, sep="\n  ")
        if self.settings.dry_run:
            from decisionsim.backends.estimate import dry_run

            print(*dry_run(self.folder, self.plan), sep="\n")
            return self.folder.path
        check_devices(self.plan, self.backend)
        while True:
            with writing_to(self.folder):
                self.folder.add_plan(self.plan)
            try:
                carry_out(self.folder, self.plan, self.backend, self._rerun)
                return self.folder.path
            except RowsDiffer as difference:
                refuted = self.plan.id
                self._make_plan()  # the verdict may give the code a new version
                if self.plan.id == refuted:
                    raise
                print(f"{difference.finding}. They are superseded, and computed anew.")


def carry_out(folder: "Folder", plan: "Plan", backend: "Backend", rerun: list[str]) -> None:
    """Run or submit a stored plan, and say what to do next."""
    from decisionsim.backends.launch import launch
    from decisionsim.backends.multirun_hooks import multirun_hooks
    from decisionsim.engine.progress import duration

    began = time.monotonic()
    with multirun_hooks(plan) as end:
        launched = launch(folder, plan, backend, rerun)
        if end and not (launched.submitted or launched.failed):
            end()
    if launched.submitted:
        print(*launched.notes, f"Submitted {launched.submitted}. Next:", sep="\n")
        for words in (["status"], ["status", "--wait"], ["cancel"], ["resume", *rerun], ["report"]):
            print(" ", cli.hint(words[0], folder.path, *words[1:]))
        if end:
            print("Once the jobs have ended, resume calls the callbacks' on_multirun_end.")
        return
    took = duration(time.monotonic() - began)
    work = f"computed {cli.counted(launched.computed, 'replicate')} in {took}"
    plan = launched.grown or plan
    size = cli.counted(len(plan.cells), "cell")
    print(f"{folder.path}: {size}; ", end="")
    print(f"{work if launched.computed or launched.failed else 'nothing was missing'}.")
    for note in launched.notes:
        print(note)
    if plan.search:
        from decisionsim.results.searches import search_lines

        print(*search_lines(plan, folder.shards()), sep="\n")
    if _has_ranges(plan):
        from decisionsim.results.group_fits import group_lines
        from decisionsim.results.narrow_ranges import narrow_ranges
        from decisionsim.results.reader import Results

        results = Results(folder.path, plan.id)
        for line in (*group_lines(results), *narrow_ranges(results)):
            print(line)
    if any("belief_lost" in task["outputs"] for task in plan.tasks.values()):
        from decisionsim.results.lost_beliefs import lost_beliefs
        from decisionsim.results.reader import Results

        for line in lost_beliefs(Results(folder.path, plan.id)):
            print(line)
    if launched.has_printed:
        print(f"What replicates printed is kept: {cli.hint('logs', folder.path)}")
    if failed := launched.failed:
        count, cells = sum(x.stop - x.start for x in failed), len({x.cell_id for x in failed})
        raise RunError(
            f"{cli.counted(count, 'replicate')} in {cells:,} of {size} failed "
            f"({failed[0].failure.message}); see {cli.hint('status', folder.path)}"
        )
    print(f"Next: {cli.hint('aggregate', folder.path)}")


def _has_ranges(plan: "Plan") -> bool:
    outputs = {name for task in plan.tasks.values() for name in task["outputs"]}
    return bool(outputs & {"parameters.wider_low", "effects.prior_decides"})


def _parser() -> cli.Parser:
    parser = cli.Parser("sweep", __doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("-m", "--multirun", action="store_true", help="allow several values a key")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the first cell's config")
    parser.add_argument("--resolve", action="store_true", help="accepted: --cfg always resolves")
    parser.add_config_dir()
    parser.add_argument("--app", type=Path, metavar="FILE", help="sweep this @hydra.main script")
    parser.add_argument("--command", metavar="LINE", help="sweep a program; {NAME} is a parameter")
    parser.add_argument("--results", metavar="FILE", help="the program's row, in its own folder")
    parser.add_argument("-cn", "--config-name", help="the app's config, in place of its own")
    parser.add_argument("-cp", "--config-path", help="the app's config folder, likewise")
    return parser


@cli.command
@rare_collection()
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    options, script = _parser().parse_intermixed_args(arguments), None
    if options.app:
        from decisionsim.grid.app_script import Script

        script = Script(options.app, options.config_name, options.config_path, options.config_dir)
    elif options.config_name or options.config_path:
        raise InputError("--config-name and --config-path go with --app")
    multirun = options.multirun or bool(options.cfg)
    values = _program(options.command, options.results, options.overrides, options.app)
    sweep = PlannedSweep(
        options.overrides, values, config_dirs=options.config_dir, script=script, multirun=multirun
    )
    if options.cfg:
        from decisionsim.grid.planning import first_cell_as_yaml

        print(first_cell_as_yaml(sweep.plan, sweep.settings, sweep.backend), end="")
        return 0
    if _has_ranges(sweep.plan):  # whose estimates are then read, with Arrow alone
        from decisionsim.common.no_pandas import forget_pandas

        forget_pandas()
    sweep.run()
    return 0


if __name__ == "__main__":
    sys.exit(main())
