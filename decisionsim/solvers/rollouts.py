"""The value of a state below the search tree: by a rollout, or by the model's ``leaf``."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from decisionsim.kernels.jit import helper
from decisionsim.kernels.lanes import single
from decisionsim.kernels.states import State
from decisionsim.solvers.model import GenerativeModel, Theta, always_legal, any_legal_action
from decisionsim.solvers.search_random import draw_action_ahead, draw_bits
from decisionsim.solvers.workspace import Workspace


@cache
def leaf_value_for(model: GenerativeModel) -> Callable[..., Any]:
    """Compile the function that gives a state's return, and the depth at which that ended."""
    step, leaf = model.step, model.leaf
    policy = rollout_policy_for(model)

    @helper
    def by_rollout(
        theta: Theta, planner: Workspace, state: State, depth: int, steps_left: int
    ) -> tuple[float, int]:
        status = planner.status[0]
        total, weight, discount, horizon = single(0), single(1), status.discount, status.horizon
        draw_action_ahead(planner)
        while depth < horizon:
            action = policy(theta, planner, state)
            state, _, reward, done = step(theta, state, action, status.rng)
            total, weight, depth = total + weight * single(reward), weight * discount, depth + 1
            if done:
                break
        return total, depth

    if leaf is None:
        return by_rollout

    @helper
    def by_leaf(
        theta: Theta, planner: Workspace, state: State, depth: int, steps_left: int
    ) -> tuple[float, int]:
        if depth >= steps_left:
            return single(0), depth
        return single(leaf(theta, state, steps_left - depth, planner.status[0].rng)), depth

    return by_leaf


@cache
def rollout_policy_for(model: GenerativeModel) -> Callable[..., Any]:
    """Compile the choice of an action below the tree: the model's own, or any legal one."""
    rollout, any_legal = model.rollout, any_legal_action(model.legal)

    @helper
    def any_action(theta: Theta, planner: Workspace, state: State) -> int:
        action = planner.status[0].next_random
        draw_bits(planner)
        draw_action_ahead(planner)
        return int(action)

    @helper
    def legal_action(theta: Theta, planner: Workspace, state: State) -> int:
        return int(any_legal(theta, state, len(planner.tree[0].child), planner.status[0].rng))

    if rollout is None:
        return any_action if model.legal is always_legal else legal_action

    @helper
    def own_action(theta: Theta, planner: Workspace, state: State) -> int:
        return int(np.int64(rollout(theta, state, planner.status[0].rng)))

    return own_action
