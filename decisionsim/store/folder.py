"""A sweep folder. Every file is written once under a unique name, so nothing needs a lock."""

import contextlib
import json
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.atomic import publish
from decisionsim.common.errors import InputError, warn
from decisionsim.store import shards
from decisionsim.store.coverage import SPAN
from decisionsim.store.plan import Plan, cell_name
from decisionsim.store.shards import DamagedShard, Shard

FORMAT = 1
MARKER = "decisionsim.json"


class Failure(NamedTuple):
    message: str
    traceback: str


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.shard_folder = self.path / "shards"
        self.damaged: set[Path] = set()
        self._known: dict[Path, Shard] = {}

    @classmethod
    def open(cls, path: str | Path) -> "Folder":
        folder = cls(path)
        if not folder.exists():
            raise InputError(f"{path} is not a sweep folder: it has no {MARKER}")
        return folder

    def exists(self) -> bool:
        """Whether this is a sweep folder already. One of a later format is refused."""
        try:
            found = json.loads((self.path / MARKER).read_text())["format"]
        except (FileNotFoundError, NotADirectoryError):
            return False
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f'{self.path / MARKER} is damaged: it should hold {{"format": {FORMAT}}}'
            ) from None
        if found != FORMAT:
            raise InputError(f"{self.path} has format {found}: upgrade decisionsim to read it")
        return True

    def create(self) -> None:
        if self.path.is_file():
            raise InputError(f"out={self.path} is a file: name a folder")
        if not self.exists():
            publish(self.path / MARKER, json.dumps({"format": FORMAT}).encode())

    def files(self, kind: str, suffix: str) -> list[Path]:
        """The finished files in a subfolder, oldest first."""
        try:
            names = os.listdir(self.path / kind)
        except FileNotFoundError:
            return []
        wanted = sorted(name for name in names if name.endswith(suffix) and name[0] != ".")
        return [self.path / kind / name for name in wanted]

    def add_plan(self, plan: Plan) -> None:
        """Store ``plan`` as the latest, in place of any earlier copy of it."""
        self.create()
        earlier = self.files("plans", ".zip")
        stamps = [int(stamp) for path in earlier if (stamp := path.name[:19]).isdigit()]
        plan.created = max(time.time_ns(), max(stamps, default=0) + 1)  # clocks can disagree
        publish(self.path / "plans" / f"{plan.created}-{plan.id}.zip", plan.to_bytes())
        for path in earlier:
            if path.stem.endswith(plan.id):
                path.unlink(missing_ok=True)

    def plans(self, wanted: str = "") -> list[Plan]:
        """The plans whose id starts with ``wanted``, oldest first."""
        plans: dict[str, Plan] = {}
        for path in self.files("plans", ".zip"):
            if path.stem.rpartition("-")[2].startswith(wanted):
                try:
                    plan = Plan.read(path)
                except FileNotFoundError:  # another command has just replaced it
                    return self.plans(wanted)
                except ValueError:
                    warn(f"plan {path.name} is damaged: repeat its command, which keeps its rows")
                else:
                    plans.pop(plan.id, None)
                    plans[plan.id] = plan
        return list(plans.values())

    def shards(self, *, verify: bool = False) -> list[Shard]:
        """The sound shards. Only their metadata is read, unless ``verify`` checks every byte."""
        found = []
        for path in self.files("shards", ".arrow"):
            try:
                if path not in self._known and path not in self.damaged:
                    if verify:
                        shards.checked_bytes(path)
                    self._known[path] = shards.describe(path)
            except FileNotFoundError:  # packed or set aside since the listing
                if not path.is_symlink():
                    return self.shards(verify=verify)
            except DamagedShard:
                self.mark_damaged(path)
            if path in self._known:
                found.append(self._known[path])
        return found

    def mark_damaged(self, path: Path) -> None:
        self._known.pop(path, None)
        self.damaged.add(path)
        warn(
            f"shard {path.name} is damaged: its rows count as missing, and resuming recomputes them"
        )

    def set_damaged_aside(self) -> None:
        for path in self.damaged:
            (self.path / "damaged").mkdir(exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                path.replace(self.path / "damaged" / path.name)
        self.damaged.clear()

    def add_record(self, kind: str, record: Any) -> Path:
        path = self.path / kind / f"{time.time_ns()}-{secrets.token_hex(4)}.json"
        publish(path, json.dumps(record).encode())
        return path

    def records(self, kind: str) -> Iterator[Any]:
        for path in self.files(kind, ".json"):
            try:
                yield json.loads(path.read_text())
            except FileNotFoundError:
                continue
            except ValueError:
                warn(f"{kind}/{path.name} is damaged and was skipped")

    def add_failures(self, failures: dict[int, Failure]) -> None:
        cells: dict[Failure, list[str]] = {}
        for cell_id, failure in failures.items():
            cells.setdefault(failure, []).append(cell_name(cell_id))
        self.add_record("failures", [{**f._asdict(), "cells": ids} for f, ids in cells.items()])

    def failures(self) -> dict[int, Failure]:
        """Each cell's latest failure. It stands only while the cell is unfinished."""
        return {
            int(name, 16): Failure(entry["message"], entry["traceback"])
            for record in self.records("failures")
            for entry in record
            for name in entry["cells"]
        }


def all_spans(found: list[Shard]) -> Any:
    return np.concatenate([np.empty(0, SPAN), *(shard.spans for shard in found)])
