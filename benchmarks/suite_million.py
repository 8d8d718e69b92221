"""A million exact beads cells, which take microseconds each.

In the first grid, 1,000 agents meet 1,000 environments. In the second, each cell has an environment
of its own, as each cell of a plain function has its own arguments.
"""

from timing import against_release, command, released

BEADS = "sweep -m task=beads task.exact=true backend.workers=1"
CROSSED = f"{BEADS} env.q=range(0.5,1,0.0005) agent.gamma=range(0.5,1,0.0005)"
DISTINCT = f"{BEADS} env.q=range(0.5,1,0.0005) env.c_draw=range(0,1,0.001)"
SWEEP, AGGREGATE = "20 s, 500 MB", "5 s, 700 MB"


def figures():
    command(f"{BEADS} out=warm"), released(f"{BEADS} out=released_warm")  # to compile
    yield against_release("1,000 agents x 1,000 environments", f"{CROSSED} out=FOLDER", SWEEP)
    yield against_release("  aggregate", "aggregate FOLDER", AGGREGATE)
    yield "  status", str(command("status ours")), ""
    yield "a million environments", str(command(f"{DISTINCT} out=distinct")), f"goal: {SWEEP}"
    yield "  aggregate", str(command("aggregate distinct")), f"goal: {AGGREGATE}"
    for verb in ("status", "report"):
        yield f"  {verb}", str(command(f"{verb} distinct")), ""
