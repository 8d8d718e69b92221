import itertools
import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from support import compute, sweep

import decisionsim
from decisionsim.tasks.impulsivity.beads import solve
from decisionsim.tasks.impulsivity.induction import BeadsGame


def hundredths(low, high):
    return st.integers(round(100 * low), round(100 * high)).map(lambda n: n / 100)


def compared(output, setting, impulsive):
    sides = ({**setting, "agent.gamma": gamma, "task.exact": False} for gamma in (impulsive, 0.99))
    return decisionsim.compare("out", output, *sides).to_pylist()[0]


@pytest.mark.long
def test_discounting_in_two_worlds():
    rows = sweep("+experiment=burk_2c task.exact=true,false replicates=10")
    exact = rows[rows["task.exact"]].sort_values(["agent.delta", "agent.gamma"])
    np.testing.assert_allclose(
        exact["mean_reward"], [93.909643, 159.309259, 52.133761, 33.742099], atol=1e-5
    )
    np.testing.assert_allclose(
        exact["p_delayed"], [0.114459, 0.230154, 0.272713, 0.997089], atol=1e-5
    )
    brackets = {
        (0.55, "mean_reward"): ((-25, -6), (-5.3, -1.6)),
        (0.55, "p_delayed"): ((-29, -7), (-5.9, -1.9)),
        (0.99, "mean_reward"): ((8, 56), (0.7, 3.0)),
        (0.99, "p_delayed"): ((-107, -31), (-47, -14)),
    }
    for (delta, output), (t, d) in brackets.items():
        test = compared(output, {"agent.delta": delta}, 0.6)
        assert test["paired"] and t[0] <= test["t"] <= t[1] and d[0] <= test["d_pooled"] <= d[1]


@pytest.mark.long
def test_where_impulsive_discounting_wins():
    rewards = sweep("+experiment=burk_2d").pivot_table(
        "mean_reward", ["agent.delta", "env.delta"], "agent.gamma"
    )
    gap = (rewards[0.6] - rewards[0.99]).rename("gap").reset_index()
    overrates = gap["agent.delta"] > gap["env.delta"]
    assert (gap[~overrates]["gap"] < 0).sum() == 66
    wins = gap[overrates & (gap["gap"] > 0)]
    assert len(wins) == 32 and wins["env.delta"].max() <= 0.75
    assert (rewards[0.6] - rewards[0.99])[0.55, 0.5] == pytest.approx(-1.545745, abs=1e-5)


@settings(max_examples=25)
@given(hundredths(0.3, 1), hundredths(0.3, 1), hundredths(0.3, 1), hundredths(0.5, 1))
def test_discounting_by_brute_force_and_by_sampling(gamma, believed, true, beta):
    now, later, delays = [30, 2, 11], [40, 12, 90, 25], [1, 2, 5]
    setting = (
        f"task=discounting agent.gamma={gamma} agent.delta={believed} "
        f"env.delta={true} env.beta={beta}"
    )
    setting += f" env.r1={now} env.r2={later} env.delays={delays}".replace(", ", ",")
    offers = list(itertools.product(now, later, delays))
    paid = [
        b * beta * true**n if b * beta * (gamma * believed) ** n > a * (1 + 1e-9) else a
        for a, b, n in offers
    ]
    exact = compute(f"{setting} task.exact=true")
    assert exact["mean_reward"][0] == pytest.approx(np.mean(paid))
    assert_within_four_errors(compute(setting, 500), exact)


def assert_within_four_errors(sampled, exact):
    rewards, error = sampled["mean_reward"], exact["sd_reward"][0] / math.sqrt(100)
    assert (
        abs(rewards.mean() - exact["mean_reward"][0]) <= 4 * error / math.sqrt(len(rewards)) + 1e-9
    )
    assert rewards.std() == pytest.approx(error, rel=0.2, abs=1e-6)


@pytest.mark.long
def test_beads_in_two_worlds():
    rows = sweep("+experiment=burk_4a task.exact=true,false replicates=100")
    exact = rows[rows["task.exact"]].sort_values(["env.q", "agent.gamma"])
    np.testing.assert_allclose(
        exact["mean_reward"], [0.350298, 0.679453, 7.479548, 8.873897], atol=1e-5
    )
    np.testing.assert_allclose(
        exact["mean_draws"], [3.969079, 11.373305, 3.199677, 7.487447], atol=1e-5
    )
    np.testing.assert_allclose(exact["u0"], [0.029388, 1.198504] * 2, atol=1e-5)
    brackets = {
        (0.75, "mean_reward"): (-3.3, -2.3),
        (0.75, "mean_draws"): (-17.3, -12.9),
        (0.54, "mean_reward"): (-0.72, 0.04),
        (0.54, "mean_draws"): (-21.6, -16.0),
    }
    for (q, output), (low, high) in brackets.items():
        test = compared(output, {"env.q": q}, 0.55)
        assert not test["paired"] and low <= test["d_pooled"] <= high


