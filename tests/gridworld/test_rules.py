"""The world's rules against exact survival chances."""

import math
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive_gridworld import World
from support import assert_mean, cell_of, compute, plan, sweep

from decisionsim import InputError
from decisionsim.kernels.jit import kernel
from decisionsim.tasks.gridworld import induction, maps, placement
from decisionsim.tasks.gridworld.world import PREDATOR_SEES, build_world, chase_row

EMPTY = maps.empty_map(15).value
MAP_A = [
    "".join(
        "#" if (3 <= x <= 5 and 4 <= y <= 10) or (9 <= x <= 12 and y == 7) else row[x]
        for x in range(15)
    )
    for y, row in zip(range(14, -1, -1), EMPTY, strict=True)
]
NORTH, AROUND = "N" * 14, "E" * 7 + "N" * 14 + "W" * 7
SPAWNS = [
    (x, y) for x in range(15) for y in range(15) if (abs(x - 7) > 4 or y > 4) and (x, y) != (7, 14)
]


EXACT = pytest.mark.parametrize(
    ("rows", "path", "predator", "omniscient", "exact"),
    [
        (EMPTY, NORTH, (2, 10), False, 0.241498),
        (EMPTY, NORTH, (0, 0), False, 0.927830),
        (EMPTY, NORTH, None, False, 0.263799),
        (EMPTY, AROUND, (2, 10), False, 0.106990),
        (MAP_A, NORTH, (1, 7), False, 0.753417),
        (MAP_A, NORTH, (13, 12), False, 0.384802),
        (MAP_A, NORTH, (1, 7), True, 0.960987),
    ],
)


@pytest.mark.full
@EXACT
def test_the_forward_pass_gives_the_exact_values(rows, path, predator, omniscient, exact):
    assert World(rows, omniscient=omniscient).survival(
        path, [predator] if predator else SPAWNS
    ) == pytest.approx(exact, abs=1e-6)


@EXACT
def test_exact_survival(rows, path, predator, omniscient, exact):
    Path("map.txt").write_text("\n".join(rows))
    world = f"agent=direct agent.path={path} env.layout=map.txt"
    world += f" env.predator.omniscient={omniscient}"
    if predator:
        found = compute(f"{world} env.predator_start=[{predator[0]},{predator[1]}]", 100_000)
    else:
        found = sweep(f"{world} env.spawn=range(179) replicates=600 backend.workers=1")
    assert_mean(found["survived"], exact)
    assert set(zip(found["predator_x"], found["predator_y"], strict=True)) == set(
        [predator] if predator else SPAWNS
    )


@pytest.mark.parametrize("seed", range(10))
def test_random_maps_and_predators_against_the_forward_pass(seed):
    chance = random.Random(seed)
    predator = {
        "chase": round(chance.random(), 2),
        "sprint": round(chance.random(), 2),
        "omniscient": seed == 0,
        "pounce": seed % 2 == 1,
        "ties": "fixed" if seed % 3 == 0 else "random",
    }
    size = 17 if seed == 9 else 8  # past 256 cells the tables have another layout
    overrides = (
        f"agent=direct env.size={size} env.entropy={0.1 if size > 8 else 0.7} "
        f"env.map={seed} env.spawn_exclusion=1 "
    )
    overrides += " ".join(f"env.predator.{key}={value}" for key, value in predator.items())
    cell, rows = cell_of(overrides), compute(overrides, 100_000)
    stored = cell.inputs["map"]
    start = [(rows["predator_x"][0], rows["predator_y"][0])]
    assert_mean(
        rows["survived"],
        World(stored.value, **predator).survival(maps.grid_of(stored).shortest_path, start),
    )


@pytest.mark.parametrize("reach", [None, 1, 3])
def test_sight_tables_against_naive_lines_and_cones(reach):
    stored = maps.generate(0, 9, 0.6, 1)
    naive, table = World(stored.value, reach=reach), build_world(stored, reach, False)[0]["sight"]
    for prey in naive.free:
        for predator in naive.free:
            bits = [naive.prey_sees(prey, facing, predator) for facing in (*"NESW", None)]
            expected = sum(bit << at for at, bit in enumerate(bits)) + PREDATOR_SEES * naive.clear(
                predator, prey
            )
            assert (
                table[prey[1] * 9 + prey[0], predator[1] * 9 + predator[0]] & 0b10011111 == expected
            )


@pytest.mark.parametrize("size", [16, 32, 33])
def test_each_layouts_chase_table_against_plain_distances(size):
    stored = maps.generate(0, size, 0.6, 1)
    world, chance = build_world(stored, None, False), random.Random(0)
    row_of = kernel(lambda worlds, guess, predator: chase_row(worlds[0], guess, predator))
    free = set(World(stored.value).free)
    cells = sorted(free)
    for _ in range(3000):
        (x, y), guess = chance.sample(cells, 2)
        near = [c for c in ((x - 1, y), (x, y - 1), (x + 1, y), (x, y + 1)) if c in free]
        least = min((math.dist(c, guess) for c in near), default=0)
        best = [b * size + a for a, b in near if math.isclose(math.dist((a, b), guess), least)]
        row = row_of(world, guess[1] * size + guess[0], y * size + x)
        other, preferred = world[0]["steps"][row : row + 2, y * size + x]
        assert not best or ({other, preferred}, preferred) == (set(best), best[0])


