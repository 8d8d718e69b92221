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


class Occupant(NamedTuple):
    """What its slot holds for an episode that is not over."""

    slot: Records
    counts: Records
    status: Records
    belief: Ints
    tree: Records  # as far as it is kept


class Saved(NamedTuple):
    log: Log
    occupant: Occupant | None


def saved(queue: Queue, slots: Slots, index: int, lane: int | None) -> Saved:
    """Job ``index``, which is over or waits in ``lane``."""
    log = Log(*(rows[index].copy() for rows in queue.log))
    if lane is None:
        return Saved(log, None)
    status = slots.planners.status[lane]
    belief = slots.planners.particles[lane, status["side"][0], : status["particles"][0]]
    tree = slots.planners.tree[lane, : status["nodes"][0] if status["root"][0] else 0]
    occupant = Occupant(slots.slots[[lane]], slots.counts[lane], status, belief, tree)
    return Saved(log, deepcopy(occupant))


def restore_log(queue: Queue, index: int, log: Log) -> None:
    for rows, row in zip(queue.log, log, strict=True):
        rows[index] = row


def restore_occupant(queue: Queue, slots: Slots, index: int, lane: int, occupant: Occupant) -> None:
    """The job and its map have other numbers than in the queue that they come from."""
    planners, number = slots.planners, queue.jobs["map"][index]
    slots.slots[[lane]], slots.counts[lane], planners.status[lane] = occupant[:3]
    slots.slots["job"][lane], slots.counts["map"][lane] = index, number
    belief = planners.particles[lane, occupant.status["side"][0], : len(occupant.belief)]
    np.copyto(belief, occupant.belief)
    belief[:, _MAP] = number
    # By field, because a batch with larger searches has wider links.
    for name in set(occupant.tree.dtype.names or ()) - {"padding"}:
        planners.tree[name][lane, : len(occupant.tree)] = occupant.tree[name]
