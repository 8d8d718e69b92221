"""Other labs' designs: ``env=patches``."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_mean, cell_of, cli, compute, plan, status, sweep

import decisionsim
from decisionsim.common.errors import InputError

FIRST = {1: 60, 2: 90, 3: 120}
SMALL = "task.candidates=30 task.simulations=4 task.cv_simulations=4"
PER_DIG = "env.columns.digs=null env.columns.patch=number"
STAYING = "agent=mvt_learn agent.beta=0 agent.c=50 task.digs=true"


def rats(count=3):
    """In Kane's columns. They stay two harvests longer in the poor environment."""
    rng = np.random.default_rng(0)
    rows = [
        (rat, patch, env, 3 * patch + 2 * (env - 1) + rng.integers(2))
        for rat in range(1, count + 1)
        for env in (1, 2)
        for patch in rng.permutation([1, 2, 3] * 4)
    ]
    return pd.DataFrame(rows, columns=["sub", "patch", "env", "leaveT"])


def by_dig(patches, reward=lambda first, done: first - 8 * done):
    digs = patches.rename_axis("number").reset_index()
    digs = digs.loc[digs.index.repeat(digs["leaveT"])].reset_index(drop=True)
    return digs.assign(reward=reward(digs["patch"].map(FIRST), digs.groupby("number").cumcount()))


def kane(frame, name="rats.csv"):
    frame.to_csv(name, index=False)
    return f"env=kane env.data={name}"


def test_a_row_per_patch_and_a_row_per_dig_give_the_same_fit():
    fit = f"task=foraging_fit agent=mvt_learn env.participant=2 {SMALL}"
    by_patch = compute(f"{fit} {kane(rats())}")
    assert str(by_patch) == str(compute(f"{fit} {kane(by_dig(rats()))} {PER_DIG}"))


@pytest.mark.parametrize(
    ("depletion", "expected"),
    [
        ("", lambda first, done: np.maximum(first - 8 * done, 0)),
        (
            "env.depletion=exponential env.rate=[0.1]",
            lambda first, done: first * np.exp(-done / 10),
        ),
    ],
)
def test_rewards_follow_the_depletion_beyond_the_participants_digs(depletion, expected):
    rows = compute(f"task=foraging {STAYING} {kane(rats(1))} {depletion} env.longest_stay=30")
    assert set(rows["planets.prt"][0]) == {30}
    first = np.array([60, 90, 120])[rows["digs.galaxy"][0]]
    np.testing.assert_allclose(rows["digs.reward"][0], expected(first, rows["digs.stay_num"][0]))
    assert rows["planets.condition"][0] == ["rich"] * 12 + ["poor"] * 12
    time = 24 * 30 + 12 * 1 + 12 * 3
    assert rows["reward_rate"][0] == pytest.approx(rows["total_reward"][0] / time)


def test_sampled_decays_have_the_mean_and_spread_asked_for():
    sampled = "env.depletion=sampled env.rate=[0.7,0.8,0.9] env.rate_sd=[0.05] env.longest_stay=12"
    rows = compute(f"task=foraging {STAYING} {kane(rats(1))} {sampled}", 40)
    rewards = np.reshape(rows["digs.reward"], (40, 24, 12))
    for galaxy, mean in enumerate((0.7, 0.8, 0.9)):
        own = rewards[:, rows["planets.galaxy"][0] == galaxy]
        decays = (own[..., 1:] / own[..., :-1]).ravel()
        assert_mean(decays, mean)
        assert_mean((decays - mean) ** 2, 0.05**2)


def test_the_benchmark_on_linear_depletion_worked_by_hand():
    frame = pd.DataFrame({"sub": 1, "patch": [1, 3], "env": 2, "leaveT": [2, 1]})
    rows = compute(f"task=foraging agent=mvt {kane(frame)}")
    # 52 < 60 / 1. After 112 in 2 + 3: 112 > 232 / 6, until 64 < 784 / 12 at the seventh dig.
    assert list(rows["planets.mvt_prt"][0]) == [1, 7]


