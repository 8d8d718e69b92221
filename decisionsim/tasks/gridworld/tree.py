"""The search tree: preallocated nodes, and UCB1.

A node's scores change only when it is backed up, so the best actions are stored then. The descent,
which is one long chain of dependent loads, has nothing left to compute.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, uint64

from decisionsim.kernels.jit import helper, select
from decisionsim.kernels.records import record
from decisionsim.tasks.gridworld.world import PICK

NODE = record(
    [
        ("value", np.float32, 4),  # [action] mean return; -inf for an action the node lacks
        ("spread", np.float32, 4),  # [action] 1 / sqrt(visits)
        ("visits", np.uint32, 4),  # [action] the prior's included
        ("child", np.uint32, (4, 2)),  # [action, predator seen]; 0 for none
        ("total", np.uint32),  # simulations that chose an action here
        ("sibling", np.uint32),  # the next child of the same action, when branching on cells
        ("observed", np.uint16),  # the predator's cell, when branching on cells
        ("best", np.uint16),  # mask of the actions that tie while the node is new
        ("action", np.uint32),  # one of the best, for the next simulation
    ]
)
PRIOR_VALUE = 1.0
UNTRIED = 1e25
"""The spread of an untried action: large enough to win, small enough to stay finite."""


def exploration_weights(exploration: float, visits: int) -> Any:
    """``exploration * sqrt(ln(N + 1))`` for each N, kept above 0 so that untried actions win."""
    weights = exploration * np.sqrt(np.log1p(np.arange(visits + 1)))
    return np.maximum(weights, 1e-10).astype(np.float32)


def fresh_nodes(prior_visits: int) -> Any:
    """``[actions, facing]``: a node as it starts. Copying one is faster than filling it in."""
    nodes = np.zeros((16, 5), NODE)
    bit = 1 << np.arange(4)
    present = (np.arange(16)[:, None, None] & bit) > 0
    reverse = (np.arange(5)[:, None] < 4) & (np.arange(5)[:, None] == (np.arange(4) + 2) % 4)
    untried = present & (reverse | (prior_visits == 0))
    tried = present & ~untried
    nodes["value"] = np.where(present, tried * PRIOR_VALUE, -np.inf)
    nodes["visits"] = tried * prior_visits
    nodes["spread"] = untried * UNTRIED + tried / math.sqrt(max(prior_visits, 1))
    nodes["best"] = np.where(untried.any(axis=2), untried @ bit, present @ bit)
    return nodes


@helper
def highest(a: Any, b: Any, c: Any, d: Any) -> uint64:
    """The mask of the largest of four scores."""
    left, right = select(a > b, a, b), select(c > d, c, d)
    top = select(left > right, left, right)
    return uint64((a >= top) + 2 * (b >= top) + 4 * (c >= top) + 8 * (d >= top))


@helper
def rank(node: Any, weight: float32, roll: uint64) -> None:
    mean, spread = node.value, node.spread
    best = highest(
        mean[0] + weight * spread[0],
        mean[1] + weight * spread[1],
        mean[2] + weight * spread[2],
        mean[3] + weight * spread[3],
    )
    node.action = PICK[best, roll]


@helper
def back_up(node: Any, value: float32, weights: Any, roll: uint64) -> None:
    action = node.action
    node.total += 1
    node.visits[action] += 1
    share = float32(1) / float32(node.visits[action])
    node.value[action] += (value - node.value[action]) * share
    node.spread[action] = math.sqrt(share)
    rank(node, weights[node.total], roll)


@helper
def restrict(node: Any, fresh: Any, weights: Any, roll: uint64) -> None:
    """Give a reused node the actions of ``fresh``: it was made for another predator cell."""
    for action in range(4):
        if fresh.value[action] == -np.inf or node.value[action] == -np.inf:
            node.value[action] = fresh.value[action]
            node.spread[action] = fresh.spread[action]
            node.visits[action] = fresh.visits[action]
    rank(node, weights[node.total], roll)
