import importlib
import os
from pathlib import Path

import naive_models
import numpy as np
import pandas as pd
import pytest
from choice_support import prepared, results
from naive_models import random_rows
from scipy import optimize, stats
from support import ROOT, plan

import decisionsim
from decisionsim import TrialModel
from decisionsim.fitting.likelihood import likelihood_of
from decisionsim.fitting.search import SearchEffort, minimise
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.trial_simulation import simulate
from decisionsim.store.superseding import superseded
from decisionsim.tasks.choices.iowa import card
from decisionsim.tasks.choices.task import MODELS
from decisionsim.testing import check_model

PACKAGED = {model.name: model for model in MODELS if issubclass(model, TrialModel)}
DATA = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", "absent")).absolute()
TYPICAL = {
    "two_step": {
        **dict.fromkeys(["alpha_1", "alpha_2", "trace"], (0.2, 0.9)),
        **{"beta_1": (3, 10), "beta_2": (2, 8), "w": (0, 0.8), "stickiness": (-0.5, 1.5)},
    },
    "orl": {
        **{"alpha_gain": (0.05, 0.5), "alpha_loss": (0.02, 0.2), "decay": (0.1, 1)},
        **{"beta_frequency": (-1, 4), "beta_perseverance": (1.5, 5)},
    },
    "pvl_delta": {
        **{"alpha": (0.05, 0.8), "shape": (0.1, 1)},
        **{"loss_aversion": (0.1, 2), "consistency": (0.5, 1.5)},
    },
    "prospect": {"shape": (0.6, 1.2), "loss_aversion": (0.8, 3), "beta": (0.3, 2)},
    "diffusion": {"boundary": (1, 3), "bias": (0.3, 0.7), "delay": (0.2, 0.6), "drift": (-2, 2)},
    "learning_diffusion": {
        **{"boundary": (1, 3), "delay": (0.2, 0.6)},
        **{"alpha": (0.02, 0.4), "gain": (1, 5)},
    },
}


def typical(name, rng):
    return {key: rng.uniform(*ends) for key, ends in TYPICAL[name].items()}


def space_and_session(name, rows):
    (cell,), _ = prepared(PACKAGED[name], rows)
    return cell.agent, Session.of(cell.inputs["session"].value)


def simulated_people(name, people, trials, seed=0):
    """Each one's true values and likelihood."""
    space, session = space_and_session(name, random_rows(name, trials))
    rng = np.random.default_rng(seed)
    for person in range(people):
        truth, own = typical(name, rng), session.copy()
        own.values[:] = simulate(space.at(truth), session, seed, range(person, person + 1))[0]
        yield truth, likelihood_of(space, own, own.stops(0))


def published(name):
    if not (DATA / name).exists():
        pytest.skip(f"DECISIONSIM_REFERENCE_DATA has no {name}")
    return DATA / name


@pytest.mark.parametrize("name", PACKAGED)
def test_the_likelihood_equals_a_naive_one(name):
    rows, rng = random_rows(name, 80), np.random.default_rng(1)
    space, session = space_and_session(name, rows)
    likelihood = likelihood_of(space, session, session.stops(0))
    for values in (typical(name, rng) for _ in range(5)):
        found = likelihood(space.positions(values)[None].copy(), np.zeros(1, np.int64))
        assert found[0, 0] == pytest.approx(getattr(naive_models, name)(rows, **values), rel=1e-10)


def test_simulated_two_step_sessions_have_their_own_transitions_and_rewards():
    _space, session = space_and_session("two_step", random_rows("two_step", 200))
    for w, sign in (1.0, -1), (0.0, 1):
        model = PACKAGED["two_step"](w=w, beta_1=10, stickiness=0)
        first, second, reward = simulate(model, session, 0, range(300)).T
        is_common = first == second // 2
        assert stats.binomtest(int(is_common.sum()), is_common.size, 0.7).pvalue > 1e-3
        assert 0.5 < reward.mean() < 0.75
        # After a rare transition, a reward sends a planner away and brings a habit back.
        stays, is_rare = np.diff(first, axis=0) == 0, ~is_common[:-1]
        won, lost = (stays[is_rare & (reward[:-1] == each)].mean() for each in (1, 0))
        assert sign * (won - lost) > 0.05


def test_the_stay_probabilities_of_a_short_session():
    rows = pd.DataFrame(
        [(1, 1, 1), (1, 3, 1), (2, 4, 0), (2, 1, 0), (2, 3, 1), (1, 2, 0)],
        columns=["level1_choice", "level2_choice", "reward"],
    )
    space, session = space_and_session("two_step", rows.assign(subjID=1))
    found = space.example.statistics(session.arrays())
    assert list(found.values()) == pytest.approx([0.5, 0, 1, 1, 4 / 6, 0.5])


