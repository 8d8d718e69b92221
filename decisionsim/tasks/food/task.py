"""The ``food`` task."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from decisionsim.common.errors import InputError
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, ExactTask, Output, OutputType, Reader, Rows
from decisionsim.tasks.food.params import (
    Eater,
    FoodWorld,
    Gradient,
    Mixture,
    Random,
    ReverseGradient,
    Switch,
    Uniform,
)

MAX_EXACT_STATES, MAX_EXACT_WORK = 20_000_000, 2e10


def _measures(prefix: str) -> dict[str, Output]:
    outputs = {
        "v_high": Output("float", "final value of the best food"),
        "v_low": Output("float", "final value of the worst food"),
        "share_high": Output("proportion", "meals of the best food"),
        "never_high": Output("proportion", "agents that never ate it"),
        "locked_in": Output("proportion", "agents that end up valuing another food more"),
    }
    for suffix, food in (("", "best"), ("_low", "worst")):
        learned = f"share_learned{suffix}"
        outputs[learned] = Output("proportion", f"agents that learned the {food} food's value")
        outputs[f"time_to_learn{suffix}"] = Output(
            "float", "mean over those agents", "steps", optional=True, weight=prefix + learned
        )
    return {prefix + name: output for name, output in outputs.items()}


def _group_labels(table: str, optional: bool) -> dict[str, Output]:
    kinds: dict[str, OutputType] = {
        "top": "bool",
        "alpha": "float",
        "beta": "float",
        "agents": "int",
    }
    return {f"{table}.{name}": Output(kind, optional=optional) for name, kind in kinds.items()}


class Food(ExactTask):
    """Agents cross a world of menus, and what they meet early shapes what they come to value."""

    agents = (Eater,)
    envs = (Gradient, Random, Uniform, ReverseGradient, Switch, Mixture)
    env_base = FoodWorld
    same_trials = True
    outputs = {
        "gap": Output("float", "lock-in gap: top minus bottom v_high"),
        **_measures("top_"),
        **_measures("bottom_"),
        **_group_labels("groups", False),
        **_measures("groups."),
        "histogram.top": Output("bool"),
        "histogram.v_high_from": Output("float", "lower edge of a bin of width 0.1"),
        "histogram.share": Output("float", "of the half's agents"),
        "steps.step": Output("int", "with task.steps=true", optional=True),
        **_group_labels("steps", True),
        "steps.v_high": Output("float", optional=True),
        "steps.v_low": Output("float", optional=True),
        "world": Output(
            "str", "with task.steps=true: each menu's two foods, top row first", optional=True
        ),
    }

    steps: bool = param("also store time courses and the world", default=False, output_switch=True)

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        return (replace(cell, env=read.once(_checked, cell.env, self.exact)),)

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.food import outputs

        return outputs.rows(cell, replicates)

    def replay(
        self, cell: Cell, replicate: int, episode: int, needed: Sequence[Rows], stored: Rows
    ) -> bytes:
        from decisionsim.tasks.food.animation import animate

        return animate(cell, replicate, episode, stored)


def _checked(env: FoodWorld, exact: bool) -> FoodWorld:
    """A list of two foods is the base model, so it becomes the same cell."""
    foods, size = env.foods, env.grid_size
    for top in (False, True):
        for column in {1, size // 2, size - 1}:
            env.pair_chances(top, column)
    states = size ** (len(foods) - 1)
    if exact and (
        states > MAX_EXACT_STATES or states * size * math.comb(len(foods) + 1, 2) > MAX_EXACT_WORK
    ):
        raise InputError(
            f"task.exact=true is too large for {len(foods)} foods at env.grid_size={size}: "
            "use fewer of either, or simulate"
        )
    if env.palatability is None:
        return env
    return env.but(p_low=foods[0], p_high=foods[-1], palatability=foods if foods[2:] else None)
