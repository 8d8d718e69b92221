"""Temporal discounting.

A trial offers R1 now or R2 after N steps, each uniform on its list. The agent waits if
R2 * beta * (gamma * delta_agent)^N > R1, and exact ties go to R1. Waiting pays R2 with probability
beta * delta_env^N, and otherwise nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Rows
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel, select

TIE_MARGIN = 1 + 1e-9


class Prospects(NamedTuple):
    now: Floats  # R1, ascending
    later: Floats  # R2
    worth: Floats  # [delay] what a unit of R2 is worth to the agent
    arrives: Floats  # [delay] the chance that it is paid


@shared_setup
def _lists(
    r1: tuple[float, ...] | None, r2: tuple[float, ...] | None, delays: tuple[int, ...] | None
) -> tuple[Floats, Floats, Ints]:
    return (
        np.sort(r1 or 1 + 0.5 * np.arange(101)),
        np.array(r2 or 50.0 + 10 * np.arange(101)),
        np.array(delays or range(1, 21)),
    )


@helper
def _waits(offers: Prospects, now: float, later: float, delay: int | np.uint64) -> bool:
    return bool(later * offers.worth[delay] > now * TIE_MARGIN)


@kernel
def _simulate(
    offers: Prospects, trials: int, key: int, first: int, count: int
) -> tuple[Floats, Floats]:
    rewards, waited = np.empty(count), np.empty(count)
    for index in range(count):
        stream, total, waits = random.substream(key, first + index), 0.0, 0
        for _ in range(trials):
            stream = random.advance(stream)
            high, low = random.halves(random.mix(stream))
            now = offers.now[random.scaled(high, len(offers.now))]
            later = offers.later[random.scaled(low, len(offers.later))]
            stream = random.advance(stream)
            high, luck = random.halves(random.mix(stream))
            delay = random.scaled(high, len(offers.worth))
            paid = select(np.int64(luck) < offers.arrives[delay] * 2.0**32, later, 0.0)
            wait = _waits(offers, now, later, delay)
            total, waits = total + select(wait, paid, now), waits + wait
        rewards[index], waited[index] = total / trials, waits / trials
    return rewards, waited


@kernel
def _expect(offers: Prospects) -> tuple[float, float, float]:
    """Over all offers: the mean reward, its SD, and the share of waits."""
    now = offers.now
    taken = np.zeros((len(now) + 1, 2))  # [k] sum, and sum of squares, of R1 from the kth up
    for index in range(len(now) - 1, -1, -1):
        taken[index, 0] = taken[index + 1, 0] + now[index]
        taken[index, 1] = taken[index + 1, 1] + now[index] ** 2
    total = squares = waits = 0.0
    for delay in range(len(offers.worth)):
        beaten = 0  # the R1 that lose to this R2; it moves little from one R2 to the next
        for later in offers.later:
            while beaten < len(now) and _waits(offers, now[beaten], later, delay):
                beaten += 1
            while beaten and not _waits(offers, now[beaten - 1], later, delay):
                beaten -= 1
            paid = beaten * offers.arrives[delay] * later
            total, squares = (
                total + paid + taken[beaten, 0],
                squares + paid * later + taken[beaten, 1],
            )
            waits += beaten
    count = len(now) * len(offers.later) * len(offers.worth)
    mean = total / count
    return mean, math.sqrt(max(squares / count - mean**2, 0.0)), waits / count


def rows(cell: Cell, replicates: range) -> Rows:
    """The task's outputs for some replicates of a cell."""
    agent, env = cell.agent, cell.env
    now, later, delays = _lists(env.r1, env.r2, env.delays)
    offers = Prospects(
        now, later, env.beta * (agent.gamma * agent.delta) ** delays, env.beta * env.delta**delays
    )
    if cell.task.exact:
        mean, spread, waits = _expect(offers)
        return {"mean_reward": [mean], "p_delayed": [waits], "sd_reward": [spread]}
    rewards, waited = _simulate(
        offers, env.n_trials, cell.world_stream(), replicates.start, len(replicates)
    )
    return {"mean_reward": rewards, "p_delayed": waited}
