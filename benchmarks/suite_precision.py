"""Running to a precision: the saving, and whether intervals still cover the truth."""

import numpy as np
from timing import command

import decisionsim

SEEDS = 1000


def summary(folder, output, by):
    table = decisionsim.summarise(folder, by).to_pandas()
    return table[table["output"] == output].set_index(by)


def figures():
    # Survival along a fixed path differs widely from spawn to spawn.
    grid = "agent=direct env.entropy=0,0.5 env.spawn=range(100)"
    command(
        f"sweep -m {grid} precision.output=survived precision.width=0.05 replicates=16 out=adaptive"
    )
    cells = summary("adaptive", "survived", ["env.entropy", "env.spawn"])
    widest = (cells["high"] - cells["low"]).max()
    fixed = int(np.ceil(1.96**2 / widest**2 - 1.96**2))  # Wilson's width at a chance of a half
    saving = f"{100 * (1 - cells['n'].mean() / fixed):.0f} % fewer replicates"
    yield f"200 cells to a width of {widest:.3f}", saving, f"fixed: {fixed:,} a cell"

    cases = {
        "a proportion": (
            "agent=direct env.entropy=0 env.predator_start=[2,10],[0,0]",
            "survived",
            0.05,
            "env.predator_start",
        ),
        "a skewed mean": (
            "task=discounting env.n_trials=5 agent.gamma=0.6,0.99",
            "mean_reward",
            20,
            "agent.gamma",
        ),
    }
    truth = {"[2,10]": 0.241498, "[0,0]": 0.927830, 0.6: 93.909643, 0.99: 159.309259}
    for name, (grid, output, width, axis) in cases.items():
        precise = f"precision.output={output} precision.width={width} replicates=16"
        command(f"sweep -m {grid} seed=range({SEEDS}) {precise} out={output}")
        found = summary(output, output, [axis, "seed"])
        true = found.index.get_level_values(0).map(truth).to_numpy(float)
        covered = ((found["low"] <= true) & (true <= found["high"])).mean()
        yield (
            f"coverage for {name}, {len(found):,} cells",
            f"{100 * covered:.1f} %",
            "nominal: 95 %",
        )
