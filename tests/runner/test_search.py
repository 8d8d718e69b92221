"""design=search, against Optuna itself, plain numpy, and models whose optimum is known."""

import math
import shutil
import signal
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from scipy import stats
from search_support import FAIL, SEARCH, WAIT, outcome, proposed, switch, write_model
from support import cli, edit, rows, start, status, stored, until, write

import decisionsim
from decisionsim.grid import samplers

pytestmark = pytest.mark.filterwarnings("ignore:.*(Unfinished|left out|has changed)")
ONE = "backend.workers=1"
TESTS = """
from math import cos, pi

def branin(x: float = 0, y: float = 0):
    square = (y - 5.1 * x**2 / (4 * pi**2) + 5 * x / pi - 6) ** 2
    return square + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10

def camel(x: float = 0, y: float = 0):
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home := tmp_path_factory.mktemp("unbroken"))
        write_model()
        printed = cli(f"{SEARCH} {ONE} out=out")
    return home / "out", printed


def optunas(function, space, count, seed, batch=1):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for _ in range(count // batch):
        asked = [
            (trial, [trial.suggest_float(key, *span) for key, span in space.items()])
            for trial in (study.ask() for _ in range(batch))
        ]
        for trial, point in asked:
            study.tell(trial, function(*point))
    return study


def test_the_candidates_are_those_that_optuna_proposes():
    write({"tests.py": TESTS})
    exec(TESTS, functions := {})
    space = "task.x=interval(-5,10) task.y=interval(0,15)"
    cli(f"sweep task=tests.branin {space} design=search minimise=value replicates=1 samples=40 "
        f"seed=3 {ONE} out=out")  # fmt: skip
    theirs = optunas(functions["branin"], {"x": (-5, 10), "y": (0, 15)}, 40, 3, batch=4)
    ours = decisionsim.candidates("out").to_pandas()
    points = [list(trial.params.values()) for trial in theirs.trials]
    np.testing.assert_allclose(ours[["task.x", "task.y"]], points, atol=1e-5)
    assert decisionsim.winners("out")["candidate"].to_pylist() == [theirs.best_trial.number]


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "x", "y", "least"),
    [("branin", (-5, 10), (0, 15), 0.397887), ("camel", (-3, 3), (-2, 2), -1.031628)],
)
def test_it_finds_known_minima_as_well_as_optuna_does_one_candidate_at_a_time(name, x, y, least):
    write({"tests.py": TESTS})
    exec(TESTS, functions := {})
    space = f"task.x=interval({x[0]},{x[1]}) task.y=interval({y[0]},{y[1]})"
    cli(f"sweep task=tests.{name} {space} design=search minimise=value replicates=1 samples=100 "
        f"seed=range(30) {ONE} out=out")  # fmt: skip
    ours = decisionsim.winners("out")["mean"].to_numpy() - least
    studies = (optunas(functions[name], {"x": x, "y": y}, 100, seed) for seed in range(30))
    theirs = np.array([study.best_value for study in studies]) - least
    print(name, np.median(ours), np.median(theirs))
    assert np.median(ours) < 0.1
    assert stats.mannwhitneyu(ours, theirs, alternative="greater").pvalue > 0.01


def test_the_winner_is_measured_in_replicates_that_did_not_choose_it(unbroken):
    folder, printed = unbroken
    frame, candidates = rows(folder), decisionsim.candidates(folder).to_pandas()
    means = frame[frame.replicate < 4].groupby("cell_id").error.mean()
    np.testing.assert_allclose(candidates.objective, means[candidates.cell_id])
    (winner,) = decisionsim.winners(folder).to_pylist()
    fresh = frame[frame.replicate >= 4]
    assert set(fresh.cell_id) == {means.idxmin()} == {winner["cell_id"]}
    low, high = stats.ttest_1samp(fresh.error, 0).confidence_interval()
    found = [winner[key] for key in ("mean", "low", "high", "n")]
    assert found == pytest.approx([fresh.error.mean(), low, high, 9])
    assert "in 9 fresh replicates" in printed and "in 9 fresh" in cli(f"aggregate {folder}")
    assert status(folder)["completeness"].startswith("Complete: 105 replicates")
    assert len(list(folder.glob("shards/*"))) == len(list(folder.glob("plans/*"))) == 1


def test_a_winner_counts_only_its_replicates_that_have_a_value():
    def wait(rng, rate: float = 0.5):
        return {"time": rate + rng.random() if rng.random() < 0.5 else None}

    keys = f"task.rate=interval(0,1) search.confirm=30 {ONE}"
    decisionsim.run(wait, keys, design="search", minimise="time", samples=4, out="out")
    fresh = rows("out").query("replicate >= 10")["time"]
    (winner,) = decisionsim.winners("out").to_pylist()
    assert winner["n"] == fresh.count() < 30 and winner["mean"] == pytest.approx(fresh.mean())
    assert f"in {fresh.count()} of 30 fresh replicates" in cli("aggregate out")


@pytest.mark.long
def test_each_search_has_its_own_figure():
    write_model()
    cli(f"{SEARCH} task.shift=0,0.5 samples=12 {ONE} out=out")
    cli("report out")
    page = Path("out/report/index.html").read_text()
    for number, shift in (("", 0), ("_2", 0.5)):
        drawn = pd.read_csv(f"out/report/model_simulate_error{number}.csv")
        assert set(drawn["task.shift"]) == {shift} and len(drawn) == 12
    assert page.count("At Shift = 0.5.") == 2


def test_more_samples_and_more_workers_extend_the_same_candidates(unbroken):
    write_model()
    cli(f"{SEARCH} samples=10 search.confirm=0 backend.workers=2 out=out")
    assert "computed 65 replicates" in cli(f"{SEARCH} {ONE} out=out")
    assert outcome("out") == outcome(unbroken[0])
    assert "nothing was missing" in cli(f"{SEARCH} {ONE} out=out")


def test_stored_candidates_stand_when_a_sampler_changes(monkeypatch):
    write_model()
    cli(f"{SEARCH} samples=16 search.confirm=0 {ONE} out=out")
    before, real = outcome("out")[0], samplers.Sampler.__init__
    monkeypatch.setattr(
        samplers.Sampler, "__init__", lambda self, x, study: real(self, x, study._replace(seed=9))
    )
    assert "computed 32 replicates" in cli(f"{SEARCH} search.confirm=0 {ONE} out=out")
    assert outcome("out")[0][:16] == before


@pytest.mark.long
def test_a_killed_search_resumes_with_its_frozen_code_from_anywhere(unbroken, monkeypatch):
    write_model(held=outcome(unbroken[0])[0][14]["task.rate"])
    switch(WAIT)
    process = start(f"{SEARCH} {ONE} out=out")
    until(lambda: Path("out/shards").exists() and stored("out") >= 48)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert status("out")["planned"] == 105 and proposed("out") <= 16
    assert "To finish it" in cli("status out") and "has run" in cli("aggregate out")
    with pytest.raises(decisionsim.InputError, match="has not ended"):
        decisionsim.winners("out")
    shutil.copytree("out", "copy")
    switch(0)
    edit("model.py", "0.3", "0.9")
    monkeypatch.chdir("switch")
    cli(f"resume ../out {ONE}")
    assert outcome("../out") == outcome(unbroken[0])
    cli("merge ../out --to ../copy")
    assert outcome("../copy") == outcome(unbroken[0])


def test_failed_candidates_are_the_worst_until_they_succeed(unbroken):
    write_model()
    switch(FAIL)
    assert "without a value" in cli(f"{SEARCH} {ONE} out=out", 1)
    candidates = decisionsim.candidates("out").to_pandas()
    assert list(candidates.objective.isna()) == list(candidates["task.rate"] > 0.6)
    assert status("out")["failed"] == 4 * candidates.objective.isna().sum() > 0
    switch(0)
    cli(f"resume out {ONE}")
    assert outcome("out") == outcome(unbroken[0])


def test_a_search_in_which_everything_fails_stops():
    write_model()
    switch(FAIL)
    printed = cli(f"{SEARCH} task.rate=interval(0.7,1) samples=500 {ONE} out=out", 1)
    assert "no candidate has a value of error (MemoryError" in printed
    assert status("out")["failed"] == 4 * 32


def test_an_edit_begins_a_new_search_and_publish_keeps_only_that():
    write_model()
    cli(f"{SEARCH} samples=8 {ONE} out=out")
    edit("model.py", "0.3", "0.9")
    assert "computed 35 replicates" in cli(f"{SEARCH} samples=8 {ONE} out=out")
    assert status("out")["superseded"] == 8
    cli("publish out --to public")
    assert outcome("public") == outcome("out") and len(status("public")["plans"]) == 1
    assert "nothing was missing" in cli("resume public")
    cli(f"resume public --to again {ONE}")
    assert outcome("again") == outcome("out")


def test_a_formula_calibrates_each_setting_and_where_and_interpolations_hold():
    write_model()
    space = "task.rate=interval(0,1) task.shift=${task.rate} task.n=1,2 where=task.rate<0.8"
    cli(f"sweep task=model.simulate {space} design=search 'minimise=(time - task.n/2)**2' "
        f"replicates=50 samples=40 {ONE} out=out")  # fmt: skip
    frame, winners = rows("out"), decisionsim.winners("out").to_pandas()
    assert (frame["task.shift"] == frame["task.rate"]).all() and frame["task.rate"].max() < 0.8
    np.testing.assert_allclose(winners["task.rate"], winners["task.n"] / 4, atol=0.03)
    for winner in winners.to_dict("records"):
        fresh = frame[(frame.cell_id == winner["cell_id"]) & (frame.replicate >= 50)].time
        ends = np.array(stats.ttest_1samp(fresh, 0).confidence_interval()) - winner["task.n"] / 2
        low = 0 if ends.prod() < 0 else min(ends**2)
        assert [winner["low"], winner["high"]] == pytest.approx([low, max(ends**2)], abs=1e-7)


def test_agents_are_chosen_with_their_own_keys_and_cells_are_those_of_a_grid():
    space = "agent=choice(direct,planner) agent.simulations=tag(log,interval(1,8))"
    printed = cli(f"sweep {space} design=search maximise=survived samples=8 replicates=3 "
                  f"{ONE} out=out")  # fmt: skip
    candidates = decisionsim.candidates("out").to_pandas()
    assert list(candidates["agent.simulations"].isna()) == list(candidates.agent == "direct")
    assert set(candidates.agent) == {"direct", "planner"} and "Best: agent=" in printed
    one = int(candidates["agent.simulations"].max())
    grid = f"sweep -m agent=direct,planner agent.simulations={one} replicates=3 out=out"
    assert "nothing was missing" in cli(grid)


def test_a_function_from_a_script_is_searched_against_a_data_frame():
    def misfit(data: Path, slope: float = 1.0):
        return float(((pd.read_parquet(data).y - slope) ** 2).mean())

    data = pd.DataFrame({"y": [0.2, 0.4]})
    line = f"task.slope=interval(0,1) design=search samples=24 replicates=1 {ONE}"
    decisionsim.run(misfit, line, minimise="value", out="out", **{"task.data": data})
    (winner,) = decisionsim.winners("out").to_pylist()
    assert winner["mean"] == pytest.approx(0.01 + (winner["task.slope"] - 0.3) ** 2)
    assert math.isclose(winner["task.slope"], 0.3, abs_tol=0.05)


def test_a_program_is_searched():
    write({"gap.awk": 'BEGIN { print "{\\"gap\\":" (x - 0.3) ^ 2 + steps "}" }'})
    line = "--command 'awk -v x={x} -v steps={steps} -f gap.awk' x=interval(0,1)"
    cli(
        f"sweep {line} steps=int(interval(1,3)) design=search minimise=gap samples=20 {ONE} out=out"
    )
    (winner,) = decisionsim.winners("out").to_pylist()
    assert winner["steps"] == 1 and abs(winner["x"] - 0.3) < 0.1
    assert winner["mean"] == pytest.approx(1 + (winner["x"] - 0.3) ** 2, abs=1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("agent.gamma=interval(0.5,1) design=search", "needs minimise=OUTPUT or maximise"),
        ("agent.gamma=0.5,1 design=search maximise=mean_reward", "needs an axis such as"),
        ("agent.gamma=0.5,1 maximise=mean_reward", "maximise needs design=search"),
        ("agent.gamma=interval(0,1) design=search maximise=reward", "is not a numeric output"),
        ("agent.gamma=interval(0,1) design=search maximise=agent.gamma", "names no output"),
        ("agent.gamma=interval(0,9) design=search maximise=mean_reward", "gamma=9.0 is not"),
        ("agent.gamma=interval(1,0) design=search maximise=mean_reward", "first below the second"),
        ("seed=interval(0,9) design=search maximise=mean_reward", "seed cannot be searched"),
        ("design=search minimise=a maximise=b", "not both"),
        ("agent.gamma=interval(0,1) design=search maximise=a where=env.q>2", "keeps no cell"),
    ],
)
def test_bad_input_is_refused_before_any_work(words, message):
    assert message in cli(f"sweep -m task=beads {words} out=out", 2)
    assert not Path("out").exists()


def test_the_best_groups_of_any_sweep():
    write_model()
    cli(f"sweep -m task=model.simulate task.rate=range(0,1,0.1) task.n=2,4,7 {ONE} out=out")
    means = rows("out").groupby(["task.rate", "task.n"]).error.mean().sort_values()
    lowest = decisionsim.best("out", minimise="error", count=5).to_pandas()
    assert list(zip(lowest["task.rate"], lowest["task.n"], strict=True)) == list(means.index[:5])
    np.testing.assert_allclose(lowest["mean"], means[:5])
    assert decisionsim.best("out", "task.n", maximise="error")["task.n"].to_pylist() == [7, 2, 4]
    highest, lowest = cli("aggregate out --best error").split("Lowest error of 30 groups")
    assert highest.splitlines()[5].split()[:2] == ["0.9", "7"]
    assert lowest.splitlines()[3].split()[:2] == ["0.3", "4"]
    assert "did you mean error" in cli("aggregate out --best eror", 2)
