"""The driver against simulated workers, which meet every kind of trouble in a random order."""

import contextlib
import os
import pty
import random
import subprocess
import sys
import tempfile

import pyarrow as pa
import pytest
from support import plan

from decisionsim.engine import driver
from decisionsim.engine.messages import Batch, Result
from decisionsim.engine.progress import Progress
from decisionsim.engine.schedule import Schedule
from decisionsim.engine.signals import Stop
from decisionsim.engine.stalls import StallMonitor
from decisionsim.engine.worker_state import STATE_BYTES, Call, Death, Running, WorkerState
from decisionsim.store.failures import Failure
from decisionsim.store.folder import Folder, all_spans

CELLS, REPLICATES = 6, 20


class SimulatedPool:
    """``fate`` says what becomes of some replicates: raise, die, slow or hang."""

    def __init__(self, chance, fate, timeout):
        self.chance, self.fate, self.timeout = chance, fate, timeout
        self.size = chance.randint(1, 4)
        self.workers, self.interrupted = {}, {}
        self.has_lost_a_node = False
        self.quiet = self.steps = 0
        self.hanging_at_the_end = None

    def has_room(self):
        return len(self.workers) < self.size

    def submit(self, batch):
        assert self.has_room() and batch.pieces
        self.workers[id(batch)], self.quiet = (batch, self.work(batch)), 0

    def interrupt(self, batch, call):
        self.interrupted[id(batch)] = call

    def collect(self, timeout):
        self.steps, self.quiet = self.steps + 1, self.quiet + 1
        assert self.steps < 20_000, "the driver goes round in circles"
        if self.quiet > 200:  # nothing but hangs is left, so they may end
            self.hanging_at_the_end = self.hanging_at_the_end or self.on_end()
        batch, steps = self.chance.choice(list(self.workers.values()))
        news = next(steps)
        if not self.has_lost_a_node and self.chance.random() < 0.02:
            self.has_lost_a_node, news = True, Death("the node was lost")
        if not isinstance(news, Running):
            del self.workers[id(batch)]
            self.interrupted.pop(id(batch), None)
        yield batch, news

    def work(self, batch):
        reached, rows, failures = [p.start for p in batch.pieces], [], []
        is_late = False
        for at, piece in enumerate(batch.pieces):
            while reached[at] < piece.stop and not is_late:
                size = 1 if piece.singly else piece.chunk
                call = Call(piece.cell, reached[at], min(piece.stop, reached[at] + size))
                numbers = range(call.start, call.stop)
                fates = {self.fate.get((call.cell, number)) for number in numbers}
                if "die" in fates:
                    yield Death("signal Killed", call=call)
                waits = self.chance.randint(1, 3) if "slow" in fates else 0
                while waits > 0 or ("hang" in fates and not self.hanging_at_the_end):
                    waits, is_late = waits - 1, True
                    yield Running(call, 1e6)
                    if self.interrupted.get(id(batch)) == call:
                        yield Death("signal Killed", "interruption", call)
                    if self.timeout and "hang" in fates:
                        yield Death("signal Killed", "timeout", call)
                for number in numbers:
                    if self.fate.get((call.cell, number)) == "raise":
                        failures.append((Call(call.cell, number, number + 1), Failure("raised")))
                    else:
                        rows.append({"cell_id": batch.cells[at].id, "replicate": number})
                reached[at], is_late = call.stop, is_late or self.chance.random() < 0.1
        schema = pa.schema({"cell_id": pa.uint64(), "replicate": pa.int64()})
        tables = {"toy": pa.Table.from_pylist(rows, schema)} if rows else {}
        seconds = [1e-3 * (n - p.start) for n, p in zip(reached, batch.pieces, strict=True)]
        yield Result(tables, reached, seconds, failures, "here")

    def close(self):
        assert not self.workers


@pytest.fixture(scope="module")
def made():
    return plan(f"task=toy env.site=range({CELLS}) replicates={REPLICATES}")


@pytest.mark.parametrize("seed", range(20))
def test_each_replicate_is_stored_once_or_fails_alone(made, seed, monkeypatch):
    monkeypatch.setattr(driver, "WATCH_SECONDS", 0)
    chance = random.Random(seed)
    every = [(cell, number) for cell in range(CELLS) for number in range(REPLICATES)]
    kinds = ["raise", "die", "slow"] if seed % 2 else ["raise", "die"]
    fate = {each: chance.choice(kinds) for each in chance.sample(every, 12)}
    fate |= dict.fromkeys(chance.sample(every, 2), "hang")
    made.timeout = chance.choice([None, 10.0])
    folder, pool = Folder("out"), SimulatedPool(chance, fate, made.timeout)
    run = driver.Driver(folder, made, lambda: pool, Stop())
    pool.on_end = lambda: [run.computed]
    run.run()

    row = {cell_id: at for at, cell_id in enumerate(made.cells["id"].tolist())}

    def replicates(spans):
        return sorted((row[span[0]], n) for span in spans for n in range(span[1], span[2]))

    fatal = ("raise", "die", "hang") if made.timeout else ("raise", "die")
    bad = sorted(each for each, what in fate.items() if what in fatal)
    assert run.finished and replicates(folder.failures()) == bad
    assert replicates(all_spans(folder.shards()).tolist()) == sorted(set(every) - set(bad))
    if not made.timeout and "slow" not in kinds:  # a slow replicate may wait behind a hang
        assert pool.hanging_at_the_end == [len(every) - len(bad) - 2]


def test_the_progress_line_says_when_a_worker_compiles(capsys, monkeypatch):
    with tempfile.TemporaryFile() as file:
        file.truncate(STATE_BYTES)
        board = WorkerState(file.fileno())
        flights = StallMonitor(Schedule([0]), waits_for_first=False)
        batch, progress = Batch([], [], 1.0, {}, {}), Progress()
        monkeypatch.setattr(progress, "_is_inline", True)
        flights.start(batch, is_held_work=False)
        for change, shown in ((board.pause, "; compiling"), (board.resume, "; about 9.0 s left")):
            board.begin()
            change()
            flights.hear(batch, board.read())
            progress.update(0, 5, 9.0, is_compiling=flights.is_compiling)
            assert shown in capsys.readouterr().out


@pytest.mark.long
def test_a_first_run_in_a_terminal_says_that_it_compiles():
    ours, theirs = pty.openpty()
    env = os.environ | {"DECISIONSIM_CACHE_DIR": "empty", "TERM": "xterm", "COLUMNS": "200"}
    words = [sys.executable, "-m", "decisionsim.sweep", "backend.workers=1", "out=out"]
    with subprocess.Popen(words, env=env, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # the sweep has ended
            while b"compiling" not in shown and (more := os.read(ours, 4096)):
                shown += more
        process.terminate()
        os.close(ours)
    assert b"compiling" in shown
