"""Models as agents, and the impulsivity study's agents as models."""

import numpy as np
import pandas as pd
import pytest
from choice_support import learners, results
from scipy import special
from support import assert_mean, assert_same_mean, compute

from decisionsim import param
from decisionsim.contract.task import Cell
from decisionsim.fitting.choice_model import ChoiceModel
from decisionsim.tasks.choices.impulsive import SoftBeadCounter, SoftExplorer
from decisionsim.tasks.choices.models import QLearning
from decisionsim.tasks.choices.params import BernoulliBandit
from decisionsim.tasks.choices.task import Choices, FitCheck
from decisionsim.tasks.impulsivity import basis, beads, tabular
from decisionsim.tasks.impulsivity.induction import BeadsGame
from decisionsim.tasks.kernels import random


def test_a_model_as_an_agent_against_a_plain_loop():
    world = "env.n_trials=60 env.chances=[0.75,0.25] env.reverse_every=25"
    ours = compute(f"task=choices agent.alpha=0.4 agent.beta=4 {world}", 4000)
    plain = learners([0.4] * 300, [4] * 300, 60)
    plain["best"] = plain["choice"] - 1 == (plain["trial"] - 1) // 25 % 2
    plain["repeat"] = (plain["choice"].diff() == 0).where(plain["trial"] > 1).astype(float)
    means = plain.groupby("subjID").mean()
    for name, column in ("mean_outcome", "outcome"), ("p_best", "best"), ("p_repeat", "repeat"):
        assert_same_mean(ours[name], means[column])


def test_strict_win_stay_lose_shift():
    rows = compute(
        "task=choices agent=wsls agent.lapse=0 env.chances=[0.9,0.5] env.n_trials=2000", 50
    )
    assert set(rows["p_repeat_after_high"]) == {1} and set(rows["p_repeat_after_low"]) == {0}
    assert_mean(rows["p_best"], 0.5 / (0.1 + 0.5))


class Gambler(ChoiceModel):
    share: float = param("of option 1", default=0.25)
    options, columns = 2, ("outcome",)

    @staticmethod
    def policy(theta, memory, trial, p):
        p[0], p[1] = 1 - theta.share, theta.share

    @staticmethod
    def outcome(theta, memory, trial, choice, rng):
        return 8 * choice + random.uniform(rng) + np.random.random()


def test_a_models_own_world_is_seeded_by_replicate():
    def outcomes(replicates, **env):
        cell = Cell(Choices(), Gambler(), BernoulliBandit(**env), 0)
        return cell.task.run(cell, replicates, ())["mean_outcome"]

    assert_mean(outcomes(range(300)), 3)
    assert outcomes(range(7, 9)) == outcomes(range(9))[7:]
    assert outcomes(range(2), chances=(1.0, 1.0), win=5.0) == [5, 5]


