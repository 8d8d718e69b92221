"""Tables as people have them, and faults in them or in a model."""

import math

import numpy as np
import pandas as pd
import pytest
from choice_support import learners, prepared, results
from support import plan

from decisionsim import InputError, param
from decisionsim.fitting.choice_model import ChoiceModel
from decisionsim.fitting.sessions import Session
from decisionsim.tasks.choices import participants
from decisionsim.tasks.choices.models import Hyperbolic, QLearning
from decisionsim.tasks.choices.task import FitCheck


@pytest.fixture(scope="module")
def people():
    return learners([0.2, 0.5, 0.8], [2, 3, 2], 30)


def stored(frame, model=QLearning, **values):
    cells = prepared(model, frame, **values)[0]
    return {cell.env.flat["participant"]: readable(cell.inputs["session"].value) for cell in cells}


def readable(value):
    if "problem" in value:
        return value
    session = Session.of(value)
    return value | {"choices": session.choices.tolist(), "columns": session.values.tolist()}


def essence(frame, **values):
    keys = ("choices", "columns", "starts")
    return [[each[key] for key in keys] for each in stored(frame, **values).values()]


@pytest.mark.parametrize(
    "codes", [(0, 1), (1.0, 2.0), (-1, 1), (37, 39), ("left", "right"), (False, True), (9, 10)]
)
def test_every_coding_gives_the_same_choices(people, codes):
    coded = people.assign(choice=[codes[choice - 1] for choice in people["choice"]])
    assert essence(coded) == essence(people)


def test_the_coding_comes_from_the_whole_table_and_is_shown(people):
    frame = people.assign(choice=people["choice"].where(people["subjID"] > 1, 1))
    cells, read = prepared(QLearning, frame, env__participant="1")
    assert set(Session.of(cells[0].inputs["session"].value).choices) == {0}
    assert read.notes == {"choices.csv:": ["models see choice 1 as 0, 2 as 1"]}
    assert stored(frame, env__options=(2, 1))["1"]["choices"] == [1] * 30
    with pytest.raises(InputError, match=r"choices are 1, .*env\.options"):
        stored(people.assign(choice=1))


def test_options_with_a_meaning_are_never_guessed_from_words():
    columns = dict.fromkeys(Hyperbolic.columns, 1)
    frame = pd.DataFrame({"subjID": 1, "choice": ["LL", "SS"] * 5, **columns})
    with pytest.raises(InputError, match="in the order sooner, later"):
        stored(frame, Hyperbolic)
    assert stored(frame, Hyperbolic, env__options=("SS", "LL"))["1"]["choices"][:2] == [1, 0]
    with pytest.raises(InputError, match="model's 2 options"):
        stored(frame.assign(choice=[0, 1, 2, 1, 2] * 2), Hyperbolic)


def test_other_names_shuffled_rows_and_truth_values(people):
    other = people.sample(frac=1, random_state=0).assign(outcome=lambda x: x["outcome"] > 0)
    other.columns = ["Sub", "t", "Response", "won"]
    names = {"env__id": "sub", "env__trial": "t", "env__choice": "response"}
    assert essence(other, **names, env__columns__outcome="won") == essence(people)


def test_missed_trials_are_skipped_and_counted(people):
    gaps = people["trial"].isin([3, 20]) & (people["subjID"] == 2)
    for mark, told in (np.nan, None), ("NA", None), (-9, (-9,)), (0, (0,)), ("slow", ("slow",)):
        marked = people.astype(object).assign(outcome=people["outcome"].mask(gaps))
        marked.loc[gaps, "choice"] = mark
        assert essence(marked, env__missed=told) == essence(people[~gaps])
        assert [x["missed"] for x in stored(marked, env__missed=told).values()] == [0, 2, 0]


def test_trial_numbers_that_start_anew(people):
    frame = people.assign(part=(people["trial"] - 1) // 10, trial=(people["trial"] - 1) % 10)
    assert essence(frame) == essence(people)
    assert "memory runs on" in prepared(QLearning, frame)[1].notes["choices.csv:"][1]
    mixed = frame.sort_values(["trial", "part"])
    assert "row 5, column trial: '0' comes twice" in stored(mixed)["1"]["problem"]
    assert essence(mixed, env__block="part") == essence(frame, env__block="part")
    assert stored(mixed, env__block="part")["1"]["starts"] == [0, 10, 20]


@pytest.mark.parametrize(
    ("column", "entry", "message"),
    [
        ("choice", 3, "row 36, column choice: '3' is none of the options 1, 2"),
        ("choice", 0, "row 36, column choice: '0' is none of the options 1, 2"),
        ("choice", "lfet", "row 36, column choice: 'lfet' is none"),
        ("outcome", "", "row 36, column outcome: '' is not a number"),
        ("outcome", "inf", "row 36, column outcome: 'inf' is not a number"),
        ("trial", 4, "row 36, column trial: '4' comes twice"),
        ("trial", "x", "row 36, column trial: 'x' is not a number"),
    ],
)
def test_a_bad_row_costs_only_its_participant(people, column, entry, message):
    bad = people.astype(object)
    bad.loc[34, column] = entry
    fits, clean = results(QLearning, bad), results(QLearning, people)
    assert fits["error"]["2"].startswith(f"participant 2, {message}")
    assert list(fits["nll"][["1", "3"]]) == list(clean["nll"][["1", "3"]])


@pytest.mark.parametrize("pool", ["none", "group"])
def test_too_few_trials(people, pool):
    frame = pd.concat([people, people[:1].assign(subjID=4), people[:2].assign(subjID=5)])
    keys = {"task__pool": pool, "task__folds": 0, "task__iterations": 2000}
    fits = results(QLearning, frame, **keys)
    assert fits["error"]["4"] == "participant 4, row 92: only one trial has a choice"
    assert fits["error"]["5"].startswith(
        "participant 5, row 93: q_learning needs at least 3 trials"
    )
    clean = results(QLearning, people, **keys)
    assert list(fits["nll"][:3]) == list(clean["nll"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"env__columns__outcome": "outcom"}, r"\(env.columns.outcome\): did you mean outcome"),
        ({"env__block": "run"}, r"no column run \(env.block\)"),
        ({"env__participant": "9"}, "use 1, 2, 3"),
        ({"env__options": (1, 1)}, "different choices"),
        ({"env__columns__outcome": "word"}, "reads only numbers"),
    ],
)
def test_what_concerns_everyone_is_refused(people, values, message):
    with pytest.raises(InputError, match=message):
        prepared(QLearning, people.assign(word="win"), **values)


