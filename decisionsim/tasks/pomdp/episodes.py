"""Episodes of a ``Pomdp``: search, act, update the belief."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints, Records
from decisionsim.contract.task import Cell, Rows
from decisionsim.contract.theta import unchanged
from decisionsim.kernels import random
from decisionsim.kernels.compiling import explained
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.records import Record, record
from decisionsim.kernels.states import State, conform
from decisionsim.solvers import belief, pomcp, tree
from decisionsim.solvers.model import ModelError, Theta, always_legal, any_legal_action
from decisionsim.solvers.workspace import Workspace
from decisionsim.tasks.pomdp.adapter import CompiledPomdp
from decisionsim.tasks.pomdp.preparation import setup_of

TRIES_PER_PARTICLE = 16
MAX_LOGGED_STEPS = 1_000_000
EPISODE = record(
    [
        ("discounted_return", np.float64),
        ("total_reward", np.float64),
        ("steps", np.int64),
        ("finished", np.bool_),
        ("refills", np.int64),
        ("simulated_steps", np.int64),
    ]
)
STEP = record(
    [("action", np.int64), ("observation", np.int64), ("reward", np.float64), ("value", np.float64)]
)


class EpisodeLog(NamedTuple):
    """What a call of the kernel writes."""

    episodes: Records  # [episode] EPISODE, zeroed
    steps: Records  # [episode, step] STEP; a single row is written over by each episode
    generators: Records  # the world's and the agent's; on a GPU, a row of them for each episode


@cache
def _belief_for(problem: CompiledPomdp) -> tuple[Callable[..., None], Callable[..., None]]:
    initial, own_refill, update = problem.initial, problem.refill, belief.filter_for(problem.model)

    @helper
    def begin(theta: Theta, planner: Workspace, rng: random.Rng) -> None:
        belief.clear(planner)
        for _ in range(planner.particles.shape[1]):
            belief.add(planner, conform(initial(theta, rng), planner.like))

    @helper
    def follow(theta: Theta, planner: Workspace, step: Record, shown: int, rng: random.Rng) -> int:
        size = planner.particles.shape[1]
        return update(theta, planner, step.action, shown, size, TRIES_PER_PARTICLE * size, rng)

    @helper
    def replay(
        theta: Theta, planner: Workspace, history: Records, count: int, rng: random.Rng
    ) -> None:
        """Start again from first states, passing over observations that none of them explains.

        That takes as long as the episode so far, so the 3rd, 5th, 6th, 7th, 9th... refill of an
        episode only passes over the last observation.
        """
        first = len(history) - 1
        if count & (count - 1) == 0:
            first = 0
            begin(theta, planner, rng)
        for step in history[first:]:
            for shown in (step.observation, belief.ANYTHING):
                if follow(theta, planner, step, shown, rng):
                    break

    @helper
    def ask_model(
        theta: Theta, planner: Workspace, history: Records, count: int, rng: random.Rng
    ) -> None:
        last, size = history[-1], belief.size(planner)
        for index in range(planner.particles.shape[1]):
            before = belief.particle(planner, index % size)
            state = own_refill(theta, before, last.action, last.observation, rng)  # type: ignore[misc]
            belief.put_next(planner, index, conform(state, before))
        belief.take_next(planner, planner.particles.shape[1])

    refill = ask_model if own_refill else replay

    @helper
    def observe(
        theta: Theta, planner: Workspace, episode: Record, history: Records, rng: random.Rng
    ) -> None:
        last = history[-1]
        pomcp.advance(planner, last.action, last.observation)
        if not follow(theta, planner, last, last.observation, rng):
            episode.refills += 1
            pomcp.forget(planner)
            refill(theta, planner, history, episode.refills, rng)

    return begin, observe


@cache
def episode_for(problem: CompiledPomdp) -> Callable[..., None]:
    """The helper that plays one episode, on a CPU or a GPU."""
    initial, step, legal = problem.initial, problem.model.step, problem.model.legal
    search, any_legal = pomcp.search_for(problem.model), any_legal_action(legal)
    (begin, observe), has_rules = _belief_for(problem), legal is not always_legal

    @helper
    def see_offer(world: Theta, state: State, imagined: Theta, planner: Workspace) -> None:
        """The agent sees which actions are legal. Keep the particles that agree, if any do."""
        kept = 0
        for index in range(belief.size(planner)):
            particle, agrees = belief.particle(planner, index), True
            for action in range(world.action_count):
                agrees &= legal(imagined, particle, action) == legal(world, state, action)
            belief.put_next(planner, kept, particle)
            kept += agrees
        if kept:
            belief.take_next(planner, kept)

    @helper
    def on_offer(world: Theta, state: State, planner: Workspace, rng: random.Rng) -> int:
        """A planner with wrong beliefs may want an action that the world does not offer."""
        root = planner.tree[planner.status[0].root]
        for action in range(len(root.child)):
            if not legal(world, state, action):
                tree.offer_one(root, action, False, 0.0, 0.0)
        action = pomcp.decide(planner)
        if legal(world, state, action):
            return action
        return any_legal(world, state, len(root.child), rng)  # type: ignore[no-any-return]

    @helper
    def play(
        world: Theta,
        imagined: Theta,
        planner: Workspace,
        episode: Record,
        history: Records,
        generators: Records,
        keys: Ints,
        replicate: int,
    ) -> None:
        status, world_rng, agent_rng = planner.status[0], generators[0].rng, generators[1].rng
        random.seed(world_rng, keys[0], replicate)
        random.seed(agent_rng, keys[1], replicate)
        state, weight = conform(initial(world, world_rng), planner.like), 1.0
        pomcp.forget(planner)
        begin(imagined, planner, agent_rng)
        for now in range(world.max_steps):
            if has_rules:
                see_offer(world, state, imagined, planner)
            action, simulated = search(imagined, planner, world.max_steps - now, agent_rng)
            if not legal(world, state, action):
                action = on_offer(world, state, planner, agent_rng)
            state, observation, reward, done = step(world, state, action, world_rng)
            if not abs(reward) <= pomcp.LARGEST_RETURN:
                raise ModelError(pomcp.BAD_RETURN)
            if not done:
                pomcp.check_observation(status, observation)
            entry = history[now]
            entry.action, entry.observation, entry.reward = action, observation, reward
            entry.value = tree.statistics(planner.tree[status.root], action)[1]
            episode.discounted_return += weight * reward
            episode.total_reward += reward
            episode.simulated_steps += simulated
            episode.steps, episode.finished, weight = now + 1, done, weight * world.discount
            if done or now + 1 == world.max_steps:
                break
            observe(imagined, planner, episode, history[: now + 1], agent_rng)

    return play


@cache
def _kernel_for(problem: CompiledPomdp) -> Callable[..., None]:
    play = episode_for(problem)

    @kernel
    def play_all(
        worlds: Records,
        beliefs: Records,
        planner: Workspace,
        log: EpisodeLog,
        keys: Ints,
        first: int,
    ) -> None:
        for index in range(len(log.episodes)):
            episode, history = log.episodes[index], log.steps[index % len(log.steps)]
            number = first + index
            random.seed_globals(random.mix(random.substream(keys[0], number)))
            play(worlds[0], beliefs[0], planner, episode, history, log.generators, keys, number)

    return play_all


def traces(steps: Records, episodes: Records) -> list[Records]:
    """The rows of ``steps``, each as long as its episode."""
    steps["value"][np.isinf(steps["value"])] = np.nan
    return [row[:count] for row, count in zip(steps, episodes["steps"], strict=True)]


def columns_of(episodes: Records, kept: list[Records], used: Mapping[str, object]) -> Rows:
    """``kept`` holds the episodes' traces, or nothing."""
    columns: dict[str, Any] = {name: episodes[name] for name in EPISODE.names or ()}
    columns |= {key: [value] * len(episodes) for key, value in used.items()}
    if kept:
        columns |= {f"trace.{key}": [each[key].copy() for each in kept] for key in STEP.names or ()}
        columns["trace.step"] = [np.arange(len(each)) for each in kept]
    return columns


def rows(cell: Cell, replicates: range) -> Rows:
    """Play a cell's replicates on the CPU."""
    world, count, keeps_steps = cell.env, len(replicates), cell.task.trace
    if keeps_steps and count > 1 and count * world.max_steps > MAX_LOGGED_STEPS:
        low, high = rows(cell, replicates[: count // 2]), rows(cell, replicates[count // 2 :])
        return {key: [*low[key], *high[key]] for key in low}
    log = EpisodeLog(
        np.zeros(count, EPISODE),
        np.zeros((count if keeps_steps else 1, world.max_steps), STEP),
        np.zeros(2, random.GENERATOR),
    )
    problem, planner, _, worlds, beliefs, keys, used = setup_of(cell)
    with explained(type(world)), unchanged(world, worlds), unchanged(world, beliefs):
        _kernel_for(problem)(worlds, beliefs, planner, log, keys, replicates.start)
    return columns_of(log.episodes, traces(log.steps, log.episodes) if keeps_steps else [], used)
