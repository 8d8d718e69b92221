"""Loading the tasks, agents and environments that a command names, each with its ``Code``."""

import importlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decisionsim.common.errors import InputError, suggest
from decisionsim.common.sources import is_ours
from decisionsim.contract.code.freezing import Collected, Freezer
from decisionsim.contract.code.frozen import SCRIPT, WORKING_FOLDER, Code, import_place, module_of
from decisionsim.contract.function import as_task, function_of
from decisionsim.contract.params import Params
from decisionsim.grid import commands
from decisionsim.grid.versions import Versions, frozen_code

if TYPE_CHECKING:
    from decisionsim.contract.code.notebook_code import Changes, PickledCode


@contextmanager
def importing(target: str) -> Iterator[None]:
    """Turn whatever importing ``target`` raises into an ``InputError``."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{target} cannot be imported: {type(error).__name__}: {error}") from error


class Loader:
    """Use it while ``freezer`` is entered."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.freezer = Freezer(folders)
        self._loaded: dict[Any, type[Params]] = {}
        self._code: dict[type, Code] = {}
        self.notes: dict[str, list[str]] = {}  # for the plan
        self._unsettled: dict[type, Collected] = {}

    def load(self, target: Any) -> type[Params]:
        """``target`` is ``module.name``, a class or a function."""
        key = target if isinstance(target, str) else id(target)
        if key in self._loaded:  # by now its module may have been imported anew
            return self._loaded[key]
        if isinstance(target, str):
            self._loaded[key] = self._named(target)
        elif commands.is_command(target):
            name, frozen, digest = commands.code_of(target)
            self.keep(name, target, frozen, digest)
            self._loaded[key] = target
        elif place := import_place(target):
            if not is_ours(target.__module__):
                self.freezer.look_first_in(place)
            self._loaded[key] = self.load(f"{target.__module__}.{target.__qualname__}")
        else:
            self._loaded[key] = self._live(target)
        return self._loaded[key]

    def _named(self, target: str) -> type[Params]:
        if not re.fullmatch(r"\w+(\.\w+)+", target):
            raise InputError(f"_target_: {target} is not allowed: write module.Name")
        name, _, leaf = target.rpartition(".")
        if name == "__main__":
            raise InputError(f"{target} was defined in a script or notebook: run that again")
        with importing(target):
            module = (importlib if is_ours(name) else self.freezer).import_module(name)
            if not hasattr(module, leaf):
                own = [k for k, x in vars(module).items() if getattr(x, "__module__", "") == name]
                if leaf == "py":
                    meant = suggest(target, (f"{name}.{each}" for each in own))
                    raise InputError(f"{target} is a file, not a function or class in it: {meant}")
                raise InputError(f"{name} defines no {leaf}: {suggest(leaf, own)}")
            kind = as_task(getattr(module, leaf))
        if is_ours(name):
            self._code[kind] = Code(target, str(getattr(kind, "version", 1)), {})
            return kind
        frozen = self.freezer.freeze([name], [leaf])
        changes = self._changes(frozen)
        if not (changes and changes.assignments):
            self.keep(target, kind, frozen)
            return kind
        from decisionsim.contract.code import notebook_code
        from decisionsim.contract.code.object_digest import Named

        taken, frozen = self._snapshot(Named(name, leaf), kind.name)
        with Freezer() as again, importing(target):  # its defaults may have changed too
            sys.meta_path.remove(self.freezer)  # until ``again`` is left
            for each in changes.imported:
                again.import_module(each)
            kind = as_task(notebook_code.unpickled(taken.pickled))
        self.keep(target, kind, frozen, taken.digest, taken.pickled)
        return kind

    def _changes(self, frozen: Collected) -> "Changes | None":
        """What the caller has assigned in these modules, if it has imported any."""
        if not self.freezer.users_among(map(module_of, frozen.sources)):
            return None
        from decisionsim.contract.code.assignments import ModuleComparison

        with importing(", ".join(frozen.sources)):
            comparison = ModuleComparison(self.freezer, frozen)
        with self.freezer.callers_modules():
            changes = comparison.changes()
        for heading, lines in comparison.notes.items():
            self.notes[heading] = list(dict.fromkeys([*self.notes.get(heading, []), *lines]))
        return changes

    def _live(self, thing: Any) -> type[Params]:
        from decisionsim.contract.code import notebook_code

        kind, defined = as_task(thing), thing if isinstance(thing, type) else function_of(thing)
        target = f"__main__.{defined.__qualname__.replace('<locals>.', '').strip('<>')}"
        with self.freezer.callers_modules():
            script = notebook_code.script_of(defined)
        home = {SCRIPT: os.path.abspath(script)} if script else {WORKING_FOLDER: os.getcwd()}
        taken, frozen = self._snapshot(thing, kind.name)
        frozen = frozen._replace(places=home | frozen.places)
        self.keep(target, kind, frozen, taken.digest, taken.pickled)
        return kind

    def _snapshot(self, thing: Any, name: str) -> tuple["PickledCode", Collected]:
        """Take ``thing`` with what the caller has assigned, which may lead to further modules."""
        from decisionsim.contract.code import notebook_code

        modules: list[str] = []
        names: set[str] = set()
        changes, count = notebook_code.Changes(), -1
        while len(changes.assignments) > count:
            count = len(changes.assignments)
            with self.freezer.callers_modules():
                taken = notebook_code.snapshot(thing, name, changes)
            modules, names = [*modules, *taken.modules], names | taken.names
            frozen = self.freezer.freeze(self._imported(modules), names)
            changes = self._changes(frozen) or changes
        self.notes |= taken.notes
        return taken, frozen

    def _imported(self, modules: list[str]) -> list[str]:
        for name in self.freezer.users_among(modules):
            with importing(name):
                self.freezer.import_module(name)
        return modules

    def keep(
        self, target: str, kind: type, frozen: Collected, live: str = "", pickled: str = ""
    ) -> None:
        """Record the code of ``kind``. ``live`` is the digest of what is ``pickled``."""
        frozen = frozen._replace(live=live)
        self._code[kind] = frozen_code(target, kind, frozen)._replace(pickled=pickled)
        self._unsettled[kind] = frozen

    def adopt(self, kind: type, code: Code) -> None:
        """Take ``kind`` as loaded from a plan's ``code``, whose version stands."""
        self._code[kind] = code

    def has_code(self, kind: type) -> bool:
        """Whether ``kind`` was loaded by itself, and does not just come with its task."""
        return kind in self._code

    def code_of(self, kind: type[Params], versions: Versions | None) -> Code:
        """Also for a task that no config named, but another task needs."""
        if kind not in self._code:
            named = f"{kind.__module__}.{kind.__qualname__}"
            loaded = self.load(named if import_place(kind) else kind)
            self._code[kind] = self.code_of(loaded, versions)
        if (frozen := self._unsettled.pop(kind, None)) and versions:
            self._code[kind] = versions.settled(self._code[kind], kind, frozen)
        return self._code[kind]
