"""Temporal discounting.

A trial offers R1 now or R2 after N steps, each uniform on its list. The agent waits if
R2 * beta * (gamma * delta_agent)^N > R1, and exact ties go to R1. Waiting pays R2 with probability
beta * delta_env^N, and otherwise nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Rows
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel, select

TIE_MARGIN = 1 + 1e-9


class Choice(NamedTuple):
    now: Any  # R1, ascending
    later: Any  # R2
    worth: Any  # [delay] what a unit of R2 is worth to the agent
    arrives: Any  # [delay] the chance that it is paid


@shared_setup
def _lists(r1: Any, r2: Any, delays: Any) -> tuple[Any, Any, Any]:
    return (
        np.sort(r1 or 1 + 0.5 * np.arange(101)),
        np.array(r2 or 50.0 + 10 * np.arange(101)),
        np.array(delays or range(1, 21)),
    )


@helper
def _waits(choice: Choice, now: float, later: float, delay: Any) -> Any:
    return later * choice.worth[delay] > now * TIE_MARGIN


@kernel
def _simulate(choice: Choice, trials: int, key: int, first: int, count: int) -> tuple[Any, Any]:
    rewards, waited = np.empty(count), np.empty(count)
    for index in range(count):
        stream, total, waits = random.substream(key, first + index), 0.0, 0
        for _ in range(trials):
            stream = random.advance(stream)
            high, low = random.halves(random.mix(stream))
            now = choice.now[random.scaled(high, len(choice.now))]
            later = choice.later[random.scaled(low, len(choice.later))]
            stream = random.advance(stream)
            high, luck = random.halves(random.mix(stream))
            delay = random.scaled(high, len(choice.worth))
            paid = later * (np.int64(luck) < choice.arrives[delay] * 2.0**32)
            wait = _waits(choice, now, later, delay)
            total, waits = total + select(wait, paid, now), waits + wait
        rewards[index], waited[index] = total / trials, waits / trials
    return rewards, waited


@kernel
def _expect(choice: Choice) -> tuple[float, float, float]:
    """Over all offers: the mean reward, its SD, and the share of waits."""
    now = choice.now
    taken = np.zeros((len(now) + 1, 2))  # [k] sum, and sum of squares, of R1 from the kth up
    for index in range(len(now) - 1, -1, -1):
        taken[index, 0] = taken[index + 1, 0] + now[index]
        taken[index, 1] = taken[index + 1, 1] + now[index] ** 2
    total = squares = waits = 0.0
    for delay in range(len(choice.worth)):
        beaten = 0  # the R1 that lose to this R2; it moves little from one R2 to the next
        for later in choice.later:
            while beaten < len(now) and _waits(choice, now[beaten], later, delay):
                beaten += 1
            while beaten and not _waits(choice, now[beaten - 1], later, delay):
                beaten -= 1
            paid = beaten * choice.arrives[delay] * later
            total, squares = (
                total + paid + taken[beaten, 0],
                squares + paid * later + taken[beaten, 1],
            )
            waits += beaten
    offers = len(now) * len(choice.later) * len(choice.worth)
    mean = total / offers
    return mean, math.sqrt(max(squares / offers - mean**2, 0.0)), waits / offers


def rows(cell: Cell, replicates: range) -> Rows:
    agent, env = cell.agent, cell.env
    now, later, delays = _lists(env.r1, env.r2, env.delays)
    choice = Choice(
        now, later, env.beta * (agent.gamma * agent.delta) ** delays, env.beta * env.delta**delays
    )
    if cell.task.exact:
        mean, spread, waits = _expect(choice)
        return {"mean_reward": [mean], "p_delayed": [waits], "sd_reward": [spread]}
    rewards, waited = _simulate(
        choice, env.n_trials, cell.world_stream(), replicates.start, len(replicates)
    )
    return {"mean_reward": rewards, "p_delayed": waited}
