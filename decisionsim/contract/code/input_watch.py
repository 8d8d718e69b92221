"""Seeing what a user's code uses while it runs, and taking a digest of each such input.

Python reports opened files, listed folders, started programs and loaded shared libraries to an
audit hook. An input is named by its absolute path, which ends in a slash for a folder's list of
names, or else as ``<variable NAME>`` or ``<package NAME>``.
"""

import importlib.util
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from decisionsim.common.cache import cache_folder
from decisionsim.common.contents import (
    ABSENT,
    SWEEP_MARKER,
    WRITTEN,
    content_digest,
    listing_digest,
)
from decisionsim.common.distributions import distribution_digest, own_distributions
from decisionsim.common.errors import InputError
from decisionsim.common.sources import is_library
from decisionsim.contract.code.frozen import FINDER
from decisionsim.contract.code.program_files import is_script, is_small_folder, named_paths
from decisionsim.contract.code.source_digest import source_digest, statements
from decisionsim.contract.code.variables import report_variables, variable_digest

VARIABLE, PACKAGE = "<variable ", "<package "
_FILE_EVENTS = frozenset(("open", "os.listdir", "os.scandir", "sqlite3.connect"))
_EVENTS = _FILE_EVENTS | {"subprocess.Popen", "os.system", "os.posix_spawn", "ctypes.dlopen"}
_SYSTEM = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib", "/lib/", "/lib64/"),
    *("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"),
)
_STORED = {SWEEP_MARKER, "plans", "shards", "failures", "learnt", "jobs", "running", "logs"}
_CLOCK_TICK = 0.02


def present_digest(name: str) -> str:
    """Of an input as it is now. Comments and layout do not count in a Python file."""
    if name.startswith(VARIABLE):
        return variable_digest(name[len(VARIABLE) : -1])
    if name.startswith(PACKAGE):
        return distribution_digest(name[len(PACKAGE) : -1])
    if name.endswith("/"):
        return listing_digest(name)
    if name.endswith(".py") and os.path.isfile(name):
        with suppress(InputError, ValueError, SyntaxError):
            return source_digest(
                statements("", importlib.util.decode_source(Path(name).read_bytes()))
            )
    return content_digest(name)


def variable_digests() -> dict[str, str]:
    """Of every variable that is set, by its name as an input."""
    return {f"{VARIABLE}{name}>": variable_digest(name) for name in map(os.fsdecode, os.environb)}


def imported_inputs() -> dict[str, str]:
    """The user's extension modules and own distributions that this process has imported."""
    found: dict[str, str] = {}
    for name, module in sys.modules.copy().items():
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and name not in FINDER.loaders:
            if not is_library(file):
                found |= {os.path.abspath(file): _as_loaded(file)} if file.endswith(".so") else {}
            elif own := own_distributions().get(name.partition(".")[0]):
                found[f"{PACKAGE}{own[0]}>"] = own[1]
    return {name: x for name, x in found.items() if x != ABSENT and not _is_in_a_cache(name)}


_as_loaded = cache(content_digest)


def _is_in_a_cache(path: str) -> bool:
    """Libraries build modules there, under names that follow their source."""
    return any(part in (".cache", ".pyxbld", ".pytensor", ".ipython") for part in Path(path).parts)