@pytest.mark.parametrize(
    ("tie", "q", "d"), [("error", 0.75, -2.62), ("error", 0.54, 0.47), ("coin", 0.54, -0.28)]
)
def test_the_beads_headline_rests_on_how_ties_are_scored(tie, q, d):
    setting = f"task=beads task.exact=true agent.last_draw_value=0 env.last_tie={tie} env.q={q}"
    first, second = (compute(f"{setting} agent.gamma={g}") for g in (0.55, 0.99))
    of_100_trials = math.hypot(first["sd_reward"][0], second["sd_reward"][0]) / math.sqrt(2 * 100)
    gap = first["mean_reward"][0] - second["mean_reward"][0]
    assert gap / of_100_trials == pytest.approx(d, abs=0.005)


@pytest.mark.parametrize(("q", "d"), [(0.75, -14.40), (0.54, -18.27)])
def test_draws_when_the_last_draw_is_worth_nothing(q, d):
    moments = []
    for gamma in (0.55, 0.99):
        draws = solve(BeadsGame(gamma, 0.55, q, 0.1, 10.0, -12.0, 20, 0.0, True))[1]

        @cache
        def moment(seen, blue, draws=draws):
            if not draws[seen, blue]:
                return np.array([seen, seen**2])
            return q * moment(seen + 1, blue + 1) + (1 - q) * moment(seen + 1, blue)

        moments.append(moment(0, 0))
    means, squares = np.transpose(moments)
    found = (means[0] - means[1]) / math.sqrt(np.mean(squares - means**2) / 100)
    assert found == pytest.approx(d, abs=0.005)


def test_the_urn_below_which_impulsivity_wins():
    def gap(q):
        first, second = (
            compute(f"task=beads task.exact=true env.q={q} agent.gamma={g}") for g in (0.55, 0.99)
        )
        return first["mean_reward"][0] - second["mean_reward"][0]

    assert brentq(gap, 0.5, 0.54, xtol=1e-8) == pytest.approx(0.527452, abs=1e-5)


@settings(max_examples=25)
@given(
    hundredths(0.4, 1),
    hundredths(0.52, 0.9),
    hundredths(0.4, 0.9),
    hundredths(0.01, 0.5),
    st.integers(0, 7),
    st.sampled_from([None, 0, 3]),
    st.sampled_from(["coin", "error"]),
)
def test_beads_by_brute_force_and_by_sampling(gamma, believed, true, cost, most, last, tie):
    @cache
    def values(beads):
        blue, other = (
            math.prod(believed if b == colour else 1 - believed for b in beads) for colour in "BO"
        )
        sure = blue / (blue + other)
        p = believed * sure + (1 - believed) * (1 - sure)
        draw = -math.inf if last is None else last
        if len(beads) < most:
            draw = (
                gamma * (p * max(values(beads + "B")) + (1 - p) * max(values(beads + "O"))) - cost
            )
        return 22 * sure - 12, 10 - 22 * sure, draw

    def reward(beads):
        if len(beads) == most == 2 * beads.count("B") and tie == "error":
            return -12
        if len(beads) < most and values(beads)[2] >= max(values(beads)[:2]):
            return true * reward(beads + "B") + (1 - true) * reward(beads + "O") - cost
        return -1 + 11 * np.sign(beads.count("B") - beads.count("O"))

    setting = (
        f"task=beads agent.gamma={gamma} agent.q={believed} env.q={true} "
        f"env.c_draw={cost} env.max_draws={most} env.last_tie={tie} "
        f"agent.last_draw_value={'null' if last is None else last}"
    )
    sequence = "BOBBOBB"[:most]
    exact = compute(f"{setting} task.exact=true task.sequence={sequence or 'null'}")
    assert (exact["u0"][0], exact["mean_reward"][0]) == pytest.approx((max(values("")), reward("")))
    if sequence:
        assert list(exact["trace.q_draw"][0][:-1]) == pytest.approx(
            [values(sequence[:n])[2] for n in range(most)]
        )
    assert_within_four_errors(compute(setting, 500), exact)
