"""The solution of a problem in tables: exact if its beliefs are few, and otherwise point-based."""

import math
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels.jit import allocating, kernel
from decisionsim.solvers import belief_graph, point_based
from decisionsim.solvers.belief_graph import BeliefGraph
from decisionsim.solvers.model import ModelError
from decisionsim.solvers.point_based import Vectors
from decisionsim.solvers.row_index import ABSENT
from decisionsim.solvers.tables import Tables, new_successors, offers_in, support

SAMPLE_INSTEAD = "give agent=pomcp, and compare agent.method=lookahead,pomcp"
MAX_NODES, MAX_NODE_VALUES = 100_000, 20_000_000
USUAL_VECTORS, MIN_VECTORS, MAX_VECTOR_VALUES = 500, 40, 40_000_000
NEGLIGIBLE_WEIGHT, SETTLED = 0.01, 1e-9
LEAST_ENDLESS = 60
"""Steps. A shorter horizon is solved stage by stage, whatever the discount."""


class Solution(NamedTuple):
    """What ``action_values`` reads. It has ``values`` if it is exact, and else ``vectors``."""

    tables: Tables
    graph: BeliefGraph
    values: Floats  # [steps left, node]
    vectors: Vectors
    horizon: int  # the most steps that the agent looks ahead

    @property
    def is_exact(self) -> bool:
        """Whether backward induction gave it."""
        return len(self.values) > 0


def steps_until(weight: float, discount: float, most: int) -> int:
    """The steps in which the discount falls below ``weight``, but no more than ``most``."""
    if discount in (0, 1):
        return most if discount else 1
    return min(math.ceil(math.log(weight) / math.log(discount)), most)


def _stages(discount: float, horizon: int) -> int:
    is_endless = horizon >= LEAST_ENDLESS and discount**horizon <= NEGLIGIBLE_WEIGHT
    return 1 if is_endless else horizon + 1


def _room(tables: Tables, stages: int) -> int:
    count, actions = tables.legal.shape
    return int(min(MAX_VECTOR_VALUES // (stages * count) - actions, max(USUAL_VECTORS, count)))


def fits(tables: Tables, discount: float, horizon: int) -> bool:
    """Whether there is room for a point-based solution."""
    return _room(tables, _stages(discount, horizon)) >= MIN_VECTORS


def _graph(tables: Tables, steps: int, horizon: int) -> BeliefGraph:
    most = min(MAX_NODES, MAX_NODE_VALUES // max(horizon, 10 * tables.legal.shape[1]))
    return belief_graph.reachable(tables, tables.start, steps, most)


@kernel
def solve_exactly(tables: Tables, graph: BeliefGraph, discount: float, horizon: int) -> Solution:
    """The solution on a graph that ``belief_graph.reachable`` gave."""
    none = np.zeros((0, 0), np.int64)
    vectors = Vectors(
        np.zeros((0, 0, 0), np.float32),
        none,
        none,
        np.zeros(0, np.int64),
        np.zeros(0, np.float32),
        discount,
    )
    return Solution(tables, graph, belief_graph.induct(graph, discount, horizon), vectors, horizon)


def solve(
    tables: Tables, discount: float, steps: int, horizon: int, paths: int, *, exactly: bool
) -> Solution:
    """For episodes of ``steps``, by ``paths`` simulations unless it can be done ``exactly``."""
    graph = _graph(tables, steps if exactly else 0, horizon if exactly else MAX_NODE_VALUES)
    if exactly and graph.is_whole:
        return solve_exactly(tables, graph, discount, steps_until(SETTLED, discount, horizon))
    if not fits(tables, discount, horizon):
        raise ModelError(
            f"its {len(tables.start):,} states are too many to solve for {horizon:,} steps: lower "
            f"agent.max_depth, or {SAMPLE_INSTEAD}"
        )
    stages, sweeps = _stages(discount, horizon), steps_until(SETTLED, discount, 10**7)
    vectors = point_based.new_vectors(tables, discount, stages, _room(tables, stages), sweeps)
    guide, _ = point_based.fully_observed(tables, discount, stages, sweeps)
    length = steps if stages > 1 else steps_until(NEGLIGIBLE_WEIGHT, discount, steps)
    length, spread = max(length, min(steps, LEAST_ENDLESS)), float(np.ptp(tables.rewards))
    for first in range(0, paths, 50):  # between calls, Ctrl-C is heard
        point_based.improve(tables, vectors, guide, length, spread, first, min(first + 50, paths))
    return Solution(tables, graph, np.zeros((0, 0)), vectors, horizon)


def bounds(solution: Solution) -> tuple[float, float]:
    """Below and above the best return that can be expected at the start, within the horizon."""
    tables, graph, values, vectors, horizon = solution
    if solution.is_exact:
        chances = [support(tables, tables.start, x)[2] for x in offers_in(tables, tables.start)]
        exact = float(values[horizon, : len(chances)] @ chances)
        return exact, exact
    discount, known = vectors.discount, vectors.values[-1, :, : vectors.sizes[-1]]
    starts = (tables.start * (tables.offers == x) for x in offers_in(tables, tables.start))
    lower = sum(float((start @ known).max()) for start in starts)
    if len(vectors.sizes) == 1:  # take off what an endless plan could earn after the horizon
        _, most = point_based.fully_observed(
            tables, discount, 1, steps_until(SETTLED, discount, 10**7)
        )
        lower -= discount**horizon * max(most.max(), 0)
    upper = belief_graph.upper_bound(
        tables, graph, discount, steps_until(SETTLED, discount, horizon)
    )
    return float(min(lower, upper)), float(upper)


@allocating
def _sparse_values(solution: Solution, belief: tuple[Ints, Floats], steps: int) -> Floats:
    tables, graph, later, vectors, _ = solution
    found = np.empty(tables.legal.shape[1])
    if not len(later):
        out, picks = new_successors(tables), np.empty(tables.signals, np.int64)
        stage = min(steps, len(vectors.sizes) - 1)
        for action in range(len(found)):
            found[action] = point_based.look_ahead(
                tables, vectors, stage, belief, action, out, picks
            )
        return found
    node = belief_graph.node_of(graph, belief[0], belief[1])
    if node == ABSENT or math.isnan(later[steps, node]):  # as after an impossible observation
        dense = np.zeros(len(tables.start))
        for at in range(len(belief[0])):
            dense[belief[0][at]] = belief[1][at]
        graph, node = belief_graph.reachable(tables, dense, steps, len(graph.rewards)), 0
        later = belief_graph.induct(graph, vectors.discount, steps)
        if not graph.is_whole:
            raise ModelError("too many beliefs follow from this history: lower agent.max_depth")
    for action in range(len(found)):
        found[action] = belief_graph.action_value(
            graph, later[steps - 1], node, action, vectors.discount
        )
    return found


@allocating
def action_values(solution: Solution, belief: Floats, steps_left: int, values: Floats) -> None:
    """Write each action's expected return, given that it is legal. -inf if it cannot be."""
    tables, chances = solution.tables, np.zeros(len(values))
    for action in range(len(values)):
        values[action] = 0.0
    for offer in offers_in(tables, belief):
        states, weights, chance = support(tables, belief, offer)
        found = _sparse_values(solution, (states, weights), min(steps_left, solution.horizon))
        for action in range(len(values)):
            if tables.legal[states[0], action]:
                values[action] += chance * found[action]
                chances[action] += chance
    for action in range(len(values)):
        values[action] = values[action] / chances[action] if chances[action] else -np.inf
