import pomdp_peer
from timing import cells, cpu

SEARCHES, SIMULATIONS = 40, 5000


def figures():
    (case,) = cells(
        f"env.entropy=0 env.predator_start=[2,10] env.max_steps=1 agent.simulations={SIMULATIONS}"
    )
    case.task.run(case, range(1), ())
    ours, theirs = [], []
    for _ in range(8):  # in turns, so that both meet the same state of the machine
        ours.append(cpu(lambda: case.task.run(case, range(SEARCHES), ()))[0] / SEARCHES)
        theirs.append(cpu(lambda: pomdp_peer.search(SIMULATIONS))[0])
    yield (
        "peer case, simulations a second",
        f"{SIMULATIONS / min(ours):,.0f}",
        f"pomdp-py: {SIMULATIONS / min(theirs):,.0f}",
    )
    yield "  times pomdp-py", f"{min(theirs) / min(ours):.0f}", "target: at least 180"

    # An episode of every map at every budget; the whole grid has 250 for each of these.
    seconds = steps = 0
    grid = "env.entropy=range(0,1,0.1) env.map=range(20) agent.simulations=100,1000,5000"
    for cell in cells(grid):
        spent, rows = cpu(lambda cell=cell: cell.task.run(cell, range(1), ()))
        seconds, steps = seconds + spent, steps + rows["simulated_steps"].sum()
    yield (
        "terrestrial planner grid, projected core-hours",
        f"{250 * seconds / 3600:.2f}",
        "target: at most 2, then 1",
    )
    yield "  nanoseconds a simulated step", f"{1e9 * seconds / steps:.1f}", "target: 16"
