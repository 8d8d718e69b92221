"""The examples with two predators and with hexagonal cells."""

import ast
import importlib
import shlex
from collections import Counter

import numpy as np
import pytest
from naive_gridworld import World
from support import ROOT, assert_mean, sweep

import decisionsim
from decisionsim.contract.theta import theta_of
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import kernel
from decisionsim.tasks import gridworld, kernels
from decisionsim.tasks.gridworld import maps

FOLDER = ROOT / "examples" / "arenas"
POMDP = f"--config-dir {shlex.quote(str(FOLDER / 'conf'))} task=pomdp backend.workers=1"


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.py")), ids=lambda file: file.stem)
def test_only_public_names_are_imported(file):
    public = {module.__name__: module.__all__ for module in (decisionsim, gridworld, kernels)}
    ours = [
        (node.module, alias.name)
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("decisionsim")
        for alias in node.names
    ]
    assert ours and all(name in public[module] for module, name in ours)


def walk_straight(monkeypatch, target, **values):
    """Whether each of many prey survives by repeating action 0."""
    monkeypatch.syspath_prepend(FOLDER)
    module, name = target.split(".")
    problem = getattr(importlib.import_module(module), name).build(values)
    initial, step = compiled(problem.initial), compiled(problem.step)

    @kernel
    def walk(thetas, survived):
        rng = np.zeros(1, np.uint64)
        for episode in range(len(survived)):
            random.seed(rng, 0, episode)
            state, done = initial(thetas[0], rng), False
            while not done:
                state, _, reward, done = step(thetas[0], state, 0, rng)
            survived[episode] = reward > 0

    walk(theta_of(problem, problem.tables()), survived := np.zeros(50_000))
    return survived


def assert_ahead(rows, chance):
    survived = rows["total_reward"] > 0
    assert survived.mean() - 3 * survived.sem() > chance


@pytest.mark.long
def test_two_predators(monkeypatch):
    """Given the prey's path the two are independent, so its chance is that of one, squared."""
    dens = [(x, y) for x in range(15) for y in range(8, 15) if (x, y) != (7, 14)]
    one = World(maps.empty_map(15).value, chase=0.4, sprint=0.25).survival("N" * 14, dens)
    found = walk_straight(monkeypatch, "two_predators.TwoPredators", entropy=0, chase=0.4)
    assert_mean(found, one**2)
    world = "env=two_predators env.entropy=0 env.chase=0.4"
    assert_ahead(sweep(f"{POMDP} {world} agent.simulations=200 replicates=1000"), one**2)


@pytest.mark.long
def test_the_hexagonal_arena(monkeypatch):
    """The reference works in the plane, where neighbours are one apart."""
    ways = np.exp(1j * np.pi / 3 * np.arange(6))

    def around(cell):
        return {complex(np.round(cell + way, 6)) for way in ways}

    def rings(centre, count):
        found, ring = {centre: 0}, {centre}
        for distance in range(1, count + 1):
            ring = {snap(other) for cell in ring for other in around(cell)} - set(found)
            found |= dict.fromkeys(ring, distance)
        return found

    def snap(cell):
        return complex(round(2 * cell.real) / 2, round(cell.imag / 0.866) * 0.866)

    arena, mass = rings(0j, 5), {0j: 1.0}
    for prey in map(complex, range(-4, 5)):
        distance, after = rings(prey, 10), Counter()
        for cell, share in mass.items():
            options = [snap(other) for other in around(cell) if snap(other) in arena]
            least = min(distance[other] for other in options)
            for group in (options, [other for other in options if distance[other] == least]):
                after.update({other: (cell != prey) * share / 2 / len(group) for other in group})
        mass = {cell: share for cell, share in after.items() if cell != prey}
    exact = sum(share for cell, share in mass.items() if cell != 5)

    assert_mean(walk_straight(monkeypatch, "hexagonal_arena.HexagonalArena"), exact)
    assert_ahead(sweep(f"{POMDP} env=hexagonal_arena agent.simulations=100 replicates=100"), exact)