@pytest.mark.parametrize("agent", ["mvt_learn", "td"])
def test_the_unit_of_reward_changes_no_fit(agent):
    fit = f"task=foraging_fit agent={agent} env.participant=2 {SMALL} {kane(rats())}"
    cells = [cell_of(fit), cell_of(f"{fit} env.first_reward=[0.6,0.9,1.2] env.rate=[0.08]")]
    drops, cents = (cell.agent for cell in cells)
    # A forager takes the n richest rewards of the three patches, and travels 2 s to each.
    rewards = [x for first in FIRST.values() for x in range(first, 0, -8)]
    best = max(sum(sorted(rewards)[-n:]) / (n + 6) for n in range(3, len(rewards)))
    assert drops.flat["initial_rate"] == pytest.approx(best, rel=1e-5)
    assert cents.flat["initial_rate"] == pytest.approx(best / 100, rel=1e-5)
    assert cents.ranges["beta"][1] == pytest.approx(100 * drops.ranges["beta"][1])
    for cell in cells:
        cell.__dict__["agent_stream"] = lambda: 0
    first, second = (cell.task.run(cell, range(1), ()) for cell in cells)
    assert first["loss"] == pytest.approx(second["loss"], rel=0.02)
    assert first["c"] == pytest.approx(second["c"])


def test_a_learner_meets_each_conditions_travel_time():
    learner = "agent=mvt_learn agent.alpha=0.01 agent.beta=5 agent.initial_rate=40"
    world = f"task=foraging {learner} {kane(rats(1))}"
    even, longer = (
        compute(f"{world} env.travel_time={travel}", 50)["planets.prt"]
        for travel in ("[1]", "[1,20]")
    )
    more = np.mean(longer, axis=0) - np.mean(even, axis=0)
    assert abs(more[:12].mean()) < 0.1 and more[12:].mean() > 2


def test_seconds_become_the_nearest_number_of_digs():
    frame = pd.DataFrame({"sub": 1, "patch": 1.0, "env": 1, "leaveT": [0.2, 4.9, 5.2, 7.5]})
    frame.to_csv("people.csv", index=False)
    rows = compute("task=foraging agent=mvt env=le_heron env.data=people.csv env.dig_time=2")
    assert list(rows["planets.prt"][0]) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "rounded",
    [
        lambda first, done: (first * 0.9**done).round(),
        lambda first, done: (first * 0.9**done).round(2),
        lambda first, done: [
            np.frompyfunc(lambda reward, _: round(0.9 * reward), 2, 1).reduce([a] * (n + 1))
            for a, n in zip(first, done, strict=True)
        ],
    ],
    ids=["shown", "decimals", "carried"],
)
def test_rounded_rewards_agree_with_their_schedule(rounded):
    data = f"{kane(by_dig(rats(1), rounded))} {PER_DIG} env.depletion=exponential"
    assert len(plan(f"task=foraging_fit {data} env.rate=[0.10536]").cells) == 1
    with pytest.raises(InputError, match=r"contradicts env.depletion=exponential"):
        plan(f"task=foraging_fit {data} env.rate=[0.12]")


def changed(frame, row, column, value):
    frame = frame.astype(object)
    frame.loc[row, column] = value
    return frame


DIGS = by_dig(rats(1))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (DIGS, f"{PER_DIG} env.rate=[7]", r"row 4 \(participant 1\): .* contradicts env.depletion"),
        (changed(DIGS, 2, "reward", 1), PER_DIG, "row 4 .* a reward of 1 after"),
        (DIGS, f"{PER_DIG} env.first_reward=[70]", "row 2 .* contradicts env.first_reward"),
        (
            DIGS,
            f"{PER_DIG} env.depletion=sampled env.rate=[0.5] env.rate_sd=[0.05]",
            "contradicts env.depletion=sampled",
        ),
        (DIGS[::-1], PER_DIG, "column number: it is lower than in the row before"),
        (changed(DIGS, 1, "patch", 9), PER_DIG, "row 3, column patch: it differs from row 2"),
        (rats(), "env.columns.digs=null", "has no column reward .* set env.columns.digs"),
        (changed(rats(), 3, "patch", 4), "", r"row 5 .* 4 is not among env.types=\[1,2,3\]"),
        (changed(rats(), 3, "env", "NA"), "", "row 5, column env: NA is missing"),
        (changed(rats(), 3, "leaveT", 2.5), "", "row 5, column leaveT: 2.5 is not a whole number"),
        (changed(rats(), 3, "leaveT", 900), "", "row 5 .* above env.longest_stay=200"),
        (rats(), "env.travel_time=[1,2,3]", "one for each of env.conditions"),
        (rats(), "env.types=null env.first_reward=[60]", r"list the types .* \[1,2,3\]"),
        (rats(), "env.depletion=sampled", "env.rate_sd is needed"),
        (rats(), "env.depletion=sampled env.rate_sd=[0.1]", "need a mean below 1"),
    ],
)
def test_data_that_contradict_the_design_are_refused(frame, options, message):
    with pytest.raises(InputError, match=message):
        plan(f"task=foraging_fit {kane(frame)} {options}")


