"""What the packaged foragers leave null: values in the task's units, and the ranges to search."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from decisionsim.contract.params import Field
from decisionsim.contract.task import Cell
from decisionsim.contract.views import View, class_of, kind_of
from decisionsim.fitting.ranges import searchable
from decisionsim.tasks.foraging import depletion
from decisionsim.tasks.foraging.agents import FITTED
from decisionsim.tasks.foraging.design import Patches
from decisionsim.tasks.foraging.model import ForagingModel

PAPERS_REWARD, PAPERS_RATE = 100.0, 7.0
"""The first reward in Harhen and Bornstein's task, and the rate at which their models start."""
WIDENING = 10
"""Of the paper's ranges, in the converged search. Those as published decide which model wins."""


def _packaged_keys(model: type[ForagingModel]) -> Iterator[str]:
    """The parameters that a model has from a packaged one, as they are there."""
    for base in FITTED:
        if issubclass(model, base):
            yield from (key for key, x in base.fields().items() if model.fields()[key] == x)


@cache
def search_view(model: type[ForagingModel]) -> View:
    """``searchable``, with null for the ranges that depend on the search and the task."""
    view = searchable(model)
    keys = {f"box.{key}" for key in _packaged_keys(model)} & view.leaves.keys()
    unset = {key: replace(view.leaves[key], default=None, optional=True) for key in keys}
    return replace(view, leaves={**view.leaves, **unset})


@lru_cache(maxsize=100)
def _best_rate(env: Patches) -> float:
    """The most reward per second that expected rewards allow, if all types are equally common."""
    digs = np.arange(env.longest_stay)
    rewards = np.array([depletion.schedule(*kind[:3], digs) for kind in env.patch_types])
    optional = np.sort(rewards[:, 1:], axis=None)[::-1]  # a forager takes the richest first
    gained = rewards[:, 0].sum() + np.r_[0, optional.cumsum()]
    spent = len(rewards) * (np.mean(env.travel_time) + env.dig_time)
    return float((gained / (spent + env.dig_time * np.arange(len(gained)))).max())


def default_range(field: Field, converged: bool) -> tuple[float, float]:
    """For rewards like the paper's. One that spans all possible values stays as it is."""
    assert field.fit
    low, high = map(float, field.fit)
    factor = WIDENING if converged and high not in (field.max, field.below) else 1
    return low * factor, high * factor


def defaults(cell: Cell) -> dict[str, Any]:
    """By the agent's key, what null stands for in this cell."""
    model: Any = class_of(kind_of(cell.agent))
    unit = float(np.mean(cell.env.first_reward)) / PAPERS_REWARD or 1.0
    is_other = isinstance(cell.env, Patches)
    rate = _best_rate(cell.env.but(participant=None)) if is_other else PAPERS_RATE * unit
    found: dict[str, Any] = {}
    for key in _packaged_keys(model):
        field = model.fields()[key]
        if key in ("initial_rate", "bin_unit"):
            found[key] = float(f"{rate if key == 'initial_rate' else unit:.6g}")
        elif field.fit and isinstance(kind_of(cell.agent), View):
            ends = default_range(field, cell.task.search == "converged")
            found[f"box.{key}"] = tuple(x / unit for x in ends) if key == "beta" else ends
    return found


def with_defaults(cell: Cell) -> Cell:
    """The cell with those values in place, so that its results record them."""
    unset = {key: x for key, x in defaults(cell).items() if cell.agent.flat[key] is None}
    return replace(cell, agent=cell.agent.but(**unset)) if unset else cell


def label(cell: Cell) -> str:
    """That of a fit's agent, which is the same before and after ``with_defaults``."""
    usual = [key for key, x in defaults(cell).items() if cell.agent.flat[key] == x]
    return str(cell.agent.but(**dict.fromkeys(usual)).label)
