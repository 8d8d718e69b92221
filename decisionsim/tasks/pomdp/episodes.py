"""Episodes of a ``Pomdp``: value the actions, take one, update the belief."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Numbers, Records
from decisionsim.contract.task import Rows
from decisionsim.kernels import random
from decisionsim.kernels.compiling import explained
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.records import Whole, record
from decisionsim.kernels.states import State, conform, numbers, pack
from decisionsim.solvers.model import NO_LEGAL_ACTION, ModelError, Theta
from decisionsim.solvers.particle_filter import offer_of
from decisionsim.solvers.pomcp import BAD_RETURN, LARGEST_RETURN
from decisionsim.tasks.pomdp.adapter import CompiledPomdp, Thetas, check_observation, unwritten
from decisionsim.tasks.pomdp.model import Pomdp
from decisionsim.tasks.pomdp.planners import Mind, Planner

MAX_LOGGED_BYTES = 50_000_000
TRACED = "action", "reward", "value"
SAME_VALUE = 1e-12
"""Values that differ by this share or less are tied: only rounding parts them."""
EPISODE = record(
    [
        ("discounted_return", np.float64),
        ("total_reward", np.float64),
        ("steps", np.int64),
        ("finished", np.bool_),
        ("belief_lost", np.bool_),
        ("refills", np.int64),
        ("mends", np.int64),
        ("simulated_steps", np.int64),
    ]
)
JOB = record(
    [
        ("keys", np.uint64, (2,)),  # of the world's and the agent's streams
        ("replicate", np.int64),
        ("temperature", np.float64),
        ("observations", np.int64),  # how many there are; 0 if they are continuous
        ("cell", np.int64),  # among those of a GPU's launch
        ("is_played", np.bool_),
    ]
)


@cache
def step_type(width: int) -> np.dtype[Any]:
    """The record of one step, for observations of ``width`` numbers."""
    return record(
        [
            ("offer", np.int64),  # stands for the actions that were legal
            ("action", np.int64),
            ("observation", np.float64, (width,)),
            ("reward", np.float64),
            ("value", np.float64),
        ]
    )


class Setup(NamedTuple):
    """All that a cell's episodes need."""

    world: Pomdp
    problem: CompiledPomdp
    like: State
    seen: State  # any observation, for its type
    worlds: Thetas
    beliefs: Thetas  # the same as the agent takes it to be
    keys: Ints
    temperature: float
    planner: Planner
    mind: Mind
    shown: Numbers  # room for ``planner.show``
    named: Callable[[Numbers], dict[State, float]]  # each state's chance, from what that wrote
    used: Mapping[str, object]  # the method and its settings, as outputs


class Traces(NamedTuple):
    """What is kept of each step."""

    steps: bool = False
    values: bool = False
    belief: bool = False


class EpisodeLog(NamedTuple):
    """A row for each episode. A trace that is not kept has one step, which is written over."""

    episodes: Records  # EPISODE, zeroed
    steps: Records  # [episode, step] of ``step_type``
    values: Floats  # [episode, step, action]
    beliefs: Numbers  # [episode, step, row, word]; no rows unless they are kept
    legal: Bools  # [episode, action]
    generators: Records  # [episode, 2] the world's and the agent's


def new_log(setup: Setup, traces: Traces, count: int) -> EpisodeLog:
    """Room for ``count`` episodes."""
    steps, actions = setup.world.max_steps, int(setup.world.actions)
    belief = (steps, *setup.shown.shape) if traces.belief else (1, 0, 1)
    return EpisodeLog(
        np.zeros(count, EPISODE),
        np.empty((count, steps), step_type(len(numbers(setup.seen)))),
        np.empty((count, steps if traces.values else 1, actions)),
        np.empty((count, *belief), setup.shown.dtype),
        np.empty((count, actions), bool),
        np.empty((count, 2), random.GENERATOR),
    )


def jobs_of(setup: Setup, replicates: range) -> Records:
    """A ``JOB`` for each replicate."""
    jobs = np.zeros(len(replicates), JOB)
    jobs["keys"], jobs["replicate"], jobs["temperature"] = setup.keys, replicates, setup.temperature
    jobs["observations"] = setup.world.observations or 0
    return jobs


@helper
def choose(values: Floats, legal: Bools, temperature: float, rng: random.Rng) -> int:
    """The legal action of the highest value, or any of a tie. Gumbel noise makes that a softmax."""
    chosen, top, ties = -1, -np.inf, 0
    for action in range(len(values)):
        if legal[action]:
            noise = -math.log(-math.log(random.uniform(rng) + 2.0**-60)) if temperature else 0.0
            appeal = values[action] + temperature * noise
            if appeal == top or abs(appeal - top) <= SAME_VALUE * min(abs(appeal), abs(top)):
                ties += 1
                chosen = action if random.below(rng, ties) == 0 else chosen
            elif appeal > top:
                chosen, top, ties = action, appeal, 1
    if chosen < 0:
        raise ModelError(NO_LEGAL_ACTION)
    return chosen


