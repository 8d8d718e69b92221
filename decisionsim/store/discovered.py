"""What only running a user's code shows: its inputs, its columns, and whether its rows repeat.

Each record is stored before the rows that it is about.
"""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from decisionsim.common.contents import SWEEP_MARKER, WRITTEN, text_digest
from decisionsim.contract.code.frozen import WORKING_FOLDER, Code
from decisionsim.contract.returned import UNKNOWN, Columns, outputs_of, widened
from decisionsim.store.plan import Plan

KIND = "learnt"
PLACES = "logs/opened"
_RANK = attrgetter("rank")


class Verdict(NamedTuple):
    """The outcome of computing stored rows again. Of a version's verdicts, the last one stands."""

    number: int
    state: Literal["agree", "kept", "differ"]  # kept rows differ, but the user vouches for them
    message: str = ""
    rows: Mapping[str, str] = {}  # by "cell:replicate", digests of the rows as they came out
    is_other_cpu: bool = False

    @property
    def rank(self) -> tuple[int, bool]:
        """Tasks of a Slurm array may reach theirs side by side, and then a difference stands."""
        return self.number, self.state == "differ"


class Discovered:
    """By ``Code.key``. A file has several digests only if it changed under the same version."""

    def __init__(self, records: Iterable[Mapping[str, Any]] = ()) -> None:
        self._reads: dict[str, dict[str, set[str]]] = {}
        self.columns: dict[str, Columns] = {}
        self.unrepeatable: dict[str, set[str]] = {}
        """The outputs that differ between two computations, for each code that was tried."""
        self.shared: dict[str, set[str]] = {}
        """Some files in the working folder that several replicates write."""
        self.last_seen: dict[str, str] = {}
        """By label, the digest that a worker found last, under whichever version."""
        self._verdicts: dict[str, Verdict] = {}
        for record in records:
            self.add(record)

    def add(self, record: Mapping[str, Any]) -> None:
        """Take in one record."""
        key = record["code"]
        for label, digest in record.get("reads", {}).items():
            self._reads.setdefault(key, {}).setdefault(label, set()).add(digest)
        self.last_seen |= record.get("reads", {}) | record.get("changed", {})
        if "unrepeatable" in record:
            self.unrepeatable.setdefault(key, set()).update(record["unrepeatable"])
        if "shared" in record:
            self.shared.setdefault(key, set()).update(record["shared"])
        if "verdict" in record:
            verdict = Verdict(**record["verdict"])
            self._verdicts[key] = max(verdict, self._verdicts.get(key, verdict), key=_RANK)
        if (columns := record.get("columns")) is not None:
            known = self.columns.get(key, columns)
            self.columns[key] = {**columns, **known}
            with suppress(ValueError):  # tasks of a Slurm array may each have learnt their own
                self.columns[key] = widened(self.columns[key], {**known, **columns})

    def verdict(self, code: Code) -> Verdict:
        """The one that stands. Rows that were never found to differ agree."""
        return self._verdicts.get(code.key, Verdict(0, "agree"))

    def digests(self, code: Code, label: str) -> set[str]:
        """The digests that this version of the code has found for an input."""
        planned = {code.reads[label]} if label in code.reads else set()
        return self._reads.get(code.key, {}).get(label, set()) | planned

    def written(self, code: Code) -> set[str]:
        """The files that the code reads, but also writes."""
        return {label for label, x in self._reads.get(code.key, {}).items() if WRITTEN in x}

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
                        f"{code.target} read {in_words(label)} by itself, and that differed "
                        "between these rows, which cannot be told apart. Repeat the sweep's "
                        "command to compute them anew; to compare inputs, take them as arguments"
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
    if path[0] == "<":  # a variable or a package
        return path
    folder, end = code.places.get(WORKING_FOLDER) or os.getcwd(), "/" if path[-1] == "/" else ""
    if Path(path).is_relative_to(folder) or (
        Path(path).is_relative_to(Path(folder).parent) and len(Path(folder).parts) > 3
    ):
        return os.path.relpath(path, folder) + end
    return f"{Path(path).name}@{text_digest(path)[:6]}{_anchor(code)}{end}"


def in_words(label: str) -> str:
    """An input's label, for a message."""
    if label[0] == "<":
        return f"the {label[1:-1]}"
    if os.path.basename(label).startswith(SWEEP_MARKER):
        return f"the sweep {os.path.dirname(label) or 'folder'}"
    return label


def _anchor(code: Code) -> str:
    return text_digest(code.place)[:4]


def place_of(label: str, code: Code, places: Mapping[str, str]) -> str:
    """Where the code would now find the file. If that is not known, a path that does not exist."""
    if label[0] == "<":
        return label
    near = os.path.join(code.places[WORKING_FOLDER], label)
    is_far = "@" in label and not os.path.exists(near)
    if os.path.exists(near) or (is_far and not label.rstrip("/").endswith(_anchor(code))):
        return near
    return places.get(label, near)
