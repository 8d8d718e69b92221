"""The switches that give the rules of the authors' code, each against a plain reference."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from naive_gridworld import World
from scipy import stats
from support import assert_mean, cell_of, compute, plan

from decisionsim import InputError
from decisionsim.tasks.gridworld import habit, maps, play

YARD = ["...G..", ".#..#.", ".##...", "....#.", ".#.##.", "...S.."]
IN_YARD = "env.layout=yard.txt env.predator_start=[5,4]"
DETOUR = "WWWNNNNNEEE"
RULES = [
    {"second_step": "chase"},
    {"no_return": "chase"},
    {"no_return": "chase", "ties": "fixed"},
    {"no_return": "random", "pounce": True},
    {"lingers": True},
    {"sprints_when_lost": False},
    {"safe_goal": False},
    {
        "second_step": "chase",
        "no_return": "chase",
        "ties": "fixed",
        "lingers": True,
        "sprints_when_lost": False,
        "safe_goal": False,
    },
]


@pytest.fixture(autouse=True)
def yard(in_a_scratch_folder):
    Path("yard.txt").write_text("\n".join(YARD))


def overrides_of(rules):
    return " ".join(
        f"env.{'' if key == 'safe_goal' else 'predator.'}{key}={value}"
        for key, value in rules.items()
    )


def lengths(world, path, predator):
    """The exact chance of being caught in each turn, and last of surviving."""
    guesses, prey, caught = world.first_guesses(world.start, predator), world.start, []
    mass = Counter({(predator, guess): 1 / len(guesses) for guess in guesses})
    for move in path:
        prey = world.move(prey, move)
        mass = world.forward(prey, mass)
        caught.append(mass["caught"])
    return np.array([*caught, mass["survived"]])


@pytest.mark.parametrize("rules", RULES, ids=overrides_of)
def test_each_rule_against_the_forward_pass(rules):
    count = 50_000
    rows = compute(f"agent=direct agent.path={DETOUR} {IN_YARD} {overrides_of(rules)}", count)
    found = np.bincount(rows["steps"] - 1 + rows["survived"], minlength=len(DETOUR) + 1)

    def fit(world):
        expected = count * lengths(world, DETOUR, (5, 4))
        squares = (found - expected) ** 2 / np.maximum(expected, 1)
        return stats.chi2.sf(squares.sum(), np.count_nonzero(expected) - 1)

    assert fit(World(YARD, **rules)) > 1e-3
    without_the_first = dict(list(rules.items())[1:])
    assert fit(World(YARD, **without_the_first)) < 1e-6


@pytest.mark.parametrize(("particles", "leak"), [(1, True), (10, True), (10, False)])
def test_a_leak_puts_the_true_state_in_the_belief(particles, leak):
    cell = cell_of(
        f"env=aquatic env.visual_range=1 env.max_steps=4 env.predator_start=[0,14] env.leak={leak} "
        f"agent.simulations={particles}"
    )
    trial, grid = play.play(cell, range(30), (), beliefs=True), maps.grid_of(cell.inputs["map"])
    true = [grid.walk(210, moves)[2:-1:2] for moves in play.paths(*trial.log)[1]]
    believed = np.take_along_axis(
        trial.beliefs.reshape(30, 4, -1)[:, 1:], np.array(true)[..., None], axis=2
    )
    assert (believed.min() > 0.99 / particles) if leak else (believed.mean() < 0.03)


@pytest.mark.parametrize(
    ("path", "replayed"),
    [
        ("NNE", "NNE"),
        ("NSNNE", "NNNE"),  # displaced into the top wall
        ("EWENN", "EENNNW"),  # displaced to the east, so that it has to come back
    ],
)
def test_dropping_reversals(path, replayed):
    assert habit.without_reversals(maps.GridMap([".G.", "...", "S.."]), path) == replayed


def test_a_habit_replays_the_shortened_path():
    library = [{"prey_path": ["WEWW" + DETOUR[2:]], "survived": [1]}]
    rows = compute(f"agent=habit agent.drops_reversals=true {IN_YARD}", 400, library)
    assert_mean(rows["survived"], World(YARD).survival("WWWW" + DETOUR[3:], [(5, 4)]))


def test_a_library_may_have_met_another_predator():
    made = plan(
        f"agent=habit {IN_YARD} env.predator.omniscient=true env.predator.lingers=true "
        "agent.library.predator.chase=0.7 agent.library.safe_goal=false"
    )
    ((index, *_),) = made.needs[len(made.cells) - 1]
    met = dict(made.values(index))
    keys = ("predator.chase", "predator.omniscient", "predator.lingers", "safe_goal")
    assert [met[f"env.{key}"] for key in keys] == [0.7, False, True, False]


def test_the_optimal_prey_refuses_rules_that_it_is_not_solved_for():
    with pytest.raises(InputError, match="solved only for"):
        plan("agent=optimal env.entropy=0 env.safe_goal=false")
