"""What a driver has still to do, by the folder's shards and by its own failures."""

from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Ints
from decisionsim.engine import targets
from decisionsim.engine.batches import Batcher
from decisionsim.engine.work_share import Share
from decisionsim.store import failures
from decisionsim.store.coverage import Coverage, distinct, spans_of
from decisionsim.store.failures import Failed, Failure
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.plan import Plan, cell_name
from decisionsim.store.shards import Shard


class Remaining(NamedTuple):
    ready: Coverage  # its holes can be run now
    waiting: int  # replicates that read rows which are not there yet
    untried: list[Failed]  # replicates that have just proved pointless
    has_rows: Bools


class Survey:
    """One look at a folder. What lies outside ``share``, if there is one, is left to others."""

    def __init__(
        self, folder: Folder, plan: Plan, share: Share | None, failed: list[Failed]
    ) -> None:
        self._folder, self._plan, self._share = folder, plan, share
        self._failed = share.inherited + failed if share else failed
        self._ids: Ints = plan.cells["id"]
        self._found: list[Shard] = folder.shards(verify=share is None)
        folder.set_damaged_aside()
        self._counts = targets.to_run(plan, self._found, self._failed)
        self._spans = all_spans(self._found)
        if share:
            self._spans = np.concatenate([self._spans, share.stored])
        self._stored = Coverage(self._ids, self._counts, self._spans)

    @property
    def is_complete(self) -> bool:
        """Whether the folder has every row of the plan."""
        return not len(self._stored.cell)

    def remaining(
        self, batcher: Batcher, under_way: list[tuple[int, int, int]], given_up: dict[int, Failure]
    ) -> Remaining:
        """``batcher`` is given the rows that the remaining cells read."""
        ids, counts = self._ids, self._counts
        cell, start, stop = np.array(under_way, np.int64).reshape(-1, 3).T
        settled = [spans_of(ids[cell], start, stop), failures.spans(self._failed)]
        if self._share is not None:
            others = Coverage(ids, counts, self._share.spans)
            settled.append(spans_of(ids[others.cell], others.start, others.stop))
        spans, holes = np.concatenate([self._spans, *settled]), self._stored
        if any(map(len, settled)):
            holes = Coverage(ids, counts, spans)

        waiting = batcher.read_needs(distinct(np.r_[holes.cell, cell]), self._found)
        pointless = given_up | self._with_failed_inputs(waiting, given_up)
        untried = [
            Failed(int(ids[row]), int(holes.start[at]), int(holes.stop[at]), pointless[row])
            for at in np.flatnonzero(np.isin(holes.cell, list(pointless)))
            for row in [int(holes.cell[at])]
        ]
        later = int(holes.missing[list(waiting.keys() - pointless.keys())].sum())
        if waiting or pointless:
            counts = counts.copy()
            counts[[*waiting, *pointless]] = 0
            holes = Coverage(ids, counts, spans)
        return Remaining(holes, later, untried, self._stored.done > 0)

    def unsettled(self, untried: list[Failed]) -> Coverage:
        """Its holes have neither a row nor a failure."""
        if not (failed := self._failed + untried):
            return self._stored
        spans = np.concatenate([self._spans, failures.spans(failed)])
        return Coverage(self._ids, self._counts, spans)

    def _with_failed_inputs(
        self, waiting: dict[int, int], given_up: dict[int, Failure]
    ) -> dict[int, Failure]:
        """A cell fails with a replicate that it reads. If that is merely missing, it waits."""
        if not waiting:
            return {}
        # Slurm ran the inputs in other tasks. Any other driver tries them again itself.
        known = self._failed if self._share is None else self._folder.failures() + self._failed
        first = {cell: (0, failure) for cell, failure in given_up.items()}
        for cell, start, _, failure in reversed(failures.standing(known, self._ids, self._stored)):
            first[cell] = start, failure
        found = {}
        for cell in sorted(waiting):  # a cell comes after those that it reads
            for source, count, _ in self._plan.needs[cell]:
                if source in first and first[source][0] < count:
                    number, cause = first[source]
                    which = f"replicate {number} of cell {cell_name(self._ids[source])}"
                    found[cell] = Failure(
                        f"a cell that it reads failed: {cause.message}",
                        f"It reads {which}:\n{cause.traceback}",
                        "untried",
                    )
                    first[cell] = 0, found[cell]
                    break
        return found
