import math
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from choice_support import coin_nll, learners, q_learning_nll, results
from scipy import special

from decisionsim import param
from decisionsim.fitting.choice_model import ChoiceModel
from decisionsim.tasks.choices.impulsive import SoftDiscounter
from decisionsim.tasks.choices.models import Exponential, Hyperbolic, QLearning, QTwoRates, Wsls
from decisionsim.tasks.choices.task import FitRecovery


class Logistic(ChoiceModel):
    bias: float = param("log odds of option 1", fit=(-10, 10))
    slope: float = param("their rise with x", fit=(0.001, 100), scale="log")
    options, columns = 2, ("x",)

    @staticmethod
    def policy(theta, memory, trial, p):
        weights = np.exp(np.array([0.0, theta.bias + theta.slope * trial.x]))
        p[:] = weights / weights.sum()


@pytest.fixture(scope="module")
def people():
    return learners([0.1, 0.5, 0.9, 0.3], [6, 3, 8, 0.0], 60)


def regression(count=300):
    rng = np.random.default_rng(1)
    x = rng.normal(size=count)
    return pd.DataFrame({"subjID": 1, "x": x, "choice": rng.binomial(1, special.expit(x + 0.5))})


def test_estimates_errors_and_criteria_against_statsmodels():
    frame = regression()
    theirs = sm.Logit(frame["choice"], sm.add_constant(frame["x"])).fit(disp=False)
    ours = results(Logistic, frame, task__folds=5).iloc[0]
    assert ours["parameters.estimate"] == pytest.approx(theirs.params.to_numpy(), abs=1e-3)
    assert ours["parameters.se"] == pytest.approx(theirs.bse.to_numpy(), rel=1e-3)
    assert [-ours["nll"], ours["aic"], ours["bic"]] == pytest.approx(
        [theirs.llf, theirs.aic, theirs.bic]
    )
    assert ours["converged"] and not ours["at_edge"]

    assert list(ours["folds.trained"]) == [150, 180, 210, 240, 270]
    held_out = 0.0
    for stop in ours["folds.trained"]:
        x, y = sm.add_constant(frame["x"]), frame["choice"]
        trained = sm.Logit(y[:stop], x[:stop]).fit(disp=False).params
        held_out -= sm.Logit(y, x).loglikeobs(trained)[stop : stop + 30].sum()
    assert ours["cv"] == pytest.approx(held_out, abs=0.01)


def test_fixed_parameters_and_edges():
    frame = regression()
    fixed = results(Logistic, frame, agent__fix__slope=0).iloc[0]
    assert fixed["parameters.name"] == ["bias"] and fixed["model"] == "logistic(fix.slope=0.0)"
    assert fixed["aic"] == pytest.approx(2 * coin_nll(*frame["choice"].value_counts()) + 2)
    nothing = results(Logistic, frame, agent__fix__slope=0, agent__fix__bias=0).iloc[0]
    assert [nothing["bic"], nothing["cv"]] == pytest.approx([600 * math.log(2), 150 * math.log(2)])
    narrow = results(Logistic, frame, agent__box__slope=(0, 0.1)).iloc[0]
    assert narrow["slope"] == pytest.approx(0.1) and narrow["at_edge"]
    assert np.isnan(narrow["parameters.se"]).tolist() == [False, True]


def test_parameters_that_trade_off_exactly_get_no_standard_error():
    errors = results(Logistic, regression().assign(x=1.0)).iloc[0]["parameters.se"]
    assert np.isnan(errors).all()


def test_learning_models_beat_a_dense_grid(people):
    rates, betas = special.expit(np.linspace(-7, 7, 31)), np.geomspace(0.01, 50, 41)
    gain, loss, beta = np.meshgrid(rates, rates, betas)
    one, two = results(QLearning, people), results(QTwoRates, people)
    for person, rows in people.groupby("subjID"):
        a, b = one.loc[str(person)], two.loc[str(person)]
        assert a["nll"] == pytest.approx(q_learning_nll(rows, a["alpha"], a["alpha"], a["beta"]))
        assert b["nll"] == pytest.approx(q_learning_nll(rows, *b["parameters.estimate"]))
        grid = q_learning_nll(rows, gain, loss, beta)
        assert a["nll"] <= grid[gain == loss].min() + 1e-5 and b["nll"] <= grid.min() + 1e-5


def test_any_number_of_arms_and_the_regressors():
    rows = learners([0.4], [4], 80, chances=(0.8, 0.5, 0.2))
    fit = results(QLearning, rows, task__trials=True).iloc[0]
    assert fit["nll"] == pytest.approx(
        q_learning_nll(rows, fit["alpha"], fit["alpha"], fit["beta"], 3)
    )
    assert -np.log(fit["trials.p_choice"]).sum() == pytest.approx(fit["nll"])
    values = np.array([fit[f"trials.memory_{arm}"] for arm in range(3)])
    assert not values[:, 0].any() and fit["trials.p_3"] is None
    assert special.softmax(fit["beta"] * values, axis=0)[2] == pytest.approx(fit["trials.p_2"])
    assert fit["trials.choice"] == rows["choice"].astype(str).tolist()


class Careless(QLearning):
    """It leaves part of its memory unset, and writes to its parameters and its trial."""

    gain: float = param("scales outcomes", default=1.0)

    def memory(self, size):
        return np.array([5.0, 5.0, 0.0])

    @staticmethod
    def start(theta, memory):
        memory[0] -= 5
        memory[1] -= 5
        theta.gain *= 2

    @staticmethod
    def learn(theta, memory, trial, choice):
        trial.outcome *= theta.gain
        memory[choice] += theta.alpha * (trial.outcome / 2 - memory[choice])


