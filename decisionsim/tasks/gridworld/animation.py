"""One episode as a GIF: the map, both animals, what the prey sees and what it believes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from decisionsim.common.arrays import Floats
from decisionsim.common.errors import InputError, RunError
from decisionsim.contract.task import Cell, Rows
from decisionsim.tasks.film import Film
from decisionsim.tasks.gridworld import maps, placement, play
from decisionsim.tasks.gridworld.sight import ALL_ROUND

PREY, PREDATOR, GOAL = "#0072B2", "#D55E00", "#009E73"
SHADES: Floats = np.array([(1, 1, 1), (0.8, 0.8, 0.8), (0.15,) * 3, (0.8, 0.3, 0.6)])
SEEN, UNSEEN, BLOCKED, BELIEF = SHADES
FRAME_MS = 250


class Episode(NamedTuple):
    prey_moves: str
    predator_moves: str
    outcome: str
    beliefs: Floats | None  # [turn, cell]


def _played_again(
    cell: Cell, replicate: int, number: int, needed: Sequence[Rows], stored: Rows
) -> Episode:
    count = cell.agent.run_length or 1
    if not 0 <= number < count:
        raise InputError(f"--episode {number} is not allowed: use 0 to {count - 1}")
    if not cell.agent.can_play(play.setting_of(cell, needed)):
        raise InputError("this cell's library is empty, so it played no episode")
    believes = play.policy_of(cell.agent, cell.env).belief is not None
    trial = play.play(cell, range(replicate, replicate + 1), needed, beliefs=believes)
    prey, predator = (paths[number] for paths in play.paths(*trial.log))
    if not cell.agent.run_length:
        if (prey, predator) != (stored["prey_path"], stored["predator_path"]):
            # Another release or a GPU made the row. Its paths are known, but not its beliefs.
            return Episode(stored["prey_path"], stored["predator_path"], stored["outcome"], None)
    elif abs(trial.episodes["discounted_return"].mean() - stored["discounted_return"]) > 1e-6:
        raise RunError("the replay differs from the stored row: use the release that made it")
    record = trial.episodes[number]
    beliefs = trial.beliefs[record["offset"] :][: len(prey)] if believes else None
    return Episode(prey, predator, play.OUTCOMES[record["outcome"]], beliefs)


def animate(
    cell: Cell, replicate: int, episode: int, needed: Sequence[Rows], stored: Rows
) -> bytes:
    """One episode of a stored replicate as a GIF."""
    moves, chase, outcome, beliefs = _played_again(cell, replicate, episode, needed, stored)
    grid, reach = maps.grid_of(cell.inputs["map"]), cell.env.visual_range
    prey, predator = grid.walk(grid.start, moves), grid.walk(placement.spawn_of(cell), chase)
    facings = [ALL_ROUND, *maps.actions_of(moves)]
    scene = _Scene(grid, beliefs is not None)
    for turn, (here, facing) in enumerate(zip(prey, facings, strict=True)):
        seen = [placement.prey_sees(grid, here, facing, to, reach) for to in range(len(grid.text))]
        title, belief = f"{cell.agent.name}, turn {turn}", None
        if turn == len(moves):
            title += f": {outcome}"
        elif beliefs is not None:
            belief = beliefs[turn]
        scene.draw(title, seen, belief, prey[: turn + 1], predator[: 2 * turn + 1])
    return scene.film.gif(FRAME_MS)


class _Scene:
    def __init__(self, grid: maps.GridMap, plans: bool) -> None:
        self._grid = grid
        figure = Figure((4.2, 4.8), dpi=100)
        axis = figure.add_axes((0.04, 0.13, 0.92, 0.8), xticks=[], yticks=[])
        self._image = axis.imshow(np.zeros((grid.height, grid.width, 3)), origin="lower")
        size = 200 / max(grid.width, grid.height, 12)
        (goal,) = axis.plot(*grid.xy(grid.goal), "*", color=GOAL, ms=1.3 * size, label="goal")
        self._trails = [axis.plot([], [], color=c, lw=1.5, alpha=0.5)[0] for c in (PREY, PREDATOR)]
        self._animals = [
            axis.plot([], [], marker, color=colour, ms=size, mec="white", label=name)[0]
            for marker, colour, name in (("o", PREY, "prey"), ("^", PREDATOR, "predator"))
        ]
        shades = {"blocked": BLOCKED, "out of sight": UNSEEN} | (
            {"belief": BELIEF} if plans else {}
        )
        patches = [Patch(color=tuple(colour), label=name) for name, colour in shades.items()]
        handles = [*self._animals, goal, *patches]
        figure.legend(
            handles=handles,
            loc="lower center",
            ncols=3,
            frameon=False,
            fontsize=9,
            markerscale=9 / size,
        )
        self._title = axis.set_title("", fontsize=10, parse_math=False)
        marks = goal, *self._trails, *self._animals
        self.film = Film(figure, [self._image, *marks, *axis.spines.values(), self._title])

    def draw(self, title: str, seen: list[bool], belief: Floats | None, *paths: list[int]) -> None:
        grid = self._grid
        colours: Floats = np.where(np.array(seen)[:, None], SEEN, UNSEEN)
        if belief is not None and belief.max() > 0:
            # the root keeps thinly spread belief visible
            colours += np.sqrt(belief / belief.max())[:, None] * (BELIEF - colours)
        colours[np.array(grid.blocked)] = BLOCKED
        self._image.set_data(colours.reshape(grid.height, grid.width, 3).clip(0, 1))
        for trail, animal, path in zip(self._trails, self._animals, paths, strict=True):
            x, y = zip(*map(grid.xy, path), strict=True)
            trail.set_data(x, y)
            animal.set_data(x[-1:], y[-1:])
        self._title.set_text(title)
        self.film.add_frame()
