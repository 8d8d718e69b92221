"""Which classes a grid's choices of task, agent and environment stand for."""

import re
from typing import Any, NamedTuple

from decisionsim.common.errors import InputError, suggest
from decisionsim.common.sources import Sources, is_ours
from decisionsim.contract import code
from decisionsim.contract.function import as_task
from decisionsim.contract.params import Params
from decisionsim.contract.task import Task, bases
from decisionsim.contract.views import Kind, class_of
from decisionsim.grid.composer import Composer
from decisionsim.store.plan import Code


class Model(NamedTuple):
    classes: dict[str, Kind]  # by group; a task may have no agent or no environment
    values: dict[str, Any]


def version_of(kind: Any, sources: Sources) -> str:
    """A user's code is its own version, so that an edit can never return old results."""
    declared = str(getattr(kind, "version", 1))
    return f"{declared}+{code.meaning(sources)[:12]}" if sources else declared


class Models:
    def __init__(self, composer: Composer) -> None:
        self._composer = composer
        self._loaded: dict[str, Any] = {}
        self.code: dict[type, Code] = {}

    def load(self, target: str) -> Any:
        if target not in self._loaded:
            if not re.fullmatch(r"\w+(\.\w+)+", target):
                raise InputError(f"_target_: {target} is not allowed: write module.Name")
            sources = code.gather(target.rpartition(".")[0], self._composer.code_folders)
            try:
                kind = as_task(code.import_target(target, sources))
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"{target} cannot be imported: {type(error).__name__}: {error}"
                ) from error
            self._loaded[target] = kind
            self.code[kind] = Code(target, version_of(kind, sources), dict(sources))
        return self._loaded[target]

    def code_of(self, task: type[Task]) -> Code:
        """Also for a task that no config named, but another task needs."""
        if task not in self.code:
            self.code[task] = self.code[self.load(f"{task.__module__}.{task.__qualname__}")]
        return self.code[task]

    def task(self, choices: dict[str, Any]) -> tuple[type[Task], dict[str, str | None]]:
        composed = self._composer.compose(
            {group: option for group, option in choices.items() if group not in ("agent", "env")}
        )
        chosen = composed.choices["task"]
        if "task._target_" not in composed.values:
            raise InputError(f"task/{chosen}.yaml needs a line such as _target_: my_file.MyTask")
        task = self.load(composed.values["task._target_"])
        if not issubclass(task, Task) or not task.outputs:
            raise InputError(f"task={chosen} must be a Task with outputs, or a function")
        return task, composed.choices

    def model(self, choices: dict[str, Any]) -> Model:
        task, preset = self.task(choices)
        choices, names = dict(choices), {}
        for group, kinds in (("agent", task.agents), ("env", task.envs)):
            option = choices.pop(group, None) or preset.get(group) or (kinds and kinds[0].name)
            names[group] = option
            file = self._file(task, group, str(option), kinds) if kinds else None
            if file or preset.get(group):
                choices[group] = file
        values = dict(self._composer.compose(choices).values)
        del values["task._target_"]
        agent, env = (self._class(task, group, names[group], values) for group in ("agent", "env"))
        classes: dict[str, Kind] = {"task": task}
        for group, kind in zip(("agent", "env"), task.kinds(agent, env), strict=True):
            if kind:
                classes[group] = kind
                for key in class_of(kind).fields().keys() - kind.fields().keys():
                    values.pop(f"{group}.{key}", None)  # one YAML file serves a class and its views
        return Model(classes, values)

    def _class(
        self, task: type[Task], group: str, option: Any, values: dict[str, Any]
    ) -> type[Params] | None:
        """The agent's or environment's class. Takes the keys that name it out of ``values``."""
        name, target = values.pop(f"{group}.name", option), values.pop(f"{group}._target_", None)
        by_name = {kind.name: kind for kind in (task.agents if group == "agent" else task.envs)}
        if target:
            own: type[Params] = self.load(target)
            if not issubclass(own, bases(task, group)):
                names = " or ".join(base.__name__ for base in bases(task, group))
                remedy = f"derive it from {names}" if names else f"it takes no {group}"
                raise InputError(f"{target} does not work with task={task.name}: {remedy}")
            if by_name.get(own.name, own) is not own:
                raise InputError(f"{target} needs a name that no other {group} has")
            return own
        if by_name and name not in by_name:
            raise InputError(
                f"{group}={option} does not work with task={task.name}: use {' or '.join(by_name)}"
            )
        return by_name.get(name)

    def _file(self, task: type[Task], group: str, option: str, kinds: Any) -> str | None:
        """The option's YAML. A user's class may have none."""
        own = [kind for kind in kinds if kind.name == option and not is_ours(kind.__module__)]
        if own and not self._composer.is_users(group, option):
            return None
        if "/" not in option and option not in self._composer.options(group):
            hint = suggest(option, (kind.name for kind in kinds))
            raise InputError(f"{group}={option} does not exist for task={task.name}: {hint}")
        return option
