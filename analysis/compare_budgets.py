"""Test whether the planner's highest budget beats its lowest, paired by map.

python analysis/compare_budgets.py runs/demo
"""

import sys

import decisionsim

folder = sys.argv[1]
budgets = decisionsim.load(folder, columns=["agent.simulations"], filter={"agent": "planner"})[0]
low, *_, high = sorted(budgets.unique().to_pylist())
result = decisionsim.compare(
    folder,
    "survived",
    {"agent": "planner", "agent.simulations": high},
    {"agent": "planner", "agent.simulations": low},
)
print(f"Survival at {high} simulations minus that at {low}:")
print(result.to_pandas().round(3).to_string(index=False))
