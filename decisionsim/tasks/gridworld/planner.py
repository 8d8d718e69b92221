"""The planner's episodes: search, move, update the belief."""

from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.gridworld import belief
from decisionsim.tasks.gridworld.episode import Trial, is_running, open_episode, take_turn
from decisionsim.tasks.gridworld.rules import Rules, State
from decisionsim.tasks.gridworld.search import Mind, advance_root, search
from decisionsim.tasks.gridworld.world import World


@helper
def plan_move(
    world: World, rules: Rules, mind: Mind, episode: Any, state: State, rng: random.Rng
) -> uint64:
    action, simulated = search(world, rules, mind, state.prey, state.facing, rng)
    episode.simulated_steps += simulated
    return action


@helper
def move_and_observe(
    world: World,
    trial: Trial,
    mind: Mind,
    episode: Any,
    state: State,
    action: uint64,
    world_rng: random.Rng,
    agent_rng: random.Rng,
) -> State:
    belief.picture(mind, trial.beliefs, episode.offset + episode.steps)
    after = take_turn(world, trial, episode, state, action, world_rng)
    if is_running(trial, episode):
        belief.update(world, trial.rules, mind, state.prey, after, agent_rng)
        advance_root(world, mind, after)
    return after


@helper
def begin_episode(
    world: World, trial: Trial, mind: Mind, index: int, world_rng: random.Rng, agent_rng: random.Rng
) -> State:
    random.seed(world_rng, trial.world_key, trial.first + index)
    random.seed(agent_rng, trial.agent_key, trial.first + index)
    state = open_episode(world, trial, index, world_rng)
    belief.begin(world, mind, state, agent_rng)
    return state


@helper
def planned_turn(
    world: World,
    trial: Trial,
    mind: Mind,
    episode: Any,
    state: State,
    world_rng: random.Rng,
    agent_rng: random.Rng,
) -> State:
    action = plan_move(world, trial.rules, mind, episode, state, agent_rng)
    return move_and_observe(world, trial, mind, episode, state, action, world_rng, agent_rng)


@kernel
def run_planner(worlds: Any, trial: Trial, mind: Mind) -> None:
    world = worlds[0]
    world_rng, agent_rng = np.empty(1, uint64), np.empty(1, uint64)
    for index, episode in enumerate(trial.episodes):
        state = begin_episode(world, trial, mind, index, world_rng, agent_rng)
        while is_running(trial, episode):
            state = planned_turn(world, trial, mind, episode, state, world_rng, agent_rng)