def slow_decay(rounded):
    """Long stays under a decay of exp(-0.075) a dig, as a table for ``env=participants``."""
    rng = np.random.default_rng(0)
    rows = [
        (
            1,
            1,
            planet,
            planet % 3,
            done,
            rounded((32.5, 45, 57.5)[planet % 3] * np.exp(-0.075 * done)),
        )
        for planet in range(27)
        for done in range(32 + 8 * (planet % 3) + rng.integers(-6, 7))
    ]
    columns = ["sub_num", "block", "true_planet", "galaxy", "stay_num", "reward"]
    pd.DataFrame(rows, columns=columns).to_csv("slow.csv", index=False)
    return "env.data=slow.csv env.dig_time=1 env.travel_time=6 env.block_time=600"


@pytest.mark.parametrize("rounded", [float, round])
def test_generated_rewards_do_not_stick_where_the_participants_went_on_falling(rounded):
    decays = " ".join(f"env.decay.{kind}=[928,72]" for kind in ("poor", "neutral", "rich"))
    fit = f"task=foraging_fit {slow_decay(rounded)} {decays} {SMALL}"
    row = compute(fit)
    assert row["cv"][0] < 3 * 2.7 * row["loss"][0]  # 2.7 planets a fold; stuck, it was 20 times
    assert "env.round_rewards is false" in plan(fit).notes["Data:"][0]


def test_rewards_that_contradict_the_papers_decays_are_refused():
    with pytest.raises(InputError, match=r"contradict the decays.* env.decay.poor=.*env=patches"):
        plan(f"task=foraging_fit {slow_decay(float)}")


@pytest.mark.long
def test_an_edit_to_one_rat_refits_that_rat_alone():
    fit = f"task=foraging_fit agent=td {SMALL} backend.workers=1 out=out"
    assert "computed 3 " in cli(f"sweep {fit} {kane(rats())}")
    assert "computed 1 " in cli(f"sweep {fit} {kane(changed(rats(), 0, 'leaveT', 15))}")
    assert status("out")["done"] == 3 and status("out")["superseded"] == 1


@pytest.mark.long
def test_the_report_says_who_stays_longer_in_which_condition():
    frame = rats(6).assign(drug=lambda rows: np.where(rows["sub"] > 3, "on", "off"))
    frame["leaveT"] += 3 * (frame["drug"] == "on")
    frame = frame.drop(frame.query("env == 2 and patch == 3").index[::2])  # the mix differs
    tasks = "task=foraging_fit,foraging_check,foraging_recovery agent=mvt_learn,td"
    options = f"env.columns.factors=[drug] {SMALL} replicates=5 backend.workers=1"
    sweep(f"{tasks} {kane(frame)} {options}")
    assert "warning" not in cli("report out")
    table = pd.read_csv("out/report/foraging_conditions_rats_csv.csv").set_index(
        ["contrast", "model"]
    )
    means = frame.pivot_table("leaveT", ["sub", "patch"], "env")
    by_hand = (means[2] - means[1]).groupby("sub").mean().mean()
    assert table["mean"]["env poor than in rich", "participants"] == pytest.approx(by_hand)
    assert table["mean"]["drug on than in off", "participants"] == pytest.approx(3, abs=0.4)
    assert len(table) == 6
    page = Path("out/report/index.html").read_text()
    assert "Who stays longer in env poor than in rich? participants: yes" in page
    assert Path("out/report/foraging_confusion_rats_csv.png").exists()


@pytest.mark.parametrize(
    ("env", "name", "people", "means"),
    [
        ("kane", "kane", 8, [5.2, 8.7, 12.4, 3.5, 6.5, 10.6]),
        ("le_heron", "leheron", 39, [14.3, 18.9, 23.4, 11.1, 15.1, 19.7]),
    ],
)
def test_the_two_labs_files_are_read_as_they_are(foraging_data, env, name, people, means):
    path = foraging_data.parent / "patches" / f"{name}_trialbytrial.csv"
    if not path.exists():
        pytest.skip(f"the reference data have no patches/{path.name}")
    assert len(sweep(f"task=foraging agent=mvt env={env} env.data={path}")) == people
    planets = decisionsim.load("out", "planets").to_pandas()
    found = planets.groupby(["condition", "galaxy"], observed=True)["prt"].mean().sort_index()
    np.testing.assert_allclose(found, means, atol=0.1)
