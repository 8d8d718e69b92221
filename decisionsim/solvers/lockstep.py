"""Many searches in lock step: one step of the model for all of them, on vector instructions.

A single search is a chain of dependent loads that ends in a mispredicted branch. Here each search
has a lane. All lanes take a step at once, whether in the tree or below it; then those in the tree
descend, and those that ended back up and start their next simulation. A search gives the same
result as under ``search_for``, whatever its lane and its companions.

The model's ``step`` and ``rollout`` must be written for lanes (see ``kernels/lanes.py``), and must
accept every state that ``step`` returns, because an idle lane goes on stepping. It has no ``leaf``.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, select
from decisionsim.kernels.lanes import load, lookup, lowest_bit, mask_of, prefetch, single, store
from decisionsim.kernels.records import aligned, record
from decisionsim.kernels.states import State, numbers, pack, unpack
from decisionsim.solvers import belief, pomcp
from decisionsim.solvers.model import Model, Theta
from decisionsim.solvers.planner import Planner, planner_at

Lockstep = Any
"""The record of ``new_lockstep``."""

MAX_WIDTH = 64
_IS_INTERPRETED = bool(numba.config.DISABLE_JIT)


def new_lockstep(width: int, like: State) -> Records:
    """An array of one record, for ``width`` lanes: a power of two from 2 to ``MAX_WIDTH``."""
    row = 1, width
    fields = [
        ("state", np.uint32, (len(numbers(like)), width)),
        ("rng", np.uint32, row),
        ("node", np.uint32, row),  # where the lane is in its tree; 0 below it
        ("action", np.uint32, row),  # that node's
        ("depth", np.uint32, row),  # nodes passed
        ("left", np.uint32, row),  # steps to the horizon
        ("observation", np.uint32, row),
        ("reward", np.float32, row),
        ("total", np.float32, row),  # the rollout's return so far
        ("weight", np.float32, row),  # its discount so far; 0 in the tree
        ("busy", np.uint64),  # a bit for each lane that is searching
        ("finished", np.uint64),  # and for each whose search is over
    ]
    lockstep: Records = aligned((1,), record(fields))
    return lockstep


@helper
def _enter(lanes: Lockstep, lane: uint64, planner: Planner, number: uint64) -> None:
    """Put a lane on a node, and send for the nodes that it may reach next."""
    node = lookup(planner.tree, number)
    lanes.node[0, lane], lanes.action[0, lane] = number, node.action
    for slot in range(node.child.shape[1]):
        prefetch(planner.tree, lookup(node.child, node.action, slot))


@helper
def _begin_simulation(lanes: Lockstep, lane: uint64, planner: Planner) -> None:
    status = planner.status[0]
    state, seed = pomcp.begin_simulation(planner)
    pack(lanes.state[:, lane], state)
    lanes.rng[0, lane], lanes.left[0, lane], lanes.depth[0, lane] = seed, status.horizon, 0
    lanes.total[0, lane] = lanes.weight[0, lane] = 0
    _enter(lanes, lane, planner, status.root)
    prefetch(planner.particles[status.side], belief.drawn_index(planner, status.seed))
    prefetch(planner.tree, min(status.nodes, uint64(len(planner.tree) - 1)))


@helper
def _end_simulation(lanes: Lockstep, lane: uint64, planner: Planner) -> None:
    status, node, depth = planner.status[0], lanes.node[0, lane], lanes.depth[0, lane]
    pomcp.note(planner, depth, node, lanes.reward[0, lane])  # it counts if the lane is in the tree
    steps = status.horizon - lanes.left[0, lane]
    pomcp.back_up(planner, depth + (node != 0), lanes.total[0, lane], steps)
    if status.remaining > 0:
        _begin_simulation(lanes, lane, planner)
    else:
        lanes.node[0, lane] = 0
        lanes.busy ^= uint64(1) << lane
        lanes.finished |= uint64(1) << lane


@cache
def lockstep_for(model: Model) -> tuple[Callable[..., None], Callable[..., uint64]]:
    """``submit`` and ``wait``. Lane ``i`` searches with ``planner_at(planners, i)``."""
    step, rollout = model.step, model.rollout
    if rollout is None or model.leaf is not None:
        raise ValueError("a model that runs in lock step needs a rollout, and no leaf")
    (begin_search, expand), simulate = pomcp.growth_for(model), pomcp.simulations_for(model)

    @helper
    def step_all(theta: Theta, lanes: Lockstep, like: State, discount: float) -> Any:
        """Returns masks of the lanes that were in a tree, and of those that ended."""
        state, in_tree = unpack(lanes.state, like), load(lanes.node, 0) != 0
        untouched = load(lanes.rng, 0)
        action = select(in_tree, load(lanes.action, 0), rollout(theta, state, lanes.rng))
        store(lanes.rng, 0, select(in_tree, untouched, load(lanes.rng, 0)))
        state, observation, reward, done = step(theta, state, action, lanes.rng)
        weight, left = load(lanes.weight, 0), load(lanes.left, 0) - 1
        pack(lanes.state, state)
        store(lanes.observation, 0, observation)
        store(lanes.reward, 0, reward)
        store(lanes.total, 0, load(lanes.total, 0) + weight * single(reward))
        store(lanes.weight, 0, weight * discount)
        store(lanes.left, 0, left)
        return mask_of(in_tree), mask_of(done | (left == 0))

    @helper
    def descend(theta: Theta, lanes: Lockstep, lane: uint64, planner: Planner) -> None:
        number, observation = lanes.node[0, lane], lanes.observation[0, lane]
        pomcp.note(planner, lanes.depth[0, lane], number, lanes.reward[0, lane])
        lanes.depth[0, lane] += 1
        node = lookup(planner.tree, number)
        child = pomcp.child_of(planner, node, lanes.action[0, lane], observation)
        if child:
            _enter(lanes, lane, planner, child)
        else:
            expand(theta, planner, node, observation, unpack(lanes.state[:, lane], planner.like))
            lanes.node[0, lane], lanes.weight[0, lane] = 0, 1

    @helper
    def submit(
        theta: Theta,
        planners: Planner,
        lanes: Lockstep,
        lane: uint64,
        steps_left: int,
        rng: random.Rng,
        alone: bool,
    ) -> None:
        """Start a search. One that would have few companions is faster ``alone``."""
        planner = planner_at(planners, lane)
        begin_search(theta, planner, steps_left, rng)
        if alone or _IS_INTERPRETED:
            simulate(theta, planner, steps_left)
            lanes.finished |= uint64(1) << lane
            return
        if not lanes.busy:  # an idle lane needs a state that the model accepts
            for idle in range(lanes.state.shape[1]):
                pack(lanes.state[:, idle], belief.particle(planner, 0))
        lanes.busy |= uint64(1) << lane
        _begin_simulation(lanes, lane, planner)

    @helper
    def wait(theta: Theta, planners: Planner, lanes: Lockstep) -> uint64:
        """Search until a lane is ready for ``pomcp.decide``, and return it."""
        discount = planners.status[0, 0].discount
        while not lanes.finished:
            in_tree, ended = step_all(theta, lanes, planners.like, discount)
            descending, ended = in_tree & ~ended, ended & lanes.busy
            while descending:
                lane = lowest_bit(descending)
                descending &= descending - uint64(1)
                descend(theta, lanes, lane, planner_at(planners, lane))
            while ended:
                lane = lowest_bit(ended)
                ended &= ended - uint64(1)
                _end_simulation(lanes, lane, planner_at(planners, lane))
        lane = lowest_bit(lanes.finished)
        lanes.finished ^= uint64(1) << lane
        return uint64(lane)

    return submit, wait
