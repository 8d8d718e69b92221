"""Exact values, by backward induction over the beliefs that can be reached.

Histories that lead to the same belief share a node, so evidence that adds up, as in the tiger and
beads problems, gives a small graph. Where the graph outgrows its room, the beliefs at its edge take
the fast informed bound (Hauskrecht 2000), and the result is an upper bound.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.solvers import row_index
from decisionsim.solvers.row_index import ABSENT, RowIndex
from decisionsim.solvers.tables import (
    Tables,
    branch,
    new_successors,
    offers_in,
    successor,
    support,
)

PRECISION = 2.0**32
"""Beliefs are the same if each state's chance agrees to one part in this many."""
ROOM_PER_NODE = 8
"""States, and edges, for an average node."""


class BeliefGraph(NamedTuple):
    """Nodes in breadth-first order. Those before ``expanded`` have edges."""

    nodes: RowIndex  # of the beliefs' hashes
    first: Ints  # [node] where its states and weights start
    states: Ints
    weights: Floats
    rewards: Floats  # [node, action] expected
    edges: Ints  # [node * actions + action] where its children and chances start
    children: Ints
    chances: Floats
    signals: Ints
    expanded: int
    is_whole: bool  # whether it has every belief within the steps asked for


@helper
def _set_key(index: RowIndex, states: Ints, weights: Floats) -> None:
    """A hash that the order of the states does not change."""
    code = uint64(0)
    for at in range(len(states)):
        rounded = np.int64(math.floor(math.log(weights[at] + 5e-324) * PRECISION + 0.5))
        code ^= random.substream(states[at], -rounded)
    index.key[0] = np.int64(code >> uint64(1))


@helper
def node_of(graph: BeliefGraph, states: Ints, weights: Floats) -> int:
    """The node of a sparse belief, or ``ABSENT``."""
    _set_key(graph.nodes, states, weights)
    return row_index.find(graph.nodes)


@helper
def _add(graph: BeliefGraph, states: Ints, weights: Floats) -> int:
    new = graph.nodes.size[0]
    if graph.first[new] + len(states) > len(graph.states):
        return ABSENT
    _set_key(graph.nodes, states, weights)
    node = row_index.number(graph.nodes)
    if node == new:
        graph.first[new + 1] = graph.first[new] + len(states)
        for at in range(len(states)):
            graph.states[graph.first[new] + at] = states[at]
            graph.weights[graph.first[new] + at] = weights[at]
    return node


@kernel
def reachable(tables: Tables, belief: Floats, steps: int, most: int) -> BeliefGraph:
    """The beliefs at which the next ``steps`` actions may be taken, up to ``most`` of them."""
    actions, out, offers = tables.legal.shape[1], new_successors(tables), offers_in(tables, belief)
    most = max(most, len(offers))
    room = ROOM_PER_NODE * most + 2 * len(belief)
    graph = BeliefGraph(
        row_index.new_index(most, 1),
        np.zeros(most + 1, np.int64),
        np.empty(room, np.int64),
        np.empty(room),
        np.empty((most, actions)),
        np.zeros(most * actions + 1, np.int64),
        np.empty(room, np.int64),
        np.empty(room),
        np.empty(room, np.int64),
        0,
        False,
    )
    for offer in offers:
        states, weights, _ = support(tables, belief, offer)
        _add(graph, states, weights)
    node, edge, depth, level_end, has_room = 0, 0, 0, graph.nodes.size[0], True
    while node < graph.nodes.size[0] and depth < steps and has_room:
        first, stop = graph.first[node], graph.first[node + 1]
        for action in range(actions):
            graph.rewards[node, action], count = branch(
                tables, graph.states[first:stop], graph.weights[first:stop], action, out
            )
            has_room &= edge + count <= room
            for at in range(count if has_room else 0):
                states, weights = successor(out, at)
                graph.children[edge] = _add(graph, states, weights)
                has_room &= graph.children[edge] != ABSENT
                graph.chances[edge], graph.signals[edge] = out.chance[at], out.signal[at]
                edge += 1
            graph.edges[node * actions + action + 1] = edge
        node += has_room
        if node == level_end:
            depth, level_end = depth + 1, graph.nodes.size[0]
    return BeliefGraph(*graph[:9], node, has_room)


@helper
def action_value(
    graph: BeliefGraph, later: Floats, node: int, action: int, discount: float
) -> float:
    """Bellman's equation, given each node's value a step ``later``."""
    at, future = node * graph.rewards.shape[1] + action, 0.0
    for edge in range(graph.edges[at], graph.edges[at + 1]):
        future += graph.chances[edge] * later[graph.children[edge]]
    return float(graph.rewards[node, action] + discount * future)


@helper
def _back_up(graph: BeliefGraph, later: Floats, now: Floats, discount: float) -> None:
    for node in range(graph.expanded):
        now[node] = -np.inf
        for action in range(graph.rewards.shape[1]):
            value = action_value(graph, later, node, action, discount)
            if value > now[node] or math.isnan(value):
                now[node] = value


@kernel
def induct(graph: BeliefGraph, discount: float, horizon: int) -> Floats:
    """``[steps, node]``: the value with 0 to ``horizon`` steps left. NaN past the graph's edge."""
    values = np.zeros((horizon + 1, graph.nodes.size[0]))
    for steps in range(1, horizon + 1):
        for node in range(graph.expanded, graph.nodes.size[0]):
            values[steps, node] = np.nan
        _back_up(graph, values[steps - 1], values[steps], discount)
    return values


@helper
def _best_of(bound: Floats, states: Ints, weights: Floats) -> float:
    top = -np.inf
    for action in range(bound.shape[1]):
        value = 0.0
        for at in range(len(states)):
            value += weights[at] * bound[states[at], action]
        top = max(top, value)
    return top


@kernel
def upper_bound(tables: Tables, graph: BeliefGraph, discount: float, horizon: int) -> float:
    """No policy expects more in ``horizon`` steps. ``graph`` must start from ``tables.start``."""
    count, actions = tables.legal.shape
    out, state, one = new_successors(tables), np.zeros(1, np.int64), np.zeros(1)
    bound, later = np.zeros((count, actions)), np.zeros((count, actions))
    values, later_values = np.zeros(graph.nodes.size[0]), np.zeros(graph.nodes.size[0])
    one[0] = 1.0
    for _ in range(horizon):
        bound, later, values, later_values = later, bound, later_values, values
        for pair in range(count * actions):
            state[0], action = divmod(pair, actions)
            value, branches = branch(tables, state, one, action, out)
            for at in range(branches):
                states, weights = successor(out, at)
                value += discount * out.chance[at] * _best_of(later, states, weights)
            bound[state[0], action] = value
        for node in range(graph.expanded, len(values)):
            first, stop = graph.first[node], graph.first[node + 1]
            values[node] = _best_of(bound, graph.states[first:stop], graph.weights[first:stop])
        _back_up(graph, later_values, values, discount)
    total, offers = 0.0, offers_in(tables, tables.start)
    for node in range(len(offers)):
        total += support(tables, tables.start, offers[node])[2] * values[node]
    return total
