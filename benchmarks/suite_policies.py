"""What a CPU second buys: bounds beside SARSOP, and returns beside DESPOT and the best known.

DECISIONSIM_REFERENCE_DATA names a folder whose ``pomdp`` holds the standard files.
DECISIONSIM_SARSOP names SARSOP's program ``pomdpsol``.
DECISIONSIM_DESPOT names a folder with DESPOT's example programs ``tag`` and ``rock_sample``.
"""

import os
import re
import resource
import subprocess
from pathlib import Path

import numpy as np
from timing import cells, cpu

from decisionsim.solvers import solution
from decisionsim.tasks.pomdp.preparation import problems_of, tables_for

SARSOP_SECONDS, DESPOT_SECONDS, DESPOT_EPISODES = 30, 0.01, 200
BEST_KNOWN = {"4x3.95": 1.89, "cheese.95": 3.48, "network": 293, "Hallway": 1.01, "TagAvoid": -6.01}
ELEVEN = (
    "env=rocksample env.size=11 env.rock_x=[0,0,1,2,3,3,4,5,6,9,9] "
    "env.rock_y=[3,7,8,4,3,8,3,8,1,3,9]"
)
FOLDER = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", "")) / "pomdp"


def of_file(name):
    return f"env=pomdp_file env.path={FOLDER / name}.pomdp"


def output_of(*command):
    """What a program prints, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return printed.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def bounds():
    """Both sides leave out reading the file. Ours doubles its paths, and starts anew each time."""
    if not (program := os.environ.get("DECISIONSIM_SARSOP")):
        yield "bounds beside SARSOP", "skipped", "set DECISIONSIM_SARSOP"
        return
    for name in ("TagAvoid", "Hallway"):
        printed, _ = output_of(program, "--timeout", SARSOP_SECONDS, FOLDER / f"{name}.pomdp")
        rows = [row for row in map(str.split, printed.splitlines()) if len(row) == 8]
        seconds, _, _, theirs, *_ = map(float, [row for row in rows if row[0][0].isdigit()][-1])
        tables = tables_for(problems_of(cells(f"task=pomdp {of_file(name)}")[0])[0]).tables

        def lower_bound(paths, tables=tables):
            vectors = solution.solve(tables, 0.95, 1000, 1000, paths, exactly=False).vectors
            return (tables.start @ vectors.values[0, :, : vectors.sizes[0]]).max()

        lower_bound(1)
        for paths in 10 * 2 ** np.arange(10):
            took, ours = cpu(lambda paths=paths: lower_bound(paths))
            if ours >= theirs:
                break
        beside = (
            f"SARSOP: {theirs:.3f} in {seconds:.0f} s, so {seconds / took:.0f} times; target: 10"
        )
        yield f"{name}: lower bound", f"{ours:.3f} in {took:.2f} s", beside


def played(overrides, episodes):
    """The return with its error, and milliseconds a move. All set-up but compiling counts."""
    warm, cell = cells(f"task=pomdp {overrides} env.max_steps=91,90")
    warm.task.run(warm, range(1), ())
    took, rows = cpu(lambda: cell.task.run(cell, range(episodes), ()))
    returns = np.array(rows["discounted_return"])
    moves = np.sum(rows["steps"])
    if "trace.reward" in rows:  # a file's episode goes on after the catch, but DESPOT's ends there
        moves = sum(np.count_nonzero(each) for each in rows["trace.reward"])
    return f"{returns.mean():.2f} ± {returns.std() / episodes**0.5:.2f}", 1e3 * took / moves


def returns():
    for name, known in BEST_KNOWN.items():
        yield f"{name}: default return", played(of_file(name), 1000)[0], f"best known: {known}"


def beside_despot():
    folder = os.environ.get("DECISIONSIM_DESPOT")
    for name, overrides, episodes, program, *options in (
        ("Tag", f"{of_file('TagAvoid')} task.trace=true", 1000, "tag"),
        ("RockSample(11,11)", ELEVEN, 200, "rock_sample", "--size", 11, "--number", 11),
    ):
        (ours, ms), beside = played(overrides, episodes), "set DECISIONSIM_DESPOT"
        if folder:
            options += ["--timeout", DESPOT_SECONDS, "--runs", DESPOT_EPISODES, "--seed", 1]
            printed, took = output_of(Path(folder) / program, *options, "--silence")
            mean, error = map(float, re.findall(r"discounted .* = (\S+) \((\S+)\)", printed)[0])
            theirs = 1e3 * took / len(re.findall(r"Round \d+ Step", printed))
            beside = f"DESPOT: {mean:.2f} ± {error:.2f} at {theirs:.1f} ms; target: as much in half"
        yield f"{name}: default return", f"{ours} at {ms:.2f} ms a move", beside


def figures():
    if not FOLDER.is_dir():
        yield "the standard files", "skipped", "set DECISIONSIM_REFERENCE_DATA"
        return
    yield from bounds()
    yield from returns()
    yield from beside_despot()
