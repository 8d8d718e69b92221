"""The one path from a request to a plan."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from decisionsim.common.errors import InputError, suggest
from decisionsim.common.gc_control import no_collection
from decisionsim.common.privacy import Redactor, secret_variables
from decisionsim.common.provenance import git_state, is_tracked, libraries
from decisionsim.contract import secrets
from decisionsim.contract.params import Params
from decisionsim.contract.task import Cell, Reader
from decisionsim.contract.values import mapped
from decisionsim.contract.views import class_of
from decisionsim.grid.axes import MAX_CELLS, refuse_too_many
from decisionsim.grid.builder import PlanBuilder, label
from decisionsim.grid.expand import Expansion
from decisionsim.grid.globs import suited_grids
from decisionsim.grid.grids import Request
from decisionsim.grid.models import Models
from decisionsim.grid.search_templates import search_plan
from decisionsim.grid.settings import (
    MAX_REPLICATES,
    Settings,
    Stopping,
    check_seconds,
    timeout_seconds,
)
from decisionsim.grid.unknown_keys import refuse_unknown_keys
from decisionsim.grid.versions import Versions
from decisionsim.store.edited_files import script_digest
from decisionsim.store.folder import Folder
from decisionsim.store.objective import check_objective
from decisionsim.store.plan import GROUPS, Plan, Precision


def make_plan(
    request: Request,
    command: Sequence[str],
    *,
    multirun: bool = True,
    out: str | Path | None = None,
) -> Plan:
    """``out`` is the folder, if not the request's own. It is read for versions of users' code."""
    timeout_seconds(request.settings.timeout), check_seconds(request.settings.check)
    models, is_search = Models(request.composer), request.settings.design == "search"
    with models.loader.freezer, no_collection():
        expansions = [
            Expansion(grid, models.model(grid.choices)) for grid in suited_grids(request, models)
        ]
        axes = [axis for each in expansions for axis in each.axes]
        sweeps = request.sweeps + [next(iter(axis.columns)) for axis in axes if axis.size > 1]
        if sweeps and not (multirun or is_search):
            raise InputError(f"{sweeps[0]} has several values: add -m to sweep over them")
        refuse_unknown_keys(expansions)
        reader = Reader(partial(_chosen, expansions))
        if (size := sum(each.size for each in expansions)) <= MAX_CELLS and not is_search:
            size = sum(each.prepared_size(reader) for each in expansions)
        refuse_too_many(size)
        folder = folder_for(request, (each.model.name for each in expansions), out)
        builder = PlanBuilder(models.loader, versions := Versions(folder, request), reader)
        builder.names |= {class_of(x.model.classes["task"]): x.model.name for x in expansions}
        if is_search:
            plan = search_plan(request.settings, expansions, builder, reader, versions)
        else:
            for expansion in expansions:
                keeps = partial(expansion.keeps, reader)
                for cell, replicates in expansion.cells():
                    builder.add(cell, replicates, keeps)
            plan = builder.finish()
        if folder.path.resolve() in map(Path.resolve, reader.parsed):
            raise InputError(f"a sweep cannot read its own folder, {folder.path}: name another out")
        plan.notes |= models.loader.notes
    if not is_search and (designs := [each.design for each in expansions if each.design]):
        widest = max(designs, key=lambda design: len(design["keys"]))
        plan.design = {"method": request.settings.design, **widest}
    lists = {key for each in expansions for key in each.lists}
    command = [*command, *request.given.as_overrides(lists)]
    return completed(plan, request.settings, command)


def completed(plan: Plan, settings: Settings, command: Sequence[str]) -> Plan:
    """``plan`` with what belongs to the whole command."""
    if (total := plan.cells["replicates"].sum()) > MAX_REPLICATES:
        raise InputError(f"the sweep has {total:,} replicates: the limit is {MAX_REPLICATES:,}")
    if plan.search:
        check_objective(plan)
    elif settings.minimise or settings.maximise:
        key = "minimise" if settings.minimise else "maximise"
        raise InputError(f"{key} needs design=search; for a grid, use aggregate --best")
    plan.timeout = timeout_seconds(settings.timeout)
    plan.check, plan.keeps_old_rows = check_seconds(settings.check), settings.old_rows == "keep"
    plan.precision = _precision(settings.precision, plan)
    plan.command = [_portable(word) for word in command if not _is_placement(word)]
    plan.provenance = _provenance(plan)
    _refuse_secrets(plan)
    return plan


def _refuse_secrets(plan: Plan) -> None:
    if not (any(code.is_users for code in plan.code.values()) and secret_variables()):
        return
    for code in plan.code.values():
        for file, text in code.sources.items():
            secrets.refuse_in_text(text, file)
    values = json.dumps([plan.command, plan.parts.blocks, plan.search], ensure_ascii=False)
    secrets.refuse_in_text(values, "a parameter")


def _provenance(plan: Plan) -> dict[str, Any]:
    """The repository is that of the user's code or, if there is none, of the working folder."""
    files = [code.place for code in plan.code.values() if os.path.isfile(code.place)]
    git = git_state(os.path.dirname(files[0]) if files else os.curdir)
    if git and files:
        git["clean"] = git["clean"] and all(map(is_tracked, dict.fromkeys(files)))
    scripts = {code.key: script_digest(code) for code in plan.code.values() if code.pickled}
    return {"libraries": libraries(), "git": git, "scripts": scripts}


