"""Episodes that wait between two moves, from the end of one batch to the start of another.

An episode can keep its lane for ten seconds. If each batch played its episodes out, the lanes would
stand mostly idle for a third of its time.
"""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints, Records
from decisionsim.tasks.gridworld.episode_queue import Queue, Slots
from decisionsim.tasks.gridworld.model import Particle

_MAP = Particle._fields.index("map")


class Log(NamedTuple):
    """An episode's rows of the ``Queue``."""

    episode: Records
    prey_moves: Ints
    predator_moves: Ints


class SlotContents(NamedTuple):
    """What its slot holds for an episode that is not over."""

    slot: Records
    counts: Records
    status: Records
    belief: Ints
    tree: Records  # as far as it is kept


class PausedEpisode(NamedTuple):
    """All that a later batch needs to go on with an episode."""

    log: Log
    contents: SlotContents | None


def saved(queue: Queue, slots: Slots, index: int, lane: int | None) -> PausedEpisode:
    """Copy job ``index``, which is over or waits in ``lane``."""
    log = Log(*(rows[index].copy() for rows in queue.log))
    if lane is None:
        return PausedEpisode(log, None)
    status = slots.planners.status[lane]
    belief = slots.planners.particles[lane, status["side"][0], : status["particles"][0]]
    tree = slots.planners.tree[lane, : status["nodes"][0] if status["root"][0] else 0]
    contents = SlotContents(slots.slots[[lane]], slots.counts[lane], status, belief, tree)
    return PausedEpisode(log, deepcopy(contents))


def restore_log(queue: Queue, index: int, log: Log) -> None:
    """Put an episode's log back into a queue, as job ``index``."""
    for rows, row in zip(queue.log, log, strict=True):
        rows[index] = row


def restore_slot(queue: Queue, slots: Slots, index: int, lane: int, contents: SlotContents) -> None:
    """Put an episode back into a lane, renumbering its job and its map for this queue."""
    planners, number = slots.planners, queue.jobs["map"][index]
    slots.slots[[lane]], slots.counts[lane], planners.status[lane] = contents[:3]
    slots.slots["job"][lane], slots.counts["map"][lane] = index, number
    belief = planners.particles[lane, contents.status["side"][0], : len(contents.belief)]
    np.copyto(belief, contents.belief)
    belief[:, _MAP] = number
    # By field, because a batch with larger searches has wider links.
    for name in set(contents.tree.dtype.names or ()) - {"padding"}:
        planners.tree[name][lane, : len(contents.tree)] = contents.tree[name]
