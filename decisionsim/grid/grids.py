"""Merging the command line with experiment files, into grids of fixed group choices."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.errors import InputError
from decisionsim.contract.params import show
from decisionsim.grid import axes as syntax
from decisionsim.grid.axes import UNSET, Axis
from decisionsim.grid.cell_table import read_cell_table
from decisionsim.grid.composer import USE_A_BACKEND, Composed, Composer
from decisionsim.grid.designs import apply_design
from decisionsim.grid.interpolation import Resolver, is_expression
from decisionsim.grid.settings import Settings


class Grid(NamedTuple):
    choices: dict[str, Any]  # config group to option
    axes: list[Axis]


def is_backend(key: str) -> bool:
    return key.partition(".")[0] == "backend"


class Request:
    """One command's overrides, sorted into settings, back-end keys and axes."""

    def __init__(self, overrides: Sequence[str], composer: Composer) -> None:
        self.composer = composer
        parsed = [syntax.parse(text) for text in overrides]
        for override in parsed:
            refuse_hydra_key(override.key_or_group)
        self._axes = syntax.axes_of(parsed, composer.options, typed=True)
        self.sweeps = [key for key, axis in self._axes.items() if len(axis.rows) > 1]
        chosen = self._axes.pop("experiment", None)
        self.experiments = [str(row[0]) for row in chosen.rows] if chosen else []

        fixed: dict[str, Any] = {}
        for name, axis in list(self._axes.items()):
            if is_backend(name) or axis.keys[0] in Settings.fields():
                if len(axis.rows) > 1:
                    raise InputError(f"{name} cannot be swept: give it one value")
                fixed |= dict(zip(axis.keys, self._axes.pop(name).rows[0], strict=True))
        self._first = {"experiment": self.experiments[0]} if self.experiments else {}
        self._backend_choice = {"backend": fixed.pop("backend")} if "backend" in fixed else {}
        self._fixed = fixed
        self.settings = Settings.build(self._resolved(Settings.fields()))

    def _compose(self, choices: dict[str, Any]) -> Composed:
        """With the first task chosen, whose file may hold settings too."""
        task = self._axes.get("task")
        return self.composer.compose(choices | ({"task": task.rows[0][0]} if task else {}))

    def _resolved(self, keys: Any) -> dict[str, Any]:
        values = self._compose(self._first | self._backend_choice).values | self._fixed
        values |= {a.keys[0]: a.rows[0][0] for a in self._axes.values() if a.keys[0] == "seed"}
        resolver = Resolver(values)
        return {
            key: resolver.resolve(key, {}) if is_expression(value) else value
            for key, value in values.items()
            if (key in keys if keys else is_backend(key))
        }

    @property
    def backend_values(self) -> dict[str, Any]:
        return {key.removeprefix("backend."): value for key, value in self._resolved(()).items()}

    def grids(self) -> Iterator[Grid]:
        typed = dict(self._axes)
        if self.settings.device != "cpu":
            typed["task.device"] = Axis(("task.device",), [(self.settings.device,)], typed=True)
        if self.settings.cells:
            table = read_cell_table(Path(self.settings.cells), self.composer.options)
            for key in set(table.keys) & set(typed):
                raise InputError(f"{key} is set both in {self.settings.cells} and by an override")
            typed |= dict.fromkeys(table.keys, table)
        for experiment in self.experiments or [""]:
            choices = {"experiment": experiment} if experiment else {}
            composed = self._compose(choices)
            for entry in composed.grids or [{}]:
                axes = self._merge(composed.sweeper | entry | composed.overrides, typed)
                self.sweeps += [axis.keys[0] for axis in axes if len(axis.rows) > 1]
                axes = apply_design(axes, self.settings.design, self.settings.samples)
                yield from self._split(choices, axes)

    def _merge(self, written: dict[str, Any], typed: Mapping[str, Axis]) -> list[Axis]:
        """A file's axes, with the command line's in place of those of the same key."""
        zips = written.pop("zip", None) or []
        texts = [f"{key}={show(value)}" for key, value in syntax.flatten(written).items()]
        axes = syntax.axes_of(map(syntax.parse, texts), self.composer.options)
        for key in axes:
            if is_backend(key) or key in Settings.fields():
                raise InputError(f"{key} cannot be part of a grid: set it at the top of the file")
        for keys in zips if zips and isinstance(zips[0], list) else [zips] * bool(zips):
            if missing := [key for key in keys if key not in axes]:
                raise InputError(f"zip names {missing[0]}, which is not an axis of its grid")
            replaced = [key for key in keys if key in typed]
            if replaced and len(replaced) < len(keys):
                raise InputError(
                    f"{replaced[0]} is zipped with {', '.join(k for k in keys if k not in typed)} "
                    "in the experiment: override all of them or none"
                )
            together = syntax.zipped([typed.get(key, axes[key]) for key in keys])
            axes |= dict.fromkeys(keys, together)
            typed = {key: axis for key, axis in typed.items() if key not in keys}
        return list({id(axis): axis for axis in {**axes, **typed}.values()}.values())

    def _split(self, choices: dict[str, Any], axes: list[Axis]) -> Iterator[Grid]:
        """A grid for each combination of config groups, which even a zipped axis may choose."""
        branches = []
        for axis in axes:
            groups = [i for i, key in enumerate(axis.keys) if self.composer.is_group(key)]
            others = [i for i in range(len(axis.keys)) if i not in groups]
            rows: dict[tuple[Any, ...], list[Any]] = {} if groups else {(): axis.rows}
            for row in axis.rows if groups else ():
                chosen = tuple((axis.keys[i], show(row[i])) for i in groups if row[i] is not UNSET)
                rows.setdefault(chosen, []).append(tuple(row[i] for i in others))
            keys = tuple(axis.keys[i] for i in others)
            branches.append([(c, Axis(keys, part, axis.typed)) for c, part in rows.items()])
        for combination in itertools.product(*branches):
            picked = {group: option for chosen, _ in combination for group, option in chosen}
            yield Grid(choices | picked, [axis for _, axis in combination if axis.keys])


def refuse_hydra_key(key: str) -> None:
    if key.startswith(("hydra/launcher", "hydra.launcher")):
        raise InputError(USE_A_BACKEND)
    if key in ("hydra.sweep.dir", "hydra.run.dir"):
        raise InputError(f"{key} is not used: name the sweep folder with out=")
    if key.startswith(("hydra.", "hydra/")):
        raise InputError(f"{key} is not used: give axes as overrides, and folders by --config-dir")
