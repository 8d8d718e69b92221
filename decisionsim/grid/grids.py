"""Merging a command with experiment files, into grids of fixed group choices."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.errors import InputError
from decisionsim.contract.values import natural, show
from decisionsim.grid.axes import UNSET, Axis, spread, zipped
from decisionsim.grid.axis_sources import AxisSources, is_backend, is_setting
from decisionsim.grid.cell_table import read_cell_table
from decisionsim.grid.commands import is_command
from decisionsim.grid.composer import Composed, Composer
from decisionsim.grid.conditions import Condition, conditions_in
from decisionsim.grid.designs import apply_design
from decisionsim.grid.interpolation import Resolver, is_expression
from decisionsim.grid.settings import Settings
from decisionsim.grid.syntax import GlobMatch


class Grid(NamedTuple):
    """The axes and conditions under one choice of config groups."""

    choices: dict[str, Any]  # config group to option: a name, or a function or class
    axes: list[Axis]
    conditions: Sequence[Condition] = ()
    added: Collection[str] = ()  # keys that may make a new entry in a dict
    searched: Collection[str] = ()  # the groups among which a search chooses


class Request:
    """One command, sorted into settings, back-end keys and axes.

    ``overrides`` are the command line's words, or a mapping from keys to Python values. ``values``
    is a further such mapping, which wins.
    """

    def __init__(
        self,
        overrides: Sequence[str] | Mapping[str, Any],
        composer: Composer,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        self.composer = composer
        self.given = AxisSources(composer, typed=True)
        if isinstance(overrides, Mapping):
            self.given.add_objects(overrides)
        else:
            for override in overrides:
                self.given.add_override(override)
        self.given.add_objects(values or {})

        self._fixed = self.given.take_settings()
        self._axes = dict(self.given.axes)
        self.sweeps = [key for key, axis in self._axes.items() if axis.size > 1]
        chosen = self._axes.pop("experiment", None)
        self.experiments = list(map(show, chosen.columns["experiment"])) if chosen else []
        self._first = {"experiment": self.experiments[0]} if self.experiments else {}
        if "backend" in self._fixed:
            self._first["backend"] = show(self._fixed.pop("backend"))
        self.settings = Settings.build(self._resolved(Settings.fields().__contains__))

    def _compose(self, choices: dict[str, Any]) -> Composed:
        """With the first task chosen, whose file may hold settings too."""
        tasks = self._axes["task"].columns.get("task", ()) if "task" in self._axes else ()
        first = {"task": _option(tasks[0])} if tasks and tasks[0] is not UNSET else {}
        return self.composer.compose(choices | first)

    def _resolved(self, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
        values = {
            key: value
            for name, tree in self._compose(self._first).values.items()
            for key, value in spread(name, tree, is_setting).items()
        }
        values |= self._fixed
        if "seed" in self._axes:
            values["seed"] = self._axes["seed"].columns["seed"][0]
        resolver = Resolver(values)
        return {
            key: resolver.resolve(key, {}) if is_expression(value) else value
            for key, value in values.items()
            if is_wanted(key)
        }

    @property
    def backend_values(self) -> dict[str, Any]:
        """The back end's keys, without ``backend.`` and with interpolations resolved."""
        return {key.removeprefix("backend."): x for key, x in self._resolved(is_backend).items()}

    def grids(self) -> Iterator[Grid]:
        """A grid for each experiment, each of its ``grids``, and each choice of groups."""
        typed = dict(self._axes)
        if self.settings.device != "cpu":
            typed["task.device"] = Axis({"task.device": [self.settings.device]}, typed=True)
        if self.settings.cells:
            tasks = typed["task"].columns.get("task", ()) if "task" in typed else ()
            bare = [x.partition(":")[0] for task in tasks if is_command(task) for x in task.keys]
            table = read_cell_table(Path(self.settings.cells), self.composer.options, bare)
            if twice := table.columns.keys() & typed.keys():
                raise InputError(
                    f"{min(twice)} is set both in {self.settings.cells} and by an override"
                )
            typed |= dict.fromkeys(table.columns, table)
        for experiment in self.experiments or [""]:
            choices = {"experiment": experiment} if experiment else {}
            composed = self._compose(choices)
            for entry in composed.grids or [{}]:
                layers = composed.sweeper, entry, composed.overrides
                written = AxisSources(self.composer, typed=False)
                for layer in layers:
                    written.add_written({k: layer[k] for k in layer if k not in ("zip", "where")})
                axes = _merge(written.axes, (layers[0] | entry | layers[2]).get("zip"), typed)
                self.sweeps += [next(iter(axis.columns)) for axis in axes if axis.size > 1]
                axes = apply_design(axes, self.settings.design, self.settings.samples)
                conditions = conditions_in([composed.values, *layers, self._fixed])
                searched = {key for axis in axes if axis.is_choice for key in axis.columns}
                for picked, own in self._split(axes):
                    added = written.added | self.given.added
                    yield Grid(choices | picked, own, conditions, added, searched & picked.keys())

    def _split(self, axes: list[Axis]) -> Iterator[tuple[dict[str, Any], list[Axis]]]:
        """A grid for each combination of config groups, which even a zipped axis may choose."""
        for combination in itertools.product(*map(self._branches, axes)):
            picked = {group: option for chosen, _ in combination for group, option in chosen}
            yield picked, [axis for _, axis in combination if axis.columns]

    def _branches(self, axis: Axis) -> list[tuple[tuple[tuple[str, Any], ...], Axis]]:
        """Each choice of groups that ``axis`` makes, with the rest of the rows that make it."""
        groups = [key for key in axis.columns if self.composer.is_group(key)]
        if not groups:
            return [((), axis)]
        rows: dict[tuple[tuple[str, Any], ...], list[int]] = {}
        for row, options in enumerate(zip(*(axis.columns[key] for key in groups), strict=True)):
            pairs = zip(groups, options, strict=True)
            chosen = tuple(
                (group, _option(option)) for group, option in pairs if option is not UNSET
            )
            rows.setdefault(chosen, []).append(row)
        others = {key: values for key, values in axis.columns.items() if key not in groups}
        return [
            (chosen, Axis({k: [xs[row] for row in own] for k, xs in others.items()}, axis.typed))
            for chosen, own in rows.items()
        ]


