"""Reading axes from each source: the command line, a grid in a file, and a mapping in Python."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Params
from decisionsim.contract.values import Text
from decisionsim.grid import commands, syntax
from decisionsim.grid.axes import MAX_CELLS, Axis, Listed, as_axis, columns_of, spread, spread_axis
from decisionsim.grid.composer import Composer, refuse_launch_key
from decisionsim.grid.settings import Settings
from decisionsim.inputs import frames
from decisionsim.store.plan import GROUPS

_TAKES_FORMULA = re.compile(r"env\.(rows|choice|trial|block|by|columns\.\w+)")
"""Keys whose value may be in the language of ``where``, which Hydra's grammar would refuse."""
_SECTIONS = "precision", "search"


def is_backend(key: str) -> bool:
    """Whether ``key`` chooses or configures the back end."""
    return key.partition(".")[0] == "backend"


def is_setting(key: str) -> bool:
    """Whether ``key`` belongs to the whole command, and not to a cell."""
    return is_backend(key) or key in Settings.fields() or key in _SECTIONS


def _refuse_hydra_key(key: str) -> None:
    refuse_launch_key(key)
    if key.startswith(("hydra.", "hydra/")):
        raise InputError(f"{key} is not used: give axes as overrides, and folders by --config-dir")


class AxisSources:
    """Collects an axis for each key. The last value given to a key wins."""

    def __init__(self, composer: Composer, *, typed: bool) -> None:
        self._composer, self._typed = composer, typed
        self.axes: dict[str, Axis] = {}
        self.added: set[str] = set()
        """Keys written with a plus, which may make a new entry in a dict."""
        self._objects: dict[str, Any] = {}

    def add_override(self, override: str) -> None:
        """Add one ``key=value`` of the command line."""
        self._add_text(*syntax.split(override))

    def add_written(self, grid: Mapping[str, Any], prefix: str = "") -> None:
        """Add a file's grid. Its text is in the command line's syntax, and the rest is data."""
        for key, value in grid.items():
            if isinstance(value, dict) and value:
                self.add_written(value, f"{prefix}{key}.")
            elif isinstance(value, str) and not isinstance(value, Text):
                self._add_text(prefix + key, value)
            else:
                self._add(prefix + key, [Listed(value) if isinstance(value, list) else value])

    def add_objects(self, values: Mapping[str, Any]) -> None:
        """Add Python values. A list, range or 1-D array may be an axis; the rest are one value."""
        for name, tree in values.items():
            if not isinstance(name, str):
                raise InputError(f"{name!r} is not a key: use text, such as 'task.rate'")
            if isinstance(tree, Mapping) and name in (*GROUPS, "backend", *_SECTIONS):
                self.add_objects({f"{name}.{key}": value for key, value in tree.items()})
            else:
                self._objects[name] = _from_python(name, tree)
                self._add(name, [self._objects[name]])

    def take_settings(self) -> dict[str, Any]:
        """Remove from ``axes``, and return, the keys that belong to the whole command."""
        taken = {key: self.axes.pop(key) for key in list(self.axes) if is_setting(key)}
        for key, axis in taken.items():
            if axis.size > 1:
                raise InputError(f"{key} cannot be swept: give it one value")
        return {key: axis.columns[key][0] for key, axis in taken.items()}

    def as_overrides(self, lists: Collection[str]) -> list[str]:
        """The objects as overrides. ``lists`` are the keys whose list proved to be one value."""
        words = []
        for key, value in self._objects.items():
            name = key.lstrip("+")
            if not isinstance(value, Listed):
                values = [value]
            elif name in lists or is_setting(name):
                values = [value.items]
            elif isinstance(steps := value.items, range):
                words.append(f"{key}=range({steps.start},{steps.stop},{steps.step})")
                continue
            else:
                values = list(value.items)
            if name in GROUPS:
                words += _group_overrides(name, values)
            elif name in ("minimise", "maximise"):
                words.append(f"{key}={value}")
            else:
                words.append(f"{key}={','.join(map(syntax.override_text, values))}")
        return words

    def _add_text(self, key: str, text: str) -> None:
        name = key.lstrip("+")
        _refuse_hydra_key(name)
        if name in ("where", "minimise", "maximise"):
            self._add(key, [Text(text)])
            return
        try:
            values = syntax.values_in(name, text, self._composer.options)
        except InputError:
            if not _TAKES_FORMULA.fullmatch(name):
                raise
            values = [text.strip()]
        self._add(key, values)
        if syntax.is_choice(text) and name in self.axes:
            self.axes[name] = self.axes[name]._replace(is_choice=True)

    def _add(self, key: str, values: Sequence[Any]) -> None:
        name = key.lstrip("+")
        _refuse_hydra_key(name)
        if name != key:
            self.added.add(name)
        if isinstance(listed := values[0], Listed):
            if name == "experiment" or (name != "backend" and self._composer.is_group(name)):
                values = as_axis(name, listed)
            elif is_setting(name):
                values = [list(listed.items)]
        if name in GROUPS:
            columns = columns_of([_chosen(name, value) for value in values])
        else:
            columns = spread_axis(Axis({name: values}), is_setting).columns
        if len(values) == 1:
            self.axes |= {inner: Axis({inner: one}, self._typed) for inner, one in columns.items()}
        elif columns:
            self.axes[name if name in columns else min(columns)] = Axis(columns, self._typed)


def _from_python(key: str, value: Any) -> Any:
    if frames.is_frame(value):
        return frames.as_path(value)
    if isinstance(value, range):
        if value[MAX_CELLS:]:
            raise InputError(f"{key} has too many values: a plan holds at most {MAX_CELLS:,} cells")
        return Listed(value)
    if hasattr(value, "__array__") and np.ndim(value) == 1:
        value = np.asarray(value).tolist()
    if isinstance(value, list):
        return Listed([frames.as_path(each) if frames.is_frame(each) else each for each in value])
    return value


def _chosen(group: str, value: Any) -> dict[str, Any]:
    """An instance of an agent's class, say, stands for that class and its values."""
    if isinstance(value, Params):
        return {group: type(value)} | {f"{group}.{key}": x for key, x in value.flat.items()}
    return spread(group, value, group.__eq__) if isinstance(value, Mapping) else {group: value}


def _group_overrides(group: str, values: Sequence[Any]) -> list[str]:
    if commands.is_command(first := values[0]):
        return commands.flags_of(first)
    if len(values) == 1:
        return [f"{key}={syntax.override_text(x)}" for key, x in _chosen(group, values[0]).items()]
    if not any(isinstance(value, Params) for value in values):
        return [f"{group}={','.join(map(syntax.override_text, values))}"]
    raise InputError(
        f"{group} may be one instance, or a list of classes: sweep its values by their own keys, "
        "or give a table of cells"
    )
