"""From a cell to its kernel, and from the kernel's log to rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Input, Rows
from decisionsim.tasks.gridworld import maps, measures, optimal
from decisionsim.tasks.gridworld.direct import run_direct
from decisionsim.tasks.gridworld.episode import EPISODE, Trial
from decisionsim.tasks.gridworld.habit import habits_of, run_habit
from decisionsim.tasks.gridworld.hybrid import Arbiter, run_hybrid
from decisionsim.tasks.gridworld.params import Direct, Habit, Hybrid, Optimal
from decisionsim.tasks.gridworld.placement import spawn_of
from decisionsim.tasks.gridworld.planner import run_planner
from decisionsim.tasks.gridworld.rules import CAUGHT, SURVIVED, TIMEOUT, rules_of
from decisionsim.tasks.gridworld.search import game_of, mind_of
from decisionsim.tasks.gridworld.world import build_world

OUTCOMES = {TIMEOUT: "timeout", CAUGHT: "caught", SURVIVED: "survived"}
TRAPPED_WITHIN = 2
LOG_TURNS = 10_000_000
"""Longer logs are avoided by playing fewer replicates at once."""


def library_of(needed: Sequence[Rows]) -> list[str]:
    return [
        path
        for rows in needed
        for path, survived in zip(rows["prey_path"], rows["survived"], strict=True)
        if survived
    ]


def play(cell: Cell, replicates: range, library: Sequence[str], *, beliefs: bool = False) -> Trial:
    """Play the episodes of ``replicates`` and return their log."""
    agent, env, stored = cell.agent, cell.env, cell.inputs["map"]
    worlds = build_world(stored, env.visual_range, env.predator.omniscient)
    count = len(replicates) * getattr(agent, "episodes", 1)
    turns = count * env.max_steps
    trial = Trial(
        rules_of(env),
        np.uint64(spawn_of(cell)),
        cell.world_stream(),
        0 if isinstance(agent, Direct | Optimal) else cell.agent_stream(),
        replicates.start,
        np.zeros(count, EPISODE),
        np.empty(turns, np.uint8),
        np.empty((turns, 2), np.uint8),
        np.zeros((turns * beliefs, len(maps.grid_of(stored).text)), np.float32),
    )
    if isinstance(agent, Direct):
        path = agent.path or maps.grid_of(stored).shortest_path
        run_direct(worlds, trial, np.frombuffer(maps.actions_of(path.upper()), np.uint8))
    elif isinstance(agent, Optimal):
        policy, _ = optimal.solve(stored, env.predator, agent.may_wait, env.max_steps)
        optimal.run_optimal(worlds, trial, policy)
    elif isinstance(agent, Hybrid):
        habits = habits_of(library, agent.episodes, agent.tau_step)
        arbiter = Arbiter(*_openness(stored), agent.epsilon, agent.switch_back == "paper")
        run_hybrid(worlds, trial, mind_of(agent, game_of(env)), habits, arbiter)
    elif isinstance(agent, Habit):
        run_habit(worlds, trial, habits_of(library, agent.episodes, agent.tau_step))
    else:
        run_planner(worlds, trial, mind_of(agent, game_of(env)))
    return trial


@shared_setup
def _openness(stored: Input) -> tuple[Any, Any]:
    centrality = measures.eigencentrality(maps.grid_of(stored))
    return centrality.ravel(), measures.steepness(centrality).ravel()


def paths(episodes: Any, prey_moves: Any, predator_moves: Any) -> tuple[list[str], list[str]]:
    """Each episode's moves, for the prey and for the predator."""
    spans = episodes[["offset", "steps"]].tolist()
    end = sum(spans[-1])
    prey, predator = (
        moves[:end].tobytes().decode("latin-1") for moves in (prey_moves, predator_moves)
    )
    return (
        [prey[first : first + steps] for first, steps in spans],
        [predator[2 * first : 2 * (first + steps)] for first, steps in spans],
    )


def rows(cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
    if len(replicates) > 1:
        turns = len(replicates) * getattr(cell.agent, "episodes", 1) * cell.env.max_steps
        if turns > LOG_TURNS:
            half = len(replicates) // 2
            low, high = (rows(cell, r, needed) for r in (replicates[:half], replicates[half:]))
            return {name: [*low[name], *high[name]] for name in low}
    if isinstance(cell.agent, Habit):
        return _spawn_columns(cell, len(replicates)) | _run_columns(
            cell, replicates, library_of(needed)
        )
    return episode_rows(cell, *play(cell, replicates, ()).log)


def episode_rows(cell: Cell, episodes: Any, prey_moves: Any, predator_moves: Any) -> Rows:
    prey, predator = paths(episodes, prey_moves, predator_moves)
    outcome = [OUTCOMES[code] for code in episodes["outcome"].tolist()]
    texts = {"outcome": outcome, "prey_path": prey, "predator_path": predator}
    return _spawn_columns(cell, len(episodes)) | _measured(episodes) | texts


def _spawn_columns(cell: Cell, count: int) -> dict[str, Any]:
    x, y = maps.grid_of(cell.inputs["map"]).xy(spawn_of(cell))
    return {"predator_x": [x] * count, "predator_y": [y] * count}


def _measured(episodes: Any) -> dict[str, Any]:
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


def _run_columns(cell: Cell, replicates: range, library: Sequence[str]) -> dict[str, Any]:
    """A habit's or hybrid's replicate is a run of episodes, so it reports their means."""
    count = len(replicates)
    columns: dict[str, Any] = {
        "library_size": [len(library)] * count,
        "library_empty": [not library] * count,
    }
    if not library:
        return columns | {"survived": [0.0] * count, "simulated_steps": [0] * count}
    episodes = play(cell, replicates, library).episodes.reshape(count, -1)
    columns |= {name: values.mean(axis=1) for name, values in _measured(episodes).items()}
    columns["simulated_steps"] = episodes["simulated_steps"].sum(axis=1)
    if isinstance(cell.agent, Hybrid):
        columns["planned"] = episodes["planned"].sum(axis=1) / episodes["steps"].sum(axis=1)
    return columns
