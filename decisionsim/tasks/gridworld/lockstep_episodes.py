"""The planner's episodes in lock step: a lane plays one episode after another."""

import math
import time
from collections.abc import Sequence

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Records
from decisionsim.contract.efforts import Effort, Efforts
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Input, Rows
from decisionsim.kernels.jit import kernel
from decisionsim.kernels.lanes import count_bits, has_avx512
from decisionsim.kernels.records import record
from decisionsim.solvers.lockstep import lockstep_for, new_lockstep, take_lane
from decisionsim.solvers.workspace import SearchSettings, Workspace, new_planners, workspace_bytes
from decisionsim.tasks.gridworld import episode_queue, paused_episodes, planner, play
from decisionsim.tasks.gridworld.episode_queue import Queue, Slots, Work
from decisionsim.tasks.gridworld.model import ANY_PARTICLE, FOR_LANES

NARROW = 32
WIDTH = 64 if has_avx512() else NARROW
"""A step waits for four look-ups in turn. On AVX-512, twice the lanes save 15 % of a sweep."""
THIN = 4
"""Searches that would fill one lane in so many are faster one after another."""
MAX_WORKSPACE_BYTES = 100_000_000
MAX_KEPT_BYTES = 320_000_000
"""With kept trees, which seldom touch a tenth of the room that they might need."""
LEAST_SHARE = 0.2
"""Of a batch's time, before it may return for more work."""
STEPS_PER_CALL = 20_000_000
"""The kernel returns after about so many, for a look at the clock."""
PROGRESS = record(
    [
        ("started", np.int64),  # jobs
        ("free", np.uint64),  # a bit for each slot without an episode
        ("ready", np.uint64),  # and for each that waits to start its next search
        ("pauses", np.bool_),  # whether no search is to start
    ]
)

_submit, _wait = lockstep_for(FOR_LANES)


@kernel
def _play(queue: Queue, slots: Slots, lockstep: Records, progresses: Records, steps: int) -> bool:
    """Play on for about ``steps`` simulated turns. Returns whether any work is left."""
    lanes, progress, planners = lockstep[0], progresses[0], slots.planners
    while steps > 0:
        if progress.free and progress.started < len(queue.jobs) and not progress.pauses:
            if not queue.episodes[progress.started, 0].steps:  # else an earlier batch began it
                lane, progress.free = take_lane(progress.free)
                episode_queue.start(queue, slots, lane, progress.started)
                progress.ready |= uint64(1) << lane
            progress.started += 1
        elif progress.ready and not progress.pauses:
            lane, progress.ready = take_lane(progress.ready)
            playing = len(slots.slots) - np.int64(count_bits(progress.free))
            alone = playing <= len(lanes.depth) // THIN
            depth, rng = planners.status[lane, 0].max_depth, slots.slots[lane].agent_rng
            _submit(queue.game, planners, lanes, lane, depth, rng, alone)
        elif lanes.busy or lanes.finished:
            lane = _wait(queue.game, planners, lanes)
            steps -= planners.status[lane, 0].simulated
            if episode_queue.move(queue, slots, lane):
                progress.ready |= uint64(1) << lane
            else:
                progress.free |= uint64(1) << lane
        else:
            return False
    return True


