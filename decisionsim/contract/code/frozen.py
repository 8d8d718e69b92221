"""Model code as a plan holds it, and how a worker imports it.

Workers run a copy of a user's modules, so later edits do not reach them. Each module still sees its
own place as ``__file__``, and so finds the files beside it.
"""

import importlib
import importlib.machinery
import importlib.readers
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.atomic import publish
from decisionsim.common.cache import cache_folder, writing_to_cache
from decisionsim.common.contents import text_digest
from decisionsim.common.errors import InputError
from decisionsim.common.sources import is_ours

WORKING_FOLDER, SCRIPT = ".", "__main__"
"""The keys of the working folder and of a script's own path in ``Code.places``."""
COMMAND = "__command__"
"""The module that a plan makes for ``--command``."""


class Code(NamedTuple):
    """A task, agent or environment. Of decisionsim's own, only the first two fields are set."""

    target: str  # module.name
    version: str
    sources: dict[str, str]  # by file name, relative to the import path
    basis: str = ""  # digest of the code and of the files that were known to be read
    pickled: str = ""  # what was defined in a script or a notebook
    reads: Mapping[str, str] = {}  # digests of the files that it opens by itself, by label
    columns: Mapping[str, str] | None = None  # types of the outputs that were learnt by running
    places: Mapping[str, str] = {}  # absolute paths of the sources; they stay out of a plan

    @property
    def is_users(self) -> bool:
        """Whether it is no part of decisionsim."""
        return not is_ours(self.target)

    @property
    def is_app(self) -> bool:
        """Whether it is a Hydra app's script."""
        return self.target.endswith(".__main__")

    @property
    def place(self) -> str:
        """Of the file that defines it; of the working folder, for a notebook's."""
        return next(iter(self.places.values()), "")

    @property
    def title(self) -> str:
        """Its name in a message."""
        name = self.target.removeprefix("__main__.").removeprefix(f"{COMMAND}.")
        return name.replace(".__main__", ".py")

    @property
    def key(self) -> str:
        """What identifies this version of it in a folder's records."""
        return f"{self.target} {self.version}"


def stem_of(file: str) -> str:
    """The path of a module without its ending, or of a package's folder."""
    return file.removesuffix(".py").removesuffix("/__init__")


def module_of(file: str) -> str:
    """The dotted name of a source file."""
    return stem_of(file).replace("/", ".")


def import_root(file: str, place: str) -> str:
    """The folder from which the source ``file``, which lies at ``place``, is imported."""
    return str(Path(place).parents[file.count("/")])


def import_place(thing: Any) -> str | None:
    """The folder from which a function or class can be imported by its name, if there is one."""
    module = sys.modules.get(getattr(thing, "__module__", None) or "")
    name, file = getattr(thing, "__qualname__", ""), getattr(module, "__file__", None)
    if not (module and file) or getattr(module, name, None) is not thing:
        return None
    stem, path = (
        stem_of(file),
        module.__name__.replace(".", "/"),
    )
    is_named = module.__name__ != "__main__" and stem.endswith(f"/{path}")
    return stem.removesuffix(f"/{path}") if is_named else None


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, module: str, copy: str, place: str, text: str) -> None:
        super().__init__(module, copy)
        self.place, self.text = place, text

    def get_code(self, fullname: str | None) -> Any:
        return compile(self.text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: Any) -> None:
        from decisionsim.contract.seeder import the_seeder

        with the_seeder().importing(self.name):
            super().exec_module(module)

    def get_resource_reader(self, module: Any = None) -> Any:
        original = importlib.machinery.SourceFileLoader(self.name, self.place)
        return importlib.readers.FileReader(original)


class _Finder:
    def __init__(self) -> None:
        self.loaders: dict[str, _Loader] = {}

    def find_spec(self, module: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        if not (loader := self.loaders.get(module)):
            return None
        spec = importlib.machinery.ModuleSpec(module, loader, origin=loader.place)
        spec.has_location = True
        if loader.is_package(module):
            spec.submodule_search_locations = list(
                map(os.path.dirname, (loader.place, loader.path))
            )
        return spec


FINDER = _Finder()


def copy_folder(code: Code) -> Path:
    """Its name covers all that a kernel can be compiled from, the files read at import too."""
    content = sorted(code.sources.items()), code.basis if code.reads or code.pickled else ""
    return cache_folder() / "code" / text_digest(repr(content))


def write_copies(folder: Path, sources: Mapping[str, str]) -> None:
    """Write those of the source files that ``folder`` lacks."""
    for name, text in sources.items():
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"the plan holds a source file with the unsafe name {name}")
        if not (folder / name).exists():
            with writing_to_cache():
                publish(folder / name, text.encode())


def place_of(code: Code, file: str) -> str:
    """Where a source lay; if it is not there any more, where it would lie in this folder."""
    place = code.places.get(file, "")
    return place if os.path.isdir(os.path.dirname(place)) else os.path.abspath(file)


def install(code: Code, *, edited: bool = False) -> None:
    """Make the modules importable. With ``edited``, the user's present files replace the copies."""
    folder = copy_folder(code)
    write_copies(folder, code.sources)
    loaders = {}
    for file, text in code.sources.items():
        place, copy = place_of(code, file), str(folder / file)
        if edited and os.path.isfile(place):
            copy, text = place, _text(Path(place))
        loaders[module_of(file)] = _Loader(module_of(file), copy, place, text)
    known = FINDER.loaders
    if any(name in known and known[name].text != each.text for name, each in loaders.items()):
        for name in known:
            sys.modules.pop(name, None)
        known.clear()
    for name in loaders.keys() - known.keys():
        sys.modules.pop(name, None)
        known[name] = loaders[name]
    if FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)
    # The copies serve processes that the code starts; the originals, modules that it finds by name.
    roots = [
        import_root(file, place) for file, place in code.places.items() if file in code.sources
    ]
    wanted = dict.fromkeys([str(folder), *roots[:1]])
    sys.path[:] = [*wanted, *(entry for entry in sys.path if entry not in wanted)]
    importlib.invalidate_caches()


def is_edited(code: Code) -> bool:
    """Whether any of the user's files differs from the plan's copy."""
    places = {Path(place_of(code, file)): text for file, text in code.sources.items()}
    return any(path.is_file() and _text(path) != text for path, text in places.items())


def _text(path: Path) -> str:
    return importlib.util.decode_source(path.read_bytes())


@contextmanager
def borrowed_imports() -> Iterator[None]:
    """For running a plan's code in the caller's process, whose own modules come back afterwards."""
    path, modules = list(sys.path), dict(sys.modules)
    try:
        yield
    finally:
        sys.path[:] = path
        for name in FINDER.loaders:
            sys.modules.pop(name, None)
        FINDER.loaders.clear()
        sys.modules.update(modules)


def script_code(code: Code, *, edited: bool = False) -> tuple[Any, str]:
    """The compiled text of a script, and its place."""
    install(code, edited=edited)
    name = code.target.rpartition(".")[0]
    return FINDER.loaders[name].get_code(name), FINDER.loaders[name].place
