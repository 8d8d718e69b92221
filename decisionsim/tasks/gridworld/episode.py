"""A real episode: its first state, its turns, and the log that they are written to."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.kernels.records import record
from decisionsim.tasks.gridworld.dice import throw
from decisionsim.tasks.gridworld.rules import (
    TIMEOUT,
    Rules,
    State,
    actions_onto,
    final_reward,
    first_guess,
    turn,
)
from decisionsim.tasks.gridworld.sight import ALL_ROUND
from decisionsim.tasks.gridworld.world import PICK, World

EPISODE = record(
    [
        ("outcome", np.int64),
        ("offset", np.int64),  # of its first turn in the log
        ("steps", np.int64),
        ("planned", np.int64),  # moves that came from a search
        ("simulated_steps", np.int64),
        ("roamed", np.int64),  # the predator's furthest distance from its spawn, in x or y
        ("discounted_return", np.float64),
    ]
)
LETTERS = tuple(b"NESW")
NO_MOVE = ord(".")


class Trial(NamedTuple):
    """What every agent's kernel is given, besides the world."""

    rules: Rules
    spawn: uint64
    world_key: int
    agent_key: int
    first: int  # the number of the first replicate
    episodes: Any  # EPISODEs, zeroed
    prey_moves: Any  # [turn] letters, the episodes one after another
    predator_moves: Any  # [turn, 2] letters; NO_MOVE for a step not taken
    beliefs: Any  # [turn, cell] chance of the predator being there; no rows unless replaying

    @property
    def log(self) -> tuple[Any, Any, Any]:
        return self.episodes, self.prey_moves, self.predator_moves


@helper
def open_episode(world: World, trial: Trial, index: int, rng: random.Rng) -> State:
    if index:
        before = trial.episodes[index - 1]
        trial.episodes[index].offset = before.offset + before.steps
    guess = first_guess(world, world.start, trial.spawn, rng)
    return State(world.start, uint64(ALL_ROUND), trial.spawn, guess)


@helper
def is_running(trial: Trial, episode: Any) -> Any:
    return episode.outcome == TIMEOUT and episode.steps < trial.rules.max_steps


@helper
def _log_predator(world: World, trial: Trial, episode: Any, half: int, old: Any, new: Any) -> None:
    letter = NO_MOVE if new == old else LETTERS[PICK[actions_onto(world, old, new), 0]]
    trial.predator_moves[episode.offset + episode.steps, half] = letter
    away = max(abs(world.x[new] - world.x[trial.spawn]), abs(world.y[new] - world.y[trial.spawn]))
    episode.roamed = max(episode.roamed, away)


@helper
def take_turn(
    world: World, trial: Trial, episode: Any, state: State, action: uint64, rng: random.Rng
) -> State:
    rules = trial.rules
    after, outcome, midway = turn(world, rules, state, action, throw(rules.odds, random.bits(rng)))
    trial.prey_moves[episode.offset + episode.steps] = LETTERS[action]
    _log_predator(world, trial, episode, 0, state.predator, midway)
    _log_predator(world, trial, episode, 1, midway, after.predator)
    reward = rules.reward_turn + final_reward(rules, outcome)
    if after.prey == state.prey:
        reward += rules.reward_wall
    episode.discounted_return += rules.discount**episode.steps * reward
    episode.outcome = outcome
    episode.steps += 1
    return after
