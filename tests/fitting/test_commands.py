"""Fits through the whole product."""

import re
from pathlib import Path

import pandas as pd
import pytest
from choice_support import learners, results
from support import cli, status

import decisionsim
from decisionsim.tasks.choices.models import QLearning, Wsls

MODELS = """
from decisionsim import ChoiceModel, param

class Bias(ChoiceModel):
    share: float = param("of option 1", fit=(0, 1))
    options = 2

    @staticmethod
    def policy(theta, memory, trial, p):
        p[0], p[1] = 1 - theta.share, theta.share

class Idle(Bias):
    unused: float = param("changes nothing", fit=(0, 1))
"""
ONE = {"backend.workers": 1}


@pytest.fixture
def people():
    return learners([0.2, 0.3, 0.4, 0.5, 0.7, 0.9], [8, 3, 6, 4, 9, 5], 100)


@pytest.mark.long
def test_a_frame_with_a_bad_row_and_a_model_that_cannot_read_it(people):
    frame = people.rename(columns={"subjID": "who", "outcome": "reward"})
    frame.loc[101, "choice"] = 5
    fits = decisionsim.fit(
        [QLearning, "wsls", "hyperbolic"], frame, ONE, id="who", columns={"outcome": "reward"}
    )
    failed = fits.dropna(subset="error")
    assert list(failed["agent"]) == ["q_learning", "wsls", "hyperbolic"]
    assert re.match(r"participant 2, row 102, column choice: '5'", failed["error"].iloc[0])
    assert "has no column amount_sooner" in failed["error"].iloc[2]
    for model, parameter in (QLearning, "alpha"), (Wsls, "lapse"):
        ours = fits[fits["agent"] == model.name].set_index("participant").drop("2")
        direct = results(model, people).drop("2")
        assert list(ours["nll"]) == list(direct["nll"])
        assert list(ours[parameter]) == list(direct[parameter])
        assert list(ours[f"{parameter}_se"]) == [each[0] for each in direct["parameters.se"]]
    assert status(fits.attrs["out"])["done"] == 10
    with pytest.raises(decisionsim.InputError, match="did you mean folds"):
        decisionsim.fit("wsls", frame, fold=2)


@pytest.mark.long
def test_one_command_and_one_report(people):
    Path("models.py").write_text(MODELS)
    pd.concat([people, people[:1].assign(subjID=7)]).to_csv("choices.csv", index=False)
    sweep = (
        "sweep -m task=fit,fit_check,fit_recovery agent=q_learning,models.Idle "
        "env.data=choices.csv 'task.dataset=range(4)' backend.workers=1 out=out"
    )
    assert "models see choice 1 as 0, 2 as 1" in cli(sweep, code=1)
    cli("report out")
    page = Path("out/report/index.html").read_text()
    assert "q_learning is the most frequent model" in page
    assert "unused has no standard error for 6 of 6" in page
    assert re.search("idle: its simulations miss the participants in [^,]*repeats", page)
    assert re.search("idle: unused (cannot be recovered|has too few different)", page)
    confusion = pd.read_csv("out/report/choices_confusion.csv").set_index(["criterion", "made by"])
    assert confusion.loc[("bic", "q_learning"), "q_learning"] > 90
    recovered = pd.read_csv("out/report/choices_recovered.csv").set_index("parameter")
    assert recovered.loc["alpha", "spearman"] > 0.7 and recovered.loc["alpha", "sessions"] == 24
    checks = pd.read_csv("out/report/choices_predictions.csv").set_index(["model", "measure"])
    assert checks.loc[("idle", "p_first"), "real"] == pytest.approx((people["choice"] == 1).mean())
    assert checks.loc["q_learning", "difference"].abs().max() < 0.06


@pytest.mark.long
def test_a_fit_of_an_edited_table_supersedes_other_models_fits_of_the_old_rows(people):
    people.to_csv("choices.csv", index=False)
    sweep = "sweep -m task=fit env.data=choices.csv backend.workers=1 out=out"
    cli(f"{sweep} agent=wsls")
    people.loc[0, "outcome"] = 7
    people[:-1].assign(note="new").to_csv("choices.csv", index=False)
    cli(f"{sweep} agent=q_learning env.options=[1,2]")
    with pytest.warns(UserWarning, match="2 cells of older code or input"):
        rows = decisionsim.load("out", filter={"agent": "wsls"})
    assert rows["env.participant"].to_pylist() == list("2345")


@pytest.mark.full
def test_only_an_edited_model_or_participant_is_fitted_again(people):
    Path("models.py").write_text(MODELS)
    people.to_csv("choices.csv", index=False)
    sweep = "sweep -m task=fit agent=models.Bias,models.Idle env.data=choices.csv out=out"
    assert "computed 12 " in cli(sweep)
    Path("models.py").write_text(MODELS.replace('nothing", fit=(0, 1)', 'nothing", fit=(0, 2)'))
    assert "computed 6 " in cli(sweep)
    people[1:].to_csv("choices.csv", index=False)
    assert "computed 2 " in cli(sweep)
    with pytest.warns(UserWarning, match="older code or input"):
        assert sorted(decisionsim.load("out")["trials"].to_pylist()) == [99] * 2 + [100] * 10


@pytest.mark.long
def test_imported_classes_can_be_recovered(monkeypatch):
    text = "from decisionsim.tasks.choices.models import Wsls\nclass One(Wsls): ...\n"
    Path("imported_models.py").write_text(text + "class Two(Wsls): ...")
    monkeypatch.syspath_prepend(Path.cwd())
    from imported_models import One, Two

    fits = decisionsim.fit([One, Two], "example", recover=True, participant="1", replicates=2)
    assert fits["agent"].tolist() == ["one", "two"]
    assert fits["nll"].nunique() == 1
