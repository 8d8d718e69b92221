"""A search's templates for tasks and functions: made from a command's grids, and filled in."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.contract.code.frozen import WORKING_FOLDER
from decisionsim.contract.task import Reader
from decisionsim.contract.values import mapped, natural
from decisionsim.contract.views import Kind, class_of
from decisionsim.grid.axes import Axis, Interval
from decisionsim.grid.builder import PlanBuilder
from decisionsim.grid.conditions import Condition
from decisionsim.grid.designs import DesignValue
from decisionsim.grid.expand import Expansion
from decisionsim.grid.grids import Grid
from decisionsim.grid.interpolation import Resolver, is_expression
from decisionsim.grid.models import Selection
from decisionsim.grid.search import Fill, dimension_of, first_plan, search_of, studies_of
from decisionsim.grid.settings import Repeats, Settings
from decisionsim.grid.versions import Versions
from decisionsim.store.parts import column_name
from decisionsim.store.plan import Plan
from decisionsim.store.search import Dimension, Template


def search_plan(
    settings: Settings,
    expansions: Sequence[Expansion],
    builder: PlanBuilder,
    reader: Reader,
    versions: Versions,
) -> Plan:
    """The first plan of a search over ``expansions``."""
    kinds = [class_of(kind) for each in expansions for kind in each.model.classes.values()]
    classes = {builder.code_of(kind)[0]: kind for kind in kinds}
    studies = studies_of(
        found for each in expansions for found in _templates(each, builder, reader)
    )
    fill = filler(classes, builder, reader, builder.plan.places)
    return first_plan(search_of(settings, studies), builder, fill, versions)


def _templates(
    whole: Expansion, builder: PlanBuilder, reader: Reader
) -> Iterator[tuple[dict[str, Any], int, Template]]:
    """One for each setting of the axes that are not searched, after that setting and its seed."""
    grid, model = whole.grid, whole.model
    spans = {k: x[0] for a in whole.axes for k, x in a.columns.items() if type(x[0]) is Interval}
    ends = [Axis({k: [DesignValue(x, 0), DesignValue(x, 1)]}) for k, x in spans.items()]
    others = [axis for axis in whole.axes if not spans.keys() & axis.columns.keys()]
    checked = Expansion(grid._replace(axes=[*ends, *others]), model)

    def stored(value: Any) -> Any:
        return mapped(natural(value), lambda x: builder.label(x) if isinstance(x, Path) else x)

    space, settings = dict[str, Dimension](), []
    for axis, columns in zip(checked.axes, checked.columns, strict=True):
        rows = {repr(row): row for row in zip(*columns.values(), strict=True)}.values()
        if (key := next(iter(columns), "")) in spans:
            field = checked.field(key)
            space[key] = dimension_of(key, spans[key], is_whole=bool(field and field.type is int))
        elif axis.is_choice and len(columns) == 1 and len(rows) > 1:
            space[key] = Dimension(choices=[stored(value) for (value,) in rows])
        elif columns:
            settings.append([dict(zip(columns, row, strict=True)) for row in rows])
    for key in space.keys() & Repeats.fields().keys():
        raise InputError(f"{key} cannot be searched: give it one value, or list several")

    names = {group: kind.name for group, kind in model.classes.items()} | {"task": model.name}
    choices = {k: x if isinstance(x, str) else names.get(k, "") for k, x in grid.choices.items()}
    chosen = {group: option for group, option in choices.items() if group in grid.searched}
    parts = {k: [x.name, builder.code_of(class_of(x))[0]] for k, x in model.classes.items()}
    for setting in itertools.product(*settings):
        point = {key: value for row in setting for key, value in row.items()}
        axes = [Axis({key: [value]}) for key, value in point.items()]
        axes += [Axis({k: x.choices or [x.low, x.high]}) for k, x in space.items()]
        values = Expansion(grid._replace(axes=axes), model).values_but(set(space))
        seed, replicates = (_repeat(key, values) for key in ("seed", "replicates"))
        values |= {"seed": seed, "replicates": replicates}
        where = [condition.text for condition in grid.conditions]
        shown = {k: x for k, x in choices.items() if k not in chosen} | stored(point)
        for own, about in _earlier_cells(model.classes["task"], values, reader):
            recipe = {"parts": parts, "values": stored(values | own), "where": where}
            template = Template(chosen, dict(sorted(space.items())), replicates, recipe)
            yield shown | about, seed, template


def _earlier_cells(
    task: Any, values: Mapping[str, Any], reader: Reader
) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each cell of an earlier sweep has its own search. Its values, and what sets it apart."""
    found: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, {})]
    for leaf, kind in getattr(task, "axes", {}).items():
        key = column_name("task", leaf)
        inputs = kind.read(key, values.get(key), reader)
        place = Path(values[key]).expanduser()
        cells = {digest: each.value["parameters"] for digest, each in inputs.items()}
        first = next(iter(cells.values()))
        varying = {
            k for each in cells.values() for k in each | first if each.get(k) != first.get(k)
        }
        found = [
            (
                own | {key: [place, digest]},
                about | {f"{key}.{k}": x for k, x in cell.items() if k in varying},
            )
            for own, about in found
            for digest, cell in cells.items()
        ]
    return found


def _repeat(key: str, values: dict[str, Any]) -> int:
    value = Resolver(values).resolve(key, {}) if is_expression(values[key]) else values[key]
    return int(Repeats.fields()[key].check(key, value))


def filler(
    classes: Mapping[str, Any], builder: PlanBuilder, reader: Reader, places: Mapping[str, str]
) -> Fill:
    """``classes`` are by the keys of ``Plan.code``, and ``places`` by files' labels."""

    def placed(value: Any) -> Any:
        is_label = isinstance(value, str) and value != WORKING_FOLDER
        return places.get(value, value) if is_label else value

    def fill(template: Template, values: Mapping[str, Any], replicates: int) -> list[int]:
        recipe = template.recipe
        axes = [Axis({key: [mapped(value, placed)]}) for key, value in values.items()]
        grid = Grid({}, axes, list(map(Condition, recipe["where"])), values.keys())
        name = recipe["parts"]["task"][1]
        builder.names[classes[name]] = name
        model = Selection(_kinds(recipe["parts"], classes), mapped(recipe["values"], placed), name)
        expansion = Expansion(grid, model)
        keeps = partial(expansion.keeps, reader)
        return [
            row for cell, _ in expansion.cells() for row in builder.add(cell, replicates, keeps)
        ]

    return fill


def _kinds(parts: Mapping[str, list[str]], classes: Mapping[str, Any]) -> dict[str, Kind]:
    task = classes[parts["task"][1]]

    def chosen(group: str, listed: Sequence[Any]) -> Any:
        if group not in parts:
            return None
        name, code = parts[group]
        return classes[code] if code else next(kind for kind in listed if kind.name == name)

    agent, env = task.kinds(chosen("agent", task.agents), chosen("env", task.envs))
    return {k: x for k, x in {"task": task, "agent": agent, "env": env}.items() if x}
