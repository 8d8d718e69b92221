import sys
from pathlib import Path

from timing import command, cpu, files, measure, plan

MANY = "task=beads task.exact=true env.q=range(0.5,1,0.0005) env.c_draw=range(0,1,0.01)"
BUSY = "env.entropy=0.5 env.map=range(20) env.spawn=range(5) agent.simulations=1000 replicates=40"
HYDRA_CELLS = 100
HYDRA_APP = """
import hydra
@hydra.main(version_base=None)
def main(cfg): pass
main()
"""


def figures():
    command("sweep -m task=gridworld,beads task.exact=true,false agent.simulations=10 out=warm")
    Path("app.py").write_text(HYDRA_APP)
    stock = measure([sys.executable, "app.py", "-m", f"+x=range({HYDRA_CELLS})"], stderr=-3)
    yield "100,000 cells: plan", f"{cpu(lambda: plan(MANY))[0]:.1f} s", "target: 3 s"
    hours = stock.cpu / HYDRA_CELLS * 100_000 / 3600
    yield (
        "  run and store",
        str(command(f"sweep -m {MANY} out=many")),
        f"target: 30 s, 500 MB; Hydra: {hours:.1f} h, from {HYDRA_CELLS} cells",
    )
    yield "  files", str(files("many")), "target: under 100"
    yield (
        "  repeat the finished command",
        f"{command(f'sweep -m {MANY} out=many').wall:.1f} s wall",
        "target: 5 s",
    )
    small = sorted(
        command(f"sweep -m agent.simulations=10,100 env.map=0,1 out=small{n}").wall
        for n in range(5)
    )
    yield "small warm sweep, median of 5", f"{small[2]:.2f} s wall", "target: 2 s"
    one, two = (command(f"sweep -m {BUSY} backend.workers={n} out=busy{n}").wall for n in (1, 2))
    yield (
        "two workers against one",
        f"{one / two:.2f} ({one:.0f} s and {two:.0f} s wall)",
        "target: at least 1.9",
    )
