"""A search of a quick Hydra app, beside Hydra's Optuna sweeper.

That sweeper needs an older Optuna, and so an environment of its own. DECISIONSIM_OPTUNA_SWEEPER
names the Python of one that has hydra-optuna-sweeper, with hydra-core 1.3.
"""

import os
from pathlib import Path
from statistics import median

import yaml
from timing import command, files, measure

import decisionsim

SEEDS = range(10)
LEAST = 0.397887
FILES = {
    "branin.py": """
from math import cos, pi

import hydra

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    square = (cfg.y - 5.1 * cfg.x**2 / (4 * pi**2) + 5 * cfg.x / pi - 6) ** 2
    return square + 10 * (1 - 1 / (8 * pi)) * cos(cfg.x) + 10

if __name__ == "__main__":
    main()
""",
    "conf/config.yaml": """
defaults:
  - _self_
  - override hydra/sweeper: optuna
hydra:
  sweeper:
    n_trials: 500
    params:
      x: interval(-5, 10)
      y: interval(0, 15)
x: 0
y: 0
""",
}


def figures():
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    python, ours, theirs = os.environ.get("DECISIONSIM_OPTUNA_SWEEPER"), [], []
    for seed in SEEDS:
        seeded = f"hydra.sweeper.sampler.seed={seed}"
        cost = command(f"sweep -m --app branin.py {seeded} backend.workers=1 out=ours{seed}")
        ours.append((cost.cpu, decisionsim.winners(f"ours{seed}")["mean"][0].as_py() - LEAST))
        if python:
            cost = measure([python, "branin.py", "-m", seeded, f"hydra.sweep.dir=theirs{seed}"])
            found = yaml.safe_load(Path(f"theirs{seed}/optimization_results.yaml").read_text())
            theirs.append((cost.cpu, found["best_value"] - LEAST))
    cpu, gap = map(median, zip(*ours, strict=True))
    if not python:
        yield (
            "500 trials of a Hydra app",
            f"{cpu:.1f} s",
            "set DECISIONSIM_OPTUNA_SWEEPER to compare",
        )
        return
    their_cpu, their_gap = map(median, zip(*theirs, strict=True))
    yield "500 trials of a Hydra app", f"{cpu:.1f} s", f"Hydra's Optuna sweeper: {their_cpu:.1f} s"
    yield "  the ratio of CPU times", f"{their_cpu / cpu:.1f}", "goal: 5"
    yield "  above the minimum: median of ten seeds", f"{gap:.2g}", f"the sweeper: {their_gap:.2g}"
    yield "  files", str(files("ours0")), f"the sweeper: {files('theirs0'):,}"