@pytest.mark.parametrize("progressive", [False, True])
def test_every_ten_cards_pay_as_published(progressive):
    cards = np.array([[card(deck, at, progressive) for at in range(60)] for deck in range(4)])
    tens, growth = cards.reshape(4, 6, 10, 2), np.arange(6) * progressive
    bad, good = -250 - 150 * growth, 250 + 25 * growth
    np.testing.assert_allclose(tens.sum(axis=(2, 3)), [bad, bad, good, good])
    assert (tens[..., 1] < 0).sum(axis=2).tolist() == [list(5 + growth), [1] * 6] * 2


def test_the_losses_come_on_the_cards_on_which_people_got_them():
    rows = pd.read_csv(published("choices/iowa/IGTdata_heroin.txt"), sep="\t")
    drawn = rows.groupby(["subjID", "deck"]).cumcount()
    ours = [card(deck - 1, at, True)[1] < 0 for deck, at in zip(rows["deck"], drawn, strict=True)]
    assert ours == (rows["loss"] < 0).tolist()


@pytest.mark.long
def test_the_manuals_two_step_model_is_rewarded_by_the_tables_chances(monkeypatch):
    page = (ROOT / "docs/packaged-models.md").read_text()
    Path("walks.py").write_text(page.partition("# walks.py")[2].partition("```")[0])
    monkeypatch.syspath_prepend(Path.cwd())
    model = importlib.import_module("walks").SameWalks
    rows = random_rows("two_step", 50).assign(A1prob=0, A2prob=1, B1prob=1, B2prob=0)
    (cell,), _ = prepared(model, rows)
    _, second, reward, *_ = simulate(
        model(), Session.of(cell.inputs["session"].value), 0, range(4)
    ).T
    np.testing.assert_array_equal(reward, np.isin(second, [1, 2]))


@pytest.mark.parametrize("name", ["orl", "pvl_delta"])
def test_iowa_simulations_draw_each_deck_from_the_top(name):
    _space, session = space_and_session(name, random_rows(name, 100))
    for values in simulate(PACKAGED[name](), session, 0, range(3)):
        for deck in range(4):
            drawn = values[values[:, 0] == deck, 1:].tolist()
            assert drawn == [list(card(deck, at, False)) for at in range(len(drawn))]


def test_simulated_feedback_follows_the_simulated_choice():
    rows = random_rows("learning_diffusion", 200).assign(prob=0.8)
    _space, session = space_and_session("learning_diffusion", rows)
    choice, *_, feedback = simulate(PACKAGED["learning_diffusion"](), session, 0, range(50)).T
    for option, chance in enumerate([0.8, 0.2]):
        own = feedback[choice == option]
        assert stats.binomtest(int(own.sum()), len(own), chance).pvalue > 1e-3


def test_milliseconds_are_refused_and_one_long_pause_does_no_harm():
    rows = random_rows("diffusion", 200).iloc[2:]
    slow = pd.concat([rows, rows.iloc[:1].assign(RT=60.0)])
    people = [rows, slow.assign(subjID=2), rows.assign(subjID=3, RT=1000 * rows["RT"])]
    fits = results(PACKAGED["diffusion"], pd.concat(people), task__folds=0)
    names = list(TYPICAL["diffusion"])
    np.testing.assert_allclose(
        fits.loc["2", names].astype(float), fits.loc["1", names].astype(float), atol=1e-3
    )
    assert "rt must be in seconds" in fits.loc["3", "error"]


@pytest.mark.full
@pytest.mark.parametrize("name", PACKAGED)
def test_parameters_are_recovered_from_long_sessions(name):
    true, fitted = [], []
    for truth, likelihood in simulated_people(name, 30, 1000):
        space = likelihood.agent
        found = space.values(minimise(likelihood, len(space.free), 1, SearchEffort()).points[0])
        true.append(truth), fitted.append({key: float(found[key]) for key in truth})
    true, fitted = pd.DataFrame(true), pd.DataFrame(fitted)
    if name == "orl":  # two parameters trade off, as the manual says; their joint effect is known
        for each in true, fitted:
            each["next_trial"] = each.pop("beta_perseverance") * 3 ** -each.pop("decay")
    ranks = true.corrwith(fitted, method="spearman")
    assert (ranks > 0.7).all(), ranks


def longer_search(likelihood, starts, rng):
    """L-BFGS-B from random points, which crowd toward the faces."""
    size = len(likelihood.agent.free)
    steps, folds = np.r_[np.zeros((1, size)), np.eye(size)], np.zeros(size + 1, np.int64)

    def with_slope(point):
        spacing = np.where(point < 0.5, 1e-7, -1e-7)
        losses = likelihood(point + steps * spacing, folds)[:, 0]
        return losses[0], (losses[1:] - losses[0]) / spacing

    bounds = [(1e-9, 1 - 1e-9)] * size
    points = rng.beta(0.7, 0.7, (starts, size))
    return min(optimize.minimize(with_slope, x, jac=True, bounds=bounds).fun for x in points)


