"""Write a folder of the present format. The fixtures of released formats stay as they are.

python tests/formats/write_format.py NEW_FOLDER

What format 3 added goes into a second folder, NEW_FOLDER_added.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from decisionsim.backends.slurm import records
from decisionsim.store.folder import Folder

PROJECT = Path(__file__).absolute().parent / "project_2"
WALK = "task=walks.walk task.start=start.txt replicates=3"
GRIDS = {
    "walks.walk": f"{WALK} task.steps=2,4 timeout=1m",
    "app": "--app app.py size=2,3",
    "beads": (
        "task=beads task.exact=true task.sequence=BO design=saltelli samples=2 "
        "'env.q=interval(0.6,0.9)'"
    ),
    "gridworld": (
        "agent=direct env.layout=maze.txt env.predator_start=[0,4] replicates=4 "
        "precision.output=survived precision.width=0.01 precision.max=8"
    ),
    "fit_check": "task=fit_check agent=wsls env.data=choices.csv replicates=2",
}
ADDED = (
    "task=bowl.depth 'task.x=interval(0,1)' design=search minimise=depth samples=8 replicates=1",
    "--command 'echo {n}' n=3,4 replicates=1",
    "task=fit agent=wsls env.data=drugs.csv task.pool=group task.chains=2 task.folds=0",
)


def python(line, code=0):
    assert subprocess.run([sys.executable, *shlex.split(line)]).returncode == code


def sweep(grid, code=0):
    python(f"-m decisionsim.sweep -m {grid} out=out", code)


def move_to(target):
    shutil.copytree("out", target, ignore=shutil.ignore_patterns("places", "opened", "running"))
    shutil.rmtree("out")


def write_added(target):
    for name in "bowl.py", "drugs.csv":
        shutil.copy(PROJECT.with_name(name), ".")
    for grid in ADDED:
        sweep(grid)
    move_to(target)


def write(target):
    Path("stride.txt").write_text("1")
    sweep(GRIDS["walks.walk"])  # the next edit supersedes it
    shutil.copy(PROJECT / "stride.txt", ".")
    python("script.py out")
    os.mkdir(".lab")  # hidden, as the walk lists its folder
    shutil.copy(PROJECT.with_name("checked.py"), ".lab")
    for gain, keys in ((1, ""), (2, "old_rows=keep")):  # since format 3
        Path(".gain").unlink(missing_ok=True)
        Path(".gain").symlink_to(str(gain))
        sweep(f"-cd .lab task=checked.timed replicates=2 {keys}")
    before = set(Path("out/shards").iterdir())
    sweep(GRIDS["app"])
    for shard in set(Path("out/shards").iterdir()) - before:
        os.truncate(shard, 100)  # to be set aside, and computed again
    for grid in GRIDS.values():
        sweep(grid)
    sweep(f"{WALK} task.steps=-1", code=1)
    sweep(f"{WALK} task.steps=9")
    python("-m decisionsim.drop out latest")
    python("-m decisionsim.aggregate out --summary-only")
    records.add(Folder("out"), "decisionsim-0a1b2c3d", "campus", ["backend=slurm"], remote=False)
    move_to(target)


if __name__ == "__main__":
    new = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sitecustomize.py").write_text(
            "import socket\nsocket.gethostname = lambda: 'laptop'"
        )
        os.environ["PYTHONPATH"] = f"{scratch}:{Path(__file__).absolute().parents[2]}"
        os.chdir(shutil.copytree(PROJECT, Path(scratch, "project")))
        write(new)
        write_added(f"{new}_added")
