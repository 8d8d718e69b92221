"""Real episodes: the one loop that every prey plays in, and the log that it writes.

The prey's functions get a ``Percept`` and never the ``State``, so none can read an unseen predator
unless ``env.leak`` gives it away.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.memory import Snapshot, restore
from decisionsim.kernels.records import record
from decisionsim.solvers.model import Theta
from decisionsim.tasks.gridworld.prey import UNSEEN, Behaviour, Percept, PreyMemory
from decisionsim.tasks.gridworld.rules import (
    CAUGHT,
    SURVIVED,
    TIMEOUT,
    Rules,
    State,
    actions_onto,
    final_reward,
    first_guess,
    prey_sees,
    turn,
)
from decisionsim.tasks.gridworld.sight import ALL_ROUND
from decisionsim.tasks.gridworld.turn_randomness import draw_turn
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
EpisodeRecord = Any
"""One ``EPISODE``."""
LETTERS = tuple(b"NESW")
NO_MOVE = ord(".")


class Trial(NamedTuple):
    """Some replicates of a cell, and their log."""

    rules: Rules
    spawn: uint64
    world_key: int
    agent_key: int
    first: int  # the number of the first replicate
    episodes: Records  # EPISODEs, zeroed
    prey_moves: Ints  # [turn] letters, the episodes one after another
    predator_moves: Ints  # [turn, 2] letters; NO_MOVE for a step not taken
    beliefs: Floats  # [turn, cell] chance of the predator being there; no rows unless replaying

    @property
    def log(self) -> tuple[Records, Ints, Ints]:
        """The episodes, and the moves of both animals."""
        return self.episodes, self.prey_moves, self.predator_moves


@helper
def open_episode(world: World, trial: Trial, index: int, rng: random.Rng) -> State:
    """Make room in the log for episode ``index``, and return its first state."""
    if index:
        before = trial.episodes[index - 1]
        trial.episodes[index].offset = before.offset + before.steps
    guess = first_guess(world, world.start, trial.spawn, rng)
    return State(world.start, uint64(ALL_ROUND), trial.spawn, guess)


@helper
def is_running(trial: Trial, episode: EpisodeRecord) -> bool:
    """Whether an episode has neither ended nor run out of time."""
    return bool(episode.outcome == TIMEOUT and episode.steps < trial.rules.max_steps)


@helper
def _log_predator(
    world: World, trial: Trial, episode: EpisodeRecord, half: int, old: uint64, new: uint64
) -> None:
    letter = NO_MOVE if new == old else LETTERS[PICK[actions_onto(world, old, new), 0]]
    trial.predator_moves[episode.offset + episode.steps, half] = letter
    away = max(abs(world.x[new] - world.x[trial.spawn]), abs(world.y[new] - world.y[trial.spawn]))
    episode.roamed = max(episode.roamed, away)


@helper
def _log_turn(
    world: World,
    trial: Trial,
    episode: EpisodeRecord,
    state: State,
    result: tuple[State, int, uint64],
) -> float:
    """Record what ``turn`` made of ``state``. Returns the turn's reward."""
    rules, (after, outcome, midway) = trial.rules, result
    trial.prey_moves[episode.offset + episode.steps] = LETTERS[after.facing]
    _log_predator(world, trial, episode, 0, state.predator, midway)
    _log_predator(world, trial, episode, 1, midway, after.predator)
    reward = rules.reward_turn + final_reward(rules, outcome)
    if after.prey == state.prey:
        reward += rules.reward_wall
    episode.discounted_return += rules.discount**episode.steps * reward
    episode.outcome = outcome
    episode.steps += 1
    return reward


@helper
def packaged_turn(
    theta: Theta, world: World, rules: Rules, state: State, action: uint64, rng: random.Rng
) -> tuple[State, int, uint64]:
    """``rules.turn`` with fresh random draws."""
    return turn(world, rules, state, action, draw_turn(rules.odds, random.bits(rng)))


@helper
def take_turn(
    world: World,
    trial: Trial,
    episode: EpisodeRecord,
    state: State,
    action: uint64,
    rng: random.Rng,
) -> State:
    """A real turn against the packaged predator, for drivers that interleave many episodes."""
    result = packaged_turn(0, world, trial.rules, state, action, rng)
    _log_turn(world, trial, episode, state, result)
    return result[0]


