import os
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from naive_gridworld import World, first_move
from scipy import stats
from support import ROOT, assert_same_mean, cell_of, compute, sweep

from decisionsim.tasks.gridworld import play

ROOM = ["...G...", ".......", ".##..#.", ".......", "..#....", ".......", "...S..."]
IN_ROOM = "env.layout=room.txt env.predator_start=[4,5]"


@pytest.fixture(autouse=True)
def room(in_a_scratch_folder):
    Path("room.txt").write_text("\n".join(ROOM))


@pytest.mark.parametrize(
    ("overrides", "options"),
    [
        ("agent.prior_visits=10", {}),
        ("agent.prior_visits=0 agent.tree_observation=cell", {"prior_visits": 0, "by_cell": True}),
        (
            "agent.prior_visits=10 agent.rollout=goal agent.max_depth=7",
            {"goal": True, "max_depth": 7},
        ),
    ],
)
def test_a_search_agrees_in_distribution_with_a_recursive_reference(overrides, options):
    world, chance = World(ROOM), random.Random(1)
    moves, turns = zip(
        *(first_move(world, chance, (4, 5), 40, **options) for _ in range(1200)), strict=True
    )
    rows = compute(f"{IN_ROOM} env.max_steps=1 agent.simulations=40 {overrides}", 30_000)
    assert_same_mean(rows["simulated_steps"], turns)
    table = [[Counter(side)[move] for move in "NEW"] for side in (moves, rows["prey_path"])]
    assert stats.chi2_contingency(table).pvalue > 0.001


def test_the_belief_follows_the_exact_filter():
    world = World(ROOM, reach=1)
    cell = cell_of(
        "env.layout=room.txt env.predator_start=[0,6] env.visual_range=1 "
        "agent.simulations=40000 env.max_steps=3"
    )
    trial = play.play(cell, range(1), (), beliefs=True)
    prey, facing, mass = world.start, None, Counter()
    for turn, action in enumerate(play.paths(*trial.log)[0][0]):
        unseen = [place for place in world.free if not world.prey_sees(prey, facing, place)]
        mass = {s: p for s, p in mass.items() if not isinstance(s, str) and s[0] in unseen}
        mass = Counter({state: 0.9 * p / sum(mass.values()) for state, p in mass.items()})
        for place in unseen:
            guesses = world.first_guesses(prey, place)
            mass.update(
                {(place, g): (0.1 if turn else 1) / len(unseen) / len(guesses) for g in guesses}
            )
        expected = np.zeros(49)
        for ((x, y), _), share in mass.items():
            expected[7 * y + x] += share
        np.testing.assert_allclose(trial.beliefs[turn], expected, atol=0.008)
        prey, facing = world.move(prey, action), action
        mass = world.forward(prey, mass)
    assert turn == 2


def test_the_planner_never_reads_the_true_state():
    """With one agent stream, two unseen predators in different places get the same first move."""
    cell = cell_of("env=aquatic env.visual_range=1 agent.simulations=50 env.max_steps=1")
    moves = []
    for spawn in (224, 210):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(play, "spawn_of", lambda _, spawn=spawn: spawn)
            moves.append(play.paths(*play.play(cell, range(50), ()).log)[0])
    assert moves[0] == moves[1] and len(set(moves[0])) == 3


def test_a_high_temperature_plays_every_move_alike():
    moves = compute(f"{IN_ROOM} env.max_steps=1 agent.simulations=30 agent.temperature=1e9", 6000)[
        "prey_path"
    ]
    assert stats.chisquare([moves.count(move) for move in "NEW"]).pvalue > 0.001


def test_a_kept_tree_helps_and_never_walks_into_the_predator_or_a_wall():
    search = (
        f"{IN_ROOM} env.predator.chase=0.2 env.predator.sprint=0 "
        "agent.simulations=8 agent.prior_visits=0"
    )
    kept, fresh = (
        compute(f"{search} agent.reuse_tree={reuse}", 20_000) for reuse in ("true", "false")
    )
    assert (
        stats.ttest_ind(
            kept["discounted_return"], fresh["discounted_return"], alternative="greater"
        ).pvalue
        < 0.001
    )
    world = World(ROOM)
    for path, chase, caught in zip(
        kept["prey_path"][:500], kept["predator_path"], kept["caught"], strict=False
    ):
        prey = world.start
        for action in path:
            assert prey != (prey := world.move(prey, action))
        assert not (caught and chase.endswith(".."))


PROTOTYPE = {
    100: [4.8, 5.8, 7.5, 9.6, 11.7, 13.7, 22.1, 20.3, 15.5, 17.5],
    1000: [7.8, 8.2, 12.5, 18.8, 19.3, 23.0, 30.8, 27.0, 21.7, 22.2],
}


@pytest.mark.parametrize(
    ("budget", "episodes"), [(100, 4), pytest.param(1000, 1, marks=pytest.mark.full)]
)
@pytest.mark.long
def test_survival_in_clutter_is_near_an_independent_prototypes(budget, episodes):
    rows = sweep(
        "env.entropy=range(0,1,0.1) env.map=range(20) env.spawn=range(5) "
        f"agent.simulations={budget} agent.prior_visits=10 replicates={episodes}"
    )
    levels = 100 * rows.groupby("env.entropy")["survived"].mean().to_numpy()
    for group in (slice(0, 4), slice(4, 7), slice(7, 10)):
        assert abs(levels[group].mean() - np.mean(PROTOTYPE[budget][group])) <= 8


@pytest.mark.full
def test_survival_in_empty_worlds_is_near_an_independent_prototypes():
    grid = "env=aquatic env.spawn=range(179) agent.prior_visits=10 replicates=8"
    sweep(f"{grid} env.visual_range=null agent.simulations=100 replicates=20")
    rows = sweep(f"{grid} env.visual_range=1,2,3,4,5,null agent.simulations=1000").fillna(
        {"env.visual_range": 99}
    )
    found = 100 * rows.groupby(["agent.simulations", "env.visual_range"])["survived"].mean()
    np.testing.assert_allclose(found, [4.7, 2.1, 2.9, 2.5, 3.2, 3.8, 7.5], atol=2)


@pytest.mark.full
def test_the_search_counts_no_references():
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT / 'tests')!r})\n"
        "from support import compute\n"
        "from decisionsim.tasks.gridworld import lockstep_episodes as e\n"
        "compute('agent.simulations=2')\n"
        "for loop in (e._submit, e._wait): print(*loop.inspect_llvm().values())"
    )
    env = os.environ | {"DECISIONSIM_CACHE_DIR": "empty"}
    code = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True
    ).stdout
    assert "!unpredictable" in code
    assert not re.search(r"call .*NRT_(incref|decref)", code)
