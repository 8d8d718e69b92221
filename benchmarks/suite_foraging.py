import os
from pathlib import Path

from timing import command

FIT = "sweep -m task=foraging_fit agent=adaptive,mvt_learn,td"


def figures():
    command(f"{FIT} env.data=example task.candidates=2 out=warm")
    data = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", ""), "foraging", "digs.csv")
    what, scale = "116 participants", 1
    if not data.exists():
        what, scale, data = "116 participants, scaled up from the 12 simulated", 116 / 12, "example"
    for visits in ("participant", "clock"):
        cost = command(f"{FIT} env.data={data} env.visits={visits} out={visits}")
        yield (
            f"{what}, 3 models, {visits}",
            f"{scale * cost.cpu:.0f} s, {cost.largest:.0f} MB a worker",
            "target: 150 s, 500 MB",
        )
