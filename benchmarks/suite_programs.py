import shutil
from pathlib import Path

from timing import command, files, measure

COUNT = 10_000


def figures():
    program = shutil.which("echo")
    line = f"sweep -m --command '{program} {{x}}' x=range({COUNT}) backend.workers=2"
    ours = command(f"{line} out=ours")
    what = f"{COUNT:,} trivial commands"
    if not shutil.which("parallel"):
        yield what, str(ours), "GNU parallel is not installed"
        return
    Path("values").write_text("".join(f"{x}\n" for x in range(COUNT)))
    peer = ["parallel", "-j2", "--joblog", "jobs.tsv", program, "{}", "::::", "values"]
    theirs = measure(peer)
    yield what, str(ours), f"GNU parallel with a job log: {theirs}"
    yield "  the ratio of CPU times", f"{theirs.cpu / ours.cpu:.1f}", "goal: 2"
    bare = measure(["xargs", "-P2", "-n1", "-a", "values", program])
    yield "  the programs alone", str(bare), "under xargs, which records nothing"
    yield "  files", str(files("ours")), ""
