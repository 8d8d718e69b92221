"""Computing replicates of users' code again, and comparing them with their stored rows.

Before a driver adds to stored rows, a sample of them must come out again. An output that differs
is tried once more, in a new process. If it differs between those two computations as well, it is
not repeatable and says nothing. Otherwise the rows are out of date.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.cli import counted
from decisionsim.common.contents import WRITTEN
from decisionsim.common.errors import RunError
from decisionsim.common.privacy import Redactor
from decisionsim.contract.code.frozen import Code
from decisionsim.contract.values import show
from decisionsim.engine import check_sample
from decisionsim.engine.batches import Batcher
from decisionsim.engine.check_sample import Sample, StoredReplicate, users_code
from decisionsim.engine.input_ledger import Ledger, Read
from decisionsim.engine.messages import Answer, Batch, Piece, Refusal, Result
from decisionsim.engine.row_comparison import Row, differing, row_digest, rows_of
from decisionsim.engine.worker_state import Death
from decisionsim.store.discovered import Verdict, in_words
from decisionsim.store.labels import Labels
from decisionsim.store.plan import Plan
from decisionsim.store.shards import integers

BATCH_SECONDS = 1.0
BATCH_REPLICATES = 1_000
PATIENCE_SECONDS = 10.0
"""Beyond what a replicate took before, which may have left its set-up to an earlier one."""
NEW_REPLICATES = 2
"""Of each model, computed twice in its first run."""
SEARCHED_RESULTS = 50
SHOWN_INPUTS = 5
REMEDY = (
    "Repeat the sweep's command with old_rows=recompute to compute them anew, or with "
    "old_rows=keep if they are good"
)


class RowsDiffer(RunError):
    """Stored rows did not come out again. The folder has the verdict."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}. No row was added or removed. {REMEDY}")
        self.finding = finding


class CheckBatch(NamedTuple):
    """Replicates for one worker, which starts none after ``seconds``."""

    probes: Sequence[StoredReplicate]
    seconds: float
    is_retest: bool = False

    def batch(self, batcher: Batcher) -> Batch:
        """Its code knows no columns, as other ones are a difference and no error."""
        pieces = [Piece(x.cell, x.replicate, x.replicate + 1, 1) for x in self.probes]
        batch = batcher.batch(pieces, self.seconds, dict(enumerate(x.needed for x in self.probes)))
        return batch._replace(
            code={name: code._replace(columns=None) for name, code in batch.code.items()},
            timeout=PATIENCE_SECONDS + 4 * max(probe.seconds for probe in self.probes),
            is_check=True,
            is_retest=self.is_retest,
        )


class _Again(NamedTuple):
    """A replicate that has been computed again."""

    probe: StoredReplicate
    row: Row
    result: Result

    @property
    def is_other_cpu(self) -> bool:
        """Whether it may be. Before format 3, only the host was recorded."""
        return any(
            x["cpu"] != self.result.cpu if x.get("cpu") else x.get("host") != self.result.host
            for x in self.probe.origins
        )

    def differs_from(self, row: Row) -> set[str]:
        return differing(row, self.row, is_other_cpu=self.is_other_cpu)


