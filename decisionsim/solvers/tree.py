"""The search tree: preallocated nodes, and UCB1.

A node's scores change only when it is backed up, so its next action is chosen then, and a descent
has nothing left to compute. The actions lie in rows that the processor scores at once.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.kernels.jit import helper, rarely, select
from decisionsim.kernels.lanes import (
    Lanes,
    count_bits,
    first_lane,
    largest,
    load,
    lookup,
    mask_of,
    places,
    single,
    store,
    unsigned,
)
from decisionsim.kernels.masks import NTH_BIT, one_of_four
from decisionsim.kernels.records import CACHE_LINE, Record, Whole, record

Node = Record
"""A record with the fields of ``node_type``."""

_MOST_IN_A_ROW = 8
FIRST_CHILDREN, WIDENING = 3, 5
"""After N visits, an action of a tree that widens may have 3 N^(1/5) children."""


def node_type(
    actions: int, observations: int, nodes: int, *, vectors: bool, numbers: int = 0
) -> np.dtype[Any]:
    """A node's record type. Links take two bytes where that fits it into one cache line.

    In a tree that widens, a node also keeps the ``numbers`` of its observation.
    """
    width = (4 if actions <= 4 else _MOST_IN_A_ROW) if vectors else 1
    slots = observations if 2 <= observations <= 4 else 2
    small = _layout(actions, width, slots, np.uint16, numbers)
    is_small = nodes <= 2**16 and small.itemsize <= CACHE_LINE
    return small if is_small else _layout(actions, width, slots, np.uint32, numbers)


@cache
def _layout(actions: int, width: int, slots: int, link: type, numbers: int) -> np.dtype[Any]:
    rows = -(-actions // width), width
    fields = [
        ("value", np.float32, rows),  # [action] mean return; -inf for an action the node lacks
        ("visits", np.float32, rows),  # [action] the prior's included
        ("total", np.uint32),  # simulations that chose an action here
        ("observation", np.uint32),  # that led here
        ("child", link, (actions, slots)),  # [action, observation % slots]; 0 for none
        ("sibling", link, 2),  # children that share a slot, by the observation's further bits
        ("action", np.uint32),  # for the next simulation
        *([("centre", np.float32, (numbers,))] if numbers else []),
    ]
    return record(fields, padded_to=CACHE_LINE if record(fields).itemsize < CACHE_LINE else 0)


def exploration_weights(exploration: float, visits: int) -> Floats:
    """``exploration * sqrt(ln(N + 1))`` for each N, kept above 0 so that untried actions win."""
    weights = exploration * np.sqrt(np.log1p(np.arange(visits + 1)))
    least = max(1e-10 * min(exploration or 1, 1), 1e-37)  # rewards may be tiny
    return np.maximum(weights, least).astype(np.float32)


@helper
def statistics(node: Node, action: int) -> tuple[float, float]:
    """An action's visits and mean return."""
    row, place = divmod(action, node.value.shape[1])
    return lookup(node.visits, row, place), lookup(node.value, row, place)


@helper
def _offered(
    had: tuple[Lanes, Lanes], is_legal: Lanes, prior: tuple[Lanes, Lanes]
) -> tuple[Lanes, Lanes]:
    """An action's visits and value: those that it had, else its prior's, or none if illegal."""
    is_new = had[1] == single(-np.inf)
    visits = select(is_new, single(prior[0]), had[0])
    value = select(is_new, single(prior[1]), had[1])
    return select(is_legal, visits, single(1)), select(is_legal, value, single(-np.inf))


@helper
def offer_one(node: Node, action: int, is_legal: bool, visits: float, value: float) -> None:
    """Give a node one action, with its prior's visits and value unless it has the action."""
    row, place = divmod(action, node.value.shape[1])
    offered = _offered(statistics(node, action), is_legal, (visits, value))
    node.visits[row, place], node.value[row, place] = offered


@helper
def offer_row(node: Node, row: int, is_legal: Lanes, visits: Lanes, value: Lanes) -> None:
    """``offer_one`` for a whole row of actions at once."""
    had = load(node.visits, row), load(node.value, row)
    visits, value = _offered(had, is_legal, (visits, value))
    store(node.visits, row, visits)
    store(node.value, row, value)


@helper
def clear(node: Node, observation: Whole) -> None:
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
def _scores(node: Node, row: int, weight: float | None) -> Lanes:
    """UCB1. An untried action scores infinity. A new node has no ``weight``, and no bonus."""
    visits = load(node.visits, row)
    if weight is None:
        return select(visits == 0, single(np.inf), load(node.value, row))
    return load(node.value, row) + weight / single(math.sqrt(visits))


