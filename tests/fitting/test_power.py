"""Simulated studies, and the calibration of a group's posterior."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from decisionsim import InputError
from decisionsim.contract.task import Cell, Reader
from decisionsim.tasks.choices.diffusion import Diffusion, LearningDiffusion
from decisionsim.tasks.choices.models import Hyperbolic, QLearning, Wsls
from decisionsim.tasks.choices.params import BernoulliBandit, ChoiceTable
from decisionsim.tasks.choices.power import FitPower

POPULATION = {"population.alpha": (0.1, 0.6), "population.beta": (2, 10)}


def studies(model, count, task=(), agent=(), env=(), kind=BernoulliBandit):
    kinds = FitPower, *FitPower.kinds(model, kind)
    parts = (x.build(dict(own)) for x, own in zip(kinds, (task, agent, env), strict=True))
    cell = Cell(*parts, 0)
    (cell,) = cell.task.prepare(cell, Reader())
    return pd.DataFrame(cell.task.run(cell, range(count), ()))


def test_the_stated_population_makes_the_data():
    task = {"people": 30, "design": "within", "effect": 2, "effect_sd": 0.25}
    agent = {"population.lapse": (0.1, 0.5)}
    row = studies(Wsls, 1, task, agent, {"n_trials": 200}).iloc[0]
    space = FitPower.kinds(Wsls, BernoulliBandit)[0].build({})
    low, high = (special.logit(space.positions({"lapse": x})[0]) for x in (0.1, 0.5))
    sd = (high - low) / 3.92
    assert row["estimates.true"] == pytest.approx([(low + high) / 2, 2 * sd, sd, sd / 4], rel=1e-3)
    assert (abs(row["estimates.mean"] - row["estimates.true"]) < 3.5 * row["estimates.sd"]).all()
    assert row["detected"] and row["converged"] and row["recovery"] > 0.85


@pytest.mark.long
def test_trials_of_a_model_and_of_a_pilot():
    task = {"people": 8, "design": "covariate", "parameter": "drift", "iterations": 4000}
    fixed = {"fix.bias": 0.5, "fix.delay": 0.3, "population.drift": (0, 3)}
    assert studies(Diffusion, 1, task, fixed)["recovery"][0] > 0.7
    rng = np.random.default_rng(0)
    offers = {"amount_later": rng.uniform(10, 50, 80), "delay_later": rng.integers(1, 200, 80)}
    same = {"subjID": 1, "amount_sooner": 10, "delay_sooner": 0, "choice": [0, 1] * 40}
    pd.DataFrame(offers | same).to_csv("pilot.csv", index=False)
    task, agent = {"people": 8, "iterations": 4000}, {"population.k": (0.002, 0.1)}
    found = studies(Hyperbolic, 1, task, agent, {"data": "pilot.csv"}, ChoiceTable)
    assert found["recovery"][0] > 0.7
    with pytest.raises(InputError, match="reads cond, and does not simulate it"):
        studies(LearningDiffusion, 0)


@pytest.mark.parametrize(
    "task, agent, message",
    [
        ({"parameter": "alfa"}, {}, "not free in q_learning"),
        ({}, {"population.beta": (2, 80)}, "fitted between 0 and 50"),
        ({}, {"population.beta": (5, 2)}, "lower end first"),
    ],
)
def test_bad_plans(task, agent, message):
    with pytest.raises(InputError, match=message):
        studies(QLearning, 0, task, agent)


@pytest.mark.full
@pytest.mark.parametrize("design", ["groups", "within", "covariate"])
def test_ranks_are_uniform(design):
    task = {"truth": "prior", "people": 6, "design": design}
    ranks = np.stack(studies(Wsls, 100, task, env={"n_trials": 30})["estimates.rank"])
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.001