@helper
def view_of(
    world: World, trial: Trial, episode: EpisodeRecord, state: State, number: int, reward: float
) -> Percept:
    """What the prey knows of ``state``."""
    return Percept(
        int(np.int64(state.prey)),
        int(np.int64(state.facing)),
        int(np.int64(state.predator)) if prey_sees(world, state) else UNSEEN,
        episode.steps,
        trial.rules.max_steps - episode.steps,
        number,
        reward,
        episode.discounted_return,
        episode.outcome == SURVIVED,
        episode.outcome == CAUGHT,
        not is_running(trial, episode),
        int(np.int64(state.predator)) if trial.rules.leak else UNSEEN,
        int(np.int64(state.guess)) if trial.rules.leak else UNSEEN,
    )


@helper
def _seed(rng: random.Rng, key: int, replicate: int, number: int, run_length: int) -> None:
    if run_length:
        random.seed(rng, random.substream(key, replicate), number)
    else:
        random.seed(rng, key, replicate)


@helper
def _leave_globals(bits: uint64) -> None:
    return


@helper
def _nothing(
    theta: Theta, memory: PreyMemory, world: World, view: Percept, rng: random.Rng
) -> None:
    return


@helper
def _no_effort(memory: PreyMemory) -> tuple[int, int]:
    return 0, 0


@helper
def _no_belief(memory: PreyMemory, chances: Floats) -> None:
    return


class Animals(NamedTuple):
    """The data of the prey's and the predator's functions."""

    prey_theta: Records  # of length 1
    memory: PreyMemory
    snapshot: Snapshot  # to which ``memory`` is restored for each replicate
    predator_theta: Records
    run_length: int  # episodes in a replicate; 0 for one that is a single episode


@cache
def episode_loop(
    policy: Behaviour, real_turn: Callable[..., Any], is_own: bool
) -> Callable[..., None]:
    """The kernel that plays a trial. ``real_turn`` takes the arguments of ``packaged_turn``.

    ``is_own`` says that a user's code takes part, which may draw from the global generators.
    """
    begin, act, observe = (each or _nothing for each in (policy.begin, policy.act, policy.observe))
    effort, belief = policy.effort or _no_effort, policy.belief or _no_belief
    seed_globals = random.seed_globals if is_own else _leave_globals

    @helper
    def play_episode(
        world: World,
        trial: Trial,
        animals: Animals,
        index: int,
        world_rng: random.Rng,
        prey_rng: random.Rng,
    ) -> None:
        theta, memory, episode = animals.prey_theta[0], animals.memory, trial.episodes[index]
        replicate, number = divmod(index, max(animals.run_length, 1))
        _seed(world_rng, trial.world_key, trial.first + replicate, number, animals.run_length)
        _seed(prey_rng, trial.agent_key, trial.first + replicate, number, animals.run_length)
        if number == 0:
            restore(animals.snapshot)
            seed_globals(random.mix(prey_rng[0]))

        state = open_episode(world, trial, index, world_rng)
        view = view_of(world, trial, episode, state, number, 0.0)
        begin(theta, memory, world, view, prey_rng)
        while not view.over:
            action = as_action(act(theta, memory, world, view, prey_rng))
            if len(trial.beliefs):
                belief(memory, trial.beliefs[episode.offset + episode.steps])
            result = real_turn(
                animals.predator_theta[0], world, trial.rules, state, action, world_rng
            )
            reward, state = _log_turn(world, trial, episode, state, result), result[0]
            view = view_of(world, trial, episode, state, number, reward)
            observe(theta, memory, world, view, prey_rng)
        episode.planned, episode.simulated_steps = effort(memory)

    @kernel
    def play(worlds: Records, trial: Trial, animals: Animals) -> None:
        world_rng, prey_rng = np.empty(1, uint64), np.empty(1, uint64)
        for index in range(len(trial.episodes)):
            play_episode(worlds[0], trial, animals, index, world_rng, prey_rng)

    return play


@helper
def as_action(choice: object) -> uint64:
    """A user's choice as an action from 0 to 3. Anything else is refused."""
    for action in range(4):
        if choice == action:
            return uint64(action)
    raise ValueError("act and roll_out must return 0, 1, 2 or 3, for N, E, S or W")
