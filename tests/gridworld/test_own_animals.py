"""Users' own prey, predators and rollouts."""

from pathlib import Path

import numpy as np
import pytest
from naive_gridworld import World
from PIL import Image
from support import assert_mean, cli, sweep

from decisionsim.tasks.gridworld import maps

ANIMALS = """
import numpy as np

from decisionsim import param
from decisionsim.tasks.gridworld import Direct, Learner, Planner, Prey, Terrestrial
from decisionsim.tasks.gridworld.geometry import toward, toward_goal
from decisionsim.tasks.kernels import random


class Walker(Prey):
    wrong_turn: int = param("the turn of an impossible action", default=-1)
    margin: int = param("cells added to the index into its memory", default=0)

    def memory(self, setting):
        return np.zeros(setting.cells, int)

    @staticmethod
    def act(theta, visits, world, view, rng):
        visits[view.cell + theta.margin] += 1
        if theta.wrong_turn == -2:
            theta.wrong_turn = -1
        if view.turn == theta.wrong_turn or visits[view.cell] > 1:
            return 4
        return toward_goal(world, view.cell)


class Westward(Direct):
    def act(self, memory, world, view, rng):
        if view.turn >= 2:
            return np.random.randint(4)
        return 3 if view.predator >= 0 else 1


class Tiring(Learner):
    def memory(self, setting):
        return np.zeros(1, int), 2

    @staticmethod
    def act(theta, memory, world, view, rng):
        arrivals, limit = memory
        return 0 if arrivals[0] < limit else 2

    @staticmethod
    def observe(theta, memory, world, view, rng):
        memory[0][0] += view.survived


class Idle(Prey):
    pass


class Misspelt(Planner):
    @staticmethod
    def rollout(theta, world, view, rng):
        return 0


class Uncompilable(Prey):
    @staticmethod
    def act(theta, memory, world, view, rng):
        return view.goal


class Homing(Planner):
    action: int = param("the only one that its rollouts take", default=0)

    @staticmethod
    def roll_out(theta, world, view, rng):
        return theta.action

    @staticmethod
    def hunt(theta, world, view, rng):
        return 4


class Stalker(Terrestrial):
    lazy: float = param("chance of standing still", default=0.0)

    @staticmethod
    def hunt(theta, world, view, rng):
        return 4 if random.uniform(rng) < theta.lazy else toward(world, view.cell, view.guess)
"""
OWN = "--config-dir conf backend.workers=1"


@pytest.fixture(autouse=True)
def animals(in_a_scratch_folder):
    Path("animals.py").write_text(ANIMALS)
    for group, name, base in [
        ("agent", "Walker", None),
        ("agent", "Westward", "direct"),
        ("agent", "Tiring", None),
        ("agent", "Idle", None),
        ("agent", "Uncompilable", None),
        ("agent", "Homing", "planner"),
        ("env", "Stalker", "terrestrial"),
    ]:
        Path("conf", group).mkdir(parents=True, exist_ok=True)
        defaults = f"defaults: [{base}, _self_]\n" if base else ""
        Path("conf", group, f"{name.lower()}.yaml").write_text(
            f"{defaults}_target_: animals.{name}\n"
        )


@pytest.mark.long
def test_an_own_prey_meets_the_same_worlds_with_a_fresh_memory_and_is_replayed_on_request():
    rows = sweep(f"{OWN} agent=walker,direct env.map=0,1 env.spawn=0,1 replicates=50")
    own, packaged = (
        rows[rows["agent"] == name].sort_values(["env.map", "env.spawn", "replicate"])
        for name in ("walker", "direct")
    )
    columns = ["prey_path", "predator_path", "predator_x", "discounted_return"]
    assert own[columns].to_numpy().tolist() == packaged[columns].to_numpy().tolist()

    row = own.iloc[0]
    command = f"replay out {row['cell_id']} 0 --to own.gif"
    assert "animals.Walker" in cli(command, code=2) and not Path("own.gif").exists()
    cli(f"{command} --run-code", env={})
    assert Image.open("own.gif").n_frames == row["steps"] + 1


@pytest.mark.long
def test_a_subclass_of_a_packaged_prey_runs_its_own_act_and_sees_only_what_is_in_view():
    rows = sweep(
        f"{OWN} agent=westward env=aquatic env.visual_range=1,null env.max_steps=2 replicates=1"
    )
    assert dict(zip(rows["env.visual_range"].isna(), rows["prey_path"], strict=True)) == {
        True: "WW",
        False: "EE",
    }


@pytest.mark.full
def test_draws_from_numpys_global_generator_belong_to_their_replicate():
    grid = f"{OWN} agent=westward env=aquatic env.max_steps=20"
    sweep(f"{grid} replicates=3", "resumed")
    resumed, whole = (sweep(f"{grid} replicates=6", out)["prey_path"] for out in ("resumed", "all"))
    assert list(resumed) == list(whole) and whole.nunique() == 6