def test_borrowed_outcomes_follow_the_option_and_the_time():
    choices = np.tile([1, 2], 100)
    frame = pd.DataFrame(
        {"subjID": 1, "choice": choices, "outcome": choices + np.arange(200) // 100 * 10}
    )
    fixed = {"agent__fix__alpha": 0.5, "agent__fix__beta": 0}
    row = results(QLearning, frame, FitCheck, **fixed).iloc[0]
    rest = row["trials.outcome"] - np.array(row["trials.choice"], float)
    assert set(rest[:88]) == {0} and set(rest[112:]) == {10} and 0.35 < row["p_repeat"] < 0.65


@pytest.mark.long
def test_the_bead_counter_is_recovered():
    values = beads.solve(BeadsGame(0.85, 0.7, 0.7, 0.1, 10.0, -12.0, 20))[0]
    rng, rows = np.random.default_rng(0), []
    for trial in range(300):
        draws, blue, choice = 0, 0, "draw"
        while choice == "draw":
            choice = rng.choice(["blue", "other", "draw"], p=special.softmax(values[draws, blue]))
            rows.append((1, trial, draws, blue, choice))
            draws, blue = draws + 1, blue + int(rng.random() < 0.6)
    frame = pd.DataFrame(rows, columns=["subjID", "trial", "draws", "blue", "choice"])
    fit = results(SoftBeadCounter, frame, task__folds=0).iloc[0]
    assert (abs(fit["parameters.estimate"] - [0.85, 0.7, 1]) < 3 * fit["parameters.se"]).all()
    assert (fit["parameters.se"] < [0.1, 0.1, 0.3]).all()
    error = results(SoftBeadCounter, frame.assign(blue=frame["blue"] + 1))["error"].iloc[0]
    assert error.startswith("participant 1, row 2") and "blue <= draws" in error


def bandit_table(trials, seed=0):
    rng = np.random.default_rng(seed)
    arms = np.cumsum(rng.random((trials, 3)) < 0.03, axis=0)
    frame = pd.DataFrame(arms, columns=["arm_1", "arm_2", "arm_3"])
    return frame.assign(
        subjID=1, choice=rng.integers(3, size=trials), outcome=rng.integers(2, size=trials)
    )


@pytest.mark.parametrize(("gamma", "p"), [(0.3, 0.3), (0.65, 0.08), (0.97, 0.015)])
@pytest.mark.long
def test_the_explorers_interpolated_values_against_a_solve(gamma, p):
    frame, cap = bandit_table(150), 5
    fixed = {"agent__fix__gamma": gamma, "agent__fix__p": p, "agent__fix__beta": 1}
    row = results(SoftExplorer, frame, agent__cap=cap, task__trials=True, **fixed).iloc[0]
    ours = np.array([row[f"trials.memory_{arm}"] for arm in range(3)]).T
    values, states = tabular.values_before_replacement(gamma, p, cap), basis.arm_states(cap)
    policy, counts = tabular.solve(gamma, p, cap).policy, {}
    gaps = []
    for found, trial in zip(ours, frame.itertuples(), strict=True):
        arms = [counts.setdefault(each, [0, 0]) for each in enumerate(trial[1:4])]
        now, exact = [basis.presented(*arm, cap) for arm in arms], []
        for arm, state in enumerate(now):
            mean, failed = states.mean[state], states.failed[state]
            after = (failed, failed + 1) if failed else (state, state)
            lose, win = (values[basis.triple_number(x, now[arm - 1], now[arm - 2])] for x in after)
            exact.append(mean + gamma * (mean * win + (1 - mean) * lose))
        gaps.append([np.diff(found - exact), np.diff(exact)])
        assert exact[policy[tuple(now)]] == pytest.approx(max(exact))
        arms[trial.choice][0] += 1
        arms[trial.choice][1] += trial.outcome
    error, spread = np.sqrt(np.square(gaps).mean(axis=(0, 2)))
    assert error < 0.01 * spread


@pytest.mark.full
def test_the_explorer_is_recovered():
    frame, true = bandit_table(6000), {"gamma": 0.8, "p": 0.1, "beta": 12}
    fixed = {f"agent__fix__{name}": value for name, value in true.items()}
    played = results(SoftExplorer, frame, FitCheck, **fixed).iloc[0]
    frame = frame.assign(choice=played["trials.choice"], outcome=played["trials.outcome"])
    fit = results(SoftExplorer, frame, task__folds=0, agent__fix__p=0.1).iloc[0]
    assert (abs(fit["parameters.estimate"] - [0.8, 12]) < 3 * fit["parameters.se"]).all()
    assert fit["parameters.se"][0] < 0.1
    free = results(SoftExplorer, frame, task__folds=0).iloc[0]
    assert fit["nll"] - 4 < free["nll"] <= fit["nll"] + 1e-6 and free["converged"]


def test_a_logarithmic_recovery_panel_has_several_ticks():
    from matplotlib.figure import Figure

    from decisionsim.studies.recovery import _panel

    axis, values = Figure().subplots(), np.geomspace(2, 50, 30)
    _panel(axis, pd.DataFrame({"true": values, "estimate": values, "scale": "log"}), "beta", "k")
    assert [x for x in axis.get_xticks() if 2 <= x <= 50] == [3, 10, 30]
