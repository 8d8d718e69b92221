"""From a plan's descriptions to the classes and cells that run."""

import importlib
import inspect
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decisionsim.common.errors import RunError
from decisionsim.common.package_digest import folder_digest
from decisionsim.contract.code.frozen import WORKING_FOLDER, Code, install, script_code
from decisionsim.contract.compiled_model import version_of
from decisionsim.contract.function import as_task
from decisionsim.contract.params import Params
from decisionsim.contract.task import Cell
from decisionsim.contract.views import Kind
from decisionsim.engine.messages import Batch, CellSpec
from decisionsim.engine.user_calls import Caller
from decisionsim.store.parts import Part


def load_model(name: str, code: Code, *, edited: bool = False) -> Any:
    """The class that a plan was made with. ``RunError`` if this machine has another version.

    With ``edited``, a user's files are taken as they are now, where they can be found.
    """
    try:
        if code.is_app:
            from decisionsim.contract.app import app_task, load_app
            from decisionsim.contract.seeder import the_seeder

            with the_seeder().importing(code.target):
                return app_task(load_app(*script_code(code, edited=edited)))
        kind = as_task(_imported(code, edited=edited))
    except RunError:
        raise
    except (Exception, SystemExit) as error:
        raise RunError(
            f"{socket.gethostname()} cannot import {code.target}: {type(error).__name__}: {error}"
        ) from None
    installed = str(version_of(kind))
    if installed != code.version.partition("+")[0]:
        raise RunError(
            f"the plan was made with model version {code.version} of {name}, but "
            f"{socket.gethostname()} has version {installed}: install the release that made the "
            "plan, or repeat the sweep's command to compute it anew"
        )
    return kind


def _imported(code: Code, *, edited: bool) -> Any:
    if code.is_users:
        install(code, edited=edited)
        if code.pickled:
            from decisionsim.contract.code.notebook_code import thaw

            return thaw(code)
    module, _, name = code.target.rpartition(".")
    return getattr(importlib.import_module(module), name)


def fingerprint(name: str, code: Code) -> str:
    """A digest of a packaged model's source files. A user's code travels in the plan instead."""
    if code.is_users:
        return ""
    kind = load_model(name, code)
    return folder_digest(Path(inspect.getfile(kind)).parent)


def build_cell(spec: CellSpec, classes: dict[str, Any], built: dict[Any, Any]) -> Cell:
    """``classes`` holds the plan's loaded code; ``built`` remembers parts between cells."""
    _, task, agent, env, seed, inputs, _ = spec
    names = task.code, agent and agent.name, env and env.name
    if (found := built.get(names)) is None:
        kind = classes[task.code]
        chosen = _class_of(agent, kind.agents, classes), _class_of(env, kind.envs, classes)
        kinds = kind, *kind.kinds(*chosen)
        found = built[names] = [built.setdefault(each, _Made(each)) for each in kinds]
    tasks, agents, envs = found
    return Cell(tasks.of(task), agent and agents.of(agent), env and envs.of(env), seed, inputs)


def _class_of(part: Part | None, listed: Sequence[type[Params]], classes: dict[str, Any]) -> Any:
    return part and (classes.get(part.code) or next(k for k in listed if k.name == part.name))


class _Made:
    """The instances of one kind, each made once."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._instances: dict[int, Any] = {}  # by the id() of their parts
        self._given: dict[str, Any] = {}  # the last part's values
        self._values: dict[str, Any] = {}  # the same, converted

    def of(self, part: Part) -> Any:
        """Planning checked the values, so only those that JSON has changed are converted again."""
        if (made := self._instances.get(at := id(part))) is None:
            # A value that many parts share is one object, so it is converted once.
            given, values = self._given, self._values.copy()
            for key, field in self._kind.fields().items():
                value = part.values.get(key, field.neutral)
                if key not in given or value is not given[key]:
                    values[key] = value if type(value) is field.type else field.check(key, value)
            self._given, self._values = part.values, values
            made = self._instances[at] = self._kind.assemble(values)
        return made


class LoadedCode:
    """The classes that batches name, each loaded once."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._classes: dict[tuple[str, str], Any] = {}

    def of(self, batch: Batch) -> dict[str, Any]:
        """By the keys of ``batch.code``. ``RunError`` if this machine cannot run the batch."""
        self._caller.expect(batch.code, batch.sweep)
        return {name: self._load(name, code, batch) for name, code in batch.code.items()}

    def _load(self, name: str, code: Code, batch: Batch) -> Any:
        key = code.target, code.version
        if key not in self._classes:
            if os.path.isdir(folder := code.places.get(WORKING_FOLDER, "")):
                os.chdir(folder)  # relative paths mean what they meant to the command
            with self._caller.watching([name]):
                kind = load_model(name, code)
            if name in batch.fingerprints and fingerprint(name, code) != batch.fingerprints[name]:
                raise RunError(
                    f"the code of {name} on {socket.gethostname()} has changed since the command "
                    "was given, or differs from the driver's: use one release, and resume"
                )
            self._classes[key] = kind
        if code.columns is not None and self._classes[key].learner:
            self._classes[key].learner.know(code.columns)
        return self._classes[key]
