"""Loading the tasks, agents and environments that a command names, each with its ``Code``."""

import importlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from decisionsim.common.errors import InputError, suggest
from decisionsim.common.sources import is_ours
from decisionsim.contract.code.freezing import Collected, Freezer
from decisionsim.contract.code.frozen import SCRIPT, WORKING_FOLDER, Code, import_place
from decisionsim.contract.function import as_task, function_of
from decisionsim.contract.params import Params
from decisionsim.grid.versions import Versions, frozen_code


@contextmanager
def importing(target: str) -> Iterator[None]:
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
        self._unsettled: dict[type, Collected] = {}

    def load(self, target: Any) -> type[Params]:
        """``target`` is ``module.name``, a class or a function."""
        key = target if isinstance(target, str) else id(target)
        if key in self._loaded:  # by now its module may have been imported anew
            return self._loaded[key]
        if isinstance(target, str):
            self._loaded[key] = self._named(target)
        elif place := import_place(target):
            if not is_ours(target.__module__):
                self._refuse_patches(target, place)
            self._loaded[key] = self.load(f"{target.__module__}.{target.__qualname__}")
        else:
            self._loaded[key] = self._live(target)
        return self._loaded[key]

    def _refuse_patches(self, target: Any, place: str) -> None:
        """A sweep runs the file, so a constant that was set from outside would be ignored."""
        with self.freezer.callers_modules():
            theirs = importlib.import_module(target.__module__)
        self.freezer.look_first_in(place)
        with importing(target.__module__):
            fresh = vars(self.freezer.import_module(target.__module__))
        if _is_edited(theirs):
            return
        used = self.freezer.freeze([target.__module__], [target.__name__]).kept
        rebound = set(re.findall(r"\bglobal (.*)", Path(theirs.__file__ or "").read_text()))
        for name in sorted({name for each in used for name in each.defines} & fresh.keys()):
            value = getattr(theirs, name, fresh[name])
            is_constant = isinstance(value, bool | int | float | str) and name not in str(rebound)
            if is_constant and repr(value) != repr(fresh[name]):
                raise InputError(
                    f"{target.__module__}.{name} is {value!r} here but {fresh[name]!r} in its "
                    "file, which is what a sweep runs: make it an argument, or reload the module"
                )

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
        else:
            self.keep(target, kind, self.freezer.freeze([name], [leaf]))
        return kind

    def _live(self, thing: Any) -> type[Params]:
        from decisionsim.contract.code import live

        kind, defined = as_task(thing), thing if isinstance(thing, type) else function_of(thing)
        target = f"__main__.{defined.__qualname__.replace('<locals>.', '').strip('<>')}"
        with self.freezer.callers_modules():
            taken, script = live.snapshot(thing, kind.name), live.script_of(defined)
        for name in self.freezer.users_among(taken.modules):
            with importing(name):
                self.freezer.import_module(name)
        frozen = self.freezer.freeze(taken.modules, taken.names)
        home = {SCRIPT: os.path.abspath(script)} if script else {WORKING_FOLDER: os.getcwd()}
        self.keep(target, kind, frozen._replace(places=home | frozen.places), taken.digest)
        self._code[kind] = self._code[kind]._replace(pickled=taken.pickled)
        return kind

    def keep(self, target: str, kind: type, frozen: Collected, live: str = "") -> None:
        self._code[kind] = frozen_code(target, kind, frozen, live)
        self._unsettled[kind] = frozen

    def has_code(self, kind: type) -> bool:
        return kind in self._code

    def code_of(self, kind: type[Params], versions: Versions) -> Code:
        """Also for a task that no config named, but another task needs."""
        if kind not in self._code:
            named = f"{kind.__module__}.{kind.__qualname__}"
            loaded = self.load(named if import_place(kind) else kind)
            self._code[kind] = self.code_of(loaded, versions)
        if frozen := self._unsettled.pop(kind, None):
            self._code[kind] = versions.settled(self._code[kind], kind, frozen)
        return self._code[kind]


def _is_edited(module: Any) -> bool:
    """Whether its file may have changed since it was imported, by Python's record of that."""
    try:
        recorded = Path(module.__cached__).read_bytes()[8:16]
    except (OSError, TypeError, AttributeError):
        return True
    facts = os.stat(module.__file__)
    return recorded != b"".join(
        (int(each) & 0xFFFFFFFF).to_bytes(4, "little") for each in (facts.st_mtime, facts.st_size)
    )
