"""The search tree: preallocated nodes, and UCB1.

A node's scores change only when it is backed up, so its next action is chosen then, and a descent
has nothing left to compute. The actions lie in rows that the processor scores at once.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Records
from decisionsim.kernels.jit import helper, rarely, select
from decisionsim.kernels.lanes import (
    Lanes,
    count_bits,
    largest,
    load,
    lookup,
    mask_of,
    places,
    single,
    store,
    unsigned,
)
from decisionsim.kernels.records import CACHE_LINE, record

Node = Any
"""A record with the fields of ``node_type``."""

_MOST_IN_A_ROW = 8
_NTH_BIT = np.array(
    [
        [*(bit for bit in range(8) if mask >> bit & 1), *[0] * (8 - mask.bit_count())]
        for mask in range(2**_MOST_IN_A_ROW)
    ],
    np.uint8,
)


def node_type(actions: int, observations: int, nodes: int, *, vectors: bool) -> np.dtype[Any]:
    """Links take two bytes where that fits a node into one cache line."""
    width = (4 if actions <= 4 else _MOST_IN_A_ROW) if vectors else 1
    slots = observations if 2 <= observations <= 4 else 2
    small = _layout(actions, width, slots, np.uint16)
    is_small = nodes <= 2**16 and small.itemsize <= CACHE_LINE
    return small if is_small else _layout(actions, width, slots, np.uint32)


@cache
def _layout(actions: int, width: int, slots: int, link: type) -> np.dtype[Any]:
    rows = -(-actions // width), width
    fields = [
        ("value", np.float32, rows),  # [action] mean return; -inf for an action the node lacks
        ("visits", np.float32, rows),  # [action] the prior's included
        ("total", np.uint32),  # simulations that chose an action here
        ("observation", np.uint32),  # that led here
        ("child", link, (actions, slots)),  # [action, observation % slots]; 0 for none
        ("sibling", link, 2),  # children that share a slot, by the observation's further bits
        ("action", link),  # for the next simulation
    ]
    return record(fields, padded_to=CACHE_LINE if record(fields).itemsize < CACHE_LINE else 0)


def exploration_weights(exploration: float, visits: int) -> Any:
    """``exploration * sqrt(ln(N + 1))`` for each N, kept above 0 so that untried actions win."""
    weights = exploration * np.sqrt(np.log1p(np.arange(visits + 1)))
    return np.maximum(weights, 1e-10).astype(np.float32)


@helper
def statistics(node: Node, action: int) -> tuple[float, float]:
    """An action's visits and mean return."""
    row, place = divmod(action, node.value.shape[1])
    return lookup(node.visits, row, place), lookup(node.value, row, place)


@helper
def set_statistics(node: Node, action: int, is_legal: bool, visits: float, value: float) -> None:
    row, place = divmod(action, node.value.shape[1])
    node.visits[row, place] = select(is_legal, single(visits), single(1))
    node.value[row, place] = select(is_legal, single(value), single(-np.inf))


@helper
def clear(node: Node, observation: int) -> None:
    """Make ``node`` one without actions, visits or children."""
    for row in range(len(node.value)):
        store(node.value, row, single(-np.inf))
        store(node.visits, row, single(1))
    for action in range(node.child.shape[0]):
        for slot in range(node.child.shape[1]):
            node.child[action, slot] = 0
    node.sibling[0] = node.sibling[1] = node.total = 0
    node.observation = observation


@helper
def _scores(node: Node, row: int, weight: float) -> Lanes:
    """UCB1. An untried action scores infinity."""
    return load(node.value, row) + weight * single(math.sqrt(single(1) / load(node.visits, row)))


@helper
def choose_next(node: Node, weight: float, roll: uint64) -> bool:
    """Set ``node.action`` to the best, ties broken by 32 random bits. False if it has none."""
    rows, width = node.value.shape
    top, ties = largest(_scores(node, 0, weight)), unsigned(0)
    for row in range(1, rows):
        top = max(top, largest(_scores(node, row, weight)))
    for row in range(rows):
        ties += count_bits(mask_of(_scores(node, row, weight) == top))
    skip, action = np.int64(roll * ties >> unsigned(32)), 0
    for row in range(rows):
        best = mask_of(_scores(node, row, weight) == top)
        here = row * width + np.int64(lookup(_NTH_BIT, best, skip & 7))
        action = select(skip >= 0, np.int64(here), action)
        skip -= np.int64(count_bits(best))
    node.action = min(action, len(node.child) - 1)  # whatever a model's numbers, it is in range
    return bool(top > -np.inf)


@helper
def add_return(node: Node, value: float) -> None:
    """Count a simulation that took ``node.action``."""
    node.total += 1
    for row in range(len(node.value)):
        is_taken = places(node.value, row) == node.action
        visits = load(node.visits, row) + single(is_taken)
        mean = load(node.value, row)
        store(node.value, row, select(is_taken, mean + (value - mean) * (single(1) / visits), mean))
        store(node.visits, row, visits)


@helper
def child_of(tree: Records, parent: Node, action: int, observation: uint64, shared: bool) -> uint64:
    """The node that follows, or 0. ``shared`` says whether observations outnumber the slots."""
    slots = unsigned(parent.child.shape[1])
    if not rarely(shared):
        return unsigned(lookup(parent.child, action, observation))
    child, turns = lookup(parent.child, action, observation % slots), observation // slots
    while child and tree[child].observation != observation:
        child, turns = lookup(tree[child].sibling, turns & unsigned(1)), turns >> unsigned(1)
    return unsigned(child)


@helper
def attach(tree: Records, parent: Node, observation: uint64, new: uint64) -> None:
    """Put node ``new`` where ``child_of`` will look for it, below ``parent.action``."""
    slots = unsigned(parent.child.shape[1])
    links, side, turns = parent.child[parent.action], observation % slots, observation // slots
    while rarely(links[side]):
        links, side, turns = tree[links[side]].sibling[:], turns & unsigned(1), turns >> unsigned(1)
    links[side] = new
