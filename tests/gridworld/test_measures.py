import math
import re
from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from naive_gridworld import World
from PIL import Image
from support import cell_of, compute

from decisionsim.tasks.gridworld import maps, measures


@pytest.mark.parametrize("entropy", [0.2, 0.5, 0.9])
def test_graph_measures_against_networkx(entropy):
    overrides = f"task=terrain env.entropy={entropy} env.map=1"
    world, row = World(cell_of(overrides).inputs["map"].value), compute(overrides)
    cells = [(x, y) for y in range(15) for x in range(15)]

    sight = nx.Graph(pair for pair in combinations(world.free, 2) if world.clear(*pair))
    sight.add_nodes_from(cells)
    shares = [n / 225 for n in Counter(degree for _, degree in sight.degree).values()]
    assert row["complexity"][0] == pytest.approx(-sum(p * math.log2(p) for p in shares))

    moves = nx.grid_2d_graph(15, 15).subgraph(world.free)
    found = nx.eigenvector_centrality_numpy(
        moves.subgraph(nx.node_connected_component(moves, world.start))
    )
    expected = np.array([found.get(cell, 0) for cell in cells]) / max(found.values())
    np.testing.assert_allclose(row["cells.eigencentrality"][0], expected, atol=1e-7)

    z = dict(zip(cells, expected - expected.mean(), strict=True))
    reach = {a: sorted(math.dist(a, b) for b in cells if b != a)[99] + 1e-9 for a in cells}
    covariance = np.mean(
        [z[a] * z[b] for a in cells for b in cells if 0 < math.dist(a, b) < reach[a]]
    )
    assert row["morans_i"][0] == pytest.approx(covariance / np.var(expected), abs=1e-6)


def test_morans_i_is_the_published_one_on_each_of_the_authors_maps(gridworld_data):
    published = pd.read_csv(gridworld_data / "published_terrestrial.csv", index_col=[0, 1])
    files = sorted((gridworld_data / "maps").iterdir())
    assert len(files) >= 39
    for file in files:
        level, number = map(int, re.findall(r"\d+", file.name))
        grid = maps.grid_of(maps.read_layout(file)["map"])
        assert measures.morans_i(measures.eigencentrality(grid)) == pytest.approx(
            published.loc[(level / 10, number), "morans_i"], abs=0.0005
        )


def test_a_one_sided_gradient_is_numpys():
    field = np.random.default_rng(0).random((4, 6))
    found = measures.steepness(field, one_sided=True)
    np.testing.assert_allclose(found, np.hypot(*np.gradient(field)), atol=1e-8)


def test_the_empty_map():
    row = compute("task=terrain env.entropy=0")
    assert row["morans_i"][0] == pytest.approx(0.1512, abs=5e-5)  # as in the authors' data
    assert (row["complexity"], row["habitat_coastal"], row["habitat_terrestrial"]) == (
        [0],
        [True],
        [False],
    )
    assert math.isnan(row["ln_lacunarity"][0])


def test_lacunarity_against_a_naive_gliding_box_for_a_users_image():
    blocked = np.kron(np.random.default_rng(0).random((11, 11)) < 0.2, np.ones((21, 21), bool))
    ratios = []
    for size in (1, 24, 47, 70, 93, 116, 139, 185, 231):
        spots = range(232 - size)
        mass = np.array(
            [np.count_nonzero(blocked[y : y + size, x : x + size]) for y in spots for x in spots],
            float,
        )
        ratios.append((mass**2).mean() / mass.mean() ** 2)
    Image.fromarray(~blocked).resize((462, 462), Image.Resampling.NEAREST).save("reef.png")
    assert compute("task=terrain task.image=reef.png")["ln_lacunarity"][0] == pytest.approx(
        math.log(np.mean(ratios))
    )


def test_path_measures():
    grid = maps.GridMap(["..G", "...", "S.#"])
    paths = [grid.walk(grid.start, moves) for moves in ("NNEE", "NNEE", "NENE")]
    assert measures.path_occupancy(grid, paths) == 6 / 8
    assert measures.path_distance(paths) == pytest.approx((0 + 4 + 4) / 3)
    assert measures.planning_benefit([100, 1000, 5000], [10, 14, 15]) == (4 + 2) / 2
