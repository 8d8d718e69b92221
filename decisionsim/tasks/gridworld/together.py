"""The planner's episodes in lock step: a lane plays one episode after another."""

import math
import time

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Records
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Rows
from decisionsim.kernels.jit import kernel
from decisionsim.kernels.lanes import count_bits, lowest_bit
from decisionsim.kernels.records import record
from decisionsim.solvers.lockstep import lockstep_for, new_lockstep
from decisionsim.solvers.planner import SearchSettings, Workspace, new_planners, workspace_bytes
from decisionsim.tasks.gridworld import jobs, planner, play
from decisionsim.tasks.gridworld.jobs import Queue, Slots, Work
from decisionsim.tasks.gridworld.maps import grid_of
from decisionsim.tasks.gridworld.model import ANY_PARTICLE, FOR_LANES

WIDTH = 16
FEW = 4
"""So few searches are faster one after another than in lanes that are mostly idle."""
MAX_WORKSPACE_BYTES = 100_000_000
STEPS_PER_CALL = 20_000_000
"""The kernel returns after about so many, for a look at the clock."""
PROGRESS = record(
    [
        ("started", np.int64),  # jobs
        ("limit", np.int64),  # jobs that may be started
        ("free", np.uint64),  # a bit for each slot without an episode
        ("ready", np.uint64),  # and for each that waits to start its next search
    ]
)

_submit, _wait = lockstep_for(FOR_LANES)


@kernel
def _play(queue: Queue, slots: Slots, lockstep: Records, progresses: Records, steps: int) -> bool:
    """Play on for about ``steps`` simulated turns. Returns whether any work is left."""
    lanes, progress, planners = lockstep[0], progresses[0], slots.planners
    while steps > 0:
        if progress.free and progress.started < progress.limit:
            lane = lowest_bit(progress.free)
            jobs.start(queue, slots, lane, progress.started)
            progress.started += 1
            progress.free ^= uint64(1) << lane
            progress.ready |= uint64(1) << lane
        elif progress.ready:
            lane = lowest_bit(progress.ready)
            progress.ready ^= uint64(1) << lane
            alone = len(slots.slots) - np.int64(count_bits(progress.free)) <= FEW
            depth, rng = planners.status[lane, 0].max_depth, slots.slots[lane].agent_rng
            _submit(queue.game, planners, lanes, lane, depth, rng, alone)
        elif lanes.busy or lanes.finished:
            lane = _wait(queue.game, planners, lanes)
            steps -= planners.status[lane, 0].simulated
            if jobs.move(queue, slots, lane):
                progress.ready |= uint64(1) << lane
            else:
                progress.free |= uint64(1) << lane
        else:
            return False
    return True


def _lanes_that_fit(settings: SearchSettings) -> int:
    each = workspace_bytes(settings, len(ANY_PARTICLE), np.dtype(planner.WORD).itemsize)
    return max(1, min(MAX_WORKSPACE_BYTES // each, WIDTH))


@shared_setup
def _planners(settings: SearchSettings, count: int) -> Workspace:
    return new_planners(settings, ANY_PARTICLE, count, word=planner.WORD)


def _run(work: Work, deadline: float) -> list[Rows]:
    queue, settings = jobs.queue_of(work), jobs.settings_of(work)
    count = _lanes_that_fit(settings)
    slots = jobs.slots_of(_planners(settings, count), queue)
    lockstep = new_lockstep(WIDTH, ANY_PARTICLE)
    progress = np.array([(0, len(queue.jobs), 2**count - 1, 0)], PROGRESS)
    while _play(queue, slots, lockstep, progress, STEPS_PER_CALL):
        if time.perf_counter() > deadline:
            progress["limit"] = progress["started"]
    return jobs.answers(work, queue)


def _size_class(cell: Cell) -> int:
    return _lanes_that_fit(planner.settings_of(cell.agent, cell.env))


def _shortness(cell: Cell) -> tuple[int, int]:
    """Large searches and dense maps start first, and short episodes fill the lanes at the end."""
    return -cell.agent.simulations, -grid_of(cell.inputs["map"]).text.count("#")


def run_together(work: Work, seconds: float) -> list[Rows]:
    deadline = time.perf_counter() + seconds
    answers: list[Rows] = [{}] * len(work)
    most = max(1, play.LOG_TURNS // max(cell.env.max_steps for cell, _ in work) // len(work))
    for positions in jobs.groups(work, _size_class):
        positions.sort(key=lambda position: _shortness(work[position][0]))
        share = [(work[position][0], work[position][1][:most]) for position in positions]
        for position, rows in zip(positions, _run(share, deadline), strict=True):
            answers[position] = rows
        if time.perf_counter() > deadline:
            break
    return answers


def rows(cell: Cell, replicates: range) -> Rows:
    most, parts = max(1, play.LOG_TURNS // cell.env.max_steps), []
    for first in range(0, len(replicates), most):
        parts += _run([(cell, replicates[first : first + most])], math.inf)
    if len(parts) == 1:
        return parts[0]
    return {name: [value for part in parts for value in part[name]] for name in parts[0]}
