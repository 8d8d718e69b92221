"""Slurm tasks' chunks, claims and compaction, run here without Slurm."""

import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TOY, cli

import decisionsim
from decisionsim.backends.slurm import shares
from decisionsim.backends.slurm.claim_files import ClaimFiles, TaskReport
from decisionsim.backends.slurm.stage_snapshot import StageSnapshot
from decisionsim.backends.slurm.task import ArrayTask
from decisionsim.backends.slurm.task_folder import TaskFolder
from decisionsim.backends.slurm.work_stealing import WorkStealer, watched_by
from decisionsim.engine.signals import Stop
from decisionsim.store import rows, shards
from decisionsim.store.coverage import SPAN, Coverage
from decisionsim.store.failures import Failed, Failure
from decisionsim.store.folder import Folder

NOTHING, IDS = np.empty(0, SPAN), np.array([1], np.uint64)
SPANS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30), st.integers(1, 30)), max_size=6)


def members(spans):
    return sorted((cell, n) for cell, start, stop in spans.tolist() for n in range(start, stop))


@given(st.lists(st.integers(1, 200), min_size=1, max_size=40), st.integers(1, 9), st.booleans())
def test_every_replicate_is_in_one_chunk(counts, tasks, whole):
    missing = np.array([(cell, 3, 3 + count) for cell, count in enumerate(counts)], SPAN)
    count = shares.chunk_count(missing, tasks, whole_cells=whole)
    dealt = (shares.share(missing, tasks, task, whole_cells=whole) for task in range(tasks))
    chunks = [chunk for each in dealt for chunk in shares.chunks(each, count, whole_cells=whole)]
    assert len(chunks) == tasks * count and members(np.concatenate(chunks)) == members(missing)


@given(SPANS, SPANS)
def test_whether_spans_are_covered(stored, asked):
    stored, asked = (np.array([(c, a, a + n) for c, a, n in x], SPAN) for x in (stored, asked))
    coverage = Coverage(np.arange(4, dtype=np.uint64), np.full(4, 20), stored)
    lacking = {each for each in members(asked) if each[1] < 20} - set(members(stored))
    assert coverage.lacks_any(asked["cell"].astype(int), asked) == bool(lacking)


def test_a_task_watches_few_others():
    assert sorted(watched_by(2, 5)) == [0, 1, 3, 4] and len(watched_by(7, 10_000)) <= 28


def view():
    Folder("out").create()
    return TaskFolder(Path("out"), Path("out/logs"), StageSnapshot(NOTHING, [], [], []))


@pytest.mark.parametrize("fate", ["busy", "slow", "stopped", "silent"])
def test_only_a_dead_or_slow_tasks_chunk_is_taken(monkeypatch, fate):
    ClaimFiles(Path(), 0, 2).create(2)

    def chunks_of(task):
        return [np.array([(1, n, n + 1)], SPAN) for n in (2 * task, 2 * task + 1)]

    holder, helper = (
        WorkStealer(ClaimFiles(Path(), 0, 2), view(), task, 2, chunks_of, IDS, NOTHING, {})
        for task in (0, 1)
    )
    assert holder.extend(0, IDS[:0], only_own=False)
    holder.report(has_spare=fate == "slow")
    if fate == "stopped":
        holder.release(for_good=False)
    taken, now = [], time.time()
    monkeypatch.setattr("time.time", lambda: now + {"silent": 200}.get(fate, 60))
    while helper.extend(0, IDS[:0], only_own=False):
        taken += members(helper.spans)
        helper.settle(Coverage(IDS, np.array([4]), helper.spans))
    assert [n for _, n in taken] == ([2, 3, 1] if fate == "busy" else [2, 3, 1, 0])
    holder.report(has_spare=False)
    monkeypatch.setattr(holder, "_check_due", 0)
    holder.report(has_spare=False)
    assert holder.is_overtaken == (fate != "busy")


def test_compaction_keeps_every_row_even_for_a_reader_under_way():
    cli(f"sweep {TOY} env.site=0,1 replicates=35 out=out")
    whole, originals = decisionsim.load("out"), Folder("out").shards()
    plan, mine = Folder("out").plans()[0], view()
    table = rows.gather(originals, plan.cells["id"], plan.cells["replicates"], None)[1]
    for shard in originals:
        shard.path.unlink()
    for number, rows_ in enumerate(np.random.default_rng(0).permutation(70).reshape(35, 2)):
        mine.add_shard("toy", table.take(rows_), [], np.empty(0, shards.USAGE))
        mine.add_failures([Failed(1, number, number + 1, Failure("no"))])
        for path in mine.compact():
            path.unlink()
    listed = Folder("out").shards()
    assert len(listed) == 4 + 3 and len(list(Path("out/failures").iterdir())) < 8
    assert sum(each.stop - each.start for each in Folder("out").failures()) == 35
    for path in mine.compact(wholly=True):
        path.unlink()
    assert len(Folder("out").shards()) == 1 and decisionsim.load("out").equals(whole)
    assert rows.gather(listed, plan.cells["id"], plan.cells["replicates"], None)[1].equals(table)


@pytest.mark.parametrize(
    "answers, is_last",
    [
        (["COMPLETING", "COMPLETING", "PENDING"], False),
        (["COMPLETING", None], True),
        (["REQUEUE_HOLD"], False),
        (["COMPLETING"] * 10, True),
    ],
)
def test_a_completing_task_may_be_on_its_way_back(monkeypatch, tmp_path, answers, is_last):
    states, claim_files = iter(answers), ClaimFiles(tmp_path, 0, 1)
    claim_files.create(2)
    claim_files.add_report(0, TaskReport(0.0, "left", False, {}))

    def squeue(*_, **__):
        return "task:0:RUNNING\n" + (f"task:1:{state}\n" if (state := next(states)) else "")

    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "1")
    monkeypatch.setattr("decisionsim.backends.slurm.queue.slurm", squeue)
    monkeypatch.setattr("time.sleep", lambda _: None)
    task = ArrayTask(tmp_path, 0, 2, 1, {}, None, None)
    assert task._is_last(claim_files, Stop()) == is_last and not list(states)
