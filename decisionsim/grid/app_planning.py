"""From a command with ``--app`` to a plan."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.contents import text_digest
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.hydra_adapter import HydraState
from decisionsim.contract.task import Reader, Task
from decisionsim.grid import app_search, apps, syntax
from decisionsim.grid.app_script import Script, opened
from decisionsim.grid.axes import Axis
from decisionsim.grid.builder import PlanBuilder, label
from decisionsim.grid.code_loader import Loader
from decisionsim.grid.composer import Composer
from decisionsim.grid.conditions import conditions_in
from decisionsim.grid.designs import apply_design
from decisionsim.grid.grids import Request
from decisionsim.grid.planning import completed, folder_for
from decisionsim.grid.search import first_plan, search_of, studies_of
from decisionsim.grid.settings import Repeats
from decisionsim.grid.versions import Versions
from decisionsim.store.plan import Plan


def make_app_plan(
    script: Script, overrides: Sequence[str], *, multirun: bool, out: str | Path | None = None
) -> tuple[Plan, Request, list[str]]:
    """The plan; the request that the sweep's own keys make; and those keys' words."""
    loader, callers = Loader([]), HydraState.present()
    with loader.freezer, opened(script.path, loader) as (app, task):
        app_search.register_optuna_sweeper()
        grid = apps.AppGrid(script, app, overrides)
        with callers.copied():  # our config must not meet the app's registered ones
            request = Request(grid.ours, Composer(script.config_dirs))
        repeats = _repeats(grid.ours)
        axes: dict[str, Sequence[Any]] = {**grid.axes, **repeats}
        sweeps = [key for key, values in axes.items() if len(values) > 1]
        if sweeps and not (multirun or grid.whole.is_multirun or apps.MULTIRUN & {*app.arguments}):
            raise InputError(f"{sweeps[0]} has several values: add -m to sweep over them")
        name = task.name
        versions = Versions(folder_for(request, [name], out), request)
        earlier = [
            plan.tasks[name] for plan in versions.plans if "keys" in plan.tasks.get(name, ())
        ]
        shown = list(dict.fromkeys(key for each in earlier for key in each["keys"]))
        choices = {tuple(groups) for each in earlier for groups in each["groups"]}

        builder = PlanBuilder(loader, versions, Reader())
        plan, jobs = _planned(grid, request, task, builder, versions, shown)
        keys = dict.fromkeys([*shown, *jobs.keys])
        choices |= jobs.groups
        # An edit to a config file supersedes the cells of every choice of groups that it reaches.
        for groups, digest in grid.base_digests(sorted(choices)):
            chosen = text_digest(repr([script.config_name, script.config_path, sorted(groups)]))
            plan.files[f"{label(script.path)} {chosen[:6]}"] = [digest]
        plan.tasks[name] |= {"keys": list(keys), "groups": sorted(choices)}
        if "seed" in grid.own_keys and max(repeats["replicates"]) > 1:
            plan.notes["The app has a seed of its own."] = [
                "If it seeds its generators with that, all replicates of a cell will be the same: "
                "sweep seed instead, as in 'seed=range(5)'."
            ]
        if plan.search and grid.has_optuna and grid.whole.hydra.sweeper.storage:
            plan.notes["hydra.sweeper.storage is not used."] = ["The sweep folder has the trials."]
        if grid.ignores_groups:
            plan.notes["As under Hydra, a swept group's own sweep and callbacks are not used."] = [
                "To use them, give each of its options a command of its own."
            ]
    flags = {
        "app": script.path,
        "config-name": script.config_name,
        "config-path": script.config_path,
    }
    words = [f"--{flag}={value}" for flag, value in flags.items() if value]
    words += [f"--config-dir={folder}" for folder in script.config_dirs]
    return completed(plan, request.settings, [*words, *overrides]), request, grid.ours


class _Seen(NamedTuple):
    """The columns of a plan's jobs, and their choices of config groups."""

    keys: dict[str, None]
    groups: set[tuple[str, ...]]


def _planned(
    grid: apps.AppGrid,
    request: Request,
    task: type[Task],
    builder: PlanBuilder,
    versions: Versions,
    shown: list[str],
) -> tuple[Plan, _Seen]:
    settings, repeats, seen = request.settings, _repeats(grid.ours), _Seen({}, set())
    given = {word.partition("=")[0] for word in grid.ours}
    design = "search" if grid.has_optuna and "design" not in given else settings.design
    rows = grid.table(Path(settings.cells)) if settings.cells else [[]]
    spans = [Axis({key: [span]}) for key, span in grid.spans.items()]
    sampled = apply_design(spans, design, settings.samples)
    conditions = conditions_in([{"where": settings.where}])
    unknown = {key for condition in conditions for key in condition.keys}

    def see(job: apps.Job) -> None:
        unknown.difference_update(job.tested(list(unknown)))
        seen.keys.update(dict.fromkeys(job.columns))

    if design == "search":
        recipe, inputs = {"where": [each.text for each in conditions]}, builder.plan.inputs
        found = list(app_search.templates(grid, rows, repeats, recipe, inputs))
        for words in {tuple(map(tuple, x.recipe["arguments"])) for _, _, x in found}:
            arguments = [apps.Argument(word, apps.parsed(word), own) for word, own in words]
            seen.groups.add(tuple(groups := grid.groups_in(arguments)))
            see(apps.job_of(grid.base(groups), arguments, groups, shown, {}))
    else:
        columns = {
            k: [x.value(k, None) for x in xs] for a in sampled for k, xs in a.columns.items()
        }
        points = list(map(list, zip(*columns.values(), strict=True)))
        zipped = [list(map(apps.argument_of, columns, point)) for point in points] or [[]]
        for job in grid.jobs(shown, rows, zipped):
            see(job)
            if job.is_kept(conditions):
                seen.groups.add(tuple(job.groups))
                for seed in repeats["seed"]:
                    builder.add_job(task, job.values, job.inputs, seed, max(repeats["replicates"]))
    if unknown:
        raise InputError(f"no cell has the key {min(unknown)}: {suggest(min(unknown), seen.keys)}")
    if design == "search":
        own = (
            app_search.sweeper_settings(grid.whole.hydra.sweeper, given) if grid.has_optuna else {}
        )
        search = search_of(settings, studies_of(found), **own)
        fill = app_search.filler(task, builder, inputs, [*shown, *seen.keys])
        return first_plan(search, builder, fill, versions), seen
    plan = builder.finish()
    if points:
        keys = [apps.column_name(key.lstrip("+")) for key in columns]
        plan.design = {"method": design, "keys": keys, "points": points}
    return plan, seen


def _repeats(words: Sequence[str]) -> dict[str, list[int]]:
    """As under Hydra, a job runs once unless more is asked for."""
    repeats = {"replicates": [1], "seed": [0]}
    for key, text in map(syntax.split, words):
        if field := Repeats.fields().get(key):
            repeats[key] = [field.check(key, x) for x in syntax.values_in(key, text, lambda _: [])]
    return repeats
