"""The default planner on maps with no danger, and the priors of the experiments."""

from pathlib import Path

import numpy as np
import pytest
from support import compute, planned, sweep

CORRIDOR = ["G", ".", ".", ".", ".", "S"]
SAFE = {
    "a dead end behind": [*CORRIDOR, ".", ".", "."],
    "a long corridor": ["G", *"." * 20, "S"],
    "a junction": ["G......", "###.###", "###.###", "###S###"],
    "a room": ["..G..", ".....", ".....", ".....", ".....", "..S.."],
    "a hall": ["#G#", "#.#", "#.#", "...", "...", "...", "#.#", "#.#", "#S#"],
}


def walled_off(rows):
    """Overrides for ``rows``, beside a closed shaft that holds the predator."""
    Path("map.txt").write_text("\n".join(row + "#." for row in rows))
    return f"env.layout=map.txt env.predator_start=[{len(rows[0]) + 1},0]"


@pytest.mark.parametrize("budget", [100, 1000])
def test_the_planner_takes_five_steps_down_a_corridor(budget):
    rows = compute(f"{walled_off(CORRIDOR)} agent.simulations={budget}", 10)
    assert rows["prey_path"] == ["NNNNN"] * 10


@pytest.mark.parametrize("budget", [100, 1000])
@pytest.mark.parametrize("name", SAFE)
def test_the_planner_arrives_on_other_safe_maps(name, budget):
    rows = compute(f"{walled_off(SAFE[name])} agent.simulations={budget}", 10)
    assert np.all(rows["survived"]) and max(rows["steps"]) < 50


@pytest.mark.long
def test_habits_and_hybrids_have_a_library_and_arrive():
    rows = sweep(f"{walled_off(CORRIDOR)} agent=habit,hybrid agent.episodes=3 replicates=1")
    assert rows[["survived", "steps"]].to_numpy().tolist() == [[1, 5], [1, 5]]


@pytest.mark.parametrize(
    ("experiment", "visits"),
    [
        ("mugan_aquatic", 10),
        ("mugan_terrestrial", 1),
        ("mugan_hybrid", 1),
        ("mugan_short_sight", 1),
        ("mugan_rule_by_rule", 1),
        ("mugan_hybrid_readings", 1),
        ("gridworld_baselines", 1),
        ("mugan_as_written", 0),
    ],
)
def test_experiments_set_the_authors_priors(experiment, visits):
    one_map = "" if experiment == "mugan_aquatic" else "env.map=0"
    cells = planned(f"+experiment={experiment} env.spawn=0 {one_map}")
    cells = [cell for cell in cells if cell.get("agent") != "pomcp"]
    found = {value for cell in cells for key, value in cell.items() if "prior_visits" in key}
    assert found == {visits}
