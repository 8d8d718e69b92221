"""A Slurm sweep with a dead and a slow task, and a task's file operations. Replicates sleep.

It needs the throwaway cluster of .ci/slurm-sandbox, and strace.
"""

import os
import re
import sys
import time
from pathlib import Path

import psutil
from timing import command

import decisionsim
from decisionsim.backends.slurm.work_stealing import POLL_SECONDS, watched_by

TOY = f"sweep -m --config-dir {Path(__file__).parents[1] / 'tests/toy/conf'} task=toy"
SECONDS, REPLICATES, KILLED_AFTER = 0.1, 4000, 20
OPERATION_SECONDS, TASKS = 0.002, 10_000
STEADY = 40, 100


def submit(name, grid, lines, launcher=""):
    python = Path(f"{name}.sh").absolute()
    python.write_text(f'#!/bin/bash\n{lines}\nexec {launcher} {sys.executable} "$@"\n')
    python.chmod(0o755)
    command(f"{TOY} {grid} backend=slurm backend.python={python} out={name}")


def takeover():
    """Times run from the submission to the last replicate. The dead task never comes back."""
    log = Path("calls").absolute()
    lines = f"""((SLURM_RESTART_COUNT)) && exit 1
export TOY_LOG={log} TOY_NODE=$SLURM_ARRAY_TASK_ID TOY_SECONDS={SECONDS}
((TOY_NODE != 1)) || TOY_SECONDS={10 * SECONDS}"""
    grid = f"env.site=range(10) replicates={REPLICATES // 10}"
    four = "backend.array_size=4 \"backend.sbatch=['--partition=main,threads']\""
    submit("takeover", f"{grid} {four}", lines)
    began = time.time()
    time.sleep(KILLED_AFTER)
    worker = next(x.split()[1] for x in log.read_text().splitlines() if x.endswith(" 0"))
    psutil.Process(int(worker)).parent().kill()
    command("status takeover --wait")
    command(f"{TOY} {grid} out=local")
    assert decisionsim.load("takeover").equals(decisionsim.load("local"))
    ideal = (SECONDS * REPLICATES - KILLED_AFTER) / 2.1
    computed = sum(int(line.split()[0]) for line in log.read_text().splitlines())
    return log.stat().st_mtime - began, ideal, computed / REPLICATES - 1


def operations(name):
    """The times of a task's system calls on names in its folder, listings and syncs included."""
    place = str(Path(name).absolute())
    lines = Path(f"{name}.trace").read_text().splitlines()
    return [float(x.split()[1]) for x in lines if re.search(rf'["<]({place}/|/proc/self/fd/)', x)]


def file_operations():
    """Of a whole short task, with its start, 32 chunks and end; and in a second of a long one."""
    for name, replicates in (("short", 640), ("long", 1_000_000)):
        trace = "strace -DD -f --seccomp-bpf -ttt -y -e trace=%file,getdents64,fsync"
        trace += f" -o {Path(name).absolute()}.trace"
        grid = f"replicates={replicates} backend.array_size=1"
        submit(name, grid, f"export TOY_SECONDS={SECONDS}", trace)
    time.sleep(STEADY[1] + 15)
    command("cancel long")
    command("status short --wait")
    times = operations("long")
    steady = sum(STEADY[0] <= each - times[0] < STEADY[1] for each in times)
    return len(operations("short")), steady / (STEADY[1] - STEADY[0])


def figures():
    if "SLURM_CONF" not in os.environ:
        yield "Slurm", "not run: SLURM_CONF is not set", ""
        return
    took, ideal, twice = takeover()
    yield (
        "four tasks, one killed and one ten times slower",
        f"{took:.0f} s, {took / ideal:.2f} times the ideal",
        "target: 1.3",
    )
    yield "work done twice", f"{100 * twice:.1f} %", "target: 10 %"
    fixed, rate = file_operations()
    yield "a task's file operations", f"{fixed:,}, and {rate:.2f} a second", ""
    searching = 3 * len(watched_by(0, TASKS)) / POLL_SECONDS[1]  # a listing takes three calls
    hourly = fixed + 3600 * rate + 360 * searching
    yield (
        f"projected: {TASKS:,} tasks of an hour, each looking for work in its last tenth",
        f"{100 * hourly * OPERATION_SECONDS / 3600:.2f} % of a task's time at 2 ms an operation",
        f"{TASKS * hourly / 3600:,.0f} operations a second in all",
    )
