"""The planner's episodes on a GPU: a thread plays one episode after another.

The rules and the search are the CPU's own functions. Threads take episodes from a common queue and
loop over moves, not episodes, so one that finishes early starts its next episode while the rest of
its warp makes another move.
"""

import time

import numpy as np
from numba import cuda

from decisionsim.common.arrays import Ints
from decisionsim.contract.task import Rows
from decisionsim.solvers import device, pomcp
from decisionsim.solvers.workspace import new_planners, planner_at
from decisionsim.tasks.gridworld import episode_queue, planner
from decisionsim.tasks.gridworld.episode_queue import Queue, Slots, Work
from decisionsim.tasks.gridworld.model import ANY_PARTICLE, PACKAGED
from decisionsim.tasks.gridworld.rules import ALL_OFF

_begin_search = pomcp.begin_search_for(PACKAGED)
_simulate = pomcp.simulate_for(PACKAGED)


def play_queue(queue: Queue, slots: Slots, taken: Ints, stop: int) -> None:
    """The kernel: play the jobs from ``taken[0]`` to ``stop`` - 1."""
    thread = cuda.grid(1)
    if thread >= len(slots.slots):
        return
    searcher = planner_at(slots.planners, thread)
    depth, rng = searcher.status[0].max_depth, slots.slots[thread].agent_rng
    index, goes_on = cuda.atomic.add(taken, 0, 1), False
    while index < stop:
        if not goes_on:
            episode_queue.start(queue, slots, thread, index)
        _begin_search(queue.game, searcher, depth, rng)
        _simulate(queue.game, searcher, depth)
        goes_on = episode_queue.move(queue, slots, thread)
        if not goes_on:
            index = cuda.atomic.add(taken, 0, 1)


_kernel = device.kernel(play_queue)


def arguments(work: Work, free_bytes: int, place: device.Place) -> tuple[Queue, Slots]:
    """The kernel's queue and slots, for work that can share a queue."""
    queue, settings = episode_queue.queue_of(work), episode_queue.settings_of(work)
    rules = queue.game.rules._replace(variants=queue.game.rules.variants or ALL_OFF)
    queue = queue._replace(game=queue.game._replace(rules=rules))  # a GPU takes no None
    one = new_planners(settings, ANY_PARTICLE, 1, word=planner.WORD, vectors=False)
    threads = device.threads_that_fit(queue, episode_queue.slots_of(one, queue), free_bytes)
    status = one.status.repeat(min(threads, len(queue.jobs)), axis=0)
    slots = episode_queue.slots_of(one._replace(status=status), queue)
    planners = device.planners_like(one, slots.planners.status, place)
    slots = device.copied(slots, place)._replace(planners=planners)
    return device.copied(queue, place), slots


def _play(work: Work, deadline: float) -> list[Rows]:
    """No launch but the first starts after ``deadline``."""
    queue, slots = arguments(work, device.free_bytes(), device.on_card)
    size, done = device.launch_size(work[0][0].agent), 0
    while done < len(queue.jobs) and not (done and time.monotonic() > deadline):
        count = min(size.episodes, len(queue.jobs) - done)
        taken, threads = cuda.to_device(np.array([done])), min(count, len(slots.slots))
        size.note(count, device.launch(_kernel, threads, queue, slots, taken, done + count))
        done += count
    log = {name: getattr(queue, name) for name in ("episodes", "prey_moves", "predator_moves")}
    return episode_queue.answers(
        work, queue._replace(**{k: x.copy_to_host() for k, x in log.items()})
    )


def run_together(work: Work, seconds: float) -> list[Rows]:
    """Play ``work`` for about ``seconds``. A launch has one budget, so its moves are alike."""
    groups = episode_queue.groups(work, lambda cell: cell.agent.simulations)
    return device.run_groups(work, groups, _play, seconds)
