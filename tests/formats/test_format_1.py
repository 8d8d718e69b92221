"""Folders that release 0.1.0 wrote. Identities and streams are part of their format."""

import shutil
from pathlib import Path

import pytest
from support import cli, edit, rows, status

import decisionsim

HERE = Path(__file__).parent
GRIDS = {
    "coins": "task=coins task.tosses=10,100",
    "beads": "task=beads agent.gamma=0.55,0.99",
    "food": "task=food env.grid_size=6",
    "gridworld": "agent=direct env.entropy=0.3",
    "foraging": (
        "task=foraging agent=mvt env=participants env.data=example env.participant=simulated_td_1"
    ),
}


@pytest.fixture
def old():
    shutil.copytree(HERE / "format_1_mixed", "old")
    shutil.copytree(HERE / "conf", "conf")
    shutil.copy(HERE / "lab.py", ".")
    return rows("old")


def test_the_planners_folder_opens():
    found = decisionsim.load(HERE / "format_1").to_pandas()
    assert len(found) == 8
    assert found.groupby("agent")["steps"].sum().round(6).to_dict() == {
        "habit": 62.34,
        "planner": 42.0,
    }


def test_unchanged_work_is_found_and_not_computed_again(old):
    assert len(old) == 19 and old["heads"].sum() == 178
    edit("lab.py", "Count heads.", "Count them.")
    for grid in GRIDS.values():
        assert "nothing was missing" in cli(f"sweep -m -cd conf {grid} replicates=3 out=old")
    assert list(rows("old")["cell_id"].sort_values()) == list(old["cell_id"].sort_values())
    assert rows("old").groupby("task")["heads"].sum()["coins"] == 178
    edit("lab.py", "0.5", "1")
    assert "computed 3 " in cli("sweep -cd conf task=coins replicates=3 out=old")
    assert rows("old")["heads"].sum() == 30 and status("old")["superseded"] == 2


@pytest.mark.long
@pytest.mark.parametrize("task", GRIDS)
def test_the_same_command_gives_the_same_rows_today(old, task):
    cli(f"sweep -m -cd conf {GRIDS[task]} replicates=3 backend.workers=1 out=new")
    then, now = old[old["task"] == task.replace("coins", "toss")], rows("new")
    outputs = [name for name in now.columns[now.columns.get_loc("replicate") :] if name in then]
    assert len(outputs) > 1
    assert then[outputs].reset_index(drop=True).astype(now[outputs].dtypes).equals(now[outputs])


@pytest.mark.long
def test_a_planner_that_draws_otherwise_supersedes_its_old_rows():
    shutil.copytree(HERE / "format_1", "old")
    cli("sweep agent=planner agent.simulations=20 replicates=1 out=old")
    assert (status("old")["planned"], status("old")["superseded"]) == (1, 4)  # with its library
