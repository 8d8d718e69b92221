"""The packaged problems against exact values, naive rules and a published return."""

import math

import numpy as np
import pytest
from naive_tiger import tiger_values
from support import assert_mean, compute

from decisionsim.tasks.impulsivity import beads
from decisionsim.tasks.impulsivity.induction import BeadsGame


def run(overrides, replicates):
    return compute(f"task=pomdp task.trace=true agent.method=pomcp {overrides}", replicates)


def traces(rows):
    columns = (rows[f"trace.{name}"] for name in ("action", "observation", "reward"))
    return [list(zip(*episode, strict=True)) for episode in zip(*columns, strict=True)]


def tiger_regret(episode):
    """What the actions lose against the best ones. Unlike a return, it is free of luck."""
    lead, lost = 0, 0.0
    for now, (action, heard, _) in enumerate(episode):
        values = tiger_values(lead, len(episode) - now)
        lost += 0.95**now * (max(values) - values[action])
        lead = lead + 2 * heard - 1 if action == 2 else 0
    return lost


def test_the_tiger_oracle_approaches_the_value_of_the_endless_problem():
    assert [max(tiger_values(0, steps)) for steps in range(1, 300)][-1] == pytest.approx(
        19.37, abs=0.005
    )


@pytest.mark.parametrize(
    ("steps", "search", "episodes", "regret"),
    [
        (3, "2000 agent.backup=mean", 600, 0.02),
        pytest.param(20, "100000 agent.backup=best", 300, 0.2, marks=pytest.mark.full),
    ],
)
def test_tiger_meets_its_exact_value(steps, search, episodes, regret):
    rows = run(f"env=tiger env.max_steps={steps} agent.simulations={search}", episodes)
    assert_mean(rows["discounted_return"], max(tiger_values(0, steps)))
    assert np.mean([tiger_regret(episode) for episode in traces(rows)]) < regret


def test_bellman_backups_find_the_exact_value_of_the_first_belief():
    rows = run("env=tiger env.max_steps=4 agent.simulations=60000 agent.backup=best", 8)
    first = [values[0] for values in rows["trace.value"]]
    assert np.mean(first) == pytest.approx(max(tiger_values(0, 4)), abs=0.3)


@pytest.mark.parametrize(
    ("draws", "simulations", "episodes", "regret"),
    [(5, 3000, 500, 0.1), pytest.param(20, 100_000, 1000, 0.1, marks=pytest.mark.full)],
)
def test_beads_meets_the_exact_solver(draws, simulations, episodes, regret):
    """Values closer than the cost of a draw, 0.1, are not always told apart."""
    values, _ = beads.solve(BeadsGame(1.0, 0.75, 0.75, 0.1, 10.0, -12.0, draws))
    rows = run(f"env=beads env.max_steps={draws + 1} agent.simulations={simulations}", episodes)
    assert_mean(rows["discounted_return"], values[0, 0].max())
    lost = 0.0
    for episode in traces(rows):
        zeros = np.cumsum([0, *(bead == 0 for _, bead, _ in episode)])
        for seen, (action, _, _) in enumerate(episode):
            lost += values[seen, zeros[seen]].max() - values[seen, zeros[seen], action]
    assert lost / episodes < regret and all(rows["finished"])


def test_a_planner_that_overrates_the_beads_does_what_the_exact_one_does():
    exact = compute("task=beads task.exact=true agent.gamma=1 agent.q=0.95 env.max_draws=5")
    rows = run("env=beads env.max_steps=6 agent.believes.q=0.95 agent.simulations=3000", 400)
    assert_mean(rows["total_reward"], exact["mean_reward"][0])
    assert_mean(rows["steps"] - 1, exact["mean_draws"][0])


ROCKS = [(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)]


@pytest.mark.long
@pytest.mark.parametrize("guided", ["true", "false"])
def test_rocksample_keeps_its_rules(guided):
    rows = run(f"env=rocksample env.guided={guided} agent.simulations=20 agent.particles=50", 400)
    surprises = []
    for episode, finished in zip(traces(rows), rows["finished"], strict=True):
        (x, y), checks, left = (0, 3), {rock: [] for rock in ROCKS}, set(ROCKS)
        for action, observation, reward in episode:
            assert x < 7 and (observation > 0) == (action > 4)
            if action < 4:
                x, y = max(x + (0, 1, 0, -1)[action], 0), min(max(y + (1, 0, -1, 0)[action], 0), 6)
                assert reward == (10 if x == 7 else 0)
            elif action == 4 and (x, y) in left:
                left.remove((x, y))
                assert abs(reward) == 10
                surprises += [(good == (reward > 0)) - chance for good, chance in checks[x, y]]
            else:
                assert reward == 0
            if action > 4:
                chance = (1 + 2 ** (-math.dist((x, y), ROCKS[action - 5]) / 20)) / 2
                checks[ROCKS[action - 5]].append((observation == 2, chance))
        assert finished == (x == 7)
    # The rover samples rocks that seem good, which tilts the share of true reports a little.
    assert len(surprises) > 200 and abs(np.mean(surprises)) < 0.04


@pytest.mark.full
def test_rocksample_meets_the_published_return():
    assert_mean(run("env=rocksample agent.simulations=50000", 200)["discounted_return"], 20.71)
