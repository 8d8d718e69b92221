"""A group's posterior beside Stan, NumPyro and nutpie, under the same priors, and as a command.

The tables are in choices/ of DECISIONSIM_REFERENCE_DATA: hBayesDM's examples, and the files of Ahn
et al. (2014) in iowa/. CMDSTAN names CmdStan's folder; if that is conda's, activate its environment
for the compiler. NUTS_PYTHON may name the Python of an environment that has NumPyro, or nutpie and
PyMC. A sampler's speed is the least bulk effective sample size, over the group's and the people's
parameters, for each CPU second. Warm-up counts, and compiling does not.
"""

import io
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from timing import cells, command, cpu

import decisionsim
from decisionsim.fitting.groups import convergence
from decisionsim.tasks.choices import group_fits

HERE = Path(__file__).absolute().parent
DATA = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", ""), "choices").absolute()
NUTS_PYTHON = os.environ.get("NUTS_PYTHON", sys.executable)
FIT = "sweep task=fit task.pool=group backend.workers=1"
STAN_SECONDS = int(os.environ.get("STAN_SECONDS", 600))
"""Each of Stan's chains is ended after so many CPU seconds, and what it has drawn counts."""


class Case(NamedTuple):
    kind: int  # as in hierarchy.stan
    keys: str
    stan: tuple[int, int, int]  # chains; and the iterations of each, to warm up and to keep
    target: int


PATIENTS = "env.choice=deck task.effects=file"
FIFTH = "'env.rows=subjID % 5 == 0'"
CASES = {
    "bandit": Case(1, "agent=q_learning env.data=bandit2arm_exampleData.txt", (4, 1000, 1000), 10),
    "two-step": Case(2, "agent=two_step env.data=ts_exampleData.txt", (1, 300, 1000), 10),
    "Iowa": Case(3, f"agent=orl env.data=iowa {PATIENTS}", (1, 150, 1000), 100),
    # Stan hardly gets through its warm-up on all 91 people.
    "a fifth of Iowa": Case(3, f"agent=orl env.data=iowa {PATIENTS} {FIFTH}", (1, 150, 1000), 10),
}


class Sample(NamedTuple):
    draws: np.ndarray  # [chain, draw, variable]: coefficients, SDs, then each person's parameters
    seconds: float

    @property
    def ess(self):
        return array_stats.ess(self.draws, 0, 1)

    @property
    def speed(self):
        return self.ess.min() / self.seconds

    def __str__(self):
        return f"{self.speed:.3g} ({self.ess.min():.0f} in {self.seconds:.1f} s)"


def keys_of(case):
    return case.keys.replace("env.data=", f"env.data={DATA}/")


def likelihood_of(case):
    (cell,) = cells(f"task=fit_group {keys_of(case)} task.folds=0", [0])  # that of its chains
    return group_fits._likelihood(cell, group_fits._members(cell, ()))


def ours(likelihood, seed=0):
    """Four chains until they have converged, as in a sweep."""

    def sample():
        runs = [convergence.run_chain(likelihood, seed, x, 4, 100_000) for x in range(4)]
        return convergence.converge(likelihood, runs, seed, 100_000)

    seconds, found = cpu(sample)
    people = found.values.reshape(*found.group.shape[:2], -1)
    return Sample(np.concatenate([found.group, people], axis=2), seconds)


def whole_command(case):
    """For a long fit, in which all that is not sampling counts for little."""
    cost = command(f"{FIT} {keys_of(case)} task.folds=0 out=long")
    found = decisionsim.posterior("long").posterior.dataset
    people = found.drop_vars(["effects", "effect"]).to_array().transpose(..., "variable").to_numpy()
    draws = found["effects"], people.reshape(*people.shape[:2], -1)
    return Sample(np.concatenate(draws, axis=2), cost.cpu)


def write_data(case, likelihood):
    """As hierarchy.stan declares it."""
    sessions, model = likelihood.sessions, likelihood.hierarchy.regression
    trials = pd.DataFrame(np.concatenate([each.trials for each in sessions]))
    if case.kind == 1:
        columns = np.concatenate([x.choices for x in sessions]), 0 * trials.index, trials["outcome"]
    elif case.kind == 2:
        columns = trials["level1_choice"], trials["level2_choice"], trials["reward"]
    else:
        columns = trials["choice"], 0 * trials.index, (trials["gain"] - abs(trials["loss"])) / 100
    data = {
        "kind": case.kind,
        "people": len(sessions),
        "free": len(likelihood.agent.free),
        "trials": len(trials),
        "terms": int((model.owner == 0).sum()),
        "predictors": model.predictors[:, model.owner == 0].tolist(),
        "axes": likelihood.agent.axes.tolist(),
        "starts": np.cumsum([0, *map(len, sessions)]).tolist(),
        "choice": [int(x) + 1 for x in columns[0]],
        "second": [int(x) + 1 for x in columns[1]],
        "outcome": list(columns[2]),
    }
    Path("data.json").write_text(json.dumps(data))
    return data


def compile_stan():
    if not Path("hierarchy").exists():
        shutil.copy(HERE / "hierarchy.stan", ".")
        words = ["make", "-C", os.environ["CMDSTAN"], "STAN_NO_RANGE_CHECKS=true"]
        subprocess.run([*words, Path("hierarchy").absolute()], check=True, stdout=subprocess.PIPE)


