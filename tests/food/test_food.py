import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_mean, assert_same_mean, cli, compute, plan, sweep

import decisionsim

COLUMNS = [
    "v_high",
    "v_low",
    "share_high",
    "locked_in",
    "never_high",
    "share_learned",
    "time_to_learn",
]


@pytest.mark.parametrize(
    ("setting", "half", "expected"),
    [
        ("env=gradient", "top", [0.937499, 0.128550, 0.974047, 0, 0, 1, 5.543435]),
        (
            "env=gradient",
            "bottom",
            [0.465489, 0.312489, 0.137323, 0.540797, 0.357385, 0.384150, 26.350464],
        ),
        (
            "env.grid_size=20",
            "bottom",
            [0.249304, 0.274269, 0.099943, 0.725840, 0.586952, 0.221139, 13.532768],
        ),
        (
            "env.grid_size=200",
            "bottom",
            [0.919700, 0.312500, 0.344250, 0.022137, 0.006171, 0.970679, 103.158954],
        ),
        (
            "env.palatability=[0.25,0.5,0.75]",
            "bottom",
            [0.611790, 0.312479, 0.176411, 0.359037, 0.280096, 0.566716, 25.226717],
        ),
        (
            "env=uniform",
            "bottom",
            [0.825736, 0.247312, 0.699649, 0.131258, 0.071198, 0.842969, 10.586613],
        ),
        ("env=random", "top", [0.937340, 0.310707, 0.634582, 0, 0, 0.999953]),
        (
            "env=reverse_gradient",
            "bottom",
            [0.693303, 0.312425, 0.297110, 0.273670, 0.205171, 0.699852, 8.878139],
        ),
        (
            "env=switch",
            "bottom",
            [0.460507, 0.312497, 0.130136, 0.547163, 0.358486, 0.375392, 29.634538],
        ),
    ],
)
def test_exact_values_and_sampling_through_the_command_line(setting, half, expected):
    cli(f"sweep -m task=food {setting} task.exact=true,false replicates=1000 out=out")
    summary = decisionsim.summarise("out").to_pandas().set_index(["task.exact", "output"])
    for name, value in zip(COLUMNS, expected, strict=False):
        exact, sampled = (summary.loc[mode, f"{half}_{name}"] for mode in (True, False))
        assert exact["mean"] == pytest.approx(value, abs=1e-5)
        # An event too rare to have been seen has no spread; 3 / agents bounds its share.
        assert abs(sampled["mean"] - exact["mean"]) <= (
            4 * sampled["sem"] if sampled["sem"] > 1e-9 else 3 / 20_000
        )


def test_the_default_gap():
    assert compute("task=food task.exact=true")["gap"][0] == pytest.approx(0.472011, abs=1e-5)
    rows = compute("task=food", 20_000)
    assert (rows["gap"] > 0).all() and rows["bottom_v_high"].std() == pytest.approx(
        0.103, abs=0.003
    )


tenths = st.integers(1, 10).map(lambda n: n / 10)


@settings(max_examples=25)
@given(
    st.sampled_from(["gradient", "random", "uniform", "reverse_gradient", "switch", "mixture"]),
    st.integers(2, 18),
    tenths,
    tenths,
    st.sampled_from([0, 0.05, 0.3]),
    st.lists(tenths, min_size=2, max_size=4).map(sorted),
)
def test_sampling_agrees_with_exact_mode(world, size, first, second, switch, foods):
    setting = (
        f"task=food task.steps=true env={world} env.grid_size={size} "
        f"agent.alpha_1={first} agent.alpha_2={second}"
    )
    setting += f" agent.p_switch={switch} env.palatability={str(foods).replace(' ', '')}"
    exact, sampled = compute(f"{setting} task.exact=true"), compute(setting, 4000)
    for name in ("gap", "bottom_v_low", "bottom_share_high", "top_share_high"):
        assert_mean(sampled[name], exact[name][0])
    for name in ("steps.v_high", "histogram.share", "groups.locked_in"):
        np.testing.assert_allclose(sampled[name].mean(axis=0), exact[name][0], atol=0.05)


def test_closed_forms():
    uniform = compute("task=food env=uniform task.exact=true task.steps=true")
    top = uniform["steps.top"][0]
    step, alpha, beta = (uniform[f"steps.{name}"][0][top] for name in ("step", "alpha", "beta"))
    np.testing.assert_allclose(
        uniform["steps.v_high"][0][top], beta * 0.75 * (1 - (1 - alpha) ** step)
    )
    assert uniform["top_v_low"][0] == 0
    assert uniform["bottom_never_high"][0] == pytest.approx(0.5 * 0.95**38)
    assert list(uniform["groups.time_to_learn"][0][4:]) == pytest.approx([2, 9, 2, 9])
    never = (1 - 1 / 78) * np.prod([1 - 0.05 * t / 39 for t in range(2, 40)])
    assert compute("task=food task.exact=true")["bottom_never_high"][0] == pytest.approx(never)


