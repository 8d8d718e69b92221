from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_mean, assert_same_mean, cell_of, cli, compute, plan, status, sweep

import decisionsim
from decisionsim.tasks.foraging.participants import EXAMPLE
from decisionsim.tasks.foraging.squared_error import SquaredError

ONE = "env.data=example env.participant=simulated_adaptive_1"
PUBLISHED = "task=foraging_fit task.search=published"
SMALL = "task.candidates=40 task.simulations=4 task.cv_simulations=3"


@pytest.mark.parametrize("agent", ["adaptive", "mvt_learn", "td"])
@pytest.mark.parametrize("visits", ["participant", "clock"])
def test_dropping_candidates_changes_no_result(agent, visits):
    fit = (
        f"{PUBLISHED} agent={agent} {ONE} env.visits={visits} "
        "task.candidates=150 task.simulations=12"
    )
    quick, full = compute(fit), compute(f"{fit} task.surface=true")
    assert {k: str(v) for k, v in quick.items()} == {k: str(full[k]) for k in quick}
    assert full["loss"][0] == full["surface.loss"][0].min()
    assert full["candidate"][0] == full["surface.loss"][0].argmin() + 1


def test_the_candidates_are_the_unscrambled_sobol_points():
    rows = compute(f"{PUBLISHED} {ONE} {SMALL} task.surface=true")
    assert rows["surface.point"][0][:2] == ["5.0,4.0,1.0", "7.5,1.0,0.0"]


def test_loss_and_cv_are_what_plain_simulation_gives():
    fit = f"{PUBLISHED} {ONE} task.candidates=1 task.simulations=40 task.cv_simulations=4"
    fits = [compute(f"{fit} seed={seed}") for seed in range(25)]
    rows = compute(
        f"task=foraging env=participants {ONE} agent.alpha=5 agent.gamma_base=4 agent.gamma_coef=1",
        1000,
    )
    assert_same_mean([each["loss"][0] for each in fits], rows["squared_error"])
    assert_same_mean(
        [each["cv"][0] for each in fits], rows["squared_error"] * rows["planets_visited"] / 10
    )


@pytest.mark.parametrize("search", ["converged", "published"])
def test_a_fit_at_the_edge_of_its_box_is_flagged(search):
    fit = (
        f"task=foraging_fit task.search={search} {ONE} task.candidates=200 task.simulations=5 "
        "agent.box.alpha=[2,2] agent.box.gamma_coef=[1,1]"
    )
    assert compute(f"{fit} agent.box.gamma_base=[-300,3]")["at_edge"] == [True]
    inside = compute(f"{fit} agent.box.gamma_base=[0,6]")
    assert inside["at_edge"] == [False] and abs(inside["gamma_base"][0] - 3) < 1


def test_folds_are_even_and_the_same_for_every_model():
    made = plan(f"task=foraging_fit agent=adaptive,td {ONE}")
    (folds,) = {each["folds"] for each in made.input_sets}
    assert np.ptp(np.bincount(made.inputs[folds])) <= 1 and max(made.inputs[folds]) == 9


@pytest.mark.long
def test_only_new_or_edited_participants_are_fitted_again():
    def fitted(frame):
        frame.to_csv("digs.csv", index=False)
        printed = cli(f"sweep task=foraging_fit agent=td env.data=digs.csv {SMALL} out=out")
        assert status("out")["done"] == frame["sub_num"].nunique()
        return int(printed.split("computed ")[1].split()[0]) if "computed" in printed else 0

    digs = pd.read_csv(EXAMPLE)
    first, second, third = (part for _, part in list(digs.groupby("sub_num"))[:3])
    assert fitted(pd.concat([first, second])) == 2
    assert fitted(pd.concat([third, second, first])) == 1
    assert fitted(pd.concat([first, second, third.assign(reward=third["reward"] + 1)])) == 1
    assert fitted(pd.concat([first, second])) == 0


@pytest.mark.full
def test_recovery_finds_the_generating_model_and_the_report_shows_it():
    cli(
        "sweep -m +experiment=harhen_recovery env.data=example task.candidates=128 "
        "task.simulations=6 replicates=5 out=out"
    )
    fits = decisionsim.load("out", filter={"task": "foraging_recovery"}).to_pandas()
    assert len(fits) == 12 * 3 * 3
    own = fits[fits["task.generator"] == "adaptive"].pivot_table(
        index="env.participant", columns="agent", values="cv"
    )
    assert (own.idxmin(axis=1) == "adaptive").mean() > 0.6
    values = decisionsim.load("out", "parameters").to_pandas().dropna(subset="true")
    assert (
        len(values) == 12 * 10 and ((values["true"] != values["value"]) | values["at_edge"]).all()
    )
    assert "warning" not in cli("report out")
    for name in ("recovery_participant", "confusion_participant", "predictions", "comparison"):
        assert Path(f"out/report/foraging_{name}.png").exists()


