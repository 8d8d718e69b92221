"""A plan: the cells and replicate counts of one command, frozen."""

import hashlib
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Records
from decisionsim.contract.code.frozen import WORKING_FOLDER, Code
from decisionsim.contract.task import Output
from decisionsim.store.parts import BARE, Parts
from decisionsim.store.search import Search

GROUPS = ("task", "agent", "env")
APP_SEED = "sweep.seed"
"""The column of our seed, where an app has one of its own."""
CELL = np.dtype(
    [
        ("id", "<u8"),
        ("task", "<i4"),  # these three index ``parts``; -1 is none
        ("agent", "<i4"),
        ("env", "<i4"),
        ("inputs", "<i4"),  # indexes ``input_sets``
        ("stage", "<i4"),  # one more than that of any cell it reads
        ("seed", "<i8"),
        ("asked", "<i8"),  # replicates asked for; 0 for a cell that is only another's input
        ("replicates", "<i8"),  # replicates to run, those that other cells read included
    ]
)


class Precision(NamedTuple):
    """Double a cell's replicates until ``output``'s 95 % interval is narrower than ``width``."""

    output: str
    width: float
    max: int


@dataclass(eq=False)
class Plan:
    cells: Records
    parts: Parts
    code: dict[str, Code]  # a task's is under its name
    tasks: dict[str, dict[str, Any]]  # name to its outputs, sampling axes and description
    needs: dict[int, list[tuple[int, int, list[str]]]]  # cell to (cell, replicates, columns)
    inputs: dict[str, Any]  # digest to value
    input_sets: list[dict[str, str]]  # name to digest
    files: dict[str, list[str]]  # an input file, to the digests of all that it held
    notes: dict[str, list[str]]
    precision: Precision | None
    design: dict[str, Any] | None
    command: list[str]
    release: str
    created: int = 0  # nanoseconds since 1970, and later than that of any plan that it follows
    timeout: float | None = None  # seconds that a replicate may take; no part of any identity
    check: float | None = None  # seconds for computing stored rows again; None is the default
    follows: list[int] | None = (
        None  # ``created`` of the plans that its folder held; format 1: None
    )
    homes: dict[str, list[str]] = field(default_factory=dict)  # digests of where each source lay
    neutral: dict[str, dict[str, Any]] = field(default_factory=dict)  # by a part's name, then key
    # By the label of env.data, then by column and participant. No part of any identity.
    people: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    places: dict[str, str] = field(
        default_factory=dict
    )  # absolute paths by label; never stored here
    variables: dict[str, str] = field(default_factory=dict)  # digests of the command's; likewise
    keeps_old_rows: bool = False  # even if they do not come out again; likewise
    search: Search | None = None

    @cached_property
    def id(self) -> str:
        """Eight hex digits that identify its cells and their counts, or else its search."""
        if search := self.search:
            whole = f"{search.basis} {search.samples} {search.confirm}"
            return hashlib.sha256(whole.encode()).hexdigest()[:8]
        order = np.argsort(self.cells["id"])
        sha = hashlib.sha256(repr(self.precision and tuple(self.precision)).encode())
        for column in ("id", "asked", "replicates"):
            sha.update(np.ascontiguousarray(self.cells[column])[order].data)
        return sha.hexdigest()[:8]

    @property
    def stages(self) -> range:
        """The stages of its cells. A cell reads only those of earlier ones."""
        return range(int(self.cells["stage"].max()) + 1)

    def without(self, cells: Bools) -> "Plan":
        """The same plan, wanting nothing of some cells."""
        reduced = replace(self, cells=self.cells.copy())
        reduced.id, reduced.search = self.id, None if cells.any() else self.search
        reduced.cells["asked"][cells] = reduced.cells["replicates"][cells] = 0
        return reduced

    def outputs(self, task: str) -> dict[str, Output]:
        """A task's outputs, by name."""
        return {name: Output(**each) for name, each in self.tasks[task]["outputs"].items()}

    def values(self, index: int) -> Iterator[tuple[str, Any]]:
        """A cell's names and parameters, under their config keys."""
        cell = self.cells[index]
        for group in GROUPS:
            if cell[group] >= 0:
                part = self.parts[cell[group]]
                yield group, part.name
                yield from part.columns(group).items()
        has_own = f"{BARE}seed" in self.parts[cell["task"]].values
        yield APP_SEED if has_own else "seed", int(cell["seed"])

    def file_label(self, key: str) -> str:
        """A key of ``files`` may end in a digest of the options that the file was read with."""
        return key if key in self.homes else re.sub(r" [0-9a-f]{6}$", "", key)

    def source_places(self) -> dict[str, str]:
        """Where each input file and each user's model lies."""
        folder = self.places.get(WORKING_FOLDER, "")
        labels = map(self.file_label, self.files)
        files = {label: self.places.get(label, os.path.join(folder, label)) for label in labels}
        return files | {code.target: code.place for code in self.code.values() if code.places}

    def all_places(self) -> dict[str, Any]:
        """The absolute paths of its files and code, which are stored apart."""
        return {"files": self.places, "code": {k: dict(x.places) for k, x in self.code.items()}}

    def set_places(self, places: dict[str, Any]) -> None:
        """Restore what ``all_places`` gave."""
        self.places = places["files"]
        self.code = {k: x._replace(places=places["code"].get(k, {})) for k, x in self.code.items()}

    def to_bytes(self, *, with_places: bool = False) -> bytes:
        """The archive. Only one ``with_places`` has what is private to this command."""
        apart = ["cells", "follows", "places"]
        apart += [] if with_places else ["variables", "keeps_old_rows"]
        header = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in apart}
        header["code"] = {key: code._replace(places={}) for key, code in self.code.items()}
        header["parts"] = self.parts.to_json()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("plan.json", json.dumps(header, separators=(",", ":")))
            archive.writestr("follows.json", json.dumps(self.follows))
            if with_places:
                archive.writestr("places.json", json.dumps(self.all_places()))
            with archive.open("cells.npy", "w") as member:
                np.save(member, self.cells, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def read(cls, path: Path) -> "Plan":
        """Raises ``ValueError`` for a damaged file."""
        with _archive(path) as archive:
            # An axis's values recur all along the columns, and each is then one object.
            header = json.loads(archive.read("plan.json"), parse_float=lru_cache(10_000)(float))
            with archive.open("cells.npy") as member:
                cells = np.lib.format.read_array(member, allow_pickle=False)
            follows, places = _optional(archive, "follows.json"), _optional(archive, "places.json")
        header["parts"] = Parts.from_json(header["parts"])
        header["code"] = {  # format 2 had one field more
            key: Code(*code[: len(Code._fields)]) for key, code in header["code"].items()
        }
        header["needs"] = {int(index): needs for index, needs in header["needs"].items()}
        header["precision"] = header["precision"] and Precision(*header["precision"])
        header["search"] = header.get("search") and Search.from_json(header["search"])
        plan = cls(cells, **header, follows=follows)
        if places:
            plan.set_places(places)
        return plan


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise ValueError(str(error)) from None


def _optional(archive: zipfile.ZipFile, name: str) -> Any:
    return json.loads(archive.read(name)) if name in archive.namelist() else None


def followed_by(path: Path) -> list[int] | None:
    """``follows`` of a stored plan, without reading the rest."""
    with _archive(path) as archive:
        follows: list[int] | None = _optional(archive, "follows.json")
    return follows


def cell_name(cell_id: Any) -> str:
    """A cell's id as users see it."""
    return f"{int(cell_id):016x}"
