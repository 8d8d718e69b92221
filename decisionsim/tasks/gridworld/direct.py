"""Episodes along a fixed path."""

from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.gridworld.episode import Trial, is_running, open_episode, take_turn
from decisionsim.tasks.gridworld.world import World


@helper
def follow(world: World, trial: Trial, index: int, actions: Any, rng: random.Rng) -> None:
    """Walk ``actions``, which end on the goal, without looking."""
    state, episode = open_episode(world, trial, index, rng), trial.episodes[index]
    while is_running(trial, episode):
        state = take_turn(world, trial, episode, state, uint64(actions[episode.steps]), rng)


@kernel
def run_direct(worlds: Any, trial: Trial, actions: Any) -> None:
    rng = np.empty(1, uint64)
    for index in range(len(trial.episodes)):
        random.seed(rng, trial.world_key, trial.first + index)
        follow(worlds[0], trial, index, actions, rng)
