"""Running the episode loop for a cell, and turning its log into output rows."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from decisionsim.common.arrays import Ints, Records
from decisionsim.common.sources import is_ours
from decisionsim.contract.task import Cell, Rows
from decisionsim.contract.theta import unchanged
from decisionsim.kernels.compiling import compiled, explained
from decisionsim.kernels.memory import snapshot
from decisionsim.tasks.gridworld import maps, predator
from decisionsim.tasks.gridworld.episode import EPISODE, Animals, Trial, episode_loop
from decisionsim.tasks.gridworld.params import Arena
from decisionsim.tasks.gridworld.placement import spawn_of
from decisionsim.tasks.gridworld.prey import Behaviour, Prey, PreyMemory, Surroundings
from decisionsim.tasks.gridworld.rules import CAUGHT, SURVIVED, TIMEOUT, rules_of
from decisionsim.tasks.gridworld.world import build_world

OUTCOMES = {TIMEOUT: "timeout", CAUGHT: "caught", SURVIVED: "survived"}
TRAPPED_WITHIN = 2
FEW_EPISODES = 16
"""Up to so many are returned as lists, which the worker joins more cheaply than small arrays."""
LOG_TURNS = 10_000_000
"""Longer logs are avoided by playing fewer replicates at once."""


def setting_of(cell: Cell, needed: Sequence[Rows]) -> Surroundings:
    """What a cell's prey may build its memory from."""
    return Surroundings(cell.env, cell.inputs["map"], needed)


def play(cell: Cell, replicates: range, needed: Sequence[Rows], *, beliefs: bool = False) -> Trial:
    """Play the episodes of ``replicates`` and return their log."""
    prey, env, setting = cell.agent, cell.env, setting_of(cell, needed)
    count = len(replicates) * (prey.run_length or 1)
    turns = count * env.max_steps
    trial = Trial(
        rules_of(env),
        np.uint64(spawn_of(cell)),
        cell.world_stream(),
        cell.agent_stream(),
        replicates.start,
        np.zeros(count, EPISODE),
        np.empty(turns, np.uint8),
        np.empty((turns, 2), np.uint8),
        np.zeros((turns if beliefs else 0, setting.cells), np.float32),
    )
    worlds = build_world(setting.map, env.visual_range, env.predator.omniscient)
    own = [type(part) for part in (prey, env) if not is_ours(type(part).__module__)]
    if own:  # ``memory`` may draw from them
        np.random.seed(trial.agent_key % 2**32)
        random.seed(trial.agent_key)
    with explained(own[0] if own else type(prey)):
        loop = episode_loop(policy_of(prey, env), predator.turn_of(type(env)), bool(own))
        animals = _animals(prey, setting)
        if own:
            with unchanged(prey, animals.prey_theta), unchanged(env, animals.predator_theta):
                loop(worlds, trial, animals)
        else:
            loop(worlds, trial, animals)
    return trial


def policy_of(prey: Prey, env: Arena) -> Behaviour:
    """Each function that the prey's class defines, and otherwise the one that it inherits."""
    own = {name: getattr(type(prey), name) for name in Behaviour._fields if prey.defines(name)}
    return prey.inherited(env)._replace(**{name: compiled(each) for name, each in own.items()})


def _animals(prey: Prey, setting: Surroundings) -> Animals:
    memory, saved = prey.memory(setting), snapshot(prey)
    # A packaged memory resets itself in ``begin``, which saves copying its tree or its tables.
    if not is_ours(type(prey).memory.__module__):
        memory = _copied(memory)
        saved = snapshot(prey, memory)
    thetas = predator.theta_for(prey), predator.theta_for(setting.env)
    return Animals(thetas[0], memory, saved, thetas[1], prey.run_length or 0)


def _copied(memory: PreyMemory) -> PreyMemory:
    """A prey may have returned the map's own arrays."""
    if isinstance(memory, tuple):
        return getattr(memory, "_make", tuple)(map(_copied, memory))
    return memory.copy() if isinstance(memory, np.ndarray) else memory


