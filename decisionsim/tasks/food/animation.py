"""One replicate as a GIF: the agents cross their menus, and their values grow beside them."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError, RunError
from decisionsim.contract.task import Cell, Rows
from decisionsim.tasks.film import Film
from decisionsim.tasks.food import outputs

MENUS = {"two of the best": "#8a6a44", "two that differ": "#cdbb9c", "two of the worst": "#f6f0e1"}
BEST, WORST = "#0072B2", "#D55E00"
LARGEST, MOST_FRAMES = 400, 60
FRAME_MS = 150


class FoodWalk(NamedTuple):
    menus: Ints  # [row, column - 1], numbered as MENUS
    best: Floats  # [row, column] each agent's value of the best food
    worst: Floats


def played_again(cell: Cell, replicate: int) -> FoodWalk:
    """Simulate one replicate again, keeping each agent's menus and values."""
    population, sums = outputs.computed(cell, range(replicate, replicate + 1), steps=True)
    worse, better = population.pairs[sums.world[0, :, 1:]].transpose(2, 0, 1)
    group = population.group[:, None]

    def values(food: int) -> Floats:
        meals = np.pad((sums.eaten[0, :, 1:] == food).cumsum(axis=1), ((0, 0), (1, 0)))
        return np.asarray(population.beta[group] * population.values[group & 1, food, meals])

    menus = np.where(worse != better, 1, np.where(worse == 0, 2, 0))
    return FoodWalk(menus, values(len(population.foods) - 1), values(0))


def animate(cell: Cell, replicate: int, episode: int, stored: Rows) -> bytes:
    """A stored replicate as a GIF."""
    size = cell.env.grid_size
    if cell.task.exact:
        raise InputError("an exact cell has no agents to animate: pick one with task.exact=false")
    if episode:
        raise InputError(f"--episode {episode} is not allowed: a replicate has only episode 0")
    if size > LARGEST:
        raise InputError(f"env.grid_size={size} is too large to animate: the most is {LARGEST}")
    walk = played_again(cell, replicate)
    bottom, top = np.split(walk.best[:, -1], [(size + 1) // 2])
    if abs(top.mean() - bottom.mean() - stored["gap"]) > 1e-9:
        raise RunError("the replay differs from the stored row: use the release that made it")
    scene = _FoodScene(cell, walk)
    for step in np.linspace(0, size - 1, min(size, MOST_FRAMES)).round().astype(int):
        scene.draw(step)
    return scene.film.gif(FRAME_MS)


class _FoodScene:
    def __init__(self, cell: Cell, walk: FoodWalk) -> None:
        self._walk, self._name, size = walk, cell.env.name, cell.env.grid_size
        figure, rows = Figure((7, 5.2), dpi=100), np.arange(size)
        world = figure.add_axes((0.09, 0.23, 0.55, 0.7), xlabel="Column", ylabel="Row (agent)")
        values = figure.add_axes((0.67, 0.23, 0.3, 0.7), xlabel="Learned value", sharey=world)
        extent, colours = (0.5, size - 0.5, -0.5, size - 0.5), ListedColormap([*MENUS.values()])
        world.imshow(walk.menus, colours, aspect="auto", origin="lower", extent=extent).set_clim(
            0, 2
        )
        most, dot = max(walk.best.max(), walk.worst.max()) or 1, min(230 / size, 10)
        world.set_xlim(-1, size)
        values.set_xlim(-0.05 * most, 1.05 * most)
        values.tick_params(labelleft=False)
        values.axhline((size + 1) // 2 - 0.5, color="grey", lw=0.6)
        self._agents = {
            start: world.plot([], [], marker, color="black", ms=dot, label=f"α = {alpha:g}")[0]
            for start, marker, alpha in ((1, "o", cell.agent.alpha_1), (0, "s", cell.agent.alpha_2))
        }
        self._values = [
            values.plot(0 * rows, rows, marker, color=colour, ms=dot, label=f"{name} food")[0]
            for marker, colour, name in (("D", BEST, "best"), ("v", WORST, "worst"))
        ]
        self._title = figure.text(0.5, 0.955, "", ha="center", parse_math=False)
        dots = [*self._agents.values(), *self._values]
        handles = [*(Patch(color=v, label=k) for k, v in MENUS.items()), *dots]
        style = {"frameon": False, "fontsize": 9, "markerscale": 6 / dot}
        figure.legend(handles=handles, loc="lower center", ncols=3, **style)
        self.film = Film(figure, [*dots, self._title])

    def draw(self, step: int) -> None:
        for start, agents in self._agents.items():
            rows = np.arange(start, len(self._walk.best), 2)
            agents.set_data(np.full(len(rows), step), rows)
        for dots, values in zip(self._values, (self._walk.best, self._walk.worst), strict=True):
            dots.set_xdata(values[:, step])
        self._title.set_text(f"{self._name}, step {step}")
        self.film.add_frame()