@helper
def choose_next(node: Node, weight: float | None, roll: uint64) -> bool:
    """Set ``node.action`` to the best, ties broken by 16 random bits. False if it has none."""
    rows, width = node.value.shape
    top, ties = largest(_scores(node, 0, weight)), unsigned(0)
    for row in range(1, rows):
        other = largest(_scores(node, row, weight))
        top = select(other > top, other, top)
    if rows == 1 and width == 4:  # the same choice as below, but sooner
        best = mask_of(_scores(node, 0, weight) == top)
        node.action = one_of_four(best, roll)
        return bool(mask_of(top > -np.inf))
    for row in range(rows):
        ties += count_bits(mask_of(_scores(node, row, weight) == top))
    skip, action = np.int64(roll * ties >> unsigned(16)), 0
    for row in range(rows):
        best = mask_of(_scores(node, row, weight) == top)
        here = row * width + np.int64(lookup(NTH_BIT, best, skip & 7))
        action = select(skip >= 0, int(here), action)
        skip -= np.int64(count_bits(best))
    node.action = min(action, len(node.child) - 1)  # whatever a model's numbers, it is in range
    return bool(mask_of(top > -np.inf))


@helper
def add_return(node: Node, value: float) -> None:
    """Count a simulation that took ``node.action``."""
    node.total += 1
    for row in range(len(node.value)):
        is_taken = places(node.value, row) == node.action
        visits, mean = load(node.visits, row) + single(is_taken), load(node.value, row)
        store(node.value, row, mean + select(is_taken, (value - mean) / visits, single(0)))
        store(node.visits, row, visits)


@helper
def best_total(node: Node) -> float:
    """The node's simulations, times the highest mean of an action that has been tried."""
    top = single(-np.inf)
    for row in range(len(node.value)):
        means = select(load(node.visits, row) > single(0), load(node.value, row), single(-np.inf))
        top = max(top, first_lane(largest(means)))
    return float(node.total * np.float64(top)) if node.total else 0.0


@helper
def child_of(
    tree: Records, parent: Node, action: Whole, observation: uint64, shared: bool
) -> uint64:
    """The node that follows, or 0. ``shared`` says whether observations outnumber the slots."""
    slots = unsigned(parent.child.shape[1])
    if not rarely(shared):
        return uint64(lookup(parent.child, action, observation))
    child, turns = lookup(parent.child, action, observation % slots), observation // slots
    while child and lookup(tree, child).observation != observation:
        child, turns = (
            lookup(lookup(tree, child).sibling, turns & unsigned(1)),
            turns >> unsigned(1),
        )
    return uint64(child)


@helper
def nearest_child(tree: Records, parent: Node, action: Whole, observation: Floats) -> uint64:
    """The child whose observation is nearest, or 0 if the action has earned another child.

    This is progressive widening (Sunberg and Kochenderfer 2018). A simulation keeps its own state,
    so the states that reach a child follow the belief given all the observations nearest to it.
    """
    child, nearest, least, count = uint64(parent.child[action, 0]), uint64(0), np.inf, 0
    while child:
        distance = 0.0
        for at in range(len(observation)):
            distance += (tree[child].centre[at] - observation[at]) ** 2
        if distance < least:
            nearest, least = child, distance
        child, count = uint64(tree[child].sibling[0]), count + 1
    has_room = (count / FIRST_CHILDREN) ** WIDENING < statistics(parent, int(action))[0]
    return uint64(0) if has_room and least > 0 else nearest


@helper
def attach(tree: Records, parent: Node, observation: uint64, new: uint64) -> None:
    """Put node ``new`` where ``child_of`` will look for it, below ``parent.action``."""
    slots = unsigned(parent.child.shape[1])
    links, side, turns = parent.child[parent.action], observation % slots, observation // slots
    while rarely(links[side]):
        links, side, turns = tree[links[side]].sibling[:], turns & unsigned(1), turns >> unsigned(1)
    links[side] = new


@helper
def keep_below(tree: Records, root: uint64, count: uint64, numbers: Ints) -> uint64:
    """Of the first ``count`` nodes, move the subtree of ``root`` to the front. Returns its end.

    A link always leads to a later node, so one pass finds the subtree and a second moves it.
    """
    tree[root].sibling[0] = tree[root].sibling[1] = numbers[0] = 0
    for old in range(root, count):
        numbers[old] = old == root
    end = uint64(1)
    for old in range(root, count):
        if numbers[old]:
            numbers[old], end = end, end + uint64(1)
            for link in tree[old].child.flat:
                numbers[link] = link != 0
            for link in tree[old].sibling:
                numbers[link] = link != 0
    for old in range(root, count):
        if numbers[old]:
            tree[numbers[old]] = tree[old]
            node = tree[numbers[old]]
            for action in range(len(node.child)):
                for slot in range(node.child.shape[1]):
                    node.child[action, slot] = numbers[node.child[action, slot]]
            for side in range(2):
                node.sibling[side] = numbers[node.sibling[side]]
    return end
