"""A group's posterior, against quadrature and through the whole product."""

import io
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from choice_support import prepared, results
from scipy import special, stats
from support import plan

import decisionsim
from decisionsim import ChoiceModel, InputError, TrialModel, param
from decisionsim.tasks.choices.models import QLearning
from decisionsim.tasks.choices.task import FitGroup


class Coin(ChoiceModel):
    """Its z is the log odds of option 1."""

    share: float = param("of option 1", default=0.5, min=0, max=1, fit=(0, 1))
    options = 2

    @staticmethod
    def policy(theta, memory, trial, p):
        p[0], p[1] = 1 - theta.share, theta.share


class Mirrored(Coin):
    """Two values fit alike, and the likelihood has steps."""

    group_priors = {"share": {"median": 0.6, "intercept": 0.5, "sd": 2}}

    @staticmethod
    def policy(theta, memory, trial, p):
        p[1] = 0.025 + math.floor(min(abs(theta.share - 0.5), 0.499) * 40) / 20
        p[0] = 1 - p[1]


def tosses(heads, trials, **columns):
    choices = (np.arange(trials) < np.array(heads)[:, None]).astype(int).ravel()
    columns = {"subjID": range(len(heads))} | columns
    return pd.DataFrame({k: np.repeat(x, trials) for k, x in columns.items()} | {"choice": choices})


def posterior_of(model, frame, **values):
    row = results(model, frame, FitGroup, task__folds=0, **values).iloc[0]
    assert row["converged"] and row["rhat"] < 1.01 and row["ess"] > 400
    names = [name for name in row.index if name.startswith("effects.")]
    table = pd.DataFrame({name.partition(".")[2]: row[name] for name in names})
    return table, np.load(io.BytesIO(row["draws"]))


def assert_moments(table, grids, weights):
    """Within four Monte Carlo errors. That of an SD is no larger than that of the mean here."""
    for row, grid in zip(table.itertuples(), grids, strict=True):
        mean = (weights * grid).sum()
        sd = math.sqrt((weights * (grid - mean) ** 2).sum())
        assert [row.mean, row.sd] == pytest.approx([mean, sd], abs=4 * sd / math.sqrt(row.ess))


def middles(low, high, count):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def test_effects_people_and_scores_against_quadrature():
    heads, trials = np.array([3, 9, 6, 11, 7, 4, 14, 10, 17, 12, 19, 9]), 20
    is_patient = np.arange(12) >= 6
    frame = tosses(heads, trials, group=np.where(is_patient, "patient", "control"))
    grids = np.meshgrid(
        middles(-1.5, 2, 16), middles(-2.1, 3.5, 24), middles(0, 2.6, 20), indexing="ij"
    )
    nodes, masses = np.polynomial.hermite_e.hermegauss(50)

    def integrals(intercept, effect, sd, power=0):
        """``[..., person]``: of the likelihood times a power of the share."""
        means = intercept[..., None] + effect[..., None] * (is_patient - 0.5)
        p = special.expit(means[..., None] + sd[..., None, None] * nodes)
        counts = heads[:, None]
        return p ** (counts + power) * (1 - p) ** (trials - counts) @ masses / masses.sum()

    each = integrals(*grids)
    weights = each.prod(-1) * np.exp(-((grids[0] / 1.5) ** 2 + grids[1] ** 2 + grids[2] ** 2) / 2)
    weights /= weights.sum()
    table, _ = posterior_of(Coin, frame, task__effects="group")
    assert list(table["term"]) == ["intercept", "group[patient - control]", "sd"]
    assert_moments(table, grids, weights)
    change = special.expit(grids[0] + grids[1] / 2) - special.expit(grids[0] - grids[1] / 2)
    assert table["value"][1] == pytest.approx((weights * change).sum(), abs=0.012)
    assert table["p_positive"][1] == pytest.approx(weights[grids[1] > 0].sum(), abs=0.012)

    fits = results(Coin, frame, task__pool="group", task__effects="group", task__folds=0)
    first, second = (np.tensordot(weights, integrals(*grids, x) / each, 3) for x in (1, 2))
    assert list(fits["share"]) == pytest.approx(first, abs=0.008)
    assert np.concatenate(list(fits["parameters.se"])) == pytest.approx(
        np.sqrt(second - first**2), abs=0.006
    )
    assert list(fits["loo"]) == pytest.approx(
        2 * np.log(np.tensordot(weights, 1 / each, 3)), abs=0.5
    )
    at_mean = integrals(*table["mean"].to_numpy()[:, None])
    assert fits["ibic"].sum() == pytest.approx(
        3 * math.log(240) - 2 * np.log(at_mean).sum(), abs=0.3
    )