@cache
def episode_for(problem: CompiledPomdp, planner: Planner) -> Callable[..., None]:
    """The helper that plays one episode, on a CPU or a GPU."""
    initial, step, is_legal = problem.initial, problem.model.step, problem.model.legal
    begin, see, evaluate, observe, show = planner

    @helper
    def play(
        world: Theta,
        imagined: Theta,
        like: State,
        mind: Mind,
        jobs: Records,
        log: EpisodeLog,
        index: Whole,
    ) -> None:
        job, episode, history = jobs[index], log.episodes[index], log.steps[index]
        world_rng, agent_rng = log.generators[index, 0].rng, log.generators[index, 1].rng
        random.seed(world_rng, job.keys[0], job.replicate)
        random.seed(agent_rng, job.keys[1], job.replicate)
        state, weight, legal = conform(initial(world, world_rng), like), 1.0, log.legal[index]
        begin(imagined, mind, agent_rng)
        for now in range(world.max_steps):
            for action in range(len(legal)):
                legal[action] = is_legal(world, state, action)
            see(imagined, mind, legal)
            show(mind, log.beliefs[index, now % log.beliefs.shape[1]])
            values = log.values[index, now % log.values.shape[1]]
            simulated = evaluate(imagined, mind, world.max_steps - now, values, agent_rng)
            action = choose(values, legal, job.temperature, agent_rng)
            state, observation, reward, done = step(world, state, action, world_rng)
            if not abs(reward) <= LARGEST_RETURN:
                raise ModelError(BAD_RETURN)
            entry = history[now]
            entry.offer, entry.action = offer_of(legal), action
            pack(entry.observation, observation)
            for at in range(0 if done else len(entry.observation)):
                check_observation(entry.observation[at], job.observations)
            entry.reward, entry.value = reward, values[action]
            episode.discounted_return += weight * reward
            episode.total_reward += reward
            episode.simulated_steps += simulated
            episode.steps, episode.finished, weight = now + 1, done, weight * world.discount
            if done or now + 1 == world.max_steps:
                break
            observe(imagined, mind, episode, history[: now + 1], agent_rng)
        job.is_played = True

    return play


@cache
def _kernel_for(problem: CompiledPomdp, planner: Planner) -> Callable[..., None]:
    play = episode_for(problem, planner)

    @kernel
    def play_all(
        worlds: Thetas, beliefs: Thetas, like: State, mind: Mind, jobs: Records, log: EpisodeLog
    ) -> None:
        for index in range(len(jobs)):
            job = jobs[index]
            random.seed_globals(random.mix(random.substream(job.keys[0], job.replicate)))
            play(worlds[0], beliefs[0], like, mind, jobs, log, index)

    return play_all


def columns_of(setup: Setup, traces: Traces, log: EpisodeLog) -> Rows:
    """The rows of the episodes in ``log``."""
    lengths = log.episodes["steps"]
    columns: dict[str, Any] = {name: log.episodes[name] for name in EPISODE.names or ()}
    columns |= {key: [value] * len(lengths) for key, value in setup.used.items()}

    def add(table: str, **parts: Any) -> None:
        for key, part in parts.items():
            columns.setdefault(f"{table}.{key}", []).append(part)

    for index, length in enumerate(lengths if any(traces) else ()):
        if traces.steps:
            steps = log.steps[index, :length]
            steps["value"][np.isinf(steps["value"])] = np.nan
            add("trace", step=np.arange(length), **{x: steps[x].copy() for x in TRACED})
            if setup.world.is_continuous():
                step, part = np.indices(steps["observation"].shape).reshape(2, -1)
                add("observed", step=step, part=part, value=steps["observation"].flatten())
            else:
                add("trace", observation=steps["observation"][:, 0].astype(np.int64))
        if traces.values:
            step, action = np.isfinite(log.values[index, :length]).nonzero()
            add("values", step=step, action=action, value=log.values[index, step, action])
        if traces.belief:
            beliefs = [setup.named(rows) for rows in log.beliefs[index, :length]]
            add(
                "belief",
                step=np.repeat(np.arange(length), [len(each) for each in beliefs]),
                state=[str(state) for each in beliefs for state in each],
                chance=[chance for each in beliefs for chance in each.values()],
            )
    return columns


def most_episodes(setup: Setup, traces: Traces) -> int:
    """How many may share a log."""
    return max(1, MAX_LOGGED_BYTES // sum(part.nbytes for part in new_log(setup, traces, 1)))


def joined(parts: list[Rows]) -> Rows:
    """The rows of several runs of one cell."""
    if len(parts) == 1:
        return parts[0]
    return {key: [value for part in parts for value in part[key]] for key in parts[0]}


def rows(setup: Setup, traces: Traces, replicates: range) -> Rows:
    """Play replicates on the CPU."""
    world, size, parts = setup.world, most_episodes(setup, traces), []
    play_all = _kernel_for(setup.problem, setup.planner)
    with explained(type(world)), unwritten(world, setup.worlds), unwritten(world, setup.beliefs):
        for first in range(0, len(replicates), size):
            jobs = jobs_of(setup, replicates[first : first + size])
            log = new_log(setup, traces, len(jobs))
            play_all(setup.worlds, setup.beliefs, setup.like, setup.mind, jobs, log)
            parts.append(columns_of(setup, traces, log))
    return joined(parts)