class Checker:
    """``run`` computes checks side by side. ``notes`` are lines for the user."""

    def __init__(
        self, plan: Plan, ledger: Ledger, run: Callable[[list[Batch]], list[Answer]]
    ) -> None:
        self._plan, self._ledger, self._run = plan, ledger, run
        self._known = ledger.known
        self._untried = {
            name
            for name, code in plan.code.items()
            if code.is_users and code.key not in self._known.unrepeatable and plan.check != 0
        }
        self._new: dict[tuple[str, ...], list[StoredReplicate]] = {}
        self._searched, self._worked = 0, 0.0  # results with such rows, and their seconds
        self._reads: list[Read] = []
        self._obstacle = ""  # why a replicate could not be computed
        self.notes: list[str] = []

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self._plan, {})

    def check_stored(self, sample: Sample) -> None:
        """Raises ``RowsDiffer`` if they do, now or by a verdict that this check does not lift."""
        for plan, own in sample.earlier:
            other = Checker(plan, self._ledger.for_plan(plan), self._run)
            other.check_stored(own)
            self.notes += other.notes
        # The first replicate may import and compile, which is not counted against the others.
        first, rest = sample.probes[:1], sample.probes[1:]
        again = self._computed([CheckBatch(first, PATIENCE_SECONDS)] if first else [])
        again += self._computed(list(_batched(rest)) if again else [])
        self._ledger.refuse_changed(self._reads)
        if suspects := [each for each in again if self._differences(each)]:
            self._retest(suspects, again)
        verdicts = {name: self._verdict(name, again) for name in sample.names}
        self._ledger.add(
            [
                {"code": self._plan.code[name].key, "verdict": verdict._asdict()}
                for name, verdict in verdicts.items()
                if verdict != self._known.verdict(self._plan.code[name])
            ]
        )
        if findings := [x.message for x in verdicts.values() if x.state == "differ"]:
            raise RowsDiffer(". ".join(dict.fromkeys(findings)))
        self._note_reads()
        compared = [x for x in again if (x.row.keys() | x.probe.stored) - self._left_out(x.probe)]
        checked = {name for each in compared for name in self._code(each.probe)}
        self._untried -= checked
        self._describe(len(compared), set(sample.names) - checked, verdicts.values(), bool(again))

    def _describe(
        self, count: int, unchecked: set[str], verdicts: Iterable[Verdict], has_computed: bool
    ) -> None:
        if any(verdict.state == "kept" for verdict in verdicts):
            self.notes.append("Stored rows that do not come out again are kept, as you declared.")
        elif count:
            self.notes.append(f"Checked: {counted(count, 'stored replicate')} came out the same.")
        if unchecked and self._plan.check != 0:
            too_slow = "none is quick enough; a setting such as check=5m allows more time"
            reason = "no output repeats" if has_computed and not count else too_slow
            targets = _targets(self._plan.code[name] for name in unchecked)
            self.notes.append(
                f"No stored replicate of {targets} was checked: {self._obstacle or reason}."
            )

    def _code(self, probe: StoredReplicate) -> dict[str, Code]:
        return users_code(self._plan, probe.cell)

    def _left_out(self, probe: StoredReplicate) -> set[str]:
        known = self._known.unrepeatable
        return set().union(*(known.get(code.key, ()) for code in self._code(probe).values()))

    def _differences(self, again: _Again) -> set[str]:
        """Those that count: in outputs that repeat, and not such as the user has vouched for."""
        if not (names := again.differs_from(again.probe.stored)):
            return names
        key, digest = again.probe.key(self._plan), self._digest(again)
        verdicts = map(self._known.verdict, self._code(again.probe).values())
        is_kept = any(x.state == "kept" and x.rows.get(key) == digest for x in verdicts)
        return set() if is_kept else names - self._left_out(again.probe)

    def _digest(self, again: _Again) -> str:
        return row_digest(again.row, self._left_out(again.probe))

    def _computed(self, checks: Sequence[CheckBatch]) -> list[_Again]:
        found = []
        answers = self._run([each.batch(self._batcher) for each in checks]) if checks else ()
        for check, answer in zip(checks, answers, strict=True):
            if isinstance(answer, Refusal):
                self._obstacle = answer.reason
            elif isinstance(answer, Death):
                is_slow = answer.cause == "timeout"
                self._obstacle = "it now takes longer" if is_slow else "it now ends its worker"
            else:
                self._reads += answer.reads
                for _, failure in answer.failures[:1]:
                    self._obstacle = f"it now fails with {failure.message}"
                rows, ids = _rows_by_key(answer), self._plan.cells["id"]
                for probe in check.probes:
                    if (row := rows.get((int(ids[probe.cell]), probe.replicate))) is not None:
                        found.append(_Again(probe, row, answer))
        return found

    def _retest(self, suspects: list[_Again], again: list[_Again]) -> None:
        """In another order, for outputs that depend on what the process did before."""
        chosen = {id(x.probe): x for x in [*suspects[::-1], *again[: check_sample.FEWEST]]}
        seconds = PATIENCE_SECONDS + sum(each.probe.seconds for each in chosen.values())
        check = CheckBatch([each.probe for each in chosen.values()], seconds, is_retest=True)
        pairs = ((x, chosen[id(x.probe)].row) for x in self._computed([check]))
        found = [(each.probe, each.differs_from(row)) for each, row in pairs]
        self._note_unrepeatable([pair for pair in found if pair[1] - self._left_out(pair[0])])

    def _note_unrepeatable(self, found: Iterable[tuple[StoredReplicate, set[str]]]) -> None:
        outputs: dict[str, set[str]] = {}
        for probe, names in found:
            for name in self._code(probe):
                outputs.setdefault(name, set()).update(names - self._left_out(probe))
        codes = self._plan.code
        self._ledger.add(
            [{"code": codes[name].key, "unrepeatable": sorted(x)} for name, x in outputs.items()]
        )
        if new := sorted(set[str]().union(*outputs.values())):
            targets = _targets(codes[name] for name, own in outputs.items() if own)
            self.notes.append(
                f"Not repeatable, and so left out of later checks: {', '.join(new)} of "
                f"{targets}. A replicate gave other values in another process. Unless they are "
                "timings or the like, look for a generator without a seed, or for state that one "
                "call leaves to the next."
            )

    def _verdict(self, name: str, again: list[_Again]) -> Verdict:
        earlier = self._known.verdict(self._plan.code[name])
        own = [each for each in again if name in self._code(each.probe)]
        wrong = [each for each in own if self._differences(each)]
        verdict, compared = earlier, {each.probe.key(self._plan) for each in own}
        if wrong:
            rows = {
                x.probe.key(self._plan): self._digest(x) for x in (wrong + own)[: check_sample.MOST]
            }
            is_other_cpu = all(each.is_other_cpu for each in wrong)
            verdict = Verdict(
                earlier.number + 1, "differ", self._finding(wrong), rows, is_other_cpu
            )
        elif earlier.state == "differ" and next(iter(earlier.rows)) in compared:
            verdict = Verdict(earlier.number + 1, "agree")
        if verdict.state == "differ" and self._plan.keeps_old_rows:
            verdict = verdict._replace(number=earlier.number + 1, state="kept")
        return verdict

    def _finding(self, wrong: list[_Again]) -> str:
        (probe, row, _), outputs = wrong[0], sorted(self._differences(wrong[0]))
        change = _in_words(probe.stored.get(outputs[0]), row.get(outputs[0]))
        others = f" (and {', '.join(outputs[1:6])} changed too)" if outputs[1:] else ""
        changes = ", ".join(dict.fromkeys(self._changes(wrong[0])))
        return Redactor()(
            f"Stored rows of {_targets(self._code(probe).values())} do not come out again: "
            f"{outputs[0]} {change}{others}, in replicate {probe.replicate} of "
            f"{Labels(self._plan).of(probe.cell)}. "
            + (f"Known changes: {changes}" if changes else "The cause is nothing that is watched")
        )

    def _changes(self, again: _Again) -> Iterator[str]:
        for origin in again.probe.origins:
            for library, then in origin.get("libraries", {}).items():
                if (now := again.result.libraries.get(library, then)) != then:
                    yield f"{library} {then} is now {now}"
        if again.is_other_cpu:
            yield "another machine computed the rows, and may round differently"
        news = list(self._ledger.news(self._reads))
        written = {label for _, label, _, digest in news if digest == WRITTEN}
        for code, label, _, _ in news[:SHOWN_INPUTS]:
            if code in self._code(again.probe).values() and label not in written:
                yield f"it reads {in_words(label)}, which is not on record for those rows"

    def _note_reads(self) -> None:
        """A worker reports each input once, so those of a check must not be lost."""
        reads, self._reads = self._reads, []
        self._ledger.note_reads(reads)

    def note_new(self, batch: Batch, result: Result) -> None:
        """Remember the quickest new rows of each model that was never computed twice."""
        if self._untried.isdisjoint(batch.code):
            return
        self._searched, self._worked = self._searched + 1, self._worked + sum(result.seconds)
        counts = np.subtract(result.reached, [piece.start for piece in batch.pieces])
        seconds = np.where(counts > 0, np.divide(result.seconds, counts.clip(1)), np.inf)
        for at in np.argsort(seconds)[: check_sample.FEWEST].tolist():
            cell, number = batch.pieces[at].cell, result.reached[at] - 1
            code = users_code(self._plan, cell)
            known = self._new.setdefault(tuple(code), []) if self._untried & code.keys() else None
            if known is None or not counts[at]:
                continue
            is_quicker = self._searched <= SEARCHED_RESULTS and known and seconds[at] < known[-1][2]
            if (len(known) < NEW_REPLICATES or is_quicker) and (
                row := _row_of(result, batch.cells.cells["id"][at], number)
            ):
                needed = batch.cells.needed.get(at, ())
                origin = {"cpu": result.cpu}
                known.append(
                    StoredReplicate(cell, number, float(seconds[at]), row, needed, [origin])
                )
                known[:] = sorted(known, key=lambda probe: probe.seconds)[:NEW_REPLICATES]

    def check_new(self, workers: int) -> None:
        """Compute those rows in another process. Of two workers, one did not compute them."""
        times = min(workers, 2)
        room = self._plan.check or max(
            check_sample.SECONDS, check_sample.SHARE_OF_NEW_WORK * self._worked
        )
        probes: list[StoredReplicate] = []
        # A further process is not worth its start for methods that one of our tasks compiles.
        models = [
            x for names, x in self._new.items() if times > 1 or self._plan.tasks.keys() & names
        ]
        for probe in filter(None, chain(*zip_longest(*models))):
            limit = room if probes else max(room, check_sample.SLOWEST_SECONDS)
            if times * probe.seconds <= limit:
                probes.append(probe)
                room -= times * probe.seconds
        if probes:
            seconds = PATIENCE_SECONDS + sum(probe.seconds for probe in probes)
            checks = [CheckBatch(probes[::step], seconds, times == 1) for step in (1, -1)[:times]]
            again = self._computed(checks)
            self._note_reads()
            self._note_unrepeatable((x.probe, x.differs_from(x.probe.stored)) for x in again)


