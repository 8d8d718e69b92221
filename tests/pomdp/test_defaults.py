"""With no setting given, the planner does well on users' problems, by recursion over beliefs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import assert_mean, compute

pytestmark = pytest.mark.full


@pytest.fixture(autouse=True)
def problems(in_a_scratch_folder, monkeypatch):
    shutil.copy(Path(__file__).with_name("small_problems.py"), ".")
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
