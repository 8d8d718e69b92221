"""The planner's episodes on a GPU: a thread plays one episode after another.

The rules and the search are the CPU's own functions. Threads take episodes from a common queue and
loop over moves, not episodes, so one that finishes early starts its next episode while the rest of
its warp makes another move.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda

from decisionsim.contract.task import Cell, Rows
from decisionsim.kernels import random
from decisionsim.kernels.records import record
from decisionsim.tasks.gridworld import planner, play
from decisionsim.tasks.gridworld.episode import EPISODE, Trial, open_episode, take_turn, view_of
from decisionsim.tasks.gridworld.placement import spawn_of
from decisionsim.tasks.gridworld.rules import Rules, State, rules_of
from decisionsim.tasks.gridworld.search import WORKSPACE, Mind, game_of, mind_of
from decisionsim.tasks.gridworld.world import build_world

JOB = record(
    [
        ("world", np.int64),
        ("spawn", np.uint64),
        ("world_key", np.int64),
        ("agent_key", np.int64),
        ("replicate", np.int64),
    ]
)
BLOCK_THREADS = 64
MEMORY_SHARE = 0.8
STEPS_PER_SECOND = 1_000_000
"""Of one thread. An assumption, which only decides when a launch stops taking new episodes."""


def play_queue(
    worlds: Any, rules: Rules, shared: Mind, jobs: Any, log: Any, rngs: Any, queue: Any, budget: int
) -> None:
    """``shared`` has a row of each workspace for every thread, and ``log`` one for every job."""
    thread = cuda.grid(1)
    if thread >= len(rngs):
        return
    mind = Mind(
        shared.simulations,
        shared.max_depth,
        shared.temperature,
        shared.by_cell,
        shared.goal_rollout,
        shared.reuse_tree,
        shared.returns,
        shared.weights,
        shared.fresh,
        shared.tree[thread],
        shared.trail[thread],
        shared.cup[thread],
        shared.belief[thread],
        shared.spare[thread],
        shared.unseen[thread],
        shared.memory[thread],
    )
    episodes, prey_moves, predator_moves, no_beliefs, counters = log
    memory = planner.Memory(rules, mind, counters[thread, 0], counters[thread, 1])
    world_rng, agent_rng, zero = rngs[thread, 0], rngs[thread, 1], np.uint64(0)
    index, state, is_new = cuda.atomic.add(queue, 0, 1), State(zero, zero, zero, zero), True
    while index < len(jobs):
        job, episode = jobs[index], episodes[index, 0]
        world = worlds[job.world]
        trial = Trial(
            rules,
            job.spawn,
            job.world_key,
            job.agent_key,
            job.replicate,
            episodes[index],
            prey_moves[index],
            predator_moves[index],
            no_beliefs,
        )
        if is_new:
            random.seed(world_rng, job.world_key, job.replicate)
            random.seed(agent_rng, job.agent_key, job.replicate)
            state = open_episode(world, trial, 0, world_rng)
        view = view_of(world, trial, episode, state, 0, 0.0)
        if is_new:
            planner.begin(0, memory, world, view, agent_rng)
        action = planner.act(0, memory, world, view, agent_rng)
        state = take_turn(world, trial, episode, state, action, world_rng)
        view = view_of(world, trial, episode, state, 0, 0.0)
        planner.observe(0, memory, world, view, agent_rng)
        is_new = view.over
        if is_new:
            episode.simulated_steps = memory.simulated[0]
            budget -= episode.simulated_steps
            index = cuda.atomic.add(queue, 0, 1) if budget > 0 else len(jobs)


_kernel = cuda.jit(play_queue)


def _world_key(cell: Cell) -> tuple[Any, ...]:
    return cell.inputs["map"], cell.env.visual_range, cell.env.predator.omniscient


def arguments(
    work: Sequence[tuple[Cell, range]], seconds: float, free_bytes: int, place: Any
) -> Any:
    """The kernel's arguments for cells of one agent and one set of rules.

    ``place(shape, dtype, values)`` makes an array, filled with ``values`` unless they are None.
    """
    env, mind = work[0][0].env, mind_of(work[0][0].agent, game_of(work[0][0].env))
    numbers = {key: n for n, key in enumerate(dict.fromkeys(_world_key(cell) for cell, _ in work))}
    worlds = np.concatenate([build_world(*key) for key in numbers])
    rows = []
    for cell, replicates in work:
        keys = numbers[_world_key(cell)], spawn_of(cell), cell.world_stream(), cell.agent_stream()
        rows += [(*keys, replicate) for replicate in replicates]

    def copy(values: Any) -> Any:
        return place(values.shape, values.dtype, values)

    spaces = {name: getattr(mind, name) for name in WORKSPACE}
    room = MEMORY_SHARE * free_bytes - worlds.nbytes - 3 * env.max_steps * len(rows)
    threads = min(len(rows), int(room // sum(space.nbytes for space in spaces.values())))
    if threads < 1:
        raise MemoryError(f"one search does not fit into the GPU's {free_bytes:,} free bytes")
    shared = mind._replace(
        **{name: copy(getattr(mind, name)) for name in ("returns", "weights", "fresh")},
        **{name: place((threads, len(x)), x.dtype, None) for name, x in spaces.items()},
    )
    log = (
        copy(np.zeros((len(rows), 1), EPISODE)),
        place((len(rows), env.max_steps), np.uint8, None),
        place((len(rows), env.max_steps, 2), np.uint8, None),
        copy(np.zeros((0, 1), np.float32)),
        place((threads, 2, 1), np.int64, None),
    )
    rngs, queue = place((threads, 2, 1), np.uint64, None), copy(np.zeros(1, np.int64))
    budget = max(1, int(seconds * STEPS_PER_SECOND))
    return copy(worlds), rules_of(env), shared, copy(np.array(rows, JOB)), log, rngs, queue, budget


def _on_device(shape: Any, dtype: Any, values: Any) -> Any:
    return cuda.device_array(shape, dtype) if values is None else cuda.to_device(values)


def _launch(work: Sequence[tuple[Cell, range]], seconds: float) -> list[Rows]:
    free = min(cuda.current_context().get_memory_info().free, 2**50)
    given = arguments(work, seconds, free, _on_device)
    *_, log, rngs, _, _ = given
    threads = min(len(rngs), BLOCK_THREADS)
    _kernel[-(-len(rngs) // threads), threads](*given)
    episodes, prey, predator = (array.copy_to_host() for array in log[:3])
    answers, first = [], 0
    for cell, replicates in work:  # the queue was taken in order, so each cell has a prefix
        done = slice(first, first + np.count_nonzero(episodes["steps"][first:][: len(replicates)]))
        played = episodes[done, 0].copy()
        played["offset"] = np.arange(len(played)) * cell.env.max_steps
        moves = prey[done].ravel(), predator[done].reshape(-1, 2)
        answers.append(play.episode_rows(cell, played, *moves) if len(played) else {})
        first += len(replicates)
    return answers


def run_together(work: Sequence[tuple[Cell, range]], seconds: float) -> list[Rows]:
    """A launch for each kind of search, so that the threads of a warp have equally long moves."""
    groups: dict[Any, list[int]] = {}
    for position, (cell, _) in enumerate(work):
        kind = cell.agent, rules_of(cell.env), build_world(*_world_key(cell)).dtype
        groups.setdefault(kind, []).append(position)
    answers: dict[int, Rows] = {}
    for positions in groups.values():
        found = _launch([work[position] for position in positions], seconds / len(groups))
        answers.update(zip(positions, found, strict=True))
    return [answers[position] for position in range(len(work))]
