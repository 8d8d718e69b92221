"""Maps as arrays, for users."""

from typing import NamedTuple

from decisionsim.common.arrays import Bools
from decisionsim.tasks.gridworld import maps, measures
from decisionsim.tasks.gridworld.params import Terrestrial


class Map(NamedTuple):
    blocked: Bools  # [y, x], so row 0 is the bottom one
    start: tuple[int, int]  # x, y
    goal: tuple[int, int]


def as_array(grid: maps.GridMap) -> Map:
    """A map as users get it."""
    return Map(measures.blocked_cells(grid), grid.xy(grid.start), grid.xy(grid.goal))


def generate_map(entropy: float, map: int = 0, *, size: int = 15, seed: int = 0) -> Map:
    """The map that a sweep plays on with these values of ``env.entropy``, ``env.map`` and so on."""
    given = {"size": size, "entropy": entropy, "map": map}
    checked = [Terrestrial.fields()[key].check(key, value) for key, value in given.items()]
    return as_array(maps.grid_of(maps.generate(int(seed), *checked)))
