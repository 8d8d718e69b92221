"""Copying one folder's results into another. It can be interrupted and repeated."""

import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from decisionsim.common.atomic import publishing, reading
from decisionsim.common.errors import InputError, warn
from decisionsim.store import discovered, history, printed, shards, stored_frames
from decisionsim.store.folder import Folder
from decisionsim.store.plan import Plan
from decisionsim.store.shards import DamagedShard
from decisionsim.store.superseding import Currency


def _read_frame(path: Path) -> object:
    from pyarrow import parquet

    return parquet.read_metadata(pa.BufferReader(path.read_bytes()))


_KINDS: list[tuple[str, str, Callable[[Path], object]]] = [
    (discovered.KIND, ".json", lambda path: json.loads(path.read_bytes())),
    ("shards", ".arrow", shards.checked_bytes),
    ("failures", ".json", lambda path: json.loads(path.read_bytes())),
    (printed.PLACE, ".arrow", lambda path: pa.ipc.open_file(pa.py_buffer(path.read_bytes()))),
    (stored_frames.KIND, ".parquet", _read_frame),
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
            if kind == "plans":  # that of a search grows
                paths.sort(key=_replicates_left)
            is_behind = kind == "plans" and _replicates_left(copy) > _replicates_left(paths[0])
            if (target.path / "dropped" / copy.name).exists():
                continue
            if _is_sound(copy, read) and not is_behind:
                continue
            if original := next((path for path in paths if _is_sound(path, read)), None):
                wanted[copy] = original
            elif kind in (
                "plans",
                discovered.KIND,
            ):  # without it, superseded rows would count again
                raise InputError(f"{paths[0]} is damaged: copy it again from where it was made")
            else:
                warn(f"{paths[0]} is damaged and was left out")
    return wanted


def _replicates_left(path: Path) -> float:
    try:
        with reading(path):
            search = Plan.read(path).search
    except (FileNotFoundError, ValueError):
        return math.inf
    return search.replicates_left if search else 0


def merge(target: Folder, sources: list[Folder]) -> int:
    """Copy what ``target`` lacks of the ``sources``, and return the number of files."""
    target.check_adoptable()
    wanted = to_copy(target, sources)
    folders = [target, *sources] if target.exists() else sources
    plans = [plan for folder in folders for plan in folder.plans(skip_damaged=True)]
    plans = history.without_repeats(plans)
    known = discovered.Discovered(each for path in _records(target, wanted) for each in _read(path))
    current = [x for x, stale in zip(plans, Currency(plans).stale, strict=True) if not stale.all()]
    if conflict := known.conflict(code for plan in current for code in plan.code.values()):
        raise InputError(conflict)
    target.create()
    stored = {history.path_of(target.path, plan): plan for plan in plans}
    wanted = {copy: x for copy, x in wanted.items() if copy.suffix != ".zip" or copy in stored}
    for copy, original in wanted.items():
        if copy in stored:  # written anew, so that one of format 1 gets its place in the order
            history.write(target.path, stored[copy])
        else:
            with publishing(copy) as draft:
                shutil.copyfile(original, draft)
    return len(wanted)


def _records(target: Folder, wanted: dict[Path, Path]) -> list[Path]:
    """Those of what was learnt, as ``target`` will have them."""
    own = {path: path for path in target.files(discovered.KIND, ".json")}
    return [path for copy, path in (own | wanted).items() if copy.parent.name == discovered.KIND]


def _read(path: Path) -> list[Any]:
    return list(json.loads(path.read_bytes()))


def copy_plans(target: Folder, source: Folder) -> None:
    """Copy the plans, with their frames and what they are known to read, but no rows."""
    plans, records = source.plans(), list(source.discovered_records())
    target.create()
    if records and not target.files(discovered.KIND, ".json"):
        target.add_record(discovered.KIND, records)
    for path in source.files(stored_frames.KIND, ".parquet"):
        with publishing(target.path / stored_frames.KIND / path.name) as draft:
            shutil.copyfile(path, draft)
    for plan in plans:
        history.write(target.path, plan)
        history.write_places(target.path, plan)


def _is_sound(path: Path, read: Callable[[Path], object]) -> bool:
    try:
        with reading(path):
            read(path)
    except (FileNotFoundError, ValueError, DamagedShard):
        return False
    return True