def test_modes_and_steps_against_quadrature():
    heads, trials = np.array([30, 22, 35, 12, 27]), 50
    grids = np.meshgrid(middles(-2.5, 3, 55), middles(0, 8, 160), indexing="ij")
    edges = np.linspace(0, 1, 41)  # the likelihood is level between each two
    p = 0.025 + np.floor(abs(middles(0, 1, 40) - 0.5) * 40) / 20
    masses = np.diff(stats.norm.cdf(special.logit(edges), *(x[..., None] for x in grids)))
    parts = masses[..., None, :] * stats.binom.pmf(heads[:, None], trials, p)
    weights = parts.sum(-1).prod(-1) * stats.norm.pdf(grids[0], special.logit(0.6), 0.5)
    weights *= stats.norm.pdf(grids[1], 0, 2)
    weights /= weights.sum()
    table, draws = posterior_of(Mirrored, tosses(heads, trials))
    assert_moments(table, grids, weights)
    upper = np.tensordot(weights, parts[..., 20:].sum(-1) / (parts.sum(-1) + 1e-300), 2)
    assert (upper > 0.1).all() and (upper < 0.9).all()
    assert (draws["values"][..., 0] > 0.5).mean(axis=(0, 1)) == pytest.approx(upper, abs=0.05)


class Level(TrialModel):
    """Responses are normal around z, so that everything but the SDs has a closed form."""

    share: float = param("the logistic of the mean", default=0.5, fit=(0, 1))
    responses = ("y",)

    @staticmethod
    def log_density(theta, memory, trial):
        return -((trial.y - math.log(theta.share / (1 - theta.share))) ** 2) / 2


def test_a_condition_and_a_covariate_against_a_mixed_model():
    rng, people, trials = np.random.default_rng(0), 14, 4
    age, person = rng.normal(40, 9, people).round(), np.arange(people).repeat(2)[:-1]
    drug = np.tile([-0.5, 0.5], people)[:-1]  # the last person missed a session
    z = rng.normal(0, 0.7, people)[person] + drug * rng.normal(0.8, 0.6, people)[person]
    y = z[:, None] + rng.normal(size=(len(z), trials))
    frame = pd.DataFrame({"subjID": person, "drug": np.where(drug > 0, "on", "off")})
    frame = frame.loc[frame.index.repeat(trials)].assign(y=y.ravel())
    pd.DataFrame({"subjID": range(people), "age": age}).to_csv("people.csv", index=False)
    table, _ = posterior_of(
        Level, frame, task__effects="drug * people.age", env__people="people.csv"
    )
    terms = ["intercept", "drug[on - off]", "age", "drug[on - off]:age", "sd"]
    assert list(table["term"]) == [*terms, "sd of drug[on - off]"]

    scaled = ((age - age.mean()) / age.std(ddof=1))[person]
    x, prior = np.c_[np.ones(len(z)), drug, scaled, drug * scaled], np.diag([1.5**2, 1, 1, 1])
    sds = np.stack(np.meshgrid(*[middles(0, 3, 40)] * 2), axis=-1).reshape(-1, 2)
    own, slope = sds.T[..., None, None] ** 2
    spread = (person[:, None] == person) * (own + slope * np.outer(drug, drug))
    inverse = np.linalg.inv(spread + x @ prior @ x.T + np.eye(len(z)) / trials)
    means = y.mean(axis=1)
    logs = np.linalg.slogdet(inverse)[1] - means @ inverse @ means - (sds**2).sum(axis=1)
    weights, gain = special.softmax(logs / 2), prior @ x.T @ inverse
    first = np.c_[gain @ means, sds]
    second = first**2 + np.c_[(prior - gain @ x @ prior).diagonal(0, 1, 2), 0 * sds]
    mean, sd = weights @ first, np.sqrt(weights @ second - (weights @ first) ** 2)
    error = 4 * sd / np.sqrt(table["ess"])
    assert (abs(table["mean"] - mean) < error).all() and (abs(table["sd"] - sd) < error).all()


