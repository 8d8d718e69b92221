"""A queue of the planner's episodes, from many cells, and slots in which some are under way.

A slot is a lane of ``lockstep_episodes.py`` or a thread of ``gpu.py``. Either calls ``start``,
and then searches and calls ``move`` until the episode is over.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.contract.task import Cell, Rows
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.kernels.records import Whole, record
from decisionsim.kernels.states import pack, unpack
from decisionsim.solvers import pomcp
from decisionsim.solvers.workspace import SearchSettings, Workspace, planner_at
from decisionsim.tasks.gridworld import planner, play
from decisionsim.tasks.gridworld.episode import EPISODE, Trial, open_episode, take_turn, view_of
from decisionsim.tasks.gridworld.model import Game, game_of
from decisionsim.tasks.gridworld.placement import spawn_of
from decisionsim.tasks.gridworld.rules import TIMEOUT, State, rules_of
from decisionsim.tasks.gridworld.world import build_world

Work = Sequence[tuple[Cell, range]]

MAX_MAP_BYTES = 60_000_000
"""Of the tables of one queue, which are copied side by side."""
JOB = record(
    [
        ("spawn", np.uint64),
        ("world_key", np.int64),
        ("agent_key", np.int64),
        ("replicate", np.int64),
        ("map", np.int64),
        ("simulations", np.int64),
        ("scattered", np.int64),
    ]
)
SLOT = record(
    [
        ("job", np.int64),
        ("state", np.uint64, len(State._fields)),  # the true one, packed
        ("world_rng", np.uint64, (1,)),
        ("agent_rng", np.uint64, (1,)),
    ]
)
_observe = planner.BEHAVIOUR.observe


class Queue(NamedTuple):
    """Episodes to play, a job for each, and their log."""

    game: Game
    jobs: Records  # [job] JOB
    episodes: Records  # [job, 1] EPISODE, zeroed
    prey_moves: Ints  # [job, turn]
    predator_moves: Ints  # [job, turn, 2]
    no_beliefs: Floats  # no rows

    @property
    def log(self) -> tuple[Records, Ints, Ints]:
        """The episodes, and the moves of both animals."""
        return self.episodes, self.prey_moves, self.predator_moves


class Slots(NamedTuple):
    """The working memory of the episodes that are under way."""

    planners: Workspace
    slots: Records  # [slot] SLOT
    counts: Records  # [slot, 1] planner.COUNTS
    unseen: Ints  # [slot, cell]


def _map_key(cell: Cell) -> tuple[Any, ...]:
    return cell.inputs["map"], cell.env.visual_range, cell.env.predator.omniscient


def groups(work: Work, kind_of_search: Callable[[Cell], int]) -> Iterator[list[int]]:
    """Positions in ``work`` that can share a queue, and have the same ``kind_of_search(cell)``."""
    found: dict[Any, dict[Any, list[int]]] = {}
    for position, (cell, _) in enumerate(work):
        tables = build_world(*_map_key(cell))
        shape = tables.dtype, int(tables["width"][0]), int(tables["goal"][0])
        kind = cell.agent.but(simulations=1), rules_of(cell.env), shape, kind_of_search(cell)
        found.setdefault(kind, {}).setdefault(_map_key(cell), []).append(position)
    for (_, _, (layout, *_), _), by_map in found.items():
        maps, most = list(by_map.values()), max(1, MAX_MAP_BYTES // layout.itemsize)
        for first in range(0, len(maps), most):
            yield [position for each in maps[first : first + most] for position in each]


def settings_of(work: Work) -> SearchSettings:
    """Search settings with room for the largest search in ``work``."""
    cell = max((cell for cell, _ in work), key=lambda cell: cell.agent.simulations)
    return planner.settings_of(cell.agent, cell.env)


def queue_of(work: Work) -> Queue:
    """A job for each replicate of work that can share a queue."""
    numbers = {key: n for n, key in enumerate(dict.fromkeys(_map_key(cell) for cell, _ in work))}
    tables = [build_world(*key) for key in numbers]
    worlds = np.concatenate(tables) if len(tables) > 1 else tables[0]
    rows = []
    for cell, replicates in work:
        keys = spawn_of(cell), cell.world_stream(), cell.agent_stream()
        belief = planner.counts_of(cell.agent.simulations, numbers[_map_key(cell)])[:3]
        rows += [(*keys, replicate, *belief) for replicate in replicates]
    agent, env = work[0][0].agent, work[0][0].env
    return Queue(
        game_of(agent, worlds, rules_of(env)),
        np.array(rows, JOB),
        np.zeros((len(rows), 1), EPISODE),
        np.empty((len(rows), env.max_steps), np.uint8),
        np.empty((len(rows), env.max_steps, 2), np.uint8),
        np.zeros((0, 1), np.float32),
    )


def slots_of(planners: Workspace, queue: Queue) -> Slots:
    """An empty slot for each planner."""
    count, cells = len(planners.status), queue.game.worlds["cells"].max()
    return Slots(
        planners,
        np.zeros(count, SLOT),
        np.zeros((count, 1), planner.COUNTS),
        np.empty((count, cells), planner.WORD),
    )


def answers(work: Work, queue: Queue) -> list[Rows]:
    """The rows of each cell's replicates, up to the first that is not over."""
    episodes, found, first = queue.episodes[:, 0], [], 0
    is_over = (episodes["outcome"] != TIMEOUT) | (episodes["steps"] == queue.game.rules.max_steps)
    for cell, replicates in work:
        done = slice(first, first + is_over[first : first + len(replicates)].cumprod().sum())
        played = episodes[done].copy()
        played["offset"] = np.arange(len(played)) * cell.env.max_steps
        moves = queue.prey_moves[done].ravel(), queue.predator_moves[done].reshape(-1, 2)
        found.append(play.episode_rows(cell, played, *moves) if len(played) else {})
        first += len(replicates)
    return found


