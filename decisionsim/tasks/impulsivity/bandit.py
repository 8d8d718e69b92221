"""The bandit's world. In a trial: choose, be paid, count; then perhaps one arm is replaced.

The world's random numbers do not depend on the choices, so all agents meet the same trials.
Several replicates run side by side, as each one is a chain of dependent loads.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.tasks.contract import Cell, Rows
from decisionsim.tasks.impulsivity import bspline, tabular
from decisionsim.tasks.impulsivity.params import Explorer
from decisionsim.tasks.kernels import helper, kernel, random, select
from decisionsim.tasks.records import record
from decisionsim.tasks.setup_cache import shared_setup

LANES, NO_ARM = 8, 3
LANE = record(
    [
        ("stream", np.uint64),
        ("pulls", np.uint64, 3),
        ("wins", np.uint64, 3),
        ("state", np.uint64, 3),  # as the policy sees it
        ("pays_below", np.uint64, 3),  # the true chance, times 2**32
        ("terms", np.float64, (3, 3)),  # the spline policy's workspace
        ("novel", np.uint64),  # the arm that has just come in
        *((name, np.uint64) for name in ("reward", "best", "novelties", "taken")),
        ("best_now", np.uint64),
    ]
)


@shared_setup
def solve(agent: Explorer) -> tabular.Solution:
    assert agent.cap is not None
    if agent.solver == "tabular":
        return tabular.solve(agent.gamma, agent.p, agent.cap)
    return bspline.solve(agent.gamma, agent.p, agent.cap, agent.spline)


@helper
def presented(pulls: uint64, wins: uint64, cap: uint64) -> uint64:
    """An arm's state number. Past the cap it is the capped state with the nearest mean."""
    one, two = uint64(1), uint64(2)
    nearest = (two * (wins + one) * (cap + two) + pulls + two) // (two * (pulls + two))
    shown = select(pulls > cap, min(max(nearest, one) - one, cap), wins)
    pulls = min(pulls, cap)
    return pulls * (pulls + one) // two + shown


@cache
def _simulator(notice: Any, choose: Any) -> Callable[..., None]:
    @helper
    def renew(policy: Any, lane: Any, arm: uint64, chances: Any, bits: uint64) -> None:
        lane.pulls[arm] = lane.wins[arm] = lane.state[arm] = 0
        lane.pays_below[arm] = chances[random.scaled(bits, len(chances))]
        lane.best_now = max(lane.pays_below[0], lane.pays_below[1], lane.pays_below[2])
        notice(policy, lane, arm)

    @helper
    def trial(policy: Any, lane: Any, cap: uint64, chances: Any, replaced_below: uint64) -> None:
        lane.stream = random.advance(lane.stream)
        bits = random.mix(lane.stream)
        luck, fate = random.halves(bits)
        arm = choose(policy, lane)
        won = uint64(luck < lane.pays_below[arm])
        lane.reward += won
        lane.best += lane.best_now
        lane.taken += uint64(arm == lane.novel)
        lane.pulls[arm] += uint64(1)
        lane.wins[arm] += won
        lane.state[arm] = presented(lane.pulls[arm], lane.wins[arm], cap)
        notice(policy, lane, arm)
        lane.novel = NO_ARM
        if fate < replaced_below:
            which, kind = random.halves(random.mix(bits))
            lane.novel = random.scaled(which, 3)
            lane.novelties += uint64(1)
            renew(policy, lane, lane.novel, chances, kind)

    @kernel
    def simulate(
        policy: Any,
        lanes: Any,
        cap: int,
        chances: Any,
        replaced_below: int,
        trials: int,
        key: int,
        first: int,
    ) -> None:
        for index, lane in enumerate(lanes):
            lane.stream, lane.novel = random.substream(key, first + index), NO_ARM
            for arm in range(3):
                lane.stream = random.advance(lane.stream)
                renew(policy, lane, uint64(arm), chances, random.halves(random.mix(lane.stream))[0])
        for start in range(0, len(lanes), LANES):
            side_by_side = range(uint64(start), uint64(min(start + LANES, len(lanes))))
            for _ in range(trials):
                for index in side_by_side:
                    trial(policy, lanes[index], uint64(cap), chances, uint64(replaced_below))

    return simulate


def rows(cell: Cell, replicates: range) -> Rows:
    agent, env, count = cell.agent, cell.env, len(replicates)
    solution, solver = solve(agent), tabular if agent.solver == "tabular" else bspline
    lanes, chances = np.zeros(count, LANE), np.rint(np.array(env.arm_probs) * 2**32).astype(uint64)
    _simulator(solver.notice, solver.choose)(
        solution.policy,
        lanes,
        agent.cap,
        chances,
        round(env.p * 2**32),
        env.n_trials,
        cell.world_stream(),
        replicates.start,
    )
    offered = lanes["novelties"] - (
        lanes["novel"] != NO_ARM
    )  # one after the last trial meets no choice
    with np.errstate(invalid="ignore"):
        return {
            "mean_reward": lanes["reward"] / env.n_trials,
            "p_novel": lanes["taken"] / offered,
            "pct_max": 100 * lanes["reward"] / (lanes["best"] / 2**32),
            **{name: [getattr(solution, name)] * count for name in ("u0", "sweeps", "residual")},
        }