def test_held_out_trials_against_quadrature():
    choices = np.random.default_rng(1).random((5, 20)) < np.linspace(0.2, 0.9, 5)[:, None]
    frame = pd.DataFrame({"subjID": np.arange(5).repeat(20), "choice": choices.ravel() * 1})
    mean, sd = np.meshgrid(middles(-4, 4, 50), middles(0, 4, 50))
    nodes, masses = np.polynomial.hermite_e.hermegauss(60)
    p = special.expit(mean[..., None, None] + sd[..., None, None] * nodes)
    early, whole = (
        p ** own.sum(1)[:, None] * (1 - p) ** (~own).sum(1)[:, None] @ masses
        for own in (choices[:, :10], choices)
    )
    weights = early.prod(-1) * np.exp(-((mean / 1.5) ** 2 + sd**2) / 2)
    wanted = -np.log(np.tensordot(weights / weights.sum(), whole / early, 2))
    fits = results(Coin, frame, task__pool="group", task__folds=1)
    assert list(fits["cv"]) == pytest.approx(wanted, abs=0.15)


class Sized(Coin):
    def memory(self, size):
        return np.full(1, 1 / max(size, 1))

    @staticmethod
    def policy(theta, memory, trial, p):
        p[1] = 0.5 * theta.share + memory[0]
        p[0] = 1 - p[1]


def test_each_session_has_the_memory_of_its_own_length():
    from decisionsim.tasks.choices import group_fits

    (cell,), _ = prepared(Sized, tosses([1, 2, 3], 6)[2:], FitGroup)
    likelihood = group_fits._likelihood(cell, group_fits._members(cell, ()))
    p, heads, trials = 0.25 + 1 / np.array([4, 6, 6]), np.array([0, 2, 3]), np.array([4, 6, 6])
    wanted = heads * np.log(p) + (trials - heads) * np.log(1 - p)
    assert likelihood(np.zeros((1, 3, 1)))[0] == pytest.approx(wanted)


