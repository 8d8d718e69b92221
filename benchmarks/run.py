"""Print every speed figure beside its peer and its target.

    python benchmarks/run.py [SUITE ...]

Run it on an idle machine. Times are CPU times unless they say "wall".
"""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

SUITES = (
    "planner",
    "runner",
    "apps",
    "fitting",
    "foraging",
    "impulsivity",
    "food",
    "clusters",
    "takeover",
    "precision",
    "results",
    "scaling",
)


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next(
        (x.partition(": ")[2] for x in lines if x.startswith("model name")), platform.machine()
    )


if __name__ == "__main__":
    chosen = sys.argv[1:] or SUITES
    if unknown := set(chosen) - set(SUITES):
        sys.exit(f"no suite is called {unknown.pop()}: choose from {', '.join(SUITES)}")
    print(f"{processor()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for suite in chosen:
        print(f"\n{suite}")
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            for what, ours, beside in importlib.import_module(f"suite_{suite}").figures():
                print(f"  {what:<58} {ours:<34} {beside}", flush=True)
            os.chdir(Path(__file__).parent)