def _batched(probes: Sequence[StoredReplicate]) -> Iterator[CheckBatch]:
    seconds = np.array([max(x.seconds, BATCH_SECONDS / BATCH_REPLICATES) for x in probes])
    numbers = ((seconds.cumsum() - seconds) / BATCH_SECONDS).astype(int)
    for number in np.unique(numbers):
        own = [probes[at] for at in np.flatnonzero(numbers == number).tolist()]
        yield CheckBatch(own, max(check_sample.SECONDS, 1.5 * sum(probe.seconds for probe in own)))


def _rows_by_key(result: Result) -> dict[tuple[int, int], Row]:
    rows: dict[tuple[int, int], Row] = {}
    for table in result.tables.values():
        keys = zip(table["cell_id"].to_pylist(), table["replicate"].to_pylist(), strict=True)
        rows |= dict(zip(keys, rows_of(table), strict=True))
    return rows


def _row_of(result: Result, cell_id: Any, replicate: int) -> Row | None:
    for table in result.tables.values():
        is_it = (integers(table["cell_id"]) == cell_id) & (
            integers(table["replicate"]) == replicate
        )
        if is_it.any():
            return rows_of(table.slice(int(is_it.argmax()), 1))[0]
    return None


def _in_words(then: Any, now: Any) -> str:
    """Text is not quoted, since the verdict is stored and it may be a secret."""
    if isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            return f"was {len(then):,} long and is now {len(now):,} long"
        then, now = next(pair for pair in zip(then, now, strict=True) if pair[0] != pair[1])
    if isinstance(then, str | bytes | list) or isinstance(now, str | bytes | list):
        return "has changed"
    return f"was {show(then)} and is now {show(now)}"


def _targets(codes: Iterable[Code]) -> str:
    return " and ".join(sorted({code.title for code in codes}))