class Watch:
    """Between ``begin`` and ``end``, notes the digest of each input as it is used."""

    def __init__(self) -> None:
        self._excused: tuple[str, ...] = ()
        self._reads: dict[str, str] | None = None
        self._written: set[str] = set()
        self._writable: dict[str, list[int]] = {}  # by path, when it was last changed
        self._databases: set[str] = set()  # a connection may last, and write in any later call
        self._folders: dict[str, str] = {}  # those given to a program, with their digests
        self._seen_folders: dict[str, None] = {}
        self._absent: list[str] = []  # what a program was given, and may make
        self._ignored: tuple[str, ...] = ()
        self._record: Callable[[str, str], None] | None = None
        self.written_in_call: set[str] = set()
        """The files that the last call wrote, as far as that could be seen."""
        self._began, self._only_files, self._has_run_program = 0.0, False, False
        self._home = os.path.expanduser("~/.")
        sys.addaudithook(self._hear)
        report_variables(self._note_variable)

    def begin(self, excused: tuple[str, ...] = (), *, only_files: bool = False) -> None:
        """``excused`` are files and folders whose content is accounted for elsewhere."""
        self._reads, self._began = {}, time.time()
        self.written_in_call.clear()
        self._excused, self._only_files, self._has_run_program = excused, only_files, False
        for path in () if only_files else self._databases:
            self._may_write(path)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Meanwhile nothing is noted."""
        reads, self._reads = self._reads, None
        try:
            yield
        finally:
            self._reads = reads

    @contextmanager
    def ignoring(self, folder: str) -> Iterator[None]:
        """Meanwhile nothing in ``folder`` is noted, since it is the replicate's own."""
        before = self._ignored
        self._ignored += os.path.abspath(folder), os.path.realpath(folder)
        try:
            yield
        finally:
            self._ignored = before

    @contextmanager
    def recording(
        self, earlier: Mapping[str, str], record: Callable[[str, str], None]
    ) -> Iterator[None]:
        """For a call that goes on from one with ``earlier`` inputs. ``record`` hears new ones."""
        if self._reads is not None:
            self._reads.update(earlier)
        self._record = record
        try:
            yield
        finally:
            self._record = None

    def _may_write(self, path: str) -> None:
        """If it has changed by the end of the call, it is the code's own file."""
        self._writable.setdefault(path, _changed_at(path))

    def end(self) -> dict[str, str]:
        """By name. A file that is gone again was the code's own."""
        reads, self._reads = self._reads, None
        while self._writable:
            path, changed = self._writable.popitem()
            if _changed_at(path) != changed and reads is not None:
                self._written.add(path)
                self.written_in_call.update({path} - self._databases)
                self._databases.discard(path)
                reads[path] = WRITTEN
        while self._folders:
            path, digest = self._folders.popitem()
            if reads is not None and content_digest(path) != digest:
                reads[path] = WRITTEN
        if self._absent:
            self.written_in_call.update(filter(os.path.isfile, self._absent))
            self._absent.clear()
        if not reads:
            return {}
        return {
            name: digest
            for name, digest in reads.items()
            if digest in (ABSENT, WRITTEN) or name[0] == "<" or os.path.exists(name)
        }

    def _note_variable(self, name: str) -> None:
        key = f"{VARIABLE}{name}>"
        if self._reads is not None and not self._only_files and key not in self._reads:
            self._set(self._reads, key, variable_digest(name))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and self._reads is not None:
            reads, self._reads = self._reads, None  # taking a digest opens the file too
            try:
                if event in _FILE_EVENTS:
                    self._note_file(event, arguments, reads, sys._getframe(1))
                elif not self._only_files:
                    self._note_program(event, arguments, reads)
                    self._has_run_program = True
            except (OSError, ValueError, TypeError):
                pass  # the code's own call will meet the same trouble, or names no file
            finally:
                self._reads = reads

    def _note_file(
        self, event: str, arguments: tuple[Any, ...], reads: dict[str, str], frame: FrameType
    ) -> None:
        if isinstance(arguments[0], int):
            return
        path, is_listing = os.path.abspath(os.fsdecode(arguments[0] or ".")), event[:3] == "os."
        if path.startswith(self._ignored):
            return
        if marker := _sweep_around(path):  # its rows count as one input, whatever their files
            if is_listing or self._only_files:
                return
            path = marker
        if path.endswith(".pyc"):
            path = importlib.util.source_from_cache(path)
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self.written_in_call.add(path)
            for each in (path, os.path.join(os.path.dirname(path), "")):
                self._written.add(each)
                if each in reads:
                    self._set(reads, each, WRITTEN)
            return
        if self._is_excused(path) or (os.path.isdir(path) and not is_listing):
            return
        is_direct, is_importing = _caller(frame)
        path = os.path.join(path, "") if is_listing else path
        if is_importing and not path.endswith((".py", ".so")):
            return
        if is_direct or os.path.isfile(path):  # or else a library is looking for its settings
            self._note(path, reads)
        if event == "sqlite3.connect" or (event == "open" and arguments[2] & os.O_RDWR):
            self._databases |= {path} if event != "open" and not self._only_files else set()
            self._may_write(path)

    def note_program(self, words: list[str]) -> None:
        """As if it were started in the working folder, for a program that runs in a copy."""
        self._hear("subprocess.Popen", (words[0], words, None, None))

    def _note_program(self, event: str, arguments: tuple[Any, ...], reads: dict[str, str]) -> None:
        """The program, and the files and folders among its arguments."""
        is_popen = event == "subprocess.Popen"
        words = arguments[1] if is_popen or event == "os.posix_spawn" else ()
        folder = os.fsdecode(arguments[2] or "") if is_popen else ""
        search = (arguments[3] or os.environ).get("PATH") if is_popen else None
        names = list(map(os.fsdecode, [arguments[0], *words]))
        for path, is_program in named_paths(names, folder, search):
            if path.startswith(self._ignored):
                continue
            if not os.path.exists(path):
                self._absent.append(path)
            elif self._is_input(path, is_program=is_program):
                self._note(path, reads)
                if os.path.isdir(path):
                    self._folders[path] = reads[path]
                elif not is_script(path):  # a change to a script is the user's edit
                    self._may_write(path)

    def _is_input(self, path: str, *, is_program: bool) -> bool:
        """Of what a program is given. A folder is hashed only the first time."""
        if self._is_excused(path, is_program=is_program):
            return False
        if os.path.isfile(path):
            return not os.path.samefile(path, sys.executable)
        is_new, self._seen_folders[path] = path not in self._seen_folders, None
        return is_new and os.path.isdir(path) and is_small_folder(path)

    def program_inputs(self, words: list[str]) -> dict[str, str]:
        """The digests of the files that a command names, without looking along PATH."""
        return {
            path: present_digest(path)
            for path, is_program in named_paths(words, "", os.devnull)
            if os.path.isfile(path) and self._is_input(path, is_program=is_program)
        }

    def _note(self, path: str, reads: dict[str, str]) -> None:
        if path in reads:
            return
        if not self._is_new(path):
            self._set(reads, path, WRITTEN if path in self._written else present_digest(path))
        elif self._has_run_program and not is_script(path):
            self._set(reads, path, WRITTEN)

    def _set(self, reads: dict[str, str], name: str, digest: str) -> None:
        reads[name] = digest
        if self._record:
            self._record(name, digest)

    def _is_excused(self, path: str, *, is_program: bool = False) -> bool:
        folder = os.path.join(path, "")
        if folder.startswith((*_SYSTEM, str(cache_folder()))) or is_library(folder):
            return True
        for excused in self._excused:  # a folder's digest leaves out what is hidden in it
            if folder.startswith(excused) and "/." not in folder[len(excused) - 1 :]:
                return True
        is_setting = folder.startswith(self._home) and not os.getcwd().startswith(self._home)
        return _is_in_a_cache(path) if is_program else is_setting

    def _is_new(self, path: str) -> bool:
        """Whether it was made just now, by a library or a process that the code called."""
        if not os.path.isfile(path):
            return False
        return self._began - _CLOCK_TICK < os.path.getmtime(path) < time.time() + _CLOCK_TICK


@cache
def the_watch() -> Watch:
    """An audit hook cannot be removed, so a process has one."""
    return Watch()


def _changed_at(path: str) -> list[int]:
    """Of a file and, if it is a database, of the log that its changes go to first."""
    times: list[int] = []
    for each in (path, f"{path}-wal"):
        with suppress(OSError):
            if (facts := os.stat(each)).st_size:
                times += facts.st_mtime_ns, facts.st_size
    return times


def _sweep_around(path: str) -> str | None:
    """The marker of the sweep folder whose stored work ``path`` is part of."""
    parts = path.split("/")
    markers = ("/".join([*parts[:at], SWEEP_MARKER]) for at, x in enumerate(parts) if x in _STORED)
    return next(filter(os.path.exists, markers), None)


def _caller(frame: FrameType | None) -> tuple[bool, bool]:
    """Whether the user's code called through the standard library alone; and through an import."""
    is_direct, is_importing = True, False
    while frame and is_library(frame.f_code.co_filename):
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        is_direct &= module in sys.stdlib_module_names
        is_importing |= "importlib" in module or module in ("pkgutil", "linecache", "tokenize")
        frame = frame.f_back
    return is_direct, is_importing
