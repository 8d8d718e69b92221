"""Habit: policy reuse over a library of paths (Eq. 1 of the paper).

Path k is picked with probability proportional to exp(tau * W_k). After a survival with discounted
return R, W_k becomes the running mean of R, and tau rises by ``tau_step``. A death changes nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.solvers.model import Theta
from decisionsim.tasks.gridworld.maps import GridMap, actions_of
from decisionsim.tasks.gridworld.prey import Behaviour, Percept
from decisionsim.tasks.gridworld.world import World

REVERSALS = ("NSN", "SNS", "EWE", "WEW")


class Habits(NamedTuple):
    """A library and what has been learnt about it in the current replicate."""

    tau_step: float
    actions: Ints  # all paths, one after another
    starts: Ints  # [path] its first action; one further entry marks the end
    gain: Floats  # [path] W
    survivals: Ints  # [path]
    entry: Ints  # [path] the action at which it can be taken up, or -1 if it cannot
    weight: Floats  # [path] scratch
    path: Ints  # [1] the one chosen at the start of this episode
    position: Ints  # [1] the next of ``actions``


def without_reversals(grid: GridMap, path: str) -> str:
    """``path`` less each move between two opposite ones, and then the shortest way to the goal.

    This is the authors' rule. It turns NSN into NN, so the rest of the path is displaced and may
    meet walls. Their logs hold the last move twice, and so does the path here.
    """
    moves = path + path[-1]
    kept = "".join(
        move for at, move in enumerate(moves) if moves[max(at - 1, 0) : at + 2] not in REVERSALS
    )
    cells = grid.walk(grid.start, kept)
    if grid.goal in cells:
        return kept[: cells.index(grid.goal)]
    return kept + grid.path_from(cells[-1])


def habits_of(paths: Sequence[str], tau_step: float) -> Habits:
    """A library of ``paths``, of which nothing has been learnt yet."""
    count = len(paths)
    starts = np.cumsum([0, *map(len, paths)])
    return Habits(
        tau_step,
        np.frombuffer(actions_of("".join(paths)), np.uint8),
        starts,
        np.zeros(count),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count),
        np.zeros(1, np.int64),
        np.zeros(1, np.int64),
    )


@helper
def choose(habits: Habits, rng: random.Rng) -> int:
    """A path by softmax, among those with an ``entry``; -1 if there is none."""
    survivals, top, last = 0, -np.inf, -1
    for path in range(len(habits.gain)):
        survivals += habits.survivals[path]
        if habits.entry[path] >= 0:
            top, last = max(top, habits.gain[path]), path
    tau, total = habits.tau_step * survivals, 0.0
    for path in range(last + 1):
        if habits.entry[path] >= 0:
            total += math.exp(tau * (habits.gain[path] - top))
        habits.weight[path] = total
    mark = random.uniform(rng) * total
    for path in range(last):
        if mark < habits.weight[path]:
            return path
    return last


@helper
def begin(theta: Theta, habits: Habits, world: World, view: Percept, rng: random.Rng) -> None:
    """Choose this episode's path. The first episode of a run forgets all that was learnt."""
    for path in range(len(habits.gain)):
        habits.entry[path] = habits.starts[path]
        if view.episode == 0:
            habits.gain[path] = habits.survivals[path] = 0
    habits.path[0] = choose(habits, rng)
    habits.position[0] = habits.starts[habits.path[0]]


@helper
def act(theta: Theta, habits: Habits, world: World, view: Percept, rng: random.Rng) -> int:
    """Take the path's next action."""
    habits.position[0] += 1
    return int(habits.actions[habits.position[0] - 1])


@helper
def observe(theta: Theta, habits: Habits, world: World, view: Percept, rng: random.Rng) -> None:
    """After a survival, update the path's mean return."""
    if view.survived:
        path = habits.path[0]
        habits.survivals[path] += 1
        habits.gain[path] += (view.discounted_return - habits.gain[path]) / habits.survivals[path]


BEHAVIOUR = Behaviour(begin, act, observe)