def test_rewards_walls_and_timeouts():
    Path("map.txt").write_text("G#.\n.##\nS#.")
    world = "agent=direct env.layout=map.txt env.predator_start=[2,2]"
    rows = compute(f"{world} agent.path=WNN")
    assert (rows["outcome"], rows["steps"][0], rows["predator_trapped"][0]) == (
        ["survived"],
        3,
        True,
    )
    assert rows["discounted_return"][0] == pytest.approx(-26 - 0.95 + 999 * 0.95**2)
    assert compute(f"{world} agent.path=WNN env.max_steps=2")["outcome"] == ["timeout"]


def test_stored_paths_lead_to_the_outcome():
    cell = cell_of("agent.simulations=20 env.entropy=0.4")
    grid, rows = (
        maps.grid_of(cell.inputs["map"]),
        compute("agent.simulations=20 env.entropy=0.4", 300),
    )
    assert {"caught", "survived"} <= set(rows["outcome"])
    for outcome, prey, predator in zip(
        rows["outcome"], rows["prey_path"], rows["predator_path"], strict=True
    ):
        end = grid.walk(grid.start, prey)[-1]
        assert (outcome == "caught") == (end == grid.walk(placement.spawn_of(cell), predator)[-1])
        assert outcome != "survived" or end == grid.goal


@pytest.mark.long
def test_the_optimal_policy_meets_its_exact_values_and_nothing_beats_it():
    cell = cell_of("agent=optimal env.entropy=0")
    survival = induction.best_survival(cell.inputs["map"], cell.env.predator, False, 200)[1][7]
    assert survival[10 * 15 + 2] == pytest.approx(0.317351, abs=1e-6)
    assert np.mean([survival[15 * y + x] for x, y in SPAWNS]) == pytest.approx(0.340683, abs=1e-6)
    assert (
        0
        < induction.best_survival(cell.inputs["map"], cell.env.predator, True, 200)[1][7, 152]
        - 0.317351
        < 0.001
    )

    world = "env.entropy=0 env.predator_start=[2,10]"
    assert_mean(sweep(f"agent=optimal {world} replicates=100000")["survived"], 0.317351)
    rivals = (
        "agent=planner,direct,habit,hybrid agent.rollout=random,goal agent.simulations=100 "
        "agent.episodes=2 agent.library.simulations=500"
    )
    for _, rival in sweep(f"{rivals} {world} replicates=1500", "rivals").groupby("cell_id")[
        "survived"
    ]:
        assert rival.mean() < 0.317351 + 4 * rival.sem() + 1e-9


def test_the_clutter_of_each_level():
    assert [maps.blocked_count(225, n / 10) for n in range(10)] == [
        0,
        3,
        8,
        12,
        18,
        25,
        33,
        43,
        55,
        72,
    ]


@settings(max_examples=30)
@given(st.integers(0, 99), st.integers(7, 20), st.floats(0, 0.85), st.integers(0, 99))
def test_generated_maps(seed, size, entropy, number):
    rows = maps.generate(seed, size, entropy, number).value
    world = World(rows)
    assert size * size - len(world.free) == maps.blocked_count(size * size, entropy)
    assert world.start in world.distances()
    for x, y in (world.start, world.goal):
        near = {(x + dx, y + dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if 0 <= y + dy < size}
        assert near <= world.free


def test_all_agents_meet_the_same_world():
    cells = [
        cell_of(f"env.map=3 env.spawn=2 {o}")
        for o in ("agent=direct", "agent.simulations=5 env.visual_range=2")
    ]
    assert len({(cell.inputs["map"], placement.spawn_of(cell)) for cell in cells}) == 1


@pytest.mark.parametrize(
    "text", ["..g..\r\n.#...\r\n..s..\r\n\r\n", "\ufeffMy map\n\n.,.,.,.,.\n.,#,.,.,.\n. . . . .\n"]
)
def test_a_map_as_people_save_it(text):
    Path("map.txt").write_text(text, newline="")
    assert cell_of("env.layout=map.txt env.spawn_exclusion=0").inputs["map"].value == [
        "..G..",
        ".#...",
        "..S..",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("..x..\n.....", "line 1 holds 'X'"),
        ("...\n....", "line 2 has 4 cells"),
        ("", "empty"),
        ("GG\nS.", "more than one"),
        (".#.\n...", "default goal"),
    ],
)
def test_a_bad_map_names_the_cause(text, message):
    Path("map.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        plan("env.layout=map.txt")
