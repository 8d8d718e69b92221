"""Running the food model for a cell: its kernels' tables, and their sums as output rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decisionsim.common.arrays import Floats, Ints
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Rows
from decisionsim.tasks.food import model as kernels
from decisionsim.tasks.food.model import BIN_WIDTH, GROUPS, MEASURES, Population, Sums
from decisionsim.tasks.food.params import Eater, FoodWorld

NAMES = (
    *("v_high", "v_low", "share_high", "never_high", "locked_in"),
    *("share_learned", "time_to_learn", "share_learned_low", "time_to_learn_low"),
)
_CEILINGS = np.array([np.inf if name.startswith(("v_", "time_")) else 1 for name in NAMES])
_LEARNED, _TIMES = slice(kernels.LEARNED, None, 2), slice(kernels.TIME, None, 2)  # best, worst
_GROUP = np.arange(GROUPS)
_HALVES, _ALONE = np.array([_GROUP < 4, _GROUP >= 4]), np.eye(GROUPS, dtype=bool)


@shared_setup
def _menus(env: FoodWorld) -> tuple[Ints, Floats, Ints, Ints]:
    size, rows = env.grid_size, np.arange(env.grid_size)
    chances = np.array([[env.pair_chances(top, x) for x in range(size)] for top in (False, True)])
    limits = np.rint((chances.cumsum(axis=2) - chances) * 2**32).astype(np.int64)
    return np.array(env.pairs), chances, limits, 4 * (2 * rows >= size) + rows % 4


@shared_setup
def _values(alpha: float, foods: tuple[float, ...], size: int) -> Floats:
    """By the model's own recursion, not its closed form, so that ties fall where they would."""
    table = np.zeros((len(foods), size))
    for row, palatability in zip(table, foods, strict=True):
        value = 0.0
        for meals in range(1, size):
            row[meals] = value = value + alpha * (palatability - value)
    return table


def _meals_needed(alpha: float, fraction: float) -> int:
    if alpha in (0, 1):
        return 1 if alpha else 2**62
    return max(1, min(math.ceil(math.log1p(-fraction) / math.log1p(-alpha) - 1e-9), 2**62))


def population_of(agent: Eater, env: FoodWorld) -> Population:
    """The agents and their world as the kernels' tables."""
    pairs, chances, _, group = _menus(env)
    rates = agent.alpha_2, agent.alpha_1
    return Population(
        pairs,
        chances,
        np.array(env.foods),
        np.array(rates),
        np.array([_values(alpha, env.foods, env.grid_size) for alpha in rates]),
        np.array([_meals_needed(alpha, agent.learn_fraction) for alpha in rates]),
        group,
        np.bincount(group, minlength=GROUPS),
        np.where(_GROUP & 2, 2.0, 0.5) if agent.heterogeneous_responsivity else np.ones(GROUPS),
        agent.p_switch,
    )


def empty_sums(population: Population, count: int, steps: bool) -> Sums:
    """Zeroed sums for ``count`` replicates, with room for time courses if ``steps``."""
    size = len(population.group) if steps else 0
    bins = int(population.beta.max() * population.values.max() / BIN_WIDTH + 1e-9) + 1
    return Sums(
        np.zeros((count, GROUPS, MEASURES)),
        np.zeros((count, 2, bins)),
        np.zeros((count, size, GROUPS, 2)),
        np.zeros((count, size, size), np.uint8),
        np.zeros((count, size, size), np.uint8),
    )


def _means(sums: Floats, agents: Ints, meals: int) -> dict[str, Floats]:
    """``sums[replicate, part, measure]`` to a ``[replicate, part]`` array for each output."""
    means = sums / agents[:, None]
    means[..., kernels.MEALS_HIGH] /= meals
    np.minimum(means, _CEILINGS, out=means)  # an exact share can round past 1
    learned = sums[..., _LEARNED]
    means[..., _TIMES] = sums[..., _TIMES] / np.where(learned, learned, np.nan)
    return dict(zip(NAMES, means.transpose(2, 0, 1), strict=True))


def computed(cell: Cell, replicates: range, *, steps: bool) -> tuple[Population, Sums]:
    """Run the exact or the simulating kernel for a cell."""
    population = population_of(cell.agent, cell.env)
    sums = empty_sums(population, len(replicates), steps)
    if cell.task.exact:
        kernels.expect(population, sums)
    else:
        kernels.simulate(
            population, sums, _menus(cell.env)[2], cell.world_stream(), replicates.start
        )
    return population, sums


def rows(cell: Cell, replicates: range) -> Rows:
    """The task's outputs for some replicates of a cell."""
    agent, size, count = cell.agent, cell.env.grid_size, len(replicates)
    population, sums = computed(cell, replicates, steps=cell.task.steps)
    present, bins = population.agents > 0, sums.histogram.shape[2]
    parts = np.concatenate([_HALVES, _ALONE[present]])  # [part, group]: the halves, then the groups
    agents = parts @ population.agents
    means = _means(np.einsum("pg,rgm->rpm", parts, sums.final), agents, size - 1)
    columns: dict[str, Any] = {"gap": means["v_high"][:, 1] - means["v_high"][:, 0]}
    for name, x in means.items():
        columns["bottom_" + name], columns["top_" + name] = x[:, 0], x[:, 1]
        columns["groups." + name] = x[:, 2:]

    def repeated(values: NDArray[Any]) -> NDArray[Any]:
        return values[None].repeat(count, axis=0)

    labels = {
        "top": _GROUP[present] >= 4,
        "alpha": np.where(_GROUP & 1, agent.alpha_1, agent.alpha_2)[present],
        "beta": population.beta[present],
        "agents": population.agents[present],
    }
    columns |= {f"groups.{name}": repeated(x) for name, x in labels.items()}
    columns["histogram.top"] = repeated(np.arange(2 * bins) >= bins)
    columns["histogram.v_high_from"] = repeated(np.arange(2 * bins) % bins / 10)
    columns["histogram.share"] = (sums.histogram / agents[:2, None]).reshape(count, -1)
    if cell.task.steps:
        course = sums.course[:, :, present] / labels["agents"][:, None]
        columns["steps.step"] = repeated(np.arange(size).repeat(present.sum()))
        columns |= {f"steps.{name}": repeated(np.tile(x, size)) for name, x in labels.items()}
        columns |= {f"steps.{NAMES[at]}": course[..., at].reshape(count, -1) for at in range(2)}
        if not cell.task.exact:
            digits = (population.pairs + ord("0")).astype(np.uint8)[sums.world[:, ::-1, 1:]]
            columns["world"] = [b"\n".join(map(bytes, world)).decode() for world in digits]
    return columns