@pytest.fixture
def study():
    frame = tosses([5, 9, 12, 16, 7, 14], 30, group=list("aabbcc"), age=[20, 31, 25, 40, 33, 28])
    return frame.assign(
        outcome=1,
        half=np.tile(np.arange(30) // 15, 6),
        odd=np.tile([0, 1], 90),
        rt=np.arange(180),
        twice=2 * frame["age"],
        coded=frame["age"].where(frame["subjID"] != 2, -999),
        nearly=frame["age"] + frame["subjID"] / 100,
        score=frame["age"].where(frame["subjID"] != 4),
    )


def terms_of(frame, effects, **values):
    (cell,), _ = prepared(QLearning, frame, FitGroup, task__effects=effects, **values)
    terms = cell.inputs["design"].value["terms"]
    return {name: [x["name"] for x in own[1:]] for name, own in terms.items()}


def test_formulas(study):
    assert terms_of(study, "group; beta ~ np.log(age)") == {
        "alpha": ["group[b - a]", "group[c - a]"],
        "beta": ["np.log(age)"],
    }
    assert terms_of(study, "alpha ~ C(group, contr.treatment('b'))") == {
        "alpha": ["group[a - b]", "group[c - b]"],
        "beta": [],
    }
    study["bdi.total"] = study["age"]
    for term in "bdi.total", "scale(age)", "I(age ** 2)", "np.log(`bdi.total`)", "I(coded)":
        assert terms_of(study, term)["beta"] == [term]
    assert len(terms_of(study, "poly(age, 2)")["beta"]) == 2
    assert terms_of(study, None, env__by="odd")["beta"] == ["odd[1 - 0]"]
    assert terms_of(study, "half", env__by="odd")["beta"] == ["half[1 - 0]", "odd[1 - 0]"]
    assert terms_of(study, "alpha ~ odd", env__by="odd")["beta"] == []
    assert terms_of(study, "half * odd", env__by="half:odd")["beta"][2] == "half[1 - 0]:odd[1 - 0]"


@pytest.mark.parametrize(
    "effects, message",
    [
        ("grop", "no table has the column grop: did you mean group"),
        ("people.age", "set env.people"),
        ("gamma ~ age", "gamma is not a fitted parameter"),
        ("age +", "write a formula"),
        ("age + (1 | subjID)", "own effects are implied"),
        ("BDI score", "backticks"),
        ("age - 1", "cannot be removed"),
        ("group:age", r"write group \* age"),
        ("age; group", "two formulas"),
        ("age + twice", "twice follows from the terms before it"),
        ("outcome", "the same for all"),
        ("np.log(age - 20)", "not a finite number"),
        ("score", "participant 4 has no score"),
        ("coded", "participant 2's coded of -999 looks like a code"),
        ("age + age^2", r"written I\(age\*\*2\)"),
        ("rt", "takes 30 values within one participant"),
        ("odd", "alternate.*env.by=odd"),
    ],
)
def test_bad_formulas(study, effects, message):
    with pytest.raises(InputError, match=message):
        terms_of(study, effects)


def test_people_who_share_an_id_are_not_taken_for_one(study):
    reused = study.assign(subjID=study["subjID"] % 2, arm=study["group"])
    with pytest.raises(InputError, match=r"within 2 of 2 participants.*env\.id=group:subjID"):
        terms_of(reused, "group")
    one = study.assign(subjID=study["subjID"].replace(5, 0), arm=study["group"])
    with pytest.raises(InputError, match=r"within 1 of 5 participants, such as 0.*env\.by=arm"):
        terms_of(one, "arm")

    def persons(frame, effects, **values):
        (cell,), _ = prepared(QLearning, frame, FitGroup, task__effects=effects, **values)
        return cell.inputs["design"].value["person"]

    assert persons(reused, "group", env__id="group:subjID") == [0, 1, 2, 3, 4, 5]
    assert persons(reused, "group", env__by="group") == [0, 0, 0, 1, 1, 1]
    assert persons(reused, "arm") == [0, 0, 0, 1, 1, 1]
    Path("data").mkdir()
    for name, rows in reused.groupby("group"):
        rows.to_csv(f"data/{name}.csv", index=False)
    with pytest.raises(InputError, match=r"env\.id=file:subjID"):
        terms_of("data", "file")
    assert persons("data", "file", env__id="file:subjID") == [0, 1, 2, 3, 4, 5]


def test_two_tables_must_agree_on_a_predictor(study):
    people = study.groupby("subjID")[["group", "age"]].first()
    people.assign(group=list("aaabbb")).to_csv("people.csv")
    with pytest.raises(InputError, match="participant 2's group is b in the trials, but a in"):
        terms_of(study, "group", env__people="people.csv")
    terms = terms_of(study, "people.group + age", env__people="people.csv")
    assert terms["beta"] == ["group[b - a]", "age"]


@pytest.mark.parametrize("name", ["`BDI score`", "people.`BDI score`", "`people.BDI score`"])
def test_a_code_under_an_odd_name_can_be_confirmed(study, name):
    study.groupby("subjID")["coded"].first().rename("BDI score").to_csv("people.csv")
    if "people" in name:
        study["BDI score"] = study["age"]
    with pytest.raises(InputError, match=r"write I\(`BDI score`\)"):
        terms_of(study, name, env__people="people.csv")
    assert terms_of(study, f"I({name})", env__people="people.csv")["beta"] == ["I(`BDI score`)"]


def test_a_table_is_read_only_with_the_formulas_conditions(study):
    study.assign(trial=study["rt"] % 15).to_csv("study.csv", index=False)
    line = "task=fit agent=q_learning env.data=study.csv task.pool=group task.effects=half"
    said = str(plan(line).notes)
    assert "memory starts anew with each value of half" in said and "memory runs on" not in said


def test_effects_need_a_group_fit(study):
    with pytest.raises(InputError, match=r"needs task\.pool=group"):
        prepared(QLearning, study, task__effects="group")


def test_the_prior_is_named_where_it_decides(study):
    table, _ = posterior_of(Coin, study, task__effects="age")
    assert not table["prior_decides"][:2].any()
    table, _ = posterior_of(Coin, study, task__effects="age", task__prior_effect=0.05)
    assert list(table["prior_decides"][:2]) == [False, True] and table["sd"][1] < 0.055
    table, _ = posterior_of(Coin, study, task__effects="age + nearly + I(age + subjID**2 / 200)")
    assert list(table["prior_decides"][:4]) == [False, True, True, True]


class Needles(Coin):
    """A pointed likelihood with many peaks, between which short chains cannot move."""

    @staticmethod
    def policy(theta, memory, trial, p):
        p[1] = 0.01 + 0.98 * math.sin(300 * theta.share) ** 400
        p[0] = 1 - p[1]


@pytest.mark.long
def test_chains_that_do_not_mix_say_so(capsys):
    frame = tosses([39] * 6, 40)
    fits = decisionsim.fit(Needles, frame, pool="group", iterations=2000, folds=0, out="out")
    printed = capsys.readouterr().out
    assert not fits["converged"].any()
    assert "NOT converged" in printed and "share of participant" in printed
    assert "NOT converged" in Path(decisionsim.report("out")).read_text()


@pytest.mark.long
def test_from_a_table_to_a_report(study, capsys):
    from arviz_stats import rhat

    study = study[study["group"] != "c"].assign(choice=lambda x: x["choice"].array[::-1])
    odd_one = tosses([29], 30, subjID=[9], group=["a"]).assign(half=study["half"].array[:30])
    keys = {"pool": "group", "effects": "group + half", "folds": 1, "out": "out"}
    keys["overrides"] = {"backend.workers": 1, "replicates": 3}
    pd.concat([study, odd_one]).to_csv("all.csv", index=False)
    decisionsim.fit(Coin, "all.csv", **keys)
    fits = decisionsim.fit(Coin, "all.csv", where="env.participant != '9'", **keys)
    printed = capsys.readouterr().out
    assert "The effect of group[b - a] on share is" in printed and "decisionsim logs" not in printed
    with pytest.warns(UserWarning, match="left out"):
        effects, draws = decisionsim.load("out", "effects"), decisionsim.posterior("out").posterior
    assert draws["share"].dims == ("chain", "draw", "participant", "condition")
    assert draws["share"].mean(("chain", "draw")).values.ravel() == pytest.approx(fits["share"])
    assert rhat(draws.dataset)["effects"].values == pytest.approx(effects["rhat"].to_numpy())

    # Whom where drops might as well not be in the table.
    study.to_csv("kept.csv", index=False)
    keys |= {"out": "kept", "overrides": keys["overrides"] | {"task.dataset": 0}}
    kept = decisionsim.fit([Coin, Mirrored], "kept.csv", recover=True, **keys)
    assert list(kept["share"][:8]) == list(fits["share"])
    with pytest.raises(InputError, match="they differ in agent"):
        decisionsim.posterior("kept")
    own = decisionsim.load("kept", "effects", filter={"agent": "coin"})
    assert own["mean"].equals(effects["mean"])
    page = Path(decisionsim.report("kept")).read_text()
    assert page.index("Effects under coin") < page.index("predicts people who were left out")
    assert "at draws from their posterior" in page and "Parameter recovery" in page
