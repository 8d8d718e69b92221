"""A folder of each format since 2, with each kind of thing that it stores."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from formats.write_format import GRIDS, PROJECT, WALK
from support import cli, edit, failed, rows, status

import decisionsim
from decisionsim.store.folder import FORMAT, Folder

HERE = Path(__file__).parent
COUNTS = {"walks.walk": 6, "die": 4, "app": 2, "beads": 4, "gridworld": 8, "fit_check": 2}

pytestmark = pytest.mark.filterwarnings("ignore:.*(Unfinished|older code)")


@pytest.fixture(params=range(2, FORMAT + 1))
def number(request):
    return request.param


@pytest.fixture
def old(number):
    shutil.copytree(HERE / f"format_{number}", "old")
    shutil.copytree(PROJECT, ".", dirs_exist_ok=True)
    return rows("old")


def test_every_format_has_a_fixture():
    for number in range(1, FORMAT + 1):
        marker = HERE / f"format_{number}" / "decisionsim.json"
        assert json.loads(marker.read_text()) == {"format": number}


def test_it_opens_whole(old, number):
    checked = {"checked.timed": 2} if number > 2 else {}
    assert old["task"].value_counts().to_dict() == COUNTS | checked
    state, more = status("old"), sum(checked.values())
    assert (state["planned"], state["done"], state["superseded"]) == (30 + more, 27 + more, 2)
    assert state["unrepeatable"] == {name: ["when"] for name in checked}
    assert ("kept by choice" in state["completeness"]) == bool(checked)
    assert failed("old") == [[0, 1, 2]] and "no way back" in state["failures"][0]["message"]
    assert state["rerun"] == ["backend=slurm"] and not state["damaged"]
    assert decisionsim.status("old", slowest=1)["slowest"][0]["peak_megabytes"] > 0
    origins = [each for shard in Folder("old").shards(verify=True) for each in shard.origins]
    assert {(each["release"], each["host"]) for each in origins} == {("0.2.0", "laptop")}

    walks = old[old["task"] == "walks.walk"].set_index(["cell_id", "replicate"]).sort_index()
    assert set(walks["stride"]) == {2} and set(walks["note"]) == {"ok"}
    paths = decisionsim.load("old", "path").to_pandas().groupby(["cell_id", "replicate"])["path"]
    assert list(paths.last()) == list(walks["end"]) == list(walks["end"].clip(10, 18))
    assert list(paths.size()) == list(walks["task.steps"])
    assert "walking 4" in cli("logs old")
    assert sorted(file.read_text() for file in decisionsim.files("old")) == ["size 2", "size 3"]
    indices = decisionsim.sobol_indices("old", "mean_reward")
    assert indices["mean"].to_pylist() == pytest.approx([1, 1])  # of the only axis
    assert len(decisionsim.load_maps("old")) == 1


def test_its_derived_files_and_its_dropped_plan_are_known(old, number):
    cli("drop old latest --undo")
    assert rows("old")["task.steps"].value_counts()[9] == 3
    edit("old/results/summary.csv", "walks.walk", "mine")
    assert "summary.csv" in cli("aggregate old --summary-only", code=2)
    shutil.copy(HERE / f"format_{number}/results/summary.csv", "old/results")
    cli("aggregate old --summary-only")


@pytest.mark.parametrize("number", range(3, FORMAT + 1))
def test_a_search_a_program_and_a_posterior_open_whole(number):
    shutil.copytree(HERE / f"format_{number}_added", "old")
    found = rows("old")
    assert found["task"].value_counts().to_dict() == {"bowl.depth": 11, "fit": 3, "echo": 2}
    assert sorted(found["value"].dropna()) == [3, 4]
    tried = found["task.x"].dropna()
    (winner,) = decisionsim.winners("old").to_pylist()
    assert winner["task.x"] == min(tried, key=lambda x: abs(x - 0.3)) and winner["n"] == 3
    assert sorted(float(x.read_text()) for x in decisionsim.files("old")) == sorted(tried)
    grids = decisionsim.load_array("old", "grid", filter={"task.x": winner["task.x"]})
    assert (grids.to_numpy() == winner["task.x"] * np.arange(6).reshape(2, 3)).all()
    draws = decisionsim.posterior("old").posterior
    assert draws["lapse"].shape == (2, 1000, 3)
    means = decisionsim.load("old", "effects")["mean"].to_pylist()
    assert list(draws["effects"].mean(("chain", "draw"))) == pytest.approx(means)


@pytest.mark.long
def test_unchanged_work_is_found_and_not_computed_again(old):
    for grid in GRIDS.values():
        assert "nothing was missing" in cli(f"sweep -m {grid} out=old")
    script = subprocess.run([sys.executable, "script.py", "old"], capture_output=True, text=True)
    assert "nothing was missing" in script.stdout, script.stderr
    assert sorted(rows("old")["cell_id"]) == sorted(old["cell_id"])

    Path("stride.txt").write_text("1")  # as it was for the superseded rows
    assert "nothing was missing" in cli(f"sweep -m {GRIDS['walks.walk']} out=old")
    assert set(rows("old")["stride"].dropna()) == {1}
    Path("stride.txt").write_text("3")
    assert "computed 3 " in cli(f"sweep {WALK} task.steps=2 backend.workers=1 out=old")


@pytest.mark.long
def test_the_same_command_gives_the_same_rows_today(old):
    cli(f"sweep -m {GRIDS['walks.walk']} backend.workers=1 out=new")
    then, now = (decisionsim.load(folder, "path").to_pandas() for folder in ("old", "new"))
    columns = ["task.steps", "replicate", "step", "path"]
    assert sorted(then[columns].to_numpy().tolist()) == sorted(now[columns].to_numpy().tolist())


@pytest.mark.long
def test_a_stored_script_and_app_still_run_from_the_folder_alone(old):
    Path("script.py").unlink(), Path("app.py").unlink()
    cli("resume old --all --to again backend=local", code=1)  # one plan always fails
    for task in ("die", "app"):
        then, now = (x[x["task"] == task].reset_index(drop=True) for x in (old, rows("again")))
        assert len(then) and then.dropna(axis=1).equals(now.dropna(axis=1))


@pytest.mark.long
def test_a_group_fit_by_empirical_bayes_opens_and_gives_way_to_a_posterior():
    """Release 0.2.0 wrote it: a fit, its check and its recovery, with these keys."""
    keys = "agent=wsls env.data=choices.csv task.pool=group env.by=drug replicates=2"
    shutil.copytree(HERE / "empirical_bayes", "old")
    shutil.copy(HERE / "drugs.csv", "choices.csv")
    assert "8.33 [8.26, 8.40]" in cli("aggregate old")
    assert "integrated BIC" in Path(decisionsim.report("old")).read_text()
    with pytest.raises(decisionsim.InputError, match="holds no posterior"):
        decisionsim.posterior("old")
    assert "drug[on - off] on lapse" in cli(f"sweep task=fit {keys} backend.workers=1 out=old")
    assert status("old")["superseded"] == 74 and rows("old")["loo"].notna().all()
