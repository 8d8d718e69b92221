"""Print every speed figure beside its peer and its target.

    python benchmarks/run.py [SUITE ...]

Run it on an idle machine. Times are CPU times unless they say "wall".
DECISIONSIM_BASELINE names a checkout of release 0.1.0, which then runs beside each command it has.
"""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).absolute().parent
SUITES = (
    "planner",
    "policies",
    "runner",
    "million",
    "apps",
    "search",
    "programs",
    "checks",
    "features",
    "fitting",
    "posterior",
    "calibration",
    "diffusion",
    "simulators",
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
    if baseline := os.environ.get("DECISIONSIM_BASELINE"):
        os.environ["DECISIONSIM_BASELINE"] = os.path.abspath(baseline)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in a worker; idle threads spin
    print(f"{processor()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for suite in chosen:
        print(f"\n{suite}")
        began = os.times()
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            for what, ours, beside in importlib.import_module(f"suite_{suite}").figures():
                print(f"  {what:<58} {ours:<34} {beside}", flush=True)
            os.chdir(HERE)
        print(f"  (this suite took {sum(os.times()[:4]) - sum(began[:4]):.0f} s)")
