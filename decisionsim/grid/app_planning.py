"""From a command with ``--app`` to a plan."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from decisionsim.common.contents import text_digest
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.hydra_adapter import HydraState
from decisionsim.contract.task import Reader
from decisionsim.grid import apps, syntax
from decisionsim.grid.app_script import Script, opened
from decisionsim.grid.builder import PlanBuilder, label
from decisionsim.grid.code_loader import Loader
from decisionsim.grid.composer import Composer
from decisionsim.grid.conditions import conditions_in
from decisionsim.grid.grids import Request
from decisionsim.grid.planning import completed, folder_for
from decisionsim.grid.settings import Repeats
from decisionsim.grid.versions import Versions
from decisionsim.store.parts import BARE
from decisionsim.store.plan import Plan

_TAKEN = ("task", "cell_id", "replicate")
"""Our own columns. An app's keys of these names get ``app.`` before them."""


def make_app_plan(
    script: Script, overrides: Sequence[str], *, multirun: bool, out: str | Path | None = None
) -> tuple[Plan, Request, list[str]]:
    """The plan; the request that the sweep's own keys make; and those keys' words."""
    loader, callers = Loader([]), HydraState.present()
    with loader.freezer, opened(script.path, loader) as (app, task):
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

        builder, keys = PlanBuilder(loader, versions, Reader()), dict.fromkeys(shown)
        conditions = conditions_in([{"where": request.settings.where}])
        unknown = {key for condition in conditions for key in condition.keys}
        for job in grid.jobs(shown):
            tested = [_tested(job, condition.keys) for condition in conditions]
            unknown.difference_update(*tested)
            if all(each.keeps(values) for each, values in zip(conditions, tested, strict=True)):
                keys |= dict.fromkeys(job.columns)
                choices.add(tuple(job.groups))
                values = {BARE + _column(key): value for key, value in job.columns.items()}
                for seed in repeats["seed"]:
                    builder.add_job(task, values, job.inputs, seed, max(repeats["replicates"]))
        if unknown:
            raise InputError(f"no cell has the key {min(unknown)}: {suggest(min(unknown), keys)}")
        plan = builder.finish()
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


def _repeats(words: Sequence[str]) -> dict[str, list[int]]:
    """As under Hydra, a job runs once unless more is asked for."""
    repeats = {"replicates": [1], "seed": [0]}
    for key, text in map(syntax.split, words):
        if field := Repeats.fields().get(key):
            repeats[key] = [field.check(key, x) for x in syntax.values_in(key, text, lambda _: [])]
    return repeats


def _column(key: str) -> str:
    return f"app.{key}" if key in _TAKEN else key


def _tested(job: apps.Job, keys: Sequence[str]) -> dict[str, Any]:
    absent = object()
    found = {
        key: job.columns.get(key, OmegaConf.select(job.config, key, default=absent)) for key in keys
    }
    return {key: value for key, value in found.items() if value is not absent}
