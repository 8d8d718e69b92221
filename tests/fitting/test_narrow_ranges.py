import re

import pytest
from choice_support import learners

import decisionsim
from decisionsim import ChoiceModel, param
from decisionsim.fitting.ranges import searchable


class Ranges(ChoiceModel):
    share: float = param("declares no limit", default=0.5, fit=(0, 1))
    gain: float = param("nor does this", default=1.0, fit=(0.01, 50), scale="log")
    bias: float = param("nor this", default=0.0, fit=(-3, 3))
    rate: float = param("has only a lower one", default=0.5, min=0, fit=(0, 1))
    chance: float = param("has open ones", default=0.5, above=0, below=1, fit=(0, 0.8))


@pytest.mark.parametrize(
    ("name", "box", "at_low", "at_high"),
    [
        ("share", (0, 1), None, None),
        ("share", (0.25, 0.75), (0, 0.75), (0.25, 1)),
        ("share", (-1, 2), (-4, 2), (-1, 5)),
        ("gain", (0.01, 50), (0.0001, 50), (0.01, 500)),
        ("gain", (0, 1), None, (0, 10)),
        ("bias", (0, 3), (-3, 3), (0, 6)),
        ("rate", (0, 1), None, (0, 2)),
        ("chance", (0, 0.8), None, (0, 1)),
    ],
)
def test_only_an_end_that_is_no_limit_is_widened(name, box, at_low, at_high):
    space = searchable(Ranges).build({f"box.{name}": box})
    assert [space.wider(name, end) for end in box] == [at_low, at_high]


def said(text):
    return re.findall(r"(\w+): (\w+) rests on .*? for (\d+ of \d+) .*?(agent\.box\S+\])", text)


@pytest.mark.long
def test_commands_and_the_comparison_name_a_range_that_decides(capsys):
    frame, models = learners([0.4] * 8, [6.0] * 8, 150), ["q_learning", "wsls"]
    decisionsim.fit(models, frame, {"agent.box.beta": (0, 2)}, folds=0, out="narrow")
    expected = [("q_learning", "beta", "8 of 8", "agent.box.beta=[0,20]")]
    assert said(capsys.readouterr().out) == expected
    decisionsim.aggregate("narrow")
    assert said(capsys.readouterr().out) == expected
    decisionsim.report("narrow")
    with open("narrow/report/index.html", encoding="utf-8") as page:
        assert said(page.read().partition("may decide this comparison")[2]) == expected

    capsys.readouterr()
    decisionsim.fit(models, frame, {"agent.box.beta": (0, 20)}, folds=0, out="wide")
    assert "rests on" not in capsys.readouterr().out


def test_estimates_on_a_true_limit_raise_no_alarm(capsys):
    frame = learners([1.0] * 6, [5.0] * 6, 100)
    fits = decisionsim.fit("q_learning", frame, folds=0, out="limit")
    assert (fits["alpha"] > 0.999).mean() >= 1 / 3
    assert "alpha rests on" not in capsys.readouterr().out


@pytest.mark.long
def test_foraging_fits_name_such_a_range_too(capsys):
    settings = {
        "task": "foraging_fit",
        "agent": "adaptive",
        "env.data": "example",
        "env.participant": "simulated_adaptive_1",
        "task.candidates": 100,
        "task.simulations": 5,
        "agent.fix.alpha": 2,
        "agent.fix.gamma_coef": 1,
        "agent.box.gamma_base": (-3, 0),  # the best value is near 3
    }
    decisionsim.run(settings, out="out")
    expected = [("adaptive", "gamma_base", "1 of 1", "agent.box.gamma_base=[-3,3]")]
    assert said(capsys.readouterr().out) == expected
    decisionsim.report("out")
    with open("out/report/index.html", encoding="utf-8") as page:
        assert said(page.read()) == expected
