"""Searches in lock step give the rows of a single search, whatever runs beside them."""

import pickle
import platform
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import cell_of, sweep

from decisionsim.engine import driver
from decisionsim.engine.checkpoints import Checkpoints
from decisionsim.kernels.jit import kernel
from decisionsim.kernels.lanes import digit, draw
from decisionsim.tasks.gridworld import lockstep_episodes, play, turn_randomness
from decisionsim.tasks.gridworld.world import STAY

VARIANTS = (
    "env.predator.pounce=true env.predator.ties=fixed env.predator.chase=0.3",
    "agent.rollout=goal agent.max_depth=5 agent.prior_visits=2",
    "agent.tree_observation=cell agent.reuse_tree=true agent.temperature=3",
    "env.predator.sprint=1 env.predator.chase=1 env.discount=1",
    "env.predator.second_step=chase env.predator.no_return=chase env.predator.ties=fixed "
    "env.predator.lingers=true env.predator.sprints_when_lost=false env.safe_goal=false "
    "env.leak=true",
    "env.predator.no_return=random env.predator.pounce=true",
    "",
)


def mixed_work(variant, size=9):
    chance = random.Random(variant)
    return [
        (
            cell_of(
                f"env.size={size} env.spawn_exclusion=2 env.max_steps=30 env.map={number} "
                f"env.entropy={chance.choice([0, 0.4, 0.8])} "
                f"env.visual_range={chance.choice([2, 'null'])} "
                f"env.predator.omniscient={chance.choice(['true', 'false'])} "
                f"agent.simulations={chance.choice([1, 7, 60])} {variant}"
            ),
            range(number, 12),
        )
        for number in range(5)
    ]


def in_one_batch(work):
    return lockstep_episodes.run_together(work, 1e9, [{} for _ in work])


def assert_as_alone(work, answers):
    for (cell, replicates), rows in zip(work, answers, strict=True):
        alone = play.rows(cell, replicates, ())
        assert {k: list(x) for k, x in rows.items()} == {k: list(x) for k, x in alone.items()}


@pytest.mark.parametrize("variant", VARIANTS)
def test_lanes_give_the_rows_of_the_plain_episode_loop(variant):
    work = mixed_work(variant)
    assert_as_alone(work, in_one_batch(work))


@pytest.mark.parametrize(
    ("width", "size"),
    [
        pytest.param(16, 9, marks=pytest.mark.long),
        *(
            pytest.param(*x, marks=pytest.mark.full)
            for x in ((8, 9), (32, 9), (64, 9), (32, 20), (64, 20), (32, 40))
        ),
    ],
)
def test_every_width_and_layout_gives_them(width, size, monkeypatch):
    monkeypatch.setattr(lockstep_episodes, "WIDTH", width)
    for variant in VARIANTS:
        work = mixed_work(variant, size)
        assert_as_alone(work, in_one_batch(work))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86's instruction sets")
@pytest.mark.parametrize(
    "processor",
    [
        pytest.param({"NUMBA_CPU_NAME": "generic"}, marks=pytest.mark.full, id="sse2"),
        pytest.param({"NUMBA_DISABLE_JIT": "1"}, marks=pytest.mark.long, id="no vectors"),
        pytest.param(
            {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""},
            marks=pytest.mark.full,
            id="avx2",
        ),
    ],
)
def test_every_instruction_set_gives_the_rows_of_this_processors_best(processor):
    grid = (
        "env.size=7 env.entropy=0.6 env.spawn_exclusion=1 env.max_steps=12 agent.simulations=25 "
        "replicates=24 backend.workers=1"
    )
    other = sweep(grid, "other", env=processor | {"PYTHONWARNINGS": "ignore"})
    pd.testing.assert_frame_equal(sweep(grid), other)


@pytest.mark.full
@pytest.mark.parametrize("lanes", [1, 20, 40])
def test_searches_too_large_for_all_lanes_give_the_same_rows(lanes, monkeypatch):
    work = [(cell_of("env.entropy=0.4 env.max_steps=20 agent.simulations=50"), range(60))]
    monkeypatch.setattr(lockstep_episodes, "WIDTH", 64)
    monkeypatch.setattr(
        lockstep_episodes,
        "workspace_bytes",
        lambda *_: lockstep_episodes.MAX_WORKSPACE_BYTES // lanes,
    )
    assert_as_alone(work, in_one_batch(work))


