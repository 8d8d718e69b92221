"""POMCP against AI-Toolbox and pomdp-py, and the terrestrial grid against an earlier release.

DECISIONSIM_AITOOLBOX names a program that times AI-Toolbox's POMCP on the cases below, and prints a
line for each: gridworld, rocksample or tiger, and then its simulations a second.
DECISIONSIM_BASELINE names a checkout of the release to compare the grid with.
"""

import os
import subprocess
from itertools import count
from pathlib import Path

import numpy as np
import own_pomdps
import pomdp_peer
from timing import best, cells, command, cpu

import decisionsim
from decisionsim.contract.theta import theta_of
from decisionsim.kernels import random as draws
from decisionsim.kernels.jit import kernel
from decisionsim.solvers import belief, pomcp
from decisionsim.solvers.workspace import SearchSettings, new_planner
from decisionsim.tasks.pomdp import probes
from decisionsim.tasks.pomdp.adapter import ACTIONS, problem_of

SIMULATIONS = 5000
MAPS = 15, 18, 16, 4, 2, 6, 17, 7, 14, 3
"""Of each level's 20 maps, the one whose simulated steps are nearest to their mean."""
GRID = "cells=maps.csv env.spawn=range(5) agent.simulations=100,1000,5000 agent.prior_visits=1"
SMALL = "env.entropy=0.2,0.5 env.spawn=range(5) agent.prior_visits=1"


def gridworld_rate(searches, calls=1):
    """Every call has new replicates, so that the processor cannot learn their branches."""
    (case,) = cells(
        "env.entropy=0 env.predator_start=[2,10] env.max_steps=1 agent.prior_visits=10 "
        f"agent.simulations={SIMULATIONS}"
    )
    replicates = (range(first, first + searches) for first in count(0, searches))
    seconds = best(lambda: case.task.run(case, next(replicates), ()), 8, calls)
    return searches * SIMULATIONS / seconds


def pomdp_rate(env, depth, exploration, searches=10):
    """Fresh searches from the first belief, as the peer times them."""
    problem, thetas = problem_of(type(env)), theta_of(env, {**env.tables(), ACTIONS: env.actions})
    search, initial = pomcp.search_for(problem.model), problem.initial

    @kernel
    def repeat(thetas, planner, generators, times):
        rng = generators[0].rng
        belief.clear(planner)
        for _ in range(256):
            belief.add(planner, initial(thetas[0], rng))
        for _ in range(times):
            pomcp.forget(planner)
            search(thetas[0], planner, planner.status[0].max_depth, rng)

    settings = SearchSettings(
        env.actions, env.observations, SIMULATIONS, 256, depth, exploration, 0.95
    )
    planner = new_planner(settings, probes.first_state(initial, thetas))
    generators = np.zeros(1, draws.GENERATOR)
    return searches * SIMULATIONS / best(lambda: repeat(thetas, planner, generators, searches), 8)


def searches():
    peer = {}
    if program := os.environ.get("DECISIONSIM_AITOOLBOX"):
        lines = subprocess.run([program], capture_output=True, text=True, check=True).stdout
        peer = {name: float(rate) for name, rate, *_ in map(str.split, lines.splitlines())}
    (packaged,) = cells("task=pomdp env=rocksample env.guided=false")
    in_lanes = gridworld_rate(256)
    for what, case, ours, target in (
        ("the empty gridworld, many searches", "gridworld", in_lanes, 8),
        ("  one search", "gridworld", gridworld_rate(1, calls=10), 2),
        ("RockSample, a user's", "rocksample", pomdp_rate(own_pomdps.RockSample(), 90, 20), 2),
        ("  packaged", "rocksample", pomdp_rate(packaged.env, 90, 20), 4),
        ("Tiger, a user's", "tiger", pomdp_rate(own_pomdps.Tiger(), 20, 110), 4),
    ):
        beside = "AI-Toolbox: set DECISIONSIM_AITOOLBOX"
        if case in peer:
            beside = f"AI-Toolbox: {peer[case]:,.0f}, so {ours / peer[case]:.1f} times"
            beside += f"; target: {target}"
        yield f"{what}: simulations a second", f"{ours:,.0f}", beside
    theirs = SIMULATIONS / min(cpu(lambda: pomdp_peer.search(SIMULATIONS))[0] for _ in range(3))
    yield "the empty gridworld: times pomdp-py", f"{in_lanes / theirs:.0f}", f"it has {theirs:,.0f}"


def swept(name, overrides, **options):
    """The cost of a whole sweep with warm kernels, and its simulated steps."""
    command(f"sweep agent.simulations=2 out=warm_{name}", **options)
    cost = command(f"sweep -m {overrides} backend.workers=1 out={name}", **options)
    return cost, decisionsim.load(name)["simulated_steps"].to_numpy().sum()


def sweeps():
    """The release searches one episode at a time, so fewer replicates give its cost of a step."""
    rows = (f"{level / 10},{number}\n" for level, number in enumerate(MAPS))
    Path("maps.csv").write_text("env.entropy,env.map\n" + "".join(rows))
    for name, overrides, ours, theirs in (("small", SMALL, 20, 20), ("grid", GRID, 50, 10)):
        cost, steps = swept(name, f"{overrides} replicates={ours}")
        beside = "set DECISIONSIM_BASELINE"
        if baseline := os.environ.get("DECISIONSIM_BASELINE"):
            env = os.environ | {"PYTHONPATH": baseline}
            old, old_steps = swept(f"old_{name}", f"{overrides} replicates={theirs}", env=env)
            ratio = old.cpu / old_steps / (cost.cpu / steps)
            beside = f"baseline: {old.cpu:.1f} s for {old_steps:.2e}, so {ratio:.2f} times a step"
        what = "a small sweep" if name == "small" else "a twentieth of the terrestrial grid"
        beside += "" if name == "small" else "; target: 2.5"
        yield what, f"{cost.cpu:.1f} s for {steps:.2e} steps", beside
    yield "  projected core-hours for all of it", f"{20 * cost.cpu / 3600:.2f}", "target: 0.6"
    yield "  its largest process", f"{cost.largest:.0f} MB", "target: 500 MB"


def step_cost(size):
    grid = cells(f"env.size={size} env.entropy=0.5 env.spawn=range(8) env.max_steps=10")
    work, run = [(cell, range(8)) for cell in grid], grid[0].task.run_together
    steps = sum(np.sum(rows["simulated_steps"]) for rows in run(work, 1e9, [{} for _ in work]))
    return 1e9 * best(lambda: run(work, 1e9, [{} for _ in work]), 3) / steps


def sizes():
    small = step_cost(15)
    for size in (31, 64):
        cost, target = step_cost(size), "; target: 2" if size == 64 else ""
        beside = f"{cost / small:.1f} times the {small:.1f} ns at 15 x 15{target}"
        yield f"a simulated step at {size} x {size}", f"{cost:.1f} ns", beside


def figures():
    yield from searches()
    yield from sizes()
    yield from sweeps()
