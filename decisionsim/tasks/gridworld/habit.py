"""Habit: policy reuse over a library of paths (Eq. 1 of the paper).

Path k is picked with probability proportional to exp(tau * W_k). After a survival with discounted
return R, W_k becomes the running mean of R, and tau rises by ``tau_step``. A death changes nothing.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.gridworld.direct import follow
from decisionsim.tasks.gridworld.episode import Trial
from decisionsim.tasks.gridworld.maps import actions_of
from decisionsim.tasks.gridworld.rules import SURVIVED


class Habits(NamedTuple):
    """A library and what has been learnt about it in the current replicate."""

    episodes: int  # in a replicate
    tau_step: float
    actions: Any  # all paths, one after another
    starts: Any  # [path] its first action; one further entry marks the end
    gain: Any  # [path] W
    survivals: Any  # [path]
    entry: Any  # [path] the action at which it can be taken up, or -1 if it cannot
    weight: Any  # [path] scratch


def habits_of(paths: Sequence[str], episodes: int, tau_step: float) -> Habits:
    count = len(paths)
    starts = np.cumsum([0, *map(len, paths)])
    return Habits(
        episodes,
        tau_step,
        np.frombuffer(actions_of("".join(paths)), np.uint8),
        starts,
        np.zeros(count),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count),
    )


@helper
def forget(habits: Habits) -> None:
    for path in range(len(habits.gain)):
        habits.gain[path] = habits.survivals[path] = 0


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
def choose_at_start(habits: Habits, rng: random.Rng) -> int:
    for path in range(len(habits.gain)):
        habits.entry[path] = habits.starts[path]
    return choose(habits, rng)


@helper
def learn(habits: Habits, path: int, episode: Any) -> None:
    if episode.outcome == SURVIVED:
        habits.survivals[path] += 1
        error = episode.discounted_return - habits.gain[path]
        habits.gain[path] += error / habits.survivals[path]


@helper
def seed_episode(trial: Trial, habits: Habits, index: int, world: Any, agent: Any) -> None:
    """Seed both generators for an episode, and forget everything at a replicate's first."""
    replicate, number = trial.first + index // habits.episodes, index % habits.episodes
    random.seed(world, random.substream(trial.world_key, replicate), number)
    random.seed(agent, random.substream(trial.agent_key, replicate), number)
    if number == 0:
        forget(habits)


@kernel
def run_habit(worlds: Any, trial: Trial, habits: Habits) -> None:
    world_rng, agent_rng = np.empty(1, uint64), np.empty(1, uint64)
    for index, episode in enumerate(trial.episodes):
        seed_episode(trial, habits, index, world_rng, agent_rng)
        path = choose_at_start(habits, agent_rng)
        follow(worlds[0], trial, index, habits.actions[habits.starts[path] :], world_rng)
        learn(habits, path, episode)
