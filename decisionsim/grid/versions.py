"""The version of a user's code: the one under which a folder has valid rows, or else a new one."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from decisionsim.common.contents import ABSENT, text_digest
from decisionsim.contract.code.freezing import Collected
from decisionsim.contract.code.frozen import WORKING_FOLDER, Code
from decisionsim.contract.code.source_digest import reachable, source_digest
from decisionsim.contract.compiled_model import version_of
from decisionsim.contract.params import Params
from decisionsim.grid.grids import Request
from decisionsim.store import discovered
from decisionsim.store.coverage import Index
from decisionsim.store.folder import Folder
from decisionsim.store.input_digests import present_digest
from decisionsim.store.plan import GROUPS, Plan

QUICK_SECONDS = 60
"""Rows that differ are superseded unasked if they took less CPU time."""


def frozen_code(target: str, kind: type, frozen: Collected) -> Code:
    """A user's code, with the version that it has in a new folder."""
    code = Code(target, "", frozen.sources, places=frozen.places | {WORKING_FOLDER: os.getcwd()})
    basis = _basis(target, frozen, frozen.reads)
    return code._replace(
        version=f"{version_of(kind)}+{basis[:12]}",
        basis=basis,
        reads={discovered.label_of(path, code): digest for path, digest in frozen.reads.items()},
    )


def _basis(target: str, frozen: Collected, reads: Mapping[str, str]) -> str:
    named = sorted((os.path.basename(path), digest) for path, digest in reads.items())
    return text_digest(repr([target, source_digest(frozen.kept), named, frozen.live]))


class Versions:
    """Reads ``folder`` only once it is asked about a user's code."""

    def __init__(self, folder: Folder, request: Request) -> None:
        self._folder, self._old_rows = folder, request.settings.old_rows
        self._is_remote = request.backend_values.get("name") != "local"

    @cached_property
    def plans(self) -> list[Plan]:
        """The folder's plans, oldest first."""
        return self._folder.plans(skip_damaged=True) if self._folder.exists() else []

    @cached_property
    def _discovered(self) -> discovered.Discovered:
        return self._folder.discovered()

    @cached_property
    def _places(self) -> dict[str, str]:
        records = self._folder.records(discovered.PLACES)
        return {label: place for record in records for label, place in record.items()}

    def describe(self, plan: Plan) -> None:
        """Give the plan's tasks the outputs that the folder has learnt."""
        if self.plans:
            self._discovered.describe(plan)

    def settled(self, code: Code, kind: type[Params], frozen: Collected) -> Code:
        """``code`` with the version of its latest valid rows, or else with one that has none."""
        if not self.plans and not self._folder.exists():
            return code
        for candidate in self._stored(code, kind, frozen):
            if not (self._changed(candidate) or self._is_refuted(candidate)):
                return candidate
        while (changed := self._changed(code)) or self._is_refuted(code):
            later = text_digest(repr([code.version, changed]))[:12]
            code = code._replace(version=f"{code.version.partition('+')[0]}+{later}")
        return code

    def _changed(self, code: Code) -> list[tuple[str, str]]:
        """The inputs that this version's rows found otherwise, with their present digests."""
        return [
            (label, present)
            for label, digests in sorted(self._discovered.inputs(code).items())
            if digests != {present := self._present(label, code)}
        ]

    def _present(self, label: str, code: Code) -> str:
        """A file that only a cluster's nodes can see is as one of them saw it last."""
        digest = present_digest(discovered.place_of(label, code, self._places))
        is_unseen = digest == ABSENT and self._is_remote and "@" in label
        return self._discovered.last_seen[label] if is_unseen else digest

    def _is_refuted(self, code: Code) -> bool:
        """Whether its rows did not come out again, and are to be computed anew."""
        verdict = self._discovered.verdict(code)
        if verdict.state != "differ" or self._old_rows != "auto":
            return verdict.state == "differ" and self._old_rows == "recompute"
        return not verdict.is_other_cpu and self._seconds_spent(code) < QUICK_SECONDS

    def _seconds_spent(self, code: Code) -> float:
        """On this version's cells in all plans, by the seconds of the shards that hold them."""
        ids = [np.empty(0, np.uint64)]
        for plan in self.plans:
            names = {name for name, each in plan.code.items() if each.key == code.key}
            is_own = np.array([block.code in names for block in plan.parts.blocks])
            is_own = np.r_[is_own[plan.parts.order], False]
            ids += [plan.cells["id"][is_own[plan.cells[group]]] for group in GROUPS]
        index = Index(np.concatenate(ids))
        return sum(
            origin["seconds"] * float((index.find(shard.spans["cell"]) >= 0).mean())
            for shard in self._folder.shards()
            for origin in shard.origins
        )

    def _stored(self, code: Code, kind: type[Params], frozen: Collected) -> Iterator[Code]:
        for plan in reversed(self.plans):
            for key, old in plan.code.items():
                if old.target != code.target or not old.version.startswith(f"{version_of(kind)}+"):
                    continue
                is_same = old.basis == code.basis
                if is_same or (not old.basis and _is_unchanged(plan, key, kind, frozen)):
                    yield code._replace(version=old.version)
                elif written := self._discovered.written(old):
                    # What it seemed to read when it was planned has proved to be its own output.
                    labels = {path: discovered.label_of(path, code) for path in frozen.reads}
                    reads = {
                        path: old.reads[label] if label in written else frozen.reads[path]
                        for path, label in labels.items()
                        if label not in written or label in old.reads
                    }
                    if _basis(code.target, frozen, reads) == old.basis:
                        yield code._replace(version=old.version, basis=old.basis, reads=old.reads)


def _is_unchanged(plan: Plan, key: str, kind: type[Params], frozen: Collected) -> bool:
    """Whether the rows of a format 1 plan can be vouched for.

    It kept fewer sources, and nothing about the files behind them; those must be older than it.
    Nor did it supply a ``seed``, or look inside a ``Path`` that the task did not parse.
    """
    old = plan.code[key].sources
    unknown = [place for file, place in frozen.places.items() if file not in old]
    if not _are_older([*unknown, *frozen.reads], plan.created):
        return False
    then = {file: old.get(file, text) for file, text in frozen.sources.items()}
    if source_digest(reachable(then, frozen.roots)) != source_digest(frozen.kept):
        return False
    paths, parsed = _path_keys(kind), {None, *map(plan.file_label, plan.files)}
    return all(
        all(part.values.get(name) in parsed for name in paths)
        and (part.code != key or "seed" not in part.values.keys() - kind.fields().keys())
        for part in plan.parts
    )


def _path_keys(kind: type[Params]) -> set[str]:
    kinds = [kind, *getattr(kind, "agents", ()), *getattr(kind, "envs", ())]
    return {name for each in kinds for name, field in each.fields().items() if field.type is Path}


def _are_older(paths: Iterable[str], nanoseconds: int) -> bool:
    return all(os.path.exists(path) and os.stat(path).st_ctime_ns < nanoseconds for path in paths)
