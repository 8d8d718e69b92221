"""One session of digging, compiled once for each model, and its score against the benchmark."""

import math
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Records
from decisionsim.fitting.model import Memory, Theta
from decisionsim.kernels import distributions, random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.memory import Snapshot, restore, snapshot
from decisionsim.kernels.records import Record, record
from decisionsim.tasks.foraging.course import UNKNOWN, Course
from decisionsim.tasks.foraging.model import Dig, ForagingModel

BELIEFS = ("clusters", "uncertainty", "discount")
VISIT = record(
    [
        ("galaxy", np.int64),
        ("prt", np.int64),  # 0 for a planet not reached
        ("mvt_prt", np.int64),
        ("expected_decay", np.float64),
        ("expected_sd", np.float64),
        *((name, np.float64) for name in BELIEFS),
    ]
)
POOR, NEUTRAL = 0, 1
TYPES, BENCHMARK, FORAGER = 2**40, 2**41, 2**42
"""Substreams of a session, besides one for each planet's rewards."""


class SessionLog(NamedTuple):
    """What a session writes."""

    visits: Records  # a VISIT for each planet of the course
    rewards: Floats  # of the digs in order; with no room, neither they nor expectations are kept


@helper
def benchmark_stays(
    course: Course, galaxy: int, number: int, reward: float, total: float, time: float
) -> bool:
    """In a mixed world the first dig does not show the type, so poor counts as neutral."""
    unseen = course.hides_poor and number == 1 and galaxy == POOR
    kind = course.types[NEUTRAL if unseen else galaxy]
    expected = kind.decay * reward - kind.drop
    return bool(expected > course.dig_time * total / (course.start_time + time))


@helper
def _decay(kind: Record, rng: random.Rng) -> float:
    if kind.shape_a:
        return distributions.beta(rng, kind.shape_a, kind.shape_b)
    return float(kind.decay)


@helper
def _draw_types(course: Course, visits: Records, rng: random.Rng) -> None:
    galaxy = UNKNOWN
    for index, planet in enumerate(course.planets):
        if planet.galaxy != UNKNOWN:
            galaxy = planet.galaxy
        elif galaxy == UNKNOWN:
            galaxy = random.below(rng, 3)
        elif random.uniform(rng) >= course.keep_type:
            galaxy = (galaxy + 1 + random.below(rng, 2)) % 3
        visits[index].galaxy, visits[index].prt = galaxy, 0


@helper
def _next_reward(
    course: Course, planet: Record, galaxy: int, done: int, previous: float, rng: random.Rng
) -> tuple[float, float]:
    """The reward after ``done`` digs, and the decay as it is observed."""
    kind = course.types[galaxy]
    if done < planet.replayed:
        reward = course.rewards[planet.first + done]
    elif done == 0:
        reward = max(kind.first_reward + course.first_reward_sd * distributions.normal(rng), 0.0)
        reward = np.rint(reward) if course.round_rewards else reward
    elif kind.drop:
        reward = max(previous - kind.drop, 0.0)
    else:
        decay = _decay(kind, rng)
        return np.rint(previous * decay) if course.round_rewards else previous * decay, decay
    if done == 0:
        return reward, math.nan
    return reward, reward / previous if previous else 0.0


def memory_for(model: ForagingModel, course: Course) -> tuple[Memory, Snapshot]:
    """With its snapshot. Only a ``start`` of the user's may leave something to be restored."""
    memory = model.memory(len(course.planets))
    return memory, snapshot(model, memory if model.defines("start") else ())


