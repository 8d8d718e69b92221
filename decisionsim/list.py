"""Show the tasks with their agents and environments, and the experiments.

decisionsim list                 everything, briefly
decisionsim list gridworld       a task's parameters and outputs
decisionsim list backend=slurm   a back end's parameters
"""

import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import MISSING
from typing import Any

from decisionsim.backends.settings import BACKENDS
from decisionsim.common import cli
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import show
from decisionsim.contract.task import Task, offered
from decisionsim.contract.views import Kind, class_of
from decisionsim.grid.composer import PACKAGED, Composer
from decisionsim.grid.models import Models
from decisionsim.grid.settings import Repeats, Settings

KEY_HEADER = ("key", "default", "meaning", "allowed")
OUTPUT_HEADER = ("output", "type", "unit", "meaning")


def _about(kind: Any) -> str:
    return inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]


def key_rows(kind: Kind, prefix: str, values: Mapping[str, Any]) -> list[list[str]]:
    """A row under ``KEY_HEADER`` for each parameter. ``values`` are the defaults of its YAML."""
    rows = []
    for key, field in kind.fields().items():
        value = values.get(prefix + key, field.default)
        rows.append(
            [prefix + key, "" if value is MISSING else show(value), field.doc, field.allowed]
        )
    return rows


def output_rows(task: type[Task]) -> list[list[str]]:
    """A row under ``OUTPUT_HEADER`` for each output."""
    return [[name, each.type, each.unit, each.doc] for name, each in task.outputs.items()]


def parts(models: Models, option: str) -> Iterator[tuple[str, Kind, Mapping[str, Any]]]:
    """The task and each of its agents and environments, with its group and its defaults."""
    task, _ = models.task({"task": option})
    for group in ("task", "agent", "env"):
        for kind in [task] if group == "task" else offered(task, group):
            chosen = {"task": option} | ({} if group == "task" else {group: kind.name})
            yield group, kind, models.model(chosen).values


def experiment_rows(composer: Composer) -> list[list[str]]:
    """Each experiment's name, and the first line of its comment."""
    experiments, rows = composer.options("experiment"), []
    for name in experiments:
        if not (name.endswith("_quick") and name.removesuffix("_quick") in experiments):
            files = (
                folder / "experiment" / f"{name}.yaml" for folder in (*composer.folders, PACKAGED)
            )
            lines = next(f for f in files if f.exists()).read_text(encoding="utf-8").splitlines()
            comments = [
                line[1:].strip() for line in lines if line[:1] == "#" and "@package" not in line
            ]
            shown = f"{name} (_quick)" if f"{name}_quick" in experiments else name
            rows.append([shown, *comments[:1]])
    return rows


def _parameters(title: str, kind: Kind, prefix: str, values: Mapping[str, Any]) -> None:
    title = f"{title}: {_about(class_of(kind))}"
    if rows := key_rows(kind, prefix, values):
        cli.print_table(KEY_HEADER, rows, title)
    else:
        print(f"\n{title}")


def _task(models: Models, option: str, only: str | None = None) -> None:
    task, _ = models.task({"task": option})
    for group, kind, values in parts(models, option):
        if only in (None, kind.name):
            _parameters(f"{group}={kind.name}", kind, f"{group}.", values)
    if only is None and task.learner:
        print("\nIts outputs are learnt from its first result.")
    elif only is None:
        cli.print_table(OUTPUT_HEADER, output_rows(task), "Outputs")


def _overview(composer: Composer, tasks: Mapping[str, Any]) -> None:
    rows = [
        [option, *(", ".join(k.name for k in kinds) for kinds in (t.agents, t.envs)), _about(t)]
        for option, t in tasks.items()
    ]
    cli.print_table(["task", "agent", "env", ""], rows, "Tasks (the first of each is its default)")
    cli.print_table(["+experiment", ""], experiment_rows(composer), "Experiments")
    values = composer.compose({}).values
    _parameters("Every cell", Repeats, "", values)
    _parameters("Every command", Settings, "", values)
    print(f"\nBack ends: {', '.join(composer.options('backend'))}")
    print("For parameters and outputs: decisionsim list NAME")


@cli.command
def main(arguments: list[str]) -> int:
    """Run ``decisionsim list``."""
    parser = cli.Parser("list", __doc__)
    parser.add_argument("name", nargs="?", help="a task, agent, environment or back end")
    parser.add_config_dir()
    options = parser.parse_args(arguments)
    composer = Composer(options.config_dir)
    models = Models(composer)
    with models.loader.freezer:
        _show(composer, models, (options.name or "").rpartition("=")[2])
    return 0


def _show(composer: Composer, models: Models, name: str) -> None:
    if name in BACKENDS:
        _parameters(f"backend={name}", BACKENDS[name], "backend.", {})
    elif name in composer.options("task") or composer.is_code("task", name):
        _task(models, name)
    else:
        tasks = {
            option: models.task({"task": option})[0]
            for option in [*composer.options("task"), *composer.folder_tasks]
        }
        members = {option: {k.name for k in (*t.agents, *t.envs)} for option, t in tasks.items()}
        if not name:
            _overview(composer, tasks)
        elif not any(name in names for names in members.values()):
            known = {*tasks, *BACKENDS}.union(*members.values())
            raise InputError(f"nothing is called {name}: {suggest(name, known)}")
        for option in (option for option in tasks if name in members[option]):
            print(f"\nWith task={option}:")
            _task(models, option, name)


if __name__ == "__main__":
    sys.exit(main())