def test_a_walled_in_predator_stays_where_it_is():
    Path("pen.txt").write_text("G..#.\n.#.##\n#.S..")
    cell = cell_of(
        "env.layout=pen.txt env.predator_start=[4,2] env.predator.ties=fixed agent.simulations=50"
    )
    rows = cell.task.run(cell, range(200), ())
    assert set("".join(rows["predator_path"])) == {"."}
    assert_as_alone([(cell, range(200))], [rows])


@pytest.mark.parametrize(
    ("variant", "widths"),
    [
        ("", [lockstep_episodes.WIDTH]),
        ("agent.reuse_tree=true agent.tree_observation=cell", [lockstep_episodes.WIDTH]),
        pytest.param("", [32, 64], marks=pytest.mark.full, id="on unlike processors"),
    ],
)
def test_episodes_go_on_in_later_batches_whatever_those_hold(variant, widths, monkeypatch):
    """Batches with no time at all take the cells in any order, so maps and lanes change."""
    monkeypatch.setattr(lockstep_episodes, "STEPS_PER_CALL", 1)
    work, chance = mixed_work(variant), random.Random(1)
    work = [(cell, range(asked.start, 40)) for cell, asked in work]
    left, efforts = [asked for _, asked in work], [{} for _ in work]
    found, most_begun = [defaultdict(list) for _ in work], 0
    while waiting := [at for at, asked in enumerate(left) if asked]:
        batch = chance.sample(waiting, chance.randint(1, len(waiting)))
        efforts = pickle.loads(pickle.dumps(efforts))
        monkeypatch.setattr(lockstep_episodes, "WIDTH", chance.choice(widths))
        answers = lockstep_episodes.run_together(
            [(work[at][0], left[at]) for at in batch], 0, [efforts[at] for at in batch]
        )
        for at, rows in zip(batch, answers, strict=True):
            count = len(rows.get("steps", ()))
            assert all(efforts[at].pop(number).seconds > 0 for number in left[at][:count])
            left[at] = left[at][count:]
            for name, values in rows.items():
                found[at][name] += list(values)
        begun = [effort for each in efforts for effort in each.values() if effort.state.contents]
        most_begun = max(most_begun, len(begun))
    assert most_begun > min(widths)
    assert_as_alone(work, found)


def test_a_sweep_hands_begun_episodes_on(monkeypatch):
    monkeypatch.setattr(driver, "TOGETHER_SECONDS", 0.0)
    taken, take = [], Checkpoints.take
    monkeypatch.setattr(Checkpoints, "take", lambda *x: taken.append(take(*x)) or taken[-1])
    world = "env.entropy=0.8 env.max_steps=40 agent.simulations=1000"
    frame = sweep(f"{world} replicates=100 backend.workers=2").sort_values("replicate")
    assert any(any(batch.values()) for batch in taken)
    (rows,) = in_one_batch([(cell_of(world), range(100))])
    for name in ("prey_path", "predator_path", "simulated_steps"):
        assert list(frame[name]) == list(rows[name])


@kernel
def _imagined_turns(odds, seeds, found):
    for index in range(len(seeds)):
        rng = seeds[index : index + 1]
        first = turn_randomness.draw_turn_in_lanes(odds, rng)
        found[index, 0], found[index, 1], found[index, 2] = first.guess, first.first, first.second
        found[index, 3], found[index, 4] = first.first_chases, first.second_chases
        found[index, 5] = digit(draw(rng)[0], 3)[0]


def test_imagined_dice_have_their_chances_and_are_independent():
    odds = turn_randomness.odds_of(
        cell_of("env.predator.chase=0.7 env.predator.sprint=0.4").env.predator
    )
    seeds = np.random.default_rng(0).integers(2**63, size=600_000, dtype=np.uint64)
    found = np.empty((len(seeds), 6), np.int64)
    _imagined_turns(odds, seeds, found)
    seen = Counter(map(tuple, found.tolist()))
    expected = [
        (0.7 if first else 0.3) * (0.6 if second == STAY else 0.4 / 12 * (0.7 if then else 0.3))
        for _, _, second, first, then, _ in seen
    ]
    expected = np.array(expected) * len(seeds) / (12 * 12 * 3)
    assert len(seen) > 0.99 * 12 * 12 * 25 * 2 * 3
    assert stats.chi2.sf(((list(seen.values()) - expected) ** 2 / expected).sum(), len(seen)) > 1e-3