def test_responsivity_changes_no_choice_and_no_learning_changes_no_value():
    mixed, alike = (
        compute(f"task=food agent.heterogeneous_responsivity={x}", 20) for x in ("true", "false")
    )
    np.testing.assert_allclose(
        mixed["groups.v_high"], alike["groups.v_high"] * mixed["groups.beta"]
    )
    still = compute("task=food agent.alpha_1=0 agent.alpha_2=0", 20)
    assert not still["groups.v_high"].any() and np.isnan(still["top_time_to_learn"]).all()


def test_a_list_of_two_foods_is_the_base_model():
    assert plan("task=food env.palatability=[0.25,0.75]").id == plan("task=food").id


def test_three_foods_against_a_plain_agent():
    chance, foods = random.Random(0), (0.2, 0.5, 0.6)

    def agent(row):
        values, alpha, beta = [0, 0, 0], 0.3 if row % 2 else 0.8, 2 if row % 4 > 1 else 0.5
        for x in range(1, 10):
            pair = (
                chance.choice(list(itertools.combinations(range(3), 2)))
                if chance.random() < x / 9
                else (0, 0)
            )
            worse, better = sorted(chance.sample(pair, 2), key=lambda food: values[food])
            food = worse if chance.random() < 0.05 else better
            values[food] += alpha * (beta * foods[food] - values[food])
        return values[2], max(values[:2]) > values[2]

    plain = np.array([np.mean([agent(row) for row in range(5)], axis=0) for _ in range(3000)])
    rows = compute("task=food env.grid_size=10 env.palatability=[0.2,0.5,0.6]", 10_000)
    assert_same_mean(rows["bottom_v_high"], plain[:, 0])
    assert_same_mean(rows["bottom_locked_in"], plain[:, 1])


def test_a_users_own_world():
    Path("conf/env").mkdir(parents=True)
    Path("conf/env/desert.yaml").write_text("_target_: desert.Desert")
    Path("desert.py").write_text(
        "from decisionsim.tasks.food.params import FoodWorld\n\nclass Desert(FoodWorld):\n"
        "    def menu(self, top, column):\n"
        "        return (1, 0, 0) if top and column < 14 else (0, 0, 1)\n"
    )
    rows = sweep("--config-dir conf task=food env=desert,uniform task.exact=true").set_index("env")
    assert (rows["top_share_high"]["desert"], rows["bottom_never_high"]["desert"]) == pytest.approx(
        (1 / 3, 1)
    )


@pytest.mark.long
def test_a_replay_follows_the_rules_and_ends_at_the_stored_values(monkeypatch):
    from PIL import Image

    from decisionsim.tasks.food import animation

    rows = sweep("task=food env.grid_size=7 agent.p_switch=0 replicates=3")
    walks, played_again = [], animation.played_again
    monkeypatch.setattr(
        animation, "played_again", lambda *x: walks.append(played_again(*x)) or walks[0]
    )
    cli("replay out env=gradient 2 --to walk.gif")
    ((menus, best, worst),) = walks
    assert Image.open("walk.gif").n_frames == 7
    assert best[4:, -1].mean() == pytest.approx(rows["top_v_high"].iloc[2])
    assert worst[:4, -1].mean() == pytest.approx(rows["bottom_v_low"].iloc[2])
    ate_best, prefers = np.diff(best) > 0, np.sign(best - worst)[:, :-1]
    assert ate_best[(menus == 0) | (menus == 1) & (prefers > 0)].all()
    assert not ate_best[(menus == 2) | (menus == 1) & (prefers < 0)].any()
    cli("sweep task=food task.exact=true out=exact")
    assert "no agents to animate" in cli("replay exact env=gradient 0", code=2)


def test_the_time_to_learn_that_the_figures_show():
    from decisionsim.reporting import Sweep
    from decisionsim.studies.food.data import pooled

    cli("sweep task=food task.exact=true out=out")
    cells = (results := Sweep("out")).means()
    best = pooled(results, cells, ["top"]).query("food == 'best food'")
    np.testing.assert_allclose(best["time"], [26.350464, 5.543435], atol=1e-5)
    np.testing.assert_allclose(best["learned"], [38.4150, 100], atol=1e-3)
