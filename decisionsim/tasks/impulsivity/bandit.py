"""Simulating the bandit. In a trial: choose, be paid, count; then perhaps one arm is replaced.

The world's random numbers do not depend on the choices, so all agents meet the same trials.
Replicates run side by side, in the lanes of one record, so that all but the choice is vectorised.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Ints, Records
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Rows
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel, select
from decisionsim.kernels.records import record
from decisionsim.tasks.impulsivity import bspline, tabular
from decisionsim.tasks.impulsivity.basis import presented
from decisionsim.tasks.impulsivity.params import Explorer

LANES, NO_ARM = 32, 3
TOTALS = ("reward", "best", "novelties", "taken", "novel")
SideBySide = Any
"""One record of the type ``SESSIONS``."""
SESSIONS = record(
    [
        ("stream", np.uint64, LANES),
        ("pulls", np.int64, (3, LANES)),
        ("wins", np.int64, (3, LANES)),
        ("state", np.uint64, (3, LANES)),  # as the policy sees it
        ("pays_below", np.uint64, (4, LANES)),  # the true chance, times 2**32; NO_ARM's is unused
        ("chosen", np.uint64, LANES),
        ("kind", np.uint64, LANES),  # 32 bits that pick the novel arm's chance
        *((name, np.uint64, LANES) for name in TOTALS),  # novel is the arm that has just come in
    ]
)

_presented = helper(presented)


@shared_setup
def solve(agent: Explorer) -> tabular.Solution:
    """The agent's policy, by its own solver."""
    assert agent.cap is not None
    if agent.solver == "tabular":
        return tabular.solve(agent.gamma, agent.p, agent.cap)
    return bspline.solve(agent.gamma, agent.p, agent.cap, agent.spline)


@helper
def _of(values: Ints, arm: uint64, lane: int) -> Any:
    return select(arm == 0, values[0, lane], select(arm == 1, values[1, lane], values[2, lane]))


@helper
def _update(now: SideBySide, lane: int, arm: int, pulls: int, wins: int, state: uint64) -> None:
    """The chosen arm takes these values, and the novel one starts afresh."""
    chosen, kept = now.chosen[lane] == arm, now.novel[lane] != arm
    now.pulls[arm, lane] = select(kept, select(chosen, pulls, now.pulls[arm, lane]), 0)
    now.wins[arm, lane] = select(kept, select(chosen, wins, now.wins[arm, lane]), 0)
    now.state[arm, lane] = select(kept, select(chosen, state, now.state[arm, lane]), 0)


@helper
def _trial(now: SideBySide, lane: int, cap: int, replaced_below: uint64) -> None:
    now.stream[lane] = random.advance(now.stream[lane])
    bits, arm, chance = random.mix(now.stream[lane]), now.chosen[lane], now.pays_below
    luck, fate = random.halves(bits)
    won = luck < _of(chance, arm, lane)
    now.reward[lane] += uint64(won)
    now.best[lane] += max(chance[0, lane], chance[1, lane], chance[2, lane])
    now.taken[lane] += uint64(arm == now.novel[lane])

    which, now.kind[lane] = random.halves(random.mix(bits))
    now.novel[lane] = select(fate < replaced_below, random.scaled(which, 3), NO_ARM)
    now.novelties[lane] += uint64(fate < replaced_below)
    pulls, wins = _of(now.pulls, arm, lane) + 1, _of(now.wins, arm, lane) + won
    state = uint64(_presented(pulls, wins, cap))
    _update(now, lane, 0, pulls, wins, state)
    _update(now, lane, 1, pulls, wins, state)
    _update(now, lane, 2, pulls, wins, state)


@cache
def _simulator(choose: Callable[..., uint64]) -> Callable[..., None]:
    @kernel
    def simulate(
        policy: Ints | bspline.Policy,
        groups: Records,
        cap: int,
        chances: Ints,
        replaced_below: int,
        trials: int,
        key: int,
        replicates: tuple[int, int],
    ) -> None:
        for group, now in enumerate(groups):
            first = replicates[0] + group * LANES
            lanes = min(LANES, replicates[1] - first)
            for lane in range(lanes):
                now.stream[lane], now.novel[lane] = random.substream(key, first + lane), NO_ARM
                for arm in range(3):
                    now.stream[lane] = random.advance(now.stream[lane])
                    kind = random.halves(random.mix(now.stream[lane]))[0]
                    now.pays_below[arm, lane] = chances[random.scaled(kind, len(chances))]
            for _ in range(trials):
                for lane in range(lanes):
                    kind = random.scaled(now.kind[lane], len(chances))
                    now.pays_below[now.novel[lane], lane] = chances[kind]
                    state = now.state
                    now.chosen[lane] = choose(
                        policy, state[0, lane], state[1, lane], state[2, lane]
                    )
                for lane in range(lanes):
                    _trial(now, lane, cap, uint64(replaced_below))

    return simulate


def rows(cell: Cell, replicates: range) -> Rows:
    """The task's outputs for some replicates of a cell."""
    agent, env, count = cell.agent, cell.env, len(replicates)
    solution, solver = solve(agent), tabular if agent.solver == "tabular" else bspline
    groups = np.zeros(-(-count // LANES), SESSIONS)
    chances = np.rint(np.array(env.arm_probs) * 2**32).astype(uint64)
    _simulator(solver.choose)(
        solution.policy,
        groups,
        agent.cap,
        chances,
        round(env.p * 2**32),
        env.n_trials,
        cell.world_stream(),
        (replicates.start, replicates.stop),
    )
    lanes = {name: groups[name].ravel()[:count] for name in TOTALS}
    # An arm that comes in after the last trial meets no choice.
    offered = lanes["novelties"] - (lanes["novel"] != NO_ARM)
    with np.errstate(invalid="ignore"):
        return {
            "mean_reward": lanes["reward"] / env.n_trials,
            "p_novel": lanes["taken"] / offered,
            "pct_max": 100 * lanes["reward"] / (lanes["best"] / 2**32),
            **{name: [getattr(solution, name)] * count for name in ("u0", "sweeps", "residual")},
        }
