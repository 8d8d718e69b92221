"""Many searches in lock step: one step of the model for all of them, on vector instructions.

A single search is a chain of dependent loads that ends in a mispredicted branch. Here each search
has a lane. All lanes take a step at once, whether in the tree or below it; then those in the tree
descend, and those that ended back up and start their next simulation. A search gives the same
result as under ``search_for``, whatever its lane and its companions.

The model's ``step`` and ``rollout`` must be ``lanewise``, and must accept every state that ``step``
returns and give an observation in range for it, because an idle lane goes on stepping. It has no
``leaf``.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely, select
from decisionsim.kernels.lanes import (
    is_lanewise,
    load,
    lookup,
    lowest_bit,
    mask_of,
    prefetch,
    short,
    single,
    store,
    wide_places,
)
from decisionsim.kernels.records import Record, aligned, record
from decisionsim.kernels.states import State, numbers, pack, unpack
from decisionsim.solvers import belief, pomcp, tree
from decisionsim.solvers.model import GenerativeModel, Theta
from decisionsim.solvers.workspace import Workspace, planner_at

Lockstep = Record
"""The record of ``new_lockstep``."""

_IS_INTERPRETED = bool(numba.config.DISABLE_JIT)


def new_lockstep(width: int, planners: Workspace) -> Records:
    """The lanes' working memory, as one record. ``width`` is a power of two from 4 to 64."""
    row, slots = (1, width), planners.tree.dtype["child"].shape[1]
    fields = [
        ("rng", np.uint32, row),
        ("reward", np.float32, row),
        ("total", np.float32, row),  # the rollout's return so far
        ("weight", np.float32, row),  # its discount so far; 0 in the tree
        ("children", np.uint32, (slots, width)),  # of the lane's node, by its next action
        ("child", np.uint32, row),  # the one of them that the step led to
        ("state", np.uint16, (len(numbers(planners.like)), width)),
        ("action", np.uint16, row),  # the next
        ("left", np.uint16, row),  # steps to the horizon
        ("observation", np.uint16, row),
        ("depth", np.uint32, width),  # nodes passed
        ("place", np.uint8, width),  # of the lane in rows of 32-bit items
        ("in_tree", np.uint64),  # a bit for each lane that is
        ("busy", np.uint64),  # and for each that is searching
        ("finished", np.uint64),  # and for each whose search is over
    ]
    lockstep: Records = aligned((1,), record(fields))
    lockstep["place"] = wide_places(width)
    return lockstep


@helper
def take_lane(mask: uint64) -> tuple[uint64, uint64]:
    """A lane of the mask, and the mask without it."""
    return lowest_bit(mask), mask & mask - uint64(1)


@helper
def _enter(lanes: Lockstep, lane: uint64, planner: Workspace, number: uint64) -> None:
    """Put a lane on a node, and send for the nodes that it may reach next."""
    node, place = lookup(planner.tree, number), lanes.place[lane]
    action = lanes.action[0, lane] = node.action
    lookup(planner.trail, lanes.depth[lane]).node = number
    for slot in range(node.child.shape[1]):
        child = lanes.children[slot, place] = lookup(node.child, action, slot)
        prefetch(planner.tree, child)


@helper
def _node_of(lanes: Lockstep, lane: uint64, planner: Workspace) -> tree.Node:
    return lookup(planner.tree, lookup(planner.trail, lanes.depth[lane]).node)


@helper
def _note_reward(lanes: Lockstep, lane: uint64, planner: Workspace) -> None:
    lookup(planner.trail, lanes.depth[lane]).reward = lanes.reward[0, lanes.place[lane]]


@helper
def _find_children(
    lanes: Lockstep, planners: Workspace, descending: uint64, shared: bool
) -> uint64:
    """Set ``lanes.child``, and return a mask of the descending lanes that have none.

    Picking from ``lanes.children`` spares each lane three dependent loads: 6 % of the time.
    """
    observation, child = load(lanes.observation, 0), load(lanes.children, 0)
    for slot in range(1, len(lanes.children)):
        child = select(observation == slot, load(lanes.children, slot), child)
    store(lanes.child, 0, child)
    searching = descending if shared else uint64(0)
    while rarely(searching):
        lane, searching = take_lane(searching)
        planner = planner_at(planners, lane)
        node, seen = _node_of(lanes, lane, planner), lanes.observation[0, lane]
        lanes.child[0, lanes.place[lane]] = pomcp.child_of(planner, node, node.action, seen)
    return descending & mask_of(short(load(lanes.child, 0) == 0) != 0)


@helper
def _descend(lanes: Lockstep, lane: uint64, planner: Workspace) -> None:
    child = lookup(lanes.child, 0, lanes.place[lane])
    _note_reward(lanes, lane, planner)
    lanes.depth[lane] += 1
    _enter(lanes, lane, planner, child)


