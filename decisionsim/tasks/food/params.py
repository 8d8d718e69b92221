"""The food task's parameters: the eaters, and the worlds of menus that they cross.

To add a world, derive from ``FoodWorld``, define ``menu``, and name the class in a file
``env/NAME.yaml`` with ``_target_``.
"""

import math
from itertools import combinations_with_replacement

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Params, param, show

MAX_FOODS = 10
Menu = tuple[float, float, float]
"""The chances of HH, HL and LL."""

ONLY_HIGH, BOTH = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)


class Eater(Params):
    """A population, an agent to a row, that learns the values of foods by a delta rule."""

    alpha_1: float = param("learning rate of odd rows", min=0, max=1)
    alpha_2: float = param("learning rate of even rows", min=0, max=1)
    heterogeneous_responsivity: bool = param("responsivities 2 and 0.5, in place of 1")
    p_switch: float = param("chance of eating the food valued less", min=0, max=1)
    learn_fraction: float = param(
        "share of its limit at which a value counts as learned",
        above=0,
        below=1,
        output_switch=True,
    )


class FoodWorld(Params):
    grid_size: int = param("number of rows, and of columns", default=40, min=2, max=5000)
    p_low: float = param("palatability of the low food", default=0.25, min=0, max=10)
    p_high: float = param("palatability of the high food", default=0.75, min=0, max=10)
    palatability: tuple[float, ...] | None = param(
        "palatability of each food, ascending, in place of p_low and p_high",
        default=None,
        min=0,
        max=10,
    )

    def __post_init__(self) -> None:
        foods = self.foods
        if list(foods) != sorted(foods) or not 2 <= len(foods) <= MAX_FOODS:
            given = "env.palatability" if self.palatability else "[env.p_low,env.p_high]"
            raise InputError(
                f"{given}={show(foods)} is not allowed: use 2 to {MAX_FOODS} values, ascending"
            )

    @property
    def foods(self) -> tuple[float, ...]:
        """Each food's palatability, from the worst to the best."""
        return self.palatability or (self.p_low, self.p_high)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Every menu, as the numbers of its two foods."""
        return list(combinations_with_replacement(range(len(self.foods)), 2))

    def menu(self, top: bool, column: int) -> Menu:
        """The chances of HH, HL and LL in one column of the top or the bottom half."""
        raise InputError(f"env={self.name} needs a method menu(top, column)")

    def pair_chances(self, top: bool, column: int) -> list[float]:
        """The chance of each of ``pairs``. H is the best food and L the worst; HL is any mix."""
        high, mixed, low = chances = self.menu(top, column)
        if min(chances) < 0 or not math.isclose(sum(chances), 1, abs_tol=1e-6):
            raise InputError(
                f"env={self.name} has the menu chances {show(chances)}: they must sum to 1"
            )
        best = len(self.foods) - 1
        alike = {(0, 0): low, (best, best): high}
        return [
            (alike.get((a, b), 0.0) if a == b else mixed / math.comb(best + 1, 2)) / sum(chances)
            for a, b in self.pairs
        ]


def _blend(top: bool, both: float) -> Menu:
    return (1 - both, both, 0.0) if top else (0.0, both, 1 - both)


class Gradient(FoodWorld):
    """The top starts with high food only and the bottom with low; mixed menus grow common."""

    def menu(self, top: bool, column: int) -> Menu:
        return _blend(top, column / (self.grid_size - 1))


class ReverseGradient(FoodWorld):
    """Mixed menus at first; the halves grow apart."""

    name = "reverse_gradient"

    def menu(self, top: bool, column: int) -> Menu:
        return _blend(top, 1 - column / (self.grid_size - 1))


class Random(FoodWorld):
    """Every pair of foods is equally likely everywhere."""

    def pair_chances(self, top: bool, column: int) -> list[float]:
        return [1 / len(self.pairs)] * len(self.pairs)


class Uniform(FoodWorld):
    """High food only at the top, and both at the bottom."""

    def menu(self, top: bool, column: int) -> Menu:
        return ONLY_HIGH if top else BOTH


class Switch(FoodWorld):
    """High food at the top and low at the bottom, until a column from which both are everywhere."""

    switch_column: int | None = param(
        "first column with both foods; null is half of grid_size", default=None, min=0
    )

    def menu(self, top: bool, column: int) -> Menu:
        switch = self.grid_size / 2 if self.switch_column is None else self.switch_column
        return _blend(top, 1.0 if column >= switch else 0.0)


class Mixture(FoodWorld):
    """Constant chances of each menu."""

    top: tuple[float, float, float] = param("top half's chances of HH, HL and LL", min=0, max=1)
    bottom: tuple[float, float, float] = param(
        "bottom half's chances of HH, HL and LL", min=0, max=1
    )

    def menu(self, top: bool, column: int) -> Menu:
        return self.top if top else self.bottom
