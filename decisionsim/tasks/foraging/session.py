"""One session of digging, compiled once for each model, and its score against the benchmark."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.kernels import distributions, random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.records import record
from decisionsim.tasks.foraging.course import UNKNOWN, Course
from decisionsim.tasks.foraging.model import Dig

VISIT = record(
    [
        ("galaxy", np.int64),
        ("prt", np.int64),  # 0 for a planet not reached
        ("mvt_prt", np.int64),
        ("expected_decay", np.float64),
        ("expected_sd", np.float64),
    ]
)
POOR, NEUTRAL = 0, 1
TYPES, BENCHMARK = 2**40, 2**41
"""Substreams of a session, besides one for each planet's rewards."""


class Log(NamedTuple):
    visits: Any  # a VISIT for each planet of the course
    rewards: Any  # of the digs in order; with no room, neither they nor expectations are kept


@helper
def benchmark_stays(
    course: Course, galaxy: int, number: int, reward: float, total: float, time: float
) -> bool:
    """In a mixed world the first dig does not show the type, so poor counts as neutral."""
    unseen = course.mixed and number == 1 and galaxy == POOR
    decay = course.nominal[NEUTRAL if unseen else galaxy]
    return bool(decay * reward > course.dig_time * total / (course.start_time + time))


@helper
def _draw_types(course: Course, visits: Any, rng: random.Rng) -> None:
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
    course: Course, planet: Any, galaxy: int, done: int, previous: float, rng: random.Rng
) -> tuple[float, float]:
    """The reward after ``done`` digs, and the decay as it is observed."""
    if done < planet.observed:
        reward = course.rewards[planet.first + done]
        return reward, math.nan if done == 0 else reward / previous if previous else 0.0
    if done == 0:
        reward = course.first_reward + course.first_reward_sd * distributions.normal(rng)
        return max(np.rint(reward), 0.0), math.nan
    decay = distributions.beta(rng, course.shapes[galaxy, 0], course.shapes[galaxy, 1])
    return np.rint(previous * decay), decay


@cache
def session_of(model: Any) -> Callable[..., None]:
    start, stay, leave, expect = (
        function if hasattr(function, "py_func") else helper(function)
        for function in model.functions()
    )

    @helper
    def session(
        course: Course, theta: Any, memory: Any, log: Log, world_key: uint64, world: Any, own: Any
    ) -> None:
        """Each planet has its own stream, so one ``world_key`` gives all the same rewards."""
        random.seed(world, world_key, TYPES)
        _draw_types(course, log.visits, world)
        start(theta, memory)
        total = time = clock = 0.0
        block, digs = -1, 0
        for index, planet in enumerate(course.planets):
            opens_block, block = planet.block != block, planet.block
            clock = course.start_time if opens_block else clock
            if clock >= course.block_time:
                continue
            random.seed(world, world_key, planet.number)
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
                    course.travel_time,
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
            time, clock = time + course.travel_time, clock + course.travel_time

    return session


@helper
def _score(course: Course, log: Log, decays: Any, world_key: uint64, rng: random.Rng) -> None:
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
                reward *= distributions.beta(
                    rng, course.shapes[visit.galaxy, 0], course.shapes[visit.galaxy, 1]
                )
            done, more, longer = done + 1, more + reward, longer + course.dig_time
            if not benchmark_stays(course, visit.galaxy, done, reward, more, longer):
                visit.mvt_prt = done
        first, time = first + visit.prt, time + course.travel_time


@kernel
def score(course: Course, log: Log, decays: Any, world_key: int, replicate: int) -> None:
    """Fill in ``mvt_prt``. ``decays[planet, digs so far]`` may be empty; then they are drawn."""
    _score(course, log, decays, random.substream(world_key, replicate), np.empty(1, uint64))


@cache
def simulator(model: Any) -> Callable[..., None]:
    session = session_of(model)

    @kernel
    def simulate(
        course: Course,
        thetas: Any,
        memory: Any,
        log: Log,
        world_key: int,
        agent_key: int,
        replicate: int,
    ) -> None:
        world, own = np.empty(1, uint64), np.empty(1, uint64)
        random.seed(own, agent_key, replicate)
        session(course, thetas[0], memory, log, random.substream(world_key, replicate), world, own)

    return simulate