@helper
def _begin_simulation(lanes: Lockstep, lane: uint64, planner: Workspace) -> None:
    status, place = planner.status[0], lanes.place[lane]
    state, lanes.rng[0, place] = pomcp.begin_simulation(planner)
    pack(lanes.state[:, lane], state)
    lanes.left[0, lane], lanes.depth[lane] = status.horizon, 0
    lanes.total[0, place] = lanes.weight[0, place] = 0
    lanes.in_tree |= uint64(1) << lane
    _enter(lanes, lane, planner, status.root)
    prefetch(planner.particles[status.side], belief.drawn_index(planner, status.seed))
    prefetch(planner.tree, min(status.nodes, uint64(len(planner.tree) - 1)))


@helper
def _end_simulation(lanes: Lockstep, lane: uint64, planner: Workspace) -> None:
    status, place = planner.status[0], lanes.place[lane]
    _note_reward(lanes, lane, planner)
    depth = lanes.depth[lane] + (lanes.in_tree >> lane & uint64(1))  # else that note is void
    steps = status.horizon - lanes.left[0, lane]
    pomcp.back_up(planner, depth, lanes.total[0, place], steps, False)
    if status.remaining > 0:
        _begin_simulation(lanes, lane, planner)
    else:
        lanes.weight[0, place] = 0  # or it would shrink to a subnormal number, which is slow
        lanes.in_tree &= ~(uint64(1) << lane)
        lanes.busy ^= uint64(1) << lane
        lanes.finished |= uint64(1) << lane


@cache
def lockstep_for(model: GenerativeModel) -> tuple[Callable[..., None], Callable[..., uint64]]:
    """Compile ``submit`` and ``wait``. Lane ``i`` searches with ``planner_at(planners, i)``."""
    step, rollout = model.step, model.rollout
    if rollout is None or model.leaf or not is_lanewise(step, rollout):
        raise ValueError("a model in lock step needs a lanewise step and rollout, and no leaf")
    begin_search, expand = pomcp.begin_search_for(model), pomcp.expand_for(model)
    simulate = pomcp.simulate_for(model)

    @helper
    def step_all(theta: Theta, lanes: Lockstep, like: State, status: Record) -> uint64:
        """Returns a mask of the lanes that ended. The tree will overrule some next actions."""
        state, action = unpack(lanes.state, like), load(lanes.action, 0)
        state, observation, reward, done = step(theta, state, action, lanes.rng)
        pomcp.check_observation(status, observation)
        weight, left = load(lanes.weight, 0), load(lanes.left, 0) - 1
        pack(lanes.state, state)
        store(lanes.observation, 0, observation)
        store(lanes.reward, 0, reward)
        store(lanes.total, 0, load(lanes.total, 0) + weight * single(reward))
        store(lanes.weight, 0, weight * status.discount)
        store(lanes.left, 0, left)
        store(lanes.action, 0, rollout(theta, state, lanes.rng))
        return uint64(mask_of(done | (left == 0)))

    @helper
    def leave_tree(theta: Theta, lanes: Lockstep, lane: uint64, planner: Workspace) -> None:
        node, state = _node_of(lanes, lane, planner), unpack(lanes.state[:, lane], planner.like)
        expand(theta, planner, node, lanes.observation[0, lane], state)
        _note_reward(lanes, lane, planner)
        lanes.depth[lane] += 1
        lanes.weight[0, lanes.place[lane]] = 1

    @helper
    def submit(
        theta: Theta,
        planners: Workspace,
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
        is_first = not lanes.busy
        lanes.busy |= uint64(1) << lane
        _begin_simulation(lanes, lane, planner)
        if is_first:  # an idle lane needs a state and an action that the model accepts
            for idle in range(len(lanes.depth)):
                pack(lanes.state[:, idle], unpack(lanes.state[:, lane], planner.like))
                lanes.action[0, idle] = lanes.action[0, lane]

    @helper
    def wait(theta: Theta, planners: Workspace, lanes: Lockstep) -> uint64:
        """Search until a lane is ready for ``pomcp.decide``, and return it."""
        status = planners.status[0, 0]  # for the settings that all lanes share
        shared = status.shares_slots
        while not lanes.finished:
            ended = step_all(theta, lanes, planners.like, status) & lanes.busy
            leaving = _find_children(lanes, planners, lanes.in_tree & ~ended, shared)
            lanes.in_tree ^= leaving
            descending = lanes.in_tree & ~ended
            while leaving:
                lane, leaving = take_lane(leaving)
                leave_tree(theta, lanes, lane, planner_at(planners, lane))
            while descending:
                lane, descending = take_lane(descending)
                _descend(lanes, lane, planner_at(planners, lane))
            while ended:
                lane, ended = take_lane(ended)
                _end_simulation(lanes, lane, planner_at(planners, lane))
        lane, lanes.finished = take_lane(lanes.finished)
        return uint64(lane)

    return submit, wait
