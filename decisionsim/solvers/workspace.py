"""A planner's settings and workspace. Nothing is allocated once it searches."""

from typing import Any, NamedTuple

import numba
import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.kernels.jit import helper
from decisionsim.kernels.records import CACHE_LINE, Whole, aligned, record
from decisionsim.kernels.states import State, numbers
from decisionsim.solvers.tree import exploration_weights, node_type


class SearchSettings(NamedTuple):
    """All that sizes and steers a search."""

    actions: int
    observations: int
    simulations: int  # per search
    particles: int  # the most that the belief holds
    max_depth: int  # steps in one simulation
    exploration: float  # UCB1's constant
    discount: float
    temperature: float = 0.0  # of the softmax over the root's values; 0 plays the best
    reuse_tree: bool = False  # keep the subtree of the action played
    max_steps: int = 1  # the most searches in an episode, for which a kept tree needs room
    backs_up_best: bool = False  # see ``pomcp.back_up``; not in lock step
    observed_numbers: int = 0  # in an observation, if the model has a likelihood

    @property
    def nodes(self) -> int:
        """The nodes to allocate. A kept one comes a step nearer the root with each search."""
        searches = min(self.max_steps, self.max_depth + 1) if self.reuse_tree else 1
        return (self.simulations + 1) * searches + 1

    def node_type(self, *, vectors: bool) -> np.dtype[Any]:
        """The record type of its nodes."""
        sizes = self.actions, self.observations, self.nodes
        return node_type(*sizes, vectors=vectors, numbers=self.observed_numbers)


STATUS = record(
    [
        ("simulations", np.int64),
        ("max_depth", np.int64),
        ("observations", np.uint64),
        ("temperature", np.float64),
        ("discount", np.float32),
        ("reuse_tree", np.bool_),
        ("backs_up_best", np.bool_),
        ("shares_slots", np.bool_),  # whether observations outnumber a node's slots for them
        ("side", np.uint8),  # which half of ``particles`` is the belief
        ("particles", np.uint64),  # in the belief
        ("root", np.uint64),  # 0 for none
        ("nodes", np.uint64),  # in use
        ("horizon", np.int64),  # of this search
        ("remaining", np.int64),  # simulations in this search
        ("simulated", np.int64),  # steps in this search
        ("stream", np.uint64),  # this search's generator, which gives each simulation its seed
        ("seed", np.uint64),  # of the next simulation
        ("ties", np.uint64),  # a linear congruential generator, for breaking them
        ("next_random", np.int64),  # the action that a random rollout takes next
        ("rng", np.uint64, (1,)),  # the generator that the model is given
    ],
    padded_to=2 * CACHE_LINE,
)
STEP = record([("node", np.uint32), ("reward", np.float32)])


class Workspace(NamedTuple):
    """A planner's arrays. From ``new_planners``, the last five have a row for each planner."""

    like: State  # any state, for its type
    weights: Floats  # [node visits] UCB1's weight on exploration
    tree: Records  # [node]; 0 is unused, so that it can mean "none"
    numbers: Ints  # [node] room for renumbering a kept tree, if one is kept
    trail: Records  # [depth] a STEP for each node of the current simulation
    particles: Ints  # [side, particle, number] packed states: the belief, and room for the next
    status: Records  # one STATUS


_PER_PLANNER = Workspace._fields[2:]


def new_planners(
    settings: SearchSettings,
    like: State,
    count: int,
    *,
    word: type = np.int64,
    vectors: bool = True,
) -> Workspace:
    """``count`` planners. ``word`` holds one number of a state. A GPU needs ``vectors=False``."""
    vectors = vectors and not numba.config.DISABLE_JIT
    node = settings.node_type(vectors=vectors)
    status = aligned((count, 1), STATUS)
    for name in set(SearchSettings._fields) & set(STATUS.names or ()) - {"particles"}:
        status[name] = getattr(settings, name)
    status["shares_slots"] = settings.observations > node["child"].shape[1]
    return Workspace(
        like,
        exploration_weights(settings.exploration, settings.nodes),
        aligned((count, settings.nodes), node),
        np.empty((count, settings.nodes if settings.reuse_tree else 1), np.uint32),
        np.empty((count, settings.max_depth + 1), STEP),
        np.zeros((count, 2, settings.particles, len(numbers(like))), word),
        status,
    )


def new_planner(settings: SearchSettings, like: State, *, word: type = np.int64) -> Workspace:
    """The workspace of a single planner."""
    planners = new_planners(settings, like, 1, word=word)
    return planners._replace(**{name: getattr(planners, name)[0] for name in _PER_PLANNER})


def workspace_bytes(
    settings: SearchSettings, numbers_in_state: int = 1, word_bytes: int = 8
) -> int:
    """About how much memory one planner takes."""
    node = settings.node_type(vectors=True)
    belief = 2 * settings.particles * numbers_in_state * word_bytes
    return settings.nodes * (node.itemsize + 8) + belief + settings.max_depth * STEP.itemsize


@helper
def planner_at(planners: Workspace, index: Whole) -> Workspace:
    """One of the planners that ``new_planners`` made."""
    return Workspace(
        planners.like,
        planners.weights,
        planners.tree[index],
        planners.numbers[index],
        planners.trail[index],
        planners.particles[index],
        planners.status[index],
    )
