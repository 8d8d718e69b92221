"""Habit and hybrid, on hand-made libraries and maps."""

import math
import random
from pathlib import Path

import numpy as np
import pytest
from naive_gridworld import World
from support import assert_mean, assert_same_mean, cell_of, compute, plan

from decisionsim.tasks.gridworld import hybrid, maps, play

STRAIGHT, AROUND = "N" * 14, "E" * 7 + "N" * 14 + "W" * 7
OPEN = "agent=habit env=aquatic env.predator_start=[2,10]"


def library(*paths):
    return [{"prey_path": [*paths, "NNN"], "survived": [1] * len(paths) + [0]}]


def test_without_learning_paths_are_picked_alike():
    rows = compute(f"{OPEN} agent.tau_step=0", 2000, library(STRAIGHT, AROUND))
    assert_mean(rows["survived"], (0.241498 + 0.106990) / 2)
    assert rows["library_size"][0] == 2
    kept = [paths.split() for paths in rows["surviving_paths"]]
    assert [len(paths) / 50 for paths in kept] == list(rows["survived"])
    assert_mean([paths.count(AROUND) / 50 for paths in kept], 0.106990 / 2)


def test_learning_agrees_with_a_model_of_known_chances():
    chances, chance = (0.241498, 0.106990), random.Random(0)
    returns = [1000 * 0.95 ** (n - 1) - (1 - 0.95**n) / 0.05 for n in (14, 28)]

    def run():
        gain, tau, survived = [0, 0], 0, 0
        for _ in range(50):
            (k,) = chance.choices((0, 1), [math.exp(tau * w) for w in gain])
            if chance.random() < chances[k]:
                gain[k], tau, survived = returns[k], tau + 0.001, survived + 1
        return survived / 50

    found = compute(OPEN, 6000, library(STRAIGHT, AROUND))["survived"]
    assert_same_mean(found, [run() for _ in range(6000)])
    assert np.mean(found) > 0.195  # 0.174 without learning


def test_an_empty_library_survives_nothing_and_is_flagged():
    for agent in ("habit", "hybrid"):
        rows = compute(f"{OPEN} agent={agent}", 2, library())
        assert (rows["survived"], rows["library_empty"]) == ([0, 0], [True, True])


def test_the_library_is_this_spawn_if_seen_and_else_all_unseen_ones():
    def read(spawn):
        made = plan(f"agent=habit env.entropy=0.6 env.predator.omniscient=true env.spawn={spawn}")
        cells = [dict(made.values(index)) for index, *_ in made.needs[len(made.cells) - 1]]
        assert {(c["agent.simulations"], c["env.predator.omniscient"]) for c in cells} == {
            (5000, False)
        }
        return [cell["env.spawn"] for cell in cells]

    world, seen = World(maps.generate(0, 15, 0.6, 0).value), {}
    for spawn in range(12):
        rows = compute(f"agent=direct env.entropy=0.6 env.spawn={spawn}")
        seen[spawn] = world.clear(world.start, (rows["predator_x"][0], rows["predator_y"][0]))
    assert set(seen.values()) == {True, False}
    for spawn, is_seen in seen.items():
        assert read(spawn) == (
            [spawn] if is_seen else [other for other in range(5) if not seen[other]]
        )


# A corridor, a room, and a corridor; the predator is shut in at the top left.
HALL = [
    ".##G###",
    "###.###",
    "###.###",
    "###.###",
    "##...##",
    "##...##",
    "##...##",
    "###.###",
    "###.###",
    "###S###",
]
IN_HALL = (
    "agent=hybrid env.layout=hall.txt env.predator_start=[0,9] "
    "agent.simulations=300 agent.episodes=1"
)


def test_the_hybrid_switches_at_the_rooms_doors():
    Path("hall.txt").write_text("\n".join(HALL))
    centrality, steepness = (
        x.reshape(10, 7)[:, 3]
        for x in hybrid.arbiter_of(cell_of(IN_HALL).inputs["map"], 0.1, False)[:2]
    )
    # Going north, the gradient peaks just inside the doors, at y = 3 and y = 5.
    assert [y for y in range(1, 9) if steepness[y] > max(steepness[y - 1], steepness[y + 1])] == [
        3,
        5,
    ]
    assert centrality[4] - centrality[3] > 0.1 and centrality[5] - centrality[6] > 0.1

    def habit_moves(overrides):
        rows = compute(f"{IN_HALL} {overrides}", 30, library("N" * 9))
        assert rows["survived"].all()
        return np.rint(rows["steps"] * (1 - rows["planned"]))

    assert np.median(habit_moves("")) == 7  # three up to the first door, four from the second
    assert np.median(habit_moves("agent.switch_back=paper")) == 3
    assert set(habit_moves("agent.epsilon=0.9")) == {9}
    assert np.median(habit_moves("agent.epsilon=0.9 agent.scale=sd")) == 7


@pytest.mark.parametrize("agent", ["habit", "hybrid"])
def test_long_logs_are_split_without_changing_rows(agent, monkeypatch):
    overrides = f"{OPEN} agent={agent} agent.episodes=3" + " agent.simulations=5" * (
        agent == "hybrid"
    )
    whole = compute(overrides, 5, library(STRAIGHT))
    monkeypatch.setattr(play, "LOG_TURNS", 700)
    assert {k: list(v) for k, v in compute(overrides, 5, library(STRAIGHT)).items()} == {
        k: list(v) for k, v in whole.items()
    }