def _option(value: Any) -> Any:
    return value if callable(value) or isinstance(value, GlobMatch) else show(value)


def _merge(written: dict[str, Axis], zips: Any, typed: Mapping[str, Axis]) -> list[Axis]:
    """A file's axes, with the command's in place of those of the same key."""
    if settings := list(filter(is_setting, written)):
        raise InputError(f"{settings[0]} cannot be part of a grid: set it at the top of the file")
    axes = {**written, **typed}
    for keys in _zipped_keys(natural(zips)):
        if missing := [key for key in keys if key not in written]:
            raise InputError(f"zip names {missing[0]}, which is not an axis of its grid")
        replaced = [key for key in keys if key in typed]
        if replaced and len(replaced) < len(keys):
            raise InputError(
                f"{replaced[0]} is zipped with {', '.join(k for k in keys if k not in typed)} "
                "in the experiment: override all of them or none"
            )
        together = zipped(axes[key] for key in keys)
        axes |= dict.fromkeys(axes.keys() & together.columns.keys() | set(keys), together)
    return list({id(axis): axis for axis in axes.values()}.values())


def _zipped_keys(zips: Any) -> list[list[str]]:
    if not zips:
        return []
    lists = zips if isinstance(zips, list) and isinstance(zips[0], list) else [zips]
    if not all(isinstance(keys, list) and all(isinstance(k, str) for k in keys) for keys in lists):
        raise InputError("zip must be a list of keys, as in [agent.q, env.q], or a list of those")
    return [keys for keys in lists if keys]
