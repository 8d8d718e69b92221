"""Copying one folder's results into another. It can be interrupted and repeated."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from decisionsim.common.atomic import publishing, reading
from decisionsim.common.errors import InputError, warn
from decisionsim.store import printed, shards
from decisionsim.store.folder import Folder
from decisionsim.store.plan import Plan
from decisionsim.store.shards import DamagedShard

_KINDS: list[tuple[str, str, Callable[[Path], object]]] = [
    ("shards", ".arrow", shards.checked_bytes),
    ("failures", ".json", lambda path: json.loads(path.read_bytes())),
    (printed.PLACE, ".arrow", lambda path: pa.ipc.open_file(pa.py_buffer(path.read_bytes()))),
    ("plans", ".zip", Plan.read),
]
"""In the order of copying, rows before plans; each with a reader that refuses a cut-off file."""


def to_copy(target: Folder, sources: list[Folder]) -> dict[Path, Path]:
    """By its place in ``target``, a sound original of each file that is absent or damaged there."""
    wanted: dict[Path, Path] = {}
    for kind, suffix, read in _KINDS:
        originals: dict[Path, list[Path]] = {}
        for path in (path for source in sources for path in source.files(kind, suffix)):
            originals.setdefault(target.path / kind / path.name, []).append(path)
        for copy, paths in originals.items():
            if _is_sound(copy, read):
                continue
            if original := next((path for path in paths if _is_sound(path, read)), None):
                wanted[copy] = original
            elif kind == "plans":  # without it, rows that it superseded would count again
                raise InputError(f"{paths[0]} is damaged: copy it again from where it was made")
            else:
                warn(f"{paths[0]} is damaged and was left out")
    return wanted


def merge(target: Folder, sources: list[Folder]) -> int:
    """Returns the number of files copied."""
    target.check_adoptable()
    wanted = to_copy(target, sources)
    target.create()
    for copy, original in wanted.items():
        with publishing(copy) as draft:
            shutil.copyfile(original, draft)
    return len(wanted)


def _is_sound(path: Path, read: Callable[[Path], object]) -> bool:
    try:
        with reading(path):
            read(path)
    except (FileNotFoundError, ValueError, DamagedShard):
        return False
    return True