@cache
def session_of(model: type[ForagingModel]) -> Callable[..., None]:
    """The helper that plays one session with ``model``'s functions."""
    own_functions = itemgetter("start", "stay", "leave", "expect", "beliefs")(model.functions())
    start, stay, leave, expect, beliefs = map(compiled, own_functions)

    @helper
    def session(
        course: Course,
        theta: Theta,
        memory: Memory,
        saved: Snapshot,
        log: SessionLog,
        world_key: uint64,
        world: random.Rng,
        own: random.Rng,
        in_step: bool,
    ) -> None:
        """Each planet has its own stream, so one ``world_key`` gives all the same rewards.

        ``in_step`` does the same for the forager's own draws, so that similar foragers meet the
        same luck on every planet, whatever they did on those before.
        """
        random.seed(world, world_key, TYPES)
        _draw_types(course, log.visits, world)
        restore(saved)
        start(theta, memory)
        total = time = clock = 0.0
        block, digs = -1, 0
        for index, planet in enumerate(course.planets):
            opens_block, block = planet.block != block, planet.block
            clock = course.start_time if opens_block else clock
            if clock >= course.block_time:
                continue
            random.seed(world, world_key, planet.number)
            if in_step:
                random.seed(own, world_key, FORAGER + planet.number)
            visit, prt, reward, staying = log.visits[index], 0, 0.0, True
            while staying and prt < planet.cap and clock < course.block_time:
                previous = reward
                reward, decay = _next_reward(course, planet, visit.galaxy, prt, previous, world)
                prt, total = prt + 1, total + reward
                time, clock = time + course.dig_time, clock + course.dig_time
                dig = Dig(
                    prt,
                    reward,
                    previous,
                    decay,
                    opens_block,
                    course.dig_time,
                    planet.travel_time,
                    total,
                    time,
                    benchmark_stays(course, visit.galaxy, prt, reward, total, time),
                )
                staying = stay(theta, memory, dig, own)
                if len(log.rewards):
                    log.rewards[digs], digs = reward, digs + 1
            visit.prt = prt
            if len(log.rewards):
                visit.expected_decay, visit.expected_sd = expect(memory)
            leave(theta, memory, own)
            if len(log.rewards):
                visit.clusters, visit.uncertainty, visit.discount = beliefs(theta, memory)
            time, clock = time + planet.travel_time, clock + planet.travel_time

    return session


@helper
def _score(
    course: Course, log: SessionLog, decays: Floats, world_key: uint64, rng: random.Rng
) -> None:
    total = time = 0.0
    first = 0
    for index, visit in enumerate(log.visits):
        if visit.prt == 0:
            continue
        visit.mvt_prt, reward = 0, 0.0
        for done in range(1, visit.prt + 1):
            reward = log.rewards[first + done - 1]
            total, time = total + reward, time + course.dig_time
            if not visit.mvt_prt and not benchmark_stays(
                course, visit.galaxy, done, reward, total, time
            ):
                visit.mvt_prt = done
        number, done, more, longer = course.planets[index].number, visit.prt, total, time
        random.seed(rng, world_key, BENCHMARK + number)
        while not visit.mvt_prt:  # the benchmark would have gone on: extend the stay on copies
            if number < len(decays):
                reward *= decays[number, min(done, decays.shape[1] - 1)]
            else:
                kind = course.types[visit.galaxy]
                reward = reward * _decay(kind, rng) - kind.drop
            done, more, longer = done + 1, more + reward, longer + course.dig_time
            if not benchmark_stays(course, visit.galaxy, done, reward, more, longer):
                visit.mvt_prt = done
        first, time = first + visit.prt, time + course.planets[index].travel_time


@kernel
def score(course: Course, log: SessionLog, decays: Floats, world_key: int, replicate: int) -> None:
    """Fill in ``mvt_prt``. ``decays[planet, digs so far]`` may be empty; then they are drawn."""
    _score(course, log, decays, random.substream(world_key, replicate), np.empty(1, uint64))


@cache
def simulator(model: type[ForagingModel]) -> Callable[..., None]:
    """The kernel that plays one replicate."""
    session = session_of(model)

    @kernel
    def simulate(
        course: Course,
        thetas: Records,
        memory: Memory,
        saved: Snapshot,
        log: SessionLog,
        world_key: int,
        agent_key: int,
        replicate: int,
    ) -> None:
        world, own = np.empty(1, uint64), np.empty(1, uint64)
        random.seed(own, agent_key, replicate)
        stream = random.substream(world_key, replicate)
        session(course, thetas[0], memory, saved, log, stream, world, own, False)

    return simulate