def _lanes_that_fit(settings: SearchSettings) -> int:
    each = workspace_bytes(settings, len(ANY_PARTICLE), np.dtype(planner.WORD).itemsize)
    room = MAX_KEPT_BYTES if settings.reuse_tree else MAX_WORKSPACE_BYTES
    return max(1, min(room // each, WIDTH))


@shared_setup
def _planners(settings: SearchSettings, count: int) -> Workspace:
    return new_planners(settings, ANY_PARTICLE, count, word=planner.WORD)


class _Run:
    """Work that shares a queue, from where earlier batches left it."""

    def __init__(self, work: Work, efforts: Sequence[Efforts]) -> None:
        settings = episode_queue.settings_of(work)
        count = _lanes_that_fit(settings)
        self._width = WIDTH if count > NARROW else min(NARROW, WIDTH)
        self._work, self._efforts, self._queue = work, efforts, episode_queue.queue_of(work)
        self._slots = episode_queue.slots_of(_planners(settings, count), self._queue)
        self._progress = np.array([(0, 2**count - 1, 0, False)], PROGRESS)
        self._firsts = np.cumsum([0, *(len(replicates) for _, replicates in work)])
        self._restore(count)

    def _restore(self, lanes: int) -> None:
        """Episodes for which no lane is left stay as they are, for a later batch."""
        lane = 0
        for position, (_, asked) in enumerate(self._work):
            efforts, first = self._efforts[position], self._firsts[position]
            for replicate in filter(asked.__contains__, efforts):
                (log, contents), index = efforts[replicate].state, first + replicate - asked.start
                paused_episodes.restore_log(self._queue, index, log)
                if contents and lane < lanes:
                    paused_episodes.restore_slot(self._queue, self._slots, index, lane, contents)
                    lane += 1
        self._progress["ready"] = 2**lane - 1
        self._progress["free"] ^= self._progress["ready"]

    def play(self, earliest: float, latest: float) -> list[Rows]:
        """Between those times, it pauses as soon as it lacks the work to fill its lanes."""
        queue, progress = self._queue, self._progress
        lockstep = new_lockstep(self._width, self._slots.planners)
        before = queue.episodes[:, 0].copy()
        _play(queue, self._slots, lockstep, progress, 0)  # compiling is no episode's cost
        began = time.perf_counter()
        while _play(queue, self._slots, lockstep, progress, STEPS_PER_CALL):
            is_thin = int(progress["free"][0]).bit_count() >= self._width // THIN
            if time.perf_counter() > (earliest if is_thin else latest):
                progress["pauses"] = True
        seconds, answers = time.perf_counter() - began, episode_queue.answers(self._work, queue)
        steps = queue.episodes["simulated_steps"][:, 0] - before["simulated_steps"]
        self._note(answers, steps * (seconds / max(steps.sum(), 1)))
        return answers

    def _note(self, answers: list[Rows], seconds: Floats) -> None:
        """Add each job's ``seconds`` to its effort, and save those that have no row yet."""
        waiting = [lane for lane in range(WIDTH) if int(self._progress["ready"][0]) >> lane & 1]
        lanes = {int(self._slots.slots["job"][lane]): lane for lane in waiting}
        advanced = np.flatnonzero(seconds)
        positions = np.searchsorted(self._firsts, advanced, "right") - 1
        for index, position in zip(advanced.tolist(), positions.tolist(), strict=True):
            number, efforts = index - int(self._firsts[position]), self._efforts[position]
            replicate, state = self._work[position][1][number], None
            if number >= len(answers[position].get("steps", ())):
                state = paused_episodes.saved(self._queue, self._slots, index, lanes.get(index))
            earlier = efforts[replicate].seconds if replicate in efforts else 0
            efforts[replicate] = Effort(earlier + seconds[index], state)


def _size_class(cell: Cell) -> int:
    return _lanes_that_fit(planner.settings_of(cell.agent, cell.env))


def _in_order(work: Work, positions: list[int]) -> list[int]:
    """Map by map, so that few tables are in use at once, and on each the large searches first."""
    by_map: dict[Input, list[int]] = {}
    for position in positions:
        by_map.setdefault(work[position][0].inputs["map"], []).append(position)
    return [
        position
        for each in by_map.values()
        for position in sorted(each, key=lambda at: -work[at][0].agent.simulations)
    ]


def run_together(work: Work, seconds: float, efforts: Sequence[Efforts]) -> list[Rows]:
    """Play many cells' episodes for about ``seconds``. Those not over are kept in ``efforts``."""
    began = time.perf_counter()
    earliest, deadline = began + LEAST_SHARE * seconds, began + seconds
    answers: list[Rows] = [{}] * len(work)
    most = max(1, play.LOG_TURNS // max(cell.env.max_steps for cell, _ in work) // len(work))
    for group in episode_queue.groups(work, _size_class):
        positions = _in_order(work, group)
        share = [(work[position][0], work[position][1][:most]) for position in positions]
        found = _Run(share, [efforts[position] for position in positions]).play(earliest, deadline)
        for position, rows in zip(positions, found, strict=True):
            answers[position] = rows
        if time.perf_counter() > deadline:
            break
    return answers


def rows(cell: Cell, replicates: range) -> Rows:
    """Play some replicates of one cell to their ends."""
    most, parts = max(1, play.LOG_TURNS // cell.env.max_steps), []
    for first in range(0, len(replicates), most):
        parts += _Run([(cell, replicates[first : first + most])], [{}]).play(math.inf, math.inf)
    if len(parts) == 1:
        return parts[0]
    return {name: [value for part in parts for value in part[name]] for name in parts[0]}
