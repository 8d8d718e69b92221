from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decisionsim.backends import allocation
from decisionsim.backends.slurm.shares import share
from decisionsim.engine import writer
from decisionsim.engine.messages import Result
from decisionsim.engine.schedule import Schedule
from decisionsim.store.coverage import SPAN, Coverage, spans_of
from decisionsim.store.folder import Folder

counts = st.lists(st.integers(0, 30), min_size=1, max_size=6)
spans = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 35), st.integers(1, 12)), max_size=15)


def replicates(cells, starts, stops):
    return [(int(c), r) for c, a, b in zip(cells, starts, stops, strict=True) for r in range(a, b)]


def coverage_of(counts, spans):
    stored = np.array([(cell, start, start + size) for cell, start, size in spans], SPAN)
    return Coverage(np.arange(len(counts), dtype=np.uint64), np.array(counts), stored), stored


@given(counts, spans)
def test_coverage_agrees_with_sets(counts, spans):
    coverage, stored = coverage_of(counts, spans)
    wanted = {(cell, r) for cell, count in enumerate(counts) for r in range(count)}
    have = [
        pair
        for pair in replicates(stored["cell"], stored["start"], stored["stop"])
        if pair in wanted
    ]
    assert replicates(coverage.cell, coverage.start, coverage.stop) == sorted(wanted - set(have))
    assert coverage.done.sum() == len(set(have))
    assert coverage.has_duplicates == (len(have) > len(set(have)))


@given(counts, spans, st.randoms(use_true_random=False))
def test_the_schedule_hands_out_each_missing_replicate_once(counts, spans, chance):
    coverage, _ = coverage_of(counts, spans)
    schedule, done = Schedule(np.zeros(len(counts), int)), []
    schedule.add(coverage)
    while len(coverage.cell) and (pieces := schedule.take(1.0)):
        # A worker may run out of time anywhere after its first replicate.
        reached = [chance.randint(p.start + (p is pieces[0]), p.stop) for p in pieces]
        done += replicates([p.cell for p in pieces], [p.start for p in pieces], reached)
        schedule.finished(
            pieces, Result({}, reached, [10 ** chance.uniform(-5, 0) for _ in pieces], [], "")
        )
    assert sorted(done) == replicates(coverage.cell, coverage.start, coverage.stop)
    assert not schedule.left.any()


def test_cells_that_run_side_by_side_go_out_input_by_input():
    inputs, handed_out = np.tile([0, 1, 2], 4), []
    schedule = Schedule(inputs)
    schedule.add(coverage_of([5] * len(inputs), [])[0])
    while pieces := schedule.take(1.0):
        handed_out += [int(inputs[piece.cell]) for piece in pieces if piece.start]
        result = Result({}, [piece.stop for piece in pieces], [0.01] * len(pieces), [], "")
        schedule.finished(pieces, result._replace(ran_together=True))
    assert handed_out == [0] * 4 + [1] * 4 + [2] * 4


@given(st.lists(st.integers(1, 50), min_size=1, max_size=20), st.integers(1, 9), st.booleans())
def test_shares_partition_the_work(counts, tasks, whole):
    missing = spans_of(np.arange(len(counts)), 0, counts)
    dealt = np.concatenate(
        [share(missing, tasks, task, whole_cells=whole) for task in range(tasks)]
    )
    assert sorted(replicates(dealt["cell"], dealt["start"], dealt["stop"])) == replicates(
        *zip(*missing.tolist(), strict=True)
    )
    assert not whole or len(dealt) == len(counts)


@pytest.mark.parametrize(
    ("cells", "count", "slack"), [(3000, 50, 1.02), (60, 100, 1.1), (100_000, 1, 1.06)]
)
def test_shares_cost_alike_although_cells_differ_a_thousandfold(cells, count, slack):
    cost, missing = np.resize([1, 1000], cells), spans_of(np.arange(cells), 0, count)
    shares = [share(missing, 8, task) for task in range(8)]
    loads = [(cost[each["cell"]] * (each["stop"] - each["start"])).sum() for each in shares]
    assert max(loads) < slack * np.mean(loads)


def test_workers_follow_the_allocation(monkeypatch, tmp_path):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setattr(allocation, "CGROUP", tmp_path)
    assert allocation.workers() == 128
    (tmp_path / "cpu.max").write_text("3200000 100000")
    assert allocation.workers() == 32
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "16")
    assert allocation.workers() == 16
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    assert allocation.workers() == 5


def test_long_batches_are_written_often_enough_to_lose_half_a_minute_at_most(monkeypatch):
    clock, flushed = [0.0], [0.0]
    monkeypatch.setattr(writer, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    shards = writer.Writer(Folder("out"))
    shards.allow_for(18)
    monkeypatch.setattr(Folder, "add_failures", lambda *_: flushed.append(clock[0]))
    for clock[0] in np.arange(0, 200, 0.1):
        shards.fail(None)
        shards.flush_if_due()
    assert 11 < np.diff(flushed).max() < 12.2
