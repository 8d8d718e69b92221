"""Which map a cell plays on, and where its predator starts."""

from functools import lru_cache

from decisionsim.common.errors import InputError
from decisionsim.contract.params import show
from decisionsim.contract.task import Cell, Input, Reader
from decisionsim.inputs.maps import is_cell_list
from decisionsim.tasks.gridworld import maps, sight


def with_map(cell: Cell, read: Reader) -> Cell:
    """``cell`` with its map attached. A drawn map sets the parameters that describe it."""
    env = cell.env
    if getattr(env, "layout", None):
        size = [env.size] if read.once(is_cell_list, env.layout) else []
        stored = read.file(maps.read_layout, env.layout, *size)["map"]
        grid = maps.grid_of(stored)
        entropy = round(maps.entropy_of(grid.text.count("#") / len(grid.text)), 3)
        env = env.but(size=max(grid.width, grid.height), entropy=entropy, map=0)
        return Cell(cell.task, cell.agent, env, cell.seed, {"map": stored})
    return cell.reading(map=read.once(maps.generate, *_map_key(cell)))


def _map_key(cell: Cell) -> tuple[int, int, float, int]:
    env = cell.env
    return cell.seed, env.size, getattr(env, "entropy", 0.0), getattr(env, "map", 0)


def check_spawn(cell: Cell) -> None:
    """Refuse settings that leave the predator no cell to start in."""
    env, grid = cell.env, maps.grid_of(cell.inputs["map"])
    if env.predator_start is None:
        if not grid.spawns(env.spawn_exclusion):
            raise InputError(
                f"env.spawn_exclusion={env.spawn_exclusion} leaves the predator nowhere to start "
                f"on a {grid.width} by {grid.height} map: lower it, or set env.predator_start"
            )
        return
    x, y = env.predator_start
    if x >= grid.width or y >= grid.height or grid.text[y * grid.width + x] in "#S":
        raise InputError(
            f"env.predator_start={show(env.predator_start)} is not allowed: use a free cell of "
            f"the {grid.width} by {grid.height} map, other than the prey's start"
        )


def spawn_of(cell: Cell) -> int:
    """The predator's first cell. Spawn numbers visit every allowed cell before any repeats."""
    env, stored = cell.env, cell.inputs["map"]
    if env.predator_start is not None:
        x, y = env.predator_start
        return int(y * maps.grid_of(stored).width + x)
    order = _spawn_order(stored, env.spawn_exclusion, _map_key(cell))
    return order[int(env.spawn) % len(order)]


@lru_cache(maxsize=512)
def _spawn_order(stored: Input, exclusion: int, key: tuple[int, int, float, int]) -> list[int]:
    roll = maps.rolls("spawn", *key)
    return sorted(maps.grid_of(stored).spawns(exclusion), key=lambda _: roll(2**32))


def prey_sees(grid: maps.GridMap, prey: int, facing: int, cell: int, reach: int | None) -> bool:
    """Whether a prey with this facing and visual range sees ``cell``."""
    (x, y), (to_x, to_y) = grid.xy(prey), grid.xy(cell)
    return sight.in_view(to_x - x, to_y - y, facing, reach or 0) and sight.line_is_clear(
        grid.blocked, grid.width, prey, cell
    )


def starts_seen(cell: Cell) -> bool:
    """Whether the prey sees the predator at the start."""
    grid = maps.grid_of(cell.inputs["map"])
    return prey_sees(grid, grid.start, sight.ALL_ROUND, spawn_of(cell), cell.env.visual_range)