def test_an_edit_to_other_rows_leaves_a_participant_alone(people):
    def digest(frame):
        return prepared(QLearning, frame, env__participant="3")[0][0].inputs["session"].digest

    assert digest(people) == digest(people[5:].assign(note="x")) != digest(people[:-1])


class Fragile(ChoiceModel):
    """The column ``flaw`` makes it go wrong."""

    share: float = param("of option 1", fit=(0, 1))
    options, columns = 2, ("flaw",)

    @staticmethod
    def policy(theta, memory, trial, p):
        p[0], p[1] = 1 - theta.share, theta.share
        if trial.flaw == 1:
            p[1] = math.nan
        elif trial.flaw == 2:
            p[1] += 0.1
        elif trial.flaw == 3:
            p[0], p[1] = -0.5, 1.5
        elif trial.flaw == 4:
            p[0], p[1] = 1.0, 0.0
        memory[int(trial.flaw)] = 1


@pytest.mark.parametrize("pool", ["none", "group"])
def test_a_model_that_goes_wrong_names_the_row(pool):
    frame = pd.DataFrame({"subjID": np.repeat(range(7), 4), "choice": [0, 1] * 14, "flaw": 0})
    frame.loc[[1, 5, 9, 13, 17], "flaw"] = [1, 2, 3, 4, 32]
    errors = results(Fragile, frame, task__pool=pool)["error"]
    wanted = [
        "not finite",
        "sum to 1.1 and not to 1",
        "negative",
        "probability of 0",
        "indexes past",
    ]
    for person, text in enumerate(wanted):
        assert errors.iloc[person].startswith(
            f"participant {person}, row {3 + 4 * person}: fragile"
        )
        assert text in errors.iloc[person]
    assert errors[5:].isna().all()


def doubled(value):
    return 2 * value.size_of


class Misspelt(QLearning):
    @staticmethod
    def learn(theta, memory, trial, choice):
        memory[choice] += theta.alhpa


class FloatIndex(QLearning):
    @staticmethod
    def learn(theta, memory, trial, choice):
        memory[trial.outcome] = 1


class InHelper(QLearning):
    @staticmethod
    def learn(theta, memory, trial, choice):
        memory[0] = doubled(trial.outcome)


class Undefined(QLearning):
    @staticmethod
    def learn(theta, memory, trial, choice):
        memory[0] = rate  # noqa: F821


class WithSelf(QLearning):
    def learn(self, theta, memory, trial, choice): ...


class NoComma(QLearning):
    columns = "outcome"


class OtherName(QLearning):
    columns = ("reward",)


class TwoColumns(QLearning):
    columns = ("outcome", "trial")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Misspelt, r"test_tables.py, line \d+, `memory\[choice\] \+= theta.alhpa`: 'alhpa' is not"),
        (FloatIndex, r"line \d+, `memory\[trial.outcome\] = 1`.*whole indices"),
        (InHelper, r"line \d+, `return 2 \* value.size_of`"),
        (Undefined, r"line \d+, `memory\[0\] = rate.*rate is not defined"),
        (WithSelf, r"must be a static method that takes \(theta, memory, trial, choice\)"),
        (NoComma, "use a tuple"),
        (OtherName, "learns but has no column outcome"),
        (TwoColumns, "give it a static method outcome"),
    ],
)
def test_a_slip_in_a_model_is_refused_while_planning(people, model, message):
    with pytest.raises(InputError, match=message) as caught:
        prepared(model, people, FitCheck)
    assert "\n" not in str(caught.value)


def test_too_many_people_and_settings_are_refused_before_any_cell_is_made(monkeypatch):
    people = pd.DataFrame({"subjID": [*range(5000)] * 2, "choice": [0] * 5000 + [1] * 5000})
    people.assign(outcome=1).to_csv("many.csv", index=False)
    command = "task=fit agent=wsls 'agent.win_above=range(1000)' env.data=many.csv"
    assert len(plan(f"{command} env.participant=7").cells) == 1000
    monkeypatch.delattr(participants, "cells")
    with pytest.raises(InputError, match="the sweep has 5,000,000 cells"):
        plan(command)