@pytest.mark.full
@pytest.mark.parametrize(("name", "trials"), [("orl", 100), ("two_step", 200)])
def test_a_far_longer_search_finds_nothing_better(name, trials):
    rng, misses = np.random.default_rng(0), []
    for _, likelihood in simulated_people(name, 200, trials, seed=5):
        ours = minimise(likelihood, len(likelihood.agent.free), 1, SearchEffort()).losses[0]
        misses.append(ours - longer_search(likelihood, 100, rng))
    assert max(misses) < 0.01, sorted(misses)[-10:]


@pytest.mark.long
def test_the_narrow_basin_of_one_participant_in_the_iowa_task():
    data = published("choices/iowa/IGTdata_heroin.txt")
    rows = pd.read_csv(data, sep="\t").query("subjID == 263").rename(columns={"deck": "choice"})
    space, session = space_and_session("orl", rows)
    best = longer_search(
        likelihood_of(space, session, session.stops(0)), 200, np.random.default_rng(0)
    )
    assert results(PACKAGED["orl"], rows)["nll"].item() < best + 0.01


@pytest.mark.long
def test_a_basin_on_another_face_than_the_winners():
    """A simulated session, whose two minima each have one of the learning rates at 0."""
    decks = "AADADADBDCBCAAAACDDCCBCCBCDCBDCADADCCDCCCCDDCCCDBB"
    decks += "AAACCBAAAACCAABBBBCCCCABCCCCBBBCCCCCBBCBBDCCDDDDCD"
    losing = "...x........x.x.x...x..x...x..xx.xx...x.x...x.x..."
    losing += "..xx...x.x.x.xx....x.xx..xx.x...x.x...x....x....xx"
    rows = pd.DataFrame({"subjID": 1, "choice": list(decks)})
    rows["gain"] = rows["choice"].map({"A": 100, "B": 100, "C": 50, "D": 50})
    losses = rows["choice"].map({"A": -250, "B": -1250, "C": -50, "D": -250})
    rows["loss"] = losses * [mark == "x" for mark in losing]
    nll = results(PACKAGED["orl"], rows, task__folds=0)["nll"].item()
    assert nll == pytest.approx(122.9893, abs=1e-3)  # as 100 descents by L-BFGS-B find


@pytest.mark.long
def test_with_four_parameters_the_shortest_fold_is_searched_as_well():
    files = (published(f"choices/iowa/IGTdata_{x}.txt") for x in ("heroin", "healthy_control"))
    rows = pd.concat(pd.read_csv(each, sep="\t") for each in files)
    for person in 272, 325:
        own = rows[rows["subjID"] == person].rename(columns={"deck": "choice"})
        space, session = space_and_session("pvl_delta", own)
        stops = session.stops(3)
        ours = minimise(likelihood_of(space, session, stops), 4, 4, SearchEffort()).losses[0]
        first = likelihood_of(space, session, stops[:1])
        assert ours < longer_search(first, 100, np.random.default_rng(0)) + 0.01


@pytest.mark.long
def test_a_report_compares_only_models_of_the_same_responses():
    rows = pd.concat(random_rows("diffusion", 40, seed).assign(subjID=seed) for seed in range(3))
    models = ["diffusion", "learning_diffusion", "q_learning"]
    decisionsim.fit(models, rows, columns={"outcome": "feedback"}, folds=0, out="out")
    decisionsim.report("out")
    (path,) = Path("out/report").glob("choices_comparison*.csv")
    assert pd.read_csv(path)["model"].tolist() == models[:2]


@pytest.mark.long
@pytest.mark.parametrize("name", PACKAGED)
def test_simulations_agree_with_the_density(name):
    def transition(trials):
        return np.where(trials.level1_choice == trials.level2_choice // 2, 0.7, 0.3)

    _, session = space_and_session(name, random_rows(name, 30))
    *history, trial = (dict(zip(session.columns, row, strict=True)) for row in session.values)
    model = PACKAGED[name](**typical(name, np.random.default_rng(2)))
    check_model(model, trial, history=history, chance=transition if name == "two_step" else None)


def test_only_fits_of_many_parameters_supersede_those_of_the_earlier_search(monkeypatch):
    random_rows("diffusion", 10).to_csv("times.csv", index=False)
    line = "task=fit agent=diffusion agent.fix.bias=null,0.5 env.data=times.csv"
    new = plan(line)
    monkeypatch.setattr("decisionsim.tasks.choices.task._marked", lambda cell: cell)
    old = plan(line)
    for block in old.parts.blocks:  # nor did that release have the settings added since
        for key in old.neutral.get(block.name, ()):
            del block.columns[key]
    old.created, new.created, new.follows = 1, 2, [1]
    assert new.neutral and (old.cells["id"] == new.cells["id"]).tolist() == [False, True]
    assert superseded(old, [old, new]).tolist() == [True, False]