def _chosen(expansions: list[Expansion], task: str) -> list[Cell]:
    own = [each for each in expansions if each.model.classes["task"].name == task]
    return [cell for each in own for cell, _ in each.cells()]


def _precision(stopping: Stopping, plan: Plan) -> Precision | None:
    if stopping.output is None or stopping.width is None:
        return None
    numbers = [
        name
        for task in plan.tasks
        for name, output in plan.outputs(task).items()
        if output.type not in ("str", "bytes") and "." not in name
    ]
    if stopping.output not in numbers and not any(x["learns"] for x in plan.tasks.values()):
        hint = suggest(stopping.output, set(numbers))
        raise InputError(f"precision.output={stopping.output} is not a numeric output: {hint}")
    if not 2 <= plan.cells["asked"].max() <= stopping.max:
        raise InputError(
            "with precision, replicates is the first round: "
            f"use from 2 to precision.max={stopping.max}"
        )
    return Precision(stopping.output, stopping.width, stopping.max)


def _is_placement(word: str) -> bool:
    """Whether an override says only where the work is done, which changes no number."""
    return bool(re.match(r"\+*(sweep\.)?(out|dry_run|old_rows|backend(\.[\w.]+)?)=", word))


def _portable(word: str) -> str:
    if word.lstrip("+").startswith(("where=", "minimise=", "maximise=")):
        return word
    if word.startswith("--command="):
        return Redactor()(word)
    return re.sub(r"""(?<![^=,'"\[])/[^,'"\]]+""", lambda match: label(Path(match[0])), word)


def folder_for(request: Request, tasks: Iterable[str], out: str | Path | None = None) -> Folder:
    """The sweep folder: ``out``, the request's own, or one named for its experiment or task."""
    names = sorted(set(request.experiments or tasks))
    return Folder(out or request.settings.out or Path("runs", "+".join(names)))


def asked_tasks(plan: Plan) -> set[str]:
    """The tasks of the cells that the command asked for, not of those that they only read."""
    return {x.name for x in plan.parts.blocks_at(plan.cells["task"][plan.cells["asked"] > 0])}


def first_cell_as_yaml(plan: Plan, settings: Params, backend: Params) -> str:
    """What ``--cfg job`` prints."""
    first = int(plan.cells["asked"].astype(bool).argmax())
    values = {f"{key}.name" if key in GROUPS else key: x for key, x in plan.values(first)}
    values |= {"replicates": int(plan.cells["asked"][first]), **settings.flat}
    values |= {f"backend.{key}": x for key, x in {"name": backend.name, **backend.flat}.items()}
    config = OmegaConf.create()
    for key, value in values.items():
        OmegaConf.update(config, key, mapped(value, lambda x: str(x) if isinstance(x, Path) else x))
    return OmegaConf.to_yaml(config)
