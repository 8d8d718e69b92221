"""With no setting given, the planner does well on users' problems, by recursion over beliefs."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_mean, compute

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def problems(in_a_scratch_folder, monkeypatch):
    for name in ("small_problems.py", "hard_problems.py"):
        shutil.copy(Path(__file__).with_name(name), ".")
    monkeypatch.syspath_prepend(".")


def measure(name, overrides="", episodes=200):
    """The rows, the exact value, and what the actions lose against the best ones."""
    from small_problems import PROBLEMS

    steps, discount, outcomes = PROBLEMS[name]

    def ahead(belief, action):
        """The expected reward, and each observation's chance and belief."""
        reward, joint = 0.0, np.zeros((2, 2))
        for state, weight in enumerate((1 - belief, belief)):
            for chance, after, shown, paid, done in outcomes(state, action):
                reward += weight * chance * paid
                joint[shown, after] += weight * chance * (not done)
        seen = {shown: row for shown, row in enumerate(joint) if row.any()}
        return reward, {shown: (row.sum(), row[1] / row.sum()) for shown, row in seen.items()}

    known = {}

    def values(belief, left):
        key = float(f"{belief:.6g}"), float(f"{1 - belief:.6g}"), left
        if left and key not in known:
            known[key] = [
                reward + discount * sum(p * max(values(b, left - 1)) for p, b in seen.values())
                for reward, seen in (ahead(belief, action) for action in range(3))
            ]
        return known.get(key, [0.0])

    world = f"env.problem={name} env.max_steps={steps} env.discount={discount}"
    rows = compute(
        f"task=pomdp task.trace=true env=small_problems.Small {world} {overrides}", episodes
    )
    lost = 0.0
    for actions, observations in zip(rows["trace.action"], rows["trace.observation"], strict=True):
        belief = 0.5
        for now, (action, shown) in enumerate(zip(actions, observations, strict=True)):
            lost += discount**now * (max(exact := values(belief, steps - now)) - exact[action])
            belief = ahead(belief, action)[1].get(shown, (0, None))[1]
    return rows, max(values(0.5, steps)), lost / episodes


@pytest.mark.parametrize(
    ("name", "most_lost"),
    [("one_tiger", 0.05), ("tigers", 0.05), ("dots", 0.005), ("reversal", 0.01), ("machine", 0.05)],
)
def test_the_defaults_come_near_the_exact_value(name, most_lost):
    rows, exact, lost = measure(name, episodes=2000 if name == "one_tiger" else 200)  # rare losses
    assert rows["method"][0] == "estimated tables" and lost < most_lost
    assert_mean(rows["discounted_return"], exact - lost)


@pytest.mark.parametrize("rewards", ["scale=1e-15", "scale=1e15", "offset=5000"])
def test_the_units_of_the_rewards_do_not_matter(rewards):
    assert measure("tigers", f"env.{rewards}", 100)[2] < 0.1


def test_the_papers_planner_can_be_asked_for():
    rows, *_ = measure("tigers", "agent.rollout=random", 1)
    assert (rows["backup"], rows["rollout"]) == (["mean"], ["random"])


def test_a_bandit_is_played_better_than_greedily():
    """The exact values come from recursion over the counts of wins and losses."""

    @cache
    def values(counts):
        found = [0.0, 0.0]
        for arm in range(2 if sum(counts) < 50 else 0):
            wins = (counts[2 * arm] + 1) / (counts[2 * arm] + counts[2 * arm + 1] + 2)
            won, lost = (max(values(more(counts, 2 * arm + side))) for side in (0, 1))
            found[arm] = wins * (1 + won) + (1 - wins) * lost
        return found

    def more(counts, at):
        return (*counts[:at], counts[at] + 1, *counts[at + 1 :])

    rows, lost = compute("task=pomdp env=hard_problems.Bandit task.trace=true", 100), 0.0
    for pulls in zip(rows["trace.action"], rows["trace.observation"], strict=True):
        counts = 0, 0, 0, 0
        for arm, wins in zip(*pulls, strict=True):
            lost += max(values(counts)) - values(counts)[arm]
            counts = more(counts, 2 * arm + 1 - wins)
    assert rows["method"][0] == "lookahead" and lost / 100 < 0.25  # a greedy player loses 0.41


def test_a_distant_reward_is_reached():
    assert compute("task=pomdp env=hard_problems.Maze")["discounted_return"] == pytest.approx(
        0.95**37
    )


def test_light_dark_meets_the_published_return():
    """Sunberg and Kochenderfer give 56.1 for POMCPOW, with a second for each step."""
    assert np.mean(compute("task=pomdp env=hard_problems.LightDark", 300)["discounted_return"]) > 56


@pytest.mark.parametrize(
    "problem",
    [
        "BinnedDrift env.bins=100",
        "BinnedDrift env.bins=10000",
        "BinnedDrift env.bins=1000000",
        "Drift",
        "Drift agent.backup=best",
    ],
)
def test_fine_observations_are_put_to_use(problem):
    rows = compute(f"task=pomdp env=hard_problems.{problem}", 2000)
    assert rows["total_reward"].mean() > 0.72 and not any(rows["belief_lost"])


def test_a_psychological_parameter_does_not_change_the_algorithm():
    cells = "", "agent.believes.discount=0.3", "agent.max_depth=2", "agent.simulations=5"
    for problem in ("env=hard_problems.Bandit", "env=tiger", "env=tiger agent.rollout=random"):
        found = [compute(f"task=pomdp {problem} {each}") for each in cells]
        for key in ("method", "backup", "rollout", "exploration"):
            assert all(rows.get(key) == found[0].get(key) for rows in found)


def test_a_users_rocksample_does_better_than_leaving_at_once(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    rows = compute("task=pomdp env=own_pomdps.RockSample", 60)
    assert rows["discounted_return"].mean() > 1.5 * 10 * 0.95**6
