import sys
from pathlib import Path

from timing import against_release, command, files, measure

GRID = "db=small,large lr=range(0,500)"
FILES = {
    "train.py": """
import hydra

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    return cfg.lr * cfg.steps

if __name__ == "__main__":
    main()
""",
    "conf/config.yaml": "defaults: [db: small, _self_]\nlr: 1\nsteps: ${db.size}",
    "conf/db/small.yaml": "size: 10",
    "conf/db/large.yaml": "size: 100",
    "own/task/toss.yaml": "_target_: model.toss",
    "model.py": """
from typing import NamedTuple

class Result(NamedTuple):
    heads: int

def toss(rng, rate: float = 0.5, tosses: int = 10) -> Result:
    return Result(rng.binomial(tosses, rate))
""",
}


def figures():
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    ours = command(f"sweep -m --app train.py {GRID} backend.workers=2 out=ours")
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=theirs"]
    theirs = measure([sys.executable, "train.py", "-m", *GRID.split(), *launcher])
    yield "1,000 cells of a Hydra app", str(ours), f"Hydra's joblib launcher: {theirs}"
    yield "  the ratio of CPU times", f"{theirs.cpu / ours.cpu:.1f}", "goal: 10"
    yield "  files", str(files("ours")), f"Hydra: {files('theirs'):,}"
    more = command(
        "sweep -m --app train.py db=small,large lr=range(5000) backend.workers=2 out=more"
    )
    yield "  10,000 cells", str(more), ""
    plain = "sweep -m --config-dir own task=toss task.rate=range(0,1,0.001) backend.workers=1"
    yield against_release(
        "a plain function: 1,000 cells of 100 replicates", f"{plain} replicates=100 out=few/FOLDER"
    )
    yield against_release(
        "  30,000 cells of one", f"{plain} task.tosses=range(30) replicates=1 out=many/FOLDER"
    )
