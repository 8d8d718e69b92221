"""A driver's record of what workers learn about a user's code, which must not contradict itself."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from decisionsim.common.contents import ABSENT, WRITTEN
from decisionsim.common.errors import RunError
from decisionsim.contract.code.frozen import Code
from decisionsim.contract.code.input_watch import VARIABLE, variable_digests
from decisionsim.contract.returned import Columns, widened
from decisionsim.engine import shared_files
from decisionsim.engine.messages import Answer, Batch
from decisionsim.store import discovered
from decisionsim.store.discovered import Discovered
from decisionsim.store.folder import Folder
from decisionsim.store.plan import Plan

PATIENCE_SECONDS = 2.0
SHARED_FILES = 5
"""Of those that several replicates write, so many are named."""

Read = tuple[str, str, str]
"""A key of ``Plan.code``, the name of an input that it used, and the input's digest."""


class Ledger:
    def __init__(self, folder: Folder, plan: Plan, known: Discovered | None = None) -> None:
        self._folder, self._plan = folder, plan
        self.known = known or folder.discovered()
        self.known.describe(plan)
        self._variables = plan.variables or variable_digests()
        self._first_writer: dict[str, tuple[int, int]] = {}

    def for_plan(self, plan: Plan) -> "Ledger":
        """The same record, for the code of another plan in the folder."""
        return Ledger(self._folder, plan, self.known)

    def add(self, records: Sequence[Mapping[str, Any]]) -> None:
        """Store what has been learnt, if there is anything."""
        for record in records:
            self.known.add(record)
        if records:
            self._folder.add_record(discovered.KIND, records)

    def news(self, reads: Sequence[Read]) -> Iterator[tuple[Code, str, str, str]]:
        """The code, label, path and digest of each read that is not on record like this."""
        for name, path, digest in reads:
            if path.startswith(VARIABLE) and digest != self._variables.get(path, ABSENT):
                continue  # a job or the code itself set it, so the next command could not compare
            for code in self._sharing(self._plan.code[name]):
                label = discovered.label_of(path, code)
                if self.known.digests(code, label).isdisjoint((digest, WRITTEN)):
                    yield code, label, path, digest

    def refuse_changed(self, reads: Sequence[Read]) -> None:
        """Raises ``RunError`` if an input is not as earlier rows found it."""
        for code, label, _, digest in self.news(reads):
            if self.known.digests(code, label) and digest != WRITTEN:
                self.add([{"code": code.key, "changed": {label: digest}}])
                raise RunError(
                    f"{discovered.in_words(label)}, which {code.target} reads, has changed since "
                    "this plan began. Repeat the sweep's command to use it as it is now"
                )

    def note_reads(self, reads: Sequence[Read]) -> None:
        """Record new inputs, and refuse changed ones."""
        news: dict[str, dict[str, str]] = {}
        places = {}
        for read in reads:
            self.refuse_changed([read])
            for code, label, path, digest in self.news([read]):
                self.known.add({"code": code.key, "reads": {label: digest}})
                news.setdefault(code.key, {})[label], places[label] = digest, path
        if news:
            self._folder.add_record(discovered.PLACES, places)
            self.add([{"code": key, "reads": each} for key, each in news.items()])

    def note_written(self, written: Sequence[shared_files.Write]) -> None:
        """Record the files that a second replicate has now written."""
        for task, name, replicate in written:
            is_second = self._first_writer.setdefault(name, replicate) != replicate
            known = self.known.shared.get(key := self._plan.code[task].key, set())
            if is_second and len(known) < len({*known, name}) <= SHARED_FILES:
                self.add([{"code": key, "shared": [name]}])

    def shared_file_notes(self) -> list[str]:
        """A line for each task whose replicates write the same files."""
        codes = (code for code in self._plan.code.values() if code.key in self.known.shared)
        return [shared_files.in_words(x.title, sorted(self.known.shared[x.key])) for x in codes]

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
        if records:
            self.add(records)
            self.known.describe(self._plan)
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
        """Note a batch that has been handed out."""
        if self._is_learning:
            self._sent[id(batch)] = None

    def add(self, batch: Batch, answer: Answer) -> None:
        """Hold an answer until its turn."""
        self._sent[id(batch)] = batch, answer
        self._patience = min(self._patience, time.monotonic() + PATIENCE_SECONDS)

    def ready(self, *, now: bool) -> Iterator[tuple[Batch, Answer]]:
        """The answers whose turn has come; with ``now``, all of them."""
        for key, pair in list(self._sent.items()):
            if pair:
                del self._sent[key]
                yield pair
            elif self._is_learning and not now and time.monotonic() < self._patience:
                return
