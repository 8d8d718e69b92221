"""A model with only a simulator, against the exact likelihood of the same model."""

import numpy as np
import pytest
from choice_support import learners, prepared, q_learning_nll, results
from support import assert_mean
from trial_models import Simulated

from decisionsim import InputError
from decisionsim.fitting.inverse_sampling import SCORE
from decisionsim.tasks.choices.models import QLearning
from decisionsim.tasks.choices.task import FitRecovery


@pytest.mark.parametrize(("alpha", "beta"), [(0.4, 4.0), (0.9, 7.0)])
def test_the_estimate_is_unbiased_and_knows_its_variance(alpha, beta):
    frame = learners([0.4], [4], 60)
    (cell,) = prepared(Simulated, frame)[0]
    objective = cell.task.objective(cell, None)
    point = cell.agent.positions({"alpha": alpha, "beta": beta})[None]
    found = [objective.estimates(point, range(n, n + 1), SCORE) for n in range(4000)]
    losses, variances = np.array([(x.losses.sum(), x.variances.sum()) for x in found]).T
    exact = q_learning_nll(frame, alpha, alpha, beta)
    assert_mean(losses, exact)
    assert_mean((losses - exact) ** 2 - variances, 0)


@pytest.mark.long
def test_fits_are_near_the_exact_ones_and_their_errors_are_calibrated():
    frame = learners(np.linspace(0.2, 0.7, 24), np.tile([2, 4, 6], 8), 100, seed=1)
    ours, best = results(Simulated, frame), results(QLearning, frame)
    own = [rows for _, rows in frame.groupby("subjID")]
    exact = np.array(list(map(q_learning_nll, own, ours["alpha"], ours["alpha"], ours["beta"])))
    gaps = exact - best["nll"]
    assert gaps.min() > -1e-6 and gaps.max() < 0.5 and gaps.mean() < 0.15
    z = (ours["nll"] - exact) / ours["nll_se"]
    assert_mean(z, 0)
    assert 0.6 < z.std() < 1.5 and ours["nll_se"].max() < 0.25 and ours["converged"].all()
    assert (ours["cv"] - best["cv"]).abs().median() < 1


def test_with_nothing_to_search_it_scores_and_gives_regressors():
    frame, fixed = learners([0.4], [4], 60), {"agent__fix__alpha": 0.4, "agent__fix__beta": 4}
    ours, exact = (
        results(model, frame, task__trials=True, **fixed).iloc[0]
        for model in (Simulated, QLearning)
    )
    assert abs(ours["nll"] - exact["nll"]) < 4 * ours["nll_se"]
    assert ours["trials.memory_1"] == pytest.approx(exact["trials.memory_1"])


def test_a_response_that_the_model_never_gives_names_its_row():
    frame = learners([0.4], [4], 20).assign(choice=[1] * 19 + [2], outcome=1)
    error = results(Simulated, frame, agent__fix__alpha=0.9, agent__fix__beta=50)["error"].iloc[0]
    assert "row 21" in error and "lapse" in error


def test_it_is_recovered_but_not_pooled():
    frame = learners([0.4, 0.4], [4, 4], 400)
    for _, row in results(Simulated, frame, FitRecovery, task__dataset=0, task__folds=0).iterrows():
        assert row["parameters.estimate"] == pytest.approx(row["parameters.true"], rel=0.5)
    with pytest.raises(InputError, match="needs a log_density for"):
        prepared(Simulated, frame, task__pool="group")
