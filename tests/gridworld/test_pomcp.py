"""Our planner, and the solved game that guides it."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from naive_gridworld import World
from support import cell_of, compute, plan, sweep

from decisionsim import InputError
from decisionsim.tasks.gridworld import induction, play
from decisionsim.testing import check_task

pytestmark = pytest.mark.long
ROOM = ["..G..", ".#...", "...#.", ".....", "..S.."]


@pytest.mark.parametrize("predator", [{}, {"chase": 0.3, "pounce": True, "ties": "fixed"}])
def test_the_solved_game_against_a_recursive_reference(predator):
    Path("room.txt").write_text("\n".join(ROOM))
    settings = " ".join(f"env.predator.{key}={value}" for key, value in predator.items())
    cell = cell_of(f"agent=pomcp env.layout=room.txt env.spawn_exclusion=0 {settings}")
    world = World(ROOM, omniscient=True, **predator)

    @cache
    def value(prey, hunter, turns):
        def outcome(moved, result):
            if isinstance(result, str):
                return {"caught": -100, "survived": 1000}[result]
            return 0.95 * value(moved, result[0], turns - 1) if turns > 1 else 0

        return -1 + max(
            sum(
                p * outcome(moved, result) for result, p in world.turn(moved, hunter, moved).items()
            )
            for moved in world.neighbours(prey)
        )

    found = induction.best_returns(cell.inputs["map"], cell.env.predator, cell.env.reward, 0.95, 8)
    for prey in world.free - {world.goal}:
        for hunter in world.free - {prey}:
            at = 5 * prey[1] + prey[0], 5 * hunter[1] + hunter[0]
            assert found.before[at] == pytest.approx(value(prey, hunter, 8), abs=1e-3)


def test_it_never_reads_the_true_state(monkeypatch):
    """With one agent stream, unseen predators in different places get the same first moves."""
    cell = cell_of("agent=pomcp env=aquatic env.visual_range=1 agent.simulations=5 env.max_steps=3")
    moves = []
    for spawn in (224, 210):
        monkeypatch.setattr(play, "spawn_of", lambda _, spawn=spawn: spawn)
        moves.append(play.paths(*play.play(cell, range(40), ()).log)[0])
    assert moves[0] == moves[1] and len(set(moves[0])) > 1


def test_it_walks_a_winding_way_that_it_cannot_see_to_be_safe():
    rows = ["G....", "####.", ".....", ".####", "....S"]
    Path("map.txt").write_text("\n".join(row + "#." for row in rows))
    found = compute("agent=pomcp env.layout=map.txt env.predator_start=[6,0]", 10)
    assert np.all(found["survived"]) and np.median(found["steps"]) <= 20


def test_it_is_near_the_optimum_in_the_open_and_ahead_of_blind_walking_in_clutter():
    """The agents meet the same trials, so the gap to ``optimal`` has a small error."""
    budget = "agent.simulations=100"
    rows = sweep(
        f"agent=pomcp,optimal {budget} env.entropy=0 env.spawn=range(179) replicates=6", "open"
    )
    survival = rows.groupby("agent")["survived"].mean()
    assert survival["pomcp"] > survival["optimal"] - 0.02
    grid = "env.entropy=0.2,0.5,0.8 env.map=range(4) env.spawn=range(5) replicates=5"
    rows = sweep(f"agent=pomcp,direct {budget} {grid}", "clutter")
    survival = rows.pivot_table("survived", "env.entropy", "agent")
    assert (survival["pomcp"] > survival["direct"] + 0.05).all()


def test_a_map_too_large_to_solve_is_refused():
    with pytest.raises(InputError, match="at most 1,600 cells"):
        plan("agent=pomcp env.size=41")


def test_a_replicate_depends_on_its_cell_and_number_alone():
    check_task("agent=pomcp agent.simulations=20 env.map=0,1 env.visual_range=2 backend.workers=1")
