from pathlib import Path

import naive_foraging as naive
import numpy as np
import pytest
from support import assert_mean, assert_same_mean, compute

from decisionsim.tasks.foraging.adaptive import ENTROPY_TERMS

ORDER = [0, 0, 1, 1, 2, 2, 2, 0, 1, 2] * 4


@pytest.mark.parametrize(
    ("counts", "expected"),
    [([100], 0), ([99, 1], 1.30244), ([50, 50], 3.02837), ([20, 30, 50], 5.68689)],
)
def test_the_entropy_table(counts, expected):
    assert ENTROPY_TERMS[counts].sum() - ENTROPY_TERMS[100] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("agent", "reference", "values"),
    [
        ("adaptive", naive.Adaptive, {"alpha": 3, "gamma_base": 2, "gamma_coef": 1}),
        ("adaptive", naive.Adaptive, {"alpha": 0, "gamma_base": 0, "gamma_coef": 1}),
        pytest.param(
            "adaptive",
            naive.Adaptive,
            {"alpha": 8, "gamma_base": 4, "gamma_coef": 1.5, "update": "printed"},
            marks=pytest.mark.long,
        ),
        pytest.param(
            "adaptive",
            naive.Adaptive,
            {"alpha": 3, "gamma_base": 2, "gamma_coef": 1, "n_particles": 3},
            marks=pytest.mark.long,
        ),
        ("mvt_learn", naive.MvtLearn, {"alpha": 0.02, "beta": 0.3, "c": 1}),
        ("td", naive.Td, {"alpha": 0.3, "beta": 0.1, "gamma": 0.9, "c": 1}),
        ("td", naive.Td, {"alpha": 0.3, "beta": 0.1, "gamma": 0.9, "c": 1, "update": "printed"}),
    ],
)
def test_a_forager_agrees_in_distribution_with_its_literal_reference(agent, reference, values):
    Path("order.csv").write_text(
        "true_planet,galaxy\n" + "".join(f"{n},{g}\n" for n, g in enumerate(ORDER))
    )
    overrides = " ".join(f"agent.{key}={value}" for key, value in values.items())
    rows = compute(
        f"task=foraging agent={agent} env.order=order.csv env.blocks=2 {overrides}", 3000
    )
    fast = [
        np.c_[g, prt] for g, prt in zip(rows["planets.galaxy"], rows["planets.prt"], strict=True)
    ]
    rng = np.random.default_rng(0)
    slow = [np.array(naive.session(reference(rng, **values), rng, ORDER, 2)) for _ in range(250)]
    for galaxy in range(3):
        for statistic in (np.mean, np.std):
            assert_same_mean(
                *([statistic(s[s[:, 0] == galaxy, 1]) for s in side] for side in (fast, slow))
            )
    assert_same_mean(list(map(len, fast)), list(map(len, slow)))


def test_the_benchmark_as_an_agent_overharvests_nothing():
    rows = compute("task=foraging agent=mvt", 50)
    for over, cut in zip(rows["planets.overharvest"], rows["planets.block_end"], strict=True):
        assert not over[~cut].any() and (over[cut] <= 0).all()


def test_new_worlds_keep_their_type_four_times_in_five():
    rows = compute("task=foraging agent=mvt env.block_time=9000 env.blocks=1", 1000)
    assert_mean([switch[1:].mean() for switch in rows["planets.switch"]], 0.2)


def test_the_benchmark_on_a_trajectory_worked_by_hand():
    Path("digs.csv").write_text(
        "sub_num,block,true_planet,galaxy,stay_num,reward\n1,1,0,0,0,100\n1,1,0,0,1,20\n1,1,0,0,2,4\n1,1,1,2,0,100\n"
    )
    Path("benchmark_decays.csv").write_text("true_planet,d0,d1\n0,0.2,0.2\n1,0.9,0.5\n")
    rows = compute("task=foraging agent=mvt env=participants env.data=digs.csv")
    # Planet 0: 0.5 * 100 > 3.5 * 100 / 9, then 0.2 * 20 < 3.5 * 120 / 12.5.
    # Planet 1: 80 > 22.4; extended, 40 > 24.9; then 20 < 24.9.
    assert list(rows["planets.mvt_prt"][0]) == [2, 3]
    assert rows["overharvest"][0] == -0.5


def test_replay_pays_what_the_participant_got_and_stops_where_their_block_did():
    replay = (
        "task=foraging env=participants env.data=example "
        "env.participant=simulated_td_0 task.digs=true"
    )
    own, greedy = (
        compute(f"{replay} agent=mvt"),
        compute(f"{replay} agent=td agent.beta=0 agent.c=50"),
    )
    assert list(greedy["planets.true_planet"][0]) == list(own["planets.true_planet"][0])
    expected = np.where(own["planets.block_end"][0], own["planets.prt"][0], 102)
    assert list(greedy["planets.prt"][0]) == list(expected)
    replayed = greedy["digs.stay_num"][0] < own["planets.prt"][0].repeat(expected)
    assert list(greedy["digs.reward"][0][replayed]) == list(own["digs.reward"][0])


def test_single_patch_worlds():
    def overharvest(galaxy, alpha, coefficient):
        world = f"task=foraging env=single_patch env.galaxy={galaxy}"
        return compute(f"{world} agent.alpha={alpha} agent.gamma_coef={coefficient}", 100)[
            "overharvest"
        ].mean()

    flat = np.array(
        [[overharvest(galaxy, 0, c) for c in (-20, -10, -1, 0, 1, 10, 20)] for galaxy in range(3)]
    )
    assert np.ptp(flat, axis=1).max() < 0.07
    assert flat[0, 0] > 0 > flat[2, 0] and abs(flat[1, 0]) < 0.15
    rising = np.array(
        [[overharvest(galaxy, alpha, 10) for alpha in (0, 2, 10)] for galaxy in range(3)]
    )
    assert (np.diff(rising, axis=1) > 0).all() and (np.diff(rising[:, 2]) < 0).all()


@pytest.mark.long
def test_recorded_beliefs_agree_with_the_literal_reference_and_change_no_stay():
    Path("order.csv").write_text(
        "true_planet,galaxy\n" + "".join(f"{n},{g}\n" for n, g in enumerate(ORDER))
    )
    world = "task=foraging env.order=order.csv env.blocks=1 agent.alpha=0.8 agent.gamma_base=2"
    rows, plain = compute(f"{world} task.beliefs=true", 1000), compute(world, 1000)
    assert list(rows["prt"]) == list(plain["prt"]) and "planets.clusters" not in plain
    rng, formed, doubts = np.random.default_rng(0), [], []
    for _ in range(150):
        forager = naive.Adaptive(rng, 0.8, 2, 1)
        naive.session(forager, rng, ORDER, 1)
        formed.append(len(forager.particles[0]))
        doubts.append(np.mean(forager.doubts[:-1]))  # the clock may have ended the last stay
    assert_same_mean([each[-1] for each in rows["planets.clusters"]], formed)
    assert_same_mean([each[:-1].mean() for each in rows["planets.uncertainty"]], doubts)
    uncertainty, discount = (
        np.concatenate(rows[f"planets.{name}"]) for name in ("uncertainty", "discount")
    )
    np.testing.assert_allclose(discount, 1 / (1 + np.exp(uncertainty - 2)))
    assert not np.isnan(discount[~np.concatenate(rows["planets.block_end"])]).any()
