"""A plan: the cells and replicate counts of one command, frozen."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decisionsim.contract.task import Output

GROUPS = ("task", "agent", "env")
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


class Part(NamedTuple):
    """A task, agent or environment with its values. ``code`` is a key of ``Plan.code``, or ''."""

    name: str
    values: dict[str, Any]
    code: str


class Code(NamedTuple):
    target: str
    version: str
    sources: dict[str, str]


class Precision(NamedTuple):
    """Double a cell's replicates until ``output``'s 95 % interval is narrower than ``width``."""

    output: str
    width: float
    max: int


@dataclass(eq=False)
class Plan:
    cells: Any
    parts: list[Part]
    code: dict[str, Code]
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
    created: int = 0  # nanoseconds since 1970; later plans supersede earlier ones
    timeout: float | None = None  # seconds that a replicate may take; no part of any identity

    @cached_property
    def id(self) -> str:
        work = self.cells[np.argsort(self.cells["id"])]
        sha = hashlib.sha256(repr(self.precision and tuple(self.precision)).encode())
        for column in ("id", "asked", "replicates"):
            sha.update(work[column].tobytes())
        return sha.hexdigest()[:8]

    @property
    def stages(self) -> range:
        return range(int(self.cells["stage"].max()) + 1)

    def without(self, cells: Any) -> "Plan":
        """The same plan, wanting nothing of some cells."""
        reduced = replace(self, cells=self.cells.copy())
        reduced.id = self.id
        reduced.cells["asked"][cells] = reduced.cells["replicates"][cells] = 0
        return reduced

    def outputs(self, task: str) -> dict[str, Output]:
        return {name: Output(**each) for name, each in self.tasks[task]["outputs"].items()}

    def values(self, index: int) -> Iterator[tuple[str, Any]]:
        """A cell's names and parameters, under their config keys."""
        cell = self.cells[index]
        for group in GROUPS:
            if cell[group] >= 0:
                part = self.parts[cell[group]]
                yield group, part.name
                yield from ((f"{group}.{key}", value) for key, value in part.values.items())
        yield "seed", int(cell["seed"])

    def to_bytes(self) -> bytes:
        header = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "cells"}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("plan.json", json.dumps(header, separators=(",", ":")))
            with archive.open("cells.npy", "w") as member:
                np.save(member, self.cells, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def read(cls, path: Path) -> "Plan":
        """Raises ``ValueError`` for a damaged file."""
        try:
            with zipfile.ZipFile(path) as archive:
                header = json.loads(archive.read("plan.json"))
                cells = np.load(io.BytesIO(archive.read("cells.npy")), allow_pickle=False)
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
            raise ValueError(str(error)) from None
        header["parts"] = [Part(*part) for part in header["parts"]]
        header["code"] = {key: Code(*code) for key, code in header["code"].items()}
        header["needs"] = {int(index): needs for index, needs in header["needs"].items()}
        header["precision"] = header["precision"] and Precision(*header["precision"])
        return cls(cells, **header)


def cell_name(cell_id: Any) -> str:
    return f"{int(cell_id):016x}"
