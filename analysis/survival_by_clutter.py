"""Plot survival against clutter from a gridworld sweep, with intervals across maps.

python analysis/survival_by_clutter.py runs/demo survival.png
"""

import sys

from matplotlib.figure import Figure

import decisionsim

folder, picture = sys.argv[1:]
summary = decisionsim.summarise(folder, by=["agent.simulations", "env.entropy"]).to_pandas()
survival = summary[summary["output"] == "survived"]

figure = Figure((4.5, 3.2), layout="constrained")
axis = figure.subplots()
for budget, rows in survival.groupby("agent.simulations"):
    axis.plot(rows["env.entropy"], 100 * rows["mean"], "o-", label=f"{budget:.0f}")
    axis.fill_between(rows["env.entropy"], 100 * rows["low"], 100 * rows["high"], alpha=0.15)
axis.set(xlabel="Clutter (entropy, bits)", ylabel="Survival (%)")
axis.legend(title="Simulations")
figure.savefig(picture, dpi=200)
print(
    survival[["agent.simulations", "env.entropy", "n", "mean", "low", "high"]].to_string(
        index=False
    )
)