def paths(episodes: Records, prey_moves: Ints, predator_moves: Ints) -> tuple[list[str], list[str]]:
    """Each episode's moves, for the prey and for the predator."""
    spans = episodes[["offset", "steps"]].tolist()
    end = sum(spans[-1])
    prey, hunter = (
        moves[:end].tobytes().decode("latin-1") for moves in (prey_moves, predator_moves)
    )
    return (
        [prey[first : first + steps] for first, steps in spans],
        [hunter[2 * first : 2 * (first + steps)] for first, steps in spans],
    )


def rows(cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
    """The task's outputs for some replicates of a cell, played one episode at a time."""
    prey, count, setting = cell.agent, len(replicates), setting_of(cell, needed)
    if count > 1 and count * (prey.run_length or 1) * cell.env.max_steps > LOG_TURNS:
        halves = replicates[: count // 2], replicates[count // 2 :]
        low, high = (rows(cell, half, needed) for half in halves)
        return {name: [*low[name], *high[name]] for name in low}
    columns = {name: [value] * count for name, value in prey.describe(setting).items()}
    if not prey.can_play(setting):
        nothing = {"survived": [0.0] * count, "simulated_steps": [0] * count}
        return {**columns, **_spawn_columns(cell, count), **nothing}
    trial = play(cell, replicates, needed)
    if prey.run_length:
        return {**columns, **_run_rows(cell, trial, count)}
    return {**columns, **episode_rows(cell, *trial.log)}


def episode_rows(cell: Cell, episodes: Records, prey_moves: Ints, predator_moves: Ints) -> Rows:
    """A row for each episode of a log."""
    prey, hunter = paths(episodes, prey_moves, predator_moves)
    outcome = [OUTCOMES[code] for code in episodes["outcome"].tolist()]
    texts = {"outcome": outcome, "prey_path": prey, "predator_path": hunter}
    measured = _measured(episodes)
    if len(episodes) <= FEW_EPISODES:
        measured = {name: values.tolist() for name, values in measured.items()}
    return _spawn_columns(cell, len(episodes)) | measured | texts


def _spawn_columns(cell: Cell, count: int) -> dict[str, Any]:
    x, y = maps.grid_of(cell.inputs["map"]).xy(spawn_of(cell))
    return {"predator_x": [x] * count, "predator_y": [y] * count}


def _measured(episodes: Records) -> dict[str, Any]:
    outcome = episodes["outcome"]
    return {
        "survived": outcome == SURVIVED,
        "caught": outcome == CAUGHT,
        "timed_out": outcome == TIMEOUT,
        "steps": episodes["steps"],
        "discounted_return": episodes["discounted_return"],
        "simulated_steps": episodes["simulated_steps"],
        "predator_trapped": episodes["roamed"] <= TRAPPED_WITHIN,
    }


def _surviving_paths(run: Records, moves: str) -> str:
    spans = zip(run["offset"].tolist(), run["steps"].tolist(), run["outcome"].tolist(), strict=True)
    return " ".join(moves[at : at + steps] for at, steps, outcome in spans if outcome == SURVIVED)


def _run_rows(cell: Cell, trial: Trial, count: int) -> Rows:
    """The means of each of ``count`` runs."""
    episodes = trial.episodes.reshape(count, -1)
    columns = {name: values.mean(axis=1) for name, values in _measured(episodes).items()}
    moves = trial.prey_moves[: episodes["steps"].sum()].tobytes().decode("latin-1")
    columns["surviving_paths"] = [_surviving_paths(run, moves) for run in episodes]
    columns["simulated_steps"] = episodes["simulated_steps"].sum(axis=1)
    if policy_of(cell.agent, cell.env).effort:
        columns["planned"] = episodes["planned"].sum(axis=1) / episodes["steps"].sum(axis=1)
    return _spawn_columns(cell, len(episodes)) | columns
