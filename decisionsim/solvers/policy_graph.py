"""Exact action values in arrays of a fixed size, for a fit that solves its tables again and again.

Where the graph of beliefs has room, a step is one look-up. Otherwise only its root is kept, and
each step looks ahead anew.
"""

from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.kernels.jit import kernel
from decisionsim.solvers.belief_graph import action_value, induct, reachable
from decisionsim.solvers.model import ModelError
from decisionsim.solvers.row_index import ABSENT
from decisionsim.solvers.solution import MAX_NODE_VALUES, MAX_NODES
from decisionsim.solvers.tables import END, Tables, offers_in, update

FEW_NODES, MOST_KEPT, MOST_NUMBERS = 16, 4096, 1_000_000
HIDDEN_OFFER = "the observations must show which actions are legal"
TOO_MANY = "too many beliefs lie ahead: give it a lower agent.box.max_depth or agent.fix.max_depth"


class PolicyGraph(NamedTuple):
    """Node 0 is the belief after the history that ``solve_after`` was given."""

    values: Floats  # [steps ahead, node, action]; -inf for an action that is not legal
    following: Ints  # [node, action, observation] a node, or ABSENT


def new_policy_graph(tables: Tables, steps: int, observations: int) -> PolicyGraph:
    """With room for twice the beliefs of ``tables``, if they are few."""
    actions, room = tables.legal.shape[1], FEW_NODES
    while room <= min(MOST_KEPT, MOST_NUMBERS / (actions * (steps + observations))):
        if reachable(tables, tables.start, steps, room // 2).is_whole:
            break
        room *= 2
    else:
        room = observations = 1
    shapes = (steps + 1, room, actions), (room, actions, observations)
    return PolicyGraph(np.zeros(shapes[0]), np.zeros(shapes[1], np.int64))


@kernel
def solve_after(
    tables: Tables, history: Records, discount: float, depth: int, policy: PolicyGraph
) -> None:
    """Fill ``policy`` for up to ``depth`` steps ahead."""
    belief, (stages, room, actions) = tables.start.copy(), policy.values.shape
    for step in history:
        update(tables, belief, step.action, int(step.observation[0]))
    if len(offers_in(tables, belief)) > 1:
        raise ModelError(HIDDEN_OFFER)
    left, most = stages - 1 - len(history), FEW_NODES
    graph, depth = reachable(tables, belief, left, room), min(depth, left)
    kept = graph.expanded if graph.is_whole else 1
    while not graph.is_whole:
        if most > min(MAX_NODES, MAX_NODE_VALUES // depth):
            raise ModelError(TOO_MANY)
        most *= 4
        graph = reachable(tables, belief, depth, most)
    later, shown = induct(graph, discount, depth - 1), np.empty(tables.signals, np.int64)
    for each in tables.outcomes:
        if each.after != END:
            shown[each.signal] = each.observation
    for node in range(kept):
        for action in range(actions):
            is_legal = tables.legal[graph.states[graph.first[node]], action]
            for steps in range(1, depth + 1):
                value = action_value(graph, later[steps - 1], node, action, discount)
                policy.values[steps, node, action] = value if is_legal else -np.inf
            following, at = policy.following[node, action], node * actions + action
            for observation in range(len(following)):
                following[observation] = ABSENT
            for edge in range(graph.edges[at], graph.edges[at + 1]):
                observation, child = shown[graph.signals[edge]], graph.children[edge]
                if observation < len(following) and child < kept:
                    following[observation] = child