def stan(case, data):
    compile_stan()
    (count, warm_up, kept), chains, before = case.stan, [], os.times()
    terms, free, people = (range(1, data[name] + 1) for name in ("terms", "free", "people"))
    names = [f"coefficient.{k}.{a}" for a in free for k in terms] + [f"spread.{a}" for a in free]
    names += [f"theta.{i}.{a}" for i in people for a in free]
    for chain in range(1, count + 1):
        line = f"sample num_warmup={warm_up} num_samples={kept} data file=data.json init=0.5"
        subprocess.run(
            ["./hierarchy", *line.split(), f"id={chain}", "random", "seed=1"],
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (STAN_SECONDS,) * 2),
        )
        whole_lines = Path("output.csv").read_text().rpartition("\n")[0]
        chains.append(pd.read_csv(io.StringIO(whole_lines), comment="#")[names].to_numpy())
    length = min(map(len, chains))
    return Sample(np.array([x[:length] for x in chains]), sum(os.times()[2:4]) - sum(before[2:4]))


def python_peer(name):
    words = [NUTS_PYTHON, str(HERE / "posterior_peers.py"), name, "data.json", "peer.npz"]
    subprocess.run(words, check=True, capture_output=True)
    found = np.load("peer.npz")
    return Sample(found["draws"], float(found["seconds"]))


def peers(case, data):
    """Each one's name, with its sample or the reason why it has none."""
    if os.environ.get("CMDSTAN"):
        theirs = stan(case, data)
        is_long = theirs.draws.shape[1] >= 20
        yield "Stan", theirs if is_long else f"too few draws in {STAN_SECONDS} s"
    else:
        yield "Stan", "CMDSTAN is not set"
    for name, needs in (("NumPyro", "numpyro"), ("nutpie", "nutpie, pymc")) * (case.kind == 1):
        lacks = subprocess.run([NUTS_PYTHON, "-c", f"import {needs}"], capture_output=True)
        yield name, "it is not installed" if lacks.returncode else python_peer(name)


def agreement(own, theirs, group):
    """The gaps between two samples' means and SDs, counted in their joint Monte Carlo errors."""
    for moment in "mean", "sd":
        first, second = (
            (x.draws.mean if moment == "mean" else x.draws.std)(axis=(0, 1)) for x in (own, theirs)
        )
        errors = (array_stats.mcse(x.draws, 0, 1, method=moment) for x in (own, theirs))
        gaps = abs(first - second) / np.hypot(*errors)
        in_sds = abs(first - second) / own.draws.std(axis=(0, 1))
        yield (
            f"    the gap in {moment}s, in Monte Carlo errors: rms, worst",
            f"{np.sqrt((gaps**2).mean()):.2f}, {gaps.max():.1f} of {len(gaps)}",
            f"chance gives an rms of 1; the group's worst is {gaps[:group].max():.1f}, and at most "
            f"{in_sds[:group].max():.2f} SDs",
        )


def comparison(name):
    case = CASES[name]
    likelihood = likelihood_of(case)
    convergence.run_chain(likelihood, 0, 0, 1000, 2000)  # to compile
    data, speeds = write_data(case, likelihood), []
    own = whole_command(case) if name == "Iowa" else ours(likelihood)
    rhat, group = array_stats.rhat(own.draws, 0, 1).max(), (data["terms"] + 1) * data["free"]
    yield f"{name}: least ESS a second", str(own), f"R-hat up to {rhat:.3f}"
    for peer, theirs in peers(case, data):
        if isinstance(theirs, str):
            yield f"  {peer}", "not run", theirs
            continue
        of_group = (x.ess[:group].min() / x.seconds for x in (theirs, own))
        beside = "{} chains of {} draws; of the group alone {:.3g}, and ours {:.3g}"
        yield f"  {peer}", str(theirs), beside.format(*theirs.draws.shape[:2], *of_group)
        yield from agreement(own, theirs, group)
        speeds.append(theirs.speed)
    if speeds:
        ratio = f"{own.speed / max(speeds):.1f}"
        yield "  times as fast as the best peer", ratio, f"target: {case.target}"


def learners(people, trials):
    """Q-learners on a bandit whose chances, 0.7 and 0.3, swap every 25 trials."""
    rng, ids, values, rows = np.random.default_rng(0), np.arange(people), np.zeros((2, people)), []
    alpha, beta = rng.beta(2, 3, people), rng.lognormal(1.5, 0.4, people)
    for trial in range(trials):
        choice = (rng.logistic(size=people) < beta * (values[1] - values[0])) * 1
        outcome = (rng.random(people) < 0.3 + 0.4 * ((choice + trial // 25) % 2)) * 1
        values[choice, ids] += alpha * (outcome - values[choice, ids])
        rows.append(pd.DataFrame({"subjID": ids, "choice": choice, "outcome": outcome}))
    return pd.concat(rows).sort_values("subjID", kind="stable")


def commands():
    keys, env = keys_of(CASES["bandit"]), os.environ | {"DECISIONSIM_CACHE_DIR": f"{Path.cwd()}/c"}
    for state in "cold", "warm":
        cost = command(f"{FIT} {keys} out={state}", env=env)
        yield f"the bandit's whole command with 3 folds, {state}", str(cost), ""
    learners(1000, 100).to_csv("many.csv", index=False)
    cost = command(f"{FIT} agent=q_learning env.data=many.csv task.folds=0 out=many", env=env)
    yield "1,000 people of 100 trials, warm, with task.folds=0", str(cost), ""


def figures():
    if not (DATA / "iowa").exists():
        yield "posterior", "not run", "DECISIONSIM_REFERENCE_DATA has no choices/iowa"
        return
    for name in CASES:
        yield from comparison(name)
    yield from commands()