@helper
def _trial(queue: Queue, index: int) -> Trial:
    job = queue.jobs[index]
    return Trial(
        queue.game.rules,
        job.spawn,
        job.world_key,
        job.agent_key,
        job.replicate,
        queue.episodes[index],
        queue.prey_moves[index],
        queue.predator_moves[index],
        queue.no_beliefs,
    )


@helper
def _memory(queue: Queue, slots: Slots, at: Whole) -> planner.Memory:
    searcher = planner_at(slots.planners, at)
    return planner.Memory(queue.game, searcher, slots.counts[at], slots.unseen[at])


@helper
def start(queue: Queue, slots: Slots, at: Whole, index: int) -> None:
    """Open job ``index`` in slot ``at``."""
    slot, job, trial = slots.slots[at], queue.jobs[index], _trial(queue, index)
    world, memory = queue.game.worlds[job.map], _memory(queue, slots, at)
    slot.job, counts = index, memory.counts[0]
    counts.map, counts.particles, counts.scattered = job.map, job.simulations, job.scattered
    memory.planner.status[0].simulations = job.simulations
    random.seed(slot.world_rng, job.world_key, job.replicate)
    random.seed(slot.agent_rng, job.agent_key, job.replicate)
    state = open_episode(world, trial, 0, slot.world_rng)
    pack(slot.state, state)
    view = view_of(world, trial, trial.episodes[0], state, 0, 0.0)
    planner.begin(0, memory, world, view, slot.agent_rng)


@helper
def move(queue: Queue, slots: Slots, at: Whole) -> bool:
    """Play the move that the slot's search found. Returns whether the episode goes on."""
    slot, memory, zero = slots.slots[at], _memory(queue, slots, at), uint64(0)
    trial, world = _trial(queue, slot.job), queue.game.worlds[memory.counts[0].map]
    episode, state = trial.episodes[0], unpack(slot.state, State(zero, zero, zero, zero))
    episode.simulated_steps += memory.planner.status[0].simulated
    action = uint64(pomcp.decide(memory.planner))
    state = take_turn(world, trial, episode, state, action, slot.world_rng)
    pack(slot.state, state)
    view = view_of(world, trial, episode, state, 0, 0.0)
    _observe(0, memory, world, view, slot.agent_rng)
    return not view.over