def test_a_recovery_cell_depends_on_neither_the_order_of_values_nor_the_rest_of_the_grid():
    def ids(updates):
        made = plan(f"task=foraging_recovery agent=adaptive,td agent.update={updates} {ONE}")
        asked = np.flatnonzero(made.cells["asked"])
        keys = ("task.generator", "agent", "agent.update")
        return {
            tuple(dict(made.values(at))[key] for key in keys): made.cells[at][0] for at in asked
        }

    both = ids("published,printed")
    assert both == ids("printed,published") and len(set(both.values())) == 16
    assert ids("published").items() | ids("printed").items() < both.items()
    assert ("td(update=printed)", "adaptive", "published") in both


def test_the_published_search_keeps_the_ids_and_numbers_of_the_first_release():
    released = {
        "adaptive": ("641613b8cf8de81c", 0.7405660377358491, 4.766666666666667),
        "mvt_learn": ("198cda75c576c30f", 7.037735849056604, 37.300000000000004),
        "td": ("987c917f705d8501", 5.070754716981132, 26.099999999999998),
    }
    rows = sweep(f"{PUBLISHED} agent=adaptive,mvt_learn,td {ONE} {SMALL} backend.workers=1")
    assert {r.agent: (r.cell_id, r.loss, r.cv) for r in rows.itertuples()} == released


def fresh_loss(agent, who, values):
    given = " ".join(f"agent.{name}={value:.12f}" for name, value in values.items())
    replay = f"task=foraging env=participants env.data=example env.participant={who}"
    return compute(f"{replay} agent={agent} {given} seed=1", 1500)["squared_error"].mean()


def fitted_loss(agent, who, options=""):
    row = compute(
        f"task=foraging_fit agent={agent} env.data=example env.participant={who} {options}"
    )
    values = dict(zip(row["parameters.name"][0], row["parameters.value"][0], strict=True))
    return fresh_loss(agent, who, values)


@pytest.mark.parametrize(
    ("agent", "narrow"),
    [
        ("mvt_learn", "agent.box.alpha=[0,0.02]"),
        pytest.param("td", "agent.box.gamma=[0.9,1]", marks=pytest.mark.long),
    ],
)
def test_neither_a_narrower_range_nor_the_published_search_beats_the_default(agent, narrow):
    people = [f"simulated_adaptive_{number}" for number in range(4)]
    default, *others = (
        np.mean([fitted_loss(agent, who, options) for who in people])
        for options in ("", narrow, "task.search=published")
    )
    assert default <= 1.02 * min(others)


def test_the_loss_of_a_converged_fit_is_that_of_fresh_simulations():
    rows = [
        compute(
            f"task=foraging_fit agent=td {ONE} task.candidates=50 task.simulations=3 seed={seed}"
        )
        for seed in range(12)
    ]
    names = rows[0]["parameters.name"][0]
    truth = [
        fresh_loss(
            "td", "simulated_adaptive_1", dict(zip(names, row["parameters.value"][0], strict=True))
        )
        for row in rows
    ]
    assert_mean([row["loss"][0] for row in rows] - np.array(truth), 0)


def test_a_folds_winner_does_not_depend_on_the_stays_in_that_fold():
    cell = cell_of(f"task=foraging_fit agent=td {ONE} task.candidates=100 task.simulations=10")

    def winners(more_digs):
        scorer = SquaredError(cell)
        planets = scorer.course.planets
        planets["observed"][planets["fold"] == 3] += more_digs
        return scorer.converged().by_fold

    assert list(np.flatnonzero(winners(0) == winners(9))) == [3]


def test_the_surface_of_the_converged_search_changes_no_result():
    fit = f"task=foraging_fit agent=td {ONE} {SMALL}"
    plain, full = compute(fit), compute(f"{fit} task.surface=true")
    assert {k: str(v) for k, v in plain.items()} == {k: str(full[k]) for k in plain}
    assert full["surface.gamma"][0][full["candidate"][0] - 1] == full["gamma"][0]


@pytest.mark.parametrize("search", ["converged", "published"])
def test_a_model_with_every_parameter_fixed_is_only_scored(search):
    fixed = "agent.fix.alpha=0.01 agent.fix.beta=1 agent.fix.c=2"
    row = compute(f"task=foraging_fit task.search={search} agent=mvt_learn {ONE} {SMALL} {fixed}")
    assert list(row["parameters.value"][0]) == [0.01, 1, 2] and row["cv"][0] > 0


def test_the_papers_ranges_are_searched_only_by_its_search_or_on_request():
    def box(options):
        return cell_of(f"task=foraging_fit agent=mvt_learn {ONE} {options}").agent.ranges

    assert box("") == {"alpha": (0, 1), "beta": (0, 200), "c": (-30, 30)}
    assert box("task.search=published") == {"alpha": (0, 1), "beta": (0, 20), "c": (-3, 3)}
    assert box("agent.box.c=[-3,3]")["c"] == (-3, 3)
    assert box("task.search=published agent.box.c=[-30,30]")["c"] == (-30, 30)


def test_a_fit_avoids_values_at_which_the_forager_now_and_then_never_leaves():
    losses = [fitted_loss("mvt_learn", "simulated_adaptive_1", f"seed={n}") for n in range(1, 4)]
    assert max(losses) < 1.9  # such values give 1.9 to 3.3
    assert np.median(losses) == pytest.approx(1.08, abs=0.02)