@pytest.mark.long
def test_a_learner_keeps_its_memory_within_a_replicate_only():
    Path("map.txt").write_text("G#.\n.#.\nS#.")
    world = "env.layout=map.txt env.predator_start=[2,0]"
    rows = sweep(f"{OWN} agent=tiring agent.episodes=5 {world} replicates=20")
    assert set(rows["survived"]) == {2 / 5}


@pytest.mark.parametrize(
    ("overrides", "code", "message"),
    [
        ("agent=walker agent.wrong_turn=2", 1, "must return 0, 1, 2 or 3"),
        ("agent=walker agent.margin=225", 1, "outside an array"),
        ("agent=uncompilable", 1, "`return view.goal`"),
        ("agent=animals.Misspelt", 2, "did you mean roll_out?"),
        ("agent=walker agent.wrong_turn=-2", 1, "Walker writes into theta"),
        ("agent=idle", 2, "has no act method"),
        ("agent=optimal env=stalker env.entropy=0", 2, "solved for the packaged predator"),
    ],
)
def test_a_faulty_animal_gets_a_clear_message(overrides, code, message):
    assert message in cli(f"sweep {OWN} {overrides} replicates=1 out=out", code=code)


class NorthFirst(World):
    def neighbours(self, cell):
        return World.neighbours(self, cell)[::-1]


@pytest.mark.long
def test_an_own_predator_against_the_forward_pass():
    rows = ["...G...", ".......", ".##..#.", ".......", "..#....", "....#..", "...S..."]
    Path("map.txt").write_text("\n".join(rows))
    found = sweep(
        f"{OWN} agent=direct env=stalker env.lazy=0,1 env.layout=map.txt "
        "env.predator_start=[0,3] replicates=20000"
    )
    exact = NorthFirst(rows, chase=1, ties="fixed").survival(
        maps.GridMap(rows).shortest_path, [(0, 3)]
    )
    assert 0.05 < exact < 0.95
    assert_mean(found.loc[found["env.lazy"] == 0, "survived"], exact)
    assert np.all(found.loc[found["env.lazy"] == 1, "predator_path"] == "." * 12)

    rules = {"lingers": True, "sprints_when_lost": False}
    found = sweep(
        f"{OWN} agent=direct env=stalker env.layout=map.txt env.predator_start=[0,3] "
        "env.predator.lingers=true env.predator.sprints_when_lost=false env.safe_goal=false "
        "replicates=20000",
        "switched",
    )
    world = NorthFirst(rows, chase=1, ties="fixed", safe_goal=False, **rules)
    assert_mean(found["survived"], world.survival(maps.GridMap(rows).shortest_path, [(0, 3)]))


def searched(overrides, out):
    """Episodes of one move."""
    return sweep(f"{OWN} env.layout=map.txt env.max_steps=1 replicates=30 {overrides}", out)


@pytest.mark.long
def test_a_planner_imagines_its_own_rollouts_and_predator():
    """One simulation: a forced step north, and then the rollout, beside a predator that sleeps."""
    Path("map.txt").write_text("G#\n.#\n..\n.#\nS#")
    search = "agent=homing agent.simulations=1 agent.max_depth=9 env.predator_start=[1,2]"
    rows = searched(f"{search} agent.action=0,3", "out")
    turns = rows.groupby("agent.action")["simulated_steps"].agg(set)
    assert turns.to_dict() == {0: {4}, 3: {9}}  # to the goal; against the wall
    failing = f"sweep {OWN} env.layout=map.txt {search} agent.action=7 replicates=1 out=bad"
    assert "must return 0, 1, 2 or 3" in cli(failing, code=1)


@pytest.mark.full
def test_a_planner_imagines_the_real_predator_unless_it_believes_in_another():
    """A sure chaser, two cells off, ends every simulation in its first turn."""
    Path("map.txt").write_text("G\n.\n.\n.\n.\nS")
    world = "env.predator_start=[0,3] agent.simulations=20 env.predator.chase=1"
    believing = f"{world} env.predator.sprint=0 agent.believes.predator.sprint=null,1"
    rows = searched(believing, "sprint")
    is_wrong = rows["agent.believes.predator.sprint"].notna()
    assert set(rows["simulated_steps"][is_wrong]) == {20} and not rows["caught"].any()
    assert rows["simulated_steps"][~is_wrong].min() > 20

    world += " env=stalker env.lazy=1 env.predator.sprint=1 agent.believes.own_predator=true,false"
    turns = searched(world, "own").groupby("agent.believes.own_predator")["simulated_steps"].min()
    assert turns[False] == 20 < turns[True]
