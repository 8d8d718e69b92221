"""Which classes a grid's choices of task, agent and environment stand for."""

from collections.abc import Sequence
from dataclasses import MISSING
from typing import Any, NamedTuple

from decisionsim.common.errors import InputError
from decisionsim.common.sources import is_ours
from decisionsim.contract.command import CommandTask
from decisionsim.contract.function import FunctionTask, function_of
from decisionsim.contract.params import Params
from decisionsim.contract.task import Task, bases
from decisionsim.contract.views import Kind, class_of
from decisionsim.grid.code_loader import Loader
from decisionsim.grid.composer import Composer, option_hint

PARTS = ("agent", "env")


class Selection(NamedTuple):
    """The classes of one grid, and the values that their config files give."""

    classes: dict[str, Kind]  # by group; a task may have no agent or no environment
    values: dict[str, Any]
    name: str  # of the task, in results


class Models:
    """Use it while ``loader.freezer`` is entered."""

    def __init__(self, composer: Composer) -> None:
        self._composer = composer
        self.loader = Loader(composer.code_folders)

    def task(self, choices: dict[str, Any]) -> tuple[type[Task], dict[str, Any]]:
        """The class, and the options that its files choose."""
        composed = self._composer.compose({k: x for k, x in choices.items() if k not in PARTS})
        chosen = target = choices.get("task")
        if chosen in self._composer.folder_tasks:
            target = self._composer.folder_tasks[chosen]
        elif not self._composer.is_code("task", chosen):
            chosen, target = composed.choices["task"], composed.values.get("task._target_")
            if target is None:
                raise InputError(
                    f"task/{chosen}.yaml needs a line such as _target_: my_file.MyTask"
                )
        task = self.loader.load(target)
        if not issubclass(task, Task) or not (task.outputs or task.learner):
            shown = chosen if isinstance(chosen, str) else task.name
            raise InputError(f"task={shown} must be a Task with outputs, or a function")
        return task, {**composed.choices, "task": chosen}

    def model(self, choices: dict[str, Any]) -> Selection:
        """The task, agent and environment that ``choices`` name, with their configured values."""
        task, preset = self.task(choices)
        choices, options = dict(choices), {}
        for group in PARTS:
            kinds = _listed(task, group)
            first = kinds[0].name if kinds else None
            option: Any = choices.pop(group, None) or preset.get(group) or first
            option = options[group] = option.name if option in kinds else option
            file = self._file(task, group, option)
            if file or preset.get(group):
                choices[group] = file
        values = dict(self._composer.compose(choices).values)
        values.pop("task._target_", None)
        is_unseeded = issubclass(task, CommandTask) and not task.supplied & {"seed", "replicate"}
        if is_unseeded and "experiment" not in choices:
            values["replicates"] = 1  # nothing would tell further ones apart
        agent, env = (self._class(task, group, options[group], values) for group in PARTS)
        classes: dict[str, Kind] = {"task": task}
        for group, kind in zip(PARTS, task.kinds(agent, env), strict=True):
            if kind:
                classes[group] = kind
                values = self._inherited(class_of(kind), group, choices) | values
                for key in class_of(kind).fields().keys() - kind.fields().keys():
                    values.pop(f"{group}.{key}", None)  # one YAML file serves a class and its views
        return Selection(classes, values, _name_of(task, preset["task"]))

    def _class(
        self, task: type[Task], group: str, option: Any, values: dict[str, Any]
    ) -> type[Params] | None:
        """The agent's or environment's class. Takes the keys that name it out of ``values``."""
        name, target = values.pop(f"{group}.name", option), values.pop(f"{group}._target_", None)
        by_name = {kind.name: kind for kind in _listed(task, group)}
        if target := option if self._composer.is_code(group, option or None) else target:
            own, allowed = self.loader.load(target), bases(task, group)
            # A caller's class and the task's may come from two imports of one module.
            if not {*map(_full_name, own.__mro__)} & {*map(_full_name, allowed)}:
                names = " or ".join(base.__name__ for base in allowed)
                remedy = f"derive it from {names}" if names else f"it takes no {group}"
                raise InputError(f"{own.__name__} does not work with task={task.name}: {remedy}")
            if _full_name(by_name.get(own.name, own)) != _full_name(own):
                raise InputError(f"{own.__name__} needs a name that no other {group} has")
            return by_name.get(own.name, own)
        if option and name not in by_name:
            remedy = f"use {' or '.join(by_name)}" if by_name else f"it takes no {group}"
            raise InputError(f"{group}={option} does not work with task={task.name}: {remedy}")
        return by_name.get(name)

    def _file(self, task: type[Task], group: str, option: Any) -> str | None:
        """The option's YAML. A class may have none."""
        if not option or self._composer.is_code(group, option):
            return None
        kinds, has_file = _listed(task, group), option in self._composer.options(group)
        for kind in (kind for kind in kinds if kind.name == option):
            is_own = is_ours(kind.__module__) or self._composer.is_users(group, option)
            return option if has_file and is_own else None
        if "/" not in option and not has_file:
            hint = option_hint(group, option, [k.name for k in kinds]) if kinds else "it takes none"
            raise InputError(f"{group}={option} does not exist for task={task.name}: {hint}")
        return str(option)

    def _inherited(self, kind: type[Params], group: str, choices: dict[str, Any]) -> dict[str, Any]:
        """What a user's class lacks a default for comes from its packaged base's YAML."""
        lacking = [f"{group}.{k}" for k, field in kind.fields().items() if field.default is MISSING]
        for base in kind.__mro__[1:] if lacking and not is_ours(kind.__module__) else ():
            name = getattr(base, "name", "")
            if is_ours(base.__module__) and name in self._composer.options(group):
                values = self._composer.compose(choices | {group: name}).values
                return {key: values[key] for key in lacking if key in values}
        return {}


def _listed(task: type[Task], group: str) -> Sequence[type[Params]]:
    return task.agents if group == "agent" else task.envs


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _name_of(task: type[Task], option: Any) -> str:
    """A user's task is called as it was chosen, unless its class sets a name."""
    is_function = issubclass(task, FunctionTask)
    if not is_function and (is_ours(task.__module__) or task.name != task.__name__.lower()):
        return task.name
    if isinstance(option, str):
        return option
    defined = option if isinstance(option, type) else function_of(option)
    is_imported = defined.__module__ != "__main__" and "<" not in defined.__qualname__
    return f"{defined.__module__}.{defined.__name__}" if is_imported else task.name
