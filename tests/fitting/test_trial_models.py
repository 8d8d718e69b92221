"""Models of any responses, through the same tasks as models of choices."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from choice_support import learners, prepared, results
from scipy import optimize, signal, stats
from trial_models import Chooser, Rater, Timed, ratings

import decisionsim
from decisionsim import InputError, TrialModel
from decisionsim.tasks.choices.models import QLearning
from decisionsim.tasks.choices.task import Choices, FitCheck, FitRecovery


def test_ratings_against_a_plain_likelihood():
    frame = ratings([0.35], 0.05)

    def nll(point):
        means = [0.0]
        for outcome in frame["outcome"][:-1]:
            means.append(means[-1] + point[0] * (outcome - means[-1]))
        return -stats.norm.logpdf(frame["rating"], means, point[1]).sum()

    best = optimize.minimize(nll, [0.35, 0.05], method="Nelder-Mead", tol=1e-9)
    named = frame.rename(columns={"rating": "said"})
    fit = results(Rater, named, env__columns__rating="said", task__trials=True).iloc[0]
    assert fit["nll"] == pytest.approx(best.fun, abs=1e-4) and fit["nll"] < 0
    assert fit["parameters.estimate"] == pytest.approx(best.x, rel=1e-3)
    assert -fit["trials.log_density"].sum() == pytest.approx(fit["nll"])


class Rounded(TrialModel):
    """Has no density, and one time in five rates 0 or 1 at random."""

    responses, columns = ("rating",), ("outcome",)

    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.rating = memory[0] if np.random.random() < 0.8 else np.random.random() < 0.5

    @staticmethod
    def learn(theta, memory, trial):
        memory[0] = trial.outcome


class Anchored(Rater):
    @staticmethod
    def learn(theta, memory, trial):
        memory[0] += theta.alpha * (trial.rating - memory[0])


def test_unrated_trials_are_learnt_from():
    frame = ratings([0.35], 0.05)
    frame.loc[frame.index % 3 != 2, "rating"] = np.nan
    seen = frame.copy()
    frame.loc[0, "rating"], frame.loc[3.5] = -999, (1, np.nan, np.nan)  # and a row that is no trial
    frame = frame.sort_index()

    def means(alpha):
        return signal.lfilter([0, alpha], [1, alpha - 1], seen["outcome"])

    def nll(point):
        return -np.nansum(stats.norm.logpdf(seen["rating"], means(point[0]), point[1]))

    best = optimize.minimize(nll, [0.35, 0.05], method="Nelder-Mead", tol=1e-9)
    keys = {"env__missed": ("-999",)}
    fit = results(Rater, frame, task__trials=True, **keys).iloc[0]
    assert fit["nll"] == pytest.approx(best.fun, abs=1e-4)
    assert fit["bic"] == pytest.approx(2 * fit["nll"] + 2 * np.log(40))
    assert (fit["trials"], sum(fit["folds.tested"])) == (40, 20)
    assert -np.nansum(fit["trials.log_density"]) == pytest.approx(fit["nll"])

    keys |= {"agent__fix__alpha": 0.35, "agent__fix__noise": 0.01}
    check = results(Rater, frame, FitCheck, **keys).iloc[0]
    wanted = np.where(seen["rating"].isna(), np.nan, means(0.35))
    assert check["values.value"] == pytest.approx(wanted, abs=0.05, nan_ok=True)
    at = check["statistics.name"].index("rating: mean")
    assert check["statistics.real"][at] == pytest.approx(seen["rating"].mean())
    assert check["statistics.simulated"][at] == pytest.approx(np.nanmean(wanted), abs=0.01)
    assert "learn gets NaN" in results(Anchored, seen).iloc[0]["error"]


def test_a_simulator_learns_from_unrated_trials():
    outcomes = np.random.default_rng(0).integers(2, size=60)
    rated = np.where(np.arange(60) % 2, np.roll(outcomes, 1), np.nan)
    fit = results(Rounded, pd.DataFrame({"subjID": 1, "rating": rated, "outcome": outcomes}))
    assert fit["trials"].item() == 30
    assert fit["nll"].item() == pytest.approx(-30 * np.log(0.9), abs=4 * fit["nll_se"].item())


def test_two_responses_against_the_closed_form():
    rng = np.random.default_rng(0)
    right, times = rng.random(80) < 0.3, rng.exponential(0.4, 80)
    frame = pd.DataFrame({"subjID": 1, "key": np.where(right, "Right", "Left"), "RT": times})
    frame.loc[0, "key"], frame.loc[1, "RT"], frame.loc[2, "RT"] = None, None, -999
    fit = results(Timed, frame, env__missed=("-999",)).iloc[0]
    assert fit["trials"] == 77
    expected = right[3:].mean(), 1 / (times * (1 + right))[3:].mean()
    assert fit["parameters.estimate"] == pytest.approx(expected, rel=1e-4)


def test_a_choice_as_a_response_fits_as_a_choice_model_does():
    frame = learners([0.4], [4], 100).rename(columns={"choice": "key"})
    ours, theirs = (results(x, frame, env__choice="key").iloc[0] for x in (Chooser, QLearning))
    for name in "nll", "cv", "alpha", "beta":
        assert ours[name] == pytest.approx(theirs[name], rel=1e-3)


def test_a_simulation_has_the_columns_that_the_model_wrote():
    frame = learners([0.4], [1], 3000).assign(outcome=1)
    row = results(Chooser, frame, FitCheck, agent__fix__alpha=0.3, agent__fix__beta=1).iloc[0]
    values = pd.DataFrame({name: row[f"values.{name}"] for name in ("trial", "name", "value")})
    wide = values.pivot(index="trial", columns="name", values="value")
    assert wide.groupby("choice")["outcome"].mean().tolist() == pytest.approx([0.8, 0.2], abs=0.04)
    at = row["statistics.name"].index("choice: option 1")
    assert row["statistics.simulated"][at] == wide["choice"].mean()
    assert row["statistics.real"][at] == (frame["choice"] == 2).mean()


class Replayer(Chooser):
    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.choice = np.random.random() < 0.5


def test_no_column_is_replayed_in_silence():
    with pytest.raises(InputError, match=r"write trial.outcome in respond or.*\('outcome',\)"):
        prepared(Replayer, learners([0.4], [4], 30), FitCheck)
    notes = prepared(Rater, ratings([0.3], 1), FitCheck)[1].notes
    assert [lines for heading, lines in notes.items() if "replay" in heading] == [
        ["rater: outcome"]
    ]


class Mute(Timed):
    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.key = 1


def test_a_response_that_is_not_simulated_is_a_fault():
    frame = pd.DataFrame({"subjID": 1, "key": ["left", "right"] * 5, "rt": 0.5})
    assert "leaves trial.rt as nan" in results(Mute, frame, FitCheck)["error"].iloc[0]


def test_a_response_that_no_values_allow_names_its_row():
    frame = pd.DataFrame({"subjID": 1, "key": ["left", "right"] * 5, "rt": [0.5] * 9 + [9000]})
    assert "row 11" in results(Timed, frame)["error"].iloc[0]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"responses": "rating"}, "responses is not allowed"),
        ({"columns": ("rating",)}, "among its responses"),
        ({"options": 2}, "options is not allowed"),
        ({"options": {"rating": 1}}, "a number from 2"),
        ({"exogenous": ("other",)}, "exogenous is not allowed"),
        ({"respond": staticmethod(TrialModel.respond)}, "cannot be simulated: give it"),
    ],
)
def test_a_slip_in_the_declarations_is_refused(members, message):
    with pytest.raises(InputError, match=message):
        prepared(type("Mine", (Rater,), members), ratings([0.3], 1), FitCheck)


def test_ratings_under_a_groups_prior():
    frame = ratings([0.2, 0.3, 0.4, 0.5], 3, trials=20)
    alone, pooled = (
        results(Rater, frame, task__pool=x, task__folds=0, task__iterations=4000)
        for x in ("none", "group")
    )
    assert pooled["alpha"].std() < alone["alpha"].std() and (pooled["nll"] > alone["nll"]).all()


def test_as_an_agent_on_a_tables_trials():
    frame, given = ratings([0.3], 1), {"agent__alpha": 1.0, "agent__noise": 0.01}
    row = results(Rater, frame, Choices, task__trials=True, **given).iloc[0]
    assert row["values.value"][1:] == pytest.approx(frame["outcome"][:-1].to_numpy(), abs=0.05)


def test_ratings_are_recovered():
    rows = results(Rater, ratings([0.2, 0.7], 0.5), FitRecovery, task__dataset=0)
    for _, row in rows.iterrows():
        errors = (row["parameters.estimate"] - row["parameters.true"]) / row["parameters.se"]
        assert 0 < abs(errors).max() < 3.5


@pytest.mark.long
@pytest.mark.parametrize("models", [[Rater], [Chooser, "q_learning", Rater]])
def test_from_a_frame_to_a_report(models):
    frame = learners([0.2, 0.4, 0.6], [4] * 3, 120).assign(rating=ratings([0.3] * 3, 1)["rating"])
    fits = decisionsim.fit(models, frame, recover=True, replicates=5, out="out")
    assert fits["error"].isna().all()
    decisionsim.report("out")
    tables = pd.concat(map(pd.read_csv, Path("out/report").rglob("choices_statistics*.csv")))
    real = tables.set_index("statistic").loc["rating: mean", "real"]
    assert real == pytest.approx(frame["rating"].mean(), rel=1e-3)
    compared = [set(pd.read_csv(x)["model"]) for x in Path("out/report").rglob("choices_comp*.csv")]
    assert compared == [{"chooser", "q_learning"}] * (len(models) > 1)
