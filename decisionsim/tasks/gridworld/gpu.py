"""The planner's episodes on a GPU: a thread plays one episode after another.

The rules and the search are the CPU's own functions. Threads take episodes from a common queue and
loop over moves, not episodes, so one that finishes early starts its next episode while the rest of
its warp makes another move.
"""

from typing import Any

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

STEPS_PER_SECOND = 1_000_000
"""Of one thread. An assumption, which only decides when a launch stops taking new episodes."""

_begin_search = pomcp.begin_search_for(PACKAGED)
_simulate = pomcp.simulate_for(PACKAGED)


def play_queue(queue: Queue, slots: Slots, taken: Ints, budget: int) -> None:
    thread = cuda.grid(1)
    if thread >= len(slots.slots):
        return
    searcher = planner_at(slots.planners, thread)
    depth, rng = searcher.status[0].max_depth, slots.slots[thread].agent_rng
    index, goes_on = cuda.atomic.add(taken, 0, 1), False
    while index < len(queue.jobs):
        if not goes_on:
            episode_queue.start(queue, slots, thread, index)
        _begin_search(queue.game, searcher, depth, rng)
        _simulate(queue.game, searcher, depth)
        goes_on = episode_queue.move(queue, slots, thread)
        if not goes_on:
            budget -= queue.episodes[index, 0].simulated_steps
            index = cuda.atomic.add(taken, 0, 1) if budget > 0 else len(queue.jobs)


_kernel = cuda.jit(play_queue)


def arguments(work: Work, seconds: float, free_bytes: int, place: device.Place) -> tuple[Any, ...]:
    """The kernel's arguments for work that can share a queue."""
    queue, settings = episode_queue.queue_of(work), episode_queue.settings_of(work)
    rules = queue.game.rules._replace(variants=queue.game.rules.variants or ALL_OFF)
    queue = queue._replace(game=queue.game._replace(rules=rules))  # a GPU takes no None
    one = new_planners(settings, ANY_PARTICLE, 1, word=planner.WORD, vectors=False)
    threads = device.threads_that_fit(queue, episode_queue.slots_of(one, queue), free_bytes)
    status = one.status.repeat(min(threads, len(queue.jobs)), axis=0)
    slots = episode_queue.slots_of(one._replace(status=status), queue)
    planners = device.planners_like(one, slots.planners.status, place)
    slots = device.copied(slots, place)._replace(planners=planners)
    taken = device.copied(np.zeros(1, np.int64), place)
    budget = max(1, int(min(seconds * STEPS_PER_SECOND, 2**62)))
    return device.copied(queue, place), slots, taken, budget


def _launch(work: Work, seconds: float) -> list[Rows]:
    queue, slots, *rest = arguments(work, seconds, device.free_bytes(), device.on_card)
    device.launch(_kernel, len(slots.slots), queue, slots, *rest)
    log = {name: getattr(queue, name) for name in ("episodes", "prey_moves", "predator_moves")}
    return episode_queue.answers(
        work, queue._replace(**{k: x.copy_to_host() for k, x in log.items()})
    )


def run_together(work: Work, seconds: float) -> list[Rows]:
    """A launch for each budget, so that the threads of a warp have equally long moves."""
    groups = list(episode_queue.groups(work, lambda cell: cell.agent.simulations))
    answers: dict[int, Rows] = {}
    for positions in groups:
        found = _launch([work[position] for position in positions], seconds / len(groups))
        answers.update(zip(positions, found, strict=True))
    return [answers[position] for position in range(len(work))]
