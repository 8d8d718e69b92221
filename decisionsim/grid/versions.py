"""The version of a user's code: the one under which a folder has valid rows, or else a new one."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from decisionsim.common.contents import files_below, text_digest
from decisionsim.contract.code.freezing import Collected
from decisionsim.contract.code.frozen import WORKING_FOLDER, Code
from decisionsim.contract.code.meaning import meaning, reachable
from decisionsim.contract.code.watch import present_digest
from decisionsim.contract.compiled_model import version_of
from decisionsim.contract.params import Params
from decisionsim.store import learnt
from decisionsim.store.folder import Folder
from decisionsim.store.plan import Plan

_SEEDS_ITSELF = re.compile(r"random\.seed\(|^\w+ = .*(default_rng|RandomState|Random)\(", re.M)


def frozen_code(target: str, kind: type, frozen: Collected, live: str = "") -> Code:
    """``live`` is the digest of what has no source file."""
    code = Code(target, "", frozen.sources, places=frozen.places | {WORKING_FOLDER: os.getcwd()})
    reads = sorted((os.path.basename(path), digest) for path, digest in frozen.reads.items())
    basis = text_digest(repr([target, meaning(frozen.kept), reads, live]))
    return code._replace(
        version=f"{version_of(kind)}+{basis[:12]}",
        basis=basis,
        reads={learnt.label_of(path, code): digest for path, digest in frozen.reads.items()},
    )


class Versions:
    """Reads ``folder`` only once it is asked about a user's code."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @cached_property
    def plans(self) -> list[Plan]:
        return self._folder.plans(skip_damaged=True) if self._folder.exists() else []

    @cached_property
    def _learnt(self) -> learnt.Learnt:
        return self._folder.learnt()

    @cached_property
    def _places(self) -> dict[str, str]:
        records = self._folder.records(learnt.PLACES)
        return {label: place for record in records for label, place in record.items()}

    def settled(self, code: Code, kind: type[Params], frozen: Collected) -> Code:
        if not self.plans and not self._folder.exists():
            return code
        for candidate in self._stored(code, kind, frozen):
            is_doubtful = candidate.unwatched and _has_newer_data(frozen, candidate.unwatched)
            if not (is_doubtful or self._changed(candidate)):
                return candidate
        while changed := self._changed(code):
            later = text_digest(repr([code.version, changed]))[:12]
            code = code._replace(version=f"{code.version.partition('+')[0]}+{later}")
        return code

    def _changed(self, code: Code) -> list[tuple[str, str]]:
        """The files that this version's rows found otherwise, with their present digests."""
        return [
            (label, present)
            for label, digests in sorted(self._learnt.inputs(code).items())
            if digests != {present := present_digest(learnt.place_of(label, code, self._places))}
        ]

    def _stored(self, code: Code, kind: type[Params], frozen: Collected) -> Iterator[Code]:
        for plan in reversed(self.plans):
            for key, old in plan.code.items():
                if old.target != code.target or not old.version.startswith(f"{version_of(kind)}+"):
                    continue
                if old.basis == code.basis:
                    yield code._replace(version=old.version, unwatched=old.unwatched)
                elif not old.basis and _is_unchanged(plan, key, kind, frozen):
                    unwatched = frozen.reads_more and not _path_keys(kind)  # those it parses
                    yield code._replace(
                        version=old.version, unwatched=plan.created if unwatched else 0
                    )


def _is_unchanged(plan: Plan, key: str, kind: type[Params], frozen: Collected) -> bool:
    """Whether the rows of a format 1 plan can be vouched for.

    It kept fewer sources, and nothing about the files behind them; those must be older than it.
    Nor did it seed global generators, or look inside a ``Path`` that the task did not parse.
    """
    old = plan.code[key].sources
    unknown = [place for file, place in frozen.places.items() if file not in old]
    if not _are_older([*unknown, *frozen.reads], plan.created):
        return False
    then = {file: old.get(file, text) for file, text in frozen.sources.items()}
    if meaning(reachable(then, frozen.roots)) != meaning(frozen.kept):
        return False
    if any(map(_SEEDS_ITSELF.search, then.values())):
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


def _has_newer_data(frozen: Collected, nanoseconds: int) -> bool:
    """Near the code, where any file may be one that it opened."""
    folders = {os.getcwd(), *map(os.path.dirname, frozen.places.values())}
    return any(
        os.path.exists(path) and os.stat(path).st_mtime_ns > nanoseconds
        for folder in folders
        for path in files_below(folder)
        if not path.endswith((".py", ".ipynb", ".log", ".out"))
    )


def _are_older(paths: Iterable[str], nanoseconds: int) -> bool:
    return all(os.path.exists(path) and os.stat(path).st_ctime_ns < nanoseconds for path in paths)
