import sys
from pathlib import Path

from timing import against_release, command, cpu, files, measure, plan

MANY = "task=beads task.exact=true env.q=range(0.5,1,0.0005) env.c_draw=range(0,1,0.01)"
WORLDS = (
    "agent.simulations=1 env.size=7 env.spawn_exclusion=1 env.max_steps=1 env.entropy=0.3 "
    "env.map=range(1000) env.spawn=range(100) replicates=1"
)
SMALL = {
    "gridworld": "agent.simulations=10,100 env.map=0,1",
    "beads": "task=beads task.exact=true,false env.q=0.6,0.7",
}
BUSY = "env.entropy=0.5 env.map=range(20) env.spawn=range(5) agent.simulations=1000 replicates=40"
HYDRA_CELLS = 100
HYDRA_APP = """
import hydra
@hydra.main(version_base=None)
def main(cfg): pass
main()
"""


def figures():
    for task, grid in SMALL.items():
        against_release("", f"sweep -m {grid} out=warm/FOLDER")  # to compile
        line = f"sweep -m {grid} out={task}/FOLDER"
        yield against_release(f"a small warm sweep of {task}", line, "1 s", repeats=3)
    Path("app.py").write_text(HYDRA_APP)
    stock = measure([sys.executable, "app.py", "-m", f"+x=range({HYDRA_CELLS})"], stderr=-3)
    hours = stock.cpu / HYDRA_CELLS * 100_000 / 3600
    yield "100,000 cells: plan", f"{cpu(lambda: plan(MANY))[0]:.1f} s", "goal: 3 s"
    line = f"sweep -m {MANY} backend.workers=1 out=FOLDER"
    goal = f"30 s, 500 MB; Hydra: {hours:.1f} h, from {HYDRA_CELLS} cells"
    yield against_release("  plan, run and store", line, goal)
    yield "  files", str(files("ours")), "goal: under 100"
    yield against_release("  repeat the finished command", line, "5 s")
    yield against_release("  aggregate", "aggregate FOLDER")
    line = f"sweep -m {WORLDS} backend.workers=1 out=worlds/FOLDER"
    yield against_release("100,000 gridworld cells, each its own environment", line, "as 0.1.0")
    one, two = (command(f"sweep -m {BUSY} backend.workers={n} out=busy{n}").wall for n in (1, 2))
    yield (
        "two workers against one",
        f"{one / two:.2f} ({one:.0f} s and {two:.0f} s wall)",
        "goal: at least 1.9",
    )