def test_nothing_that_a_model_writes_outlasts_its_block(people):
    rows = people.assign(block=people["trial"] > 30)
    careless, careful = (results(x, rows, env__block="block") for x in (Careless, QLearning))
    assert list(careless["nll"]) == pytest.approx(list(careful["nll"]))


def test_win_stay_lose_shift_against_its_closed_form(people):
    fits = results(Wsls, people)
    for person, rows in people.groupby("subjID"):
        follows = ((rows["choice"].diff() == 0) == (rows["outcome"].shift() > 0))[1:]
        nll = (
            coin_nll(follows.sum(), (~follows).sum()) if follows.mean() > 0.5 else 59 * math.log(2)
        )
        assert fits["nll"][str(person)] == pytest.approx(nll + math.log(2), abs=1e-5)


def test_blocks_restart_the_memory_and_are_held_out_whole(people):
    rows = people.assign(run=people["subjID"], subjID="all")
    fit = results(QLearning, rows, env__block="run").iloc[0]
    parts = [
        q_learning_nll(x, fit["alpha"], fit["alpha"], fit["beta"]) for _, x in rows.groupby("run")
    ]
    assert fit["nll"] == pytest.approx(sum(parts))
    assert list(fit["folds.trained"]) == [120, 180] and list(fit["folds.tested"]) == [60, 60]
    apart = results(QLearning, rows, env__by="run")
    assert list(apart["condition"]) == list("1234")
    assert list(apart["nll"]) == list(results(QLearning, people)["nll"])


@pytest.mark.parametrize("pool", ["none", "group"])
def test_no_fold_learns_from_the_future(people, pool):
    changed = people.assign(choice=people["choice"].where(people["trial"] <= 42, 1))
    before, after = (
        results(QLearning, x, task__pool=pool, task__folds=5, task__iterations=2000)
        for x in (people, changed)
    )
    for old, new in zip(before["folds.test_nll"], after["folds.test_nll"], strict=True):
        assert list(old[:2]) == list(new[:2]) and list(old[2:]) != list(new[2:])


def test_a_group_fit_recovers_better_from_few_trials():
    rng = np.random.default_rng(0)
    true = {"alpha": rng.beta(3, 4, 80), "beta": rng.lognormal(1.3, 0.4, 80)}
    frame = learners(true["alpha"], true["beta"], 40)
    alone, pooled = (
        results(QLearning, frame, task__pool=x, task__folds=0, task__iterations=4000)
        for x in ("none", "group")
    )
    for name, values in true.items():
        assert np.std(pooled[name] - values) < 0.7 * np.std(alone[name] - values)
        assert np.corrcoef(pooled[name], values)[0, 1] > np.corrcoef(alone[name], values)[0, 1]


def test_standard_errors_cover_the_truth_in_a_recovery():
    frame = pd.concat([regression(200).assign(subjID=number) for number in range(20)])
    fits = results(Logistic, frame, FitRecovery, task__folds=0)
    found, true, error = (np.stack(fits[f"parameters.{x}"]) for x in ("estimate", "true", "se"))
    assert len(fits) == 100 and len(np.unique(found[:, 0])) == 100
    assert 0.9 <= (abs(found - true) < 1.96 * error).mean() <= 0.99


@pytest.fixture
def examples():
    folder = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", ""), "choices")
    if not (folder / "dd_exampleData.txt").exists():
        pytest.skip("DECISIONSIM_REFERENCE_DATA has no choices/ with hBayesDM's example files")
    return folder


@pytest.mark.long
def test_hbayesdm_files_fit_as_they_are(examples):
    bandit = examples / "bandit2arm_exampleData.txt"
    fits, rows = results(QLearning, bandit), pd.read_csv(bandit, sep="\t")
    alpha, beta = np.meshgrid(np.linspace(0, 1, 51), np.geomspace(0.01, 50, 51))
    grid = [q_learning_nll(x, alpha, alpha, beta).min() for _, x in rows.groupby("subjID")]
    assert len(fits) == 20 and (fits["nll"] <= np.array(grid) + 1e-5).all()
    offers = results(Hyperbolic, examples / "dd_exampleData.txt")
    assert len(offers) == 20 and offers["converged"].all() and not offers["at_edge"].any()


@pytest.mark.long
def test_discounting_models():
    rng = np.random.default_rng(0)
    later, delay, soon = (
        rng.uniform(11, 40, 400),
        rng.integers(5, 200, 400),
        rng.integers(0, 4, 400),
    )
    frame = pd.DataFrame({"subjID": 1, "amount_later": later, "delay_later": delay})
    frame = frame.assign(amount_sooner=10, delay_sooner=soon)
    lead = later / (1 + 0.02 * delay) - 10 / (1 + 0.02 * soon)
    frame["choice"] = np.where(rng.random(400) < special.expit(0.8 * lead), "Later", "Sooner")
    fit, other, third = (
        results(x, frame).iloc[0] for x in (Hyperbolic, Exponential, SoftDiscounter)
    )
    assert (abs(fit["parameters.estimate"] - [0.02, 0.8]) < 3 * fit["parameters.se"]).all()
    lead = later * np.exp(-other["k"] * delay) - 10 * np.exp(-other["k"] * soon)
    signs = np.where(frame["choice"] == "Later", 1, -1)
    assert other["nll"] == pytest.approx(-special.log_expit(signs * other["beta"] * lead).sum())
    assert [third["nll"], third["gamma"]] == pytest.approx([other["nll"], math.exp(-other["k"])])
    belief = results(SoftDiscounter, frame, agent__fix__delta=None, agent__fix__gamma=0.999).iloc[0]
    assert belief["delta"] * 0.999 == pytest.approx(third["gamma"])
