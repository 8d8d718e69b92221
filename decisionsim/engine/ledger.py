"""A driver's record of what workers learn about a user's code, which must not contradict itself."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence

from decisionsim.common.contents import WRITTEN
from decisionsim.common.errors import RunError
from decisionsim.contract.code.frozen import Code
from decisionsim.contract.returned import Columns, widened
from decisionsim.engine.messages import Answer, Batch
from decisionsim.store import learnt
from decisionsim.store.folder import Folder
from decisionsim.store.plan import Plan

PATIENCE_SECONDS = 2.0

Read = tuple[str, str, str]
"""A key of ``Plan.code``, the absolute path of a file that it opened, and the file's digest."""


class Ledger:
    def __init__(self, folder: Folder, plan: Plan) -> None:
        self._folder, self._plan = folder, plan
        self._known = folder.learnt()
        self._known.describe(plan)

    def note_reads(self, reads: Sequence[Read]) -> None:
        """Raises ``RunError`` if a file is not as earlier rows found it."""
        news: dict[str, dict[str, str]] = {}
        places = {}
        for name, path, digest in reads:
            for code in self._sharing(self._plan.code[name]):
                label = learnt.label_of(path, code)
                known = self._known.digests(code, label)
                if digest in known or WRITTEN in known:
                    continue
                if known and digest != WRITTEN:
                    raise RunError(
                        f"{label}, which {code.target} reads, has changed since this plan began. "
                        "Repeat the sweep's command to compute it from the file as it is now"
                    )
                self._known.add({"code": code.key, "reads": {label: digest}})
                news.setdefault(code.key, {})[label], places[label] = digest, path
        if news:
            self._folder.add_record(learnt.PLACES, places)
            self._folder.add_record(learnt.KIND, [{"code": k, "reads": x} for k, x in news.items()])

    def _sharing(self, code: Code) -> list[Code]:
        """A module may keep what it has read, and so pass it to any model that imports it."""
        others = self._plan.code.values()
        return [each for each in others if each is code or each.sources.keys() & code.sources]

    def accepts(self, columns: Mapping[str, Columns]) -> bool:
        """False for rows of a worker that started before the first result, and learnt otherwise."""
        records = []
        for name, found in columns.items():
            code = self._plan.code[name]
            try:
                both = found if code.columns is None else widened(code.columns, found)
            except ValueError:
                return False
            if both != code.columns:
                records.append({"code": code.key, "columns": both})
        for record in records:
            self._known.add(record)
        if records:
            self._folder.add_record(learnt.KIND, records)
            self._known.describe(self._plan)
        return True


class FirstResults:
    """Until outputs are learnt, answers are taken in the order in which their batches went out.

    The first result is then the same for any number of workers, unless it is much the slowest.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._sent: dict[int, tuple[Batch, Answer] | None] = {}
        self._patience = math.inf

    @property
    def _is_learning(self) -> bool:
        learners = (name for name, task in self._plan.tasks.items() if task.get("learns"))
        return any(self._plan.code[name].columns is None for name in learners)

    def expect(self, batch: Batch) -> None:
        if self._is_learning:
            self._sent[id(batch)] = None

    def add(self, batch: Batch, answer: Answer) -> None:
        self._sent[id(batch)] = batch, answer
        self._patience = min(self._patience, time.monotonic() + PATIENCE_SECONDS)

    def ready(self, *, now: bool) -> Iterator[tuple[Batch, Answer]]:
        for key, pair in list(self._sent.items()):
            if pair:
                del self._sent[key]
                yield pair
            elif self._is_learning and not now and time.monotonic() < self._patience:
                return
