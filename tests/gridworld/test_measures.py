import math
from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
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
    weights = {(a, b): 1 / math.dist(a, b) for a, b in combinations(cells, 2)}
    covariance = sum(w * z[a] * z[b] for (a, b), w in weights.items()) / sum(weights.values())
    assert row["morans_i"][0] == pytest.approx(covariance / np.var(expected), abs=1e-6)


def test_the_empty_map():
    row = compute("task=terrain env.entropy=0")
    assert row["morans_i"][0] == pytest.approx(0.213212, abs=1e-6)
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
    grid = maps.GridMap(["..G", "...", "S.."])
    paths = [grid.walk(grid.start, moves) for moves in ("NNEE", "NNEE", "NENE")]
    assert measures.path_occupancy(grid, paths) == 6 / 9
    assert measures.path_dissimilarity(paths) == pytest.approx((0 + 4 / 6 + 4 / 6) / 3)
    assert measures.planning_benefit([100, 1000, 5000], [10, 14, 15]) == (4 + 2) / 2
