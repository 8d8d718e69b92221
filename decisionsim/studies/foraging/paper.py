"""Whether a sweep's data and settings are the paper's. Only then are its claims scored."""

from collections.abc import Iterable, Mapping
from itertools import product

import pandas as pd

from decisionsim.contract.params import show
from decisionsim.contract.task import digest
from decisionsim.reporting import Sweep, at_setting
from decisionsim.tasks.foraging.agents import FITTED
from decisionsim.tasks.foraging.defaults import default_range

Design = Mapping[str, int | Iterable[object]]

PARTICIPANTS = 116
CRITICAL_T = 1.98
SESSIONS = 100
"""Of each simulated forager."""
EVERYONE = "648997866a969098"
"""A digest of the participants' signatures, from which nothing of their data can be read."""
WITHOUT_CV = {
    *("1bceea5b542b1736", "57196197a01a96b4", "972c6ee409269f3c", "3487b510a4ac3508"),
    *("c7e55f710b7bb2c2", "0ef4a852214ed9f6"),
}
"""The signatures of four participants whose published score is 0, and of two who have none."""

SETTING = {
    "env.blocks": 5,
    "env.planets_per_block": 20,
    "env.block_time": 360,
    "env.start_time": 5.5,
    "env.dig_time": 3.5,
    "env.travel_time": 15.5,
    "env.first_reward": 100,
    "env.first_reward_sd": 5,
    "env.decay.poor": "[13.0,51.0]",
    "env.decay.neutral": "[50.0,50.0]",
    "env.decay.rich": "[50.0,12.0]",
    "env.keep_type": 0.8,
    "env.round_rewards": True,
    "agent.update": "published",
    "agent.n_particles": 1,
    "agent.initial_time": 7,
    "agent.initial_rate": 7,
    "agent.bin_unit": 1,
}
EFFORT = {"task.candidates": 1000, "task.simulations": 50, "task.cv_simulations": 30}


def as_published(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells with the paper's task and model, and if they are fits, the default ranges."""
    cells = at_setting(cells, SETTING)
    kept = [cells[cells["agent"] == "mvt"]]
    is_converged = cells.reindex(columns=["task.search"])["task.search"].isin(["converged"])
    for model, converged in product(FITTED, (False, True)):
        ranges: dict[str, str | None] = {}
        for name in model.fitted():
            ranges[f"agent.box.{name}"] = show(default_range(model.fields()[name], converged))
            ranges[f"agent.fix.{name}"] = None
        own = cells[(cells["agent"] == model.name) & (is_converged == converged)]
        kept.append(at_setting(own, ranges))
    return pd.concat(kept)


def signatures(sweep: Sweep, cells: pd.DataFrame) -> pd.Series:
    """By ``who``: a digest of their stays, which does not depend on the names or the file."""
    first = cells.drop_duplicates("who")
    stays = (list(map(len, sweep.input(cell, "visits")["rewards"])) for cell in first.index)
    return pd.Series(list(map(digest, stays)), first["who"], object)


def are_the_participants(sweep: Sweep, cells: pd.DataFrame) -> bool:
    """Whether the cells are of exactly the paper's people."""
    return "who" in cells and digest(sorted(signatures(sweep, cells))) == EVERYONE


def without_decays(sweep: Sweep, cells: pd.DataFrame) -> str:
    """The authors' benchmark extends stays with decays that they drew once."""
    try:
        sweep.input(cells.index[0], "benchmark_decays")
    except KeyError:
        return "the benchmark lacks the authors' pre-drawn decays (env.benchmark_decays)"
    return ""


def smaller_search(cells: pd.DataFrame) -> str:
    """How the cells' search falls short of the paper's; empty if it does not."""
    short = (f"{key} is under {least}" for key, least in EFFORT.items() if cells[key].min() < least)
    return next(short, "")
