"""Which way do surviving prey set off, and how long do they take? Works on single episodes.

python analysis/escape_routes.py runs/demo
"""

import sys

import decisionsim

columns = ["env.entropy", "steps", "prey_path"]
episodes = decisionsim.load(
    sys.argv[1], columns=columns, filter={"outcome": "survived"}
).to_pandas()
episodes["north_first"] = episodes["prey_path"].str.startswith("N")
by_clutter = episodes.groupby("env.entropy")
table = by_clutter.agg(
    escapes=("steps", "size"), turns=("steps", "median"), north_first=("north_first", "mean")
)
print(table.round(2).to_string())
