"""What only running a user's code shows: the files that it opens, and the columns that it returns.

Each record is stored before the rows that it is about.
"""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from decisionsim.common.contents import WRITTEN, text_digest
from decisionsim.contract.code.frozen import WORKING_FOLDER, Code
from decisionsim.contract.returned import UNKNOWN, Columns, outputs_of, widened
from decisionsim.store.plan import Plan

KIND = "learnt"
PLACES = "logs/opened"


class Learnt:
    """By ``Code.key``. A file has several digests only if it changed under the same version."""

    def __init__(self, records: Iterable[Mapping[str, Any]] = ()) -> None:
        self._reads: dict[str, dict[str, set[str]]] = {}
        self.columns: dict[str, Columns] = {}
        for record in records:
            self.add(record)

    def add(self, record: Mapping[str, Any]) -> None:
        key = record["code"]
        for label, digest in record.get("reads", {}).items():
            self._reads.setdefault(key, {}).setdefault(label, set()).add(digest)
        if (columns := record.get("columns")) is not None:
            known = self.columns.get(key, columns)
            self.columns[key] = {**columns, **known}
            with suppress(ValueError):  # tasks of a Slurm array may each have learnt their own
                self.columns[key] = widened(self.columns[key], {**known, **columns})

    def digests(self, code: Code, label: str) -> set[str]:
        planned = {code.reads[label]} if label in code.reads else set()
        return self._reads.get(code.key, {}).get(label, set()) | planned

    def inputs(self, code: Code) -> dict[str, set[str]]:
        """The files that the code reads and does not write."""
        found = self._reads.get(code.key, {})
        return {label: digests for label, digests in found.items() if WRITTEN not in digests}

    def conflict(self, codes: Iterable[Code]) -> str:
        """What is wrong if rows of one version come from different contents of a file."""
        for code in codes:
            for label, digests in self.inputs(code).items():
                if len(digests) > 1:
                    return (
                        f"{code.target} opened {label} by itself, and that differed between these "
                        "rows, which cannot be told apart. Repeat the sweep's command to compute "
                        "them from one file; to compare files, take the file as a Path argument"
                    )
        return ""

    def describe(self, plan: Plan) -> None:
        """Give the plan's tasks the outputs that were learnt."""
        for name in plan.tasks:
            if (columns := self.columns.get(plan.code[name].key)) is not None:
                plan.code[name] = plan.code[name]._replace(columns=columns)
                filled = {k: x for k, x in columns.items() if x != UNKNOWN or "." not in k}
                outputs = outputs_of(filled).items()
                plan.tasks[name]["outputs"] = {k: dataclasses.asdict(x) for k, x in outputs}


def label_of(path: str, code: Code) -> str:
    """Relative to the working folder, if it is near; otherwise its name, and digests of its place
    and the code's. A folder's ends in a slash."""
    folder, end = code.places.get(WORKING_FOLDER) or os.getcwd(), "/" if path[-1] == "/" else ""
    if Path(path).is_relative_to(folder) or (
        Path(path).is_relative_to(Path(folder).parent) and len(Path(folder).parts) > 3
    ):
        return os.path.relpath(path, folder) + end
    return f"{Path(path).name}@{text_digest(path)[:6]}{_anchor(code)}{end}"


def _anchor(code: Code) -> str:
    return text_digest(code.place)[:4]


def place_of(label: str, code: Code, places: Mapping[str, str]) -> str:
    """Where the code would now find the file. If that is not known, a path that does not exist."""
    near = os.path.join(code.places[WORKING_FOLDER], label)
    is_far = "@" in label and not os.path.exists(near)
    if os.path.exists(near) or (is_far and not label.rstrip("/").endswith(_anchor(code))):
        return near
    return places.get(label, near)
