"""A sweep folder. Every file is written once under a unique name, so nothing needs a lock."""

import contextlib
import json
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Records
from decisionsim.common.atomic import publish, reading
from decisionsim.common.contents import SWEEP_MARKER
from decisionsim.common.errors import InputError, RunError, warn
from decisionsim.store import discovered, history, shards
from decisionsim.store.coverage import SPAN
from decisionsim.store.discovered import Discovered
from decisionsim.store.failures import Failed, from_record, to_record
from decisionsim.store.plan import Plan
from decisionsim.store.shards import DamagedShard, Shard

FORMAT = 3
_OUR_FILES = {
    "plans": r"\d{19}-[0-9a-f]{8}\.zip",
    "shards": r"\d{8}T\d{6}-[0-9a-f]{8}-[0-9a-f]{8}\.arrow",
}
_OUR_NAMES = (*_OUR_FILES, "failures", "jobs", "running", "damaged", "results", "report", "replays")


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.shard_folder = self.path / "shards"
        self.damaged: set[Path] = set()
        self._known: dict[Path, Shard] = {}
        self._format = 0  # as last read

    @classmethod
    def open(cls, path: str | Path) -> "Folder":
        """An existing sweep folder. Raises ``InputError`` for any other place."""
        folder = cls(path)
        if not folder.exists():
            raise InputError(f"{path} is not a sweep folder: it has no {SWEEP_MARKER}")
        return folder

    def exists(self) -> bool:
        """Whether this is a sweep folder already. One of a later format is refused."""
        try:
            with reading(self.path / SWEEP_MARKER):
                found = json.loads((self.path / SWEEP_MARKER).read_text())["format"]
        except (FileNotFoundError, NotADirectoryError):
            return False
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f'{self.path / SWEEP_MARKER} is damaged: it should hold {{"format": {FORMAT}}}'
            ) from None
        if found not in range(1, FORMAT + 1):
            raise InputError(f"{self.path} has format {found}: upgrade decisionsim to read it")
        self._format = found
        return True

    def check_adoptable(self) -> None:
        """Refuse a place that is no sweep folder and holds somebody's files."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file: name a folder")
        if not self.path.is_dir() or self.exists():
            return
        # A command that starts beside this one writes the marker first, so look for it again.
        if (foreign := _foreign_file(self.path)) and not self.exists():
            raise InputError(
                f"{self.path} is not a sweep folder, and holds other files, such as "
                f"{foreign.relative_to(self.path)}: name a new or empty folder"
            )

    def create(self) -> None:
        """Call this before writing. An older format is raised, as its readers would go wrong."""
        if self._format != FORMAT:
            self.check_adoptable()
        if self._format != FORMAT:
            publish(self.path / SWEEP_MARKER, json.dumps({"format": FORMAT}).encode())
            self._format = FORMAT

    def files(self, kind: str, suffix: str) -> list[Path]:
        """The finished files in a subfolder, oldest first."""
        try:
            with reading(self.path / kind):
                names = os.listdir(self.path / kind)
        except FileNotFoundError:
            return []
        wanted = sorted(name for name in names if name.endswith(suffix) and name[0] != ".")
        return [self.path / kind / name for name in wanted]

    def add_plan(self, plan: Plan) -> None:
        """Store ``plan`` as the latest, in place of any earlier copy of it."""
        self.create()
        self.discovered().describe(plan)
        history.add(self.path, plan, self.files("plans", ".zip"))

    def plans(self, *, skip_damaged: bool = False) -> list[Plan]:
        """Oldest first. Raises ``RunError`` for a damaged one, which may have superseded others."""
        paths = self.files("plans", ".zip")
        try:
            plans = history.read(self.path, paths, skip_damaged=skip_damaged)
        except FileNotFoundError:
            if self.files("plans", ".zip") == paths:
                raise
            return self.plans(skip_damaged=skip_damaged)  # another command has just replaced one
        known = self.discovered()
        for plan in plans:
            known.describe(plan)
        return plans

    def discovered(self) -> Discovered:
        """What running users' code has shown."""
        return Discovered(self.discovered_records())

    def discovered_records(self, paths: Iterable[Path] | None = None) -> Iterator[Any]:
        """None may be skipped: without it, rows of an edited file would pass as current."""
        for path in self.files(discovered.KIND, ".json") if paths is None else paths:
            try:
                with reading(path):
                    yield from json.loads(path.read_text())
            except ValueError:
                raise RunError(f"{path} is damaged: copy it again") from None

    def shards(self, *, verify: bool = False) -> list[Shard]:
        """The sound shards. Only their metadata is read, unless ``verify`` checks every byte."""
        gone: set[Path] = set()
        while True:
            paths = [path for path in self.files("shards", ".arrow") if path not in gone]
            moved = [path for path in paths if not self._describe(path, verify=verify)]
            if not moved:
                return [self._known[path] for path in paths if path in self._known]
            gone.update(moved)  # joined into a shard that the listing lacked, or set aside

    def _describe(self, path: Path, *, verify: bool) -> bool:
        """Returns whether the file was there."""
        try:
            if path not in self._known and path not in self.damaged:
                self._known[path] = shards.describe(path, verify=verify)
        except FileNotFoundError:
            return False
        except DamagedShard:
            self.mark_damaged(path)
        return True

    def remember(self, found: Iterable[Shard]) -> None:
        """Shards never change, so those that were described elsewhere need not be opened."""
        self._known.update((shard.path, shard) for shard in found)

    def add_shard(
        self, task: str, rows: pa.Table, origins: list[dict[str, Any]], usage: Records
    ) -> Path:
        """Store rows of one task."""
        return shards.write(self.shard_folder, task, rows, origins, usage)

    def mark_damaged(self, path: Path) -> None:
        """Leave a shard out from now on, with a warning."""
        self._known.pop(path, None)
        self.damaged.add(path)
        warn(
            f"shard {path.name} is damaged: its rows count as missing, and resuming recomputes them"
        )

    def set_damaged_aside(self) -> None:
        """Move the shards that were found damaged to ``damaged/``."""
        for path in self.damaged:
            (self.path / "damaged").mkdir(exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                path.replace(self.path / "damaged" / path.name)
        self.damaged.clear()

    def add_record(self, kind: str, record: Any) -> Path:
        """Store JSON data in the subfolder ``kind``, under a new name."""
        self.create()
        path = self.path / kind / f"{time.time_ns()}-{secrets.token_hex(4)}.json"
        publish(path, json.dumps(record).encode())
        return path

    def records(self, kind: str) -> Iterator[Any]:
        """The JSON records of a subfolder, oldest first."""
        return self.records_at(self.files(kind, ".json"))

    def records_at(self, paths: Iterable[Path]) -> Iterator[Any]:
        """The JSON records in these files. A damaged one is skipped with a warning."""
        for path in paths:
            try:
                with reading(path):
                    yield json.loads(path.read_text())
            except FileNotFoundError:
                continue
            except ValueError:
                warn(f"{path.parent.name}/{path.name} is damaged and was skipped")

    def add_failures(self, failed: list[Failed]) -> Path:
        """Store failed replicates."""
        return self.add_record("failures", to_record(failed))

    def failures(self) -> list[Failed]:
        """Oldest first."""
        return self.failures_at(self.files("failures", ".json"))

    def failures_at(self, paths: Iterable[Path]) -> list[Failed]:
        """The failures in these files."""
        return [each for record in self.records_at(paths) for each in from_record(record)]


def _foreign_file(root: Path) -> Path | None:
    """A file that shows ``root`` to be in use for something else.

    Hidden files do not count, nor does this command's own log. Plans and shards show a sweep
    folder whose copy was cut off before its marker.
    """
    for kind, pattern in _OUR_FILES.items():
        if any(re.fullmatch(pattern, path.name) for path in root.glob(f"{kind}/*")):
            return None
    own_logs = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            own_logs.add(os.fstat(descriptor)[1:3])  # inode and device
    for place, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        links = [name for name in folders if Path(place, name).is_symlink()]
        for path in (Path(place, name) for name in sorted(files + links) if name[0] != "."):
            with contextlib.suppress(FileNotFoundError):
                facts = path.lstat()
                is_log = facts[1:3] in own_logs or not facts.st_size  # as `tee` has just made it
                if not is_log or path.relative_to(root).parts[0] in _OUR_NAMES:
                    return path
    return None


def all_spans(found: list[Shard]) -> Records:
    """The replicates in these shards."""
    # np.concatenate would compare the fields of each array, and copy them one by one.
    return np.frombuffer(bytearray().join(shard.spans.tobytes() for shard in found), SPAN)
