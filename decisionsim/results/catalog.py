"""The current cells of one or more folders, across their plans, and how complete they are."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError
from decisionsim.engine import targets
from decisionsim.store.coverage import Coverage, Index
from decisionsim.store.failures import Standing, standing
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan
from decisionsim.store.superseding import superseded


class Catalog:
    """``ids`` lists the cells. Cell i is row ``row[i]`` of ``plans[plan[i]]``.

    With ``inputs_too``, cells that ran only as another's input are included.
    """

    def __init__(
        self,
        paths: Sequence[str | Path],
        plan: str | Sequence[str] | None = None,
        *,
        inputs_too: bool = False,
        verify: bool = False,
    ) -> None:
        self.folders = [Folder.open(path) for path in paths]
        self.shards = [shard for folder in self.folders for shard in folder.shards(verify=verify)]
        stored = sorted((p for f in self.folders for p in f.plans()), key=lambda p: p.created)
        stored = list({each.id: each for each in stored[::-1]}.values())[::-1]
        if not stored:
            raise InputError(f"{paths[0]} holds no plan: repeat the sweep's command")
        names = [plan] if isinstance(plan, str) else plan or []
        picked = [_pick(name, stored) for each in names for name in each.split(",")]
        self.plans = [each for each in stored if each in picked or not picked]

        count = targets.to_run if inputs_too else targets.asked
        self._failed = [each for folder in self.folders for each in folder.failures()]
        self.wanted = [count(each, self.shards, self._failed) for each in self.plans]
        self.stale = [superseded(each, self.plans) for each in self.plans]
        every = np.concatenate([each.cells["id"] for each in self.plans])
        wanted, stale = np.concatenate(self.wanted), np.concatenate(self.stale)
        current = np.flatnonzero((wanted > 0) & ~stale)
        # Cells keep the order in which they were first planned, and their latest description.
        self.ids = every[current[np.sort(np.unique(every[current], return_index=True)[1])]]
        self.index = Index(self.ids)
        at = self.index.find(every[current])
        self.counts, latest = np.zeros((2, len(self.ids)), np.int64)
        np.maximum.at(self.counts, at, wanted[current])
        np.maximum.at(latest, at, current)
        starts = np.cumsum([0] + [len(each.cells) for each in self.plans])
        self.plan = np.searchsorted(starts, latest, side="right") - 1
        self.row = latest - starts[self.plan]
        self.superseded = len(np.setdiff1d(every[stale & (wanted > 0)], self.ids))

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.ids, self.counts, all_spans(self.shards))

    @cached_property
    def failures(self) -> list[Standing]:
        """The replicates that have failed and are still missing, by position in ``ids``."""
        return standing(self._failed, self.ids, self.coverage)

    @cached_property
    def failed(self) -> Ints:
        """Per cell, the number of replicates that have failed and are still missing."""
        failed = np.zeros(len(self.ids), np.int64)
        for cell, start, stop, _ in self.failures:
            failed[cell] += stop - start
        return failed

    @property
    def totals(self) -> dict[str, int]:
        """In replicates."""
        return {
            "planned": int(self.counts.sum()),
            "done": int(self.coverage.done.sum()),
            "failed": int(self.failed.sum()),
        }

    @property
    def completeness(self) -> str:
        planned, done, failed = self.totals.values()
        if done == planned:
            text = f"Complete: {done:,} replicates in {len(self.ids):,} cells"
        else:
            share = 1000 * done // planned / 10
            text = f"Unfinished: {done:,} of {planned:,} replicates ({share:g} %)"
            text += f", {failed:,} failed" if failed else ""
        if self.superseded:
            text += f"; {self.superseded:,} cells of older code or input are left out"
        return text + "."

    def values(self, cell: int) -> dict[str, Any]:
        return dict(self.plans[self.plan[cell]].values(self.row[cell]))


def _pick(wanted: str, plans: list[Plan]) -> Plan:
    matches = plans[-1:] if wanted == "latest" else [p for p in plans if p.id.startswith(wanted)]
    if len(matches) != 1:
        known = ", ".join(plan.id for plan in plans)
        raise InputError(f"--plan {wanted} does not name one plan: use latest, or one of {known}")
    return matches[0]
