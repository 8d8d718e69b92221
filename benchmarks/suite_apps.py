import sys
from pathlib import Path

from timing import command, files, measure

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
    "model.py": "def simulate(rng, rate=0.5):\n    return {'hits': rng.binomial(10, rate)}",
}


def figures():
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    ours = command(f"sweep -m --app train.py {GRID} backend.workers=2 out=ours")
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=theirs"]
    theirs = measure([sys.executable, "train.py", "-m", *GRID.split(), *launcher])
    yield "1,000 cells of a Hydra app", str(ours), f"Hydra's joblib launcher: {theirs}"
    yield "  the ratio of CPU times", f"{theirs.cpu / ours.cpu:.1f}", "target: 10"
    yield "  files", str(files("ours")), f"Hydra: {files('theirs'):,}"
    plain = "sweep -m task=model.simulate task.rate=range(0,1,0.001) replicates=100"
    yield "100,000 replicates of a plain function", str(command(plain)), ""
