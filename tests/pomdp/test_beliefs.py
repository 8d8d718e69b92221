"""Beliefs of particles against closed forms, and what is said when one is lost."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import cli, compute

import decisionsim
from decisionsim import InputError

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def hard(in_a_scratch_folder, monkeypatch):
    shutil.copy(Path(__file__).with_name("hard_problems.py"), ".")
    monkeypatch.syspath_prepend(".")
    import hard_problems

    return hard_problems


def test_weighted_particles_follow_a_kalman_filter(hard):
    """Ancestors soon dwindle, but the walk forgets them, so the belief is not lost."""
    seen = np.cumsum(np.random.default_rng(0).normal(0, 0.5, (90, 2)), axis=0)
    mean, variance = np.zeros(2), 1.0
    for each in seen:
        variance = 1 / (1 / (variance + 0.25) + 1)
        mean += variance * (each - mean)
    found = decisionsim.plan(hard.Tracking, [(0, x) for x in seen], method="pomcp", particles=4000)
    points, chances = np.array(list(found.belief)), np.array(list(found.belief.values()))
    assert chances @ points == pytest.approx(mean, abs=0.06) and not found.belief_lost
    assert chances @ (points - mean) ** 2 == pytest.approx([variance] * 2, rel=0.15)
    with pytest.raises(InputError, match="give 2 finite numbers"):
        decisionsim.plan(hard.Tracking, [(0, 1.0)], method="pomcp")


def test_a_belief_is_mended_while_it_can_be_and_else_reported():
    grid = "task=pomdp env=hard_problems.Bits agent.rollout=random agent.simulations=50"
    few = compute(f"{grid} env.count=12 env.accuracy=1", 20)
    assert all(few["total_reward"] == 1) and all(few["mends"]) and not any(few["belief_lost"])
    said = cli(f"sweep -m {grid} env.count=5,30 env.accuracy=1 replicates=10 out=o")
    rows = decisionsim.load("o").to_pandas()
    assert all(rows["belief_lost"] == (rows["env.count"] == 30))
    for text in (said, cli("aggregate o")):
        assert "lost in 10 of 20 episodes" in text


def test_a_hidden_number_is_watched_where_it_shares_a_field_with_noise(hard):
    """Unmended, eleven sights leave hardly one of a thousand first draws."""
    history = [(0, 1)] * 11
    found = decisionsim.plan(hard.PackedBits(), history, method="pomcp", simulations=1)
    assert len({state // 1000 for state in found.belief}) > 10 and not found.belief_lost


@pytest.mark.full
def test_a_mended_belief_is_the_posterior(hard):
    found = decisionsim.plan(hard.Bits(count=12), [(0, 1)] * 11, method="pomcp", particles=2000)
    ones = [sum(p for s, p in found.belief.items() if s.bits >> at & 1) for at in range(12)]
    assert ones == pytest.approx([0.9] * 11 + [0.5], abs=0.12) and not found.belief_lost


@pytest.mark.full
@pytest.mark.parametrize("method", ["tables", "pomcp"])
def test_a_likelihood_gives_the_posterior_of_continuous_samples(hard, method):
    samples = [0.4, 1.3, -0.2, 0.9]
    found = decisionsim.plan(hard.Drift, [(2, x) for x in samples], method=method, particles=9000)
    error = 1e-5 if method == "tables" else 0.02
    assert found.belief[1] == pytest.approx(1 / (1 + np.exp(-0.6 * sum(samples))), abs=error)


def test_a_state_may_hold_arrays():
    grid = "task=pomdp env=hard_problems.Battleship agent.rollout=random task.trace=true"
    rows = compute(f"{grid} task.trace_belief=true", 12)
    assert all(len(set(shots)) == len(shots) for shots in rows["trace.action"])
    assert all(rows["finished"]) and not any(rows["belief_lost"])
    assert np.mean(rows["steps"]) < 13  # firing at random takes 19.5
    assert sum(rows["belief.step"][0] == 0) == 30  # the ways to lay the ship
    with pytest.raises(InputError, match="same shape and dtype"):
        compute(f"{grid} env.spills=true")
